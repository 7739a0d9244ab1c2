//! Runs the sensitivity analysis on the fits behind the primary estimates.

use std::collections::HashMap;

use itertools::Itertools;
use rayon::prelude::*;

use super::benchmark::benchmarks;
use super::closed_forms::{benchmark_bias, e_value, nearer_end, robustness_value};
use super::corrected::{add_corrected, control_concerns};
use super::correction::{ResidualFit, next_step_effects};
use super::factor::LeftoverFactor;
use super::jackknife::{Groups, Replicates};
use super::residuals::{NextValues, OutcomeResiduals, TreatmentResiduals, treatment_residuals};
use super::results::{
    Benchmark, GammaBound, Leftover, NegativeOutcome, NextStepEffects, Robustness, Sensitivity, Threshold,
    VarianceShare,
};
use super::tilt::{Shifts, shifts_by_quantity, tipping_gamma};
use crate::caveat::Concern;
use crate::effect::estimate::{Estimate, Findings, Measure, Nuisance, Weighted};
use crate::effect::question::{Arm, OutcomeKind, Question};
use crate::error::Result;

/// Below this, the sampling error of a dependence cannot be judged.
const FEWEST_PATIENTS: usize = 30;

/// Gathers the analysis, population by population.
pub struct Assessor<'a> {
    nuisance: &'a Nuisance<'a>,
    question: &'a Question<'a>,
    /// None if nothing asks for residuals.
    treatments: Option<TreatmentResiduals>,
    /// By target; none unless it is known after one step.
    outcomes: Vec<Option<OutcomeResiduals>>,
    /// By target and treatment.
    benchmarks: Vec<Vec<Option<Benchmark>>>,
    robustness: Vec<Robustness>,
}

impl<'a> Assessor<'a> {
    pub fn new(nuisance: &'a Nuisance<'a>) -> Result<Self> {
        let question @ Question { window, outcomes, controls, .. } = nuisance.fitter.question;
        let next: Vec<_> = outcomes.targets.par_iter().map(|target| NextValues::of_target(nuisance, target)).collect();
        let benchmarks = benchmarks(window, &next, &question.arms.planned())?;
        let is_needed =
            window.data.treatments.columns() > 1 || is_next_step(question) || !controls.negative_outcomes.is_empty();
        let is_wanted = outcomes.targets.iter().map(|target| is_needed && target.estimand.steps.first() == Some(&1));
        let wanted = is_wanted.zip(next).map(|(is_wanted, next)| is_wanted.then_some(next));
        let outcomes = OutcomeResiduals::fit(&nuisance.fitter, wanted.collect())?;
        let treatments = is_needed.then(|| treatment_residuals(nuisance, &outcomes)).transpose()?;
        Ok(Self { nuisance, question, treatments, outcomes, benchmarks, robustness: vec![] })
    }

    fn residual_fits(&self, groups: &Groups) -> Vec<Option<Replicates<ResidualFit>>> {
        let fit = |outcome: &Option<_>| ResidualFit::new(self.treatments.as_ref()?, outcome.as_ref()?, groups);
        self.outcomes.par_iter().map(fit).collect()
    }

    /// Judges each primary difference of a population.
    pub fn judge(&mut self, subgroup: Option<&str>, weighted: &Weighted, findings: &Findings) {
        let Question { window, outcomes, controls, settings, .. } = self.question;
        let (fitted, targets, gammas) = (weighted.fit, &outcomes.targets, &controls.gammas);
        let fits =
            if is_next_step(self.question) { self.residual_fits(&Groups::new(fitted.origins, window)) } else { vec![] };
        let has_bounds = !settings.plans.is_empty() || window.horizon > 1;
        let of_arm = |arm| if has_bounds { shifts_by_quantity(weighted, arm, gammas) } else { HashMap::new() };
        let shifts: Vec<_> = (0..fitted.arms.len()).into_par_iter().map(of_arm).collect();
        let judge = |difference: &Estimate| {
            let Estimate { outcome, plan, step, .. } = difference;
            let reference = difference.reference.as_ref()?;
            let target = targets.iter().position(|target| target.estimand.outcome == *outcome)?;
            let position = |name: &String| fitted.arms.iter().position(|arm| arm.plan.name == *name);
            let pair = [position(plan)?, position(reference)?];
            let plans = pair.map(|at| fitted.arms[at]);

            let candidates =
                self.set_by(plans, *step).into_iter().filter_map(|at| self.benchmarks[target][at].as_ref());
            let benchmark = candidates.max_by(|a, b| a.compare(b)).cloned();
            let fit = fits.get(target).and_then(Option::as_ref).filter(|_| *step == 1);
            let unit = fit.zip(self.switched(plans, fitted.origins)).and_then(|(fit, at)| fit.all.bias_unit(at));
            let is_risk = targets[target].estimand.kind != OutcomeKind::Continuous;
            let ratio = findings.primary(outcome, plan, *step, Measure::Ratio).filter(|_| is_risk);
            let [planned, other] = pair.map(|at| shifts[at].get(&(target, *step)));
            let (gamma, gamma_bounds) =
                planned.zip(other).map(|(planned, other)| gamma(difference, planned, other, gammas)).unzip();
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
        let differences =
            findings.estimates.iter().filter(|estimate| estimate.primary && estimate.measure == Measure::Difference);
        let judged = differences.filter_map(judge).collect_vec();
        self.robustness.extend(judged);
    }

    /// The treatments that either arm sets up to a step.
    fn set_by(&self, arms: [&Arm; 2], step: usize) -> Vec<usize> {
        let is_set = |&treatment: &usize| arms.iter().any(|arm| arm.plan.sets(treatment, step));
        (0..self.nuisance.window.data.treatments.columns()).filter(is_set).collect()
    }

    /// The treatment that one arm gives and the other withholds at every origin, if they do nothing else.
    fn switched(&self, arms: [&Arm; 2], origins: &[u32]) -> Option<usize> {
        let first = |arm: &Arm| origins.iter().map(|&slot| arm.intervention(0, slot as usize)).all_equal_value().ok();
        let (one, other) =
            (&self.nuisance.interventions[first(arms[0])?], &self.nuisance.interventions[first(arms[1])?]);
        let differing = one.treatments().filter(|&treatment| one.value(treatment, 0.0) != other.value(treatment, 0.0));
        differing.exactly_one().ok().filter(|_| one.treatments().eq(other.treatments()))
    }

    /// The analysis. Adds its corrected estimates to those of all origins, and its concerns to the others.
    pub fn finish(mut self, estimates: &mut Vec<Estimate>, concerns: &mut Vec<Concern>) -> Result<Sensitivity> {
        let question @ Question { window, outcomes, controls, settings, .. } = self.question;
        let mut sensitivity = Sensitivity { robustness: std::mem::take(&mut self.robustness), ..Default::default() };
        let rows = if is_next_step(question) { window.origins.clone() } else { window.select(|_| true) };
        let (groups, names) = (Groups::new(&rows, window), &window.data.treatment_names);
        if let Some(treatments) = self.treatments.as_ref().filter(|_| groups.patients() >= FEWEST_PATIENTS) {
            let factor = LeftoverFactor::new(treatments, &groups, names, &controls.prompts);
            if names.len() > 1 {
                let outcomes = outcomes.targets.iter().zip(self.residual_fits(&groups)).filter_map(|(target, fits)| {
                    let effects = next_step_effects(&target.estimand.outcome, &fits?, &factor, question);
                    Some(NextStepEffects { as_if_nobody_left: target.per.is_some(), ..effects })
                });
                sensitivity.leftover = Some(Leftover { outcomes: outcomes.collect(), ..factor.leftover.clone() });
            }
            let next = controls.negative_outcomes.iter().map(|column| Some(NextValues::of_column(window, column)));
            let residuals = OutcomeResiduals::fit(&self.nuisance.fitter, next.collect())?;
            let tests = controls.negative_outcomes.iter().zip(residuals).filter_map(|(column, residuals)| {
                let fits = ResidualFit::new(treatments, &residuals?, &groups)?;
                let apparent = next_step_effects(&column.name, &fits, &factor, question);
                let p_value = fits.joint_p_value(apparent.effects.iter().map(|effect| effect.adjusted));
                Some(NegativeOutcome { apparent, p_value, flagged: p_value < 0.05 })
            });
            sensitivity.negative_outcomes = tests.collect();
        }
        match &sensitivity.leftover {
            _ if controls.negative_controls.is_empty() => {}
            None => concerns.push(Concern::TooFewForControls { needed: FEWEST_PATIENTS }),
            Some(leftover) => {
                concerns.extend(control_concerns(leftover));
                concerns.extend(match settings.plans[..] {
                    [] => add_corrected(leftover, names, controls.is_primary, estimates),
                    _ => vec![Concern::PlansNotCorrected],
                });
            }
        }
        for outcome in controls.negative_outcomes.iter().map(|column| column.name.clone()) {
            match sensitivity.negative_outcomes.iter().find(|test| test.apparent.outcome == outcome) {
                Some(test) => concerns.extend(test.flagged.then_some(Concern::NegativeOutcomeAffected { outcome })),
                None => concerns.push(Concern::NegativeOutcomeUntested { outcome }),
            }
        }
        Ok(sensitivity)
    }
}

/// Whether the question is about next-step effects at the origins. Otherwise all rows of the plans are pooled for them.
fn is_next_step(question: &Question) -> bool {
    question.settings.plans.is_empty() || question.window.horizon == 1
}

/// `strength` gives what it takes to move a value to `null`.
fn threshold(estimate: &Estimate, null: f64, strength: impl Fn(f64) -> Option<f64>) -> Threshold {
    let nearer = estimate.lower.zip(estimate.upper).map(|(lower, upper)| nearer_end(lower, upper, null));
    Threshold { estimate: strength(estimate.estimate), interval: nearer.and_then(&strength) }
}

fn variance_share(difference: &Estimate, unit: f64, benchmark: Option<&Benchmark>) -> VarianceShare {
    let bias = benchmark.and_then(|strongest| benchmark_bias(strongest.treatment_share, strongest.outcome_share));
    VarianceShare {
        needed: threshold(difference, 0.0, |value| Some(robustness_value(value / unit))),
        benchmark_bias: bias.map(|bias| bias * unit),
        benchmark_share: bias.map(robustness_value),
    }
}

fn gamma(difference: &Estimate, planned: &Shifts, reference: &Shifts, gammas: &[f64]) -> (Threshold, Vec<GammaBound>) {
    let moves = |side: usize| {
        planned.iter().zip(reference).map(|(planned, other)| planned[side] + other[1 - side]).collect_vec()
    };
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
