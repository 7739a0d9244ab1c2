//! The means of each plan, for one set of origins under one adjustment.

use itertools::Itertools;
use rayon::prelude::*;

use super::followers::{AtRisk, ByEvents, StepWeights, Weighting, at_risk, weigh};
use super::iterated::{Iterated, Iteration};
use super::nuisance::Nuisance;

use super::results::EffectEstimator;
use super::targeting::{Followers, Initial, Mean};
use super::terms::ModelTerms;
use crate::effect::question::{Arm, OutcomeKind, Target};
use crate::error::Result;
use crate::stats::{Glm, mean};

/// The largest share of the population for which the regressions alone may speak.
pub const MOST_UNSUPPORTED: f64 = 0.1;

/// A population with the followers and the iterated regressions of each of its arms.
pub struct PopulationFit<'a> {
    pub nuisance: &'a Nuisance<'a>,
    pub origins: &'a [u32],
    /// Each origin's patient.
    pub patients: Vec<u32>,
    /// The other lists, and the `arm` arguments here, follow this one.
    pub arms: Vec<&'a Arm>,
    /// For each arm, the one that it is compared with.
    pub references: Vec<Option<usize>>,
    pub at_risk: Vec<Vec<AtRisk>>,
    /// By arm and trajectory.
    pub regressions: Vec<Vec<Iterated>>,
}

/// A population's followers with their weights.
pub struct Weighted<'a> {
    pub fit: &'a PopulationFit<'a>,
    weighting: Weighting,
    /// By arm and offset.
    pub weights: Vec<ByEvents<Vec<StepWeights>>>,
}

impl<'a> PopulationFit<'a> {
    /// `chosen` are indices of the question's arms.
    pub fn new(nuisance: &'a Nuisance<'a>, origins: &'a [u32], chosen: &[usize]) -> Result<Self> {
        Self::fit(nuisance, origins, chosen, true)
    }

    /// The natural course of all origins. It is only held against the data, so g-computation gives no influence values.
    pub fn natural(nuisance: &'a Nuisance<'a>) -> Result<Self> {
        Self::fit(nuisance, &nuisance.window.origins, &[nuisance.fitter.question.arms.natural()], false)
    }

    fn fit(nuisance: &'a Nuisance<'a>, origins: &'a [u32], chosen: &[usize], with_influence: bool) -> Result<Self> {
        let arms = chosen.iter().map(|&arm| &nuisance.fitter.question.arms.list[arm]).collect_vec();
        let references = arms.iter().map(|arm| chosen.iter().position(|&other| Some(other) == arm.reference)).collect();
        let at_risk: Vec<_> = arms.par_iter().map(|arm| at_risk(nuisance, origins, arm)).collect();
        let regressions = Iteration::new(nuisance, origins).run(&arms, &at_risk, with_influence)?;
        let patients = origins.iter().map(|&slot| nuisance.window.slots[slot as usize].patient).collect();
        Ok(Self { nuisance, origins, patients, arms, references, at_risk, regressions })
    }

    pub fn weighted(&self, weighting: Weighting) -> Weighted<'_> {
        let (nuisance, trajectories) = (self.nuisance, &self.nuisance.outcomes.trajectories);
        let weigh = |at_risk: &Vec<AtRisk>| {
            let with = |as_drop_out: bool| {
                let is_used = trajectories.iter().any(|trajectory| trajectory.ends.is_none() == as_drop_out);
                if is_used { weigh(nuisance, self.origins, at_risk, weighting, as_drop_out) } else { vec![] }
            };
            ByEvents { counted: with(false), as_drop_out: with(true) }
        };
        Weighted { fit: self, weighting, weights: self.at_risk.par_iter().map(weigh).collect() }
    }

    /// The first arm that is the same as this one up to a step. Its means serve both, so that they cannot differ by
    /// the regressions' noise.
    pub fn first_twin(&self, arm: usize, step: usize) -> usize {
        (0..arm).find(|&earlier| self.arms[earlier].plan.agrees_with(&self.arms[arm].plan, step)).unwrap_or(arm)
    }
}

impl Weighted<'_> {
    /// A target's mean under an arm, in the outcome's units. None if the estimator has nothing to go on.
    pub fn mean(&self, estimator: EffectEstimator, arm: usize, target: &Target, step: usize) -> Option<Mean> {
        let arm = self.fit.first_twin(arm, step);
        let mut mean = self.trajectory_mean(estimator, arm, target.trajectory, step)?;
        if let Some(per) = target.per {
            let present = self.trajectory_mean(estimator, arm, per, step).filter(|present| present.value > 1e-9)?;
            mean.value /= present.value;
            for (influence, other) in mean.influence.iter_mut().zip(&present.influence) {
                *influence = (*influence - mean.value * other) / present.value;
            }
            mean.seen.iter_mut().zip(&present.seen).for_each(|(seen, present)| seen.weight *= present.value);
            mean.unmeasured_share /= present.value;
        }
        mean.value = target.centre + target.scale * mean.value;
        if target.estimand.kind != OutcomeKind::Continuous {
            mean.value = mean.value.clamp(0.0, 1.0);
        }
        mean.influence.iter_mut().for_each(|influence| *influence *= target.scale);
        Some(mean).filter(|mean| mean.value.is_finite())
    }

    fn trajectory_mean(&self, estimator: EffectEstimator, arm: usize, index: usize, step: usize) -> Option<Mean> {
        let PopulationFit { nuisance, origins, arms, at_risk, regressions, .. } = self.fit;
        let (trajectory, fit, at_risk) =
            (&nuisance.outcomes.trajectories[index], &regressions[arm][index], &at_risk[arm]);
        let column = trajectory.steps.binary_search(&step).ok()?;
        if !at_risk[0].ratios.iter().any(|&ratio| ratio > 0.0) {
            return None;
        }
        let weights = self.weights[arm].of(trajectory);
        let followers = Followers { nuisance, origins, arm: arms[arm], at_risk, weighting: self.weighting, weights };
        match estimator {
            EffectEstimator::GComputation => {
                let values = fit.values.column(column).map(f64::from).collect_vec();
                let value = mean(&values);
                let through_fits = fit.influence.iter().flat_map(|influence| influence.column(column));
                let influence =
                    values.iter().zip(through_fits).map(|(expected, more)| expected - value + f64::from(more));
                Some(Mean { value, influence: influence.collect(), ..Mean::default() })
            }
            EffectEstimator::Residual => None,
            // Where few are covered it would be g-computation, with an interval that ignores the regressions' error.
            EffectEstimator::Tmle => Some(followers.mean(trajectory, column, Initial::Regressions(fit)))
                .filter(|mean| mean.covered_share() >= 1.0 - MOST_UNSUPPORTED),
            EffectEstimator::Crude | EffectEstimator::Weighted => {
                // Without regressions, a part of the population that no follower stands for has no value.
                let mean = Some(followers.mean(trajectory, column, Initial::Nothing))
                    .filter(|mean| mean.covered_share() >= 0.999)?;
                let baseline = nuisance.fitter.question.given.baseline.as_ref();
                let Some(baseline) = baseline.filter(|_| estimator == EffectEstimator::Weighted) else {
                    return Some(mean);
                };
                let terms = ModelTerms::new(nuisance.window, baseline, vec![]);
                let terms = terms.exact_design(origins);
                let (weights, y): (Vec<f64>, Vec<f64>) =
                    mean.seen.iter().map(|seen| (f64::from(seen.weight), f64::from(seen.value))).unzip();
                let expected = Glm::fit(trajectory.family, &terms, &y, Some(&weights), 0.0).ok()?.predict_all(&terms);
                Some(followers.mean(trajectory, column, Initial::Baseline(&expected)))
            }
        }
    }
}
