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
        Expression::Constant(text) => Bound::Number(
            constant_number(text)
                .ok_or_else(|| Error::usage(format!("`{text}` is not a number; put a column's name in backticks")))?,
        ),
        Expression::Reading(reading) => {
            let reading = resolve(reading, symbols)?;
            return Ok((Bound::Reading(reading), if reading.measured { &[] } else { &symbols[reading.column].levels }));
        }
        Expression::Compare(left, operator, right) => {
            compare(left, *operator, right, symbols).map_err(|error| match error {
                Error::Usage(problem) => Error::Usage(message!("cannot evaluate `{expression}`: ", problem)),
                other => other,
            })?
        }
        Expression::Not(rule) => Bound::Not(Box::new(number(rule)?)),
        Expression::All(rules) => Bound::All(rules.iter().map(number).try_collect()?),
        Expression::Any(rules) => Bound::Any(rules.iter().map(number).try_collect()?),
        Expression::Power(base, power) => Bound::Power(Box::new(number(base)?), *power),
        Expression::Log(inner) => Bound::Log(Box::new(number(inner)?)),
        Expression::Sum(reading) => Bound::Sum(summed(reading)?),
        Expression::Mean(reading) => Bound::Mean(summed(reading)?),
    };
    Ok((bound, &[]))
}

fn compare(left: &Expression, operator: Operator, right: &Expression, symbols: &[Symbol]) -> Result<Bound> {
    let (bound, levels) = bind(left, symbols)?;
    let place = |level: &String| levels.iter().position(|known| known == level).map(|place| place as f64);
    let other = match right {
        _ if !levels.is_empty() && operator.orders() => {
            return Err(Error::usage(format!("`{left}` has categories, which only = and != compare")));
        }
        Expression::Constant(text) if !levels.is_empty() => Bound::Number(place(text).ok_or_else(|| {
            Error::usage(format!("the categories of `{left}` are {}", levels.iter().take(30).join(", ")))
        })?),
        _ => match bind(right, symbols)? {
            (_, others) if others.is_empty() != levels.is_empty() => {
                return Err(Error::usage("one side has numbers and the other categories"));
            }
            (other, []) => other,
            (other, others) => {
                Bound::Recode(Box::new(other), others.iter().map(|level| place(level).unwrap_or(-1.0)).collect())
            }
        },
    };
    Ok(Bound::Compare(Box::new(bound), operator, Box::new(other)))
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
