//! What a run of `predict` did, and what its reader should be told.

use schemars::JsonSchema;
use serde::Serialize;

use super::Model;
use super::predictions::PredictionRow;
use super::questions::{Questions, Source};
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
struct Sums {
    forecasts: f64,
    estimate: f64,
    contrasts: f64,
    effect: f64,
}

pub(super) struct Tally<'a> {
    model: &'a Model,
    chosen: &'a OutcomeModel,
    frame: &'a Frame<'a>,
    /// By plan, then by step and target.
    sums: Vec<Vec<Sums>>,
    rows: usize,
    origins: usize,
    last_origin: Option<usize>,
    queries: usize,
    seldom_given: usize,
    /// For each treatment, whether a plan stops it.
    stopped: Vec<bool>,
    /// For each treatment, whether a plan starts it after a unit's first row.
    started_late: Vec<bool>,
    /// For each target, the forecasts for a time at which training never saw it.
    beyond_training: Vec<usize>,
}

impl<'a> Tally<'a> {
    pub fn new(model: &'a Model, chosen: &'a OutcomeModel, frame: &'a Frame) -> Self {
        let stopped = vec![false; frame.data.treatments.columns()];
        Self {
            model,
            chosen,
            frame,
            sums: Vec::new(),
            rows: 0,
            origins: 0,
            last_origin: None,
            queries: 0,
            seldom_given: 0,
            started_late: stopped.clone(),
            stopped,
            beyond_training: vec![0; frame.targets.count()],
        }
    }

    /// Counts one model's rows for one query.
    pub fn add(&mut self, questions: &Questions, query: usize, rows: &[PredictionRow]) {
        self.rows += rows.len();
        if (rows[0].estimator, rows[0].adjustment) != self.chosen.kind() {
            return;
        }
        let (origin, plan) = (questions.queries.origin(query), questions.plans[query]);
        self.origins += usize::from(self.last_origin.replace(origin) != Some(origin));
        self.queries += 1;
        self.seldom_given += usize::from(rows[0].support < LOW_SUPPORT);
        // In a first row no training patient had a treatment to stop or to start late.
        let mut before = if self.frame.data.steps[origin] > 0 { self.frame.data.last_treatments(origin) } else { &[] };
        for step in questions.queries.planned(questions.queries.lines(query)).chunks_exact(self.stopped.len()) {
            for (treatment, (before, now)) in before.iter().zip(step).enumerate() {
                self.stopped[treatment] |= now < before;
                self.started_late[treatment] |= now > before;
            }
            before = step;
        }
        for (row, (index, target)) in rows.iter().zip(self.frame.targets.list.iter().enumerate().cycle()) {
            let (first, last) = target.seen_after;
            self.beyond_training[index] += usize::from(!(first..=last).contains(&((row.origin + row.step - 1) as u32)));
        }
        self.sums.resize_with(self.sums.len().max(plan + 1), Vec::new);
        let sums = &mut self.sums[plan];
        sums.resize(sums.len().max(rows.len()), Sums::default());
        for (sums, row) in sums.iter_mut().zip(rows) {
            sums.forecasts += 1.0;
            sums.estimate += row.estimate;
            sums.contrasts += f64::from(row.effect.is_some());
            sums.effect += row.effect.unwrap_or(0.0);
        }
    }

    pub fn finish(self, source: &dyn Source) -> PredictSummary {
        let targets = &self.frame.targets.list;
        let mut means = Vec::new();
        for (plan, sums) in source.plan_names().iter().zip(&self.sums) {
            means.extend(sums.iter().enumerate().map(|(cell, sums)| PlanMean {
                plan: plan.clone(),
                outcome: targets[cell % targets.len()].name.clone(),
                step: cell / targets.len() + 1,
                estimate: sums.estimate / sums.forecasts,
                effect: (sums.contrasts > 0.0).then(|| sums.effect / sums.contrasts),
            }));
        }
        let concerns = self.concerns(source, means.iter().map(|mean| mean.step).max().unwrap_or(1));
        PredictSummary {
            rows: self.rows,
            origins: self.origins,
            skipped: source.skipped(),
            estimator: self.chosen.estimator(),
            adjustment: self.chosen.adjustment,
            notes: vec![],
            warnings: vec![],
            caveats: concerns.into_iter().map(Caveat::from).collect(),
            means,
        }
    }

    fn concerns(&self, source: &dyn Source, steps: usize) -> Vec<Concern> {
        let (targets, treatments, skipped) = (&self.frame.targets.list, source.left_out(), source.skipped());
        let mut found = Vec::new();
        found.extend((!treatments.is_empty()).then_some(Concern::TreatmentsKept { treatments }));
        found.extend(targets.iter().any(|target| target.is_hazard()).then_some(Concern::EventsAreRisks));
        found.extend(targets.iter().any(|target| target.baseline().is_some()).then_some(Concern::PredictionIntervals));
        found.push(Concern::NoEffectInterval);
        found.extend((skipped > 0).then_some(Concern::OriginsSkipped { origins: skipped }));
        for (index, target) in targets.iter().enumerate().filter(|(_, target)| target.baseline().is_some()) {
            let (outcome, patients) = (target.name.clone(), self.chosen.calibration_patients(index, steps));
            found.extend(
                (patients < LEAST_CALIBRATION_PATIENTS)
                    .then_some(Concern::FewCalibrationPatients { outcome, patients }),
            );
        }
        if self.seldom_given > 0 {
            found.push(Concern::SeldomGiven { seldom: self.seldom_given, plans: self.queries, limit: LOW_SUPPORT });
        }
        for (target, &forecasts) in targets.iter().zip(&self.beyond_training).filter(|(_, count)| **count > 0) {
            let (first, last) = target.seen_after;
            found.push(Concern::BeyondTraining { outcome: target.name.clone(), first, last, forecasts });
        }
        let decisions = &self.model.learned.decisions;
        for (at, treatment) in self.frame.data.treatment_names.iter().enumerate() {
            if self.stopped[at] && decisions.absorbing[at] {
                found.push(Concern::UnseenStop { treatment: treatment.clone() });
            }
            if self.started_late[at] && !decisions.starts_late[at] {
                found.push(Concern::UnseenLateStart { treatment: treatment.clone() });
            }
        }
        found
    }
}
