//! A simulated cohort's columns, as rules may name them.

use super::mechanism::{ChartLayout, ColumnRole};
use crate::error::{Error, Result};
use crate::expression::{Bound, Expression, Known, Symbol, bind};
use crate::panel::OutcomeTiming;

/// Binds a rule to a chart's columns, then its treatments, then `time`.
pub(super) fn bind_rule(layout: &ChartLayout, rule: &Expression) -> Result<Bound> {
    let symbol = |name: &str, levels: &[&str], known| Symbol {
        name: name.into(),
        levels: levels.iter().map(|&level| level.into()).collect(),
        known,
    };
    let columns = layout.columns.iter().map(|column| {
        let is_late = column.kind == ColumnRole::Outcome && layout.timing == OutcomeTiming::After;
        symbol(&column.name, column.levels, if is_late { Known::After } else { Known::Before })
    });
    let treatments = layout.treatments.iter().map(|name| symbol(name, &[], Known::Treatment));
    let symbols: Vec<_> = columns.chain(treatments).chain([symbol("time", &[], Known::Before)]).collect();
    match bind(rule, &symbols) {
        Ok((bound, _)) => Ok(bound),
        // There are no data yet to be at fault.
        Err(Error::Data(problem)) => Err(Error::Usage(problem)),
        Err(other) => Err(other),
    }
}
