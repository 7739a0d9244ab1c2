//! Runs every estimator under every adjustment, and gathers the results.

use arrow::array::RecordBatch;
use itertools::Itertools;

use super::effects::{Effects, PlanSummary};
use super::estimate::{
    Estimate, Fitter, PopulationFit, Subgroup, Weighting, crude_estimates, findings, fit_nuisance, natural_course,
    row_weights, secondary_estimates, truncation,
};
use super::question::{Question, Regressors};
use super::sensitivity::Assessor;
use crate::decisions::Adjustment;
use crate::error::{Error, Result};
use crate::history::Lag;
use crate::linalg::Matrix;
use crate::progress::Progress;
use crate::stats::standardised;

/// The results of [`effect`](crate::effect()).
#[derive(Debug, Clone)]
pub struct Analysis {
    /// The estimates, and all that is needed to judge them.
    pub effects: Effects,
    /// Each row's propensities and weights under the primary adjustment, if the settings ask for them.
    pub weights: Option<RecordBatch>,
}

/// Answers a question. `substitutes` match its panel row for row. The results are not yet worded.
pub fn estimate_effects(
    question: &Question,
    substitutes: Option<Matrix>,
    lags: &[Lag],
    progress: &dyn Progress,
) -> Result<Analysis> {
    let Question { window, arms, populations, settings, .. } = question;
    let substitutes = substitutes.filter(|matrix| matrix.columns() > 0).map(|matrix| {
        let by_slot =
            Matrix::from_fn(window.slots.len(), matrix.columns(), |slot, column| matrix[(window.row(slot), column)]);
        standardised(&by_slot, 0..by_slot.rows())
    });
    let learned = &Regressors::learned(window, lags, &arms.planned());
    let fitter = |substitutes| Fitter { question, learned, substitutes, progress };
    let (fitter, other) = match (settings.primary, substitutes.as_ref()) {
        (Some(Adjustment::Substitute), None) => {
            return Err(Error::usage("`primary` is substitute, but the model has no substitutes"));
        }
        (_, None) => (fitter(None), None),
        (Some(Adjustment::Observed), substitutes) => (fitter(None), Some(fitter(substitutes))),
        (_, substitutes) => (fitter(substitutes), Some(fitter(None))),
    };
    progress.start("Estimating effects", (1 + u64::from(other.is_some())) * (1 + populations.len() as u64));
    let mut analysis = primary_analysis(fitter)?;
    let effects = &mut analysis.effects;
    if let Some(fitter) = other {
        let nuisance = fit_nuisance(fitter)?;
        effects.models.extend(nuisance.summaries());
        progress.step(1)?;
        for (population, findings) in populations.iter().zip(effects.all_findings_mut()) {
            let fit = PopulationFit::new(&nuisance, &population.origins, &population.arms)?;
            findings.estimates.extend(secondary_estimates(&fit.weighted(Weighting::Inverse(settings.truncate))));
            progress.step(1)?;
        }
    }
    effects.all_findings_mut().for_each(|findings| sort(question, &mut findings.estimates));
    Ok(analysis)
}

/// All that follows from the primary adjustment.
fn primary_analysis(fitter @ Fitter { question, progress, .. }: Fitter) -> Result<Analysis> {
    let Question { window, arms, outcomes, settings, .. } = question;
    let nuisance = fit_nuisance(fitter)?;
    let mut assessor = (!settings.sensitivity.skip).then(|| Assessor::new(&nuisance)).transpose()?;
    progress.step(1)?;
    let natural_course = natural_course(&PopulationFit::natural(&nuisance)?);
    let (mut subgroups, mut truncated) = (vec![], vec![]);
    for population in &question.populations {
        let fit = PopulationFit::new(&nuisance, &population.origins, &population.arms)?;
        let crude = crude_estimates(&fit);
        if subgroups.is_empty() {
            truncated = truncation(&fit);
        }
        let weighted = fit.weighted(Weighting::Inverse(settings.truncate));
        let mut findings = findings(&weighted);
        let subgroup = (!subgroups.is_empty()).then_some(population.name.as_str());
        assessor.iter_mut().for_each(|assessor| assessor.judge(subgroup, &weighted, &findings));
        findings.estimates.extend(crude);
        subgroups.push(Subgroup { name: population.name.clone(), findings });
        progress.step(1)?;
    }
    let (mut findings, mut concerns) = (subgroups.remove(0).findings, question.concerns.clone());
    let sensitivity = assessor.map(|assessor| assessor.finish(&mut findings.estimates, &mut concerns)).transpose()?;
    let plans = arms.list[..arms.asked].iter().map(|arm| PlanSummary {
        name: arm.plan.name.clone(),
        description: arm.plan.describe(),
        reference: arm.reference.map(|reference| arms.list[reference].plan.name.clone()),
    });
    let effects = Effects {
        question: String::new(),
        warnings: vec![],
        notes: vec![],
        caveats: concerns.into_iter().map_into().collect(),
        plans: plans.collect(),
        estimands: outcomes.targets.iter().map(|target| target.estimand.clone()).collect(),
        horizon: window.horizon,
        step_seconds: question.step_seconds,
        flow: question.flow.clone(),
        adjustment: fitter.adjustment(),
        findings,
        subgroups,
        natural_course,
        truncation: truncated,
        models: nuisance.summaries(),
        sensitivity,
        settings: (*settings).clone(),
    };
    let weights = settings.weights.then(|| row_weights(&nuisance)).transpose()?;
    Ok(Analysis { effects, weights })
}

/// Puts each quantity's estimates together, from the crudest on.
fn sort(question: &Question, estimates: &mut [Estimate]) {
    estimates.sort_by_cached_key(|estimate| {
        let outcome = question.outcomes.targets.iter().position(|target| target.estimand.outcome == estimate.outcome);
        let arm = question.arms.list.iter().position(|arm| arm.plan.name == estimate.plan);
        (outcome, estimate.step, arm, estimate.measure as u8, estimate.estimator as u8, estimate.adjustment)
    });
}
