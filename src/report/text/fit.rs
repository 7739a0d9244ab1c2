//! How a fit went.

use std::fmt;

use itertools::Itertools;

use super::{paragraphs, table};
use crate::model::Metrics;
use crate::outcome::HeldOutError;
use crate::report::toolkit::format::{ABSENT, count, number, percent};

/// The splits, the held-out errors and the notes.
impl fmt::Display for Metrics {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let splits =
            self.splits.iter().map(|size| format!("{} {}", count(size.patients), size.split.name())).join(", ");
        paragraphs(f, [format!("Patients: {splits}"), held_out_errors(&self.errors), self.notes.join("\n")])
    }
}

/// A row for each outcome at the first and the last step, and a column for each model.
fn held_out_errors(errors: &[HeldOutError]) -> String {
    let Some(horizon) = errors.iter().map(|error| error.step).max() else { return String::new() };
    let name = |error: &HeldOutError| format!("{} {}", error.estimator.name(), error.adjustment.name());
    let models: Vec<String> = errors.iter().map(name).unique().collect();
    let cells = errors
        .iter()
        .filter(|error| [1, horizon].contains(&error.step))
        .map(|error| (&error.outcome, error.step))
        .unique();
    let rows = cells.map(|(outcome, step)| {
        let by_model: Vec<_> = errors.iter().filter(|error| (&error.outcome, error.step) == (outcome, step)).collect();
        let default = by_model[by_model.len() - 1];
        let mut row = vec![outcome.clone(), step.to_string(), default.last_value_rmse.map_or(ABSENT.into(), number)];
        row.extend(by_model.iter().map(|error| number(error.rmse)));
        row.push(default.coverage.map_or(ABSENT.into(), percent));
        row
    });
    let header =
        [&["outcome", "step", "last value"].map(String::from)[..], &models, &["in 95% interval".into()]].concat();
    format!(
        "Root mean squared error on the test patients (a low error does not show that effects are unbiased):\n{}",
        table(&header, rows)
    )
}
