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
use super::residuals::{NextValues, OutcomeResiduals, TreatmentResiduals};
use super::results::{
    Benchmark, GammaBound, Leftover, NegativeOutcome, NextStepEffects, Robustness, Sensitivity, Threshold,
    VarianceShare,
};
use super::tilt::{Shifts, shifts_by_quantity, tipping_gamma};
use crate::caveat::Concern;
use crate::effect::estimate::{Estimate, Findings, Fitter, Measure, Nuisance, Weighted};
use crate::effect::question::{Arm, Controls, OutcomeKind};
use crate::error::Result;

/// Below this, the sampling error of a dependence cannot be judged.
const FEWEST_PATIENTS: usize = 30;

/// Gathers the analysis, population by population.
pub struct Assessor<'a> {
    nuisance: &'a Nuisance<'a>,
    fitter: &'a Fitter<'a>,
    request: &'a Controls,
    /// None if nothing asks for residuals.
    treatments: Option<TreatmentResiduals>,
    /// By target; none unless it is known after one step.
    outcomes: Vec<Option<OutcomeResiduals>>,
    /// By target and treatment.
    benchmarks: Vec<Vec<Option<Benchmark>>>,
    robustness: Vec<Robustness>,
}

impl<'a> Assessor<'a> {
    pub fn new(fitter: &'a Fitter<'a>, nuisance: &'a Nuisance<'a>, request: &'a Controls) -> Result<Self> {
        let (window, targets) = (nuisance.window, &nuisance.outcomes.targets);
        let next: Vec<_> = targets.par_iter().map(|target| NextValues::of_target(nuisance, target)).collect();
        let benchmarks =
            benchmarks(window, &next, &nuisance.propensities.iter().map(|model| model.treatment).collect_vec())?;
        let is_needed =
            window.data.treatments.columns() > 1 || is_next_step(fitter) || !request.negative_outcomes.is_empty();
        let is_wanted = |at: usize| is_needed && targets[at].estimand.steps.first() == Some(&1);
        let wanted = next.into_iter().enumerate().filter(|&(at, _)| is_wanted(at)).map(|(_, next)| next);
        let mut fitted = OutcomeResiduals::fit(fitter, wanted.collect())?.into_iter();
        let outcomes = (0..targets.len()).map(|at| if is_wanted(at) { fitted.next() } else { None }).collect_vec();
        let treatments = is_needed.then(|| TreatmentResiduals::fit(fitter, nuisance, &outcomes)).transpose()?;
        Ok(Self { nuisance, fitter, request, treatments, outcomes, benchmarks, robustness: vec![] })
    }

    fn residual_fits(&self, groups: &Groups) -> Vec<Option<Replicates<ResidualFit>>> {
        let fit = |outcome: &Option<_>| ResidualFit::new(self.treatments.as_ref()?, outcome.as_ref()?, groups);
        self.outcomes.par_iter().map(fit).collect()
    }

    /// Judges each primary difference of a population.
    pub fn judge(&mut self, subgroup: Option<&str>, weighted: &Weighted, findings: &Findings) {
        let (fitted, window, targets, gammas) =
            (weighted.fit, self.nuisance.window, &self.nuisance.outcomes.targets, &self.request.gammas);
        let fits =
            if is_next_step(self.fitter) { self.residual_fits(&Groups::new(fitted.origins, window)) } else { vec![] };
        let has_bounds = !self.fitter.settings.plans.is_empty() || window.horizon > 1;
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
        let interventions =
            arms.into_iter().cartesian_product(0..step).map(|(arm, offset)| arm.intervention(offset, 0));
        interventions.flat_map(|index| self.nuisance.interventions[index].treatments()).sorted().dedup().collect()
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
        let mut sensitivity = Sensitivity { robustness: std::mem::take(&mut self.robustness), ..Default::default() };
        let window = self.nuisance.window;
        let rows = if is_next_step(self.fitter) { window.origins.clone() } else { window.select(|_| true) };
        let groups = Groups::new(&rows, window);
        if let Some(treatments) = self.treatments.as_ref().filter(|_| groups.patients() >= FEWEST_PATIENTS) {
            let factor = LeftoverFactor::new(treatments, &groups, &self.request.prompts);
            sensitivity.leftover = (treatments.count() > 1).then(|| self.leftover(&factor, &groups));
            sensitivity.negative_outcomes = self.negative_outcomes(treatments, &factor, &groups)?;
        }
        match &sensitivity.leftover {
            _ if self.request.negative_controls.is_empty() => {}
            None => concerns.push(Concern::TooFewForControls { needed: FEWEST_PATIENTS }),
            Some(leftover) => {
                concerns.extend(control_concerns(leftover));
                concerns.extend(match self.fitter.settings.plans[..] {
                    [] => add_corrected(leftover, &window.data.treatment_names, self.request.is_primary, estimates),
                    _ => vec![Concern::PlansNotCorrected],
                });
            }
        }
        for outcome in self.request.negative_outcomes.iter().map(|column| column.name.clone()) {
            match sensitivity.negative_outcomes.iter().find(|test| test.apparent.outcome == outcome) {
                Some(test) => concerns.extend(test.flagged.then_some(Concern::NegativeOutcomeAffected { outcome })),
                None => concerns.push(Concern::NegativeOutcomeUntested { outcome }),
            }
        }
        Ok(sensitivity)
    }

    fn leftover(&self, factor: &LeftoverFactor, groups: &Groups) -> Leftover {
        let (names, targets, errors) =
            (&self.nuisance.window.data.treatment_names, &self.nuisance.outcomes.targets, groups.errors());
        let outcomes = targets.iter().zip(self.residual_fits(groups)).filter_map(|(target, fits)| {
            let effects = next_step_effects(&target.estimand.outcome, &fits?, factor, names, self.request, errors);
            Some(NextStepEffects { as_if_nobody_left: target.per.is_some(), ..effects })
        });

        Leftover {
            factors: factor.finding,
            summary: String::new(),
            dependence_p_value: factor.dependence_p_value,
            fit_p_value: factor.fit_p_value,
            misfit: factor.misfit,
            pairs: factor.pairs(names, &self.request.prompts),
            loadings: factor.loadings(names, errors),
            outcomes: outcomes.collect(),
        }
    }

    fn negative_outcomes(
        &self,
        treatments: &TreatmentResiduals,
        factor: &LeftoverFactor,
        groups: &Groups,
    ) -> Result<Vec<NegativeOutcome>> {
        let (window, errors, columns) = (self.nuisance.window, groups.errors(), &self.request.negative_outcomes);
        let next = columns.iter().map(|column| NextValues::of_column(window, column)).collect();
        let mut tests = vec![];
        for (column, residuals) in columns.iter().zip(OutcomeResiduals::fit(self.fitter, next)?) {
            let Some(fits) = ResidualFit::new(treatments, &residuals, groups) else { continue };
            let names = &window.data.treatment_names;
            let apparent = next_step_effects(&column.name, &fits, factor, names, self.request, errors);
            let p_value = errors.joint_p_value(apparent.effects.iter().map(|effect| effect.adjusted));
            tests.push(NegativeOutcome { apparent, p_value, flagged: p_value < 0.05 });
        }
        Ok(tests)
    }
}

/// Whether the question is about next-step effects at the origins. Otherwise all rows of the plans are pooled for them.
fn is_next_step(fitter: &Fitter) -> bool {
    fitter.settings.plans.is_empty() || fitter.window.horizon == 1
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
