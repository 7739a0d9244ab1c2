//! Plans' rules, checked against a cohort's columns and answered from a patient's chart.

use itertools::Itertools;

use super::mechanism::{ChartLayout, ColumnRole};
use crate::error::{Error, Result};
use crate::panel::OutcomeTiming;
use crate::plan::{Operand, Reading, Rule, Value};

/// Where a rule's reading comes from.
enum Source {
    Time,
    Column(usize),
    Treatment(usize),
}

fn source(layout: &ChartLayout, name: &str) -> Option<Source> {
    let column = layout.columns.iter().position(|column| column.name.eq_ignore_ascii_case(name));
    let treatment = || layout.treatments.iter().position(|own| own.eq_ignore_ascii_case(name));
    let time = || name.eq_ignore_ascii_case("time").then_some(Source::Time);
    column.map(Source::Column).or_else(|| treatment().map(Source::Treatment)).or_else(time)
}

/// Refuses a rule that could never be evaluated, which would otherwise just be false.
pub(super) fn check(layout: &ChartLayout, rule: &Rule) -> Result<()> {
    let refuse = |problem: String| Err(Error::usage(format!("rule '{rule}': {problem}")));
    for comparison in rule.comparisons() {
        let mut levels: &[&str] = &[];
        for Reading { column, lag, measured } in comparison.readings() {
            match source(layout, column) {
                None => {
                    let names = layout.columns.iter().map(|column| &column.name).join(", ");
                    return refuse(format!("there is no column `{column}`; there are {names}"));
                }
                Some(Source::Treatment(_)) if *lag == 0 => {
                    return refuse(format!("`{column}` is not yet decided; use prev({column})"));
                }
                Some(Source::Column(index)) if !measured => levels = layout.columns[index].levels,
                Some(_) => {}
            }
        }
        match &comparison.operand {
            Operand::Constant { text, number: None } if levels.is_empty() => {
                return refuse(format!("`{text}` is not a number"));
            }
            Operand::Constant { text, .. } if !levels.is_empty() && !levels.contains(&&text[..]) => {
                return refuse(format!("`{text}` is not one of {}", levels.join(", ")));
            }
            _ => {}
        }
    }
    Ok(())
}

/// Answers a reading of a checked rule, just before the treatment of the chart's last row.
pub(super) fn read(layout: &ChartLayout, chart: &[f64], reading: &Reading) -> Value<'static> {
    let cell = |row: usize, column: usize| chart[row * layout.width() + column];
    let row = (chart.len() / layout.width() - 1).checked_sub(reading.lag);
    let column = match source(layout, &reading.column) {
        Some(Source::Column(column)) => column,
        Some(_) if reading.measured => return Value::Number(f64::from(row.is_some())),
        Some(Source::Treatment(treatment)) => {
            return Value::Number(row.map_or(0.0, |row| cell(row, layout.columns.len() + treatment)));
        }
        _ => return Value::Number(row.map_or(f64::NAN, |row| row as f64)),
    };
    let is_late = layout.timing == OutcomeTiming::After && layout.columns[column].kind == ColumnRole::Outcome;
    let row = row.and_then(|row| row.checked_sub(usize::from(is_late)));
    if reading.measured {
        return Value::Number(f64::from(row.is_some_and(|row| !cell(row, column).is_nan())));
    }
    let known = row.and_then(|row| (0..=row).rev().map(|row| cell(row, column)).find(|value| !value.is_nan()));
    match known.and_then(|value| layout.columns[column].levels.get(value as usize)) {
        Some(level) => Value::Text(level),
        None => Value::Number(known.unwrap_or(f64::NAN)),
    }
}
