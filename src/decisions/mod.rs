//! The decisions of a step: who is at risk of each, its probability, and the weights and balance that follow.

mod adjustment;
mod balance;
mod diagnostics;
mod features;
mod logistic;
mod logits;
mod modelled;
mod network;
mod propensity;
mod step;
mod weights;

pub use adjustment::Adjustment;
pub use balance::Balance;
pub use diagnostics::{EXTREME_PROPENSITY, TreatmentDiagnostics, WeightDiagnostics, WeightSummary};
pub use features::regression_features;
pub use logistic::LogisticPropensity;
pub use logits::Logits;
pub use modelled::Decisions;
pub use network::PropensityNetwork;
pub use propensity::PropensityModel;
pub use step::{Decision, Fate, RiskSets, Stage, StepOrder, is_recorded_before};
pub use weights::{Ratios, StabilisedWeights, WeightSettings};
