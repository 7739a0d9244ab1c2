//! Runs every estimator under every adjustment, and gathers the results.

use arrow::array::RecordBatch;
use itertools::Itertools;
use rayon::prelude::*;

use super::fitter::Fitter;
use super::interval::Spread;
use super::population::{Fitted, Method};
use super::row_weights::row_weights;
use super::sensitivity::{Assessor, Request};
use super::study::Study;
use super::targets::Target;
use super::{
    EffectEstimator, EffectSettings, Effects, Estimate, Findings, Measure, NaturalCourse, Subgroup, Truncated, Withheld,
};
use crate::decisions::Adjustment;
use crate::error::{Error, Result};
use crate::history::Lag;
use crate::linalg::Matrix;
use crate::panel::{Encoded, Panel};
use crate::plan::Plan;
use crate::progress::Progress;

const TRUNCATION_LEVELS: [f64; 4] = [1.0, 0.999, 0.99, 0.95];
/// The standard errors by which the modelled natural course may miss the data.
const NATURAL_TOLERANCE: f64 = 3.0;
/// A miss of this many standard deviations does not count, however large the cohort.
const TRIFLE: f64 = 0.02;

/// The results of [`estimate_effects`].
#[derive(Debug, Clone)]
pub struct Analysis {
    /// The estimates, and all that is needed to judge them.
    pub effects: Effects,
    /// Each row's propensities and weights under the primary adjustment, if the settings ask for them.
    pub weights: Option<RecordBatch>,
}

/// Estimates the population effects of plans. `encoded` and `substitutes` match `panel` row for row.
pub fn estimate_effects(
    panel: &Panel,
    encoded: &Encoded,
    substitutes: Option<&Matrix>,
    lags: &[Lag],
    settings: &EffectSettings,
    progress: &dyn Progress,
) -> Result<Analysis> {
    settings.check()?;
    panel.require_decided()?;
    let study = Study::new(panel, encoded, substitutes, lags, settings)?;
    let (primary, other) = adjustments(&study)?;
    let request = Request::new(&study)?;
    progress.start("Estimating effects", (1 + u64::from(other.is_some())) * (1 + study.populations.len() as u64));
    let nuisance = Fitter { study: &study, adjustment: primary }.nuisance()?;
    let mut assessor = (!settings.sensitivity.skip).then(|| Assessor::new(&nuisance, request)).transpose()?;
    progress.advance(1);

    let whole = &study.populations[0];
    let natural = study.plans.iter().position(Plan::is_natural).expect("a study has the natural course");
    let natural_course = Fitted::new(&nuisance, &whole.origins, vec![natural])?.natural_course();
    let fitted = Fitted::new(&nuisance, &whole.origins, whole.plans.clone())?;
    let mut assess = |subgroup: Option<&str>, fitted: &Fitted| {
        let findings = fitted.findings();
        assessor.iter_mut().for_each(|assessor| assessor.judge(subgroup, fitted, &findings));
        findings
    };
    let mut findings = vec![assess(None, &fitted)];
    progress.advance(1);
    for population in &study.populations[1..] {
        let fitted = Fitted::new(&nuisance, &population.origins, population.plans.clone())?;
        findings.push(assess(Some(&population.name), &fitted));
        progress.advance(1);
    }
    let (mut models, truncation) = (nuisance.summaries(), fitted.truncation());
    if let Some(adjustment) = other {
        let nuisance = Fitter { study: &study, adjustment }.nuisance()?;
        models.extend(nuisance.summaries());
        progress.advance(1);
        for (population, findings) in study.populations.iter().zip(&mut findings) {
            let fitted = Fitted::new(&nuisance, &population.origins, population.plans.clone())?;
            let estimators = [EffectEstimator::Weighted, EffectEstimator::GComputation, EffectEstimator::Tmle];
            findings.estimates.extend(estimators.into_iter().flat_map(|estimator| fitted.secondary(estimator)));
            progress.advance(1);
        }
    }

    findings.iter_mut().for_each(|findings| sort(&study, &mut findings.estimates));
    let subgroups = study.populations[1..].iter().zip(findings.split_off(1));
    let subgroups =
        subgroups.map(|(population, findings)| Subgroup { name: population.name.clone(), findings }).collect();
    let findings = findings.swap_remove(0);
    let mut effects = Effects {
        question: study.question(findings.patients),
        warnings: study.cohort_warnings(findings.patients),
        notes: study.notes(),
        plans: study.plan_summaries(),
        estimands: study.targets.iter().map(|target| target.estimand.clone()).collect(),
        horizon: study.window.horizon,
        step_seconds: panel.metadata.step_seconds,
        flow: study.flow.clone(),
        adjustment: primary,
        findings,
        subgroups,
        natural_course,
        truncation,
        models,
        sensitivity: None,
        settings: settings.clone(),
    };
    assessor.map(|assessor| assessor.finish(&mut effects)).transpose()?;
    Ok(Analysis { effects, weights: settings.weights.then(|| row_weights(&nuisance)).transpose()? })
}

/// The adjustment of the primary estimates, and the one shown beside it.
fn adjustments(study: &Study) -> Result<(Adjustment, Option<Adjustment>)> {
    match (study.settings.primary, study.substitutes.is_some()) {
        (Some(Adjustment::Substitute), false) => {
            Err(Error::usage("`primary` is substitute, but the model has no substitutes"))
        }
        (_, false) => Ok((Adjustment::Observed, None)),
        (Some(Adjustment::Observed), true) => Ok((Adjustment::Observed, Some(Adjustment::Substitute))),
        (_, true) => Ok((Adjustment::Substitute, Some(Adjustment::Observed))),
    }
}

/// Puts each quantity's estimates together, from the crudest on.
fn sort(study: &Study, estimates: &mut [Estimate]) {
    estimates.sort_by_cached_key(|own| {
        let outcome = study.targets.iter().position(|target| target.estimand.outcome == own.outcome);
        let plan = study.plans.iter().position(|plan| plan.name == own.plan);
        (outcome, own.step, plan, own.measure as u8, own.estimator as u8, own.adjustment)
    });
}

impl Fitted<'_> {
    pub(super) fn usual_method(&self, estimator: EffectEstimator) -> Method {
        self.method(estimator, self.nuisance.study.settings.truncate.unwrap_or(1.0))
    }

    fn quantities(&self) -> Vec<(&Target, usize)> {
        let targets = self.nuisance.study.targets.iter();
        targets.flat_map(|target| target.estimand.steps.iter().map(move |&step| (target, step))).collect()
    }

    fn unranked(&self, method: &Method, quantities: Vec<(&Target, usize)>) -> Vec<Estimate> {
        let estimates = |(target, step)| {
            let means = (0..self.plans.len()).map(|plan| self.mean(method, plan, target, step)).collect_vec();
            self.estimates(method, target, step, &means, &vec![false; means.len()])
        };
        quantities.into_par_iter().flat_map_iter(estimates).collect()
    }

    /// Estimates that only stand beside the primary ones.
    fn secondary(&self, estimator: EffectEstimator) -> Vec<Estimate> {
        self.unranked(&self.usual_method(estimator), self.quantities())
    }

    /// Every estimator under the primary adjustment, and the support.
    fn findings(&self) -> Findings {
        let (method, plans) = (self.usual_method(EffectEstimator::Tmle), 0..self.plans.len());
        let judge = |(target, step): (&Target, usize)| {
            let means = plans.clone().map(|plan| self.mean(&method, plan, target, step)).collect_vec();
            let withhold = |plan: usize| {
                let reason = self.objection(&method, plan, target, step, means[plan].as_ref())?;
                let plan = self.nuisance.study.plans[self.plans[plan]].name.clone();
                Some(Withheld { outcome: target.estimand.outcome.clone(), plan, step, reason })
            };
            let withheld = plans.clone().map(withhold).collect_vec();
            let supported = withheld.iter().map(Option::is_none).collect_vec();
            (self.estimates(&method, target, step, &means, &supported), withheld)
        };
        let (estimates, withheld): (Vec<_>, Vec<_>) = self.quantities().into_par_iter().map(judge).unzip();
        let others = [EffectEstimator::Crude, EffectEstimator::Weighted, EffectEstimator::GComputation];
        Findings {
            origins: self.origins.len(),
            patients: self.patients.iter().dedup().count(),
            estimates: estimates
                .into_iter()
                .chain(others.map(|estimator| self.secondary(estimator)))
                .flatten()
                .collect(),
            support: plans.into_par_iter().flat_map_iter(|plan| self.support(&method, plan)).collect(),
            withheld: withheld.into_iter().flatten().flatten().collect(),
        }
    }

    /// Each outcome's differences at its last step, with the weights capped at each level.
    fn truncation(&self) -> Vec<Truncated> {
        let mut quantities = self.quantities();
        quantities.retain(|(target, step)| target.estimand.steps.last() == Some(step));
        let measure = if self.plans.len() == 1 { Measure::Mean } else { Measure::Difference };
        let at_level = |level| {
            let mut method = self.method(EffectEstimator::Weighted, level);
            let mut estimates = self.unranked(&method, quantities.clone());
            method.estimator = EffectEstimator::Tmle;
            estimates.extend(self.unranked(&method, quantities.clone()));
            estimates
                .into_iter()
                .filter(|own| own.measure == measure)
                .map(move |estimate| Truncated { level, estimate })
        };
        TRUNCATION_LEVELS.into_iter().flat_map(at_level).collect()
    }

    /// For a population whose only plan is the natural course.
    fn natural_course(&self) -> Vec<NaturalCourse> {
        let estimators = [EffectEstimator::Crude, EffectEstimator::Weighted, EffectEstimator::GComputation];
        let methods = estimators.map(|estimator| self.method(estimator, 1.0));
        let tolerance = NATURAL_TOLERANCE.max(TRIFLE * (self.origins.len() as f64).sqrt());
        let compare = |(target, step): (&Target, usize)| {
            let [observed, weighted, modelled] = methods.each_ref().map(|method| self.mean(method, 0, target, step));
            let (observed, weighted, modelled) = (observed?.value, weighted?, modelled?.value);
            let error = Spread::new(&self.patients, |origin| weighted.influence[origin]).standard_error;
            Some(NaturalCourse {
                outcome: target.estimand.outcome.clone(),
                step,
                observed,
                weighted: weighted.value,
                modelled,
                agrees: error == 0.0 || (modelled - weighted.value).abs() <= tolerance * error,
            })
        };
        self.quantities().into_par_iter().filter_map(compare).collect()
    }
}
