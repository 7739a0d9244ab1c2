//! Who is in a panel, what is missing, and what they were given: for `inspect`, and for a fit's report.

use std::fmt;

use itertools::Itertools;
use serde::Serialize;

use super::toolkit::format::{ABSENT, count, fixed, interval, number, percent};
use super::toolkit::{Axis, Colour, Figure, Forest, Mark, Page, Plot, Section, TextTable, Trace};
use crate::factor::checks::Status;
use crate::panel::{ColumnSummary, OutcomeTiming, Summary, describe_seconds};

/// A longer table of columns would push the checks out of sight, and goes to the end.
const MOST_COLUMNS: usize = 20;

/// The figure of missing values has at most this many columns, each missing at least this often.
const MOST_MISSING: usize = 12;
const LEAST_MISSING: f64 = 0.02;

const TYPICAL: &str = "median (quartiles), or shares";

/// The cohort, the treatments and the columns.
impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let columns = columns(self, "median [quartiles], range", values);
        let lists =
            [("Unused columns", &self.unused_columns, ", "), ("Filters on later facts", &self.later_filters, "; ")];
        let lists = lists.into_iter().filter(|(_, items, _)| !items.is_empty());
        let notes = lists.map(|(title, items, separator)| format!("{title}: {}", items.join(separator))).join("\n");
        Section::default().paragraph(outline(self)).table(treatments(self)).table(columns).paragraph(notes).fmt(f)
    }
}

fn outline(summary: &Summary) -> String {
    let Summary { rows, units, patients, roles, steps_per_unit: steps, .. } = summary;
    let mut text = format!("Cohort:   {patients} patients, {units} units, {rows} rows");
    if let Some(step) = summary.step {
        let length = summary.step_seconds.map_or_else(|| step.to_string(), describe_seconds);
        text +=
            &format!("\nSteps:    {} to {} per unit (median {}), {length} apart", steps.min, steps.max, steps.median);
    }
    text += match roles.outcome_timing.filter(|_| !roles.outcomes.is_empty()) {
        Some(OutcomeTiming::Before) => {
            "\nOutcomes: measured before the row's treatment, whose effect shows in the next row"
        }
        Some(OutcomeTiming::After) => "\nOutcomes: measured after the row's treatment",
        None => "",
    };
    if let (Some(endings), Some(event)) = (summary.endings, &roles.event) {
        text += &format!("\nEndings:  {} by {event}", endings.event);
        text.extend(roles.competing.iter().map(|competing| format!(", {} by {competing}", endings.competing)));
        text += &format!(", {} censored", endings.censored);
        text.extend((endings.unknown > 0).then(|| format!(", {} lost during their last step", endings.unknown)));
    }
    text
}

pub(super) fn add_section(page: &mut Page, cohort: &Summary) {
    let section = page.section("Cohort").facts(facts(cohort));
    if !cohort.later_filters.is_empty() {
        let warning = "Patients had to survive, or be treated, to be included. That can bias every effect.";
        let paragraphs = [&cohort.later_filters[..], &[warning.into()]].concat();
        section.callout(Status::Warn, "The cohort was cut on facts from after time zero", &paragraphs);
    }
    if cohort.columns.len() > MOST_COLUMNS {
        section.paragraph(format!("The {} columns are described at the end of the page.", cohort.columns.len()));
    } else {
        section.table(columns(cohort, TYPICAL, typical));
    }
    if !cohort.unused_columns.is_empty() {
        let names = cohort.unused_columns.iter().map(|name| format!("`{name}`")).join(", ");
        section.paragraph(format!("Not used: {names}."));
    }
    section.figure(missing(cohort)).heading("Treatments").table(treatments(cohort));
    if cohort.steps.len() > 1 {
        section.figure(over_time(cohort));
    }
}

pub(super) fn add_appendix(page: &mut Page, cohort: &Summary) {
    if cohort.columns.len() > MOST_COLUMNS {
        page.section("Columns").table(columns(cohort, TYPICAL, typical));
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
    let endings = cohort.endings.iter().flat_map(|endings| [endings.event, endings.competing]);
    for (name, units) in [&cohort.roles.event, &cohort.roles.competing].into_iter().zip(endings) {
        facts.extend(name.iter().map(|name| (format!("ended by {name}"), percent(units as f64 / cohort.units as f64))));
    }
    facts
}

fn treatments(cohort: &Summary) -> TextTable {
    let rows = cohort.treatments.iter().map(|of| {
        [of.name.clone(), percent(of.share_of_rows), percent(of.share_of_units), count(of.starts), count(of.stops)]
    });
    TextTable::new(["treatment", "rows on", "units ever on", "starts after the first row", "stops"], rows)
}

/// The last column, under `heading`, has what `describe` says of the values.
fn columns(cohort: &Summary, heading: &str, describe: fn(&ColumnSummary) -> String) -> TextTable {
    let rows = cohort.columns.iter().map(|column| {
        let name = column.unit.as_ref().map_or(column.name.clone(), |unit| format!("{} ({unit})", column.name));
        let role = fmt::from_fn(|f| column.role.serialize(f)).to_string();
        [name, role, percent(column.missing), percent(column.never_measured), describe(column)]
    });
    TextTable::new(["column", "role", "missing", "units with none", heading], rows)
}

/// For the terminal.
fn values(column: &ColumnSummary) -> String {
    match (column.mean, column.spread) {
        (Some(mean), _) if column.binary => format!("1 in {}", percent(mean)),
        (_, Some(spread)) => {
            let [low, median, high] = [spread.lower_quartile, spread.median, spread.upper_quartile].map(number);
            format!("{median} [{low}, {high}], {} to {}", number(spread.min), number(spread.max))
        }
        _ => commonest(column, 4, 0.0, "more"),
    }
}

/// For the page: never the extremes or the rare categories, which are single patients' values.
fn typical(column: &ColumnSummary) -> String {
    match (column.mean, column.spread) {
        (Some(mean), _) if column.binary => percent(mean),
        (_, Some(spread)) => interval(spread.median, spread.lower_quartile, spread.upper_quartile),
        _ if column.levels.is_empty() => ABSENT.into(),
        _ => commonest(column, 3, 0.05, "rarer"),
    }
}

/// At most `most` categories with their shares, and how many `others` there are.
fn commonest(column: &ColumnSummary, most: usize, least_share: f64, others: &str) -> String {
    let levels = column.levels.iter().sorted_by(|first, second| second.share.total_cmp(&first.share));
    let common = levels.take(most).filter(|level| level.share >= least_share);
    let parts = common.map(|level| format!("{} {}", level.level, percent(level.share))).collect_vec();
    let rest = column.levels.len() - parts.len();
    parts.into_iter().chain((rest > 0).then(|| format!("{rest} {others}"))).join(", ")
}

fn missing(cohort: &Summary) -> Figure {
    let gappy = cohort.columns.iter().filter(|column| column.missing >= LEAST_MISSING);
    let gappy = gappy.sorted_by(|first, second| second.missing.total_cmp(&first.missing)).collect_vec();
    let mut forest = Forest::new(Axis::new("share missing").percent().range(0.0, 1.0));
    for column in gappy.iter().take(MOST_MISSING) {
        let marks = [Mark::bar("rows", column.missing), Mark::bar("units with no value at all", column.never_measured)];
        forest.row(&column.name, marks, "");
    }
    let mut title = String::from("Missing values");
    title.extend((gappy.len() > MOST_MISSING).then(|| format!(" in the {MOST_MISSING} sparsest columns")));
    let reading = "A missing input is carried forward from its last measurement, and the models are told how old it is. \
                   A column that many units never have does little to adjust for confounding in them.";
    Figure::new(&title, reading, [forest])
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
    let reading = "The share on each treatment among the units that remain. Late steps rest on few units, who are seldom \
                   typical; steps with fewer than five are left out.";
    Figure::new("Treatments over time", reading, [treated, remaining])
}
