//! What the cells of a column mean: numbers, truth values, labels, or nothing.

use std::collections::HashSet;

use arrow::array::{Array, ArrayRef, AsArray, Float64Array, StringArray};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type};
use arrow::util::display::array_value_to_string;
use itertools::Itertools;

use super::names::shorten;

/// Anything larger is some program's code for "missing", and would overflow the models' arithmetic.
const LARGEST_NUMBER: f64 = 1e30;

/// A cell that cannot be used. The caller knows best how to say where it is.
#[derive(Debug, Clone, PartialEq)]
pub struct BadCell {
    /// The cell's row, from 0.
    pub row: usize,
    /// What is wrong and what to do.
    pub problem: String,
}

/// How R, pandas, SAS, Stata, Excel and databases write a missing value.
#[inline]
pub(super) fn is_missing(cell: impl AsRef<[u8]>) -> bool {
    const MARKS: [&str; 13] = ["", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", ".", "\\N", "#N/A", "<NA>", "NaT"];
    MARKS.iter().any(|mark| mark.as_bytes() == cell.as_ref())
}

/// These are missing among numbers, but may be a category among words.
fn is_missing_number(cell: &str) -> bool {
    matches!(cell, "None" | "na" | "Null")
}

/// 1 for a word such as `yes` or `true`, and 0 for its opposite.
pub(super) fn truth_value(cell: &str) -> Option<f64> {
    let is_any = |words: [&str; 4]| words.iter().any(|word| cell.eq_ignore_ascii_case(word));
    if is_any(["true", "yes", "t", "y"]) { Some(1.0) } else { is_any(["false", "no", "f", "n"]).then_some(0.0) }
}

/// A cell's number, which is NaN if it is missing.
#[inline]
pub(super) fn parse_number(cell: impl AsRef<[u8]>) -> Option<f64> {
    let cell = cell.as_ref();
    if cell.is_empty() {
        return Some(f64::NAN);
    }
    fast_float2::parse(cell).ok().or_else(|| is_missing(cell).then_some(f64::NAN))
}

/// Also true of a number with a comma, a unit or a bound: `1,5`, `7 mg`, `<0.1`.
fn looks_numeric(cell: &str) -> bool {
    let start = cell.trim_start_matches(['<', '>', '=', '+', '-', '.', ' ']);
    // A range such as `18-39` is a label.
    start.starts_with(|c: char| c.is_ascii_digit()) && !start.contains('-')
}

/// Whether a column of this type holds text.
pub fn is_text(data_type: &DataType) -> bool {
    match data_type {
        DataType::Dictionary(_, values) => is_text(values),
        other => other.is_string() || other.is_binary(),
    }
}

/// Whether a column holds words, as opposed to truth values or to numbers among which there may be stray words.
pub fn is_categorical(array: &ArrayRef) -> bool {
    let Some(Ok(text)) = is_text(array.data_type()).then(|| labels(array)) else { return false };
    // Rows are no guide: in a sparse measurement, an unknown mark for "missing" outnumbers the numbers.
    let distinct: HashSet<&str> = text.iter().flatten().dedup().filter(|cell| !is_missing_number(cell)).collect();
    let has_number = distinct.iter().any(|cell| parse_number(cell).is_some_and(f64::is_finite));
    let is_mostly_numeric = 2 * distinct.iter().filter(|cell| looks_numeric(cell)).count() >= distinct.len();
    !has_number && !is_mostly_numeric && !distinct.iter().all(|cell| truth_value(cell).is_some())
}

/// A column as finite numbers, with NaN where it is missing. Truth values become 0 and 1.
pub fn numbers(array: &ArrayRef) -> Result<Vec<f64>, BadCell> {
    let values = if is_text(array.data_type()) {
        parse_numbers(&labels(array)?)?
    } else {
        floats(array).ok_or_else(|| wrong_type(array, "numbers"))?
    };
    let Some(row) = values.iter().position(|value| value.abs() > LARGEST_NUMBER) else { return Ok(values) };
    let size =
        if values[row].is_infinite() { "infinite".into() } else { format!("past the limit of {LARGEST_NUMBER:e}") };
    Err(BadCell { row, problem: format!("the value is {size}; correct it or leave it empty") })
}

/// A column of numbers or truth values, unchecked, with NaN where it is missing.
pub(crate) fn floats(array: &ArrayRef) -> Option<Vec<f64>> {
    cast(array, &DataType::Float64).ok().filter(|_| !array.data_type().is_temporal()).map(into_floats)
}

/// The values of a column of doubles, with NaN where it is missing. They are copied only if they have another owner.
pub(super) fn into_floats(column: ArrayRef) -> Vec<f64> {
    let (_, values, nulls) = column.as_primitive::<Float64Type>().clone().into_parts();
    drop(column);
    let mut values = Vec::from(values);
    nulls.iter().for_each(|nulls| (!nulls.inner()).set_indices().for_each(|row| values[row] = f64::NAN));
    values
}

/// The reverse of [`floats`]: a column that is null where a value is NaN.
pub(crate) fn float_array(values: Vec<f64>) -> Float64Array {
    let nulls = NullBuffer::new(BooleanBuffer::collect_bool(values.len(), |row| !values[row].is_nan()));
    Float64Array::new(values.into(), Some(nulls).filter(|nulls| nulls.null_count() > 0))
}

fn parse_numbers(text: &StringArray) -> Result<Vec<f64>, BadCell> {
    let bad = |row| BadCell { row, problem: not_a_number(text.value(row)) };
    let mut first_truth_value = None;
    let mut values = Vec::with_capacity(text.len());
    for (row, cell) in text.iter().enumerate() {
        let cell = cell.filter(|cell| !is_missing_number(cell)).unwrap_or_default();
        let number = parse_number(cell).or_else(|| {
            first_truth_value.get_or_insert(row);
            truth_value(cell)
        });
        values.push(number.ok_or_else(|| bad(row))?);
    }
    // Among measurements, a `no` is a stray word and not a zero.
    match first_truth_value {
        Some(row) if values.iter().any(|&value| value != 0.0 && value != 1.0 && !value.is_nan()) => Err(bad(row)),
        _ => Ok(values),
    }
}

pub(super) fn not_a_number(cell: &str) -> String {
    let advice = if cell.contains(',') && looks_numeric(cell) {
        "its comma may mark decimals or thousands; save the file with decimal points and no thousands separators"
    } else {
        "correct it or leave it empty"
    };
    format!("`{}` is not a number; {advice}", shorten(cell))
}

fn wrong_type(array: &ArrayRef, wanted: &str) -> BadCell {
    BadCell { row: 0, problem: format!("values of the type {} cannot be used as {wanted}", array.data_type()) }
}

/// A column as trimmed text, null where it is missing. The number 2 is `2` whatever its type.
pub fn labels(array: &ArrayRef) -> Result<StringArray, BadCell> {
    let is_fractional = array.data_type().is_numeric() && !array.data_type().is_integer();
    let text = cast(array, &DataType::Utf8).map_err(|_| wrong_type(array, "labels"))?;
    let tidy = |cell| match str::split_once(cell, '.') {
        Some((whole, zeros)) if is_fractional && zeros.bytes().all(|digit| digit == b'0') => whole,
        _ => cell.trim(),
    };
    Ok(text.as_string::<i32>().iter().map(|cell| cell.map(tidy).filter(|cell| !is_missing(cell))).collect())
}

/// One cell, for a message.
pub fn cell_text(array: &ArrayRef, row: usize) -> String {
    let text = array_value_to_string(array, row).unwrap_or_default();
    shorten(text.strip_suffix(".0").filter(|_| array.data_type().is_floating()).unwrap_or(&text))
}
