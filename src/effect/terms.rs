//! Model terms as users write them.

use itertools::Itertools;

use super::Formula;
use super::features::{Features, TermColumn};
use super::history::{History, Place, same_name};
use super::window::Window;
use crate::error::{Error, Result};
use crate::panel::Panel;
use crate::plan::{Reading, Rule};
use crate::stats::mean;

const MOST_COLUMNS: usize = 1000;

/// Turns terms into columns.
pub struct Terms<'a> {
    pub panel: &'a Panel,
    pub window: &'a Window,
    pub history: History<'a>,
}

impl Terms<'_> {
    pub fn features(&mut self, formula: &Formula) -> Result<Features> {
        Ok(Features::given(self.columns(&formula.terms)?, self.window.slots.len(), formula.per_step))
    }

    /// `a:b` is a product, and `a*b` stands for `a`, `b` and `a:b`. Categories become one column each.
    fn columns(&mut self, terms: &[String]) -> Result<Vec<TermColumn>> {
        let mut columns = vec![];
        for term in terms {
            let explain = |error| match error {
                Error::Usage(problem) => Error::usage(format!("model term `{term}`: {problem}")),
                other => other,
            };
            for product in split(term, '*').into_iter().powerset().skip(1) {
                let mut own = vec![TermColumn { values: vec![1.0; self.window.slots.len()], treatments: 0 }];
                for factor in product.into_iter().flat_map(|part| split(part, ':')) {
                    let factor = self.factor(factor).map_err(explain)?;
                    if columns.len() + own.len() * factor.len() > MOST_COLUMNS {
                        return Err(explain(Error::usage(format!("the model would have over {MOST_COLUMNS} columns"))));
                    }
                    own = own.iter().cartesian_product(&factor).map(|(a, b)| a.times(b)).collect();
                }
                columns.extend(own);
            }
            let mut finite = columns.iter().map(|column| column.values.iter().position(|value| !value.is_finite()));
            if let Some(slot) = finite.find_map(|slot| slot) {
                let place = self.panel.describe_row(self.window.slots[slot].row as usize);
                return Err(Error::data(format!("model term `{term}` is not a finite number at {place}")));
            }
        }
        Ok(columns)
    }

    fn factor(&mut self, text: &str) -> Result<Vec<TermColumn>> {
        let slots = &self.window.slots;
        if let Some(treatment) =
            self.panel.treatments.iter().position(|own| same_name(&own.name, text.trim_matches('`')))
        {
            return Ok(vec![TermColumn { values: vec![1.0; slots.len()], treatments: 1 << treatment }]);
        }
        let (inner, is_category) = match call(text, "factor") {
            Some(inner) => (inner, true),
            None => (text, Reading::parse(text).is_ok_and(|reading| self.is_categorical(&reading))),
        };
        if !is_category {
            return Ok(vec![TermColumn { values: self.numbers(text)?, treatments: 0 }]);
        }
        let values = match Reading::parse(inner) {
            Ok(reading) if self.is_categorical(&reading) => {
                slots.iter().map(|slot| self.history.number(&reading, slot.place())).collect()
            }
            _ => self.numbers(inner)?,
        };
        let levels =
            values.iter().filter(|value| !value.is_nan()).sorted_by(|a, b| a.total_cmp(b)).dedup().collect_vec();
        if levels.len() > MOST_COLUMNS {
            return Err(Error::usage(format!(
                "`{inner}` has {} different values, too many for categories",
                levels.len()
            )));
        }
        let indicator = |level| values.iter().map(|value| f64::from(value == level)).collect();
        Ok(levels.into_iter().map(|level| TermColumn { values: indicator(level), treatments: 0 }).collect())
    }

    fn is_categorical(&mut self, reading: &Reading) -> bool {
        self.history.admit(reading).is_ok() && !self.history.levels(reading).is_empty()
    }

    fn numbers(&mut self, text: &str) -> Result<Vec<f64>> {
        let slots = &self.window.slots;
        if let [base, power] = split(text, '^')[..] {
            let power = power.parse().map_err(|_| Error::usage(format!("the power `{power}` is not a number")))?;
            return Ok(self.numbers(base)?.into_iter().map(|value| value.powf(power)).collect());
        }
        if let Some(inner) = call(text, "log") {
            return Ok(self.numbers(inner)?.into_iter().map(f64::ln).collect());
        }
        if let Some(inner) = call(text, "") {
            let rule = Rule::parse(inner)?;
            self.history.admit_rule(&rule)?;
            return Ok(slots
                .iter()
                .map(|slot| f64::from(self.history.truth(&rule, slot.place()) == Some(true)))
                .collect());
        }
        let (sum, average) = (call(text, "sum"), call(text, "mean"));
        let reading = Reading::parse(sum.or(average).unwrap_or(text))?;
        match self.history.admit(&reading) {
            Err(_) if text == "step" => return Ok(slots.iter().map(|slot| f64::from(slot.offset + 1)).collect()),
            admitted => admitted?,
        }
        if !self.history.levels(&reading).is_empty() {
            return Err(Error::usage(format!("`{reading}` has categories, not numbers")));
        }
        let at = |place: Place| {
            if sum.or(average).is_none() {
                return self.history.number(&reading, place);
            }
            let rows = place.first + reading.lag..=place.row;
            let known = rows.map(|row| self.history.number(&reading, Place { row, ..place })).filter(|x| !x.is_nan());
            let (total, count) = known.fold((0.0, 0.0), |(total, count), value| (total + value, count + 1.0));
            if sum.is_some() { total } else { total / count }
        };
        let mut values = slots.iter().map(|slot| at(slot.place())).collect_vec();
        let known = values.iter().copied().filter(|value| !value.is_nan()).collect_vec();
        let usual = if known.is_empty() { 0.0 } else { mean(&known) };
        for (value, slot) in values.iter_mut().zip(slots).filter(|(value, _)| value.is_nan()) {
            *value = if (slot.index as usize) < reading.lag { 0.0 } else { usual };
        }
        Ok(values)
    }
}

impl TermColumn {
    fn times(&self, other: &Self) -> Self {
        let values = self.values.iter().zip(&other.values).map(|(a, b)| a * b).collect();
        Self { values, treatments: self.treatments | other.treatments }
    }
}

/// The argument of `function(argument)`.
fn call<'a>(text: &'a str, function: &str) -> Option<&'a str> {
    Some(text.strip_prefix(function)?.strip_prefix('(')?.strip_suffix(')')?.trim())
}

/// Splits at a separator outside of parentheses and backticks.
fn split(text: &str, separator: char) -> Vec<&str> {
    let (mut depth, mut quoted) = (0, false);
    let is_separator = |character| {
        quoted ^= character == '`';
        depth += i32::from(!quoted && character == '(') - i32::from(!quoted && character == ')');
        character == separator && depth == 0 && !quoted
    };
    text.split(is_separator).map(str::trim).collect()
}
