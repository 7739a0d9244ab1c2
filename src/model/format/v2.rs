//! `model.json` in format 2, as docs/fit.md describes it. Once released, these types never change.
//!
//! Where a working type has the same fields, serde's `remote` converts it. If that type then changes, this file stops
//! compiling: convert by hand, and leave the layout as it is.
//! The roles, and enums that are only names, are stored as they are: `tests/stored` pins those.

use serde::{Deserialize, Serialize};

use crate::decisions::Adjustment;
use crate::factor::Memory;
use crate::factor::checks::Roster;
use crate::history::{Clock, Source, Statistic};
use crate::panel::{Coding, InputRole, Roles, Splitter, Standardisation, Step, Transform, TreatmentKind};

/// A value, or what is wrong with the stored model.
pub type Checked<T> = Result<T, Box<dyn std::error::Error>>;

#[derive(Serialize, Deserialize)]
pub struct ModelV2 {
    pub encoder: EncoderV2,
    #[serde(with = "RosterV2")]
    pub roster: Roster,
    pub treatments: Vec<TreatmentV2>,
    /// The modelled decisions that follow the treatments.
    pub decisions: Vec<String>,
    pub joint: bool,
    pub last_step: usize,
    pub horizon: usize,
    pub targets: Vec<TargetV2>,
    pub factor: Option<FactorV2>,
    pub outcome_models: Vec<OutcomeModelV2>,
}

#[derive(Serialize, Deserialize)]
pub struct EncoderV2 {
    pub roles: Roles,
    pub step: Option<Step>,
    pub step_seconds: Option<f64>,
    #[serde(with = "SplitterV2")]
    pub splitter: Splitter,
    pub outcome_is_binary: Vec<bool>,
    pub columns: Vec<ColumnV2>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Splitter")]
struct SplitterV2 {
    seed: u64,
    test_below: f64,
    validation_below: f64,
}

#[derive(Serialize, Deserialize)]
pub struct ColumnV2 {
    pub column: String,
    pub role: InputRole,
    #[serde(with = "CodingV2")]
    pub code: Coding,
    pub has_gaps: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Coding", rename_all = "snake_case")]
enum CodingV2 {
    Absent,
    Constant(f64),
    Numeric(#[serde(with = "StandardisationV2")] Standardisation),
    Categorical(Vec<String>),
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Standardisation")]
struct StandardisationV2 {
    #[serde(with = "TransformV2")]
    transform: Transform,
    centre: f64,
    deviation: f64,
    median: f64,
    familiar: [f64; 2],
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Transform", rename_all = "snake_case", tag = "kind")]
enum TransformV2 {
    Identity,
    Log { offset: f64 },
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Roster")]
struct RosterV2 {
    patients: usize,
    sums: Vec<i32>,
}

#[derive(Serialize, Deserialize)]
pub struct TreatmentV2 {
    pub name: String,
    #[serde(with = "TreatmentKindV2")]
    pub kind: TreatmentKind,
    pub never_stops: bool,
    pub starts_late: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "TreatmentKind", rename_all = "snake_case")]
enum TreatmentKindV2 {
    Binary,
}

#[derive(Serialize, Deserialize)]
pub struct TargetV2 {
    pub name: String,
    pub mean: f64,
    pub seen_after: (u32, u32),
    pub baseline: Option<BaselineV2>,
}

#[derive(Serialize, Deserialize)]
pub struct BaselineV2 {
    pub offset: Option<f64>,
    pub mean: f64,
    pub deviation: f64,
    pub non_negative: bool,
    pub ceiling: Option<f64>,
    pub by_step: Vec<Option<BaselineStepV2>>,
}

#[derive(Serialize, Deserialize)]
pub struct BaselineStepV2 {
    pub glm: GlmV2,
    pub spread: f64,
}

#[derive(Serialize, Deserialize)]
pub struct GlmV2 {
    pub intercept: f64,
    pub slopes: Vec<f64>,
    pub ridge: f64,
}

/// One feature of the time, or one statistic of some columns.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FeaturesV2 {
    Time(Clock),
    Series { statistic: Statistic, source: Source, columns: Vec<String> },
}

/// Its sizes are those of its tensors.
#[derive(Serialize, Deserialize)]
pub struct NetworkV2 {
    /// What the names of its tensors begin with.
    pub tensors: String,
    pub lstm: Vec<FeaturesV2>,
    pub heads: Vec<FeaturesV2>,
}

#[derive(Serialize, Deserialize)]
pub struct FactorV2 {
    pub substitutes: u8,
    pub memory: Memory,
    pub dropout: f32,
    pub draws: usize,
    pub seed: u64,
    pub network: NetworkV2,
}

#[derive(Serialize, Deserialize)]
pub struct OutcomeModelV2 {
    pub adjustment: Adjustment,
    pub numerator: PropensityV2,
    pub denominator: PropensityV2,
    pub regression: RegressionV2,
    /// By target, then by step.
    pub margins: Vec<Vec<MarginV2>>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PropensityV2 {
    Logistic { features: Vec<FeaturesV2>, by_decision: Vec<GlmV2> },
    Network(NetworkV2),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RegressionV2 {
    Msm { features: Vec<FeaturesV2>, modifiers: Vec<ModifierV2>, by_target: Vec<MsmTargetV2> },
    Rmsn { members: usize, network: NetworkV2 },
}

#[derive(Serialize, Deserialize)]
pub struct ModifierV2 {
    pub input: String,
    pub mean: f32,
}

#[derive(Serialize, Deserialize)]
pub struct MsmTargetV2 {
    pub interactions: bool,
    pub by_step: Vec<GlmV2>,
}

#[derive(Serialize, Deserialize)]
pub struct MarginV2 {
    pub ends: Option<(f64, f64)>,
    pub patients: usize,
}
