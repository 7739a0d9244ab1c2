//! Who follows a plan, and how many each of them stands for.

use itertools::{Itertools, izip};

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
        let at_risk = std::mem::take(&mut next);
        let follow = |&at: &u32| {
            let slot = origins[at as usize] as usize + offset;
            let intervention = arm.intervention(offset, slot);
            let chance = nuisance.chance(intervention, slot);
            let ratio = nuisance.interventions[intervention].density_ratio(window.treatments(slot), chance);
            next.extend((ratio > 0.0 && window.slots[slot].fate == Fate::Continues).then_some(at));
            (chance, ratio)
        };
        let (chances, ratios) = at_risk.iter().map(follow).unzip();
        AtRisk { origins: at_risk, chances, ratios }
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
    /// By inverse probabilities, capped at this quantile if it is below 1.
    Inverse(Option<f64>),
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
            Self::Inverse(Some(level)) if level < 1.0 => {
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

/// The weights of each step: the running product of the followers' factors, from the origin to the horizon.
pub fn weigh(
    nuisance: &Nuisance,
    origins: &[u32],
    steps: &[AtRisk],
    weighting: Weighting,
    events_are_drop_out: bool,
) -> Vec<StepWeights> {
    let (count, negligible) = (origins.len() as f64, negligible_chance(origins.len()));
    let fate = |slot: usize| nuisance.window.slots[slot].fate;
    // For reaching a stage; 0 for a unit that does not.
    let factor = |stage, slot| weighting.factor(f32::from(fate(slot).reaches(stage)) / nuisance.reaching(stage, slot));
    // The weights of those at risk, up to a common factor, and the number that would still be present under the plan.
    let (mut weights, mut mass) = (vec![1.0; origins.len()], count);
    // The share that has had a fair chance to follow the plan so far, and whether some step had no follower at all.
    let (mut supported, mut has_gap) = (1.0, false);
    // If the weights had never been scaled: the factor by which they would exceed `mass`, and the weight of those who
    // have left by an event.
    let (mut unscaled, mut unscaled_left) = (1.0, 0.0);
    let step = |(offset, at_risk): (usize, &AtRisk)| {
        let slots = at_risk.origins.iter().map(|&at| origins[at as usize] as usize + offset).collect_vec();
        let unlikely_to_reach = |stage: Stage, weights: &[f32]| {
            let is_unlikely = |&at: &usize| weights[at] > 0.0 && nuisance.reaching(stage, slots[at]) < negligible;
            (0..slots.len()).filter(is_unlikely).map(|at| f64::from(weights[at])).sum::<f64>() / count
        };

        // The treatment. Dividing by the total keeps long products in range.
        let (total, mut unlikely) = (weights.iter().sum::<f64>(), 0.0);
        for (weight, &slot, &chance, &ratio) in izip!(&mut weights, &slots, &at_risk.chances, &at_risk.ratios) {
            let share = *weight / total;
            unlikely += if chance * nuisance.reaching(Stage::Treated, slot) < negligible { share } else { 0.0 };
            *weight = share * weighting.factor(ratio) * factor(Stage::Treated, slot);
        }
        let followed: f64 = weights.iter().sum();
        supported *= 1.0 - mass / count * if followed > 0.0 { unlikely } else { f64::from(!has_gap) };
        has_gap |= followed <= 0.0 && mass > 0.0;
        unscaled *= followed;
        let treated = weighting.scaled(&weights, mass);
        let (mean_weight, unsupported_before_events) = ((unscaled_left + unscaled * mass) / count, 1.0 - supported);

        // The events.
        let (has_followers, mut left) = (weights.iter().any(|&weight| weight > 0.0), 0.0);
        for (weight, &slot, &scaled) in izip!(&mut weights, &slots, &treated) {
            if fate(slot).is_event() {
                left += f64::from(scaled);
                *weight = 0.0;
            } else if events_are_drop_out {
                *weight *= factor(Stage::Survived, slot);
            }
        }
        if events_are_drop_out {
            supported *= 1.0 - unlikely_to_reach(Stage::Survived, &treated);
        } else {
            unscaled_left += unscaled * left;
            let all_left = has_followers && weights.iter().all(|&weight| weight == 0.0);
            mass = if all_left { 0.0 } else { (mass - left).max(0.0) };
        }
        let survived = weighting.scaled(&weights, mass);

        // Drop-out. Only those who are at risk in the next step keep a weight.
        let (unsupported_share, unlikely_to_stay) = (1.0 - supported, unlikely_to_reach(Stage::Stayed, &survived));
        supported *= 1.0 - unlikely_to_stay;
        weights.iter_mut().zip(&slots).for_each(|(weight, &slot)| *weight *= factor(Stage::Stayed, slot));
        let by_stage = [treated, survived, weighting.scaled(&weights, mass)];
        let goes_on = |&at: &usize| at_risk.ratios[at] > 0.0 && fate(slots[at]) == Fate::Continues;
        weights = (0..slots.len()).filter(goes_on).map(|at| weights[at].max(f64::MIN_POSITIVE)).collect();
        StepWeights { by_stage, unsupported_before_events, unsupported_share, unlikely_to_stay, mean_weight }
    };
    steps.iter().enumerate().map(step).collect()
}
