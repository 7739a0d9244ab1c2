//! The forecasting models' propensities for treatment, drop-out and measurement, and their stabilised weights.

mod adjustment;
mod decisions;
mod diagnostics;
mod history;
mod logistic;
mod logits;
mod network;
mod weights;

pub use adjustment::Adjustment;
pub use decisions::Decisions;
pub use diagnostics::{Balance, EXTREME_PROPENSITY, TreatmentDiagnostics, WeightDiagnostics, WeightSummary};
pub use history::{History, Lag, LongLags, Terms, put};
pub use logistic::LogisticPropensity;
pub use logits::Logits;
pub use network::PropensityNetwork;
pub use weights::{Ratios, StepWeights, WeightSettings};
