//! True population means and effects.

use itertools::iproduct;
use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::mechanism::{ColumnRole, Mechanism};
use super::settings::{SimulateSettings, Simulator};
use super::unit::{Unit, World};
use crate::error::{Error, Result};
use crate::expression::{Bound, Expression};
use crate::plan::Plan;
use crate::seed::derive;

/// Next-step effects are averaged over the rows of at most this many of the panel's patients.
const NEXT_STEP_PATIENTS: usize = 5000;

/// The true answers for a simulated cohort: `truth.json`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Truth {
    /// The cohort.
    pub cohort: Simulator,
    /// The settings that made it.
    pub settings: SimulateSettings,
    /// The number of the panel's rows.
    pub rows: usize,
    /// The effect of each treatment on each next outcome and event.
    pub next_step: Vec<TrueEffect>,
    /// The share of patients who reach an origin; absent if no plan was given.
    pub eligible_share: Option<f64>,
    /// The population mean or risk under each plan at each step, had nobody dropped out.
    pub means: Vec<TrueMean>,
}

/// The mean effect over rows of giving a treatment against withholding it, with the other treatments as given.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TrueEffect {
    /// The outcome or event.
    pub outcome: String,
    /// The treatment.
    pub treatment: String,
    /// Over all rows.
    pub difference: f64,
    /// Over rows that were not on the treatment in the step before.
    pub starting: Option<f64>,
    /// Over rows that were.
    pub continuing: Option<f64>,
}

/// An outcome's mean, or an event's risk so far, at one step of a plan.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TrueMean {
    /// The outcome or event.
    pub outcome: String,
    /// The plan's name.
    pub plan: String,
    /// From 1.
    pub step: usize,
    /// The risk, or the mean as if nobody had died or been discharged.
    pub mean: f64,
    /// The simulation's own error in `mean`.
    pub standard_error: f64,
    /// `mean` less that of the first plan.
    pub difference: f64,
    /// For an outcome in a cohort with events, its mean among those still present.
    pub mean_if_present: Option<f64>,
}

fn add<const N: usize>(sums: &mut [f64; N], parts: [f64; N]) {
    sums.iter_mut().zip(parts).for_each(|(sum, part)| *sum += part);
}

/// Adds up `N` totals for each of some cells over patients, in an order that does not depend on the thread count.
fn totals<const N: usize>(
    patients: usize,
    cells: usize,
    tally: impl Fn(usize, &mut [[f64; N]]) + Sync,
) -> Vec<[f64; N]> {
    const SHARDS: usize = 64;
    let shard = |shard: usize| {
        let mut sums = vec![[0.0; N]; cells];
        (shard..patients).step_by(SHARDS).for_each(|patient| tally(patient, &mut sums));
        sums
    };
    let mut totals = vec![[0.0; N]; cells];
    for sums in (0..SHARDS).into_par_iter().map(shard).collect::<Vec<_>>() {
        totals.iter_mut().zip(sums).for_each(|(totals, sums)| add(totals, sums));
    }
    totals
}

pub(super) fn next_step_effects<M: Mechanism>(world: &World<M>, seed: u64, patients: usize) -> Vec<TrueEffect> {
    let (targets, treatments) = (world.layout.targets(), &world.layout.treatments);
    let cell = |target: usize, treatment: usize, was_on: bool| {
        2 * (target * treatments.len() + treatment) + usize::from(was_on)
    };
    let sums = totals(patients.min(NEXT_STEP_PATIENTS), cell(targets.len(), 0, false), |patient, sums| {
        let mut unit = world.admit(seed, patient);
        loop {
            unit.risks = [0.0; 2];
            let origin = unit.branch_without_chart();
            let ending = unit.step_naturally();
            for treatment in 0..treatments.len() {
                let mut flipped = origin.branch_without_chart();
                flipped.step(|other, _| unit.given[other] != (other == treatment));
                let sign = if unit.given[treatment] { 1.0 } else { -1.0 };
                for (target, (seen, other)) in unit.targets().zip(flipped.targets()).enumerate() {
                    add(&mut sums[cell(target, treatment, origin.given[treatment])], [1.0, sign * (seen - other)]);
                }
            }
            if ending.is_some() {
                break;
            }
        }
    });
    let effects = iproduct!(0..targets.len(), 0..treatments.len()).map(|(target, treatment)| {
        let [[rows_off, off], [rows_on, on]] = [false, true].map(|was_on| sums[cell(target, treatment, was_on)]);
        TrueEffect {
            outcome: targets[target].clone(),
            treatment: treatments[treatment].clone(),
            difference: (off + on) / (rows_off + rows_on),
            starting: (rows_off > 0.0).then(|| off / rows_off),
            continuing: (rows_on > 0.0).then(|| on / rows_on),
        }
    });
    effects.collect()
}

/// The share of new patients who reach an origin, and their means under each plan.
pub(super) fn plan_means<M: Mechanism>(
    world: &World<M>,
    plans: &[Plan],
    eligible: Option<&Expression>,
    settings: &SimulateSettings,
) -> Result<(f64, Vec<TrueMean>)> {
    let (targets, horizon, first_row) = (world.layout.targets(), settings.horizon, settings.origin.unwrap_or(0));
    let (seed, bind) = (derive(settings.seed, "population"), &mut |rule: &Expression| world.bind(rule));
    let eligible = eligible.map(&mut *bind).transpose()?;
    let policies: Vec<_> = plans.iter().map(|plan| plan.policy(bind)).collect::<Result<_>>()?;
    let cell = |plan: usize, step: usize, target: usize| (plan * horizon + step) * targets.len() + target;
    let sums = totals(settings.truth_patients, cell(plans.len(), 0, 0), |patient, sums| {
        let Some(origin) = find_origin(world.admit(seed, patient), eligible.as_ref(), first_row) else { return };
        for (index, policy) in policies.iter().enumerate() {
            let mut unit = origin.branch();
            for step in 0..horizon {
                let intervention = policy.intervention(step, &unit, unit.row());
                unit.step(|treatment, natural| intervention.value(treatment, natural.into()) == 1.0);
                for (target, value) in unit.targets().enumerate() {
                    let parts = [1.0, value, value * value, unit.present(), unit.present() * value];
                    add(&mut sums[cell(index, step, target)], parts);
                }
            }
        }
    });
    let [count, ..] = sums[0];
    if count < 2.0 {
        let reach = format!("{count} of {} simulated patients reach an origin", settings.truth_patients);
        return Err(Error::usage(format!("{reach}; loosen `eligible` or lower `origin`")));
    }
    let outcomes = world.layout.positions(ColumnRole::Outcome).count();
    let means = iproduct!(0..targets.len(), 0..plans.len(), 0..horizon).map(|(target, plan, step)| {
        let [_, total, squares, present, total_if_present] = sums[cell(plan, step, target)];
        let [_, reference, ..] = sums[cell(0, step, target)];
        let mean = total / count;
        let can_leave = world.layout.events.is_some() && target < outcomes;
        TrueMean {
            outcome: targets[target].clone(),
            plan: plans[plan].name.clone(),
            step: step + 1,
            mean,
            standard_error: ((squares / count - mean * mean).max(0.0) / (count - 1.0)).sqrt(),
            difference: mean - reference / count,
            mean_if_present: (can_leave && present > 1e-6).then(|| total_if_present / present),
        }
    });
    Ok((count / settings.truth_patients as f64, means.collect()))
}

fn find_origin<'a, M: Mechanism>(mut unit: Unit<'a, M>, eligible: Option<&Bound>, row: usize) -> Option<Unit<'a, M>> {
    while !eligible.map_or(unit.row() == row, |rule| rule.value(&unit, unit.row()) == 1.0) {
        if unit.step_naturally().is_some() {
            return None;
        }
    }
    Some(unit)
}
