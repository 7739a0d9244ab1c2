//! What the estimators report.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::decisions::Adjustment;

/// How a population mean is estimated.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum EffectEstimator {
    /// The plan's followers as they are.
    Crude,
    /// The followers, weighted by inverse probabilities.
    Weighted,
    /// Iterated regressions.
    GComputation,
    /// Cross-fitted longitudinal targeted maximum likelihood, which is doubly robust.
    Tmle,
    /// The regression of the outcome's cross-fitted residual on the treatments', for a negative-control correction.
    Residual,
}

/// What an estimate is of.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Measure {
    /// The mean, or the risk, under the plan.
    Mean,
    /// That minus the reference's.
    Difference,
    /// That over the reference's.
    Ratio,
}

/// One quantity by one estimator.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Estimate {
    /// The outcome or event.
    pub outcome: String,
    /// The plan's name.
    pub plan: String,
    /// The plan that it is compared with; none for a mean.
    pub reference: Option<String>,
    /// The number of planned steps before the outcome.
    pub step: usize,
    /// What is estimated.
    pub measure: Measure,
    /// How.
    pub estimator: EffectEstimator,
    /// What it is adjusted for.
    pub adjustment: Adjustment,
    /// In the outcome's units.
    pub estimate: f64,
    /// The lower end of the 95% confidence interval; none if there are too few patients to give one.
    pub lower: Option<f64>,
    /// Its upper end.
    pub upper: Option<f64>,
    /// Clustered by patient; of the logarithm, for a ratio.
    pub standard_error: Option<f64>,
    /// Whether this is the estimate to report. A quantity that the data cannot support has none.
    pub primary: bool,
}

/// An estimate with its 95% confidence interval, clustered by patient.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Interval {
    /// The estimate.
    pub estimate: f64,
    /// The lower end.
    pub lower: f64,
    /// The upper end.
    pub upper: f64,
    /// The standard error.
    pub standard_error: f64,
}

/// How well the data cover a plan at a step.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Support {
    /// The plan's name.
    pub plan: String,
    /// The step, from 1.
    pub step: usize,
    /// Origins still under observation whose treatment agreed with the plan in every step so far.
    pub followers: usize,
    /// The patients behind those origins.
    pub patients: usize,
    /// Kish's effective number of patients, counting those who left by an event while they followed the plan.
    pub effective_sample_size: f64,
    /// The largest weight, where the mean over all origins is 1.
    pub largest_weight: f64,
    /// The mean of the treatment weights before they are scaled: near 1 if the followers stand for everyone.
    pub mean_weight: f64,
    /// The share of the population that by this step has had next to no chance of following the plan.
    pub unsupported_share: f64,
    /// Per outcome, the share of the followers with a measurement after this step.
    pub measured: std::collections::BTreeMap<String, f64>,
}

/// A mean that has no primary estimate. Contrasts with it have none either.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Withheld {
    /// The outcome or event.
    pub outcome: String,
    /// The plan's name.
    pub plan: String,
    /// The step, from 1.
    pub step: usize,
    /// Why the data cannot support it: in JSON, a `code` and that code's fields.
    #[serde(flatten)]
    pub objection: Objection,
    /// The same in words.
    pub reason: String,
}

/// Why a mean has no primary estimate.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "code", rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's description names its fields")]
pub enum Objection {
    /// Nobody followed the plan that far and had the outcome recorded.
    NoFollowers,
    /// Its weighted followers count as fewer `patients` than are `needed`.
    FewPatients { patients: f64, needed: f64 },
    /// A `share` of the population had next to no chance of following it under observation.
    Unsupported { share: f64 },
    /// Its weighted followers stand for only a `share` of the population.
    Unrepresented { share: f64 },
    /// A `share` of the population had next to no chance of a measurement.
    Unmeasured { share: f64 },
    /// Of its followers, too few patients are `with` or `without` the outcome.
    FewEvents { with: usize, without: usize, needed: usize },
    /// The outcome is the same for all its followers.
    NoVariation,
}

/// The results for one set of origins.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Findings {
    /// The number of origins.
    pub origins: usize,
    /// The patients behind them.
    pub patients: usize,
    /// Every estimator's means, differences and ratios.
    pub estimates: Vec<Estimate>,
    /// By plan and step.
    pub support: Vec<Support>,
    /// The means without a primary estimate.
    pub withheld: Vec<Withheld>,
}

/// The results for some of the origins.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Subgroup {
    /// Such as `sex=F` or `starting vasopressor`.
    pub name: String,
    /// Its results.
    #[serde(flatten)]
    pub findings: Findings,
}

/// The regressions' picture of the natural course, against the data. Disagreement shows a wrong outcome model.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct NaturalCourse {
    /// The outcome or event.
    pub outcome: String,
    /// The step, from 1.
    pub step: usize,
    /// The mean as observed.
    pub observed: f64,
    /// The same, weighted for drop-out and selective measurement.
    pub weighted: f64,
    /// The mean by g-computation.
    pub modelled: f64,
    /// Whether the last two are within three standard errors, or differ by a trifle.
    pub agrees: bool,
}

/// An estimate at an outcome's last step with the weights capped.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Truncated {
    /// The quantile at which the weights are capped; 1 for no cap.
    pub level: f64,
    /// The estimate.
    #[serde(flatten)]
    pub estimate: Estimate,
}

/// How one nuisance model was fitted.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ModelSummary {
    /// What it predicts.
    pub target: String,
    /// What it is adjusted for.
    pub adjustment: Adjustment,
    /// The rows that it learned from.
    pub rows: usize,
    /// The learner that was given, or that cross-validation chose.
    pub learner: String,
}

impl Findings {
    /// The primary estimate of a quantity, if the data support one.
    pub fn primary(&self, outcome: &str, plan: &str, step: usize, measure: Measure) -> Option<&Estimate> {
        self.of(outcome, plan, measure).find(|estimate| estimate.primary && estimate.step == step)
    }

    /// Whether a plan is compared on these origins.
    pub(crate) fn has_plan(&self, plan: &str) -> bool {
        self.support.iter().any(|entry| entry.plan == plan)
    }

    /// Every estimate of a measure of an outcome under a plan.
    pub fn of<'a>(&'a self, outcome: &str, plan: &str, measure: Measure) -> impl Iterator<Item = &'a Estimate> {
        self.estimates
            .iter()
            .filter(move |entry| entry.measure == measure && entry.outcome == outcome && entry.plan == plan)
    }
}
