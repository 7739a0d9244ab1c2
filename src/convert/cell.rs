//! One cell of a raw table, parsed only when it is asked for.

use arrow::compute::kernels::cast_utils::string_to_datetime;
use chrono::Utc;

use crate::io::{is_missing, parse_number};

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Cell<'a> {
    Empty,
    /// Trimmed, and not empty.
    Text(&'a [u8]),
    Integer(i64),
    Number(f64),
    /// Seconds, on a clock with no time zone.
    Time(i64),
}

/// A row: its cell in each column.
pub(super) type Row<'a> = dyn Fn(usize) -> Cell<'a> + 'a;

/// What is wrong with a row. The scanner adds the file and the row's number.
pub(super) type Fault = String;

impl<'a> Cell<'a> {
    #[inline]
    pub fn from_bytes(bytes: &'a [u8]) -> Self {
        match bytes.trim_ascii() {
            [] => Self::Empty,
            text => Self::Text(text),
        }
    }

    /// The bytes of a text, or else nothing.
    #[inline]
    pub fn bytes(self) -> &'a [u8] {
        if let Self::Text(text) = self { text } else { &[] }
    }

    #[inline]
    pub fn is_missing(self) -> bool {
        match self {
            Self::Text([b'0'..=b'9', ..]) | Self::Integer(_) | Self::Time(_) => false,
            Self::Text(text) => str::from_utf8(text).is_ok_and(is_missing),
            Self::Number(number) => number.is_nan(),
            Self::Empty => true,
        }
    }

    /// Its value if it is a whole number, written without a sign or leading zeros.
    #[inline]
    pub fn plain_integer(self) -> Option<i64> {
        match self {
            Self::Integer(integer) => Some(integer),
            Self::Text(digits @ [b'1'..=b'9', ..]) if digits.len() < 19 => {
                let mut sum = 0;
                for digit in digits {
                    sum = sum * 10 + i64::from(digit.is_ascii_digit().then(|| digit - b'0')?);
                }
                Some(sum)
            }
            _ => None,
        }
    }

    /// An id. pandas writes those of a column with gaps as `123.0`.
    pub fn id(self) -> Result<i64, Fault> {
        let whole = |number: f64| (number.fract() == 0.0 && number.abs() < 9e15).then_some(number as i64);
        let signed = || str::from_utf8(self.bytes()).ok()?.parse().ok();
        let id = self.plain_integer().or_else(signed).or_else(|| self.number().ok()?.and_then(whole));
        id.ok_or_else(|| format!("`{self}` is not a whole number, as an id must be"))
    }

    /// Nothing for a word or a bound such as `<0.1`, and an error for a number that is badly written.
    pub fn number(self) -> Result<Option<f64>, Fault> {
        match self {
            Self::Empty => Ok(None),
            Self::Integer(integer) => Ok(Some(integer as f64)),
            Self::Number(number) => Ok(Some(number).filter(|number| !number.is_nan())),
            Self::Text(text) => match parse_number(text) {
                Some((number, _)) => Self::Number(number).number(),
                None if !matches!(text, [b'0'..=b'9', ..] | [b'-' | b'+' | b'.' | b',', b'0'..=b'9', ..]) => Ok(None),
                None => Err(format!("`{self}` is not a number; write numbers with a decimal point and no unit")),
            },
            Self::Time(_) => Err("it holds times, not numbers".into()),
        }
    }

    pub fn time(self) -> Result<i64, Fault> {
        let seconds = match self {
            Self::Time(seconds) => Some(seconds),
            Self::Text(text) => {
                str::from_utf8(text).ok().and_then(|text| string_to_datetime(&Utc, text).ok()).map(|at| at.timestamp())
            }
            _ => None,
        };
        seconds.ok_or_else(|| format!("`{self}` is not a time; write times as `2180-07-23 14:00:00`"))
    }
}

impl std::fmt::Display for Cell<'_> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Empty => Ok(()),
            Self::Text(text) => String::from_utf8_lossy(text).fmt(formatter),
            Self::Integer(number) | Self::Time(number) => number.fmt(formatter),
            Self::Number(number) => number.fmt(formatter),
        }
    }
}

/// Columns that stand for one field: the first that is filled counts.
#[derive(Debug, Clone, Default)]
pub(super) struct Field(pub Vec<(usize, String)>);

impl Field {
    pub fn exists(&self) -> bool {
        !self.0.is_empty()
    }

    /// The first filled cell, and its column's name.
    #[inline]
    pub fn find<'a>(&self, row: &Row<'a>) -> Option<(Cell<'a>, &str)> {
        for (column, name) in &self.0 {
            let cell = row(*column);
            if !cell.is_missing() {
                return Some((cell, name));
            }
        }
        None
    }

    #[inline]
    pub fn cell<'a>(&self, row: &Row<'a>) -> Cell<'a> {
        self.find(row).map_or(Cell::Empty, |(cell, _)| cell)
    }

    pub fn id(&self, row: &Row) -> Result<Option<i64>, Fault> {
        self.find(row).map(|(cell, name)| cell.id().map_err(in_column(name))).transpose()
    }

    pub fn number(&self, row: &Row) -> Result<Option<f64>, Fault> {
        self.find(row).map_or(Ok(None), |(cell, name)| cell.number().map_err(in_column(name)))
    }

    pub fn time(&self, row: &Row) -> Result<Option<i64>, Fault> {
        self.find(row).map(|(cell, name)| cell.time().map_err(in_column(name))).transpose()
    }

    /// The fault of a row in which the field is empty but must not be.
    pub fn empty(&self) -> Fault {
        format!("column `{}` is empty", self.0.first().map_or("", |(_, name)| name))
    }
}

pub(super) fn in_column(name: &str) -> impl Fn(Fault) -> Fault + '_ {
    move |fault| format!("column `{name}`: {fault}")
}

/// The nearest number with this many significant digits.
pub(super) fn round_to_digits(number: f64, digits: i32) -> f64 {
    if !number.is_normal() {
        return number;
    }
    let decimals = digits - 1 - number.abs().log10().floor() as i32;
    // Powers of ten up to 22 are exact, so the result is the same number as its decimal text.
    match decimals {
        0..=22 => (number * 10f64.powi(decimals)).round() / 10f64.powi(decimals),
        -22..0 => (number / 10f64.powi(-decimals)).round() * 10f64.powi(-decimals),
        _ => number,
    }
}
