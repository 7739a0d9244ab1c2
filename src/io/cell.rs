//! The cells of a table that is read row by row.

use std::borrow::Cow;

use arrow::array::{Array, ArrayRef, AsArray, Float32Array, Float64Array, Int64Array, StringArray};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use arrow::error::ArrowError;

use super::column::{is_missing, not_a_number, parse_number, truth_value};
use super::time::{parse_timestamp, temporal_seconds};

/// Text is parsed only when it is asked for, as most rows are not wanted.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Cell<'a> {
    Empty,
    /// Trimmed, and not empty.
    Text(&'a str),
    Integer(i64),
    Number(f64),
    /// Seconds, on a clock with no time zone.
    Time(i64),
}

impl<'a> Cell<'a> {
    #[inline]
    pub fn from_text(text: &'a str) -> Self {
        Some(text.trim_ascii()).filter(|text| !text.is_empty()).map_or(Self::Empty, Self::Text)
    }

    /// The number 2 is the same cell whatever its type.
    pub fn from_number(number: f64) -> Self {
        match number {
            _ if number.is_nan() => Self::Empty,
            _ if number as i64 as f64 == number && number.abs() < 9e15 => Self::Integer(number as i64),
            _ => Self::Number(number),
        }
    }

    #[inline]
    pub fn is_missing(self) -> bool {
        self == Self::Empty || matches!(self, Self::Text(text) if is_missing(text))
    }

    #[inline(always)]
    pub fn text(self) -> Cow<'a, str> {
        match self {
            Self::Empty => "".into(),
            Self::Text(text) => text.into(),
            Self::Integer(integer) | Self::Time(integer) => integer.to_string().into(),
            Self::Number(number) => number.to_string().into(),
        }
    }

    /// An id. pandas writes those of a column with gaps as `123.0`.
    #[inline]
    pub fn id(self) -> Result<i64, String> {
        match self {
            Self::Integer(id) => Ok(id),
            Self::Text(text) if let Ok(id) = text.parse() => Ok(id),
            Self::Text(text) if let Some(Self::Integer(id)) = parse_number(text).map(Self::from_number) => Ok(id),
            _ => Err(format!("`{}` is not a whole number, as an id must be", self.text())),
        }
    }

    /// Nothing for a word or a bound such as `<0.1`, and an error for a number that is badly written.
    #[inline]
    pub fn number(self) -> Result<Option<f64>, String> {
        match self {
            Self::Empty => Ok(None),
            Self::Integer(integer) => Ok(Some(integer as f64)),
            Self::Number(number) => Ok(Some(number)),
            Self::Text(text) => match (parse_number(text), text.as_bytes()) {
                (None, [b'0'..=b'9', ..] | [b'-' | b'+' | b'.' | b',', b'0'..=b'9', ..]) => Err(not_a_number(text)),
                (number, _) => Ok(number.filter(|number| !number.is_nan())),
            },
            Self::Time(_) => Err("it holds times, not numbers".into()),
        }
    }

    pub fn truth_value(self) -> Option<f64> {
        truth_value(&self.text())
    }

    /// Seconds. One cell cannot show whether the day or the month comes first, so the year must.
    pub fn time(self) -> Result<i64, String> {
        match self {
            Self::Time(seconds) => Ok(seconds),
            Self::Text(text) if let Some(seconds) = parse_timestamp(text) => Ok(seconds.floor() as i64),
            _ => Err(format!("`{}` is not a time; write times as `2180-07-23 14:00:00`", self.text())),
        }
    }
}

/// A column of a batch, of any type, as cells.
pub(crate) enum CellColumn {
    Text(StringArray),
    Integer(Int64Array),
    Single(Float32Array),
    Number(Float64Array),
    /// With NaN where it is missing.
    Seconds(Vec<f64>),
}

impl CellColumn {
    pub fn new(array: &ArrayRef) -> Result<Self, ArrowError> {
        use DataType::{Boolean, Date32, Date64, Float32, Float64, Int64, Timestamp, Utf8};
        Ok(match array.data_type() {
            Date32 | Date64 | Timestamp(..) if let Some(seconds) = temporal_seconds(array) => Self::Seconds(seconds),
            Float32 => Self::Single(array.as_primitive().clone()),
            kind if kind.is_integer() || *kind == Boolean => Self::Integer(cast(array, &Int64)?.as_primitive().clone()),
            kind if kind.is_numeric() => Self::Number(cast(array, &Float64)?.as_primitive().clone()),
            _ => Self::Text(cast(array, &Utf8)?.as_string().clone()),
        })
    }

    #[inline(always)]
    pub fn cell(&self, row: usize) -> Cell<'_> {
        match self {
            Self::Text(text) if text.is_valid(row) => Cell::from_text(text.value(row)),
            Self::Integer(integers) if integers.is_valid(row) => Cell::Integer(integers.value(row)),
            // Widened as it is, 2.2 would become 2.2000000477 and pass the rule `x > 2.2`.
            Self::Single(numbers) if numbers.is_valid(row) => match Cell::from_number(numbers.value(row).into()) {
                Cell::Number(number) => Cell::Number(round_to_digits(number, 7)),
                other => other,
            },
            Self::Number(numbers) if numbers.is_valid(row) => Cell::from_number(numbers.value(row)),
            Self::Seconds(seconds) if !seconds[row].is_nan() => Cell::Time(seconds[row].floor() as i64),
            _ => Cell::Empty,
        }
    }
}

/// The nearest number with this many significant digits.
pub(crate) fn round_to_digits(number: f64, digits: i32) -> f64 {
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
