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

use rayon::prelude::*;

use crate::error::{Error, Result};
use crate::panel::Panel;
use crate::progress::Progress;
use features::SeriesColumns;
use sample::ScreenSample;
use series::PanelSeries;
use timeline::UnitTimeline;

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
    let series = PanelSeries::all(panel);
    if series.len() > MOST_SERIES {
        return Err(Error::data(format!("{} series is past the screen's limit of {MOST_SERIES}", series.len())));
    }
    let timeline = UnitTimeline::new(&panel.units, units, settings, series.len(), seed);
    let encode = |series| progress.check().map(|()| SeriesColumns::new(series, &timeline, settings.method));
    let features = series.par_iter().map(encode).collect::<Result<_>>()?;
    let sample = ScreenSample { series, features, timeline, settings, seed, progress };
    let discovery = match settings.method {
        Method::Regression => regression::run(&sample)?,
        Method::Attention => attention::run(&sample)?,
    };
    Ok(Screen::new(&sample, discovery))
}
