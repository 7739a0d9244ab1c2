//! Charts with two numeric axes: lines, bands and points.

use std::error::Error;

use plotters::element::DashedPathElement;
use plotters::prelude::*;

use super::palette::{Colour, Glyph, Legend};
use super::{Axis, Graphic, Subplot, format};

/// The sizes that plots are laid out for, in CSS pixels: a third of the page, half of it, and all of it.
const SMALL: (u32, u32) = (290, 220);
pub(super) const NARROW: (u32, u32) = (400, 250);
const WIDE: (u32, u32) = (860, 270);
/// Plotters draws on whole pixels; drawing this much larger than the page shows it keeps curves smooth.
pub(super) const FINE: u32 = 4;
/// A line with more points than this has no markers.
const MOST_MARKERS: usize = 30;

/// An x, and the lowest and highest y there. Only in a band do those differ.
type Point = (f64, f64, f64);

/// One set of data in a [`Plot`]. Traces with one name share a colour and a key; an empty name has no key.
pub struct Trace {
    name: String,
    glyph: Glyph,
    points: Vec<Point>,
    colour: Option<Colour>,
    opacity: f64,
}

impl Trace {
    /// A shaded band through (x, lower, upper), broken where one is NaN. A lone point becomes a whisker.
    pub fn band(name: impl Into<String>, points: impl IntoIterator<Item = Point>) -> Self {
        Self { name: name.into(), glyph: Glyph::Area, points: points.into_iter().collect(), colour: None, opacity: 0.1 }
    }

    /// A line through (x, y), broken where a value is not finite. A short one has markers.
    pub fn line(name: impl Into<String>, points: impl IntoIterator<Item = (f64, f64)>) -> Self {
        let points = points.into_iter().map(|(x, y)| if y.is_finite() { (x, y, y) } else { (x, f64::NAN, f64::NAN) });
        Self { glyph: Glyph::Line, ..Self::band(name, points) }
    }

    /// Markers at (x, y).
    pub fn points(name: impl Into<String>, points: impl IntoIterator<Item = (f64, f64)>) -> Self {
        Self { glyph: Glyph::Marker, ..Self::line(name, points) }
    }

    /// Picks the colour.
    pub fn colour(self, colour: Colour) -> Self {
        Self { colour: Some(colour), ..self }
    }

    /// Dashes a line, and leaves out its markers.
    pub fn dashed(self) -> Self {
        Self { glyph: Glyph::Dashes, ..self }
    }

    /// Shades a band with this share of its full colour.
    pub fn opacity(self, opacity: f64) -> Self {
        Self { opacity, ..self }
    }

    /// The points between the breaks.
    fn runs(&self) -> impl Iterator<Item = &[Point]> {
        self.points
            .split(|&(x, low, high)| !x.is_finite() || low.is_nan() || high.is_nan())
            .filter(|run| !run.is_empty())
    }

    fn markers(&self) -> Vec<Point> {
        let is_marked = |run: &&[Point]| match self.glyph {
            Glyph::Line => self.points.len() <= MOST_MARKERS || run.len() == 1,
            glyph => glyph == Glyph::Marker,
        };
        self.runs().filter(is_marked).flatten().copied().collect()
    }
}

/// A chart with two numeric axes. Traces are drawn in the order added, so add bands first.
pub struct Plot {
    pub(super) title: String,
    x: Axis,
    y: Axis,
    series: Vec<Trace>,
}

impl Plot {
    /// An empty plot.
    pub fn new(x: Axis, y: Axis) -> Self {
        Self { title: String::new(), x, y, series: Vec::new() }
    }

    /// Names the plot among the others of its figure.
    pub fn titled(self, title: impl Into<String>) -> Self {
        Self { title: title.into(), ..self }
    }

    /// Adds a series.
    pub fn add(&mut self, series: Trace) -> &mut Self {
        self.series.push(series);
        self
    }

    /// The plot as SVG, laid out for this size in CSS pixels.
    pub(super) fn svg(&self, size: (u32, u32), legend: &mut Legend) -> String {
        let mut svg = String::new();
        self.paint(&mut svg, size, legend).expect("writing to a string cannot fail");
        svg
    }

    fn paint(&self, svg: &mut String, (width, height): (u32, u32), legend: &mut Legend) -> Result<(), Box<dyn Error>> {
        let points = || self.series.iter().flat_map(Trace::runs).flatten();
        let x = self.x.scale(points().map(|point| point.0), (width as usize / 56).min(11));
        let y = self.y.scale(points().flat_map(|&(_, low, high)| [low, high]), 6);
        let (x_range, y_range) = (x.range(), y.range());
        let tick_letters =
            y.ticks.iter().map(|&tick| y.tick_label(tick).chars().count()).max().unwrap_or(0).max(4) as u32;

        let root = SVGBackend::with_string(svg, (width * FINE, height * FINE)).into_drawing_area();
        let mut chart = ChartBuilder::on(&root)
            .margin_top(6 * FINE)
            .margin_right(14 * FINE)
            .margin_left(FINE)
            .x_label_area_size(38 * FINE)
            .y_label_area_size((26 + 7 * tick_letters) * FINE)
            .build_cartesian_2d(x, y)?;
        chart
            .configure_mesh()
            .bold_line_style(RGBColor(232, 235, 239).stroke_width(FINE))
            .axis_style(RGBColor(160, 167, 176).stroke_width(FINE))
            .set_all_tick_mark_size(3 * FINE)
            .label_style(("sans-serif", 15 * FINE).into_font().color(&RGBColor(74, 84, 96)))
            .x_desc(format::shorten(&self.x.label, width as usize / 7 - 8))
            .y_desc(format::shorten(&self.y.label, height as usize / 7 - 2))
            .draw()?;

        let pixel = |point| chart.backend_coord(&point);
        let lows = |points: &[Point]| points.iter().map(|&(x, low, _)| pixel((x, low))).collect::<Vec<_>>();
        let upright = self.x.rules.iter().map(|&x| [(x, y_range.start), (x, y_range.end)]);
        for rule in upright.chain(self.y.rules.iter().map(|&y| [(x_range.start, y), (x_range.end, y)])) {
            let style = ink(Colour::Grey).stroke_width(FINE);
            root.draw(&DashedPathElement::new(rule.map(pixel), 5 * FINE, 4 * FINE, style))?;
        }
        for series in &self.series {
            let colour = legend.enter(&series.name, series.colour, series.glyph);
            let ink = ink(colour);
            let pen = ink.stroke_width(7 * FINE / 4);
            for run in series.runs() {
                let highs: Vec<_> = run.iter().rev().map(|&(x, _, high)| pixel((x, high))).collect();
                let outline = [lows(run), highs].concat();
                match (series.glyph, run.len()) {
                    (Glyph::Line, 2..) => root.draw(&PathElement::new(lows(run), pen))?,
                    (Glyph::Dashes, 2..) => root.draw(&DashedPathElement::new(lows(run), 6 * FINE, 4 * FINE, pen))?,
                    (Glyph::Area, 1) => root.draw(&PathElement::new(outline, ink.mix(0.3).stroke_width(7 * FINE)))?,
                    (Glyph::Area, _) => {
                        // The edges keep bands apart where they overlap.
                        for edge in outline.chunks(run.len()) {
                            root.draw(&PathElement::new(edge, ink.mix(0.45).stroke_width(3 * FINE / 4)))?;
                        }
                        root.draw(&Polygon::new(outline, ink.mix(series.opacity)))?;
                    }
                    _ => {}
                }
            }
            let markers = series.markers();
            if !markers.is_empty() {
                legend.enter(&series.name, series.colour, Glyph::Marker);
            }
            let radius = f64::from(FINE) * if markers.len() > 2 * MOST_MARKERS { 2.0 } else { 3.0 };
            for (x, y) in lows(&markers) {
                let corners = colour.marker(radius).map(|(dx, dy)| (x + dx.round() as i32, y + dy.round() as i32));
                root.draw(&Polygon::new(corners.collect::<Vec<_>>(), ink))?;
            }
        }
        Ok(root.present()?)
    }
}

impl Graphic for Plot {
    const MOST_COLUMNS: usize = 3;

    fn is_empty(&self) -> bool {
        self.series.is_empty()
    }

    fn draw(&self, columns: usize, legend: &mut Legend) -> Subplot {
        let (class, html) = match columns {
            // The style sheet shows the one that suits the screen.
            1 => ("plot full either", self.svg(WIDE, legend) + &self.svg(NARROW, legend)),
            _ => ("plot", self.svg(if columns == 3 { SMALL } else { NARROW }, legend)),
        };
        Subplot { title: self.title.clone(), class, html }
    }
}

fn ink(colour: Colour) -> RGBColor {
    let [red, green, blue] = colour.rgb();
    RGBColor(red, green, blue)
}
