//! Each command as one call: it runs the stages in order and writes their outputs.

mod ablation;
mod check;
mod convert;
mod demo;
mod effect;
mod encode;
mod fit;
mod inspect;
mod paper;
mod plot;
mod predict;
mod screen;
mod simulate;
mod tune;

pub use ablation::ablation;
pub use check::{CheckPatients, check, check_file};
pub use convert::{convert, convert_files};
pub use demo::demo;
pub use effect::{effect, effect_files};
pub use fit::{FitSummary, fit, fit_file};
pub use inspect::inspect_file;
pub use paper::{PaperExperiment, PaperResult, PaperSettings, PaperVariant, paper_experiment};
pub use plot::ForecastPlot;
pub use predict::{AugmentSummary, augment_file, predict_file};
pub use screen::{ScreenRun, screen, screen_file};
pub use simulate::simulate_files;
pub use tune::{Trial, Tuning, tune};
