//! Who follows a plan, and how many each of them stands for.

use itertools::Itertools;

use super::course::Course;
use super::nuisance::Nuisance;
use super::window::Fate;
use crate::stats::quantile;

/// The origins that come to a step having followed the plan so far.
#[derive(Debug, Default)]
pub struct Arrivals {
    /// Positions among the population's origins, ascending.
    pub origins: Vec<u32>,
    /// The probability of the planned treatment.
    pub chance: Vec<f32>,
    /// Whether it was given.
    pub follows: Vec<bool>,
}

/// The arrivals at each offset up to the horizon.
pub fn arrivals(nuisance: &Nuisance, origins: &[u32], course: &Course) -> Vec<Arrivals> {
    let study = nuisance.study;
    let mut next = (0..origins.len() as u32).collect_vec();
    let step = |offset| {
        let mut step = Arrivals { origins: std::mem::take(&mut next), ..Arrivals::default() };
        for &at in &step.origins {
            let slot = origins[at as usize] as usize + offset;
            let (intervention, own) = (course.at(offset, slot), &study.window.slots[slot]);
            let follows = study.interventions[intervention].apply(own.given) == own.given;
            step.chance.push(nuisance.chance(intervention, slot));
            step.follows.push(follows);
            next.extend((follows && own.fate == Fate::Continues).then_some(at));
        }
        step
    };
    (0..study.window.horizon).map(step).collect()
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
    /// The factor for having done what had this probability.
    #[inline]
    pub fn factor(self, probability: f32) -> f64 {
        if self == Self::Equal { 1.0 } else { 1.0 / f64::from(probability) }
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

/// The weights of one step's arrivals at each point within the step; 0 for those who are out by then.
/// At each point they add up to the number of origins that would be present under the plan, as in a weighted
/// Kaplan-Meier curve.
#[derive(Debug)]
pub struct StepWeights {
    /// After the treatment.
    pub treated: Vec<f32>,
    /// After the step's events.
    pub survived: Vec<f32>,
    /// After drop-out.
    pub stayed: Vec<f32>,
    /// The share of the population that so far has had next to no chance to follow the plan.
    pub unsupported_share: f64,
    /// The share with next to no chance of another row after this step.
    pub unlikely_to_stay: f64,
    /// The mean over all origins of the treatment weights before they were scaled. It is near 1 if the followers
    /// stand for everyone.
    pub mean_weight: f64,
}

/// A probability too small for a sample of this size to learn from (Gruber et al. 2022), and at most 2.5%.
pub fn negligible_chance(origins: usize) -> f32 {
    let origins = origins as f32;
    (5.0 / (origins.sqrt() * origins.ln())).min(0.025)
}

/// With `ignore_events`, events count as drop-out.
pub fn weigh(
    nuisance: &Nuisance,
    origins: &[u32],
    steps: &[Arrivals],
    weighting: Weighting,
    ignore_events: bool,
) -> Vec<StepWeights> {
    let (slots, count) = (&nuisance.study.window.slots, origins.len() as f64);
    let negligible = negligible_chance(origins.len());
    let mut weights = vec![1.0; origins.len()];
    let (mut mass, mut supported, mut has_gap) = (count, 1.0, false);
    let (mut unscaled, mut unscaled_left) = (1.0, 0.0);
    let step = |(offset, arrivals): (usize, &Arrivals)| {
        let slot = |at: usize| origins[arrivals.origins[at] as usize] as usize + offset;
        // Keeps long products in range.
        let arrived: f64 = weights.iter().sum();
        weights.iter_mut().for_each(|weight| *weight /= arrived);
        let chance = |at: usize| arrivals.chance[at] * nuisance.seen(slot(at));
        let unlikely: f64 = (0..weights.len()).filter(|&at| chance(at) < negligible).map(|at| weights[at]).sum();

        for (at, weight) in weights.iter_mut().enumerate() {
            *weight *=
                f64::from(arrivals.follows[at] && slots[slot(at)].fate != Fate::Lost) * weighting.factor(chance(at));
        }
        let (treated, followed) = (weighting.scaled(&weights, mass), weights.iter().sum::<f64>());
        supported *= 1.0 - mass / count * if followed > 0.0 { unlikely } else { f64::from(!has_gap) };
        has_gap |= followed <= 0.0 && mass > 0.0;
        unscaled *= followed;
        let mean_weight = (unscaled_left + unscaled * mass) / count;

        let is_bound_to_leave = |&at: &usize| ignore_events && nuisance.survival(slot(at)) < negligible;
        let bound_to_leave = (0..weights.len()).filter(is_bound_to_leave).map(|at| f64::from(treated[at])).sum::<f64>();
        let before_events = supported;
        supported *= 1.0 - bound_to_leave / count;
        let unsupported_share = 1.0 - if nuisance.study.sees_leavers { before_events } else { supported };

        let mut left = 0.0;
        for (at, weight) in weights.iter_mut().enumerate() {
            if slots[slot(at)].fate.is_event() {
                left += f64::from(treated[at]);
                *weight = 0.0;
            } else if ignore_events {
                *weight *= weighting.factor(nuisance.survival(slot(at)));
            }
        }
        if !ignore_events {
            unscaled_left += unscaled * left;
            mass = if followed > 0.0 && weights.iter().all(|&weight| weight == 0.0) {
                0.0
            } else {
                (mass - left).max(0.0)
            };
        }
        let survived = weighting.scaled(&weights, mass);
        let unlikely = (0..weights.len()).filter(|&at| nuisance.stay(slot(at)) < negligible);
        let unlikely_to_stay = unlikely.map(|at| f64::from(survived[at])).sum::<f64>() / count;
        supported *= 1.0 - unlikely_to_stay;

        for (at, weight) in weights.iter_mut().enumerate() {
            *weight *= f64::from(slots[slot(at)].fate == Fate::Continues) * weighting.factor(nuisance.stay(slot(at)));
        }
        let stayed = weighting.scaled(&weights, mass);
        let goes_on = |at: &usize| arrivals.follows[*at] && slots[slot(*at)].fate == Fate::Continues;
        weights = (0..weights.len()).filter(goes_on).map(|at| weights[at].max(f64::MIN_POSITIVE)).collect();
        StepWeights { treated, survived, stayed, unsupported_share, unlikely_to_stay, mean_weight }
    };
    steps.iter().enumerate().map(step).collect()
}
