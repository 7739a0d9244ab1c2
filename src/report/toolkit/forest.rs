//! Charts with one labelled row per item: forest plots, dot plots and bars.
//!
//! Labels are HTML beside each row's SVG, so that long names wrap and text keeps its size on a narrow screen.

use askama::Template;

use super::axis::Scale;
use super::palette::{Colour, Glyph, Legend};
use super::{Axis, IN_MEMORY};

/// The height of one mark's lane, in CSS pixels.
const LANE: usize = 13;

/// One value in a row of a [`Forest`]. Marks with one name share a colour and a key; an empty name has no key.
#[derive(Debug, Clone)]
pub struct Mark {
    name: String,
    value: f64,
    interval: Option<(f64, f64)>,
    /// A grey band behind the mark: its name and its ends.
    band: Option<(String, f64, f64)>,
    is_bar: bool,
    colour: Option<Colour>,
}

impl Mark {
    /// A marker.
    pub fn point(name: impl Into<String>, value: f64) -> Self {
        Self { name: name.into(), value, interval: None, band: None, is_bar: false, colour: None }
    }

    /// A marker with its interval. An estimate that is NaN leaves the interval alone, as for bounds.
    pub fn interval(name: impl Into<String>, estimate: f64, lower: f64, upper: f64) -> Self {
        let interval = (!lower.is_nan() && !upper.is_nan()).then_some((lower, upper));
        Self { interval, ..Self::point(name, estimate) }
    }

    /// A bar from zero.
    pub fn bar(name: impl Into<String>, value: f64) -> Self {
        Self { is_bar: true, interval: (!value.is_nan()).then_some((0.0, value)), ..Self::point(name, value) }
    }

    /// Puts a grey band behind the mark, such as an expected range.
    pub fn within(self, name: impl Into<String>, lower: f64, upper: f64) -> Self {
        Self { band: Some((name.into(), lower, upper)), ..self }
    }

    fn extent(&self) -> impl Iterator<Item = f64> {
        let band = self.band.as_ref().map(|&(_, lower, upper)| (lower, upper));
        self.interval.into_iter().chain(band).flat_map(<[f64; 2]>::from).chain([self.value])
    }

    /// Picks the colour.
    pub fn colour(self, colour: Colour) -> Self {
        Self { colour: Some(colour), ..self }
    }
}

#[derive(Debug, Clone)]
struct Row {
    label: String,
    marks: Vec<Mark>,
    note: String,
    is_heading: bool,
}

/// Labelled rows of marks along one axis.
#[derive(Debug, Clone)]
pub struct Forest {
    pub(super) title: String,
    axis: Axis,
    rows: Vec<Row>,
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
    pub fn heading(&mut self, label: impl Into<String>) -> &mut Self {
        self.rows.push(Row { label: label.into(), marks: Vec::new(), note: String::new(), is_heading: true });
        self
    }

    /// Adds a row. The note stands to the right of it, for the figures; it may be empty.
    pub fn row(
        &mut self,
        label: impl Into<String>,
        marks: impl IntoIterator<Item = Mark>,
        note: impl Into<String>,
    ) -> &mut Self {
        let marks = marks.into_iter().collect();
        self.rows.push(Row { label: label.into(), marks, note: note.into(), is_heading: false });
        self
    }

    pub(super) fn has_notes(&self) -> bool {
        self.rows.iter().any(|row| !row.note.is_empty())
    }

    pub(super) fn html(&self, legend: &mut Legend) -> String {
        let marks = self.rows.iter().flat_map(|row| &row.marks);
        let scale = self.axis.scale(marks.flat_map(Mark::extent), 5);
        let mut lanes = |row: &Row| -> Vec<Lane> {
            let top = |index: usize| (LANE * (2 * index + 1)) as f64 / 2.0 - (LANE * row.marks.len()) as f64 / 2.0;
            row.marks.iter().enumerate().map(|(index, mark)| Lane::new(mark, top(index), &scale, legend)).collect()
        };
        let view = View {
            forest: self,
            rows: self.rows.iter().map(|row| (row, lanes(row))).collect(),
            ticks: scale.ticks.iter().map(|&tick| (place(&scale, tick), scale.tick_label(tick))).collect(),
            rules: self.axis.rules.iter().map(|&rule| place(&scale, rule)).collect(),
        };
        view.render().expect(IN_MEMORY)
    }
}

fn place(scale: &Scale, value: f64) -> String {
    format!("{:.2}%", 100.0 * scale.fraction(value))
}

/// A mark, placed.
struct Lane {
    /// Below the middle of the row.
    offset: f64,
    colour: Colour,
    span: Option<(String, String)>,
    band: Option<(String, String)>,
    thickness: usize,
    marker: Option<String>,
}

impl Lane {
    fn new(mark: &Mark, offset: f64, scale: &Scale, legend: &mut Legend) -> Self {
        let has_marker = !mark.is_bar && mark.value.is_finite();
        let glyph = match (mark.is_bar, has_marker) {
            (true, _) => Glyph::Bar,
            (_, true) => Glyph::Marker,
            _ => Glyph::Line,
        };
        Self {
            offset,
            colour: legend.enter(&mark.name, mark.colour, glyph),
            span: mark.interval.map(|(lower, upper)| (place(scale, lower), place(scale, upper))),
            band: mark.band.as_ref().map(|(name, lower, upper)| {
                legend.enter(name, Some(Colour::Grey), Glyph::Area);
                (place(scale, *lower), place(scale, *upper))
            }),
            thickness: if mark.is_bar { LANE - 2 } else { 2 },
            marker: has_marker.then(|| place(scale, mark.value)),
        }
    }
}

#[derive(Template)]
#[template(path = "forest.html")]
struct View<'a> {
    forest: &'a Forest,
    rows: Vec<(&'a Row, Vec<Lane>)>,
    ticks: Vec<(String, String)>,
    rules: Vec<String>,
}
