//! The report of a fit: the verdict first, then the evidence.

mod checks;
mod forecasts;
mod methods;
mod weights;

pub use forecasts::model_name;

use super::toolkit::Page;
use super::toolkit::format::{count, plural};
use super::{cohort, screen};
use crate::model::Model;
use crate::panel::Summary;
use crate::progress::Progress;

impl Model {
    /// The model's report, as one offline HTML file that holds no patient's rows or id. `cohort` describes the panel
    /// that it was fitted to, and `progress` spells the settings that the page names.
    pub fn page(&self, cohort: &Summary, progress: &dyn Progress) -> String {
        let Self { checks, metrics, .. } = self;
        let (patients, rows) = (count(cohort.patients), count(cohort.rows));
        let subtitle = format!("{patients} patients, {rows} rows, {}", plural(cohort.treatments.len(), "treatment"));
        let page = &mut Page::new("Model report", subtitle);
        checks::add_verdict(page, checks, &[&metrics.warnings[..], &metrics.notes].concat());
        cohort::add_section(page, cohort);
        if let Some(screen) = &self.screen {
            screen::add_section(page, screen, &metrics.pruned, progress);
        }
        checks::add_figures(page, checks, cohort);
        if let Some(weights) = &metrics.weights {
            weights::add_section(page, weights);
        }
        forecasts::add_errors(page, &metrics.errors, cohort);
        forecasts::add_coefficients(page, &metrics.coefficients, cohort, checks);
        forecasts::add_training(page, &metrics.curves);
        methods::add_section(page, self, cohort);
        cohort::add_appendix(page, cohort);
        page.to_string()
    }
}
