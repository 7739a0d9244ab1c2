//! What rules and model terms read from a panel.

use std::borrow::Cow;

use itertools::Itertools;

use crate::error::{Error, Result};
use crate::io::plain_name;
use crate::panel::{OutcomeTiming, Panel, Variable};
use crate::plan::{Operand, Reading, Rule, Value};

/// A row, with the first row of its unit.
#[derive(Debug, Clone, Copy)]
pub struct Place {
    pub row: usize,
    pub first: usize,
}

/// A column that is known before the treatment of the row that it is read at.
pub struct Column<'a> {
    variable: Cow<'a, Variable>,
    /// The last value known at each row; empty if none is missing.
    carried: Vec<f64>,
    values: Vec<f64>,
    /// For a treatment, its index.
    treatment: Option<usize>,
}

/// The columns that some rules or terms read.
pub struct History<'a> {
    panel: &'a Panel,
    /// Per unit, the treatments that were on before its first row, as bits.
    earlier: &'a [u64],
    columns: Vec<(String, Column<'a>)>,
}

/// Per unit, the treatments that were on before its first row, as bits: from the statics `<treatment>_before`.
pub fn earlier_treatments(panel: &Panel) -> Vec<u64> {
    let mut earlier = vec![0; panel.units.count()];
    for (index, treatment) in panel.treatments.iter().enumerate() {
        if let Some(column) = earlier_column(panel, &treatment.name) {
            for (bits, &row) in earlier.iter_mut().zip(&panel.units.starts) {
                *bits |= u64::from(column.slice(row..row + 1)[0] == 1.0) << index;
            }
        }
    }
    earlier
}

pub fn earlier_column<'a>(panel: &'a Panel, treatment: &str) -> Option<&'a Variable> {
    let name = format!("{treatment}_before");
    panel.statics.iter().find(|column| column.name == name && column.levels.is_empty())
}

pub fn same_name(a: &str, b: &str) -> bool {
    plain_name(a) == plain_name(b)
}

impl<'a> History<'a> {
    pub fn new(panel: &'a Panel, earlier: &'a [u64]) -> Self {
        Self { panel, earlier, columns: vec![] }
    }

    /// Makes a rule ready to evaluate. Refuses one that looks at the future or that can never hold as written.
    pub fn admit_rule(&mut self, rule: &Rule) -> Result<()> {
        for comparison in rule.comparisons() {
            comparison.readings().try_for_each(|reading| self.admit(reading))?;
            let levels = self.levels(&comparison.reading);
            let problem = match &comparison.operand {
                _ if !levels.is_empty() && comparison.operator.orders() => {
                    format!("`{}` has categories, which only = and != compare", comparison.reading)
                }
                Operand::Constant { text, .. } if !levels.is_empty() && !levels.contains(text) => {
                    format!("the categories of `{}` are {}", comparison.reading, levels.iter().take(30).join(", "))
                }
                Operand::Constant { text, number: None } if levels.is_empty() => {
                    format!("`{text}` is not a number; put a column's name in backticks")
                }
                Operand::Reading(other) if self.levels(other).is_empty() != levels.is_empty() => {
                    "one side has numbers and the other categories".into()
                }
                _ => continue,
            };
            return Err(Error::usage(format!("cannot evaluate `{comparison}`: {problem}")));
        }
        Ok(())
    }

    /// Makes a reading ready. Refuses what is not known before the row's treatment.
    pub fn admit(&mut self, reading: &Reading) -> Result<()> {
        let (panel, name) = (self.panel, &reading.column);
        let known = || panel.covariates.iter().chain(&panel.statics).chain(&panel.outcomes).chain(&panel.treatments);
        let found = known().find(|own| own.name == *name).or(known().find(|own| same_name(&own.name, name)));
        let find =
            |variables: &[Variable]| variables.iter().position(|own| found.is_some_and(|found| found.name == own.name));
        let (treatment, outcome) = (find(&panel.treatments), find(&panel.outcomes));
        let follows =
            treatment.is_some() || (outcome.is_some() && panel.roles().outcome_timing == Some(OutcomeTiming::After));
        if follows && reading.lag == 0 {
            return Err(Error::usage(format!(
                "`{name}` is not known before its row's treatment is decided; use prev({name}) for the step before"
            )));
        }
        if self.columns.iter().any(|(own, _)| own == name) {
            return Ok(());
        }
        let variable = match found {
            Some(variable) => Cow::Borrowed(variable),
            None if panel.roles().time.as_ref().is_some_and(|time| same_name(time, name)) => {
                Cow::Owned(panel.variable(name)?)
            }
            None => {
                return Err(Error::data(format!(
                    "{}: `{name}` is not among the columns known before treatment: {}. If it is known then, \
                     name it in `--covariates` or `--statics` when you fit the model",
                    panel.source,
                    known().map(|variable| &variable.name).join(", ")
                )));
            }
        };
        let mut carried = vec![];
        let values = variable.values().into_owned();
        if values.iter().any(|value| value.is_nan()) {
            carried.clone_from(&values);
            for row in (0..panel.units.count()).flat_map(|unit| panel.units.rows(unit).skip(1)) {
                if carried[row].is_nan() {
                    carried[row] = carried[row - 1];
                }
            }
        }
        self.columns.push((name.clone(), Column { variable, carried, values, treatment }));
        Ok(())
    }

    fn column(&self, reading: &Reading) -> &Column<'a> {
        let found = self.columns.iter().find(|(name, _)| *name == reading.column);
        &found.expect("a reading is admitted before it is read").1
    }

    /// The categories of a reading; none if it is a number.
    pub fn levels(&self, reading: &Reading) -> &[String] {
        if reading.measured { &[] } else { &self.column(reading).variable.levels }
    }

    /// The value, or the index of the category; NaN if nothing is known.
    pub fn number(&self, reading: &Reading, Place { row, first }: Place) -> f64 {
        let Column { values, carried, treatment, .. } = self.column(reading);
        if row < first + reading.lag {
            return match treatment {
                _ if reading.measured => 0.0,
                Some(index) if row + 1 == first + reading.lag => {
                    let unit = self.panel.units.unit_of(first);
                    (self.earlier[unit] >> index & 1) as f64
                }
                Some(_) => 0.0,
                None => f64::NAN,
            };
        }
        let recorded = values[row - reading.lag];
        if reading.measured {
            f64::from(!recorded.is_nan())
        } else {
            *carried.get(row - reading.lag).unwrap_or(&recorded)
        }
    }

    pub fn value(&self, reading: &Reading, place: Place) -> Value<'_> {
        let (number, levels) = (self.number(reading, place), self.levels(reading));
        if levels.is_empty() || number.is_nan() { Value::Number(number) } else { Value::Text(&levels[number as usize]) }
    }

    pub fn truth(&self, rule: &Rule, place: Place) -> Option<bool> {
        rule.truth(&|reading| self.value(reading, place))
    }
}
