//! The graph in Graphviz's language.

use itertools::Itertools;

use super::drawing::fill;
use super::{STABLE, arrows};
use crate::screen::Screen;

/// Every series and edge, labelled with its delay.
pub fn dot(screen: &Screen) -> String {
    let nodes = screen.nodes.iter().map(|node| format!("{} [fillcolor=\"{}\"]", quoted(&node.name), fill(node.role)));
    let self_links = screen.edges.iter().filter(|edge| edge.cause == edge.effect);
    let edges = arrows(screen).chain(self_links).map(|edge| {
        let undirected = if edge.directed { "" } else { ", dir=both, style=dashed" };
        let pale = if edge.stability.is_some_and(|share| share < STABLE) { ", color=gray70" } else { "" };
        let [cause, effect, delay] = [&edge.cause, &edge.effect, &edge.delay_time].map(|text| quoted(text));
        format!("{cause} -> {effect} [label={delay}{undirected}{pale}]")
    });
    let statements = nodes.chain(edges).map(|statement| format!("  {statement};\n")).join("");
    format!("digraph screen {{\n  node [shape=box, style=\"rounded,filled\"];\n{statements}}}\n")
}

/// Graphviz reads backslash escapes and HTML entities in the labels that it makes from names.
fn quoted(text: &str) -> String {
    let escaped = text.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;").replace('\n', "\\n");
    format!("\"{}\"", escaped.replace(char::is_control, " "))
}
