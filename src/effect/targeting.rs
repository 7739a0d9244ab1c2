//! The targeting pass: corrects the expected values, from the horizon back to the origin, until their weighted
//! residuals among the plan's followers add up to 0.
//!
//! With the iterated regressions as its start this is longitudinal TMLE. With no start it is the weighted estimator,
//! a weighted Aalen-Johansen curve for risks, and with equal weights too it is the crude one.

use itertools::Itertools;

use super::course::Course;
use super::iterated::Iterated;
use super::nuisance::Nuisance;
use super::targets::{Series, Survivor};
use super::weights::{Arrivals, StepWeights, Weighting, negligible_chance};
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
    pub course: &'a Course,
    pub arrivals: &'a [Arrivals],
    pub weighting: Weighting,
    pub weights: &'a [StepWeights],
}

/// An estimated mean.
#[derive(Debug, Clone, Default)]
pub struct Mean {
    pub value: f64,
    /// By origin: its error is about the mean of these.
    pub influence: Vec<f64>,
    /// By origin, the weight and the value with which it was last seen under the plan; weight 0 if it was lost.
    pub seen: Vec<(f32, f32)>,
    /// The share of the population with next to no chance of a measurement.
    pub unmeasured_share: f64,
}

impl Mean {
    /// The share of the population that some follower stands for to the end.
    pub fn covered_share(&self) -> f64 {
        self.seen.iter().map(|seen| f64::from(seen.0)).sum::<f64>() / self.seen.len() as f64
    }
}

struct Pass {
    family: Family,
    /// Inflates residuals by their leverage, as HC3 standard errors do.
    inflate: bool,
    mean: Mean,
}

impl Followers<'_> {
    /// The mean of a series at its step number `column`.
    pub fn mean(&self, series: &Series, column: usize, initial: Initial) -> Mean {
        let (nuisance, count, step) = (self.nuisance, self.origins.len(), series.steps[column]);
        let is_tmle = matches!(initial, Initial::Regressions(_));
        let mean = Mean { influence: vec![0.0; count], seen: vec![(0.0, 0.0); count], ..Mean::default() };
        let mut pass = Pass { family: if is_tmle { series.family } else { Family::Linear }, inflate: is_tmle, mean };
        let mut values = vec![0.0; count];
        for offset in (0..step).rev() {
            let (at, weights, steps) = (&self.arrivals[offset].origins[..], &self.weights[offset], step - offset);
            let slot = |arrival: usize| self.origins[at[arrival] as usize] as usize + offset;
            let intervention = |arrival: usize| self.course.at(offset, slot(arrival));
            let start = |expected: &dyn Fn(usize, &Iterated) -> f32| match initial {
                Initial::Nothing => vec![0.0; at.len()],
                Initial::Baseline(values) => at.iter().map(|&origin| values[origin as usize]).collect(),
                Initial::Regressions(fit) => (0..at.len()).map(|arrival| expected(arrival, fit).into()).collect(),
            };
            let mut expected = match series.survivor {
                _ if steps > 1 => {
                    let later = series.steps.partition_point(|&step| step <= offset + 1);
                    let mut expected = start(&|arrival, fit| fit.onward[offset][(column - later, arrival)]);
                    pass.correct(at, &weights.stayed, &mut expected, |arrival| values[at[arrival] as usize]);
                    expected
                }
                Survivor::Fixed(value) => {
                    pass.see(at, &weights.survived, |_| Some(value));
                    vec![value.into(); at.len()]
                }
                Survivor::Outcome(outcome) => {
                    let exists = if nuisance.study.encoded.outcome_in_next_row {
                        &weights.stayed
                    } else if nuisance.study.sees_leavers {
                        &weights.treated
                    } else {
                        &weights.survived
                    };
                    let (measured, unmeasured_share) = self.measurement_weights(outcome, offset, exists);
                    let seen = |arrival: usize| nuisance.study.outcomes[outcome].values[slot(arrival)];
                    let mut imputed = start(&|arrival, _| nuisance.imputed(outcome, slot(arrival)));
                    pass.correct(at, &measured, &mut imputed, |arrival| seen(arrival).into());
                    pass.see(at, &measured, |arrival| Some(seen(arrival)));
                    pass.mean.unmeasured_share = unmeasured_share
                        + f64::from(nuisance.study.encoded.outcome_in_next_row) * weights.unlikely_to_stay;
                    let mut expected =
                        start(&|arrival, _| series.last_expectation(nuisance, intervention(arrival), slot(arrival)));
                    pass.correct(at, exists, &mut expected, |arrival| imputed[arrival]);
                    expected
                }
            };
            if series.ends.is_some() {
                let end = |arrival: usize| series.end(nuisance, slot(arrival), steps);
                let mut mixed = start(&|arrival, _| {
                    series.mix(nuisance, intervention(arrival), slot(arrival), steps, expected[arrival] as f32)
                });
                pass.correct(at, &weights.treated, &mut mixed, |arrival| {
                    end(arrival).map_or(expected[arrival], f64::from)
                });
                pass.see(at, &weights.treated, end);
                expected = mixed;
            }
            at.iter().zip(expected).for_each(|(&origin, expected)| values[origin as usize] = expected);
        }
        let mut mean = pass.mean;
        mean.value = crate::stats::mean(&values);
        mean.influence.iter_mut().zip(values).for_each(|(influence, value)| *influence += value - mean.value);
        mean
    }

    /// Moves the weight of those whose outcome exists onto those who are measured.
    fn measurement_weights(&self, outcome: usize, offset: usize, exists: &[f32]) -> (Vec<f32>, f64) {
        let (nuisance, negligible) = (self.nuisance, negligible_chance(self.origins.len()));
        let mut unlikely = 0.0;
        let weight = |(&origin, &weight): (&u32, &f32)| {
            if weight == 0.0 {
                return 0.0;
            }
            let slot = self.origins[origin as usize] as usize + offset;
            let (chance, is_measured) =
                (nuisance.measurement(outcome, slot), !nuisance.study.outcomes[outcome].values[slot].is_nan());
            unlikely += f64::from(weight) * f64::from(chance < negligible);
            f64::from(weight) * f64::from(is_measured) * self.weighting.factor(chance)
        };
        let weights = self.arrivals[offset].origins.iter().zip(exists).map(weight).collect_vec();
        let mass: f64 = exists.iter().map(|&weight| f64::from(weight)).sum();
        let lost = if weights.iter().any(|&weight| weight > 0.0) { unlikely } else { mass };
        (self.weighting.scaled(&weights, mass), lost / self.origins.len() as f64)
    }
}

impl Pass {
    /// Shifts `expected`, on the scale of the link, until its weighted residuals add up to 0.
    fn correct(&mut self, origins: &[u32], weights: &[f32], expected: &mut [f64], realised: impl Fn(usize) -> f64) {
        let weighted = weights.iter().enumerate().filter(|(_, weight)| **weight > 0.0);
        let rows = weighted.map(|(at, &weight)| (at, f64::from(weight), realised(at))).collect_vec();
        if rows.is_empty() {
            return;
        }
        let total: f64 = rows.iter().map(|row| row.1).sum();
        if self.family == Family::Linear {
            let shift = rows.iter().map(|&(at, weight, value)| weight * (value - expected[at])).sum::<f64>() / total;
            expected.iter_mut().for_each(|expected| *expected += shift);
        } else {
            expected.iter_mut().for_each(|expected| *expected = expected.clamp(0.0, 1.0));
            let factor = odds_factor(&rows, expected, total);
            expected.iter_mut().for_each(|expected| *expected = scale_odds(*expected, factor));
        }
        for (at, weight, value) in rows {
            let leverage = if self.inflate { (weight / total).min(0.5) } else { 0.0 };
            self.mean.influence[origins[at] as usize] += weight * (value - expected[at]) / (1.0 - leverage);
        }
    }

    fn see(&mut self, origins: &[u32], weights: &[f32], value: impl Fn(usize) -> Option<f32>) {
        for (at, &weight) in weights.iter().enumerate().filter(|(_, weight)| **weight > 0.0) {
            if let Some(value) = value(at) {
                self.mean.seen[origins[at] as usize] = (weight, value);
            }
        }
    }
}

#[inline]
fn scale_odds(probability: f64, factor: f64) -> f64 {
    probability * factor / (1.0 - probability + probability * factor)
}

/// The weighted logistic regression on an intercept, with `expected` as the offset.
fn odds_factor(rows: &[(usize, f64, f64)], expected: &[f64], total: f64) -> f64 {
    const MOST_STEPS: usize = 25;
    let mut shift: f64 = 0.0;
    for _ in 0..MOST_STEPS {
        let factor = shift.exp();
        let (score, curvature) = rows.iter().fold((0.0, 0.0), |(score, curvature), &(at, weight, value)| {
            let p = scale_odds(expected[at], factor);
            (score + weight * (value - p), curvature + weight * p * (1.0 - p))
        });
        let step = (score / (curvature + 1e-12 * total)).clamp(-1.0, 1.0);
        shift += step;
        if step.abs() < 1e-3 {
            break;
        }
    }
    shift.exp()
}
