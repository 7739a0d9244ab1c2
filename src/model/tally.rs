//! What a run of `predict` did, and what its reader should be told.

use schemars::JsonSchema;
use serde::Serialize;

use super::Model;
use super::predictions::PredictionRow;
use super::questions::{Questions, Source};
use crate::io::list_names;
use crate::outcome::{Estimator, Frame, OutcomeModel};
use crate::propensity::Adjustment;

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
        let history = self.frame.history(None);
        let mut before = history.last_treatments(origin);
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
        PredictSummary {
            rows: self.rows,
            origins: self.origins,
            skipped: source.skipped(),
            estimator: self.chosen.estimator(),
            adjustment: self.chosen.adjustment,
            notes: self.notes(source),
            warnings: self.warnings(source, means.iter().map(|mean| mean.step).max().unwrap_or(1)),
            means,
        }
    }

    fn notes(&self, source: &dyn Source) -> Vec<String> {
        let (targets, left_out) = (&self.frame.targets.list, source.left_out());
        let mut notes = Vec::new();
        if !left_out.is_empty() {
            notes.push(format!("Where a plan leaves out {}, it keeps its value from the row before the origin (off, from a unit's first row).", list_names(left_out)));
        }
        if targets.iter().any(|target| target.is_hazard()) {
            notes.push("An event's estimate is its risk by that step. Other outcomes are those of a patient who is still present.".into());
        }
        if targets.iter().any(|target| target.baseline().is_some()) {
            notes.push("`lower` and `upper` bound one patient's outcome, and are calibrated under the treatments really given.".into());
        }
        notes.push("`effect` has no interval here: `deconf effect` gives population effects with intervals.".into());
        notes
    }

    fn warnings(&self, source: &dyn Source, steps: usize) -> Vec<String> {
        let mut warnings = self.model.cautions(self.frame.data);
        if source.skipped() > 0 {
            warnings.push(format!("{} origins were skipped, because their unit has too few rows.", source.skipped()));
        }
        for (index, target) in
            self.frame.targets.list.iter().enumerate().filter(|(_, target)| target.baseline().is_some())
        {
            let patients = self.chosen.calibration_patients(index, steps);
            if patients < LEAST_CALIBRATION_PATIENTS {
                warnings.push(format!(
                    "The intervals of `{}` were calibrated on as few as {patients} patients, too few to rely on.",
                    target.name
                ));
            }
        }
        if self.seldom_given > 0 {
            warnings.push(format!(
                "{} of {} plans begin with treatments that such a patient gets less than {}% of the time (see `support`); their forecasts are extrapolations.",
                self.seldom_given,
                self.queries,
                100.0 * LOW_SUPPORT
            ));
        }
        for (target, count) in
            self.frame.targets.list.iter().zip(&self.beyond_training).filter(|(_, count)| **count > 0)
        {
            let (name, (first, last)) = (&target.name, target.seen_after);
            warnings.push(format!(
                "In training, `{name}` followed only the treatments of rows {first} to {last} of a unit. \
                 {count} of its forecasts lie outside that, and are extrapolations; see --origin and --horizon."
            ));
        }
        let decisions = &self.model.learned.decisions;
        for (treatment, name) in self.frame.data.treatment_names.iter().enumerate() {
            let unseen = [
                (self.stopped[treatment] && decisions.absorbing[treatment], format!("stops `{name}`")),
                (
                    self.started_late[treatment] && !decisions.starts_late[treatment],
                    format!("starts `{name}` after the first row"),
                ),
            ];
            for (_, change) in unseen.into_iter().filter(|(planned, _)| *planned) {
                warnings
                    .push(format!("A plan {change}, which no training patient did; the data say nothing about that."));
            }
        }
        warnings
    }
}
