//! The report of a fit: the verdict first, then the evidence.

mod checks;
mod cohort;
mod forecasts;
mod methods;
mod weights;

pub use forecasts::model_name;

use super::toolkit::format::count;
use super::toolkit::{Page, Section};
use crate::model::Model;
use crate::panel::{Step, Summary, describe_seconds};

/// A fitted model's `report.html`. `cohort` describes the panel that it was fitted to, and `graph` is the screen's
/// section. The page holds no patient's rows or id.
pub fn fit_page(model: &Model, cohort: &Summary, graph: Option<Section>) -> String {
    let Model { checks, metrics, .. } = model;
    let treatments = cohort.treatments.len();
    let subtitle = format!(
        "{} patients, {} rows, {treatments} treatment{}",
        count(cohort.patients),
        count(cohort.rows),
        if treatments == 1 { "" } else { "s" }
    );
    let notes = [&metrics.warnings[..], &metrics.notes].concat();
    let sections = [
        Some(checks::verdict(checks, &notes)),
        Some(cohort::section(cohort)),
        graph,
        checks::section(checks, cohort),
        metrics.weights.as_ref().map(weights::section),
        forecasts::errors(&metrics.errors, cohort),
        forecasts::coefficients(&metrics.coefficients, cohort, checks),
        forecasts::training(&metrics.curves),
        Some(methods::section(model, cohort)),
        cohort::appendix(cohort),
    ];
    let mut page = Page::new("Model report", subtitle);
    for section in sections.into_iter().flatten() {
        page.push(section);
    }
    page.render()
}

/// The length of a step, such as `6 h`, if it is known in real time.
pub(super) fn step_length(step: Option<Step>, step_seconds: Option<f64>) -> Option<String> {
    match step {
        Some(Step::Seconds(seconds)) => Some(describe_seconds(seconds)),
        _ => step_seconds.map(describe_seconds),
    }
}

/// An axis label such as `steps of 6 h after the origin`.
fn steps_label(cohort: &Summary, since: &str) -> String {
    match step_length(cohort.step, cohort.step_seconds) {
        Some(length) => format!("steps of {length} {since}"),
        None => format!("steps {since}"),
    }
}

/// `a`, `a and b`, `a, b and c`.
fn listed(names: impl IntoIterator<Item = impl ToString>) -> String {
    match names.into_iter().map(|name| name.to_string()).collect::<Vec<_>>().as_slice() {
        [earlier @ .., last] if !earlier.is_empty() => format!("{} and {last}", earlier.join(", ")),
        names => names.concat(),
    }
}

fn unit_of<'a>(cohort: &'a Summary, column: &str) -> Option<&'a str> {
    cohort.columns.iter().find(|summary| summary.name == column)?.unit.as_deref()
}
