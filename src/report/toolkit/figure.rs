//! Charts side by side, under one title, one legend and one sentence on how to read them.

use askama::Template;

use super::palette::{Key, Legend};
use super::prose::Prose;
use super::{Forest, HeatMap, IN_MEMORY, Plot};

/// The sizes that plots are laid out for, in CSS pixels: a third of the page, half of it, and all of it.
const SMALL: (u32, u32) = (290, 220);
pub(super) const NARROW: (u32, u32) = (400, 250);
const WIDE: (u32, u32) = (860, 270);

/// One panel of a [`Figure`].
#[derive(Debug, Clone)]
pub enum Chart {
    /// Lines, bands, points and columns.
    Plot(Plot),
    /// Labelled rows.
    Forest(Forest),
    /// Shaded cells.
    HeatMap(HeatMap),
    /// An `<svg>` element made elsewhere. It goes in as it is: its maker must have escaped the user's text.
    Drawing(String),
}

impl From<Plot> for Chart {
    fn from(plot: Plot) -> Self {
        Self::Plot(plot)
    }
}

impl From<Forest> for Chart {
    fn from(forest: Forest) -> Self {
        Self::Forest(forest)
    }
}

impl From<HeatMap> for Chart {
    fn from(map: HeatMap) -> Self {
        Self::HeatMap(map)
    }
}

/// One or more charts. They stand two or three to a row where there is room.
#[derive(Debug, Clone)]
pub struct Figure {
    title: String,
    reading: Prose,
    charts: Vec<Chart>,
}

impl Figure {
    /// `reading` says how to read the figure.
    pub fn new(title: impl Into<String>, reading: impl Into<String>) -> Self {
        Self { title: title.into(), reading: Prose::new(reading), charts: Vec::new() }
    }

    /// Adds a chart.
    pub fn with(self, chart: impl Into<Chart>) -> Self {
        self.with_all([chart])
    }

    /// Adds several charts.
    pub fn with_all(mut self, charts: impl IntoIterator<Item = impl Into<Chart>>) -> Self {
        self.charts.extend(charts.into_iter().map(Into::into));
        self
    }

    pub(super) fn is_empty(&self) -> bool {
        self.charts.is_empty()
    }

    pub(super) fn html(&self) -> String {
        let mut legend = Legend::default();
        let count = self.charts.len();
        let are_plots = self.charts.iter().all(|chart| matches!(chart, Chart::Plot(_)));
        let columns = if are_plots && (count == 3 || count > 4) { 3 } else { count.min(2) };
        let panels = self.charts.iter().map(|chart| Subplot::new(chart, columns, &mut legend)).collect();
        FigureView { figure: self, columns, panels, keys: legend.keys }.render().expect(IN_MEMORY)
    }
}

struct Subplot<'a> {
    title: &'a str,
    class: &'static str,
    html: String,
}

impl<'a> Subplot<'a> {
    fn new(chart: &'a Chart, columns: usize, legend: &mut Legend) -> Self {
        let is_alone = columns == 1;
        let (title, class, html) = match chart {
            // The style sheet shows the one that suits the screen.
            Chart::Plot(plot) if is_alone => {
                (&*plot.title, "plot full either", plot.svg(WIDE, legend) + &plot.svg(NARROW, legend))
            }
            Chart::Plot(plot) => (&*plot.title, "plot", plot.svg(if columns == 3 { SMALL } else { NARROW }, legend)),
            Chart::Forest(forest) => {
                (&*forest.title, if is_alone || forest.has_notes() { "full" } else { "" }, forest.html(legend))
            }
            Chart::HeatMap(map) => (&*map.title, "full", map.to_string()),
            Chart::Drawing(svg) => ("", "full drawing scroll", svg.clone()),
        };
        Self { title, class, html }
    }
}

#[derive(Template)]
#[template(path = "figure.html")]
struct FigureView<'a> {
    figure: &'a Figure,
    columns: usize,
    panels: Vec<Subplot<'a>>,
    keys: Vec<Key>,
}
