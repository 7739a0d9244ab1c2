//! The type of a column that comes as text, or in pieces of several types.
//!
//! A column is of integers if all its cells are, else of floats if all are numbers, else of text. Whatever a number
//! would not keep exactly (leading zeros, more than 15 digits) stays text, so that ids come back as they were.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryBuilder, StringArray, new_null_array};
use arrow::compute::{cast, concat};
use arrow::datatypes::{DataType, Float64Type, Int64Type};
use itertools::Itertools;
use rayon::prelude::*;

use super::column::{float_array, is_missing, labels, parse_number};

/// A column that is being read.
pub(super) enum ColumnBuilder {
    Numbers {
        values: Vec<f64>,
        whole: bool,
    },
    Text(BinaryBuilder),
    /// It was taken for numbers, but has to be read again as text.
    Misjudged,
}

impl ColumnBuilder {
    pub fn new(is_text: bool, rows: usize) -> Self {
        match is_text {
            true => Self::Text(BinaryBuilder::with_capacity(rows, rows)),
            false => Self::Numbers { values: Vec::with_capacity(rows), whole: true },
        }
    }

    /// Adds a cell of trimmed UTF-8.
    #[inline]
    pub fn push(&mut self, cell: &[u8]) {
        match self {
            Self::Numbers { values, whole } if let Some((value, is_whole)) = exact_number(cell) => {
                values.push(value);
                *whole &= is_whole;
            }
            Self::Text(text) => text.append_option((!is_missing(cell)).then_some(cell)),
            _ => *self = Self::Misjudged,
        }
    }

    pub fn finish(self) -> Option<ArrayRef> {
        match self {
            Self::Numbers { values, whole } => Some(number_array(values, whole)),
            Self::Text(mut text) => Some(Arc::new(StringArray::from(text.finish()))),
            Self::Misjudged => None,
        }
    }
}

/// A column with the same cell in every row.
pub(super) fn constant_column(cell: &str, rows: usize) -> ArrayRef {
    match exact_number(cell.as_bytes()) {
        Some((value, whole)) => number_array(vec![value; rows], whole),
        None => Arc::new(StringArray::new_repeated(cell, rows)),
    }
}

/// A cell's value (NaN if missing) and whether it was written as an integer, or `None` if it has to stay text.
#[inline]
fn exact_number(cell: &[u8]) -> Option<(f64, bool)> {
    let (value, digits) = (parse_number(cell)?, cell.strip_prefix(b"-").unwrap_or(cell));
    let is_integer = digits.iter().all(u8::is_ascii_digit);
    let would_change = is_integer && (digits.len() > 15 || matches!(digits, [b'0', _, ..]));
    (!would_change).then_some((value, is_integer || value.is_nan()))
}

fn number_array(values: Vec<f64>, whole: bool) -> ArrayRef {
    let floats = float_array(values);
    if whole { Arc::new(floats.unary::<_, Int64Type>(|value| value as i64)) } else { Arc::new(floats) }
}

/// One column from its pieces. Types that were inferred piece by piece may differ.
pub(super) fn join(pieces: &[ArrayRef]) -> Option<ArrayRef> {
    let has_values = |piece: &ArrayRef| piece.logical_null_count() < piece.len();
    let types = pieces.iter().filter(|piece| has_values(piece)).map(|piece| piece.data_type()).unique().collect_vec();
    let common = match types[..] {
        [] => &DataType::Int64,
        [only] => only,
        _ if types.iter().all(|each| each.is_integer()) => &DataType::Int64,
        _ if types.iter().all(|each| each.is_numeric()) => &DataType::Float64,
        _ => &DataType::Utf8,
    };
    let convert = |piece: &ArrayRef| match piece.data_type() {
        _ if !has_values(piece) => Some(new_null_array(common, piece.len())),
        other if other != common && *common == DataType::Utf8 => Some(Arc::new(labels(piece).ok()?) as ArrayRef),
        _ => cast(piece, common).ok(),
    };
    let pieces: Vec<ArrayRef> = pieces.iter().map(convert).collect::<Option<_>>()?;
    concat(&pieces.iter().map(AsRef::as_ref).collect_vec()).ok()
}

/// Turns columns like `12,5` into numbers, if the file shows that its commas mark decimals: some cell cannot be a
/// count of thousands, and no column has decimal points. Otherwise they stay text, and using them is an error.
pub(super) fn read_decimal_commas(arrays: &mut [ArrayRef], delimiter: u8) {
    let has_points = |array: &ArrayRef| {
        let floats = array.as_primitive_opt::<Float64Type>();
        floats.is_some_and(|floats| floats.values().iter().any(|value| value.fract().abs() > 0.0))
    };
    if arrays.iter().any(has_points) {
        return;
    }
    let read: Vec<_> = arrays.par_iter().map(|array| array.as_string_opt().and_then(comma_numbers)).collect();
    // Where commas also part the cells, decimal commas are unusual, and one column does not speak for another.
    let all_are_certain = delimiter != b',' && read.iter().flatten().any(|(_, is_certain)| *is_certain);
    for (array, read) in arrays.iter_mut().zip(read) {
        if let Some((values, _)) = read.filter(|(_, is_certain)| *is_certain || all_are_certain) {
            *array = number_array(values, false);
        }
    }
}

/// The values of a column of numbers with decimal commas, and whether any of them rules out thousands.
fn comma_numbers(text: &StringArray) -> Option<(Vec<f64>, bool)> {
    let (mut has_comma, mut is_certain, mut respelled) = (false, false, String::new());
    let mut parse = |cell: &str| match cell.split_once(',') {
        None => exact_number(cell.as_bytes()).filter(|_| !cell.contains('.')).map(|(value, _)| value),
        Some((whole, fraction)) => {
            let digits = whole.trim_start_matches('-');
            has_comma = true;
            is_certain |= fraction.len() != 3 || digits.len() > 3 || digits.starts_with('0');
            respelled.clear();
            respelled.extend([whole, ".", fraction]);
            parse_number(&respelled)
        }
    };
    let values = text.iter().map(|cell| cell.map_or(Some(f64::NAN), &mut parse)).collect::<Option<_>>()?;
    has_comma.then_some((values, is_certain))
}
