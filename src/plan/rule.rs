//! Conditions on a unit's history.

use std::fmt;

use itertools::Itertools;

use super::parse;
use crate::error::Result;

/// What a rule asks of a unit's history.
#[derive(Debug, Clone, PartialEq)]
pub struct Reading {
    /// The column, as the user wrote it.
    pub column: String,
    /// Steps back from the current row.
    pub lag: usize,
    /// Asks whether that row has a measurement (1 or 0), instead of for the last value known at that row.
    pub measured: bool,
}

/// The answer to a [`Reading`].
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Value<'a> {
    /// A number; NaN if nothing is known yet.
    Number(f64),
    /// A category.
    Text(&'a str),
}

/// How the two sides of a comparison must stand.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Operator {
    /// `<`
    Less,
    /// `<=`
    AtMost,
    /// `=`
    Equal,
    /// `!=`
    Unequal,
    /// `>=`
    AtLeast,
    /// `>`
    Greater,
}

/// The right-hand side of a comparison.
#[derive(Debug, Clone, PartialEq)]
pub enum Operand {
    /// A number or a category.
    Constant {
        /// As written.
        text: String,
        /// Its value if it is a number, true/false or yes/no.
        number: Option<f64>,
    },
    /// Another value from the history.
    Reading(Reading),
}

/// One test, such as `mbp<65`.
#[derive(Debug, Clone, PartialEq)]
pub struct Comparison {
    /// The left-hand side.
    pub reading: Reading,
    /// The test.
    pub operator: Operator,
    /// The right-hand side.
    pub operand: Operand,
}

/// A condition on what is known before a row's treatment.
#[derive(Debug, Clone, PartialEq)]
pub enum Rule {
    /// One comparison.
    Compare(Comparison),
    /// `not`
    Not(Box<Rule>),
    /// `and`
    All(Vec<Rule>),
    /// `or`
    Any(Vec<Rule>),
}

impl Reading {
    /// `prev(column)`.
    pub fn previous(column: &str) -> Self {
        Self { column: column.to_owned(), lag: 1, measured: false }
    }

    /// Reads `mbp`, `prev(mbp, 2)` or `measured(lactate)`.
    pub fn parse(text: &str) -> Result<Self> {
        parse::whole_reading(text)
    }
}

impl Rule {
    /// Reads a rule such as `mbp<65 and prev(vasopressor)=0`.
    pub fn parse(text: &str) -> Result<Self> {
        parse::whole_rule(text)
    }

    /// Whether the rule is known to hold.
    pub fn holds<'a>(&self, history: &dyn Fn(&Reading) -> Value<'a>) -> bool {
        self.truth(history) == Some(true)
    }

    /// Three-valued logic, as in SQL: a comparison with a value that was never measured is unknown, and so is its
    /// negation.
    pub fn truth<'a>(&self, history: &dyn Fn(&Reading) -> Value<'a>) -> Option<bool> {
        let settle = |rules: &[Rule], decisive: bool| {
            let mut result = Some(!decisive);
            for rule in rules {
                match rule.truth(history) {
                    Some(value) if value == decisive => return Some(decisive),
                    Some(_) => {}
                    None => result = None,
                }
            }
            result
        };
        match self {
            Self::Compare(comparison) => comparison.truth(history),
            Self::Not(rule) => rule.truth(history).map(|value| !value),
            Self::All(rules) => settle(rules, false),
            Self::Any(rules) => settle(rules, true),
        }
    }

    /// Every comparison, from left to right.
    pub fn comparisons(&self) -> Vec<&Comparison> {
        match self {
            Self::Compare(comparison) => vec![comparison],
            Self::Not(rule) => rule.comparisons(),
            Self::All(rules) | Self::Any(rules) => rules.iter().flat_map(Self::comparisons).collect(),
        }
    }

    /// The conditions that must all hold.
    pub fn conditions(&self) -> &[Rule] {
        match self {
            Self::All(rules) => rules,
            _ => std::slice::from_ref(self),
        }
    }
}

impl Comparison {
    /// What the comparison reads: one value or two.
    pub fn readings(&self) -> impl Iterator<Item = &Reading> {
        let right = match &self.operand {
            Operand::Reading(reading) => Some(reading),
            Operand::Constant { .. } => None,
        };
        std::iter::once(&self.reading).chain(right)
    }

    fn truth<'a>(&self, history: &dyn Fn(&Reading) -> Value<'a>) -> Option<bool> {
        let left = history(&self.reading);
        let right = match (&self.operand, left) {
            (Operand::Reading(reading), _) => history(reading),
            (Operand::Constant { number, .. }, Value::Number(_)) => Value::Number((*number)?),
            (Operand::Constant { text, .. }, Value::Text(_)) => Value::Text(text),
        };
        let order = match (left, right) {
            (Value::Number(left), Value::Number(right)) => left.partial_cmp(&right)?,
            (Value::Text(left), Value::Text(right)) => left.cmp(right),
            _ => return None,
        };
        Some(match self.operator {
            Operator::Less => order.is_lt(),
            Operator::AtMost => order.is_le(),
            Operator::Equal => order.is_eq(),
            Operator::Unequal => order.is_ne(),
            Operator::AtLeast => order.is_ge(),
            Operator::Greater => order.is_gt(),
        })
    }
}

impl Operator {
    /// Whether it needs numbers: categories have no order.
    pub fn orders(self) -> bool {
        !matches!(self, Self::Equal | Self::Unequal)
    }
}

impl fmt::Display for Reading {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let column = parse::spell_name(&self.column);
        let value = if self.measured { format!("measured({column})") } else { column };
        match self.lag {
            0 => write!(f, "{value}"),
            1 => write!(f, "prev({value})"),
            lag => write!(f, "prev({value}, {lag})"),
        }
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let operator = match self.operator {
            Operator::Less => "<",
            Operator::AtMost => "<=",
            Operator::Equal => "=",
            Operator::Unequal => "!=",
            Operator::AtLeast => ">=",
            Operator::Greater => ">",
        };
        write!(f, "{}{operator}", self.reading)?;
        match &self.operand {
            Operand::Constant { text, .. } if parse::is_plain(text) => write!(f, "{text}"),
            Operand::Constant { text, .. } if text.contains('"') => write!(f, "'{text}'"),
            Operand::Constant { text, .. } => write!(f, "\"{text}\""),
            // A bare word here would be read back as a constant.
            Operand::Reading(Reading { column, lag: 0, measured: false })
                if !self.operator.orders() || parse::constant_number(column).is_some() =>
            {
                write!(f, "`{column}`")
            }
            Operand::Reading(reading) => write!(f, "{reading}"),
        }
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let nested = |rule: &Rule| match rule {
            Self::All(_) | Self::Any(_) => format!("({rule})"),
            _ => rule.to_string(),
        };
        match self {
            Self::Compare(comparison) => write!(f, "{comparison}"),
            Self::Not(rule) => write!(f, "not {}", nested(rule)),
            Self::All(rules) => write!(f, "{}", rules.iter().map(nested).join(" and ")),
            Self::Any(rules) => write!(f, "{}", rules.iter().map(nested).join(" or ")),
        }
    }
}
