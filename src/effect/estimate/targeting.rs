//! The targeting pass of longitudinal TMLE (van der Laan and Gruber 2012; Díaz, Williams, Hoffman and Schenck 2021).
//!
//! It goes from the horizon back to the origin, and within a step from the measurement back to the treatment. At each
//! such point let Q be the expected value before it, V the corrected value after it, and w a follower's weight: the
//! product of the density ratios and of the inverse probabilities of having got that far. Q is shifted by the ε that
//! solves
//!
//! ```text
//! Σ w (V - Q*) = 0,   Q* = Q + ε, or logit Q* = logit Q + ε for a risk.
//! ```
//!
//! The estimate ψ is the mean of Q* at the origin. An origin's influence value is Q* - ψ there, plus each w (V - Q*)
//! along its path: the efficient influence function, whose mean the shifts have made 0.
//!
//! Started from 0 in place of the regressions, the same pass is the weighted estimator, which for a risk is a weighted
//! Aalen-Johansen curve. With equal weights too it is the crude one.

use itertools::Itertools;

use super::followers::{AtRisk, StepWeights, Weighting, negligible_chance};
use super::iterated::Iterated;
use super::nuisance::Nuisance;
use crate::decisions::Stage;
use crate::effect::question::{Arm, Survivor, Trajectory};
use crate::stats::Family;

/// The expected values before targeting.
#[derive(Clone, Copy)]
pub enum Initial<'a> {
    Nothing,
    /// One per origin, from what is known there.
    Baseline(&'a [f64]),
    Regressions(&'a Iterated),
}

/// A plan's followers in a population.
#[derive(Clone, Copy)]
pub struct Followers<'a> {
    pub nuisance: &'a Nuisance<'a>,
    pub origins: &'a [u32],
    pub arm: &'a Arm,
    pub at_risk: &'a [AtRisk],
    pub weighting: Weighting,
    pub weights: &'a [StepWeights],
}

/// How an origin was last seen under a plan.
#[derive(Debug, Clone, Copy, Default)]
pub struct Seen {
    /// 0 if it was lost.
    pub weight: f32,
    pub value: f32,
}

/// An estimated mean.
#[derive(Debug, Clone, Default)]
pub struct Mean {
    pub value: f64,
    /// By origin: its error is about the mean of these.
    pub influence: Vec<f64>,
    /// By origin.
    pub seen: Vec<Seen>,
    /// The share of the population with next to no chance of a measurement.
    pub unmeasured_share: f64,
}

impl Mean {
    /// The share of the population that some follower stands for to the end.
    pub fn covered_share(&self) -> f64 {
        self.seen.iter().map(|seen| f64::from(seen.weight)).sum::<f64>() / self.seen.len() as f64
    }
}

/// A mean in the making.
struct Targeting {
    family: Family,
    /// Inflates residuals by their leverage, as HC3 standard errors do.
    inflate: bool,
    mean: Mean,
}

/// A follower at one point of a step.
struct Follower {
    /// Its place among those at risk.
    at: usize,
    weight: f64,
    value: f64,
}

impl Followers<'_> {
    /// The mean of a trajectory at its step number `column`.
    pub fn mean(&self, trajectory: &Trajectory, column: usize, initial: Initial) -> Mean {
        let (nuisance, count, step) = (self.nuisance, self.origins.len(), trajectory.steps[column]);
        let is_tmle = matches!(initial, Initial::Regressions(_));
        let mean = Mean { influence: vec![0.0; count], seen: vec![Seen::default(); count], ..Mean::default() };
        let mut pass =
            Targeting { family: if is_tmle { trajectory.family } else { Family::Linear }, inflate: is_tmle, mean };
        let mut values = vec![0.0; count];
        for offset in (0..step).rev() {
            let (at_risk, weights, steps) = (&self.at_risk[offset].origins[..], &self.weights[offset], step - offset);
            let slot = |at: usize| self.origins[at_risk[at] as usize] as usize + offset;
            let intervention = |at: usize| self.arm.intervention(offset, slot(at));
            let start = |expected: &dyn Fn(usize, &Iterated) -> f32| match initial {
                Initial::Nothing => vec![0.0; at_risk.len()],
                Initial::Baseline(values) => at_risk.iter().map(|&origin| values[origin as usize]).collect(),
                Initial::Regressions(fit) => (0..at_risk.len()).map(|at| expected(at, fit).into()).collect(),
            };
            // What is expected of those who have no event in the step.
            let mut expected = match trajectory.survivor {
                _ if steps > 1 => {
                    let later = column - trajectory.steps_before(offset + 1);
                    let mut expected = start(&|at, fit| fit.onward[offset][(later, at)]);
                    pass.correct(at_risk, weights.at(Stage::Stayed), &mut expected, |at| values[at_risk[at] as usize]);
                    expected
                }
                Survivor::Fixed(value) => {
                    pass.see(at_risk, weights.at(Stage::Survived), |_| Some(value));
                    vec![value.into(); at_risk.len()]
                }
                Survivor::Outcome(index) => {
                    let outcome = &nuisance.outcomes.measured[index];
                    let (measured, unmeasured_share) =
                        self.measurement_weights(index, offset, weights.at(outcome.stage));
                    let mut imputed = start(&|at, _| nuisance.imputed(index, slot(at)));
                    pass.correct(at_risk, &measured, &mut imputed, |at| outcome.values[slot(at)].into());
                    pass.see(at_risk, &measured, |at| Some(outcome.values[slot(at)]));
                    pass.mean.unmeasured_share =
                        unmeasured_share + f64::from(outcome.stage == Stage::Stayed) * weights.unlikely_to_stay;
                    let mut expected = start(&|at, _| nuisance.next_value(trajectory, intervention(at), slot(at)));
                    pass.correct(at_risk, weights.at(outcome.stage), &mut expected, |at| imputed[at]);
                    expected
                }
            };
            if trajectory.ends.is_some() {
                let end = |at: usize| nuisance.realised_end(trajectory, slot(at), steps);
                let mut mixed = start(&|at, _| {
                    nuisance.before_events(trajectory, intervention(at), slot(at), steps, expected[at] as f32)
                });
                pass.correct(at_risk, weights.at(Stage::Treated), &mut mixed, |at| {
                    end(at).map_or(expected[at], f64::from)
                });
                pass.see(at_risk, weights.at(Stage::Treated), end);
                expected = mixed;
            }
            at_risk.iter().zip(expected).for_each(|(&origin, expected)| values[origin as usize] = expected);
        }
        let mut mean = pass.mean;
        mean.value = crate::stats::mean(&values);
        mean.influence.iter_mut().zip(values).for_each(|(influence, value)| *influence += value - mean.value);
        mean
    }

    /// Moves the weight of those whose outcome exists onto those who are measured. Also gives the share of the
    /// population that has next to no chance of that.
    fn measurement_weights(&self, outcome: usize, offset: usize, exists: &[f32]) -> (Vec<f32>, f64) {
        let (nuisance, negligible) = (self.nuisance, negligible_chance(self.origins.len()));
        let mut unlikely = 0.0;
        let weight = |(&origin, &weight): (&u32, &f32)| {
            if weight == 0.0 {
                return 0.0;
            }
            let slot = self.origins[origin as usize] as usize + offset;
            let (chance, value) =
                (nuisance.measurement(outcome, slot), nuisance.outcomes.measured[outcome].values[slot]);
            unlikely += f64::from(weight) * f64::from(chance < negligible);
            f64::from(weight) * self.weighting.factor(f32::from(!value.is_nan()) / chance)
        };
        let weights = self.at_risk[offset].origins.iter().zip(exists).map(weight).collect_vec();
        let mass: f64 = exists.iter().map(|&weight| f64::from(weight)).sum();
        let lost = if weights.iter().any(|&weight| weight > 0.0) { unlikely } else { mass };
        (self.weighting.scaled(&weights, mass), lost / self.origins.len() as f64)
    }
}

impl Targeting {
    /// Shifts `expected`, on the scale of the link, until its weighted residuals add up to 0.
    fn correct(&mut self, origins: &[u32], weights: &[f32], expected: &mut [f64], realised: impl Fn(usize) -> f64) {
        let weighted = weights.iter().enumerate().filter(|(_, weight)| **weight > 0.0);
        let mut rows = Vec::with_capacity(weights.len());
        rows.extend(weighted.map(|(at, &weight)| Follower { at, weight: weight.into(), value: realised(at) }));
        if rows.is_empty() {
            return;
        }
        let total: f64 = rows.iter().map(|row| row.weight).sum();
        if self.family == Family::Linear {
            let shift = rows.iter().map(|row| row.weight * (row.value - expected[row.at])).sum::<f64>() / total;
            expected.iter_mut().for_each(|expected| *expected += shift);
        } else {
            expected.iter_mut().for_each(|expected| *expected = expected.clamp(0.0, 1.0));
            let factor = odds_factor(&rows, expected, total);
            expected.iter_mut().for_each(|expected| *expected = scale_odds(*expected, factor));
        }
        for Follower { at, weight, value } in rows {
            let leverage = if self.inflate { (weight / total).min(0.5) } else { 0.0 };
            self.mean.influence[origins[at] as usize] += weight * (value - expected[at]) / (1.0 - leverage);
        }
    }

    fn see(&mut self, origins: &[u32], weights: &[f32], value: impl Fn(usize) -> Option<f32>) {
        for (at, &weight) in weights.iter().enumerate().filter(|(_, weight)| **weight > 0.0) {
            if let Some(value) = value(at) {
                self.mean.seen[origins[at] as usize] = Seen { weight, value };
            }
        }
    }
}

#[inline]
fn scale_odds(probability: f64, factor: f64) -> f64 {
    probability * factor / (1.0 - probability + probability * factor)
}

/// exp ε, from the weighted logistic regression on an intercept with `expected` as the offset.
fn odds_factor(rows: &[Follower], expected: &[f64], total: f64) -> f64 {
    const MOST_STEPS: usize = 25;
    let mut shift: f64 = 0.0;
    for _ in 0..MOST_STEPS {
        let factor = shift.exp();
        let (score, curvature) = rows.iter().fold((0.0, 0.0), |(score, curvature), row| {
            let p = scale_odds(expected[row.at], factor);
            (score + row.weight * (row.value - p), curvature + row.weight * p * (1.0 - p))
        });
        let step = (score / (curvature + 1e-12 * total)).clamp(-1.0, 1.0);
        shift += step;
        if step.abs() < 1e-3 {
            break;
        }
    }
    shift.exp()
}
