//! What the checks found: the contents of `checks.json`.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::factor::Absence;
use crate::stats::{clustered_standard_error, mean, normal_cdf};

/// How far the factor model can be relied on.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// No check found a fault that matters, and there were enough patients to find one.
    Pass,
    /// A small fault, too few patients to tell, or no factor model to check.
    #[default]
    Warn,
    /// A fault that is both large and clear.
    Fail,
}

impl fmt::Display for Verdict {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(out)
    }
}

/// The result of one check, from best to worst.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// No judgement: the check only informs, does not apply, or found nothing in too few patients.
    Note,
    /// Nothing that matters.
    Pass,
    /// A small fault, or a reason why nothing can be said.
    Warn,
    /// A large fault.
    Fail,
}

/// What is checked. A fault early in this list tends to cause the later ones.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Check {
    /// Is there a factor model to check?
    Model,
    /// Are there enough patients to tell?
    Size,
    /// Does the model do worse on held-out patients than on its training patients?
    Overfitting,
    /// Do the model's own inputs predict its errors?
    Fit,
    /// Do earlier treatments and inputs predict its errors?
    Memory,
    /// Are the treatments independent, given the history and the substitute?
    Dependence,
    /// Are the real treatments as likely as replicas drawn from the model?
    Predictive,
    /// Are treatments given as often as the model says?
    Calibration,
    /// Does the substitute help to predict the treatments?
    Substitute,
}

/// What a check found.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FindingCode {
    /// Nothing: no fault, no lack of patients, or no gain from the substitute.
    Nothing,
    /// A fault that is too small to matter.
    Negligible,
    /// A fault that would be small, and could be chance.
    Chance,
    /// A fault that would be large, but could be chance.
    Unclear,
    /// A fault that is clear, and matters.
    Fault,
    /// The model forgets history, but little that treatments share.
    UnsharedHistory,
    /// The substitute helps to predict the treatments.
    Helps,
    /// There is no factor model.
    NoModel,
    /// Too few patients were held out.
    FewPatients,
    /// A treatment was given to only `figure` of them.
    RarelyGiven,
    /// A treatment was withheld from only `figure` of them.
    RarelyWithheld,
    /// A correlation below `figure` could go unseen.
    UndetectableCorrelation,
    /// An odds ratio below `figure` between a treatment and any other could go unseen.
    UndetectableOddsRatio,
}

/// One check's result.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    /// Which check.
    pub check: Check,
    /// Its result.
    pub status: Status,
    /// What it found. Null in a model of deconf 0.1.0.
    #[serde(default)]
    pub code: Option<FindingCode>,
    /// The treatment or pair where it is worst. Empty if it is about all together.
    #[serde(default)]
    pub treatments: Vec<String>,
    /// The size of what it found there.
    #[serde(default)]
    pub figure: Option<f64>,
    /// What it found in words, with the figures.
    pub text: String,
}

/// A mean difference in log-loss, in nats per treatment decision.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Gain {
    /// The difference.
    pub estimate: f64,
    /// Its standard error, clustered by patient.
    pub standard_error: f64,
    /// The log-loss that it is a part of.
    pub baseline: f64,
}

impl Gain {
    /// What the losses `after` save on the losses `before`, row for row.
    pub(super) fn between(before: &[f64], after: &[f64], patients: &[u32]) -> Self {
        let saved: Vec<f64> = before.iter().zip(after).map(|(before, after)| before - after).collect();
        Self {
            estimate: mean(&saved),
            standard_error: clustered_standard_error(&saved, patients),
            baseline: mean(before),
        }
    }

    /// The difference as a share of the baseline. A loss that is all but zero leaves nothing to gain.
    pub fn share(self) -> f64 {
        self.estimate / self.baseline.max(0.01)
    }

    /// One-sided, against no gain.
    pub fn p_value(self) -> f64 {
        normal_cdf(-self.estimate / self.standard_error.max(f64::MIN_POSITIVE))
    }
}

/// The predictive check at one step.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct StepCheck {
    /// Steps since the unit's first row.
    pub time: usize,
    /// Held-out patients with a row at this step.
    pub patients: usize,
    /// The share of replicas that are less likely than the real treatments. Uniform under a right model.
    pub p_value: f64,
    /// The same for each treatment alone, in the order of `treatments`.
    pub by_treatment: Vec<f64>,
}

/// The predictive check over all steps.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Predictive {
    /// The mean of the steps' p-values. Low means overconfident, and high underconfident.
    pub mean_p_value: f64,
    /// The lower end of the band that holds this mean 95% of the time under a right model.
    pub lower: f64,
    /// The upper end of that band.
    pub upper: f64,
    /// Two-sided, for the mean p-value and the excess loss together.
    pub p_value: f64,
    /// The log-loss of the real treatments less that of the replicas, in nats per decision.
    pub excess_loss: f64,
}

/// The dependence left between two treatments.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Pair {
    /// One treatment.
    pub first: String,
    /// The other.
    pub second: String,
    /// The correlation of their residuals.
    pub correlation: f64,
    /// The lower end of its 95% interval, clustered by patient.
    pub lower: f64,
    /// The upper end.
    pub upper: f64,
    /// Two-sided, with no allowance for the number of pairs.
    pub p_value: f64,
    /// About how many times one treatment multiplies the odds of the other. It errs towards 1.
    pub odds_ratio: f64,
    /// The odds ratio that these rows would show four times in five.
    pub detectable_odds_ratio: f64,
}

/// Whether the treatments are independent given the history and the substitute, as the method assumes.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Dependence {
    /// For all pairs together. Null if it could not be tested.
    pub p_value: Option<f64>,
    /// Whether the dependence is both significant and large enough to matter.
    pub flagged: bool,
    /// The root mean square of the pairs' correlations, less what noise contributes.
    pub typical_correlation: Option<f64>,
    /// The like for their odds ratios, as 1 or more, with each pair weighted by its precision.
    pub typical_odds_ratio: Option<f64>,
    /// The typical correlation given only the row's inputs and the substitute. Any excess is shared history that the
    /// model forgot.
    pub typical_without_history: Option<f64>,
    /// The typical correlation that this many rows would show four times in five.
    pub detectable_correlation: Option<f64>,
    /// The patients tested. They may include training patients.
    pub patients: usize,
    /// Their rows.
    pub rows: usize,
    /// Each pair of treatments.
    pub pairs: Vec<Pair>,
}

/// Held-out rows with similar predicted probabilities.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CalibrationBin {
    /// The number of rows.
    pub rows: usize,
    /// Their mean predicted probability of treatment.
    pub predicted: f64,
    /// The share treated.
    pub observed: f64,
    /// The standard error of the gap between the two, clustered by patient.
    pub standard_error: f64,
}

/// A treatment's predicted probabilities against how often it was given.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Calibration {
    /// From the least likely rows to the most.
    pub bins: Vec<CalibrationBin>,
    /// The root mean square gap between the two, less what noise contributes.
    pub error: f64,
    /// Against no gap in any bin.
    pub p_value: f64,
}

/// The checks of one treatment's head, on held-out patients.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TreatmentCheck {
    /// The treatment.
    pub name: String,
    /// Held-out patients with a row in which it was given.
    pub treated_patients: usize,
    /// Those with a row in which it was not.
    pub untreated_patients: usize,
    /// The model's log-loss, in nats per row.
    pub log_loss: f64,
    /// The log-loss of always predicting the share treated.
    pub constant_log_loss: f64,
    /// The predictive check. Null if no step had enough patients.
    pub predictive: Option<Predictive>,
    /// Predicted against observed.
    pub calibration: Calibration,
    /// What a second model of the same inputs saves on this one.
    pub inputs: Gain,
    /// What the history saves beyond that. Null if no unit has a second row.
    pub memory: Option<Gain>,
    /// What fresh heads with the substitute save on the same heads without it.
    pub substitute: Gain,
}

/// The checks of a factor model, and the verdict on it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Checks {
    /// The verdict.
    pub verdict: Verdict,
    /// The verdict in a few plain words.
    pub headline: String,
    /// What it means for estimates from this model.
    pub meaning: String,
    /// The checks behind a verdict that is not a pass, the most telling first.
    pub reasons: Vec<Check>,
    /// What to try next.
    pub advice: Vec<String>,
    /// Each check's result.
    pub findings: Vec<Finding>,
    /// The held-out patients that were checked.
    pub patients: usize,
    /// Their rows.
    pub rows: usize,
    /// The held-out patients that there were to sample from.
    pub available_patients: usize,
    /// Whether patients were left out, held-out or training ones, to keep to `most_rows`.
    #[serde(default)]
    pub sampled: bool,
    /// Why there is no factor model, if so.
    #[serde(default)]
    pub no_model: Option<Absence>,
    /// The predictive check at each step with enough patients.
    pub steps: Vec<StepCheck>,
    /// The predictive check over those steps. Null if there are none.
    pub predictive: Option<Predictive>,
    /// Dependence between treatments.
    pub dependence: Dependence,
    /// The log-loss on held-out patients less that on training patients. Null without training patients.
    pub overfitting: Option<Gain>,
    /// What the substitute saves, over all treatments.
    pub substitute: Option<Gain>,
    /// Each treatment's checks. Empty without a factor model.
    pub treatments: Vec<TreatmentCheck>,
}
