//! Expressions as they were written, and back into text.

use std::cmp::Ordering::{self, Equal, Greater, Less};
use std::fmt;

use itertools::Itertools;

const KEYWORDS: [&str; 3] = ["and", "or", "not"];
pub const QUOTES: [char; 3] = ['`', '"', '\''];

/// What an expression asks of a unit's history.
#[derive(Debug, Clone, PartialEq)]
pub struct Reading {
    /// The column, as the user wrote it.
    pub column: String,
    /// Steps back from the current row.
    pub lag: usize,
    /// Asks whether that row has a measurement (1 or 0), instead of for the last value known at that row.
    pub measured: bool,
}

/// How the two sides of a comparison must stand.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Operator {
    pub symbol: &'static str,
    pub holds_if: &'static [Ordering],
}

/// A value that follows from what is known before a row's treatment. A rule is one that is true or false.
#[derive(Debug, Clone, PartialEq)]
pub enum Expression {
    /// A number or a category, as written.
    Constant(String),
    Reading(Reading),
    Compare(Box<Expression>, Operator, Box<Expression>),
    Not(Box<Expression>),
    All(Vec<Expression>),
    Any(Vec<Expression>),
    Power(Box<Expression>, f64),
    Log(Box<Expression>),
    /// Over the unit's rows so far.
    Sum(Reading),
    Mean(Reading),
}

impl Reading {
    /// `prev(column)`.
    pub fn previous(column: &str) -> Self {
        Self { column: column.to_owned(), lag: 1, measured: false }
    }
}

impl Operator {
    pub const EQUAL: Self = Self { symbol: "=", holds_if: &[Equal] };
    pub const UNEQUAL: Self = Self { symbol: "!=", holds_if: &[Less, Greater] };
    pub const ALL: [Self; 6] = [
        Self::EQUAL,
        Self::UNEQUAL,
        Self { symbol: "<", holds_if: &[Less] },
        Self { symbol: "<=", holds_if: &[Less, Equal] },
        Self { symbol: ">=", holds_if: &[Equal, Greater] },
        Self { symbol: ">", holds_if: &[Greater] },
    ];

    /// Whether it needs numbers: categories have no order.
    pub fn orders(self) -> bool {
        self != Self::EQUAL && self != Self::UNEQUAL
    }
}

impl Expression {
    /// `reading=1`.
    pub fn is_one(reading: Reading) -> Self {
        Self::Compare(Box::new(Self::Reading(reading)), Operator::EQUAL, Box::new(Self::Constant("1".into())))
    }

    /// The conditions that must all hold.
    pub fn conditions(&self) -> &[Self] {
        match self {
            Self::All(rules) => rules,
            _ => std::slice::from_ref(self),
        }
    }

    /// All that it reads, from left to right.
    pub fn readings(&self) -> Vec<&Reading> {
        match self {
            Self::Constant(_) => vec![],
            Self::Reading(reading) | Self::Sum(reading) | Self::Mean(reading) => vec![reading],
            Self::Compare(left, _, right) => [left.readings(), right.readings()].concat(),
            Self::Not(inner) | Self::Power(inner, _) | Self::Log(inner) => inner.readings(),
            Self::All(rules) | Self::Any(rules) => rules.iter().flat_map(Self::readings).collect(),
        }
    }
}

pub fn is_word(character: char) -> bool {
    !character.is_whitespace() && !"=<>!(),/:*&|;".contains(character) && !QUOTES.contains(&character)
}

/// Whether a name or category can be written without quotes.
pub fn is_plain(text: &str) -> bool {
    !text.is_empty() && text.chars().all(is_word) && !KEYWORDS.iter().any(|keyword| text.eq_ignore_ascii_case(keyword))
}

pub fn spell_name(name: &str) -> String {
    if is_plain(name) { name.to_owned() } else { format!("`{name}`") }
}

/// The value of a number, true/false or yes/no.
pub fn constant_number(text: &str) -> Option<f64> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "yes" => Some(1.0),
        "false" | "no" => Some(0.0),
        number => number.parse().ok().filter(|value: &f64| value.is_finite()),
    }
}

impl fmt::Display for Reading {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let column = spell_name(&self.column);
        let value = if self.measured { format!("measured({column})") } else { column };
        match self.lag {
            0 => write!(f, "{value}"),
            1 => write!(f, "prev({value})"),
            lag => write!(f, "prev({value}, {lag})"),
        }
    }
}

impl fmt::Display for Expression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let nested = |rule: &Self| match rule {
            Self::All(_) | Self::Any(_) => format!("({rule})"),
            _ => rule.to_string(),
        };
        match self {
            Self::Constant(text) if is_plain(text) => write!(f, "{text}"),
            Self::Constant(text) if text.contains('"') => write!(f, "'{text}'"),
            Self::Constant(text) => write!(f, "\"{text}\""),
            Self::Reading(reading) => write!(f, "{reading}"),
            Self::Compare(left, operator @ Operator { symbol, .. }, right) => match &**right {
                // A bare word here would be read back as a constant.
                Self::Reading(Reading { column, lag: 0, measured: false })
                    if !operator.orders() || constant_number(column).is_some() =>
                {
                    write!(f, "{left}{symbol}`{column}`")
                }
                _ => write!(f, "{left}{symbol}{right}"),
            },
            Self::Not(rule) => write!(f, "not {}", nested(rule)),
            Self::All(rules) => write!(f, "{}", rules.iter().map(nested).join(" and ")),
            Self::Any(rules) => write!(f, "{}", rules.iter().map(nested).join(" or ")),
            Self::Power(base, power) => write!(f, "{base}^{power}"),
            Self::Log(inner) => write!(f, "log({inner})"),
            Self::Sum(reading) => write!(f, "sum({reading})"),
            Self::Mean(reading) => write!(f, "mean({reading})"),
        }
    }
}
