//! Inner products and symmetric matrices.

use std::iter::Sum;
use std::ops::{Add, Mul};

use faer::linalg::matmul::matmul;
use faer::linalg::triangular_inverse::invert_lower_triangular;
use faer::linalg::triangular_solve::{solve_lower_triangular_in_place, solve_upper_triangular_in_place};
use faer::{Accum, Mat, MatMut, MatRef, Par, Side};

use super::matrix::Matrix;
use crate::error::{Error, Result};

/// A column is aliased when the earlier ones leave less than this share of its sum of squares.
const ALIASED: f64 = 1e-11;
/// Columns are factored this many at a time, so that most of the work is one matrix product for each panel.
const PANEL: usize = 16;

/// The inner product, over the shorter of the two.
#[inline]
pub fn dot<T: Copy + Default + Add<Output = T> + Mul<Output = T> + Sum>(a: &[T], b: &[T]) -> T {
    let length = a.len().min(b.len());
    let ((a, a_rest), (b, b_rest)) = (a[..length].as_chunks::<8>(), b[..length].as_chunks::<8>());
    let rest: T = a_rest.iter().zip(b_rest).map(|(&a, &b)| a * b).sum();
    if a.is_empty() {
        return rest;
    }
    let mut lanes = [T::default(); 8];
    for (a, b) in a.iter().zip(b) {
        for lane in 0..8 {
            lanes[lane] = lanes[lane] + a[lane] * b[lane];
        }
    }
    lanes.into_iter().sum::<T>() + rest
}

/// The Cholesky factor of a positive semi-definite matrix. As in R's `lm`, a column that the earlier ones determine
/// is left out: its entries in every solution and in the inverse are 0. faer's own factor cannot do that.
#[derive(Debug, Clone)]
pub struct Cholesky {
    /// Row j holds column j of the lower triangle. An aliased column has the row and column of the identity.
    columns: Matrix<f64>,
    aliased: Vec<usize>,
}

impl Cholesky {
    /// Factors a symmetric matrix, of which only the lower triangle is read.
    pub fn new(matrix: &Matrix<f64>) -> Self {
        Self::with_ridge(matrix, |_| 0.0)
    }

    /// Factors `matrix` plus `ridge` on its diagonal.
    pub fn with_ridge(matrix: &Matrix<f64>, ridge: impl Fn(usize) -> f64) -> Self {
        let size = matrix.rows();
        let mut factor = Self { columns: Matrix::filled(size, size, 0.0), aliased: vec![] };
        for j in 0..size {
            for (i, entry) in factor.columns.row_mut(j).iter_mut().enumerate().skip(j) {
                *entry = matrix[(i, j)];
            }
            factor.columns[(j, j)] += ridge(j);
        }
        for first in (0..size).step_by(PANEL) {
            let width = PANEL.min(size - first);
            if first > 0 {
                let lower = MatMut::from_column_major_slice_mut(factor.columns.values_mut(), size, size);
                let (done, rest) = lower.subrows_mut(first, size - first).split_at_col_mut(first);
                let (done, panel) = (done.as_ref(), rest.subcols_mut(0, width));
                matmul(panel, Accum::Add, done, done.subrows(0, width).transpose(), -1.0, Par::Seq);
            }
            for j in first..first + width {
                factor.finish_column(first, j, matrix[(j, j)] + ridge(j));
            }
        }
        factor
    }

    /// Takes the columns from `first` on out of column `j`, whose sum of squares was `squares`, and scales it.
    fn finish_column(&mut self, first: usize, j: usize, squares: f64) {
        let size = self.size();
        let (earlier, rest) = self.columns.values_mut().split_at_mut(j * size);
        let column = &mut rest[j..size];
        for other in earlier[first * size..].chunks_exact(size).map(|other| &other[j..]) {
            column.iter_mut().zip(other).for_each(|(entry, value)| *entry -= other[0] * value);
        }
        if column[0] > ALIASED * squares && column[0] > f64::MIN_POSITIVE {
            let scale = column[0].sqrt().recip();
            column.iter_mut().for_each(|entry| *entry *= scale);
        } else {
            column.fill(0.0);
            column[0] = 1.0;
            earlier.chunks_exact_mut(size).for_each(|other| other[j] = 0.0);
            self.aliased.push(j);
        }
    }

    fn size(&self) -> usize {
        self.columns.rows()
    }

    fn lower(&self) -> MatRef<'_, f64> {
        MatRef::from_column_major_slice(self.columns.values(), self.size(), self.size())
    }

    /// Whether the earlier columns determine this one.
    pub fn is_aliased(&self, column: usize) -> bool {
        self.aliased.contains(&column)
    }

    /// The number of columns that are not aliased.
    pub fn rank(&self) -> usize {
        self.size() - self.aliased.len()
    }

    /// The x with `matrix · x = right`.
    pub fn solve(&self, right: &[f64]) -> Vec<f64> {
        let mut x = right.to_vec();
        self.solve_in_place(&mut x, 1);
        x
    }

    /// The solution for each column of `right`, as a row.
    pub fn solve_each(&self, right: &Matrix<f64>) -> Matrix<f64> {
        let mut solutions = Matrix::from_fn(right.columns(), right.rows(), |row, column| right[(column, row)]);
        self.solve_in_place(solutions.values_mut(), right.columns());
        solutions
    }

    fn solve_in_place(&self, values: &mut [f64], count: usize) {
        let mut values = MatMut::from_column_major_slice_mut(values, self.size(), count);
        self.aliased.iter().for_each(|&column| values.as_mut().row_mut(column).fill(0.0));
        solve_lower_triangular_in_place(self.lower(), values.as_mut(), Par::Seq);
        solve_upper_triangular_in_place(self.lower().transpose(), values, Par::Seq);
    }

    /// The inverse.
    pub fn inverse(&self) -> Matrix<f64> {
        self.solve_each(&Matrix::from_fn(self.size(), self.size(), |i, j| f64::from(i == j)))
    }

    /// The diagonal of the inverse, for a sixth of the work.
    pub fn inverse_diagonal(&self) -> Vec<f64> {
        let mut inverse = Mat::zeros(self.size(), self.size());
        invert_lower_triangular(inverse.as_mut(), self.lower(), Par::Seq);
        let squares = |column: usize| {
            let below = &inverse.col_as_slice(column)[column..];
            if self.is_aliased(column) { 0.0 } else { dot(below, below) }
        };
        (0..self.size()).map(squares).collect()
    }
}

/// The eigenvalues of a symmetric matrix, largest first, and its unit eigenvectors as the matching rows.
pub fn symmetric_eigen(matrix: &Matrix<f64>) -> Result<(Vec<f64>, Matrix<f64>)> {
    let size = matrix.rows();
    if size == 0 {
        return Ok((Vec::new(), Matrix::default()));
    }
    let eigen = MatRef::from_column_major_slice(matrix.values(), size, size)
        .self_adjoint_eigen(Side::Upper)
        .map_err(|_| Error::failed("an eigenvalue decomposition did not converge"))?;
    let values = (0..size).rev().map(|i| eigen.S()[i]).collect();
    Ok((values, Matrix::from_fn(size, size, |vector, entry| eigen.U()[(entry, size - 1 - vector)])))
}
