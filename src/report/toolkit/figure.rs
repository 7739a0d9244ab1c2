//! Graphics side by side, under one title, one legend and one sentence on how to read them.

use askama::Template;
use itertools::Itertools;

use super::format::prose;
use super::palette::Legend;

/// What a panel of a [`Figure`] can show.
pub trait Graphic {
    /// The most that stand side by side.
    const MOST_COLUMNS: usize = 2;

    /// Whether it has nothing to show, and is left out.
    fn is_empty(&self) -> bool {
        false
    }

    /// Draws it as one of `columns` in a row.
    fn draw(&self, columns: usize, legend: &mut Legend) -> Subplot;
}

/// A drawn panel. The HTML goes in as it is: its maker must have escaped the user's text.
pub struct Subplot {
    pub title: String,
    pub class: &'static str,
    pub html: String,
}

/// Panels that stand two or three to a row where there is room.
#[derive(Template)]
#[template(path = "figure.html")]
pub struct Figure {
    title: String,
    reading: String,
    columns: usize,
    pub(super) panels: Vec<Subplot>,
    legend: Legend,
}

impl Figure {
    /// `reading` says how to read the figure.
    pub fn new<G: Graphic>(title: &str, reading: &str, graphics: impl IntoIterator<Item = G>) -> Self {
        let graphics = graphics.into_iter().filter(|graphic| !graphic.is_empty()).collect_vec();
        let columns = if graphics.len() == 4 { 2 } else { graphics.len().min(G::MOST_COLUMNS) };
        let mut legend = Legend::default();
        let panels = graphics.iter().map(|graphic| graphic.draw(columns, &mut legend)).collect();
        Self { title: title.into(), reading: prose(reading), columns, panels, legend }
    }

    /// Adds a graphic of another kind.
    pub fn and(mut self, graphic: impl Graphic) -> Self {
        self.panels.push(graphic.draw(self.columns, &mut self.legend));
        self
    }
}
