//! The factor model that infers substitute confounders, and its checks.

mod ablation;
mod absence;
pub mod checks;
mod heads;
mod network;
mod settings;

pub use ablation::{Ablation, AblationVariant, VariantResult};
pub use absence::Absence;
pub use network::{FactorModel, Inference};
pub use settings::{FactorSettings, Memory};
