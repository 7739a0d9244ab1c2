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
    let mut walk = Walk {
        nuisance,
        weighting,
        ignore_events,
        count: origins.len() as f64,
        negligible: negligible_chance(origins.len()),
        weights: vec![1.0; origins.len()],
        mass: origins.len() as f64,
        supported: 1.0,
        has_gap: false,
        unscaled: 1.0,
        unscaled_left: 0.0,
    };
    let step = |(offset, arrivals): (usize, &Arrivals)| {
        let slots = arrivals.origins.iter().map(|&at| origins[at as usize] as usize + offset).collect_vec();
        walk.step(arrivals, &slots)
    };
    steps.iter().enumerate().map(step).collect()
}

/// A plan's followers on their way from the origin to the horizon.
struct Walk<'a> {
    nuisance: &'a Nuisance<'a>,
    weighting: Weighting,
    ignore_events: bool,
    /// The number of origins.
    count: f64,
    negligible: f32,
    /// Of the step's arrivals, up to a common factor.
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

impl Walk<'_> {
    /// `slots` has each arrival's slot.
    fn step(&mut self, arrivals: &Arrivals, slots: &[usize]) -> StepWeights {
        let treated = self.treat(arrivals, slots);
        let mean_weight = (self.unscaled_left + self.unscaled * self.mass) / self.count;
        let before_events = self.supported;
        let survived = self.survive(slots, &treated);
        let unsupported_share = 1.0 - if self.nuisance.study.sees_leavers { before_events } else { self.supported };
        let unlikely_to_stay = self.share_with_no_chance(slots, &survived, |slot| self.nuisance.stay(slot));
        self.supported *= 1.0 - unlikely_to_stay;
        let stayed = self.stay(arrivals, slots);
        StepWeights { treated, survived, stayed, unsupported_share, unlikely_to_stay, mean_weight }
    }

    fn fate(&self, slot: usize) -> Fate {
        self.nuisance.study.window.slots[slot].fate
    }

    fn share_with_no_chance(&self, slots: &[usize], weights: &[f32], chance: impl Fn(usize) -> f32) -> f64 {
        let unlikely = slots.iter().zip(weights).filter(|&(&slot, _)| chance(slot) < self.negligible);
        unlikely.map(|(_, &weight)| f64::from(weight)).sum::<f64>() / self.count
    }

    fn treat(&mut self, arrivals: &Arrivals, slots: &[usize]) -> Vec<f32> {
        // Dividing by the total keeps long products in range.
        let (arrived, mut unlikely) = (self.weights.iter().sum::<f64>(), 0.0);
        for (at, &slot) in slots.iter().enumerate() {
            let (weight, chance) = (self.weights[at] / arrived, arrivals.chance[at] * self.nuisance.seen(slot));
            unlikely += if chance < self.negligible { weight } else { 0.0 };
            let follows = arrivals.follows[at] && self.fate(slot) != Fate::Lost;
            self.weights[at] = weight * (f64::from(follows) * self.weighting.factor(chance));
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
            } else if self.ignore_events {
                self.weights[at] *= self.weighting.factor(self.nuisance.survival(slot));
            }
        }
        if self.ignore_events {
            self.supported *= 1.0 - self.share_with_no_chance(slots, treated, |slot| self.nuisance.survival(slot));
        } else {
            self.unscaled_left += self.unscaled * left;
            let all_left = has_followers && self.weights.iter().all(|&weight| weight == 0.0);
            self.mass = if all_left { 0.0 } else { (self.mass - left).max(0.0) };
        }
        self.weighting.scaled(&self.weights, self.mass)
    }

    /// Also drops those who do not arrive at the next step.
    fn stay(&mut self, arrivals: &Arrivals, slots: &[usize]) -> Vec<f32> {
        for (at, &slot) in slots.iter().enumerate() {
            let continues = self.fate(slot) == Fate::Continues;
            self.weights[at] *= f64::from(continues) * self.weighting.factor(self.nuisance.stay(slot));
        }
        let stayed = self.weighting.scaled(&self.weights, self.mass);
        let goes_on = |&at: &usize| arrivals.follows[at] && self.fate(slots[at]) == Fate::Continues;
        self.weights = (0..slots.len()).filter(goes_on).map(|at| self.weights[at].max(f64::MIN_POSITIVE)).collect();
        stayed
    }
}
