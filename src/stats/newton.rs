//! Logistic regression in few passes over the data.
//!
//! A large fit starts from the fit to a sample of its rows. A wide one keeps its Hessian, corrected by BFGS updates,
//! for as long as that converges fast. Gradients are always exact, so neither changes the answer.

use super::glm::{GlmOptions, add_ridge, require_finite};
use super::sums::{Centred, Pass, Sums};
use super::{Cholesky, dot, logit};
use crate::error::{Error, Result};

const MOST_STEPS: usize = 200;
const MOST_HALVINGS: usize = 40;
/// Up to this many terms, a Hessian costs little more than a gradient.
const NARROW: usize = 24;
/// The Hessian is kept while each step cuts the squared distance to the optimum to this share.
const FAST: f64 = 0.1;

/// The coefficients of the centred terms, intercept first.
pub(super) fn logistic(terms: &Centred, y: &[f64], options: GlmOptions) -> Result<Vec<f64>> {
    if let Some(y) = terms.rows.iter().map(|&row| y[row as usize]).find(|y| !(0.0..=1.0).contains(y)) {
        return Err(Error::Failed(format!("a logistic regression was given the target {y}, outside 0 to 1")));
    }
    let problem = Problem { terms, y, options };
    // In squared standard errors. An unpenalised fit is reported, and a penalised one only predicts.
    problem.minimise(problem.first_guess()?, if options.ridge == 0.0 { 1e-11 } else { 1e-3 })
}

struct Problem<'a> {
    terms: &'a Centred<'a>,
    y: &'a [f64],
    options: GlmOptions<'a>,
}

impl Problem<'_> {
    fn total_weight(&self) -> f64 {
        self.terms.rows.iter().map(|&row| self.options.weight(row)).sum()
    }

    fn mean_weight(&self) -> f64 {
        self.total_weight() / self.terms.rows.len() as f64
    }

    fn first_guess(&self) -> Result<Vec<f64>> {
        let mut guess = vec![0.0; self.terms.width()];
        let rows = self.terms.rows.iter();
        let rate = rows.map(|&row| self.options.weight(row) * self.y[row as usize]).sum::<f64>() / self.total_weight();
        guess[0] = logit(rate.clamp(1e-12, 1.0 - 1e-12));
        // The sample needs enough rows of the rarer class for each term.
        let rarer = self.terms.rows.len() as f64 * rate.min(1.0 - rate);
        let stride = (rarer / (20 * self.terms.width()).max(500) as f64) as usize;
        if stride < 4 {
            return Ok(guess);
        }
        let ridge = (self.options.ridge / stride as f64).max(0.1 * self.mean_weight());
        let options = GlmOptions { ridge, ..self.options };
        Problem { terms: &self.terms.thinned(stride), y: self.y, options }.minimise(guess, 1.0)
    }

    /// The penalised loss, its downhill gradient and, if asked, its Hessian.
    fn evaluate(&self, coefficients: &[f64], hessian: bool) -> Sums {
        let pass = Pass { coefficients: Some(coefficients), targets: 1, gram: hessian };
        let mut sums = self.terms.sums(pass, &|block| {
            let mut loss = 0.0;
            for (i, &row) in block.rows.iter().enumerate() {
                let (weight, y) = (self.options.weight(row), self.y[row as usize]);
                let linear = block.linear[i];
                let odds = (-linear.abs()).exp();
                let larger = 1.0 / (1.0 + odds);
                let smaller = odds * larger;
                block.residuals[i] = weight * if linear > 0.0 { y - 1.0 + smaller } else { y - smaller };
                block.curvature[i] = weight * larger * smaller;
                loss += weight * (linear.max(0.0) - y * linear - larger.ln());
            }
            loss
        });
        let (ridge, slopes) = (self.options.ridge, &coefficients[1..]);
        sums.loss += 0.5 * ridge * dot(slopes, slopes);
        sums.scores.values_mut()[1..].iter_mut().zip(slopes).for_each(|(score, slope)| *score -= ridge * slope);
        add_ridge(&mut sums.gram, ridge);
        sums
    }

    fn minimise(&self, mut coefficients: Vec<f64>, tolerance: f64) -> Result<Vec<f64>> {
        let scale = self.mean_weight();
        let mut here = self.evaluate(&coefficients, true);
        require_finite(&here)?;
        let mut curvature = Curvature::new(&here);
        let mut last_decrement = f64::INFINITY;
        for _ in 0..MOST_STEPS {
            let mut step = curvature.solve(here.scores.values());
            let decrement = dot(&step, here.scores.values());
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
                curvature = Curvature::new(&next);
            } else {
                curvature.update(step, here.scores.values(), next.scores.values());
            }
            last_decrement = decrement;
            here = next;
        }
        // Rounding can stall the last digits of a nearly separated fit; anything more is a failure.
        if last_decrement <= 1e-3 * scale {
            return Ok(coefficients);
        }
        Err(Error::Failed("a logistic regression did not converge; look for extreme values among its terms".into()))
    }

    /// Halves `step` until it does not raise the loss.
    fn descend(&self, from: &[f64], step: &mut [f64], loss: f64, hessian: bool) -> Option<Sums> {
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
    fn new(sums: &Sums) -> Self {
        Self { factor: Cholesky::new(&sums.gram), updates: Vec::new() }
    }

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
