//! A conversion in words: its filters, its warnings, how the panel was made, and what was kept.

use std::fmt;

use itertools::Itertools;

use super::toolkit::format::percent;
use super::toolkit::{Section, TextTable};
use crate::convert::{CohortFilter, CohortStep, ConceptCounts, Conversion, ConvertSettings, ConvertWarning, Wording};
use crate::io::list_names;

pub struct ConvertWording;

impl Wording for ConvertWording {
    fn filter(&self, filter: &CohortFilter) -> String {
        match filter {
            CohortFilter::All => "all stays".into(),
            CohortFilter::Timed => "has a time of admission and of discharge".into(),
            CohortFilter::TimeZero(zero) => format!("lasts until time zero, {zero} after admission"),
            CohortFilter::HasRows => "has rows in the ICU tables".into(),
            CohortFilter::Recorded(name) => format!("has the table that records `{name}`"),
            CohortFilter::Ids => "is in the list of ids".into(),
            CohortFilter::FirstStay => "is the patient's first stay".into(),
            CohortFilter::MinAge(age) => format!("age is {age} or more"),
            CohortFilter::MaxAge(age) => format!("age is {age} or less"),
            CohortFilter::FollowUp(length) => format!("the records go on for {length} after time zero"),
            CohortFilter::MinLength(length) => format!("lasts {length} or more"),
            CohortFilter::MaxLength(length) => format!("lasts {length} or less"),
            CohortFilter::MinSteps(steps) => format!("has {steps} steps or more"),
            CohortFilter::BeforeZero(name) => format!("has `{name}` before time zero"),
            CohortFilter::Ever(name) => format!("has `{name}` at some time"),
        }
    }

    fn warning(&self, warning: &ConvertWarning) -> String {
        let no_role = "are not recorded or never vary, so they get no role";
        match warning {
            ConvertWarning::TwoCopies { read, ignored } => format!("reading {read} and not {ignored}"),
            ConvertWarning::WholeDays { table, concepts } => format!(
                "`{table}` has dates but no times, so what it gives of {} is on for whole days, and a start may stand \
                 before the measurements that prompted it, or before time zero",
                list_names(concepts)
            ),
            ConvertWarning::DatesOnly { file, column, at_end } => format!(
                "{file}: `{column}` has dates but no times, so its rows are put at the {} of their day; `end_of_day` \
                 names the columns that stand for its end",
                if *at_end { "end" } else { "start" }
            ),
            ConvertWarning::UnknownIds { file, count, examples } => {
                format!("{file}: {count} of the ids are not in the data, such as {}", list_names(examples))
            }
            ConvertWarning::NoRows { concepts } => {
                format!("no row was kept for {}; check their codes, ids and times", list_names(concepts))
            }
            ConvertWarning::ManyInvalid { concept, lost, all } => {
                format!("`{concept}`: {lost} of {all} values are out of range or in an unknown unit")
            }
            ConvertWarning::ConstantTreatments { columns } => {
                format!("these treatments {no_role}: {}", list_names(columns))
            }
            ConvertWarning::ConstantOutcomes { columns } => {
                format!("these outcomes {no_role}: {}", list_names(columns))
            }
        }
    }

    fn later_filters(&self, cohort: &[CohortStep]) -> Vec<String> {
        cohort.iter().filter(|step| step.later_facts).map(|step| format!("the stay {}", step.filter)).collect()
    }

    fn provenance(&self, source: &str, settings: &ConvertSettings, cohort: &[CohortStep]) -> Vec<String> {
        let (ConvertSettings { step, look_back, .. }, zero) = (settings, settings.time_zero());
        let filters = cohort[1..].iter().map(|step| format!("{} ({} removed)", step.filter, step.removed)).join("; ");
        let mut sentences = vec![
            format!("Converted from {source} by deconf {}.", env!("CARGO_PKG_VERSION")),
            format!(
                "Steps last {step} from time zero, {zero} after admission. A row's measurements end where its \
                 treatment window begins, and the first row's go back to {look_back} before admission."
            ),
            format!("Of {} stays, the cohort has each that: {filters}.", cohort[0].left),
        ];
        sentences.extend(settings.cohort.max_steps.map(|most| format!("Stays are censored after {most} steps.")));
        sentences
    }
}

/// A table each of the concepts, the filters and the treatments.
impl fmt::Display for Conversion {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let filters = self.cohort.iter().map(|step| {
            let note = if step.later_facts { " (uses later facts)" } else { "" };
            [format!("{}{note}", step.filter), step.removed.to_string(), step.left.to_string()]
        });
        let treatments = self.treatments.iter().map(|each| {
            let lost = each.share_of_starts_lost.map(percent).unwrap_or_default();
            [each.name.clone(), each.treated.to_string(), each.started_before_zero.to_string(), lost]
        });
        let (concepts, mut text) = (self.concepts.iter().map(concept_row), Section::default());
        text.table(TextTable::new(["concept", "median", "kept", "dropped"], concepts));
        text.table(TextTable::new(["cohort", "removed", "left"], filters));
        let header = ["treatment", "stays treated", "started before time zero", "starts lost"];
        text.table(TextTable::new(header, treatments)).fmt(f)
    }
}

fn concept_row(ConceptCounts { name, median, unit, kept, open_ended, dropped, .. }: &ConceptCounts) -> [String; 4] {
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
    let mut reasons = reasons.iter().filter(|(count, _)| *count > 0).map(|(count, why)| format!("{count} {why}"));
    let median = median.map(|median| format!("{median} {}", unit.as_deref().unwrap_or_default()));
    let kept = if *open_ended > 0 { format!("{kept} ({open_ended} with no end)") } else { kept.to_string() };
    [name.clone(), median.unwrap_or_default(), kept, reasons.join(", ")]
}
