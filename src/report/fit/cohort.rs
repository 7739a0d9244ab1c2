//! Who is in the panel, what is missing, and what they were given.

use itertools::Itertools;

use crate::panel::{ColumnSummary, Summary, describe_seconds};
use crate::report::text::name_and_role;
use crate::report::toolkit::format::{ABSENT, count, fixed, interval, percent};
use crate::report::toolkit::{Axis, Colour, Figure, Forest, Mark, Page, Plot, TextTable, Tone, Trace};

/// A longer table of columns would push the checks out of sight, and goes to the end.
const MOST_COLUMNS: usize = 20;
const MOST_LEVELS: usize = 3;
/// The figure of missing values has at most this many columns, each missing at least this often.
const MOST_MISSING: usize = 12;
const LEAST_MISSING: f64 = 0.02;

pub(super) fn add_section(page: &mut Page, cohort: &Summary) {
    let section = page.section("Cohort").facts(facts(cohort));
    if !cohort.later_filters.is_empty() {
        let warning = "Patients had to survive, or be treated, to be included. That can bias every effect.";
        let paragraphs = cohort.later_filters.iter().map(String::as_str).chain([warning]);
        section.callout(Tone::Warn, "The cohort was cut on facts from after time zero", paragraphs);
    }
    if cohort.columns.len() > MOST_COLUMNS {
        section.paragraph(format!("The {} columns are described at the end of the page.", cohort.columns.len()));
    } else {
        section.table(columns(cohort));
    }
    if !cohort.unused_columns.is_empty() {
        let names = cohort.unused_columns.iter().map(|name| format!("`{name}`")).join(", ");
        section.paragraph(format!("Not used: {names}."));
    }
    let header = ["Treatment", "Units ever treated", "Rows treated", "Starts after the first row", "Stops"];
    let rows = cohort.treatments.iter().map(|of| {
        vec![of.name.clone(), percent(of.share_of_units), percent(of.share_of_rows), count(of.starts), count(of.stops)]
    });
    section.figure(missing(cohort)).heading("Treatments").table(TextTable::of(header, rows));
    if cohort.steps.len() > 1 {
        section.figure(over_time(cohort));
    }
}

pub(super) fn add_appendix(page: &mut Page, cohort: &Summary) {
    if cohort.columns.len() > MOST_COLUMNS {
        page.section("Columns").table(columns(cohort));
    }
}

fn facts(cohort: &Summary) -> Vec<(String, String)> {
    let steps = match cohort.step_seconds.map(describe_seconds) {
        Some(length) => format!("steps of {length} per unit (median)"),
        None => "steps per unit (median)".into(),
    };
    let mut facts = vec![("patients".into(), count(cohort.patients))];
    facts.extend((cohort.units != cohort.patients).then(|| ("units, such as stays".into(), count(cohort.units))));
    facts.extend([("rows".into(), count(cohort.rows)), (steps, fixed(cohort.steps_per_unit.median, 0))]);
    if let Some(endings) = cohort.endings {
        for (name, units) in [(&cohort.roles.event, endings.event), (&cohort.roles.competing, endings.competing)] {
            if let Some(name) = name {
                facts.push((format!("ended by {name}"), percent(units as f64 / cohort.units as f64)));
            }
        }
    }
    facts
}

fn columns(cohort: &Summary) -> TextTable {
    let row = |column| [name_and_role(column), [typical(column), percent(column.missing)]].concat();
    TextTable::of(["Column", "Role", "Median (quartiles), or shares", "Missing"], cohort.columns.iter().map(row))
}

/// Never the extremes or the rare categories, which are single patients' values.
fn typical(column: &ColumnSummary) -> String {
    match (column.mean, column.spread) {
        (Some(mean), _) if column.binary => percent(mean),
        (_, Some(spread)) => interval(spread.median, spread.lower_quartile, spread.upper_quartile),
        _ if column.levels.is_empty() => ABSENT.into(),
        _ => {
            let levels = column.levels.iter().sorted_by(|first, second| second.share.total_cmp(&first.share));
            let common = levels.take(MOST_LEVELS).filter(|level| level.share >= 0.05);
            let mut parts = common.map(|level| format!("{} {}", level.level, percent(level.share))).collect_vec();
            let others = column.levels.len() - parts.len();
            parts.extend((others > 0).then(|| format!("{others} rarer")));
            parts.join(", ")
        }
    }
}

fn missing(cohort: &Summary) -> Figure {
    let gappy = cohort.columns.iter().filter(|column| column.missing >= LEAST_MISSING);
    let gappy = gappy.sorted_by(|first, second| second.missing.total_cmp(&first.missing)).collect_vec();
    let mut forest = Forest::new(Axis::new("share missing").percent().range(0.0, 1.0));
    for column in gappy.iter().take(MOST_MISSING) {
        let marks = [Mark::bar("rows", column.missing), Mark::bar("units with no value at all", column.never_measured)];
        forest.row(&column.name, marks, "");
    }
    let which =
        if gappy.len() > MOST_MISSING { format!(" in the {MOST_MISSING} sparsest columns") } else { String::new() };
    Figure::new(
        format!("Missing values{which}"),
        "A missing input is carried forward from its last measurement, and the models are told how old it is. \
         A column that many units never have does little to adjust for confounding in them.",
    )
    .with_all((!gappy.is_empty()).then_some(forest))
}

fn over_time(cohort: &Summary) -> Figure {
    let x = Axis::steps(cohort.step_seconds, "since the first row");
    let mut treated = Plot::new(x.clone(), Axis::new("share treated").percent().including(0.0));
    for (index, treatment) in cohort.treatments.iter().enumerate() {
        let shares = cohort.steps.iter().map(|step| (step.step as f64, step.treated[index]));
        treated.add(Trace::line(&treatment.name, shares));
    }
    let mut remaining = Plot::new(x, Axis::new("units remaining").whole().including(0.0));
    let units = cohort.steps.iter().map(|step| (step.step as f64, step.units as f64));
    remaining.add(Trace::line("", units).colour(Colour::Black));
    Figure::new(
        "Treatments over time",
        "The share on each treatment among the units that remain. Late steps rest on few units, who are seldom \
         typical; steps with fewer than five are left out.",
    )
    .with(treated)
    .with(remaining)
}
