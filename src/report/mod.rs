//! Every sentence, page and plot, made from result types. Nothing here computes a result.

mod ablation;
mod caveats;
mod checks;
mod cohort;
mod convert;
mod demo;
mod effect;
mod fit;
mod predict;
mod screen;
mod simulate;
pub mod toolkit;

pub use ablation::ablation_page;
pub use caveats::{Sentences, word_caveats, word_unfamiliar};
pub use checks::word_checks;
pub use convert::ConvertWording;
pub use demo::{Demo, DemoRow};
pub use effect::word_effects;
pub use predict::{ForecastPoint, UnitForecasts, forecast_page, forecast_picture};
pub use screen::word_screen;
