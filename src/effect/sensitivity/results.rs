//! What the sensitivity analysis reports.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::caveat::CorrectionStatus;
pub use crate::effect::estimate::Interval;

/// The analysis of hidden confounding.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Sensitivity {
    /// For each primary difference, how strong a hidden cause must be to cancel it.
    pub robustness: Vec<Robustness>,
    /// The hidden factor that the treatments still show. Absent with one treatment or too few patients.
    pub leftover: Option<Leftover>,
    /// The tests on outcomes that no treatment can affect.
    pub negative_outcomes: Vec<NegativeOutcome>,
}

/// The strength of a hidden cause at which an effect is gone.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Threshold {
    /// The strength that moves the estimate to no effect. Absent if it is beyond the largest Γ tried.
    pub estimate: Option<f64>,
    /// The strength that moves its interval to include no effect. Absent likewise, or if there is no interval.
    pub interval: Option<f64>,
}

/// How strong a hidden cause must be to cancel one doubly robust contrast.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Robustness {
    /// The subgroup's name; absent for all origins.
    pub subgroup: Option<String>,
    /// The outcome or event.
    pub outcome: String,
    /// The plan's name.
    pub plan: String,
    /// The plan that it is compared with.
    pub reference: String,
    /// The step, from 1.
    pub step: usize,
    /// The difference that is to be cancelled.
    pub difference: f64,
    /// For a risk: the risk ratio that a hidden cause needs with both the treatment and the outcome.
    pub e_value: Option<Threshold>,
    /// For the next-step effect of one treatment.
    pub variance_share: Option<VarianceShare>,
    /// For plans: the factor by which a hidden cause must change each step's odds of following them.
    pub gamma: Option<Threshold>,
    /// For plans: the bounds at each Γ.
    pub gamma_bounds: Vec<GammaBound>,
    /// The strongest measured covariate, for comparison.
    pub benchmark: Option<Benchmark>,
}

/// Strengths as shares of the residual variance of both the treatment and the outcome (Cinelli and Hazlett 2020).
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct VarianceShare {
    /// The share that a hidden cause must explain: the robustness value.
    #[serde(flatten)]
    pub needed: Threshold,
    /// The most bias that a hidden cause as strong as the benchmark can give, in the outcome's units.
    pub benchmark_bias: Option<f64>,
    /// The share that gives that bias.
    pub benchmark_share: Option<f64>,
}

/// The range of a difference if each step's odds of following a plan may be off by a factor Γ (Tan 2006).
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct GammaBound {
    /// The factor.
    pub gamma: f64,
    /// The least difference.
    pub low: f64,
    /// The greatest.
    pub high: f64,
    /// `low`, moved on by the estimate's own sampling error.
    pub lower: Option<f64>,
    /// `high`, likewise.
    pub upper: Option<f64>,
}

/// The measured covariate that confounds a treatment and the next outcome most.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Benchmark {
    /// Its column.
    pub covariate: String,
    /// The treatment.
    pub treatment: String,
    /// Its partial R² with the treatment.
    pub treatment_share: f64,
    /// Its partial R² with the next outcome.
    pub outcome_share: f64,
    /// The factor, at least 1, by which one standard deviation or a category of it changes the odds of treatment.
    pub odds_ratio: f64,
}

/// What the dependence between the treatments shows.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Factors {
    /// No dependence is detectable.
    NoDependence,
    /// Too few treatments depend on each other to give a factor's direction.
    TooFewTreatments,
    /// One factor fits, but it could not have failed to.
    OneUntested,
    /// One factor fits, and the fit was tested.
    One,
    /// One factor is not enough.
    Several,
}

/// The hidden factor that is left after adjustment.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Leftover {
    /// The finding.
    pub factors: Factors,
    /// The finding in words.
    pub summary: String,
    /// Of the treatments being independent given the history.
    pub dependence_p_value: f64,
    /// Of one factor being enough.
    pub fit_p_value: Option<f64>,
    /// The size of what one factor leaves unexplained, as a share of the dependence.
    pub misfit: Option<f64>,
    /// Each pair of treatments.
    pub pairs: Vec<TreatmentPair>,
    /// Empty unless a factor was fitted.
    pub loadings: Vec<Loading>,
    /// By outcome.
    pub outcomes: Vec<NextStepEffects>,
}

/// The dependence that is left between two treatments.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TreatmentPair {
    /// Their names.
    pub treatments: [String; 2],
    /// The correlation of their residuals.
    pub correlation: f64,
    /// The correlation that the factor implies.
    pub fitted: Option<f64>,
    /// Whether it was named as a prompting pair, and so left out of the fit.
    pub prompts: bool,
    /// Whether one factor is not enough, but would be without this pair.
    pub suspect: bool,
}

/// A treatment's tie to the factor, whose sign is chosen so that it raises treatment on the whole.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Loading {
    /// The treatment.
    pub treatment: String,
    /// The correlation of its residual with the factor.
    pub correlation: Interval,
}

/// The treatments' effects on one next outcome, from the regression of its residual on theirs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct NextStepEffects {
    /// The outcome or event.
    pub outcome: String,
    /// Set where the estimates are among those still present, and so are of another quantity than these effects.
    pub as_if_nobody_left: bool,
    /// By treatment.
    pub effects: Vec<NextStepEffect>,
    /// Present if negative controls were named.
    pub correction: Option<Correction>,
}

/// The direction of a bias.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Bias {
    /// The estimate is too high.
    Upward,
    /// The estimate is too low.
    Downward,
}

/// One treatment's effect on one next outcome.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct NextStepEffect {
    /// The treatment.
    pub treatment: String,
    /// Adjusted for the history and the other treatments.
    pub adjusted: Interval,
    /// Its bias if the factor raises the outcome; the opposite if it lowers it. Absent if not detectable.
    pub bias_if_factor_raises_outcome: Option<Bias>,
    /// The share of the outcome's residual variance at which the factor cancels it. Absent if none does.
    pub tipping_share: Option<f64>,
    /// Its range at each strength of the factor.
    pub bounds: Vec<ShareBound>,
    /// Corrected by the negative controls. Absent for a control, and if no correction is possible.
    pub corrected: Option<Interval>,
}

/// The range of an effect if the factor explains at most a share of the outcome's residual variance.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ShareBound {
    /// The factor's partial R² with the outcome, given the history and the treatments.
    pub share: f64,
    /// The least effect.
    pub low: f64,
    /// The greatest.
    pub high: f64,
    /// The lower end of the 95% interval of `low`.
    pub lower: f64,
    /// The upper end of that of `high`.
    pub upper: f64,
}

/// The negative-control correction of one outcome.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Correction {
    /// How it went.
    pub status: CorrectionStatus,
    /// Each control's uncorrected effect.
    pub controls: Vec<Control>,
    /// Of the controls giving the same strength.
    pub agreement_p_value: Option<f64>,
    /// The share of the outcome's residual variance that the factor explains, by the controls.
    pub share: Option<f64>,
    /// Whether the factor raises the outcome, by the controls.
    pub factor_raises_outcome: Option<bool>,
}

/// A treatment that is known to have no effect.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Control {
    /// The treatment.
    pub treatment: String,
    /// Its apparent effect, which is all bias.
    pub uncorrected: Interval,
    /// Of there being no bias.
    pub p_value: f64,
    /// Whether it loads on the factor enough to calibrate it.
    pub calibrates: bool,
}

/// A test for bias on an outcome that no treatment can affect.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct NegativeOutcome {
    /// The treatments' apparent effects on it.
    #[serde(flatten)]
    pub apparent: NextStepEffects,
    /// Of all of them being 0, with Bonferroni's correction.
    pub p_value: f64,
    /// Whether that is below 0.05, which shows bias.
    pub flagged: bool,
}

impl NextStepEffects {
    /// The correction, if its effects are fit to stand among the estimates.
    pub fn sound_correction(&self) -> Option<&Correction> {
        self.correction.as_ref().filter(|correction| correction.status.is_sound())
    }
}
