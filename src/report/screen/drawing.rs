//! The graph as SVG. The `layout` crate places it; it is drawn here, in the page's own style.

use std::collections::HashMap;

use askama::Template;
use itertools::Itertools;
use layout::core::base::Orientation;
use layout::core::color::Color;
use layout::core::format::{ClipHandle, RenderBackend};
use layout::core::geometry::{Point, Position};
use layout::core::style::{LineStyleKind, StyleAttr};
use layout::std_shapes::shapes::{Arrow, Element, LineEndKind, ShapeKind};
use layout::topo::layout::VisualGraph;

use crate::report::toolkit::format::shorten;
use crate::report::toolkit::{Graphic, Legend, Subplot};
use crate::screen::{Edge, Screen, SeriesRole};

/// A layered drawing of more edges cannot be read.
pub const MOST_DRAWN: usize = 30;
/// An edge found in fewer resamples is drawn pale.
pub const STABLE: f64 = 0.8;
const FLOW: Orientation = Orientation::LeftToRight;

pub fn fill(role: SeriesRole) -> &'static str {
    match role {
        SeriesRole::Treatment => "#cfe6f5",
        SeriesRole::Outcome | SeriesRole::Event => "#fbdcc4",
        SeriesRole::Covariate | SeriesRole::Static => "#f1f4f7",
    }
}

pub fn is_pale(edge: &Edge) -> bool {
    edge.stability.is_some_and(|share| share < STABLE)
}

/// The edges between different series, with one for each pair that has no direction.
pub fn arrows(screen: &Screen) -> impl Iterator<Item = &Edge> {
    let has_twin = |edge: &Edge| {
        screen.edges.iter().any(|other| !other.directed && (&other.effect, &other.cause) == (&edge.cause, &edge.effect))
    };
    let is_shown = move |edge: &&Edge| edge.directed || edge.cause < edge.effect || !has_twin(edge);
    screen.edges.iter().filter(|edge| edge.cause != edge.effect).filter(is_shown)
}

/// Room for a name in a wide sans-serif font of 13 pixels.
fn text_width(text: &str) -> f64 {
    let width = |letter: char| match letter {
        'M' | 'W' | 'm' | 'w' | '\u{2e80}'.. => 13.0,
        _ if letter.is_uppercase() => 9.5,
        _ => 7.5,
    };
    text.chars().map(width).sum()
}

/// Some edges between different series, of which there must be at least one.
pub fn lay_out(screen: &Screen, edges: &[&Edge]) -> impl Graphic {
    let mut graph = VisualGraph::new(FLOW);
    let drawn =
        screen.nodes.iter().filter(|node| edges.iter().any(|edge| [&edge.cause, &edge.effect].contains(&&node.name)));
    let handles = drawn.map(|node| {
        let label = shorten(&node.name, 24) + if screen.has_self_link(&node.name) { " ↻" } else { "" };
        let size = Point::new(16.0 + text_width(&label), 26.0);
        let look = StyleAttr::new(Color::fast("black"), 1, Some(Color::fast(fill(node.role))), 0, 13);
        let mut element = Element::create(ShapeKind::Box(label), look, FLOW.flip(), size);
        element.pos = Position::new(Point::zero(), size, Point::zero(), Point::new(90.0, 28.0));
        (&node.name, graph.add_node(element))
    });
    let handles: HashMap<_, _> = handles.collect();
    for edge in edges {
        let look = StyleAttr::new(Color::fast(if is_pale(edge) { "#b9c0c8" } else { "#4a5460" }), 1, None, 0, 11);
        let delay = if edge.delay == 0 { "0".into() } else { edge.delay_time.clone() };
        let mut arrow = Arrow { look, properties: Some(delay), ..Arrow::default() };
        if !edge.directed {
            (arrow.end, arrow.line_style) = (LineEndKind::None, LineStyleKind::Dashed);
        }
        graph.add_edge(arrow, handles[&edge.cause], handles[&edge.effect]);
    }
    let mut canvas = Canvas::default();
    graph.do_it(false, false, false, &mut canvas);
    canvas
}

/// A wide drawing shrinks only as far as its text stays legible, and then scrolls.
#[derive(Default, Template)]
#[template(
    ext = "html",
    source = r##"{% let (left, top, width, height) = self.frame() -%}
<svg width="{{ width }}" height="{{ height }}" viewBox="{{ left }} {{ top }} {{ width }} {{ height }}" role="img"
 style="min-width: {{ (width * 0.75).round() }}px" aria-label="The graph" text-anchor="middle" fill="#1c232c">
<marker id="arrowhead" markerWidth="9" markerHeight="7" refX="8" refY="3.5" orient="auto-start-reverse"
 markerUnits="userSpaceOnUse"><path d="M0 0L9 3.5L0 7z" fill="#4a5460"/></marker>
{% for line in lines %}<path d="{{ line.path }}" fill="none" stroke="{{ line.colour }}" stroke-width="1.3"
{%- if line.is_dashed %} stroke-dasharray="5 4"{% endif %}
{%- if line.heads.0 %} marker-start="url(#arrowhead)"{% endif %}
{%- if line.heads.1 %} marker-end="url(#arrowhead)"{% endif %}/>{% endfor %}
{% for (corner, size, fill) in boxes %}<rect x="{{ corner.x.round() }}" y="{{ corner.y.round() }}"
 width="{{ size.x.round() }}" height="{{ size.y }}" rx="5" fill="{{ fill }}" stroke="#7d858f"/>{% endfor %}
{% for (at, name) in names %}<text x="{{ at.x.round() }}" y="{{ at.y.round() }}" dy="0.35em" font-size="13">{{ name }}</text>{% endfor %}
{% for (at, delay) in delays %}<text x="{{ at.x.round() }}" y="{{ at.y.round() }}" dy="0.35em" font-size="11" stroke="#fff"
 stroke-width="4" paint-order="stroke">{{ delay }}</text>{% endfor %}
</svg>"##
)]
struct Canvas {
    boxes: Vec<(Point, Point, String)>,
    names: Vec<(Point, String)>,
    lines: Vec<ArrowPath>,
    delays: Vec<(Point, String)>,
    extremes: Vec<Point>,
}

struct ArrowPath {
    path: String,
    ends: (Point, Point),
    colour: String,
    is_dashed: bool,
    heads: (bool, bool),
}

impl Canvas {
    /// Left, top, width and height.
    fn frame(&self) -> (f64, f64, f64, f64) {
        let range = |coordinate: fn(&Point) -> f64| {
            let (least, most) = self.extremes.iter().map(coordinate).minmax().into_option().unwrap_or_default();
            ((least - 10.0).round(), (most - least + 20.0).round())
        };
        let ((left, width), (top, height)) = (range(|point| point.x), range(|point| point.y));
        (left, top, width, height)
    }

    /// The place along a curve, nearest its middle, where a label covers no other.
    fn free_place(&self, curve: [Point; 4]) -> Point {
        let at = |t: f64| {
            let weights = [(1.0 - t).powi(3), 3.0 * t * (1.0 - t).powi(2), 3.0 * t * t * (1.0 - t), t.powi(3)];
            curve.iter().zip(weights).fold(Point::zero(), |sum, (point, weight)| sum.add(point.scale(weight)))
        };
        let is_free = |place: &Point| {
            self.delays.iter().all(|(other, _)| (other.x - place.x).abs() > 32.0 || (other.y - place.y).abs() > 12.0)
        };
        [0.5, 0.4, 0.6, 0.3, 0.7, 0.2, 0.8].map(at).into_iter().find(is_free).unwrap_or(at(0.5))
    }
}

impl Graphic for Canvas {
    fn draw(&self, _: usize, _: &mut Legend) -> Subplot {
        Subplot { title: String::new(), class: "full drawing scroll", html: self.to_string() }
    }
}

impl RenderBackend for Canvas {
    fn draw_rect(&mut self, corner: Point, size: Point, look: &StyleAttr, _: Option<String>, _: Option<ClipHandle>) {
        self.extremes.extend([corner, corner.add(size)]);
        self.boxes.push((corner, size, look.fill_color.unwrap_or(Color::transparent()).to_web_color()));
    }

    fn draw_text(&mut self, centre: Point, text: &str, _: &StyleAttr) {
        self.names.push((centre, text.to_owned()));
    }

    /// `path` starts with a point and its control point, and goes on with control points and the points they lead to.
    fn draw_arrow(
        &mut self,
        path: &[(Point, Point)],
        is_dashed: bool,
        heads: (bool, bool),
        look: &StyleAttr,
        delay: Option<String>,
        _: &str,
    ) {
        let (mut from, mut outward) = path[0];
        let mut curves = Vec::new();
        for &(inward, to) in &path[1..] {
            curves.push([from, outward, inward, to]);
            (from, outward) = (to, to.scale(2.0).sub(inward));
        }
        let ends = (path[0].0, from);
        let is_same = |other: &ArrowPath| other.ends.0.distance_to(ends.0) + other.ends.1.distance_to(ends.1) < 1.0;
        if let ([curve], true) = (&mut curves[..], self.lines.iter().any(is_same)) {
            // Opposite edges between neighbours are given one and the same curve.
            curve.iter_mut().zip([6.0, 19.0, 19.0, 6.0]).for_each(|(point, drop)| point.y += drop);
        }
        let text = |points: &[Point]| points.iter().map(|point| format!("{:.1} {:.1}", point.x, point.y)).join(" ");
        let path = format!("M{}C{}", text(&curves[0][..1]), curves.iter().map(|curve| text(&curve[1..])).join(" "));
        self.lines.push(ArrowPath { path, ends, colour: look.line_color.to_web_color(), is_dashed, heads });
        self.delays.push((self.free_place(curves[curves.len() / 2]), delay.unwrap_or_default()));
        self.extremes.extend(curves.into_iter().flatten());
    }

    fn draw_line(&mut self, _: Point, _: Point, _: &StyleAttr, _: Option<String>) {}

    fn draw_circle(&mut self, _: Point, _: Point, _: &StyleAttr, _: Option<String>) {}

    fn create_clip(&mut self, _: Point, _: Point, _: usize) -> ClipHandle {
        0
    }
}
