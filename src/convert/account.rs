//! The record that a conversion keeps as it goes: its filters and its warnings.

use itertools::Itertools;

use super::{CohortFilter, CohortStep, ConvertSettings, ConvertWarning};
use crate::error::{Error, Result};
use crate::progress::Progress;

/// The sentences that a panel stores and that warnings give. `report` has them.
pub(crate) trait Wording {
    /// What follows "the stay".
    fn filter(&self, filter: &CohortFilter) -> String;
    fn warning(&self, warning: &ConvertWarning) -> String;
    /// The filters that use facts from after time zero.
    fn later_filters(&self, cohort: &[CohortStep]) -> Vec<String>;
    /// How the panel was made.
    fn provenance(&self, source: &str, settings: &ConvertSettings, cohort: &[CohortStep]) -> Vec<String>;
}

pub(super) struct Account<'a> {
    pub wording: &'a dyn Wording,
    pub progress: &'a dyn Progress,
    pub cohort: Vec<CohortStep>,
    pub warnings: Vec<ConvertWarning>,
}

impl Account<'_> {
    pub fn warn(&mut self, warning: ConvertWarning) {
        if !self.warnings.contains(&warning) {
            self.progress.warn(&self.wording.warning(&warning));
            self.warnings.push(warning);
        }
    }

    /// Notes that `left` stays have passed a filter.
    pub fn record(&mut self, kind: CohortFilter, left: usize, later_facts: bool) -> Result<()> {
        let removed = self.cohort.last().map_or(0, |last| last.left - left);
        self.cohort.push(CohortStep { filter: self.wording.filter(&kind), kind, removed, left, later_facts });
        if left > 0 {
            return Ok(());
        }
        let steps = self.cohort.iter().map(|step| format!("{}: {}", step.filter, step.left)).join("; ");
        Err(Error::data(format!("the cohort is empty, so loosen the last filter. Stays left after each: {steps}")))
    }
}
