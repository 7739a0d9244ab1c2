//! What both methods work with: every series over the units that were sampled, and the settings of the run.

use super::features::SeriesColumns;
use super::series::{PanelSeries, SeriesRole};
use super::settings::ScreenSettings;
use super::timeline::UnitTimeline;
use crate::progress::Progress;

/// A series is known by its index in `series` and `features`.
pub(super) struct ScreenSample<'a> {
    pub series: Vec<PanelSeries<'a>>,
    pub features: Vec<SeriesColumns>,
    pub timeline: UnitTimeline,
    pub settings: &'a ScreenSettings,
    pub seed: u64,
    pub progress: &'a dyn Progress,
}

impl ScreenSample<'_> {
    pub fn all(&self) -> std::ops::Range<usize> {
        0..self.series.len()
    }

    pub fn name(&self, index: usize) -> String {
        self.series[index].name().to_owned()
    }

    pub fn role(&self, index: usize) -> SeriesRole {
        self.series[index].role
    }

    /// Whether a series may explain others.
    pub fn is_cause(&self, index: usize) -> bool {
        self.series[index].is_cause && self.features[index].is_usable()
    }

    /// The series to explain.
    pub fn effects(&self) -> Vec<usize> {
        self.all().filter(|&index| self.features[index].is_usable() && self.role(index) != SeriesRole::Static).collect()
    }

    /// How often a series was measured. A static counts once in a unit.
    pub fn measurements(&self, index: usize) -> usize {
        let SeriesColumns { known, count, .. } = &self.features[index];
        if self.role(index) != SeriesRole::Static {
            return *count;
        }
        self.timeline.spans.iter().filter(|unit| known.values()[unit.positions.clone()].contains(&1.0)).count()
    }
}
