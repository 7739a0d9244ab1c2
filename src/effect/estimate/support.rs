//! Whether the data can speak for a plan.

use itertools::Itertools;

use super::contrasts::Quantity;
use super::followers::StepWeights;
use super::interval::by_patient;
use super::population::{MOST_UNSUPPORTED, Weighted};
use super::results::{Objection, Support};
use super::targeting::Mean;
use crate::decisions::Stage;
use crate::effect::question::{OutcomeKind, Survivor};
use crate::stats::effective_sample_size;

/// Below this many effective patients, intervals from influence values are too narrow.
const FEWEST_PATIENTS: f64 = 20.0;
/// The fewest patients with, and without, a binary outcome.
const FEWEST_EVENTS: usize = 5;
const LEAST_MEAN_WEIGHT: f64 = 0.5;

/// Why an arm's doubly robust `mean` cannot be primary, if it cannot.
pub fn objection(
    weighted: &Weighted,
    arm: usize,
    Quantity { target, step }: Quantity,
    mean: Option<&Mean>,
) -> Option<Objection> {
    let (outcomes, patients) = (weighted.fit.nuisance.outcomes, &weighted.fit.patients);
    let trajectory = &outcomes.trajectories[target.trajectory];
    let weights = &weighted.weights[arm].of(trajectory)[step - 1];
    let unsupported = match trajectory.survivor {
        Survivor::Outcome(index) if outcomes.measured[index].stage == Stage::Treated => {
            weights.unsupported_before_events
        }
        _ => weights.unsupported_share,
    };
    let Some(mean) = mean.filter(|mean| mean.seen.iter().any(|seen| seen.weight > 0.0)) else {
        return Some(Objection::NoFollowers);
    };
    let effective = effective_patients(patients, |origin| mean.seen[origin].weight.into());
    let followers = || mean.seen.iter().zip(patients).filter(|(seen, _)| seen.weight > 0.0);
    let [with, without] = [true, false].map(|has_it| {
        followers().filter(|(seen, _)| (seen.value >= 0.5) == has_it).map(|(_, patient)| patient).dedup().count()
    });
    if effective < FEWEST_PATIENTS {
        Some(Objection::FewPatients { patients: effective, needed: FEWEST_PATIENTS })
    } else if unsupported > MOST_UNSUPPORTED {
        Some(Objection::Unsupported { share: unsupported })
    } else if weights.mean_weight < LEAST_MEAN_WEIGHT {
        Some(Objection::Unrepresented { share: weights.mean_weight })
    } else if mean.unmeasured_share > MOST_UNSUPPORTED {
        Some(Objection::Unmeasured { share: mean.unmeasured_share.min(1.0) })
    } else if target.estimand.kind != OutcomeKind::Continuous && with.min(without) < FEWEST_EVENTS {
        Some(Objection::FewEvents { with, without, needed: FEWEST_EVENTS })
    } else {
        followers().map(|(seen, _)| seen.value).all_equal().then_some(Objection::NoVariation)
    }
}

fn effective_patients(patients: &[u32], weight: impl Fn(usize) -> f64) -> f64 {
    effective_sample_size(&by_patient(patients, weight).collect_vec())
}

/// An arm's support at each step.
pub fn support(weighted: &Weighted, arm: usize) -> Vec<Support> {
    let (fit, window, outcomes) = (weighted.fit, weighted.fit.nuisance.window, weighted.fit.nuisance.outcomes);
    let trajectory =
        outcomes.trajectories.iter().find(|trajectory| trajectory.ends.is_some()).unwrap_or(&outcomes.trajectories[0]);
    // Those who left by an event keep the weight that they left with.
    let mut carried = vec![0.0; fit.origins.len()];
    let step = |(offset, weights): (usize, &StepWeights)| {
        let (at_risk, slot) = (&fit.at_risk[arm][offset], |origin: usize| fit.origins[origin] as usize + offset);
        let followers =
            at_risk.ratios.iter().positions(|&ratio| ratio > 0.0).map(|at| at_risk.origins[at] as usize).collect_vec();
        for (&origin, &weight) in at_risk.origins.iter().zip(weights.at(Stage::Treated)) {
            carried[origin as usize] = weight.into();
        }
        let measured = outcomes.measured.iter().map(|outcome| {
            let count = followers.iter().filter(|&&origin| !outcome.values[slot(origin)].is_nan()).count();
            (outcome.name.clone(), count as f64 / followers.len().max(1) as f64)
        });
        let support = Support {
            plan: fit.arms[arm].plan.name.clone(),
            step: offset + 1,
            followers: followers.len(),
            patients: followers.iter().map(|&origin| fit.patients[origin]).dedup().count(),
            effective_sample_size: effective_patients(&fit.patients, |origin| carried[origin]),
            largest_weight: carried.iter().copied().fold(0.0, f64::max),
            mean_weight: weights.mean_weight,
            unsupported_share: weights.unsupported_share,
            measured: measured.collect(),
        };
        for &origin in &followers {
            carried[origin] *= f64::from(trajectory.ends.is_some() && window.slots[slot(origin)].fate.is_event());
        }
        support
    };
    weighted.weights[arm].of(trajectory).iter().enumerate().map(step).collect()
}
