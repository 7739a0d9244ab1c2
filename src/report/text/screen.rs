//! The temporal graph.

use std::fmt;

use itertools::Itertools;

use super::{paragraphs, table};
use crate::report::screen as words;
use crate::screen::Screen;

/// The edges, and each covariate's role.
impl fmt::Display for Screen {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let parts = [
            words::describe_sample(self),
            edges(self),
            self_links(self),
            words::describe_hidden_causes(self).join("\n"),
            covariates(self),
            self.truth.iter().map(words::describe_accuracy).collect(),
        ];
        paragraphs(f, parts)
    }
}

fn edges(screen: &Screen) -> String {
    let between = screen.edges.iter().filter(|edge| edge.cause != edge.effect);
    match between.map(words::edge_row).collect_vec() {
        rows if rows.is_empty() => "No edges between different series were found.".into(),
        rows => table(&words::EDGE_HEADER, rows),
    }
}

fn self_links(screen: &Screen) -> String {
    let names = screen.nodes.iter().map(|node| &node.name).filter(|name| screen.has_self_link(name)).join(", ");
    if names.is_empty() { names } else { format!("Depend on their own past: {names}.") }
}

fn covariates(screen: &Screen) -> String {
    let rows = words::related_covariates(screen);
    let related = (!rows.is_empty()).then(|| table(&words::COVARIATE_HEADER, rows));
    related.into_iter().chain(words::unrelated_covariates(screen)).join("\n")
}
