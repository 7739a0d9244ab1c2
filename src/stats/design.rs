//! The terms of a regression, produced one row at a time so that no large matrix has to be stored.

use crate::linalg::Matrix;

/// The terms of a regression, without an intercept.
pub trait Design: Sync {
    /// The number of observations.
    fn rows(&self) -> usize;
    /// The number of terms.
    fn columns(&self) -> usize;
    /// Writes every term of a row. `out` has `columns()` entries and is not zeroed beforehand.
    fn fill(&self, row: usize, out: &mut [f64]);
}

impl<T: Copy + Into<f64> + Sync> Design for Matrix<T> {
    fn rows(&self) -> usize {
        Matrix::rows(self)
    }

    fn columns(&self) -> usize {
        Matrix::columns(self)
    }

    fn fill(&self, row: usize, out: &mut [f64]) {
        for (out, &value) in out.iter_mut().zip(self.row(row)) {
            *out = value.into();
        }
    }
}

/// A design whose rows come from `fill(row, out)`, which must write every entry of `out`.
pub fn design(rows: usize, columns: usize, fill: impl Fn(usize, &mut [f64]) + Sync) -> impl Design {
    Computed { rows, columns, fill }
}

struct Computed<F> {
    rows: usize,
    columns: usize,
    fill: F,
}

impl<F: Fn(usize, &mut [f64]) + Sync> Design for Computed<F> {
    fn rows(&self) -> usize {
        self.rows
    }

    fn columns(&self) -> usize {
        self.columns
    }

    fn fill(&self, row: usize, out: &mut [f64]) {
        (self.fill)(row, out);
    }
}
