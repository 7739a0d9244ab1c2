//! Stabilised weights for an outcome some steps after an origin.

use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use super::logits::Logits;
use super::modelled::Decisions;
use super::step::{Decision, Fate, Stage};
use crate::error::{Result, require_within};
use crate::linalg::Matrix;
use crate::panel::{Cohort, Encoded};
use crate::stats::{quantile, sigmoid, softplus};

/// The weights with which the outcome models are trained.
#[derive(Debug, Clone, SmartDefault, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct WeightSettings {
    /// Conditions each treatment on those before it in the step, in place of treating them as independent.
    #[default(true)]
    pub joint: bool,
    /// Lets the R-MSN's numerator know what the origin says of later decisions. The network conditions on the origin
    /// already, so that part of a weight mostly adds variance. The MSM, being linear, needs it and keeps it.
    #[default(true)]
    pub stabilise_on_origin: bool,
    /// Caps each step's weights at this quantile, such as 0.99, and raises the smallest likewise. Left out, it is from
    /// 0.99 in a small cohort to 0.999 in one of 10,000 training rows or more.
    pub truncate: Option<f64>,
}

impl WeightSettings {
    /// Refuses values out of range.
    pub fn check(&self) -> Result<()> {
        require_within("weights.truncate", self.truncate.unwrap_or(1.0), 0.5, 1.0)
    }

    /// A cap leaves confounding that more data do not remove, so it rises with the cohort's size.
    pub(crate) fn upper_quantile(&self, cohort: &Cohort) -> f64 {
        const CAPPED_WEIGHTS: f64 = 10.0;
        self.truncate.unwrap_or_else(|| 1.0 - (CAPPED_WEIGHTS / cohort.workload().rows as f64).clamp(0.001, 0.01))
    }
}

/// What was decided in each row, and its log-odds under the two models of a stabilised weight.
pub struct Ratios<'a> {
    pub data: &'a Encoded,
    pub decisions: &'a Decisions,
    /// From [`Decisions::answers`].
    pub answers: Matrix,
    /// Given the earlier treatments.
    pub numerator: &'a Logits,
    /// Given the whole history.
    pub denominator: &'a Logits,
}

/// The weights of one step.
pub struct StabilisedWeights {
    /// A row per origin; a column per outcome, then one for events. 0 where there is nothing to learn from.
    /// Truncated, and of mean 1 over the training patients.
    pub values: Matrix,
    /// For each column, the share of the training weights that truncation changed.
    pub truncated: Vec<f64>,
}

fn log_likelihood(logit: f64, answer: f32) -> f64 {
    f64::from(answer) * logit - softplus(logit)
}

impl Ratios<'_> {
    fn logits(&self, row: usize, decision: usize) -> (f64, f64) {
        let treatments = self.data.treatments.row(row);
        (self.numerator.at(row, decision, treatments), self.denominator.at(row, decision, treatments))
    }

    /// P(treatment given | the history and the treatments before it in the step); NaN if one of those is undecided.
    pub fn propensity(&self, row: usize, treatment: usize) -> f64 {
        let locked = self.decisions.is_locked(self.data, treatment, row);
        if locked { 1.0 } else { sigmoid(self.logits(row, treatment).1) }
    }

    /// The stabilised ratio of the treatments given in a row; NaN if one is undecided.
    pub fn treatment_weight(&self, row: usize) -> f64 {
        if self.data.treatments.row(row).iter().any(|given| given.is_nan()) {
            return f64::NAN;
        }
        (0..self.decisions.treatments()).map(|treatment| self.log_ratio(row, treatment, 0.0)).sum::<f64>().exp()
    }

    /// The log ratio of one decision, with `shift` added to the numerator's log-odds.
    fn log_ratio(&self, row: usize, decision: usize, shift: f64) -> f64 {
        let answer = self.answers[(row, decision)];
        if answer.is_nan() {
            return 0.0;
        }
        let (numerator, denominator) = self.logits(row, decision);
        log_likelihood(numerator + shift, answer) - log_likelihood(denominator, answer)
    }

    /// What the history adds to a decision's log-odds, beyond the earlier treatments.
    fn gap(&self, row: usize, decision: usize) -> f64 {
        let (numerator, denominator) = self.logits(row, decision);
        denominator - numerator
    }

    /// For each decision, how much of the origin's gap is left `ahead` rows later: a slope through zero.
    fn persistence(&self, cohort: &Cohort, ahead: usize) -> Vec<f64> {
        let slope = |decision: usize| {
            // Here the gap of staying has seen the row's outcome, which no forecast from that row knows.
            if self.decisions.kinds[decision] == Decision::Stay && !self.data.outcome_in_next_row {
                return 0.0;
            }
            let (mut product, mut square) = (0.0, f64::MIN_POSITIVE);
            let rows = cohort.training.iter().flat_map(|&unit| self.data.units.rows(unit as usize).skip(ahead));
            for row in rows.filter(|&row| !self.answers[(row, decision)].is_nan()) {
                let at_origin = self.gap(row - ahead, decision);
                product += at_origin * self.gap(row, decision);
                square += at_origin * at_origin;
            }
            product / square
        };
        (0..self.decisions.kinds.len()).into_par_iter().map(slope).collect()
    }

    /// The weights of steps 1 to `horizon`, for the treatments, for staying under observation and for being measured.
    pub fn by_step(
        &self,
        cohort: &Cohort,
        horizon: usize,
        settings: &WeightSettings,
    ) -> Result<Vec<StabilisedWeights>> {
        let (data, outcomes) = (self.data, self.data.outcome_names.len());
        // For each origin, the log ratio of having followed the observed treatments and stayed so far.
        let mut so_far = Matrix::filled(data.rows(), 1, 0.0);
        let (mut steps, stages) = (Vec::new(), self.decisions.risk_sets(data).stages);
        for ahead in 0..horizon {
            let carried = match settings.stabilise_on_origin {
                true => self.persistence(cohort, ahead),
                false => vec![0.0; self.decisions.kinds.len()],
            };
            let logs = data.by_row(outcomes + 2, cohort.progress, |(): &mut (), shard| {
                shard.rows.clone().for_each(|origin| shard.row(origin).fill(f32::NAN));
                for row in shard.sequences.clone().flat_map(|unit| data.units.rows(unit).skip(ahead)) {
                    let origin = row - ahead;
                    let (weights, totals) = shard.row(origin).split_at_mut(outcomes);
                    let (mut treated, mut followed, mut stayed) = (so_far[(origin, 0)], 0.0, 0.0);
                    weights.fill(0.0);
                    for (decision, kind) in self.decisions.kinds.iter().enumerate() {
                        let ratio =
                            self.log_ratio(row, decision, carried[decision] * self.gap(origin, decision)) as f32;
                        match *kind {
                            Decision::Treatment(_) => treated += ratio,
                            Decision::Followed => followed = ratio,
                            Decision::Stay => stayed = ratio,
                            Decision::Measured(outcome) => weights[outcome] = ratio,
                            _ => unreachable!("events are forecast, not weighted for"),
                        }
                    }
                    let in_next_row = treated + followed + stayed;
                    let is_lost = Fate::of(data, row) == Fate::Lost;
                    for (weight, value, stage) in itertools::izip!(weights, data.next_outcomes.row(row), &stages) {
                        let reached = if *stage == Stage::Stayed { in_next_row } else { treated + followed };
                        *weight = if value.is_nan() || is_lost { f32::NAN } else { *weight + reached };
                    }
                    (totals[0], totals[1]) = (treated + followed, in_next_row);
                }
            })?;
            so_far = Matrix::from_fn(data.rows(), 1, |origin, _| logs[(origin, outcomes + 1)]);
            steps.push(StabilisedWeights::from_logs(&logs, outcomes + 1, cohort, settings.upper_quantile(cohort)));
        }
        Ok(steps)
    }
}

impl StabilisedWeights {
    fn from_logs(logs: &Matrix, columns: usize, cohort: &Cohort, upper: f64) -> Self {
        // Keeps untruncated weights and their squares finite.
        const LIMIT: f64 = 30.0;
        let truncate = |column: usize| {
            let training = cohort.training_rows().map(|row| f64::from(logs[(row, column)]));
            let training: Vec<f64> = training.filter(|log| !log.is_nan()).collect();
            if training.is_empty() {
                return (logs.column(column).map(|log| f32::from(!log.is_nan())).collect(), 0.0);
            }
            let [low, high] = [1.0 - upper, upper].map(|level| quantile(&training, level).clamp(-LIMIT, LIMIT));
            let count = training.len() as f64;
            let mean = (training.iter().map(|log| log.clamp(low, high).exp()).sum::<f64>() / count) as f32;
            let changed = training.iter().filter(|&&log| (log - log.clamp(low, high)).abs() > 1e-6).count();
            let weight = |log: f32| if log.is_nan() { 0.0 } else { log.clamp(low as f32, high as f32).exp() / mean };
            (logs.column(column).map(weight).collect(), changed as f64 / count)
        };
        let (weights, truncated): (Vec<Vec<f32>>, _) = (0..columns).into_par_iter().map(truncate).unzip();
        Self { values: Matrix::from_fn(logs.rows(), columns, |row, column| weights[column][row]), truncated }
    }
}
