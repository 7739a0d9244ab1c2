//! Weighted linear and logistic regression.

use rayon::prelude::*;

use super::sums::{BLOCK_ROWS, Centred, Contribution, MOST_SHARDS, Weights};
use super::{Design, newton, sigmoid, softplus};
use crate::error::{Error, Result};
use crate::linalg::{Gram, Matrix, dot};

/// The kind of regression.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Family {
    /// Least squares.
    Linear,
    /// Logistic regression, for targets anywhere from 0 to 1.
    Logistic,
}

impl Family {
    /// The mean that a linear predictor stands for.
    #[inline]
    pub fn mean(self, linear: f64) -> f64 {
        match self {
            Self::Linear => linear,
            Self::Logistic => sigmoid(linear),
        }
    }

    /// The squared error, or the log-loss, of a linear predictor.
    #[inline]
    pub fn loss(self, linear: f64, y: f64) -> f64 {
        match self {
            Self::Linear => (linear - y).powi(2),
            Self::Logistic => softplus(linear) - y * linear,
        }
    }
}

/// A fitted regression. Without a ridge, a term that earlier terms determine gets the slope 0. Under separation,
/// coefficients are large but finite.
#[derive(Debug, Clone, PartialEq)]
pub struct Glm {
    /// Linear or logistic.
    pub family: Family,
    /// The linear predictor when every term is 0.
    pub intercept: f64,
    /// One per term.
    pub slopes: Vec<f64>,
    /// The penalty that it was fitted with.
    pub ridge: f64,
}

impl Glm {
    /// Fits an intercept and one slope per term. Rows with weight 0 are never read, so their terms and targets may be
    /// NaN.
    ///
    /// `ridge / 2 · Σ slope²` is added to the loss summed over rows (log-loss, or half the squared error). Terms are
    /// not rescaled, so for standardised terms 1 is a weak penalty: a standard normal prior on each log odds ratio.
    pub fn fit(family: Family, design: &dyn Design, y: &[f64], weights: Option<&[f64]>, ridge: f64) -> Result<Self> {
        let weights = Weights(weights);
        let terms = usable_rows(design, weights)?;
        let coefficients = match family {
            Family::Linear => least_squares(&terms, y, weights, ridge)?,
            Family::Logistic => newton::logistic(&terms, y, weights, ridge)?,
        };
        let slopes = coefficients[1..].to_vec();
        Ok(Self { family, intercept: coefficients[0] - dot(&slopes, &terms.centre), slopes, ridge })
    }

    /// The linear predictor of one row: its log-odds, for a logistic fit.
    #[inline]
    pub fn linear(&self, terms: &[f64]) -> f64 {
        debug_assert_eq!(terms.len(), self.slopes.len());
        self.intercept + dot(&self.slopes, terms)
    }

    /// The fitted mean of one row: a probability, for a logistic fit.
    #[inline]
    pub fn predict(&self, terms: &[f64]) -> f64 {
        self.family.mean(self.linear(terms))
    }

    /// The linear predictor of every row.
    pub fn linear_all(&self, design: &dyn Design) -> Vec<f64> {
        let scratch = || (vec![0.0; design.columns()], design.writer());
        let linear = (0..design.rows()).into_par_iter().with_min_len(2048).map_init(scratch, |(terms, write), row| {
            write(row, terms);
            self.linear(terms)
        });
        linear.collect()
    }

    /// The fitted mean of every row.
    pub fn predict_all(&self, design: &dyn Design) -> Vec<f64> {
        self.linear_all(design).into_par_iter().map(|linear| self.family.mean(linear)).collect()
    }

    /// The sandwich covariance of the coefficients: row and column 0 are the intercept's.
    /// Rows of one cluster may be dependent. As in `geeglm`, there is no small-sample factor. An aliased term has 0.
    pub fn clustered_covariance(
        &self,
        terms: &dyn Design,
        y: &[f64],
        weights: Option<&[f64]>,
        clusters: &[u32],
    ) -> Matrix<f64> {
        let weights = Weights(weights);
        let mut rows = weights.rows(terms.rows());
        rows.sort_by_key(|&row| clusters[row as usize]);
        let terms = Centred::new(terms, rows);
        let width = terms.width();
        let coefficients = [&[self.linear(&terms.centre)], &self.slopes[..]].concat();
        let visit = |row: usize, linear: f64| {
            let slope = match self.family {
                Family::Linear => 1.0,
                Family::Logistic => sigmoid(linear) * sigmoid(-linear),
            };
            Contribution { curvature: weights.of(row) * slope, ..Contribution::default() }
        };
        let sums = terms.sums(Some(&coefficients), true, &visit);

        let groups: Vec<&[u32]> = terms.rows.chunk_by(|&a, &b| clusters[a as usize] == clusters[b as usize]).collect();
        let sum_shard = |groups: &[&[u32]]| {
            let (mut x, mut write, mut gram) = (vec![0.0; width], terms.writer(), Gram::new(width));
            for block in groups.chunks(BLOCK_ROWS) {
                let mut scores = vec![0.0; block.len() * width];
                for (score, rows) in scores.chunks_mut(width).zip(block) {
                    for &row in *rows {
                        write(row, &mut x);
                        let residual =
                            weights.of(row as usize) * (y[row as usize] - self.family.mean(dot(&x, &coefficients)));
                        score.iter_mut().zip(&x).for_each(|(score, x)| *score += residual * x);
                    }
                }
                gram.add_rows(scores.chunks(width), &[1.0; BLOCK_ROWS]);
            }
            gram.finish()
        };
        let shards: Vec<_> =
            groups.par_chunks(groups.len().div_ceil(MOST_SHARDS).max(BLOCK_ROWS)).map(sum_shard).collect();
        let mut meat = Matrix::filled(width, width, 0.0);
        shards.iter().for_each(|shard| meat.add(shard, 1.0));
        // Counted as a prior's own uncertainty, the ridge cannot make a shrunken slope look precise.
        (1..width).for_each(|term| meat[(term, term)] += self.ridge);
        let mut bread = sums.factor(self.ridge).inverse();
        for column in 0..width {
            // The intercept of the uncentred terms.
            let shift: f64 = bread.column(column).skip(1).zip(&terms.centre).map(|(a, b)| a * b).sum();
            bread[(0, column)] -= shift;
        }
        let half = Matrix::from_fn(width, width, |i, j| dot(bread.row(i), meat.row(j)));
        Matrix::from_fn(width, width, |i, j| dot(half.row(i), bread.row(j)))
    }
}

fn usable_rows<'a>(design: &'a dyn Design, weights: Weights) -> Result<Centred<'a>> {
    if let Some(weight) = weights.0.into_iter().flatten().find(|weight| !(0.0..f64::INFINITY).contains(*weight)) {
        return Err(Error::failed(format!("a regression was given the weight {weight}")));
    }
    let rows = weights.rows(design.rows());
    if rows.is_empty() {
        return Err(Error::failed("a regression has no rows to fit"));
    }
    Ok(Centred::new(design, rows))
}

/// The coefficients of the centred terms, intercept first.
fn least_squares(terms: &Centred, y: &[f64], weights: Weights, ridge: f64) -> Result<Vec<f64>> {
    let visit =
        |row: usize, _| Contribution { loss: 0.0, residual: weights.of(row) * y[row], curvature: weights.of(row) };
    let sums = terms.sums(None, true, &visit);
    sums.require_finite()?;
    Ok(sums.factor(ridge).solve(&sums.score))
}
