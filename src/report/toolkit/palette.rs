//! Colours that colour-blind readers can tell apart, each with a marker shape for black-and-white print.

use std::f64::consts::TAU;

use askama::Template;
use itertools::Itertools;

/// Okabe and Ito's palette, without the yellow that vanishes on white.
const COLOURS: [[u8; 3]; 7] =
    [[0, 114, 178], [213, 94, 0], [0, 158, 115], [204, 121, 167], [230, 159, 0], [86, 180, 233], [0, 0, 0]];

/// Regular polygons: corners, and the first corner's angle in turns. Their count is prime to the colours', so that
/// a colour and a shape meet again only after 35 series.
const SHAPES: [(usize, f64); 5] = [(12, 0.0), (4, 0.125), (3, 0.75), (4, 0.0), (3, 0.25)];

/// The look of a series. Without one, series are coloured by name, in their order in the figure.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Colour {
    /// The palette's nth colour: blue, vermilion, green, purple, orange, sky blue, black.
    Nth(usize),
    /// For context, such as an expected range.
    Grey,
    /// For what was observed, or the truth.
    Black,
}

impl Colour {
    pub(super) fn rgb(self) -> [u8; 3] {
        match self {
            Self::Nth(index) => COLOURS[index % COLOURS.len()],
            Self::Grey => [125, 133, 143],
            Self::Black => [28, 35, 44],
        }
    }

    pub(super) fn css(self) -> String {
        format!("rgb({})", self.rgb().iter().join(","))
    }

    /// The marker's corners around the origin. All shapes have the area of a circle of this radius.
    pub(super) fn marker(self, radius: f64) -> impl Iterator<Item = (f64, f64)> {
        let (corners, first) = if let Self::Nth(index) = self { SHAPES[index % SHAPES.len()] } else { SHAPES[0] };
        let sector = TAU / corners as f64;
        let distance = radius * (sector / sector.sin()).sqrt();
        (0..corners).map(move |corner| {
            let (sin, cos) = (TAU * first + sector * corner as f64).sin_cos();
            (distance * cos, distance * sin)
        })
    }

    /// The marker as the `points` of an SVG polygon.
    pub(super) fn polygon(self) -> String {
        self.marker(4.0).map(|(x, y)| format!("{x:.1},{y:.1}")).join(" ")
    }
}

/// How a series is drawn, for its key in the legend.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Glyph {
    Line,
    Dashes,
    Marker,
    Area,
    Bar,
}

/// One name in a legend. It displays as its picture, around the origin.
#[derive(Template)]
#[template(path = "key.html")]
pub(super) struct Key {
    pub name: String,
    pub colour: Colour,
    pub glyphs: Vec<Glyph>,
}

/// The series of a figure. Those with one name share a colour and a key.
#[derive(Default)]
pub struct Legend {
    pub(super) keys: Vec<Key>,
}

impl Legend {
    /// Enters a series, and gives its colour. A series without a name gets no key.
    pub(super) fn enter(&mut self, name: &str, colour: Option<Colour>, glyph: Glyph) -> Colour {
        if name.is_empty() {
            return colour.unwrap_or(Colour::Nth(0));
        }
        let index = self.keys.iter().position(|key| key.name == name).unwrap_or_else(|| {
            let is_free = |colour: &Colour| self.keys.iter().all(|key| key.colour != *colour);
            let colour = colour.or_else(|| (0..).map(Colour::Nth).find(is_free)).unwrap_or(Colour::Black);
            self.keys.push(Key { name: name.into(), colour, glyphs: Vec::new() });
            self.keys.len() - 1
        });
        let key = &mut self.keys[index];
        if !key.glyphs.contains(&glyph) {
            key.glyphs.push(glyph);
        }
        key.colour
    }
}
