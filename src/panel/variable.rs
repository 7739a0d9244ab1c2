//! A column with a role, as numbers.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Float64Array, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::{Float64Type, ToByteSlice};

use crate::io::{floats, is_text};

/// A validated column. For a categorical one, each value is an index into `levels`.
#[derive(Debug, Clone)]
pub struct Variable {
    pub name: String,
    /// The sorted categories; empty for a numeric column.
    pub levels: Vec<String>,
    /// The table's own column, if that holds the values as numbers or truth values.
    cells: ArrayRef,
}

impl Variable {
    /// `values` are what `column` was read as. They are kept only if reading it again would take parsing.
    pub(super) fn of_column(name: &str, column: &ArrayRef, values: Vec<f64>) -> Self {
        let cells: ArrayRef = match column.as_primitive_opt::<Float64Type>() {
            // Where the gaps already hold NaN, the values serve without their mask.
            Some(cells) if cells.values().inner().as_slice() == values.to_byte_slice() => {
                Arc::new(Float64Array::new(cells.values().clone(), None))
            }
            _ if is_text(column.data_type()) => Arc::new(Float64Array::from(values)),
            _ => column.clone(),
        };
        Self { name: name.to_owned(), levels: vec![], cells }
    }

    pub fn from_values(name: &str, values: Vec<f64>) -> Self {
        Self { name: name.to_owned(), levels: vec![], cells: Arc::new(Float64Array::from(values)) }
    }

    /// Values that are indices into `levels`, if there are any.
    pub(super) fn with_levels(name: &str, levels: Vec<String>, values: Vec<f64>) -> Self {
        Self { levels, ..Self::from_values(name, values) }
    }

    /// A value for each row; NaN where it is missing.
    pub fn values(&self) -> Cow<'_, [f64]> {
        self.slice(0..self.cells.len())
    }

    /// Those of some rows.
    pub fn slice(&self, rows: Range<usize>) -> Cow<'_, [f64]> {
        match self.cells.as_primitive_opt::<Float64Type>() {
            Some(cells) if cells.null_count() == 0 => Cow::Borrowed(&cells.values()[rows]),
            _ => floats(&self.cells.slice(rows.start, rows.len())).expect("the column was validated").into(),
        }
    }

    /// The same column with these rows alone.
    pub(super) fn take(&self, rows: &UInt32Array) -> Self {
        Self { cells: take(&self.cells, rows, None).expect("the rows exist"), ..self.clone() }
    }

    /// The values that are not missing.
    pub fn measured(&self) -> Vec<f64> {
        let mut values = self.values().into_owned();
        drop_missing(&mut values);
        values
    }

    /// Whether it is numeric with no values but 0 and 1.
    pub fn is_binary(&self) -> bool {
        self.levels.is_empty() && first_not_binary(&self.values()).is_none()
    }
}

pub(super) fn first_not_binary(values: &[f64]) -> Option<usize> {
    // One comparison, false for NaN too, in place of branches that 0 and 1 would make unpredictable.
    values.iter().position(|value| (value * (value - 1.0)).abs() > 0.0)
}

/// The values that a treatment takes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TreatmentKind {
    /// 1 if it is given, and 0 if it is withheld.
    Binary,
}

impl TreatmentKind {
    /// Whether a plan or a panel may give it this value.
    pub fn allows(self, value: f64) -> bool {
        match self {
            Self::Binary => value == 0.0 || value == 1.0,
        }
    }

    /// The probability of a value, where a model gives the treatment this mean.
    #[inline]
    pub fn density(self, value: f32, mean: f32) -> f32 {
        match self {
            Self::Binary => value * mean + (1.0 - value) * (1.0 - mean),
        }
    }
}

/// The lowest and the highest of the values that are not missing.
pub(super) fn range(values: impl Iterator<Item = f64>) -> Option<(f64, f64)> {
    let (low, high) = values.fold((f64::INFINITY, f64::NEG_INFINITY), |(low, high), x| (low.min(x), high.max(x)));
    (low <= high).then_some((low, high))
}

/// Removes NaN without a branch, since gaps in health records come too irregularly to predict.
pub(super) fn drop_missing(values: &mut Vec<f64>) {
    let mut kept = 0;
    for index in 0..values.len() {
        let value = values[index];
        values[kept] = value;
        kept += usize::from(!value.is_nan());
    }
    values.truncate(kept);
}
