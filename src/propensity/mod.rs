//! Treatment, censoring and measurement models, and the weights that follow from them.

mod adjustment;
mod decisions;
mod diagnostics;
mod history;
mod learner;
mod logistic;
mod logits;
mod network;
mod ridge;
mod weights;

pub use adjustment::Adjustment;
pub use decisions::Decisions;
pub use diagnostics::{Balance, EXTREME_PROPENSITY, TreatmentDiagnostics, WeightDiagnostics, WeightSummary};
pub use history::{History, Lag, Terms, put};
pub use learner::{Learner, Lesson, fit_linear};
pub use logistic::LogisticPropensity;
pub use logits::Logits;
pub use network::PropensityNetwork;
pub use ridge::{FoldSums, FoldTable, Ridge, Shrink};
pub use weights::{Ratios, StepWeights, WeightSettings};
