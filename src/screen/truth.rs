//! Scoring a screen against a known graph.

use std::collections::BTreeMap;

use super::graph::{Accuracy, Score, Screen};
use super::series::PanelSeries;
use crate::error::Result;
use crate::io::{Table, did_you_mean, plain_name};
use crate::panel::Panel;
use crate::stats::mean;

/// A known graph: the true delays, where given, of each cause and effect.
#[derive(Debug, Clone)]
pub struct TrueGraph(BTreeMap<(String, String), Vec<usize>>);

impl TrueGraph {
    /// Reads a table with the columns `cause`, `effect` and perhaps `delay`, which name series of `panel`.
    pub fn new(table: &Table, panel: &Panel) -> Result<Self> {
        let series = PanelSeries::all(panel);
        let (causes, effects) = (named_series(table, "cause", &series)?, named_series(table, "effect", &series)?);
        let delays = table.find("delay")?.map(|_| table.numbers("delay")).transpose()?.unwrap_or_default();
        let mut edges: BTreeMap<_, Vec<usize>> = BTreeMap::new();
        for (row, pair) in causes.into_iter().zip(effects).enumerate() {
            let delay = delays.get(row).filter(|delay| !delay.is_nan());
            if let Some(delay) = delay.filter(|delay| **delay < 0.0 || delay.fract() != 0.0) {
                return Err(table.cell_error("delay", row, format!("{delay} is not a number of steps")));
            }
            edges.entry(pair).or_default().extend(delay.map(|&delay| delay as usize));
        }
        Ok(Self(edges))
    }

    /// Compares a screen with this graph.
    pub fn score(&self, screen: &Screen) -> Accuracy {
        let found = screen.edges.iter().map(|edge| (edge, self.0.get(&(edge.cause.clone(), edge.effect.clone()))));
        let score = |counts: fn(&str, &str) -> bool| {
            let found = found.clone().filter(|(edge, _)| counts(&edge.cause, &edge.effect));
            let right = found.clone().filter(|(_, truth)| truth.is_some()).count();
            let (found, real) = (found.count(), self.0.keys().filter(|(cause, effect)| counts(cause, effect)).count());
            let ratio = |part: usize, whole: usize| if whole == 0 { 1.0 } else { part as f64 / whole as f64 };
            Score {
                true_positives: right,
                false_positives: found - right,
                false_negatives: real - right,
                precision: ratio(right, found),
                recall: ratio(right, real),
                f1: ratio(2 * right, found + real),
            }
        };
        let timed = found.clone().filter_map(|(edge, truth)| {
            truth.filter(|delays| !delays.is_empty()).map(|delays| f64::from(delays.contains(&edge.delay)))
        });
        let timed: Vec<f64> = timed.collect();
        Accuracy {
            all: score(|_, _| true),
            without_self_links: score(|cause, effect| cause != effect),
            delay_accuracy: (!timed.is_empty()).then(|| mean(&timed)),
        }
    }
}

fn named_series(table: &Table, column: &str, series: &[PanelSeries]) -> Result<Vec<String>> {
    let cells = table.labels(column)?;
    let names = series.iter().map(PanelSeries::name);
    let resolve = |(row, cell): (usize, Option<&str>)| {
        let cell = cell.unwrap_or_default();
        let loosely = || names.clone().find(|name| plain_name(name) == plain_name(cell));
        names.clone().find(|&name| name == cell).or_else(loosely).map(str::to_owned).ok_or_else(|| {
            let hint = did_you_mean(cell, names.clone()).unwrap_or_default();
            table.cell_error(column, row, format!("`{cell}` is not a screened series{hint}"))
        })
    };
    cells.iter().enumerate().map(resolve).collect()
}
