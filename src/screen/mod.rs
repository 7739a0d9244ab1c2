//! The temporal structure of a panel: which series helps to predict which, and after how long.
//!
//! Two methods find the edges. `attention` is TCDF (Nauta, Bucur and Seifert 2019). `regression`, the default, keeps
//! its additive form, and replaces its attention cut and single shuffle by conditional tests.

mod attention;
mod features;
mod graph;
mod regression;
mod roles;
mod series;
mod settings;
#[cfg(test)]
mod tests;
mod timeline;
mod truth;

pub use graph::{Edge, HiddenCause, HiddenCauseSign, Node, Screen};
pub use roles::{Covariate, CovariateRole};
pub use series::SeriesRole;
pub use settings::{AttentionSettings, Method, ScreenSettings};
pub use truth::{Accuracy, Score, TrueGraph};

use crate::error::{Error, Result};
use crate::panel::Panel;
use crate::progress::Progress;
use series::Series;
use timeline::Timeline;

/// The most series that can be screened: the work grows with their square.
const MOST_SERIES: usize = 500;

/// Screens some units of a panel. Past `settings.max_rows`, it takes a random sample of their patients.
pub fn panel(
    panel: &Panel,
    units: &[u32],
    settings: &ScreenSettings,
    seed: u64,
    progress: &dyn Progress,
) -> Result<Screen> {
    settings.check()?;
    let series = Series::all(panel);
    if series.len() > MOST_SERIES {
        return Err(Error::Data(format!("{} series is past the screen's limit of {MOST_SERIES}", series.len())));
    }
    let timeline = Timeline::new(panel.units(), units, settings, series.len(), seed);
    let findings = match settings.method {
        Method::Regression => regression::run(&series, &timeline, settings, seed, progress)?,
        Method::Attention => attention::run(&series, &timeline, settings, seed, progress)?,
    };
    Ok(Screen::new(panel, &series, &timeline, settings, findings))
}
