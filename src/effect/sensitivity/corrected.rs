//! Corrected effects among the estimates, and what the reader must know of them.

use itertools::Itertools;

use super::results::{Factors, Leftover};
use crate::caveat::{Concern, CorrectionStatus};
use crate::decisions::Adjustment;
use crate::effect::estimate::{EffectEstimator, Estimate, Measure};
use crate::plan::Plan;

/// What the negative controls found.
pub fn control_concerns(leftover: &Leftover) -> Vec<Concern> {
    let corrections =
        || leftover.outcomes.iter().filter_map(|effects| Some((&effects.outcome, effects.correction.as_ref()?)));
    let tests = corrections().map(|(_, correction)| correction.controls.len()).sum::<usize>() as f64;
    let biased = corrections()
        .filter(|(_, correction)| correction.controls.iter().any(|control| tests * control.p_value < 0.05));
    let outcomes = biased.map(|(outcome, _)| outcome.clone()).collect_vec();
    let mut concerns = Vec::from_iter((!outcomes.is_empty()).then_some(Concern::ControlShowsBias { outcomes }));
    let is_corrected = corrections().any(|(_, correction)| correction.status == CorrectionStatus::Corrected);
    concerns.extend((is_corrected && leftover.factors == Factors::OneUntested).then_some(Concern::CorrectionUntested));
    let failures = corrections().map(|(_, correction)| correction.status).filter(|status| !status.is_sound());
    for status in failures.sorted_by_key(|&status| status as u8).dedup() {
        let outcomes =
            corrections().filter(|(_, correction)| correction.status == status).map(|(outcome, _)| outcome.clone());
        concerns.push(Concern::CorrectionFailed { outcomes: outcomes.collect(), status });
    }
    concerns
}

/// Adds each sound correction, if the data support its quantity.
pub fn add_corrected(
    leftover: &Leftover,
    treatments: &[String],
    wants_primary: bool,
    estimates: &mut Vec<Estimate>,
) -> Vec<Concern> {
    let (mut concerns, mut promoted, mut passed_over) = (vec![], vec![], vec![]);
    for outcome in &leftover.outcomes {
        let Some(status) = outcome.correction.as_ref().map(|correction| correction.status) else { continue };
        if outcome.as_if_nobody_left {
            concerns.push(Concern::PresentNotCorrected { outcome: outcome.outcome.clone() });
            continue;
        }
        let primary = wants_primary && status == CorrectionStatus::Corrected && leftover.factors == Factors::One;
        if primary { &mut promoted } else { &mut passed_over }.push(outcome.outcome.clone());
        for (treatment, name) in treatments.iter().enumerate().filter(|_| status.is_sound()) {
            let corrected =
                outcome.effects.iter().find(|effect| effect.treatment == *name).and_then(|effect| effect.corrected);
            let plan = Plan::single(treatments, treatment, 1.0).name;
            let is_contrast = |entry: &Estimate| {
                (&entry.outcome, &entry.plan, entry.step) == (&outcome.outcome, &plan, 1)
                    && entry.measure != Measure::Mean
            };
            let usual = estimates
                .iter()
                .find(|entry| is_contrast(entry) && entry.measure == Measure::Difference && entry.primary);
            let (Some(corrected), Some(usual)) = (corrected, usual.cloned()) else { continue };
            estimates.iter_mut().filter(|entry| primary && is_contrast(entry)).for_each(|entry| entry.primary = false);
            estimates.push(Estimate {
                estimator: EffectEstimator::Residual,
                adjustment: Adjustment::NegativeControl,
                estimate: corrected.estimate,
                lower: Some(corrected.lower),
                upper: Some(corrected.upper),
                standard_error: Some(corrected.standard_error),
                primary,
                ..usual
            });
        }
    }
    concerns.extend((!promoted.is_empty()).then_some(Concern::CorrectionIsPrimary { outcomes: promoted }));
    concerns.extend(
        (wants_primary && !passed_over.is_empty()).then_some(Concern::CorrectionNotPrimary { outcomes: passed_over }),
    );
    concerns
}
