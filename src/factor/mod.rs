//! The factor model that infers substitute confounders, and its checks.

pub mod checks;
mod network;
mod settings;

pub use network::{FactorModel, Inference};
pub use settings::{FactorSettings, Memory};
