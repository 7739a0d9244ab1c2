//! Each command as one call: it runs the stages in order and writes their outputs.

mod fit;
mod inspect;
mod predict;
mod simulate;
mod tune;

pub use fit::{fit, fit_file};
pub use inspect::inspect;
pub use predict::{AugmentSummary, augment_file, predict_file};
pub use simulate::simulate;
pub use tune::{Trial, Tuning, tune};
