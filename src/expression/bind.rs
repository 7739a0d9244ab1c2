//! Resolving an expression's names. Refuses one that looks at the future, or that could never hold as written.

use itertools::Itertools;

use super::evaluate::{Bound, BoundReading};
use super::syntax::{Expression, Operator, Reading, constant_number};
use crate::error::{Error, Result};
use crate::io::find_name;
use crate::message::{message, setting};

/// When a column's value in a row becomes known, relative to the treatments.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Known {
    Before,
    /// It is one of the treatments.
    Treatment,
    After,
}

/// A column that expressions may name. Its place in the list is its number in the chart.
#[derive(Debug, Clone)]
pub struct Symbol {
    pub name: String,
    /// Its categories; none if it is a number.
    pub levels: Vec<String>,
    pub known: Known,
}

/// The bound expression, and its categories: none if it is a number or a rule.
pub fn bind<'a>(expression: &Expression, symbols: &'a [Symbol]) -> Result<(Bound, &'a [String])> {
    let number = |inner: &Expression| match bind(inner, symbols)? {
        (bound, []) => Ok(bound),
        _ => Err(Error::usage(format!("`{inner}` has categories, not numbers"))),
    };
    let summed = |reading: &Reading| number(&Expression::Reading(reading.clone())).and(resolve(reading, symbols));
    let bound = match expression {
        Expression::Constant(text) => {
            let unknown = || Error::usage(format!("`{text}` is not a number; put a column's name in backticks"));
            constant_number(text).map(constant).ok_or_else(unknown)?
        }
        Expression::Reading(reading) => {
            let reading = resolve(reading, symbols)?;
            let levels = if reading.measured { &[][..] } else { &symbols[reading.column].levels };
            return Ok((Bound::new(move |chart, step| reading.at(chart, step)), levels));
        }
        Expression::Compare(left, operator, right) => {
            compare(left, *operator, right, symbols).map_err(|error| match error {
                Error::Usage(problem) => Error::Usage(message!("cannot evaluate `{expression}`: ", problem)),
                other => other,
            })?
        }
        Expression::Not(rule) => number(rule)?.map(|truth| 1.0 - truth),
        Expression::All(rules) => Bound::settled(rules.iter().map(number).try_collect()?, 0.0),
        Expression::Any(rules) => Bound::settled(rules.iter().map(number).try_collect()?, 1.0),
        &Expression::Power(ref base, power) => number(base)?.map(move |base| base.powf(power)),
        Expression::Log(inner) => number(inner)?.map(f64::ln),
        Expression::Sum(reading) | Expression::Mean(reading) => {
            let (reading, is_mean) = (summed(reading)?, matches!(expression, Expression::Mean(_)));
            Bound::new(move |chart, step| {
                let count = if is_mean { reading.so_far(chart, step).count() } else { 1 };
                reading.so_far(chart, step).sum::<f64>() / count as f64
            })
        }
    };
    Ok((bound, &[]))
}

/// A number as a model term, which must have a value in every row. An unknown rule does not hold. A number that is not
/// yet measured is 0 in the rows that its lag cannot reach, and after them what `usual` gives.
pub fn bind_filled(expression: &Expression, symbols: &[Symbol], usual: &dyn Fn(&Bound) -> f64) -> Result<Bound> {
    let (bound, filled) = (bind(expression, symbols)?.0, |inner| bind_filled(inner, symbols, usual));
    let (lag, usual) = match expression {
        &Expression::Power(ref base, power) => return Ok(filled(base)?.map(move |base| base.powf(power))),
        Expression::Log(inner) => return Ok(filled(inner)?.map(f64::ln)),
        Expression::Reading(reading) | Expression::Sum(reading) | Expression::Mean(reading) => {
            (reading.lag, usual(&bound))
        }
        _ => (0, 0.0),
    };
    Ok(Bound::new(move |chart, step| match bound.value(chart, step) {
        value if !value.is_nan() => value,
        _ if step < lag => 0.0,
        _ => usual,
    }))
}

fn constant(value: f64) -> Bound {
    Bound::new(move |_, _| value)
}

fn compare(left: &Expression, operator: Operator, right: &Expression, symbols: &[Symbol]) -> Result<Bound> {
    let (bound, levels) = bind(left, symbols)?;
    let place = |level: &String| levels.iter().position(|known| known == level).map(|place| place as f64);
    let other = match right {
        _ if !levels.is_empty() && operator.orders() => {
            return Err(Error::usage(format!("`{left}` has categories, which only = and != compare")));
        }
        Expression::Constant(text) if !levels.is_empty() => constant(place(text).ok_or_else(|| {
            Error::usage(format!("the categories of `{left}` are {}", levels.iter().take(30).join(", ")))
        })?),
        _ => match bind(right, symbols)? {
            (_, others) if others.is_empty() != levels.is_empty() => {
                return Err(Error::usage("one side has numbers and the other categories"));
            }
            (other, []) => other,
            (other, others) => {
                // Each category becomes its place among the left side's; -1 if that has no such category.
                let codes = others.iter().map(|level| place(level).unwrap_or(-1.0)).collect_vec();
                other.map(move |level| if level.is_nan() { level } else { codes[level as usize] })
            }
        },
    };
    Ok(Bound::new(move |chart, step| {
        let order = bound.value(chart, step).partial_cmp(&other.value(chart, step));
        order.map_or(f64::NAN, |order| operator.holds_if.contains(&order).into())
    }))
}

fn resolve(reading: &Reading, symbols: &[Symbol]) -> Result<BoundReading> {
    let (name, names) = (&reading.column, symbols.iter().map(|symbol| &symbol.name));
    let Some(column) = find_name(names.clone(), name) else {
        return Err(Error::Data(message!(
            "`{name}` is not among the columns known before treatment: ",
            names.format(", ").to_string(),
            ". If it is known then, name it in `",
            setting("covariates"),
            "` or `",
            setting("statics"),
            "` when you fit the model"
        )));
    };
    let known = symbols[column].known;
    if known != Known::Before && reading.lag == 0 {
        return Err(Error::usage(format!(
            "`{name}` is not known before its row's treatment is decided; use prev({name}) for the step before"
        )));
    }
    Ok(BoundReading { column, lag: reading.lag, measured: reading.measured, is_treatment: known == Known::Treatment })
}
