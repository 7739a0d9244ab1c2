//! Logistic regression in few passes over the data.
//!
//! A large fit starts from the fit to a sample of its rows. A wide one keeps its Hessian, corrected by BFGS updates,
//! for as long as that converges fast. Gradients are always exact, so neither changes the answer.

use super::logit;
use super::sums::{Centred, Contribution, NormalEquations, Weights};
use crate::error::{Error, Result};
use crate::linalg::{Cholesky, dot};

const MOST_STEPS: usize = 200;
const MOST_HALVINGS: usize = 40;
/// Up to this many terms, a Hessian costs little more than a gradient.
const NARROW: usize = 24;
/// The Hessian is kept while each step cuts the squared distance to the optimum to this share.
const FAST: f64 = 0.1;

/// The coefficients of the centred terms, intercept first.
pub(super) fn logistic(terms: &Centred, y: &[f64], weights: Weights, ridge: f64) -> Result<Vec<f64>> {
    if let Some(y) = terms.rows.iter().map(|&row| y[row as usize]).find(|y| !(0.0..=1.0).contains(y)) {
        return Err(Error::failed(format!("a logistic regression was given the target {y}, outside 0 to 1")));
    }
    let problem = Problem { terms, y, weights, ridge };
    // In squared standard errors. An unpenalised fit is reported, and a penalised one only predicts.
    problem.minimise(problem.first_guess()?, if ridge == 0.0 { 1e-11 } else { 1e-3 })
}

struct Problem<'a> {
    terms: &'a Centred<'a>,
    y: &'a [f64],
    weights: Weights<'a>,
    ridge: f64,
}

impl Problem<'_> {
    fn total_weight(&self) -> f64 {
        self.terms.rows.iter().map(|&row| self.weights.of(row as usize)).sum()
    }

    fn mean_weight(&self) -> f64 {
        self.total_weight() / self.terms.rows.len() as f64
    }

    fn first_guess(&self) -> Result<Vec<f64>> {
        let mut guess = vec![0.0; self.terms.width()];
        let rows = self.terms.rows.iter();
        let rate =
            rows.map(|&row| self.weights.of(row as usize) * self.y[row as usize]).sum::<f64>() / self.total_weight();
        guess[0] = logit(rate.clamp(1e-12, 1.0 - 1e-12));
        // The sample needs enough rows of the rarer class for each term.
        let rarer = self.terms.rows.len() as f64 * rate.min(1.0 - rate);
        let stride = (rarer / (20 * self.terms.width()).max(500) as f64) as usize;
        if stride < 4 {
            return Ok(guess);
        }
        let ridge = (self.ridge / stride as f64).max(0.1 * self.mean_weight());
        Problem { terms: &self.terms.thinned(stride), ridge, ..*self }.minimise(guess, 1.0)
    }

    /// The penalised loss, its downhill gradient and, if asked, its Hessian without the penalty.
    fn evaluate(&self, coefficients: &[f64], hessian: bool) -> NormalEquations {
        let visit = |row: usize, linear: f64| {
            let (weight, y) = (self.weights.of(row), self.y[row]);
            let odds = (-linear.abs()).exp();
            let larger = 1.0 / (1.0 + odds);
            let smaller = odds * larger;
            Contribution {
                loss: weight * (linear.max(0.0) - y * linear - larger.ln()),
                residual: weight * if linear > 0.0 { y - 1.0 + smaller } else { y - smaller },
                curvature: weight * larger * smaller,
            }
        };
        let mut sums = self.terms.sums(Some(coefficients), hessian, &visit);
        let slopes = &coefficients[1..];
        sums.loss += 0.5 * self.ridge * dot(slopes, slopes);
        sums.score[1..].iter_mut().zip(slopes).for_each(|(score, slope)| *score -= self.ridge * slope);
        sums
    }

    fn minimise(&self, mut coefficients: Vec<f64>, tolerance: f64) -> Result<Vec<f64>> {
        let scale = self.mean_weight();
        let mut here = self.evaluate(&coefficients, true);
        here.require_finite()?;
        let mut curvature = Curvature { factor: here.factor(self.ridge), updates: Vec::new() };
        let mut last_decrement = f64::INFINITY;
        for _ in 0..MOST_STEPS {
            let mut step = curvature.solve(&here.score);
            let decrement = dot(&step, &here.score);
            if decrement <= tolerance * scale {
                return Ok(moved(&coefficients, &step));
            }
            let far = decrement > 0.05 * here.loss;
            let refresh = self.terms.width() <= NARROW || far || decrement > FAST * last_decrement;
            // Where fitted probabilities are near 0 or 1 the Hessian vanishes, and a full step would be astronomical.
            let shrink = (1e3 * here.loss.max(scale) / decrement).min(1.0);
            step.iter_mut().for_each(|step| *step *= shrink);
            let Some(next) = self.descend(&coefficients, &mut step, here.loss, refresh) else {
                break;
            };
            coefficients = moved(&coefficients, &step);
            if refresh {
                curvature = Curvature { factor: next.factor(self.ridge), updates: Vec::new() };
            } else {
                curvature.update(step, &here.score, &next.score);
            }
            last_decrement = decrement;
            here = next;
        }
        // Rounding can stall the last digits of a nearly separated fit; anything more is a failure.
        if last_decrement <= 1e-3 * scale {
            return Ok(coefficients);
        }
        Err(Error::failed("a logistic regression did not converge; look for extreme values among its terms"))
    }

    /// Halves `step` until it does not raise the loss.
    fn descend(&self, from: &[f64], step: &mut [f64], loss: f64, hessian: bool) -> Option<NormalEquations> {
        for _ in 0..MOST_HALVINGS {
            let next = self.evaluate(&moved(from, step), hessian);
            if next.loss <= loss + 1e-12 * (1.0 + loss) {
                return Some(next);
            }
            step.iter_mut().for_each(|step| *step *= 0.5);
        }
        None
    }
}

fn moved(from: &[f64], step: &[f64]) -> Vec<f64> {
    from.iter().zip(step).map(|(from, step)| from + step).collect()
}

/// A factored Hessian, and the steps taken since with the change in gradient over each.
struct Curvature {
    factor: Cholesky,
    updates: Vec<(Vec<f64>, Vec<f64>)>,
}

impl Curvature {
    fn update(&mut self, step: Vec<f64>, score_before: &[f64], score_after: &[f64]) {
        let change: Vec<f64> = score_before.iter().zip(score_after).map(|(before, after)| before - after).collect();
        if dot(&step, &change) > 0.0 {
            self.updates.push((step, change));
        }
    }

    /// The two-loop recursion of limited-memory BFGS.
    fn solve(&self, score: &[f64]) -> Vec<f64> {
        let add = |to: &mut [f64], times: f64, from: &[f64]| {
            to.iter_mut().zip(from).for_each(|(to, from)| *to += times * from);
        };
        let mut direction = score.to_vec();
        let mut shares = Vec::new();
        for (step, change) in self.updates.iter().rev() {
            let share = dot(step, &direction) / dot(step, change);
            add(&mut direction, -share, change);
            shares.push(share);
        }
        let mut direction = self.factor.solve(&direction);
        for ((step, change), share) in self.updates.iter().zip(shares.iter().rev()) {
            let back = dot(change, &direction) / dot(step, change);
            add(&mut direction, share - back, step);
        }
        direction
    }
}
