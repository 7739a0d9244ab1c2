//! What a run of `predict` did, and what its reader should be told.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use schemars::JsonSchema;
use serde::Serialize;

use super::Learned;
use super::predictions::PredictionRow;
use super::questions::{ForecastRequest, QueryBatch};
use crate::caveat::{Caveat, Concern};
use crate::decisions::Adjustment;
use crate::outcome::{Estimator, Frame, OutcomeModel};

/// A first step that is less likely than this was seldom given to patients like this one.
const LOW_SUPPORT: f64 = 0.01;
/// With fewer patients, the true coverage of an interval may be far from 95%.
const LEAST_CALIBRATION_PATIENTS: usize = 50;

/// What `predict` did.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
pub struct PredictSummary {
    /// The rows of the predictions.
    pub rows: usize,
    /// The origins that were forecast.
    pub origins: usize,
    /// The origins that were asked for, but that their unit is too short to have.
    pub skipped: usize,
    /// The model that `means` come from.
    pub estimator: Estimator,
    /// Its adjustment.
    pub adjustment: Adjustment,
    /// The mean forecast by plan, outcome and step.
    pub means: Vec<PlanMean>,
    /// How the plans were read, and how to read the result.
    pub notes: Vec<String>,
    /// Reasons to doubt the forecasts.
    pub warnings: Vec<String>,
    /// The notes and warnings, with their codes.
    pub caveats: Vec<Caveat>,
}

/// The mean of the forecasts of one outcome under one plan.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
pub struct PlanMean {
    /// The plan.
    pub plan: String,
    /// The outcome or event.
    pub outcome: String,
    /// From 1.
    pub step: usize,
    /// The mean estimate.
    pub estimate: f64,
    /// The mean difference from the reference plan.
    pub effect: Option<f64>,
}

#[derive(Clone, Copy, Default)]
struct ForecastSums {
    forecasts: f64,
    estimate: f64,
    contrasts: f64,
    effect: f64,
}

/// Totals over one outcome model's forecasts.
#[derive(Default)]
pub(super) struct ForecastTotals {
    /// The rows of the predictions, from every model.
    pub rows: usize,
    /// By plan, then by step and target.
    sums: Vec<Vec<ForecastSums>>,
    queries: usize,
    seldom_given: usize,
    /// The treatments that a plan stops,
    stopped: BTreeSet<usize>,
    /// and those that one starts after a unit's first row.
    started_late: BTreeSet<usize>,
    /// By target, the forecasts for a time at which training never saw it.
    beyond_training: BTreeMap<usize, usize>,
}

impl ForecastTotals {
    /// Counts the rows of one query.
    pub fn add(&mut self, frame: &Frame, batch: &QueryBatch, query: usize, rows: &[PredictionRow]) {
        let (origin, plan) = (batch.queries.origin(query), batch.plans[query]);
        self.queries += 1;
        self.seldom_given += usize::from(rows[0].support < LOW_SUPPORT);
        // In a first row no training patient had a treatment to stop or to start late.
        let mut before = if frame.data.steps[origin] > 0 { frame.data.last_treatments(origin) } else { &[] };
        for step in batch.queries.planned(batch.queries.lines(query)).chunks_exact(frame.data.treatments.columns()) {
            self.stopped.extend(before.iter().zip(step).positions(|(before, now)| now < before));
            self.started_late.extend(before.iter().zip(step).positions(|(before, now)| now > before));
            before = step;
        }
        for (row, (index, target)) in rows.iter().zip(frame.targets.list.iter().enumerate().cycle()) {
            if !(target.seen_after.0..=target.seen_after.1).contains(&((row.origin + row.step - 1) as u32)) {
                *self.beyond_training.entry(index).or_default() += 1;
            }
        }
        self.sums.resize_with(self.sums.len().max(plan + 1), Vec::new);
        let sums = &mut self.sums[plan];
        sums.resize(sums.len().max(rows.len()), ForecastSums::default());
        for (sums, row) in sums.iter_mut().zip(rows) {
            sums.forecasts += 1.0;
            sums.estimate += row.estimate;
            sums.contrasts += f64::from(row.effect.is_some());
            sums.effect += row.effect.unwrap_or(0.0);
        }
    }

    pub fn summary(&self, learned: &Learned, model: &OutcomeModel, request: &ForecastRequest) -> PredictSummary {
        let (targets, mut means) = (&learned.targets.list, Vec::new());
        for (plan, sums) in request.plan_names.iter().zip(&self.sums) {
            means.extend(sums.iter().enumerate().map(|(cell, sums)| PlanMean {
                plan: plan.clone(),
                outcome: targets[cell % targets.len()].name.clone(),
                step: cell / targets.len() + 1,
                estimate: sums.estimate / sums.forecasts,
                effect: (sums.contrasts > 0.0).then(|| sums.effect / sums.contrasts),
            }));
        }
        PredictSummary {
            rows: self.rows,
            origins: request.origins.len(),
            skipped: request.skipped,
            estimator: model.estimator(),
            adjustment: model.adjustment,
            notes: vec![],
            warnings: vec![],
            caveats: self.concerns(learned, model, request).into_iter().map(Caveat::from).collect(),
            means,
        }
    }

    fn concerns(&self, learned: &Learned, model: &OutcomeModel, request: &ForecastRequest) -> Vec<Concern> {
        let (targets, treatments, skipped) = (&learned.targets.list, request.left_out.clone(), request.skipped);
        let mut found = Vec::new();
        found.extend((!treatments.is_empty()).then_some(Concern::TreatmentsKept { treatments }));
        found.extend(targets.iter().any(|target| target.hazard.is_some()).then_some(Concern::EventsAreRisks));
        found.extend(targets.iter().any(|target| target.baseline.is_some()).then_some(Concern::PredictionIntervals));
        found.push(Concern::NoEffectInterval);
        found.extend((skipped > 0).then_some(Concern::OriginsSkipped { origins: skipped }));
        let steps = self.sums.iter().map(|cells| cells.len() / targets.len()).max().unwrap_or(1);
        for (target, margins) in targets.iter().zip(&model.margins) {
            let patients = margins[..steps].iter().map(|margin| margin.patients).min().unwrap_or(0);
            if target.baseline.is_some() && patients < LEAST_CALIBRATION_PATIENTS {
                found.push(Concern::FewCalibrationPatients { outcome: target.name.clone(), patients });
            }
        }
        if self.seldom_given > 0 {
            found.push(Concern::SeldomGiven { seldom: self.seldom_given, plans: self.queries, limit: LOW_SUPPORT });
        }
        for (&target, &forecasts) in &self.beyond_training {
            let (outcome, (first, last)) = (targets[target].name.clone(), targets[target].seen_after);
            found.push(Concern::BeyondTraining { outcome, first, last, forecasts });
        }
        for (at, treatment) in learned.encoder.roles.treatments.iter().enumerate() {
            if self.stopped.contains(&at) && learned.decisions.absorbing[at] {
                found.push(Concern::UnseenStop { treatment: treatment.clone() });
            }
            if self.started_late.contains(&at) && !learned.decisions.starts_late[at] {
                found.push(Concern::UnseenLateStart { treatment: treatment.clone() });
            }
        }
        found
    }
}
