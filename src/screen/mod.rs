//! The temporal structure of a panel: which series helps to predict which, and after how long.
//!
//! Two methods find the edges. `attention` is TCDF (Nauta, Bucur and Seifert 2019). `regression`, the default, keeps
//! its additive form, and replaces its attention cut and single shuffle by conditional tests.

mod attention;
mod discovery;
mod features;
mod graph;
mod products;
mod regression;
mod roles;
mod sample;
mod series;
mod settings;
mod timeline;
mod truth;

pub use features::SkipReason;
pub use graph::{Accuracy, Edge, HiddenCause, HiddenCauseSign, Node, Score, Screen};
pub use roles::{Covariate, CovariateRole};
pub use series::SeriesRole;
pub use settings::{AttentionSettings, Method, ScreenSettings};
pub use truth::TrueGraph;

use crate::error::Result;
use crate::panel::Panel;
use crate::progress::Progress;
use sample::ScreenSample;

/// Screens some units of a panel. Past `settings.max_rows`, it takes a random sample of their patients.
pub fn panel(
    panel: &Panel,
    units: &[u32],
    settings: &ScreenSettings,
    seed: u64,
    progress: &dyn Progress,
) -> Result<Screen> {
    settings.check()?;
    let sample = ScreenSample::new(panel, units, settings, seed, progress)?;
    let discovery = match settings.method {
        Method::Regression => regression::run(&sample)?,
        Method::Attention => attention::run(&sample)?,
    };
    Ok(Screen::new(&sample, discovery))
}
