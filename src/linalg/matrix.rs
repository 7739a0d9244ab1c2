//! A dense table of numbers, stored row by row.

use std::ops::{Index, IndexMut};

/// A row-major matrix. It may have no columns.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Matrix<T = f32> {
    rows: usize,
    columns: usize,
    values: Vec<T>,
}

impl<T: Copy> Matrix<T> {
    pub fn filled(rows: usize, columns: usize, value: T) -> Self {
        Self::from_values(rows, columns, vec![value; rows * columns])
    }

    pub fn from_values(rows: usize, columns: usize, values: Vec<T>) -> Self {
        assert_eq!(values.len(), rows * columns);
        Self { rows, columns, values }
    }

    pub fn from_fn(rows: usize, columns: usize, mut value: impl FnMut(usize, usize) -> T) -> Self {
        let mut values = Vec::with_capacity(rows * columns);
        for row in 0..rows {
            values.extend((0..columns).map(|column| value(row, column)));
        }
        Self { rows, columns, values }
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn columns(&self) -> usize {
        self.columns
    }

    #[inline]
    pub fn row(&self, row: usize) -> &[T] {
        &self.values[row * self.columns..][..self.columns]
    }

    #[inline]
    pub fn row_mut(&mut self, row: usize) -> &mut [T] {
        &mut self.values[row * self.columns..][..self.columns]
    }

    pub fn column(&self, column: usize) -> impl ExactSizeIterator<Item = T> + Clone + '_ {
        (0..self.rows).map(move |row| self[(row, column)])
    }

    pub fn values(&self) -> &[T] {
        &self.values
    }

    pub fn into_values(self) -> Vec<T> {
        self.values
    }

    pub fn values_mut(&mut self) -> &mut [T] {
        &mut self.values
    }
}

impl Matrix<f64> {
    /// Adds a multiple of another.
    pub fn add(&mut self, other: &Self, factor: f64) {
        self.values.iter_mut().zip(&other.values).for_each(|(value, other)| *value += factor * other);
    }
}

impl<T> Index<(usize, usize)> for Matrix<T> {
    type Output = T;

    #[inline]
    fn index(&self, (row, column): (usize, usize)) -> &T {
        debug_assert!(column < self.columns);
        &self.values[row * self.columns + column]
    }
}

impl<T> IndexMut<(usize, usize)> for Matrix<T> {
    #[inline]
    fn index_mut(&mut self, (row, column): (usize, usize)) -> &mut T {
        debug_assert!(column < self.columns);
        &mut self.values[row * self.columns + column]
    }
}

/// Copies values to the start of `out`. A few are copied sooner than `memcpy` is called.
#[inline(always)]
pub fn copy_short(out: &mut [f32], values: &[f32]) {
    match *values {
        [a] => out[0] = a,
        [a, b] => (out[0], out[1]) = (a, b),
        [a, b, c] => (out[0], out[1], out[2]) = (a, b, c),
        _ => out[..values.len()].copy_from_slice(values),
    }
}
