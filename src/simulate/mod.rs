//! Simulated cohorts, with the true answers to the questions that the estimators are asked.

mod autoregressive;
mod cohort;
mod counterfactuals;
mod icu;
mod linear;
mod mechanism;
mod settings;
mod truth;
mod tumour;
mod unit;

pub use cohort::{Simulation, simulate};
pub use settings::{AutoregressiveSettings, IcuSettings, LinearSettings, SimulateSettings, Simulator, TumourSettings};
pub use truth::{TrueEffect, TrueMean, Truth};
