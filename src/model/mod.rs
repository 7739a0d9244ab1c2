//! The fitted whole: saved, loaded, and asked about panels.

mod augment;
mod fitted;
mod format;
mod manifest;
mod metrics;
mod plans_file;
mod predict;
mod predictions;
mod questions;
mod settings;
mod store;
mod tally;

pub use fitted::{Learned, Model};
pub use manifest::{FORMAT_VERSION, Manifest};
pub use metrics::{Metrics, SplitSize};
pub use predict::PredictSettings;
pub use predictions::PredictionRow;
pub use questions::Origin;
pub use settings::{FitSettings, Preset};
pub use tally::{PlanMean, PredictSummary};
