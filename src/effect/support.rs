//! Whether the data can speak for a plan.

use itertools::Itertools;

use super::interval::by_patient;
use super::population::{Fitted, MOST_UNSUPPORTED, Method};
use super::targeting::Mean;
use super::targets::Target;
use super::weights::StepWeights;
use super::{OutcomeKind, Support};
use crate::stats::effective_sample_size;

/// Below this many effective patients, intervals from influence values are too narrow.
const FEWEST_PATIENTS: f64 = 20.0;
/// The fewest patients with, and without, a binary outcome.
const FEWEST_EVENTS: usize = 5;
const LEAST_MEAN_WEIGHT: f64 = 0.5;

impl Fitted<'_> {
    /// Why a plan's doubly robust `mean` cannot be primary, if it cannot.
    pub fn objection(
        &self,
        method: &Method,
        plan: usize,
        target: &Target,
        step: usize,
        mean: Option<&Mean>,
    ) -> Option<String> {
        let StepWeights { unsupported_share, mean_weight, .. } =
            method.weights(plan, &self.nuisance.study.series[target.series])[step - 1];
        let Some(mean) = mean.filter(|mean| mean.seen.iter().any(|seen| seen.0 > 0.0)) else {
            return Some("nobody followed the plan that far and had this outcome recorded".into());
        };
        let patients = self.effective_patients(|origin| mean.seen[origin].0.into());
        let seen = mean.seen.iter().filter(|seen| seen.0 > 0.0);
        let [with, without] = [true, false].map(|has_it| {
            let origins = mean.seen.iter().positions(|seen| seen.0 > 0.0 && (seen.1 >= 0.5) == has_it);
            origins.map(|origin| self.patients[origin]).dedup().count()
        });
        Some(if patients < FEWEST_PATIENTS {
            format!(
                "its followers count as {} patients after weighting, and {FEWEST_PATIENTS} are needed",
                patients.floor()
            )
        } else if unsupported_share > MOST_UNSUPPORTED {
            format!(
                "{:.0}% of the population had next to no chance of following it under observation",
                100.0 * unsupported_share
            )
        } else if mean_weight < LEAST_MEAN_WEIGHT {
            format!("its weighted followers stand for only {:.0}% of the population", 100.0 * mean_weight)
        } else if mean.unmeasured_share > MOST_UNSUPPORTED {
            format!(
                "{:.0}% of the population had next to no chance of a measurement",
                100.0 * mean.unmeasured_share.min(1.0)
            )
        } else if target.estimand.kind != OutcomeKind::Continuous && with.min(without) < FEWEST_EVENTS {
            format!(
                "{with} of the patients who followed it had the outcome and {without} did not; {FEWEST_EVENTS} of each are needed"
            )
        } else if seen.map(|seen| seen.1).all_equal() {
            "the outcome is the same for all its followers".into()
        } else {
            return None;
        })
    }

    fn effective_patients(&self, weight: impl Fn(usize) -> f64) -> f64 {
        effective_sample_size(&by_patient(&self.patients, weight).collect_vec())
    }

    /// A plan's support at each step.
    pub fn support(&self, method: &Method, plan: usize) -> Vec<Support> {
        let study = self.nuisance.study;
        let series = study.series.iter().find(|series| series.ends.is_some()).unwrap_or(&study.series[0]);
        // Those who left by an event keep the weight that they left with.
        let mut carried = vec![0.0; self.origins.len()];
        let step = |(offset, weights): (usize, &StepWeights)| {
            let arrivals = &self.arrivals[plan][offset];
            let slot = |origin: u32| self.origins[origin as usize] as usize + offset;
            let followers =
                arrivals.origins.iter().zip(&arrivals.follows).filter(|own| *own.1).map(|own| *own.0).collect_vec();
            arrivals
                .origins
                .iter()
                .zip(&weights.treated)
                .for_each(|(&origin, &weight)| carried[origin as usize] = weight.into());
            let measured = study.outcomes.iter().map(|outcome| {
                let count = followers.iter().filter(|&&origin| !outcome.values[slot(origin)].is_nan()).count();
                (outcome.name.clone(), count as f64 / followers.len().max(1) as f64)
            });
            let support = Support {
                plan: study.plans[self.plans[plan]].name.clone(),
                step: offset + 1,
                followers: followers.len(),
                patients: followers.iter().map(|&origin| self.patients[origin as usize]).dedup().count(),
                effective_sample_size: self.effective_patients(|origin| carried[origin]),
                largest_weight: carried.iter().copied().fold(0.0, f64::max),
                mean_weight: weights.mean_weight,
                unsupported_share: weights.unsupported_share,
                measured: measured.collect(),
            };
            for &origin in &followers {
                carried[origin as usize] *=
                    f64::from(series.ends.is_some() && study.window.slots[slot(origin)].fate.is_event());
            }
            support
        };
        method.weights(plan, series).iter().enumerate().map(step).collect()
    }
}
