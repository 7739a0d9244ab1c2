//! One threaded pass over a design, in blocks that fit the cache.

use faer::linalg::matmul::matmul;
use faer::{Accum, MatMut, MatRef, Par};
use rayon::prelude::*;

use super::{Design, sample};
use crate::error::{Error, Result};
use crate::linalg::{Cholesky, Gram, Matrix};

pub(super) const BLOCK_ROWS: usize = 256;
/// Shards depend on the number of rows alone and are added in order, so sums do not depend on the thread count.
pub(super) const MOST_SHARDS: usize = 32;
const LEAST_SHARD_ROWS: usize = 2048;

/// Some rows of a design, shifted to about mean 0 and led by a column of ones. The shift keeps the normal equations
/// accurate for terms such as a calendar year, and makes a constant column exactly 0.
pub(super) struct Centred<'a> {
    design: &'a dyn Design,
    pub rows: Vec<u32>,
    pub centre: Vec<f64>,
}

/// What one row adds to a pass.
#[derive(Default)]
pub(super) struct Contribution {
    pub loss: f64,
    /// Its r, for Xᵀr.
    pub residual: f64,
    /// Its W, for XᵀWX.
    pub curvature: f64,
}

/// The totals of a pass.
pub(super) struct NormalEquations {
    pub loss: f64,
    /// Xᵀr.
    pub score: Vec<f64>,
    /// XᵀWX; empty unless asked for.
    pub gram: Matrix<f64>,
}

/// Gives a row's contribution from its number and its linear predictor, which is 0 without coefficients.
type Contribute<'a> = &'a (dyn Fn(usize, f64) -> Contribution + Sync);

impl<'a> Centred<'a> {
    pub fn new(design: &'a dyn Design, rows: Vec<u32>) -> Self {
        let mut centre = vec![0.0; design.columns()];
        let (mut terms, mut write) = (centre.clone(), design.writer());
        for (seen, &row) in rows.iter().step_by(rows.len().div_ceil(128).max(1)).enumerate() {
            write(row as usize, &mut terms);
            for (centre, term) in centre.iter_mut().zip(&terms) {
                *centre += (term - *centre) / (seen + 1) as f64;
            }
        }
        Self { design, rows, centre }
    }

    /// About one row in `stride`.
    pub fn thinned(&self, stride: usize) -> Self {
        let rows = sample(self.rows.clone(), self.rows.len().div_ceil(stride));
        Self { design: self.design, rows, centre: self.centre.clone() }
    }

    pub fn width(&self) -> usize {
        self.centre.len() + 1
    }

    pub fn writer(&self) -> impl FnMut(u32, &mut [f64]) {
        let mut write = self.design.writer();
        move |row, out| {
            out[0] = 1.0;
            write(row as usize, &mut out[1..]);
            out[1..].iter_mut().zip(&self.centre).for_each(|(term, centre)| *term -= centre);
        }
    }

    /// XᵀWX is summed only `with_gram`.
    pub fn sums(&self, coefficients: Option<&[f64]>, with_gram: bool, visit: Contribute) -> NormalEquations {
        let shard_rows = self.rows.len().div_ceil(MOST_SHARDS).max(LEAST_SHARD_ROWS);
        let sum_shard = |rows| self.shard(rows, coefficients, with_gram, visit);
        let shards: Vec<_> = self.rows.par_chunks(shard_rows).map(sum_shard).collect();
        let mut total = self.zero(with_gram);
        for shard in shards {
            total.loss += shard.loss;
            total.score.iter_mut().zip(&shard.score).for_each(|(total, part)| *total += part);
            total.gram.add(&shard.gram, 1.0);
        }
        total
    }

    fn zero(&self, with_gram: bool) -> NormalEquations {
        let size = if with_gram { self.width() } else { 0 };
        NormalEquations { loss: 0.0, score: vec![0.0; self.width()], gram: Matrix::filled(size, size, 0.0) }
    }

    fn shard(&self, rows: &[u32], coefficients: Option<&[f64]>, with_gram: bool, visit: Contribute) -> NormalEquations {
        let (width, mut write, mut sums) = (self.width(), self.writer(), self.zero(with_gram));
        let (mut terms, mut gram) = (vec![0.0; BLOCK_ROWS * width], Gram::new(sums.gram.rows()));
        let [mut linear, mut residuals, mut curvatures] = [[0.0; BLOCK_ROWS]; 3];
        for rows in rows.chunks(BLOCK_ROWS) {
            let count = rows.len();
            let terms = &mut terms[..count * width];
            for (&row, out) in rows.iter().zip(terms.chunks_exact_mut(width)) {
                write(row, out);
            }
            let transposed = MatRef::from_column_major_slice(terms, width, count);
            if let Some(coefficients) = coefficients {
                let out = MatMut::from_column_major_slice_mut(&mut linear[..count], count, 1);
                let coefficients = MatRef::from_column_major_slice(coefficients, width, 1);
                matmul(out, Accum::Replace, transposed.transpose(), coefficients, 1.0, Par::Seq);
            }
            for (at, &row) in rows.iter().enumerate() {
                let Contribution { loss, residual, curvature } = visit(row as usize, linear[at]);
                sums.loss += loss;
                (residuals[at], curvatures[at]) = (residual, curvature);
            }

            let out = MatMut::from_column_major_slice_mut(&mut sums.score, width, 1);
            let residuals = MatRef::from_column_major_slice(&residuals[..count], count, 1);
            matmul(out, Accum::Add, transposed, residuals, 1.0, Par::Seq);
            if with_gram {
                gram.add_rows(terms.chunks_exact(width), &curvatures[..count]);
            }
        }
        NormalEquations { gram: gram.finish(), ..sums }
    }
}

/// One weight for each row, or 1 for all.
#[derive(Clone, Copy)]
pub(super) struct Weights<'a>(pub Option<&'a [f64]>);

impl Weights<'_> {
    #[inline]
    pub fn of(self, row: usize) -> f64 {
        self.0.map_or(1.0, |weights| weights[row])
    }

    /// Those of `rows` rows whose weight is not 0.
    pub fn rows(self, rows: usize) -> Vec<u32> {
        (0..rows as u32).filter(|&row| self.of(row as usize) != 0.0).collect()
    }
}

impl NormalEquations {
    pub fn require_finite(&self) -> Result<()> {
        if self.gram.values().iter().chain(&self.score).all(|value| value.is_finite()) {
            return Ok(());
        }
        Err(Error::failed("a regression met a missing or infinite value among its terms or targets"))
    }

    /// Factors XᵀWX with a ridge on every term but the intercept.
    pub fn factor(&self, ridge: f64) -> Cholesky {
        Cholesky::with_ridge(&self.gram, |term| if term == 0 { 0.0 } else { ridge })
    }
}

/// XᵀWX of the design as it is: not centred, and with no intercept. Rows with weight 0 are skipped.
pub fn cross_products(design: &dyn Design, weights: Option<&[f64]>) -> Matrix<f64> {
    let (size, weights) = (design.columns(), Weights(weights));
    let plain = Centred { design, rows: weights.rows(design.rows()), centre: vec![0.0; size] };
    let visit = |row, _| Contribution { curvature: weights.of(row), ..Contribution::default() };
    let sums = plain.sums(None, true, &visit);
    Matrix::from_fn(size, size, |i, j| sums.gram[(i + 1, j + 1)])
}
