//! What a reader must know about a result, as data. `report` puts it into words.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Something that the reader of a result should know.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Caveat {
    /// What it is. In JSON, a `code` and that code's fields.
    #[serde(flatten)]
    pub concern: Concern,
    /// True for a reason to doubt the result, and false for a convention that applies to it.
    pub is_warning: bool,
    /// In words, which may change between releases.
    pub text: String,
}

/// The kinds of caveat. None names a unit, so all may be published.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "code", rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's description names its fields")]
pub enum Concern {
    /// The panel has no covariates or statics.
    NoCovariates,
    /// A binary outcome is 1 only in last rows, as an event is.
    OutcomeEndsFollowUp { outcome: String },
    /// A column lies from `low` to `high`, but for `apart` values far above or below.
    TwoScales { column: String, low: f32, high: f32, apart: usize, is_above: bool },
    /// These columns have values, gaps or categories that training did not show.
    UnfamiliarValues { columns: Vec<String> },
    /// The checks of the factor model found a fault.
    FactorModel { finding: String },
    /// A warning from a model that was stored without codes.
    Recorded { warning: String },

    /// Too few units have outcomes after `asked` steps, so the model's horizon is shorter.
    ShortTraining { asked: usize, horizon: usize },
    /// There are as many substitutes as treatments, or more.
    TooManySubstitutes { substitutes: usize, treatments: usize },
    /// The screen could not be run.
    NoScreen { cause: String },
    /// These columns, if any, were pruned.
    Pruned { columns: Vec<String> },
    /// After weighting, a treatment's rows still differ in an input by `difference` standard deviations.
    Unbalanced { treatment: String, input: String, difference: f64 },
    /// At a step, the effective sample is only a `share` of an outcome's origins.
    ThinWeights { outcome: String, step: usize, share: f64 },

    /// A forecast keeps these treatments as they were, since a plan leaves them out.
    TreatmentsKept { treatments: Vec<String> },
    /// The forecast of an event is its risk by the step.
    EventsAreRisks,
    /// A forecast's interval is for the outcome.
    PredictionIntervals,
    /// A forecast's effect has no interval.
    NoEffectInterval,
    /// Origins were skipped, because their unit is too short.
    OriginsSkipped { origins: usize },
    /// An outcome's intervals were calibrated on few patients.
    FewCalibrationPatients { outcome: String, patients: usize },
    /// Of all `plans`, `seldom` begin with treatments whose probability is below `limit`.
    SeldomGiven { seldom: usize, plans: usize, limit: f64 },
    /// Some `forecasts` of an outcome lie outside the rows `first` to `last`, after which training saw it.
    BeyondTraining { outcome: String, first: u32, last: u32, forecasts: usize },
    /// A plan stops a treatment that no training patient stopped.
    UnseenStop { treatment: String },
    /// A plan starts a treatment after the first row, which no training patient did.
    UnseenLateStart { treatment: String },

    /// No unit has `asked` steps from its origin on, so the horizon is shorter.
    HorizonCut { asked: usize, horizon: usize },
    /// An outcome is never measured at the chosen steps.
    NeverMeasured { outcome: String },
    /// The follow-up after the competing event is too short for an outcome from this step on.
    ShortFollowUp { outcome: String, step: usize },
    /// The cohort was cut on these facts from after time zero.
    LaterFilters { filters: Vec<String> },
    /// There are too few patients for clinical conclusions.
    SmallCohort { patients: usize },
    /// The columns whose history is adjusted for.
    AdjustedFor { columns: Vec<String> },
    /// Where a plan leaves these treatments out, the clinicians decide.
    LeftToClinicians { treatments: Vec<String> },
    /// These treatments are taken as not given before a unit's first row.
    OffBeforeFirstRow { treatments: Vec<String> },
    /// Some units start too late for the panel to follow them to the horizon.
    LateOrigins { units: usize },
    /// These outcomes are not measured after this step.
    EarlyEnd { outcomes: Vec<String>, step: usize },
    /// Whether an outcome is taken to be measured before a step's events, or after them.
    OrderInStep { outcome: String, is_before_events: bool },
    /// A contrast among those present compares different patients.
    AmongPresent,
    /// The weights are capped at this quantile.
    WeightsCapped { level: f64 },
    /// The estimates assume that there is no hidden confounding.
    NoHiddenConfounding,

    /// A negative control seems to affect these outcomes.
    ControlShowsBias { outcomes: Vec<String> },
    /// Too few treatments load on the hidden factor to test the correction.
    CorrectionUntested,
    /// The correction of these outcomes is not sound.
    CorrectionFailed { outcomes: Vec<String>, status: CorrectionStatus },
    /// Negative controls need more patients.
    TooFewForControls { needed: usize },
    /// Negative controls do not correct the effects of plans.
    PlansNotCorrected,
    /// An outcome's mean among those present cannot be corrected.
    PresentNotCorrected { outcome: String },
    /// The primary next-step differences in these outcomes are the corrected ones.
    CorrectionIsPrimary { outcomes: Vec<String> },
    /// For these outcomes they are not, although that was asked for.
    CorrectionNotPrimary { outcomes: Vec<String> },
    /// Treatment seems to affect a negative outcome.
    NegativeOutcomeAffected { outcome: String },
    /// A negative outcome varies in too few patients to be tested.
    NegativeOutcomeUntested { outcome: String },
}

/// How a negative-control correction went. Only the first two give entries in `estimates`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum CorrectionStatus {
    /// No check failed.
    Corrected,
    /// The treatments show no dependence, so the corrected effects are the adjusted ones.
    NothingToCorrect,
    /// No correction: the factor's direction is unknown.
    TooFewTreatments,
    /// No correction: the controls barely load on the factor.
    WeakControl,
    /// No correction: a control shows bias, but the treatments show no dependence to correct it by.
    UnexplainedBias,
    /// Not to be trusted: one factor is not enough.
    SeveralFactors,
    /// Not to be trusted: the controls give different strengths.
    ControlsDisagree,
    /// Not to be trusted: a control's apparent effect is more than the factor could give.
    ControlHasEffect,
}

impl CorrectionStatus {
    /// Whether the corrected effects are fit to stand among the estimates.
    pub fn is_sound(self) -> bool {
        matches!(self, Self::Corrected | Self::NothingToCorrect)
    }
}

/// Not yet worded.
impl From<Concern> for Caveat {
    fn from(concern: Concern) -> Self {
        Self { concern, is_warning: false, text: String::new() }
    }
}
