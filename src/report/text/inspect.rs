//! A panel's summary.

use std::fmt;

use itertools::Itertools;

use super::{paragraphs, table};
use crate::panel::{ColumnSummary, InputRole, OutcomeTiming, Summary, describe_seconds};
use crate::report::toolkit::format::{number, percent};

/// The cohort, the treatments and the columns.
impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        paragraphs(f, [cohort(self), treatments(self), columns(self), notes(self)])
    }
}

fn cohort(summary: &Summary) -> String {
    let Summary { rows, units, patients, steps_per_unit: steps, .. } = summary;
    let mut lines = vec![format!("Cohort:   {patients} patients, {units} units, {rows} rows")];
    if let Some(step) = summary.step {
        let length = summary.step_seconds.map_or_else(|| step.to_string(), describe_seconds);
        lines.push(format!(
            "Steps:    {} to {} per unit (median {}), {length} apart",
            steps.min, steps.max, steps.median
        ));
    }
    let timing = summary.roles.outcome_timing.filter(|_| !summary.roles.outcomes.is_empty());
    lines.extend(timing.map(|timing| match timing {
        OutcomeTiming::Before => {
            "Outcomes: measured before the row's treatment, whose effect shows in the next row".into()
        }
        OutcomeTiming::After => "Outcomes: measured after the row's treatment".into(),
    }));
    if let (Some(endings), Some(event)) = (summary.endings, &summary.roles.event) {
        let mut counts = vec![format!("{} by {event}", endings.event)];
        counts.extend(summary.roles.competing.iter().map(|competing| format!("{} by {competing}", endings.competing)));
        counts.push(format!("{} censored", endings.censored));
        counts.extend((endings.unknown > 0).then(|| format!("{} lost during their last step", endings.unknown)));
        lines.push(format!("Endings:  {}", counts.join(", ")));
    }
    lines.join("\n")
}

fn treatments(summary: &Summary) -> String {
    let rows = summary.treatments.iter().map(|each| {
        let [rows, units] = [each.share_of_rows, each.share_of_units].map(percent);
        vec![each.name.clone(), rows, units, each.starts.to_string(), each.stops.to_string()]
    });
    table(&["treatment", "rows on", "units ever on", "starts", "stops"], rows)
}

fn columns(summary: &Summary) -> String {
    let rows = summary.columns.iter().map(|column| {
        let figures = [percent(column.missing), percent(column.never_measured), values(column)];
        name_and_role(column).into_iter().chain(figures).collect()
    });
    table(&["column", "role", "missing", "units with none", "median [quartiles], range"], rows)
}

/// The first two cells of a column's row in a table.
pub fn name_and_role(column: &ColumnSummary) -> [String; 2] {
    let role = match column.role {
        InputRole::Outcome => "outcome",
        InputRole::Covariate => "covariate",
        InputRole::Static => "static",
    };
    [column.unit.iter().fold(column.name.clone(), |name, unit| format!("{name} ({unit})")), role.into()]
}

fn values(column: &ColumnSummary) -> String {
    const LEVELS_SHOWN: usize = 4;
    match (column.spread, column.mean) {
        (_, Some(mean)) if column.binary => format!("1 in {}", percent(mean)),
        (Some(spread), _) => {
            let [min, low, median, high, max] =
                [spread.min, spread.lower_quartile, spread.median, spread.upper_quartile, spread.max].map(number);
            format!("{median} [{low}, {high}], {min} to {max}")
        }
        _ => {
            let commonest = column.levels.iter().sorted_by(|a, b| b.share.total_cmp(&a.share)).take(LEVELS_SHOWN);
            let rest = column.levels.len().saturating_sub(LEVELS_SHOWN);
            let shown = commonest.map(|level| format!("{} {}", level.level, percent(level.share)));
            shown.chain((rest > 0).then(|| format!("{rest} more"))).join(", ")
        }
    }
}

fn notes(summary: &Summary) -> String {
    let lists =
        [("Unused columns", &summary.unused_columns, ", "), ("Filters on later facts", &summary.later_filters, "; ")];
    let lists = lists.into_iter().filter(|(_, items, _)| !items.is_empty());
    lists.map(|(title, items, separator)| format!("{title}: {}", items.join(separator))).join("\n")
}
