//! The graph in Graphviz's language.

use std::collections::HashMap;

use itertools::Itertools;

use super::drawing::{arrows, fill, is_pale};
use crate::screen::Screen;

impl Screen {
    /// Every series and edge in Graphviz's language, labelled with its delay.
    pub fn dot(&self) -> String {
        // Nodes are numbered, since Graphviz renames any that starts with `%`.
        let nodes = self.nodes.iter().enumerate();
        let numbers: HashMap<_, _> = nodes.clone().map(|(number, node)| (&node.name, number)).collect();
        let nodes = nodes.map(|(number, node)| {
            format!("{number} [label={}, fillcolor=\"{}\"]", quoted(&node.name), fill(node.role))
        });
        let self_links = self.edges.iter().filter(|edge| edge.cause == edge.effect);
        let edges = arrows(self).chain(self_links).map(|edge| {
            let undirected = if edge.directed { "" } else { ", dir=none, style=dashed" };
            let pale = if is_pale(edge) { ", color=gray70" } else { "" };
            let (cause, effect, delay) = (numbers[&edge.cause], numbers[&edge.effect], quoted(&edge.delay_time));
            format!("{cause} -> {effect} [label={delay}{undirected}{pale}]")
        });
        let statements = nodes.chain(edges).map(|statement| format!("  {statement};\n")).join("");
        format!("digraph screen {{\n  node [shape=box, style=\"rounded,filled\"];\n{statements}}}\n")
    }
}

/// Graphviz reads backslash escapes and HTML entities in a label.
fn quoted(text: &str) -> String {
    let escaped = text.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;").replace('\n', "\\n");
    format!("\"{}\"", escaped.replace(char::is_control, " "))
}
