//! What `effect` reports.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::EffectSettings;
use super::sensitivity::Sensitivity;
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
    /// Why the data cannot support it.
    pub reason: String,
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

/// The kind of an outcome.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OutcomeKind {
    /// A measurement.
    Continuous,
    /// A measurement of 0 or 1.
    Binary,
    /// An event, whose mean is its risk by the step.
    Event,
}

/// An outcome or event, and what its mean is.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Estimand {
    /// Its name in the estimates.
    pub outcome: String,
    /// Its kind.
    pub kind: OutcomeKind,
    /// Its unit of measurement, where known.
    pub unit: Option<String>,
    /// The target in words.
    pub description: String,
    /// The steps at which it is estimated.
    pub steps: Vec<usize>,
}

/// A plan, spelled out.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PlanSummary {
    /// Its name in the estimates.
    pub name: String,
    /// The plan in words.
    pub description: String,
    /// The plan that it is compared with; none for a reference.
    pub reference: Option<String>,
}

/// One line of the flow from the panel to the origins.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FlowStep {
    /// What is asked, on top of the lines before.
    pub criterion: String,
    /// The units that remain.
    pub units: usize,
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

/// The contents of `effects.json`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Effects {
    /// The question in words.
    pub question: String,
    /// What the user must know before reading the estimates.
    pub warnings: Vec<String>,
    /// Conventions that apply to this run.
    pub notes: Vec<String>,
    /// The plans.
    pub plans: Vec<PlanSummary>,
    /// The outcomes and events.
    pub estimands: Vec<Estimand>,
    /// The number of steps.
    pub horizon: usize,
    /// The length of a step in seconds, where known.
    pub step_seconds: Option<f64>,
    /// How many units each criterion left.
    pub flow: Vec<FlowStep>,
    /// The adjustment of the doubly robust estimates that are primary.
    pub adjustment: Adjustment,
    /// The results for all origins.
    #[serde(flatten)]
    pub findings: Findings,
    /// The results by subgroup.
    pub subgroups: Vec<Subgroup>,
    /// The check of the outcome models.
    pub natural_course: Vec<NaturalCourse>,
    /// How the estimates move as the weights are capped.
    pub truncation: Vec<Truncated>,
    /// The nuisance models.
    pub models: Vec<ModelSummary>,
    /// The analysis of hidden confounding, unless it was skipped.
    pub sensitivity: Option<Sensitivity>,
    /// The settings of the run.
    pub settings: EffectSettings,
}

impl Findings {
    /// The primary estimate of a quantity, if the data support one.
    pub fn primary(&self, outcome: &str, plan: &str, step: usize, measure: Measure) -> Option<&Estimate> {
        self.of(outcome, plan, measure).find(|estimate| estimate.primary && estimate.step == step)
    }

    /// Whether a plan is compared on these origins.
    pub(crate) fn has_plan(&self, plan: &str) -> bool {
        self.support.iter().any(|own| own.plan == plan)
    }

    /// Every estimate of a measure of an outcome under a plan.
    pub fn of<'a>(&'a self, outcome: &str, plan: &str, measure: Measure) -> impl Iterator<Item = &'a Estimate> {
        self.estimates.iter().filter(move |own| own.measure == measure && own.outcome == outcome && own.plan == plan)
    }
}

impl Estimate {
    /// The estimator and its adjustment, for people.
    pub fn method(&self) -> String {
        let estimator = match self.estimator {
            EffectEstimator::Crude => "crude",
            EffectEstimator::Weighted => "weighted",
            EffectEstimator::GComputation => "g-computation",
            EffectEstimator::Tmle => "TMLE",
            EffectEstimator::Residual => "residual regression",
        };
        match self.adjustment {
            Adjustment::None | Adjustment::Observed => estimator.into(),
            Adjustment::Substitute => format!("{estimator} with substitutes"),
            Adjustment::NegativeControl => "corrected by a negative control".into(),
        }
    }
}

impl Effects {
    /// "step 28 (7 days)".
    pub(crate) fn step_in_words(&self, step: usize) -> String {
        super::wording::step(step, self.step_seconds)
    }

    /// "7 days", if the length of a step is known.
    pub(crate) fn duration(&self, steps: usize) -> Option<String> {
        super::wording::duration(steps, self.step_seconds)
    }
}
