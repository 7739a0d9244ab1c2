//! Positive definite systems of up to about a thousand unknowns, by blocked kernels.

use faer::linalg::solvers::{Llt, Solve};
use faer::linalg::triangular_inverse::invert_lower_triangular;
use faer::{Mat, MatRef, Par, Side};

use crate::matrix::Matrix;

/// The Cholesky factor of a matrix with a ridge. [`Cholesky`](super::Cholesky) copes with aliased columns instead, at
/// a twentieth of the speed.
#[derive(Debug, Clone)]
pub struct Definite(Llt<f64>);

impl Definite {
    /// Factors `matrix` plus `ridge` on its diagonal. None if that is not positive definite.
    pub fn new(matrix: &Matrix<f64>, ridge: &dyn Fn(usize) -> f64) -> Option<Self> {
        let size = matrix.rows();
        let mut sum = MatRef::from_column_major_slice(matrix.values(), size, size).to_owned();
        (0..size).for_each(|at| sum[(at, at)] += ridge(at));
        sum.llt(Side::Lower).ok().map(Self)
    }

    /// The solution for each column of `right`, as a row.
    pub fn solve(&self, right: &Matrix<f64>) -> Matrix<f64> {
        let mut solution = Mat::from_fn(right.rows(), right.columns(), |row, column| right[(row, column)]);
        self.0.solve_in_place(solution.as_mut());
        Matrix::from_fn(right.columns(), right.rows(), |row, column| solution[(column, row)])
    }

    /// The diagonal of the inverse.
    pub fn inverse_diagonal(&self) -> Vec<f64> {
        let lower = self.0.L();
        let mut inverse = Mat::zeros(lower.nrows(), lower.nrows());
        invert_lower_triangular(inverse.as_mut(), lower, Par::Seq);
        let squares = |column: usize| {
            let below = &inverse.col_as_slice(column)[column..];
            super::dot(below, below)
        };
        (0..lower.nrows()).map(squares).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::super::Cholesky;
    use super::*;

    #[test]
    fn it_agrees_with_the_plain_factor() {
        let entry = |row: usize, column: usize| 0.9_f64.powi(row.abs_diff(column) as i32);
        let blocked = Definite::new(&Matrix::from_fn(70, 70, entry), &|at| at as f64).unwrap();
        let with_ridge = |row, column| entry(row, column) + f64::from(row == column) * row as f64;
        let inverse = Cholesky::new(&Matrix::from_fn(70, 70, with_ridge)).inverse();
        let second = blocked.solve(&Matrix::from_fn(70, 2, |row, column| f64::from(row == column)));
        for (at, diagonal) in blocked.inverse_diagonal().into_iter().enumerate() {
            assert!((diagonal - inverse[(at, at)]).abs() < 1e-12 && (second[(1, at)] - inverse[(1, at)]).abs() < 1e-12);
        }
        assert!(Definite::new(&Matrix::filled(2, 2, 1.0), &|_| -0.5).is_none());
    }
}
