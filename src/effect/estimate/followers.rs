//! Who follows a plan, and how many each of them stands for.

use itertools::Itertools;

use super::nuisance::Nuisance;
use crate::decisions::{Fate, Stage};
use crate::effect::question::{Arm, Trajectory};
use crate::stats::quantile;

/// The origins that come to a step having followed the plan so far.
#[derive(Debug, Default)]
pub struct AtRisk {
    /// Positions among the population's origins, ascending.
    pub origins: Vec<u32>,
    /// The probability of the planned treatment.
    pub chances: Vec<f32>,
    /// The density ratio of the treatment that was given: above 0 for those who follow the plan.
    pub ratios: Vec<f32>,
}

/// Those at risk at each offset up to the horizon.
pub fn at_risk(nuisance: &Nuisance, origins: &[u32], arm: &Arm) -> Vec<AtRisk> {
    let (window, mut next) = (nuisance.window, (0..origins.len() as u32).collect_vec());
    let step = |offset| {
        let (count, at_risk) = (next.len(), std::mem::take(&mut next));
        let mut step =
            AtRisk { origins: at_risk, chances: Vec::with_capacity(count), ratios: Vec::with_capacity(count) };
        for &at in &step.origins {
            let slot = origins[at as usize] as usize + offset;
            let intervention = arm.intervention(offset, slot);
            let chance = nuisance.chance(intervention, slot);
            let ratio = nuisance.interventions[intervention].density_ratio(window.treatments(slot), chance);
            step.chances.push(chance);
            step.ratios.push(ratio);
            next.extend((ratio > 0.0 && window.slots[slot].fate == Fate::Continues).then_some(at));
        }
        step
    };
    (0..window.horizon).map(step).collect()
}

/// One value for trajectories that have a value after events, and one for those that take events for drop-out.
#[derive(Debug, Clone, Copy, Default)]
pub struct ByEvents<T> {
    pub counted: T,
    pub as_drop_out: T,
}

impl<T> ByEvents<T> {
    pub fn of(&self, trajectory: &Trajectory) -> &T {
        if trajectory.ends.is_some() { &self.counted } else { &self.as_drop_out }
    }
}

/// How followers are weighted.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Weighting {
    /// All alike.
    Equal,
    /// By inverse probabilities, capped at this quantile.
    Inverse(f64),
}

impl Weighting {
    /// The factor for a density ratio, or for one over a probability.
    #[inline]
    pub fn factor(self, ratio: f32) -> f64 {
        if self == Self::Equal { f64::from(ratio > 0.0) } else { ratio.into() }
    }

    /// Caps the weights, and scales them to add up to `mass`. They stay 0 if all are.
    pub fn scaled(self, weights: &[f64], mass: f64) -> Vec<f32> {
        let cap = match self {
            Self::Inverse(level) if level < 1.0 => {
                quantile(&weights.iter().copied().filter(|&weight| weight > 0.0).collect_vec(), level)
            }
            _ => f64::INFINITY,
        };
        let total: f64 = weights.iter().map(|weight| weight.min(cap)).sum();
        weights.iter().map(|weight| if total > 0.0 { (weight.min(cap) / total * mass) as f32 } else { 0.0 }).collect()
    }
}

/// The weights of those at risk in one step.
#[derive(Debug)]
pub struct StepWeights {
    /// By stage; 0 for those who are out by then. At each stage they add up to the number of origins that would be
    /// present under the plan, as in a weighted Kaplan-Meier curve.
    by_stage: [Vec<f32>; 3],
    /// The share of the population that has had next to no chance to follow the plan up to this step's treatment,
    pub unsupported_before_events: f64,
    /// and through its events.
    pub unsupported_share: f64,
    /// The share with next to no chance of another row after this step.
    pub unlikely_to_stay: f64,
    /// The mean over all origins of the treatment weights before they were scaled. It is near 1 if the followers
    /// stand for everyone.
    pub mean_weight: f64,
}

impl StepWeights {
    pub fn at(&self, stage: Stage) -> &[f32] {
        &self.by_stage[stage as usize]
    }
}

/// A probability too small for a sample of this size to learn from (Gruber et al. 2022), and at most 2.5%.
pub fn negligible_chance(origins: usize) -> f32 {
    let origins = origins as f32;
    (5.0 / (origins.sqrt() * origins.ln())).min(0.025)
}

/// The weights of each step.
pub fn weigh(
    nuisance: &Nuisance,
    origins: &[u32],
    steps: &[AtRisk],
    weighting: Weighting,
    events_are_drop_out: bool,
) -> Vec<StepWeights> {
    let mut product = RunningWeights {
        nuisance,
        weighting,
        events_are_drop_out,
        count: origins.len() as f64,
        negligible: negligible_chance(origins.len()),
        weights: vec![1.0; origins.len()],
        mass: origins.len() as f64,
        supported: 1.0,
        has_gap: false,
        unscaled: 1.0,
        unscaled_left: 0.0,
    };
    let step = |(offset, at_risk): (usize, &AtRisk)| {
        product.step(at_risk, &at_risk.origins.iter().map(|&at| origins[at as usize] as usize + offset).collect_vec())
    };
    steps.iter().enumerate().map(step).collect()
}

/// The product of the followers' weights, on its way from the origin to the horizon.
struct RunningWeights<'a> {
    nuisance: &'a Nuisance<'a>,
    weighting: Weighting,
    events_are_drop_out: bool,
    /// The number of origins.
    count: f64,
    negligible: f32,
    /// Of those at risk in the step, up to a common factor.
    weights: Vec<f64>,
    /// The number of origins that would still be present under the plan.
    mass: f64,
    /// The share of the population that has had a fair chance to follow the plan so far.
    supported: f64,
    /// Whether some step had no follower at all.
    has_gap: bool,
    /// The factor by which the weights would exceed `mass` if they had never been scaled.
    unscaled: f64,
    /// The unscaled weight of those who have left by an event.
    unscaled_left: f64,
}

impl RunningWeights<'_> {
    /// `slots` are those of `at_risk`.
    fn step(&mut self, at_risk: &AtRisk, slots: &[usize]) -> StepWeights {
        let treated = self.treat(at_risk, slots);
        let mean_weight = (self.unscaled_left + self.unscaled * self.mass) / self.count;
        let unsupported_before_events = 1.0 - self.supported;
        let survived = self.survive(slots, &treated);
        let (unsupported_share, unlikely_to_stay) =
            (1.0 - self.supported, self.unlikely_to_reach(Stage::Stayed, slots, &survived));
        self.supported *= 1.0 - unlikely_to_stay;
        let by_stage = [treated, survived, self.stay(at_risk, slots)];
        StepWeights { by_stage, unsupported_before_events, unsupported_share, unlikely_to_stay, mean_weight }
    }

    fn fate(&self, slot: usize) -> Fate {
        self.nuisance.window.slots[slot].fate
    }

    /// The factor for reaching a stage; 0 for a unit that does not.
    fn factor(&self, stage: Stage, slot: usize) -> f64 {
        self.weighting.factor(f32::from(self.fate(slot).reaches(stage)) / self.nuisance.reaching(stage, slot))
    }

    /// The share of the population with next to no chance of reaching a stage.
    fn unlikely_to_reach(&self, stage: Stage, slots: &[usize], weights: &[f32]) -> f64 {
        let is_unlikely = |&at: &usize| weights[at] > 0.0 && self.nuisance.reaching(stage, slots[at]) < self.negligible;
        (0..slots.len()).filter(is_unlikely).map(|at| f64::from(weights[at])).sum::<f64>() / self.count
    }

    fn treat(&mut self, at_risk: &AtRisk, slots: &[usize]) -> Vec<f32> {
        // Dividing by the total keeps long products in range.
        let (total, mut unlikely) = (self.weights.iter().sum::<f64>(), 0.0);
        for (at, &slot) in slots.iter().enumerate() {
            let (weight, chance) =
                (self.weights[at] / total, at_risk.chances[at] * self.nuisance.reaching(Stage::Treated, slot));
            unlikely += if chance < self.negligible { weight } else { 0.0 };
            self.weights[at] = weight * self.weighting.factor(at_risk.ratios[at]) * self.factor(Stage::Treated, slot);
        }
        let followed: f64 = self.weights.iter().sum();
        let unsupported = if followed > 0.0 { unlikely } else { f64::from(!self.has_gap) };
        self.supported *= 1.0 - self.mass / self.count * unsupported;
        self.has_gap |= followed <= 0.0 && self.mass > 0.0;
        self.unscaled *= followed;
        self.weighting.scaled(&self.weights, self.mass)
    }

    fn survive(&mut self, slots: &[usize], treated: &[f32]) -> Vec<f32> {
        let (has_followers, mut left) = (self.weights.iter().any(|&weight| weight > 0.0), 0.0);
        for (at, &slot) in slots.iter().enumerate() {
            if self.fate(slot).is_event() {
                left += f64::from(treated[at]);
                self.weights[at] = 0.0;
            } else if self.events_are_drop_out {
                self.weights[at] *= self.factor(Stage::Survived, slot);
            }
        }
        if self.events_are_drop_out {
            self.supported *= 1.0 - self.unlikely_to_reach(Stage::Survived, slots, treated);
        } else {
            self.unscaled_left += self.unscaled * left;
            let all_left = has_followers && self.weights.iter().all(|&weight| weight == 0.0);
            self.mass = if all_left { 0.0 } else { (self.mass - left).max(0.0) };
        }
        self.weighting.scaled(&self.weights, self.mass)
    }

    /// Also drops those who are not at risk in the next step.
    fn stay(&mut self, at_risk: &AtRisk, slots: &[usize]) -> Vec<f32> {
        for (at, &slot) in slots.iter().enumerate() {
            self.weights[at] *= self.factor(Stage::Stayed, slot);
        }
        let stayed = self.weighting.scaled(&self.weights, self.mass);
        let goes_on = |&at: &usize| at_risk.ratios[at] > 0.0 && self.fate(slots[at]) == Fate::Continues;
        self.weights = (0..slots.len()).filter(goes_on).map(|at| self.weights[at].max(f64::MIN_POSITIVE)).collect();
        stayed
    }
}
