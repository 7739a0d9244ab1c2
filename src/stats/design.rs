//! The terms of a regression, produced one row at a time so that no large matrix has to be stored.

use crate::linalg::Matrix;

/// The terms of a regression.
pub trait Design<T = f64>: Sync {
    /// The number of observations.
    fn rows(&self) -> usize;
    /// The number of terms.
    fn columns(&self) -> usize;
    /// Each thread takes a writer of its own, which may carry sums from one row to the next.
    fn writer(&self) -> RowWriter<'_, T>;
}

/// Writes every term of a row. The slice is not zeroed beforehand.
pub type RowWriter<'a, T = f64> = Box<dyn FnMut(usize, &mut [T]) + 'a>;

impl<T: Copy + Into<f64> + Sync> Design for Matrix<T> {
    fn rows(&self) -> usize {
        Matrix::rows(self)
    }

    fn columns(&self) -> usize {
        Matrix::columns(self)
    }

    fn writer(&self) -> RowWriter<'_> {
        Box::new(|row, out| _ = put(out, self.row(row).iter().copied()))
    }
}

/// A design whose rows come from clones of `write(row, out)`, which must write every entry of `out`.
pub fn design<T>(rows: usize, columns: usize, write: impl FnMut(usize, &mut [T]) + Clone + Sync) -> impl Design<T> {
    Computed { rows, columns, write }
}

struct Computed<F> {
    rows: usize,
    columns: usize,
    write: F,
}

impl<T, F: FnMut(usize, &mut [T]) + Clone + Sync> Design<T> for Computed<F> {
    fn rows(&self) -> usize {
        self.rows
    }

    fn columns(&self) -> usize {
        self.columns
    }

    fn writer(&self) -> RowWriter<'_, T> {
        Box::new(self.write.clone())
    }
}

/// Writes some terms of a row, and returns what is left of `out`.
#[inline]
pub fn put<T: Into<f64>>(out: &mut [f64], values: impl ExactSizeIterator<Item = T>) -> &mut [f64] {
    let (written, rest) = out.split_at_mut(values.len());
    written.iter_mut().zip(values).for_each(|(slot, value)| *slot = value.into());
    rest
}
