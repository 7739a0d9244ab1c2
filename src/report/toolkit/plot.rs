//! Charts with two numeric axes: lines, bands, points and columns.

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

type Point = (f64, f64);

enum Geometry {
    Line(Vec<Point>),
    Points(Vec<Point>),
    Band(Vec<(f64, f64, f64)>),
    Columns(Vec<(f64, f64, f64)>),
}

/// One set of data in a [`Plot`]. Traces with one name share a colour and a key; an empty name has no key.
pub struct Trace {
    name: String,
    geometry: Geometry,
    colour: Option<Colour>,
    is_dashed: bool,
    is_solid: bool,
}

impl Trace {
    fn new(name: impl Into<String>, geometry: Geometry) -> Self {
        Self { name: name.into(), geometry, colour: None, is_dashed: false, is_solid: false }
    }

    /// A line through (x, y), broken where a value is not finite. A short one has markers.
    pub fn line(name: impl Into<String>, points: impl IntoIterator<Item = Point>) -> Self {
        Self::new(name, Geometry::Line(points.into_iter().collect()))
    }

    /// Markers at (x, y).
    pub fn points(name: impl Into<String>, points: impl IntoIterator<Item = Point>) -> Self {
        Self::new(name, Geometry::Points(points.into_iter().collect()))
    }

    /// A shaded band through (x, lower, upper). A lone point becomes a whisker.
    pub fn band(name: impl Into<String>, points: impl IntoIterator<Item = (f64, f64, f64)>) -> Self {
        Self::new(name, Geometry::Band(points.into_iter().collect()))
    }

    /// Translucent columns (left, right, height) that rise from zero, for histograms.
    pub fn columns(name: impl Into<String>, columns: impl IntoIterator<Item = (f64, f64, f64)>) -> Self {
        Self::new(name, Geometry::Columns(columns.into_iter().collect()))
    }

    /// Picks the colour.
    pub fn colour(self, colour: Colour) -> Self {
        Self { colour: Some(colour), ..self }
    }

    /// Dashes a line, and leaves out its markers.
    pub fn dashed(self) -> Self {
        Self { is_dashed: true, ..self }
    }

    /// Fills a band with its full colour.
    pub fn solid(self) -> Self {
        Self { is_solid: true, ..self }
    }

    fn glyph(&self) -> Glyph {
        match self.geometry {
            Geometry::Line(_) if self.is_dashed => Glyph::Dashes,
            Geometry::Line(_) => Glyph::Line,
            Geometry::Points(_) => Glyph::Marker,
            Geometry::Band(_) | Geometry::Columns(_) => Glyph::Area,
        }
    }

    fn extent(&self) -> Vec<Point> {
        match &self.geometry {
            Geometry::Line(points) | Geometry::Points(points) => points.clone(),
            Geometry::Band(points) => points.iter().flat_map(|&(x, low, high)| [(x, low), (x, high)]).collect(),
            Geometry::Columns(columns) => {
                columns.iter().flat_map(|&(left, right, y)| [(left, 0.0), (right, y)]).collect()
            }
        }
    }

    fn markers(&self) -> Vec<Point> {
        match &self.geometry {
            Geometry::Line(points) if !self.is_dashed && points.len() > MOST_MARKERS => {
                points.split(|point| !is_finite(point)).filter(|run| run.len() == 1).map(|run| run[0]).collect()
            }
            Geometry::Line(points) | Geometry::Points(points) if !self.is_dashed => {
                points.iter().copied().filter(is_finite).collect()
            }
            _ => Vec::new(),
        }
    }
}

fn is_finite(&(x, y): &Point) -> bool {
    x.is_finite() && y.is_finite()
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
        let extent: Vec<Point> = self.series.iter().flat_map(Trace::extent).filter(is_finite).collect();
        let x = self.x.scale(extent.iter().map(|point| point.0), (width as usize / 56).min(11));
        let y = self.y.scale(extent.iter().map(|point| point.1), 6);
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

        let pixel = |point: Point| chart.backend_coord(&point);
        let pixels = |points: &[Point]| points.iter().copied().map(pixel).collect::<Vec<_>>();
        let upright = self.x.rules.iter().map(|&x| [(x, y_range.start), (x, y_range.end)]);
        for rule in upright.chain(self.y.rules.iter().map(|&y| [(x_range.start, y), (x_range.end, y)])) {
            let style = ink(Colour::Grey).stroke_width(FINE);
            root.draw(&DashedPathElement::new(pixels(&rule), 5 * FINE, 4 * FINE, style))?;
        }
        for series in &self.series {
            let colour = legend.enter(&series.name, series.colour, series.glyph());
            let ink = ink(colour);
            match &series.geometry {
                Geometry::Line(points) => {
                    let style = ink.stroke_width(7 * FINE / 4);
                    for run in points.split(|point| !is_finite(point)).filter(|run| run.len() > 1) {
                        if series.is_dashed {
                            root.draw(&DashedPathElement::new(pixels(run), 6 * FINE, 4 * FINE, style))?;
                        } else {
                            root.draw(&PathElement::new(pixels(run), style))?;
                        }
                    }
                }
                Geometry::Band(points) => {
                    let is_gap = |&(x, low, high): &(f64, f64, f64)| !x.is_finite() || low.is_nan() || high.is_nan();
                    for run in points.split(is_gap).filter(|run| !run.is_empty()) {
                        let lower = run.iter().map(|&(x, low, _)| pixel((x, low)));
                        let upper = run.iter().rev().map(|&(x, _, high)| pixel((x, high)));
                        let outline: Vec<_> = lower.chain(upper).collect();
                        if run.len() == 1 {
                            root.draw(&PathElement::new(outline, ink.mix(0.3).stroke_width(7 * FINE)))?;
                        } else {
                            // The edges keep bands apart where they overlap.
                            for edge in outline.chunks(run.len()) {
                                root.draw(&PathElement::new(edge, ink.mix(0.45).stroke_width(3 * FINE / 4)))?;
                            }
                            root.draw(&Polygon::new(outline, ink.mix(if series.is_solid { 0.8 } else { 0.1 })))?;
                        }
                    }
                }
                Geometry::Columns(columns) => {
                    for &(left, right, y) in columns.iter().filter(|column| column.2.abs() > 0.0) {
                        let corners = pixels(&[(left, 0.0), (left, y), (right, y), (right, 0.0)]);
                        root.draw(&Polygon::new(corners.clone(), ink.mix(0.35)))?;
                        root.draw(&PathElement::new(corners, ink.stroke_width(FINE / 2)))?;
                    }
                }
                Geometry::Points(_) => {}
            }
            let markers = series.markers();
            if !markers.is_empty() {
                legend.enter(&series.name, series.colour, Glyph::Marker);
            }
            let radius = f64::from(FINE) * if markers.len() > 2 * MOST_MARKERS { 2.0 } else { 3.0 };
            for (x, y) in pixels(&markers) {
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
