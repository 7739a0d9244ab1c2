//! How much hidden confounding it would take to cancel an effect, how much is left, and a correction for it.
//!
//! `closed_forms`, `tilt` and `benchmark` judge each primary contrast. `factor` and `correction` read a leftover hidden
//! factor from the dependence between the treatments' residuals.

mod assess;
mod benchmark;
mod closed_forms;
mod corrected;
mod correction;
mod factor;
mod jackknife;
mod residuals;
mod results;
mod tilt;

pub(super) use assess::Assessor;
pub use factor::SIGNIFICANT;
pub use results::*;
