//! Weighted linear and logistic regression.

use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::sums::{Centred, Pass, Sums, weighted_rows};
use super::{Cholesky, Design, cross_products, design, dot, newton, sigmoid};
use crate::error::{Error, Result};
use crate::matrix::Matrix;

/// The kind of regression.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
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
}

/// The optional parts of a fit.
#[derive(Debug, Clone, Copy)]
pub(super) struct GlmOptions<'a> {
    /// One per row. Rows with weight 0 are never read, so their terms and targets may be NaN.
    pub weights: Option<&'a [f64]>,
    /// Adds `ridge / 2 · Σ slope²` to the loss summed over rows (log-loss, or half the squared error). Terms are not
    /// rescaled, so for standardised terms 1 is a weak penalty: a standard normal prior on each log odds ratio.
    pub ridge: f64,
}

impl GlmOptions<'_> {
    #[inline]
    pub(super) fn weight(&self, row: u32) -> f64 {
        self.weights.map_or(1.0, |weights| weights[row as usize])
    }
}

/// A fitted regression. Without a ridge, a term that earlier terms determine gets the slope 0. Under separation,
/// coefficients are large but finite.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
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
    /// Fits an intercept and one slope per term. [`GlmOptions`] describes `weights` and `ridge`.
    pub fn fit(family: Family, design: &dyn Design, y: &[f64], weights: Option<&[f64]>, ridge: f64) -> Result<Self> {
        let options = GlmOptions { weights, ridge };
        let terms = usable_rows(design, options)?;
        let coefficients = match family {
            Family::Linear => least_squares(&terms, y, options)?,
            Family::Logistic => newton::logistic(&terms, y, options)?,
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
        self.each_row(design, Family::Linear)
    }

    /// The fitted mean of every row.
    pub fn predict_all(&self, design: &dyn Design) -> Vec<f64> {
        self.each_row(design, self.family)
    }

    fn each_row(&self, design: &dyn Design, link: Family) -> Vec<f64> {
        const CHUNK: usize = 2048;
        let mut fitted = vec![0.0; design.rows()];
        fitted.par_chunks_mut(CHUNK).enumerate().for_each(|(chunk, fitted)| {
            let mut terms = vec![0.0; design.columns()];
            for (i, fitted) in fitted.iter_mut().enumerate() {
                design.fill(chunk * CHUNK + i, &mut terms);
                *fitted = link.mean(self.linear(&terms));
            }
        });
        fitted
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
        let options = GlmOptions { weights, ridge: self.ridge };
        let mut rows = weighted_rows(terms.rows(), weights);
        rows.sort_by_key(|&row| clusters[row as usize]);
        let terms = Centred::new(terms, rows);
        let width = terms.width();
        let coefficients = [&[self.linear(&terms.centre)], &self.slopes[..]].concat();
        let mut sums = terms.sums(Pass { coefficients: Some(&coefficients), targets: 0, gram: true }, &|block| {
            for (i, &row) in block.rows.iter().enumerate() {
                let slope = match self.family {
                    Family::Linear => 1.0,
                    Family::Logistic => sigmoid(block.linear[i]) * sigmoid(-block.linear[i]),
                };
                block.curvature[i] = options.weight(row) * slope;
            }
            0.0
        });
        add_ridge(&mut sums.gram, self.ridge);

        let groups: Vec<&[u32]> = terms.rows.chunk_by(|&a, &b| clusters[a as usize] == clusters[b as usize]).collect();
        let scores = design(groups.len(), width, |group, score| {
            score.fill(0.0);
            let mut x = vec![0.0; width];
            for &row in groups[group] {
                terms.fill(row, &mut x);
                let residual = options.weight(row) * (y[row as usize] - self.family.mean(dot(&x, &coefficients)));
                score.iter_mut().zip(&x).for_each(|(score, x)| *score += residual * x);
            }
        });
        let mut meat = cross_products(&scores, None);
        // Counted as a prior's own uncertainty, the ridge cannot make a shrunken slope look precise.
        add_ridge(&mut meat, self.ridge);
        let mut bread = Cholesky::new(&sums.gram).inverse();
        for column in 0..width {
            // The intercept of the uncentred terms.
            let shift: f64 = bread.column(column).skip(1).zip(&terms.centre).map(|(a, b)| a * b).sum();
            bread[(0, column)] -= shift;
        }
        let half = Matrix::from_fn(width, width, |i, j| dot(bread.row(i), meat.row(j)));
        Matrix::from_fn(width, width, |i, j| dot(half.row(i), bread.row(j)))
    }
}

fn usable_rows<'a>(design: &'a dyn Design, options: GlmOptions) -> Result<Centred<'a>> {
    if let Some(weight) = options.weights.into_iter().flatten().find(|weight| !(0.0..f64::INFINITY).contains(*weight)) {
        return Err(Error::Failed(format!("a regression was given the weight {weight}")));
    }
    let rows = weighted_rows(design.rows(), options.weights);
    if rows.is_empty() {
        return Err(Error::Failed("a regression has no rows to fit".into()));
    }
    Ok(Centred::new(design, rows))
}

pub(super) fn add_ridge(gram: &mut Matrix<f64>, ridge: f64) {
    (1..gram.rows()).for_each(|term| gram[(term, term)] += ridge);
}

pub(super) fn require_finite(sums: &Sums) -> Result<()> {
    if sums.gram.values().iter().chain(sums.scores.values()).all(|value| value.is_finite()) {
        return Ok(());
    }
    Err(Error::Failed("a regression met a missing or infinite value among its terms or targets".into()))
}

/// The coefficients of the centred terms, intercept first.
fn least_squares(terms: &Centred, y: &[f64], options: GlmOptions) -> Result<Vec<f64>> {
    let mut sums = terms.sums(Pass { coefficients: None, targets: 1, gram: true }, &|block| {
        for (i, &row) in block.rows.iter().enumerate() {
            block.curvature[i] = options.weight(row);
            block.residuals[i] = options.weight(row) * y[row as usize];
        }
        0.0
    });
    require_finite(&sums)?;
    add_ridge(&mut sums.gram, options.ridge);
    Ok(Cholesky::new(&sums.gram).solve(sums.scores.row(0)))
}
