//! What a run of `predict` found.

use std::fmt;

use itertools::Itertools;

use super::{paragraphs, table};
use crate::model::PredictSummary;
use crate::report::toolkit::format::{ABSENT, number};

/// The mean forecasts, and how to read them.
impl fmt::Display for PredictSummary {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        paragraphs(f, [means(self), self.notes.join("\n")])
    }
}

/// Each plan's last step.
fn means(summary: &PredictSummary) -> String {
    const PLANS_SHOWN: usize = 12;
    let plans: Vec<_> = summary.means.chunk_by(|a, b| a.plan == b.plan).collect();
    let last_steps = plans.iter().take(PLANS_SHOWN).flat_map(|means| means.iter().max_set_by_key(|mean| mean.step));
    let rows = last_steps.map(|mean| {
        let effect = mean.effect.map_or(ABSENT.into(), number);
        vec![mean.plan.clone(), mean.outcome.clone(), mean.step.to_string(), number(mean.estimate), effect]
    });
    let first = format!(", for the first {PLANS_SHOWN} of {} plans", plans.len());
    let shown = if plans.len() > PLANS_SHOWN { &first } else { "" };
    let (estimator, adjustment) = (summary.estimator.name(), summary.adjustment.name());
    format!(
        "Means over the origins ({estimator}, {adjustment}){shown}:\n{}",
        table(&["plan", "outcome", "step", "estimate", "effect"], rows)
    )
}
