//! What a conversion kept and dropped.

use std::fmt;

use itertools::Itertools;

use super::{paragraphs, table};
use crate::convert::Conversion;
use crate::report::toolkit::format::percent;

/// A table each of the concepts, the filters and the treatments.
impl fmt::Display for Conversion {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        paragraphs(f, [concepts(self), cohort(self), treatments(self)])
    }
}

fn concepts(done: &Conversion) -> String {
    let rows = done.concepts.iter().map(|concept| {
        let dropped = concept.dropped;
        let reasons = [
            (dropped.outside, "outside the rows"),
            (dropped.out_of_range, "out of range"),
            (dropped.no_value, "no value"),
            (dropped.skipped, "marked to skip"),
            (dropped.other_text, "other text"),
            (dropped.unknown_unit, "unknown unit"),
            (dropped.no_time, "no time"),
            (dropped.reversed, "end before start"),
        ];
        let reasons = reasons.iter().filter(|(count, _)| *count > 0).map(|(count, why)| format!("{count} {why}"));
        let median = concept.median.map(|median| format!("{median} {}", concept.unit.as_deref().unwrap_or_default()));
        let open =
            if concept.open_ended > 0 { format!(" ({} with no end)", concept.open_ended) } else { String::new() };
        vec![
            concept.name.clone(),
            median.unwrap_or_default(),
            format!("{}{open}", concept.kept),
            { reasons }.join(", "),
        ]
    });
    table(&["concept", "median", "kept", "dropped"], rows)
}

fn cohort(done: &Conversion) -> String {
    let rows = done.cohort.iter().map(|step| {
        let note = if step.later_facts { " (uses later facts)" } else { "" };
        vec![format!("{}{note}", step.filter), step.removed.to_string(), step.left.to_string()]
    });
    table(&["cohort", "removed", "left"], rows)
}

fn treatments(done: &Conversion) -> String {
    let rows = done.treatments.iter().map(|each| {
        let lost = each.share_of_starts_lost.map(percent).unwrap_or_default();
        vec![each.name.clone(), each.treated.to_string(), each.started_before_zero.to_string(), lost]
    });
    table(&["treatment", "stays treated", "started before time zero", "starts lost"], rows)
}
