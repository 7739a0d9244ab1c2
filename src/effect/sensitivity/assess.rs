//! Runs the sensitivity analysis on the fits behind the primary estimates.

use std::collections::HashMap;

use itertools::Itertools;
use rayon::prelude::*;

use super::benchmark::benchmarks;
use super::closed_forms::{benchmark_bias, e_value, nearer_end, robustness_value};
use super::correction::{ResidualFit, next_step_effects};
use super::factor::Factor;
use super::jackknife::{Groups, Replicates};
use super::residuals::{NextValues, OutcomeResiduals, TreatmentResiduals};
use super::tilt::{Reach, reaches, tipping_gamma};
use super::{
    Benchmark, CorrectionStatus, Factors, GammaBound, Leftover, NegativeOutcome, NextStepEffects, Request, Robustness,
    Sensitivity, Threshold, VarianceShare, wording,
};
use crate::decisions::Adjustment;
use crate::effect::course::Intervention;
use crate::effect::features::bits;
use crate::effect::nuisance::Nuisance;
use crate::effect::population::Fitted;
use crate::effect::{EffectEstimator, Effects, Estimate, Findings, Measure, OutcomeKind};
use crate::error::Result;
use crate::plan::Plan;

/// Below this, the sampling error of a dependence cannot be judged.
const FEWEST_PATIENTS: usize = 30;

/// Gathers the analysis, population by population.
pub struct Assessor<'a> {
    nuisance: &'a Nuisance<'a>,
    request: Request<'a>,
    /// None if nothing asks for residuals.
    treatments: Option<TreatmentResiduals>,
    /// By target; none unless it is known after one step.
    outcomes: Vec<Option<OutcomeResiduals>>,
    /// By target and treatment.
    benchmarks: Vec<Vec<Option<Benchmark>>>,
    robustness: Vec<Robustness>,
}

impl<'a> Assessor<'a> {
    pub fn new(nuisance: &'a Nuisance<'a>, request: Request<'a>) -> Result<Self> {
        let study = nuisance.study;
        let next: Vec<_> = study.targets.par_iter().map(|target| NextValues::of_target(nuisance, target)).collect();
        let benchmarks = benchmarks(study, &next, study.interventions.iter().fold(0, |set, own| set | own.set))?;
        let is_needed =
            study.encoded.treatment_names.len() > 1 || is_next_step(nuisance) || !request.negative_outcomes.is_empty();
        let outcomes = next.into_par_iter().zip(&study.targets).map(|(next, target)| {
            (is_needed && target.estimand.steps.first() == Some(&1)).then(|| next.residuals(nuisance)).transpose()
        });
        let outcomes: Vec<_> = outcomes.collect::<Result<_>>()?;
        let treatments = is_needed.then(|| TreatmentResiduals::fit(nuisance, &outcomes)).transpose()?;
        Ok(Self { nuisance, request, treatments, outcomes, benchmarks, robustness: vec![] })
    }

    fn residual_fits(&self, groups: &Groups) -> Vec<Option<Replicates<ResidualFit>>> {
        let fit = |outcome: &Option<_>| ResidualFit::new(self.treatments.as_ref()?, outcome.as_ref()?, groups);
        self.outcomes.par_iter().map(fit).collect()
    }

    /// Judges each primary difference of a population.
    pub fn judge(&mut self, subgroup: Option<&str>, fitted: &Fitted, findings: &Findings) {
        let (study, gammas) = (self.nuisance.study, &self.request.gammas);
        let groups = Groups::new(fitted.origins, &study.window.patients);
        let fits = if is_next_step(self.nuisance) { self.residual_fits(&groups) } else { vec![] };
        let reaches: Vec<HashMap<(usize, usize), Reach>> =
            if study.settings.plans.is_empty() && study.window.horizon == 1 {
                vec![HashMap::new(); fitted.plans.len()]
            } else {
                let method = fitted.usual_method(EffectEstimator::Tmle);
                (0..fitted.plans.len()).into_par_iter().map(|plan| reaches(fitted, &method, plan, gammas)).collect()
            };
        let judge = |difference: &Estimate| {
            let Estimate { outcome, plan, step, .. } = difference;
            let reference = difference.reference.as_ref()?;
            let target = study.targets.iter().position(|own| own.estimand.outcome == *outcome)?;
            let position = |name: &String| fitted.plans.iter().position(|&own| study.plans[own].name == *name);
            let pair = [position(plan)?, position(reference)?];
            let plans = pair.map(|at| fitted.plans[at]);

            let candidates = bits(self.set_by(plans, *step)).filter_map(|at| self.benchmarks[target][at].as_ref());
            let benchmark = candidates.max_by(|a, b| a.compare(b)).cloned();
            let fit = fits.get(target).and_then(Option::as_ref).filter(|_| *step == 1);
            let unit = fit.zip(self.switched(plans, fitted.origins)).and_then(|(fit, at)| fit.all.bias_unit(at));
            let is_risk = study.targets[target].estimand.kind != OutcomeKind::Continuous;
            let ratio = findings.primary(outcome, plan, *step, Measure::Ratio).filter(|_| is_risk);
            let [own, other] = pair.map(|at| reaches[at].get(&(target, *step)));
            let (gamma, gamma_bounds) =
                own.zip(other).map(|(own, other)| gamma(difference, own, other, gammas)).unzip();
            Some(Robustness {
                subgroup: subgroup.map(String::from),
                outcome: outcome.clone(),
                plan: plan.clone(),
                reference: reference.clone(),
                step: *step,
                difference: difference.estimate,
                e_value: ratio.map(|ratio| threshold(ratio, 1.0, |ratio| Some(e_value(ratio)))),
                variance_share: unit.map(|unit| variance_share(difference, unit, benchmark.as_ref())),
                gamma,
                gamma_bounds: gamma_bounds.unwrap_or_default(),
                benchmark,
            })
        };
        let differences = findings.estimates.iter().filter(|own| own.primary && own.measure == Measure::Difference);
        let judged = differences.filter_map(judge).collect_vec();
        self.robustness.extend(judged);
    }

    /// The treatments that either plan sets up to a step, as bits.
    fn set_by(&self, plans: [usize; 2], step: usize) -> u64 {
        let study = self.nuisance.study;
        let steps = plans.into_iter().cartesian_product(0..step);
        steps.fold(0, |set, (plan, offset)| set | study.interventions[study.courses[plan].at(offset, 0)].set)
    }

    /// The treatment that one plan gives and the other withholds at every origin, if they do nothing else.
    fn switched(&self, plans: [usize; 2], origins: &[u32]) -> Option<usize> {
        let study = self.nuisance.study;
        let first = |plan: usize| -> Option<Intervention> {
            let index = origins.iter().map(|&slot| study.courses[plan].at(0, slot as usize)).all_equal_value().ok()?;
            Some(study.interventions[index])
        };
        let (own, other) = (first(plans[0])?, first(plans[1])?);
        bits(own.given ^ other.given).exactly_one().ok().filter(|_| own.set == other.set)
    }

    /// Adds the analysis to the results, with its corrected estimates and warnings.
    pub fn finish(mut self, effects: &mut Effects) -> Result<()> {
        let mut sensitivity = Sensitivity { robustness: std::mem::take(&mut self.robustness), ..Default::default() };
        let study = self.nuisance.study;
        let rows =
            if is_next_step(self.nuisance) { study.window.origins.clone() } else { study.window.select(|_, _| true) };
        let groups = Groups::new(&rows, &study.window.patients);
        if let Some(treatments) = self.treatments.as_ref().filter(|_| groups.patients() >= FEWEST_PATIENTS) {
            let factor = Factor::new(treatments, &groups, &self.request.prompts);
            sensitivity.leftover = (treatments.count() > 1).then(|| self.leftover(&factor, &groups));
            sensitivity.negative_outcomes = self.negative_outcomes(treatments, &factor, &groups)?;
        }
        if let Some(leftover) = &sensitivity.leftover {
            effects.warnings.extend(wording::control_warnings(leftover));
            self.add_corrected(leftover, effects);
        }
        effects.warnings.extend(sensitivity.negative_outcomes.iter().filter_map(wording::negative_outcome_warning));
        if !self.request.controls.is_empty() && sensitivity.leftover.is_none() {
            effects
                .warnings
                .push(format!("Negative controls need {FEWEST_PATIENTS} patients, so nothing is corrected."));
        }
        for name in self.request.negative_outcomes.iter().map(|column| &column.name) {
            if !sensitivity.negative_outcomes.iter().any(|own| own.apparent.outcome == *name) {
                effects
                    .warnings
                    .push(format!("The negative outcome `{name}` varies in too few patients to be tested."));
            }
        }
        effects.sensitivity = Some(sensitivity);
        Ok(())
    }

    fn leftover(&self, factor: &Factor, groups: &Groups) -> Leftover {
        let (study, errors) = (self.nuisance.study, groups.errors());
        let names = &study.encoded.treatment_names;
        let outcomes = study.targets.iter().zip(self.residual_fits(groups)).filter_map(|(target, fits)| {
            let effects = next_step_effects(&target.estimand.outcome, &fits?, factor, names, &self.request, errors);
            Some(NextStepEffects { as_if_nobody_left: target.per.is_some(), ..effects })
        });
        let pairs = factor.pairs(names, &self.request.prompts);
        Leftover {
            factors: factor.finding,
            summary: wording::summary(factor.finding, factor.dependence_p_value, &pairs),
            dependence_p_value: factor.dependence_p_value,
            fit_p_value: factor.fit_p_value,
            misfit: factor.misfit,
            pairs,
            loadings: factor.loadings(names, errors),
            outcomes: outcomes.collect(),
        }
    }

    fn negative_outcomes(
        &self,
        treatments: &TreatmentResiduals,
        factor: &Factor,
        groups: &Groups,
    ) -> Result<Vec<NegativeOutcome>> {
        let (study, errors) = (self.nuisance.study, groups.errors());
        let mut tests = vec![];
        for column in &self.request.negative_outcomes {
            let residuals = NextValues::of_column(study, column).residuals(self.nuisance)?;
            let Some(fits) = ResidualFit::new(treatments, &residuals, groups) else { continue };
            let names = &study.encoded.treatment_names;
            let apparent = next_step_effects(&column.name, &fits, factor, names, &self.request, errors);
            let p_value = errors.joint_p_value(apparent.effects.iter().map(|effect| effect.adjusted));
            tests.push(NegativeOutcome { apparent, p_value, flagged: p_value < 0.05 });
        }
        Ok(tests)
    }

    /// Puts each sound correction after the other estimates of its quantity, if the data support that quantity.
    fn add_corrected(&self, leftover: &Leftover, effects: &mut Effects) {
        let study = self.nuisance.study;
        if !study.settings.plans.is_empty() {
            let note =
                "Negative controls correct the next-step effects of single treatments, not the effects of plans.";
            effects.notes.extend((!self.request.controls.is_empty()).then(|| note.into()));
            return;
        }
        let (names, estimates) = (&study.encoded.treatment_names, &mut effects.findings.estimates);
        let (mut promoted, mut passed_over) = (vec![], vec![]);
        for outcome in &leftover.outcomes {
            let Some(status) = outcome.correction.as_ref().map(|own| own.status) else { continue };
            if outcome.as_if_nobody_left {
                effects.warnings.push(format!(
                    "`{}` has no corrected estimates: the correction is as if nobody had left, and the question is about \
                     those still present. Ask with `--after-event hypothetical` to get them.",
                    outcome.outcome
                ));
                continue;
            }
            let primary =
                self.request.is_primary && status == CorrectionStatus::Corrected && leftover.factors == Factors::One;
            if primary { &mut promoted } else { &mut passed_over }.push(format!("`{}`", outcome.outcome));
            for (treatment, name) in names.iter().enumerate().filter(|_| status.is_sound()) {
                let corrected = outcome.effects.iter().find(|own| own.treatment == *name).and_then(|own| own.corrected);
                let plan = Plan::single(names, treatment, true).name;
                let is_contrast = |own: &Estimate| {
                    own.outcome == outcome.outcome && own.plan == plan && own.step == 1 && own.measure != Measure::Mean
                };
                let is_difference = |own: &Estimate| is_contrast(own) && own.measure == Measure::Difference;
                let usual = estimates.iter().find(|own| is_difference(own) && own.primary).cloned();
                let last = estimates.iter().rposition(is_difference);
                let (Some(corrected), Some(usual), Some(last)) = (corrected, usual, last) else { continue };
                estimates.iter_mut().filter(|own| primary && is_contrast(own)).for_each(|own| own.primary = false);
                let estimate = Estimate {
                    estimator: EffectEstimator::Residual,
                    adjustment: Adjustment::NegativeControl,
                    estimate: corrected.estimate,
                    lower: Some(corrected.lower),
                    upper: Some(corrected.upper),
                    standard_error: Some(corrected.standard_error),
                    primary,
                    ..usual
                };
                estimates.insert(last + 1, estimate);
            }
        }
        if !promoted.is_empty() {
            effects.warnings.push(format!(
                "The primary next-step differences in {} are corrected by a negative control. Means, subgroups, later \
                 steps and the controls' own effects are not. {}",
                promoted.join(", "),
                CorrectionStatus::Corrected.explanation()
            ));
        }
        if self.request.is_primary && !passed_over.is_empty() {
            effects.warnings.push(format!(
                "The correction is not primary for {}, because that takes a tested fit of one factor and a control \
                 that calibrates it. The adjusted estimates are primary instead.",
                passed_over.join(", ")
            ));
        }
    }
}

/// Whether the question is about next-step effects at the origins. Otherwise all rows of the plans are pooled for them.
fn is_next_step(nuisance: &Nuisance) -> bool {
    nuisance.study.settings.plans.is_empty() || nuisance.study.window.horizon == 1
}

/// `strength` gives what it takes to move a value to `null`.
fn threshold(estimate: &Estimate, null: f64, strength: impl Fn(f64) -> Option<f64>) -> Threshold {
    let nearer = estimate.lower.zip(estimate.upper).map(|(lower, upper)| nearer_end(lower, upper, null));
    Threshold { estimate: strength(estimate.estimate), interval: nearer.and_then(&strength) }
}

fn variance_share(difference: &Estimate, unit: f64, benchmark: Option<&Benchmark>) -> VarianceShare {
    let bias = benchmark.and_then(|own| benchmark_bias(own.treatment_share, own.outcome_share));
    VarianceShare {
        needed: threshold(difference, 0.0, |value| Some(robustness_value(value / unit))),
        benchmark_bias: bias.map(|bias| bias * unit),
        benchmark_share: bias.map(robustness_value),
    }
}

fn gamma(difference: &Estimate, own: &Reach, reference: &Reach, gammas: &[f64]) -> (Threshold, Vec<GammaBound>) {
    let moves = |side: usize| own.iter().zip(reference).map(|(own, other)| own[side] + other[1 - side]).collect_vec();
    let (falls, rises) = (moves(0), moves(1));
    let towards_null = if difference.estimate > 0.0 { &falls } else { &rises };
    let bound = |(&gamma, fall, rise): (&f64, &f64, &f64)| GammaBound {
        gamma,
        low: difference.estimate - fall,
        high: difference.estimate + rise,
        lower: difference.lower.map(|lower| lower - fall),
        upper: difference.upper.map(|upper| upper + rise),
    };
    let tipping = threshold(difference, 0.0, |value| tipping_gamma(gammas, towards_null, value.abs()));
    (tipping, itertools::izip!(gammas, &falls, &rises).map(bound).collect())
}
