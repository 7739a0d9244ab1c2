//! Ridge regressions, with a penalty for each group of terms that the data choose.

use itertools::Itertools;

use super::table::{FoldSums, FoldTable, WriteTargets};
use crate::linalg::{Cholesky, Matrix, dot};
use crate::nn;
use crate::stats::logit;

/// Added to the diagonal, relative to it: above the rounding error of the cross products.
const JITTER: f64 = 1e-5;

/// How a term is shrunk. Column 0 must be the intercept, which is not.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Penalty {
    /// Only enough to keep the coefficient finite.
    Barely,
    /// With the other terms of this group, by as much as the data suggest.
    With(u8),
}

/// A penalty for each term.
#[derive(Debug, Clone)]
pub struct Ridge<'a> {
    kinds: &'a [Penalty],
    penalties: Vec<f64>,
}

impl<'a> Ridge<'a> {
    /// A prior standard deviation of about 3 for a term of order 1.
    const LEAST: f64 = 0.1;
    const FIRST: f64 = 5.0;

    pub fn new(kinds: &'a [Penalty]) -> Self {
        let first = |kinds: &Penalty| if *kinds == Penalty::Barely { Self::LEAST } else { Self::FIRST };
        let mut penalties: Vec<f64> = kinds.iter().map(first).collect();
        penalties[0] = 0.0;
        Self { kinds, penalties }
    }

    /// Half the penalised sum of squared coefficients.
    fn cost(&self, coefficients: &[f64]) -> f64 {
        self.penalties.iter().zip(coefficients).map(|(penalty, value)| 0.5 * penalty * value * value).sum()
    }

    /// Widens the jitter until it covers the rounding error.
    fn factor(&self, gram: &Matrix<f64>) -> Cholesky {
        let attempt = |power: i32| {
            let jitter = |term: usize| if term == 0 && power == 0 { 0.0 } else { JITTER * 10_f64.powi(power) };
            Cholesky::with_ridge(gram, |term| self.penalties[term] + jitter(term) * (gram[(term, term)] + 1.0))
        };
        (0..12)
            .map(attempt)
            .find(|factor| factor.rank() == gram.rows())
            .expect("the terms are finite, so a large enough diagonal dominates")
    }

    /// The coefficients, a row per target.
    pub fn solve(&self, gram: &Matrix<f64>, cross: &Matrix<f64>) -> Matrix<f64> {
        self.factor(gram).solve_each(cross)
    }

    /// For each fold, the coefficients from the other folds.
    fn solve_without_each(&self, grams: &FoldSums, crosses: &FoldSums) -> Vec<Matrix<f64>> {
        grams.without.iter().zip(&crosses.without).map(|(gram, cross)| self.solve(gram, cross)).collect()
    }

    /// Moves each group's penalty towards its marginal-likelihood optimum (MacKay's fixed point): groups that
    /// explain nothing are shrunk away, and cost next to no precision. The noise is estimated from `squares`, the sum of
    /// all squared targets. Without that its variance is 1 after weighting, as in a logistic regression.
    fn tune(&mut self, gram: &Matrix<f64>, cross: &Matrix<f64>, squares: Option<f64>) {
        let factor = self.factor(gram);
        let (fit, inverse, targets) = (factor.solve_each(cross), factor.inverse_diagonal(), cross.columns() as f64);
        let (terms, rows) = (0..self.kinds.len(), gram[(0, 0)]);
        let freedoms = terms.clone().map(|term| (1.0 - self.penalties[term] * inverse[term]).max(0.0)).collect_vec();
        let variance = squares.map_or(1.0, |squares| {
            let explained = |target: usize| {
                let slopes = fit.row(target);
                let part = |term: usize| slopes[term] * (2.0 * cross[(term, target)] - dot(gram.row(term), slopes));
                terms.clone().map(part).sum::<f64>()
            };
            let residual = (squares - (0..fit.rows()).map(explained).sum::<f64>()).max(JITTER * squares);
            residual / targets / (rows - freedoms.iter().sum::<f64>()).max(1.0)
        });
        for &group in self.kinds.iter().filter(|&&kind| kind != Penalty::Barely).unique() {
            let members = self.kinds.iter().positions(|&kind| kind == group);
            let size = |term: usize| fit.column(term).map(|value| value * value).sum::<f64>() / targets;
            let (freedom, size): (f64, f64) =
                (members.clone().map(|term| freedoms[term]).sum(), members.clone().map(size).sum());
            let penalty = (variance * freedom / size.max(1e-30)).clamp(Self::LEAST, 100.0 * (rows + 10.0));
            members.for_each(|term| self.penalties[term] = penalty);
        }
    }
}

/// Tuned ridge fits of several targets without each fold. Rows with weight 0 in `grams` must have targets of 0.
pub fn fit_linear(
    table: &FoldTable,
    grams: &FoldSums,
    kinds: &[Penalty],
    columns: usize,
    targets: WriteTargets,
) -> Vec<Matrix<f64>> {
    let (mut line, mut squares) = (vec![0.0; columns], 0.0);
    for row in 0..table.rows() {
        targets(row, &mut line);
        squares += f64::from(dot(&line, &line));
    }
    let crosses = table.cross(columns, targets);
    let mut ridge = Ridge::new(kinds);
    (0..3).for_each(|_| ridge.tune(&grams.all, &crosses.all, Some(squares)));
    ridge.solve_without_each(grams, &crosses)
}

/// Newton's method on all rows, then one Newton step for each fold left out. That step differs from a full refit by
/// the square of the change in the coefficients, and costs no further pass.
pub fn fit_logistic(table: &FoldTable, kinds: &[Penalty], y: &[f32]) -> Vec<Matrix<f64>> {
    const MOST_STEPS: usize = 20;
    const SMALL_GAIN: f64 = 0.5;
    let mut ridge = Ridge::new(kinds);
    let mut fit = vec![0.0; table.width()];
    fit[0] = logit((y.iter().map(|&y| f64::from(y)).sum::<f64>() + 0.5) / (y.len() as f64 + 1.0));
    let mut index = vec![fit[0] as f32; y.len()];
    let mut step = 0;
    loop {
        step += 1;
        let p: Vec<f32> = index.iter().map(|index| 1.0 / (1.0 + (-index).exp())).collect();
        let weight = |row: usize| p[row] * (1.0 - p[row]);
        let [grams, crosses] =
            table.sums(Some(&weight), 1, &|row, out| out[0] = weight(row) * index[row] + y[row] - p[row]);
        // The first curvature, at a constant fit, says little about the size of the coefficients.
        if step > 1 {
            (0..2).for_each(|_| ridge.tune(&grams.all, &crosses.all, None));
        }
        let proposal = ridge.solve(&grams.all, &crosses.all);
        let proposed_index = table.predict(std::slice::from_ref(&proposal));
        let moved = |share: f64| {
            let fit: Vec<f64> = fit.iter().zip(proposal.values()).map(|(old, new)| old + share * (new - old)).collect();
            let index = index.iter().zip(proposed_index.values()).map(|(old, new)| old + share as f32 * (new - old));
            let index: Vec<f32> = index.collect();
            let mut soft = vec![];
            nn::softplus(&index, &mut soft);
            let losses = itertools::izip!(&index, y, soft).map(|(index, y, soft)| f64::from(soft - y * index));
            (losses.sum::<f64>() + ridge.cost(&fit), fit, index)
        };
        let before = moved(0.0).0;
        let better = (0..10).map(|halvings| moved(0.5_f64.powi(halvings))).find(|moved| moved.0 <= before);
        match better {
            Some(moved) if step < 3 || (step < MOST_STEPS && before - moved.0 > SMALL_GAIN) => (_, fit, index) = moved,
            _ => return ridge.solve_without_each(&grams, &crosses),
        }
    }
}
