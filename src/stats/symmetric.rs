//! Small symmetric matrices.

use faer::{MatRef, Side};

use crate::error::{Error, Result};
use crate::matrix::Matrix;

/// A column is aliased when the earlier ones leave less than this share of its sum of squares.
const ALIASED: f64 = 1e-11;

/// The inner product, over the shorter of the two.
#[inline]
pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    let length = a.len().min(b.len());
    let ((a, a_rest), (b, b_rest)) = (a[..length].as_chunks::<8>(), b[..length].as_chunks::<8>());
    let rest: f64 = a_rest.iter().zip(b_rest).map(|(a, b)| a * b).sum();
    if a.is_empty() {
        return rest;
    }
    let mut lanes = [0.0; 8];
    for (a, b) in a.iter().zip(b) {
        for lane in 0..8 {
            lanes[lane] += a[lane] * b[lane];
        }
    }
    lanes.iter().sum::<f64>() + rest
}

/// The Cholesky factor of a positive semi-definite matrix. As in R's `lm`, a column that the earlier ones determine
/// is left out: its entries in every solution and in the inverse are 0.
#[derive(Debug, Clone)]
pub struct Cholesky {
    /// The diagonal holds reciprocals, and 0 for an aliased column.
    lower: Matrix<f64>,
}

impl Cholesky {
    /// Factors a symmetric matrix, of which only the lower triangle is read.
    pub fn new(matrix: &Matrix<f64>) -> Self {
        let size = matrix.rows();
        let mut lower = Matrix::filled(size, size, 0.0);
        for i in 0..size {
            for j in 0..i {
                lower[(i, j)] = (matrix[(i, j)] - dot(&lower.row(i)[..j], lower.row(j))) * lower[(j, j)];
            }
            let left = matrix[(i, i)] - dot(&lower.row(i)[..i], lower.row(i));
            if left > ALIASED * matrix[(i, i)] && left > f64::MIN_POSITIVE {
                lower[(i, i)] = left.sqrt().recip();
            }
        }
        Self { lower }
    }

    /// Whether the earlier columns determine this one.
    pub fn is_aliased(&self, column: usize) -> bool {
        self.lower[(column, column)] == 0.0
    }

    /// The number of columns that are not aliased.
    pub fn rank(&self) -> usize {
        (0..self.lower.rows()).filter(|&column| !self.is_aliased(column)).count()
    }

    /// The x with `matrix · x = right`.
    pub fn solve(&self, right: &[f64]) -> Vec<f64> {
        let mut x = right.to_vec();
        for i in 0..x.len() {
            x[i] = (x[i] - dot(&x[..i], self.lower.row(i))) * self.lower[(i, i)];
        }
        for i in (0..x.len()).rev() {
            let value = x[i] * self.lower[(i, i)];
            x[i] = value;
            for (x, factor) in x[..i].iter_mut().zip(self.lower.row(i)) {
                *x -= factor * value;
            }
        }
        x
    }

    /// The inverse.
    pub fn inverse(&self) -> Matrix<f64> {
        let size = self.lower.rows();
        let unit = |i| (0..size).map(|j| f64::from(i == j)).collect::<Vec<_>>();
        Matrix::from_values(size, size, (0..size).flat_map(|i| self.solve(&unit(i))).collect())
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
        .map_err(|_| Error::Failed("an eigenvalue decomposition did not converge".into()))?;
    let values = (0..size).rev().map(|i| eigen.S()[i]).collect();
    Ok((values, Matrix::from_fn(size, size, |vector, entry| eigen.U()[(entry, size - 1 - vector)])))
}
