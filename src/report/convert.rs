//! The sentences of a conversion: its filters, its warnings, and how the panel was made.

use itertools::Itertools;

use crate::convert::{CohortFilter, CohortStep, ConvertSettings, ConvertWarning, Wording};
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
