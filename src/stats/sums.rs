//! One threaded pass over a design, in blocks that fit the cache.

use faer::linalg::matmul::matmul;
use faer::linalg::matmul::triangular::{self, BlockStructure};
use faer::{Accum, MatMut, MatRef, Par};
use rayon::prelude::*;

use super::Design;
use crate::matrix::Matrix;

const BLOCK_ROWS: usize = 256;
/// Shards depend on the number of rows alone and are added in order, so sums do not depend on the thread count.
const MOST_SHARDS: usize = 32;
const LEAST_SHARD_ROWS: usize = 2048;

/// Some rows of a design, shifted to about mean 0 and led by a column of ones. The shift keeps the normal equations
/// accurate for terms such as a calendar year, and makes a constant column exactly 0.
pub(super) struct Centred<'a> {
    design: &'a dyn Design,
    pub rows: Vec<u32>,
    pub centre: Vec<f64>,
}

/// What a block of rows adds to a pass.
pub(super) struct Block<'a> {
    pub rows: &'a [u32],
    /// Each row's linear predictor, if the pass was given coefficients.
    pub linear: &'a [f64],
    /// To be set: one run of `rows.len()` values r per target, for Xᵀr.
    pub residuals: &'a mut [f64],
    /// To be set if the pass computes XᵀWX: each row's W.
    pub curvature: &'a mut [f64],
}

/// The totals of a pass.
pub(super) struct Sums {
    pub loss: f64,
    /// Xᵀr, one row per target.
    pub scores: Matrix<f64>,
    /// XᵀWX; empty unless asked for.
    pub gram: Matrix<f64>,
}

/// What a pass computes.
#[derive(Clone, Copy)]
pub(super) struct Pass<'a> {
    pub coefficients: Option<&'a [f64]>,
    pub targets: usize,
    pub gram: bool,
}

impl<'a> Centred<'a> {
    pub fn new(design: &'a dyn Design, rows: Vec<u32>) -> Self {
        let mut centre = vec![0.0; design.columns()];
        let mut terms = centre.clone();
        for (seen, &row) in rows.iter().step_by(rows.len().div_ceil(128).max(1)).enumerate() {
            design.fill(row as usize, &mut terms);
            for (centre, term) in centre.iter_mut().zip(&terms) {
                *centre += (term - *centre) / (seen + 1) as f64;
            }
        }
        Self { design, rows, centre }
    }

    /// About one row in `stride`, picked so that no period in the data (such as the step) lines up with the choice.
    pub fn thinned(&self, stride: usize) -> Self {
        let pick = |(index, run): (usize, &[u32])| run[(index.wrapping_mul(0x9E37_79B9) >> 16) % run.len()];
        let rows = self.rows.chunks(stride).enumerate().map(pick).collect();
        Self { design: self.design, rows, centre: self.centre.clone() }
    }

    pub fn width(&self) -> usize {
        self.centre.len() + 1
    }

    #[inline]
    pub fn fill(&self, row: u32, out: &mut [f64]) {
        out[0] = 1.0;
        self.design.fill(row as usize, &mut out[1..]);
        for (term, centre) in out[1..].iter_mut().zip(&self.centre) {
            *term -= centre;
        }
    }

    /// Calls `visit` on each block, which returns the block's loss.
    pub fn sums(&self, pass: Pass, visit: &(dyn Fn(Block) -> f64 + Sync)) -> Sums {
        let shard_rows = self.rows.len().div_ceil(MOST_SHARDS).max(LEAST_SHARD_ROWS);
        let shards: Vec<Sums> = self.rows.par_chunks(shard_rows).map(|rows| self.shard(rows, pass, visit)).collect();
        let mut total = self.zero(pass);
        for shard in shards {
            total.loss += shard.loss;
            for (total, part) in [(&mut total.scores, shard.scores), (&mut total.gram, shard.gram)] {
                total.values_mut().iter_mut().zip(part.values()).for_each(|(total, part)| *total += part);
            }
        }
        for i in 0..total.gram.rows() {
            for j in 0..i {
                total.gram[(i, j)] = total.gram[(j, i)];
            }
        }
        total
    }

    fn zero(&self, pass: Pass) -> Sums {
        let size = if pass.gram { self.width() } else { 0 };
        let scores = Matrix::filled(pass.targets, self.width(), 0.0);
        Sums { loss: 0.0, scores, gram: Matrix::filled(size, size, 0.0) }
    }

    fn shard(&self, rows: &[u32], pass: Pass, visit: &(dyn Fn(Block) -> f64 + Sync)) -> Sums {
        let width = self.width();
        let mut sums = self.zero(pass);
        let mut terms = vec![0.0; BLOCK_ROWS * width];
        let mut residuals = vec![0.0; BLOCK_ROWS * pass.targets];
        let (mut linear, mut curvature) = ([0.0; BLOCK_ROWS], [0.0; BLOCK_ROWS]);
        for rows in rows.chunks(BLOCK_ROWS) {
            let count = rows.len();
            let (terms, residuals) = (&mut terms[..count * width], &mut residuals[..count * pass.targets]);
            for (&row, out) in rows.iter().zip(terms.chunks_exact_mut(width)) {
                self.fill(row, out);
            }
            let transposed = MatRef::from_column_major_slice(terms, width, count);
            if let Some(coefficients) = pass.coefficients {
                let out = MatMut::from_column_major_slice_mut(&mut linear[..count], count, 1);
                let coefficients = MatRef::from_column_major_slice(coefficients, width, 1);
                matmul(out, Accum::Replace, transposed.transpose(), coefficients, 1.0, Par::Seq);
            }
            sums.loss += visit(Block { rows, linear: &linear[..count], residuals, curvature: &mut curvature[..count] });
            if pass.targets > 0 {
                let out = MatMut::from_column_major_slice_mut(sums.scores.values_mut(), width, pass.targets);
                let residuals = MatRef::from_column_major_slice(residuals, count, pass.targets);
                matmul(out, Accum::Add, transposed, residuals, 1.0, Par::Seq);
            }
            if pass.gram {
                add_gram(&mut sums.gram, terms, &curvature[..count]);
            }
        }
        sums
    }
}

/// Adds XᵀWX to the upper triangle of `gram`. Overwrites `terms`.
fn add_gram(gram: &mut Matrix<f64>, terms: &mut [f64], weights: &[f64]) {
    let width = gram.rows();
    for (row, &weight) in terms.chunks_exact_mut(width).zip(weights).filter(|&(_, &weight)| weight != 1.0) {
        let root = weight.sqrt();
        row.iter_mut().for_each(|term| *term *= root);
    }
    let transposed = MatRef::from_column_major_slice(terms, width, weights.len());
    triangular::matmul(
        MatMut::from_column_major_slice_mut(gram.values_mut(), width, width),
        BlockStructure::TriangularLower,
        Accum::Add,
        transposed,
        BlockStructure::Rectangular,
        transposed.transpose(),
        BlockStructure::Rectangular,
        1.0,
        Par::Seq,
    );
}

/// The rows whose weight is not 0.
pub(super) fn weighted_rows(rows: usize, weights: Option<&[f64]>) -> Vec<u32> {
    (0..rows as u32).filter(|&row| weights.is_none_or(|weights| weights[row as usize] != 0.0)).collect()
}

/// XᵀWX of the design as it is: not centred, and with no intercept. Rows with weight 0 are skipped.
pub fn cross_products(design: &dyn Design, weights: Option<&[f64]>) -> Matrix<f64> {
    let size = design.columns();
    let plain = Centred { design, rows: weighted_rows(design.rows(), weights), centre: vec![0.0; size] };
    let sums = plain.sums(Pass { coefficients: None, targets: 0, gram: true }, &|block| {
        for (curvature, &row) in block.curvature.iter_mut().zip(block.rows) {
            *curvature = weights.map_or(1.0, |weights| weights[row as usize]);
        }
        0.0
    });
    Matrix::from_fn(size, size, |i, j| sums.gram[(i + 1, j + 1)])
}
