//! Evaluating a bound expression. Every value is a number: 1 or 0 for a rule, an index for a category, and NaN for
//! what is not known.

use super::syntax::Operator;

/// One unit's records, by column and step.
pub trait Chart {
    /// The value in that very row; NaN if there is none.
    fn recorded(&self, column: usize, step: usize) -> f64;

    /// The last value up to that row.
    fn last_known(&self, column: usize, step: usize) -> f64 {
        (0..=step).rev().map(|step| self.recorded(column, step)).find(|value| !value.is_nan()).unwrap_or(f64::NAN)
    }

    /// A treatment in the step before the first row.
    fn before_first_row(&self, _column: usize) -> f64 {
        0.0
    }
}

/// A reading of one of a chart's columns.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct BoundReading {
    pub column: usize,
    pub lag: usize,
    pub measured: bool,
    pub is_treatment: bool,
}

/// An expression whose names are resolved.
#[derive(Debug, Clone, PartialEq)]
pub enum Bound {
    Number(f64),
    Reading(BoundReading),
    /// A category, as its place among another column's; -1 if that has no such category.
    Recode(Box<Bound>, Vec<f64>),
    Compare(Box<Bound>, Operator, Box<Bound>),
    Not(Box<Bound>),
    All(Vec<Bound>),
    Any(Vec<Bound>),
    Power(Box<Bound>, f64),
    Log(Box<Bound>),
    Sum(BoundReading),
    Mean(BoundReading),
    /// Where the value is unknown: 0 in a unit's first `lag` rows, and `usual` after them.
    Filled {
        inner: Box<Bound>,
        lag: usize,
        usual: f64,
    },
}

impl BoundReading {
    fn at(self, chart: &dyn Chart, step: usize) -> f64 {
        match step.checked_sub(self.lag) {
            Some(step) if self.measured => f64::from(!chart.recorded(self.column, step).is_nan()),
            Some(step) => chart.last_known(self.column, step),
            None if self.is_treatment && !self.measured && step + 1 == self.lag => chart.before_first_row(self.column),
            None if self.is_treatment || self.measured => 0.0,
            None => f64::NAN,
        }
    }

    /// The known values over a unit's rows so far.
    fn so_far(self, chart: &dyn Chart, step: usize) -> impl Iterator<Item = f64> + Clone {
        (self.lag..=step).map(move |step| self.at(chart, step)).filter(|value| !value.is_nan())
    }
}

impl Bound {
    /// The value before the treatment of a step. Logic has three values, as in SQL: a comparison with something that
    /// was never measured is unknown, and so is its negation.
    pub fn value(&self, chart: &dyn Chart, step: usize) -> f64 {
        let of = |inner: &Self| inner.value(chart, step);
        let settle = |rules: &[Self], decisive: f64| {
            let mut result = 1.0 - decisive;
            for value in rules.iter().map(of) {
                if value == decisive {
                    return decisive;
                }
                result = if value.is_nan() { value } else { result };
            }
            result
        };
        match self {
            Self::Number(value) => *value,
            Self::Reading(reading) => reading.at(chart, step),
            Self::Recode(inner, codes) => {
                Some(of(inner)).filter(|level| !level.is_nan()).map_or(f64::NAN, |level| codes[level as usize])
            }
            Self::Compare(left, operator, right) => of(left).partial_cmp(&of(right)).map_or(f64::NAN, |order| {
                f64::from(match operator {
                    Operator::Less => order.is_lt(),
                    Operator::AtMost => order.is_le(),
                    Operator::Equal => order.is_eq(),
                    Operator::Unequal => order.is_ne(),
                    Operator::AtLeast => order.is_ge(),
                    Operator::Greater => order.is_gt(),
                })
            }),
            Self::Not(rule) => 1.0 - of(rule),
            Self::All(rules) => settle(rules, 0.0),
            Self::Any(rules) => settle(rules, 1.0),
            Self::Power(base, power) => of(base).powf(*power),
            Self::Log(inner) => of(inner).ln(),
            Self::Sum(reading) => reading.so_far(chart, step).sum(),
            Self::Mean(reading) => {
                reading.so_far(chart, step).sum::<f64>() / reading.so_far(chart, step).count() as f64
            }
            Self::Filled { inner, lag, usual } => match of(inner) {
                value if !value.is_nan() => value,
                _ if step < *lag => 0.0,
                _ => *usual,
            },
        }
    }

    /// As a model term, which must have a value in every row. An unknown rule does not hold. `usual` gives what stands
    /// in for a number that is not yet measured.
    pub fn filled(self, usual: &dyn Fn(&Self) -> f64) -> Self {
        match self {
            Self::Power(base, power) => Self::Power(Box::new(base.filled(usual)), power),
            Self::Log(inner) => Self::Log(Box::new(inner.filled(usual))),
            Self::Reading(reading) | Self::Sum(reading) | Self::Mean(reading) => {
                Self::Filled { usual: usual(&self), inner: Box::new(self), lag: reading.lag }
            }
            rule => Self::Filled { inner: Box::new(rule), lag: 0, usual: 0.0 },
        }
    }
}
