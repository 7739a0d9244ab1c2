//! The factor model that infers substitute confounders, and its checks.

mod ablation;
pub mod checks;
mod heads;
mod network;
mod settings;

pub use ablation::{Ablation, AblationVariant, VariantResult};
pub use network::{FactorModel, Inference};
pub use settings::{FactorSettings, Memory};
