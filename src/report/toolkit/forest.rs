//! Charts with one labelled row per item: forest plots, dot plots and bars.
//!
//! Labels are HTML beside each row's SVG, so that long names wrap and text keeps its size on a narrow screen.

use askama::Template;

use super::axis::AxisScale;
use super::palette::{Colour, Glyph, Legend};
use super::{Axis, Graphic, Subplot};

/// The height of one mark's lane, in CSS pixels.
const LANE: usize = 13;

/// One value in a row of a [`Forest`]. Marks with one name share a colour and a key; an empty name has no key.
pub struct Mark {
    name: String,
    value: f64,
    interval: Option<(f64, f64)>,
    /// A grey band behind the mark: its name and its ends.
    band: Option<(String, f64, f64)>,
    glyph: Glyph,
    colour: Option<Colour>,
}

impl Mark {
    /// A marker.
    pub fn point(name: impl Into<String>, value: f64) -> Self {
        let glyph = if value.is_finite() { Glyph::Marker } else { Glyph::Line };
        Self { name: name.into(), value, interval: None, band: None, glyph, colour: None }
    }

    /// A marker with its interval. An estimate that is NaN leaves the interval alone, as for bounds.
    pub fn interval(name: impl Into<String>, estimate: f64, lower: f64, upper: f64) -> Self {
        let interval = (!lower.is_nan() && !upper.is_nan()).then_some((lower, upper));
        Self { interval, ..Self::point(name, estimate) }
    }

    /// A bar from zero.
    pub fn bar(name: impl Into<String>, value: f64) -> Self {
        Self { glyph: Glyph::Bar, ..Self::interval(name, value, 0.0, value) }
    }

    /// Puts a grey band behind the mark, such as an expected range.
    pub fn within(self, name: impl Into<String>, lower: f64, upper: f64) -> Self {
        Self { band: Some((name.into(), lower, upper)), ..self }
    }

    fn extent(&self) -> impl Iterator<Item = f64> {
        let band = self.band.as_ref().map(|&(_, lower, upper)| (lower, upper));
        self.interval.into_iter().chain(band).flat_map(<[f64; 2]>::from).chain([self.value])
    }

    /// Enters the mark and its band in the legend, and gives the mark's colour.
    fn enter(&self, legend: &mut Legend) -> Colour {
        let colour = legend.enter(&self.name, self.colour, self.glyph);
        if let Some((name, ..)) = &self.band {
            legend.enter(name, Some(Colour::Grey), Glyph::Area);
        }
        colour
    }

    /// Picks the colour.
    pub fn colour(self, colour: Colour) -> Self {
        Self { colour: Some(colour), ..self }
    }
}

struct ForestRow {
    label: String,
    marks: Vec<Mark>,
    note: String,
    is_heading: bool,
}

/// Labelled rows of marks along one axis.
pub struct Forest {
    title: String,
    axis: Axis,
    rows: Vec<ForestRow>,
}

impl Forest {
    /// A chart with no rows.
    pub fn new(axis: Axis) -> Self {
        Self { title: String::new(), axis, rows: Vec::new() }
    }

    /// Names the chart among the others of its figure.
    pub fn titled(self, title: impl Into<String>) -> Self {
        Self { title: title.into(), ..self }
    }

    /// Starts a group of rows.
    pub fn heading(&mut self, label: impl Into<String>) {
        self.rows.push(ForestRow { label: label.into(), marks: Vec::new(), note: String::new(), is_heading: true });
    }

    /// Adds a row. The note stands to the right of it, for the figures; it may be empty.
    pub fn row(&mut self, label: impl Into<String>, marks: impl IntoIterator<Item = Mark>, note: impl Into<String>) {
        let marks = marks.into_iter().collect();
        self.rows.push(ForestRow { label: label.into(), marks, note: note.into(), is_heading: false });
    }

    fn has_notes(&self) -> bool {
        self.rows.iter().any(|row| !row.note.is_empty())
    }
}

impl Graphic for Forest {
    fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    fn draw(&self, columns: usize, legend: &mut Legend) -> Subplot {
        let marks = self.rows.iter().flat_map(|row| &row.marks);
        let scale = self.axis.scale(marks.flat_map(Mark::extent), 5);
        let rows = self.rows.iter().map(|row| (row, row.marks.iter().map(|mark| mark.enter(legend)).collect()));
        let html = ForestView { forest: self, scale, rows: rows.collect() }.to_string();
        Subplot { title: self.title.clone(), class: if columns == 1 || self.has_notes() { "full" } else { "" }, html }
    }
}

#[derive(Template)]
#[template(path = "forest.html")]
struct ForestView<'a> {
    forest: &'a Forest,
    scale: AxisScale,
    /// Each with its marks' colours.
    rows: Vec<(&'a ForestRow, Vec<Colour>)>,
}

impl ForestView<'_> {
    fn place(&self, value: &f64) -> String {
        format!("{:.2}%", 100.0 * self.scale.fraction(*value))
    }

    /// How far a mark's lane lies below the middle of its row.
    fn offset(&self, lane: &usize, lanes: usize) -> f64 {
        LANE as f64 * (*lane as f64 + 0.5 - lanes as f64 / 2.0)
    }
}
