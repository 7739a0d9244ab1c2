//! What a conversion reports.

use arrow::array::RecordBatch;
use schemars::JsonSchema;
use serde::Serialize;

use super::Length;
use crate::panel::PanelMetadata;

/// A panel and the account of how it was made.
#[derive(Debug, Clone)]
pub struct Converted {
    /// The panel, sorted by stay and time, with its roles in the schema's metadata.
    pub batch: RecordBatch,
    /// What went into it and what was left out.
    pub summary: Conversion,
}

/// What went into a panel and what was left out.
#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct Conversion {
    /// The kind of data that was found.
    pub source: String,
    /// The panel's rows.
    pub rows: usize,
    /// The panel's stays.
    pub units: usize,
    /// The panel's patients.
    pub patients: usize,
    /// Stays that end by death.
    pub deaths: usize,
    /// All stays, and then each filter in the order applied.
    pub cohort: Vec<CohortStep>,
    /// Each treatment's starts.
    pub treatments: Vec<TreatmentCounts>,
    /// Each concept's rows in the raw tables.
    pub concepts: Vec<ConceptCounts>,
    /// What is stored with the panel: roles, units and definitions.
    pub metadata: PanelMetadata,
    /// What did not stop the conversion but should be looked at.
    pub warnings: Vec<ConvertWarning>,
}

/// One filter of the cohort.
#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct CohortStep {
    /// What a stay must be to pass.
    pub filter: String,
    /// The same as data.
    #[serde(flatten)]
    pub kind: CohortFilter,
    /// Stays that did not pass.
    pub removed: usize,
    /// Stays left after it.
    pub left: usize,
    /// Whether it uses facts from after time zero.
    pub later_facts: bool,
}

/// What a stay must be to pass a filter.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
#[serde(tag = "code", content = "value", rename_all = "snake_case")]
#[non_exhaustive]
#[expect(missing_docs, reason = "the others are named after their settings")]
pub enum CohortFilter {
    /// No filter.
    All,
    /// Its start and its end are recorded.
    Timed,
    /// It lasts until time zero, this long after admission.
    TimeZero(Length),
    /// It has rows in the ICU tables.
    HasRows,
    /// It has the table that records this treatment.
    Recorded(String),
    Ids,
    FirstStay,
    MinAge(f64),
    MaxAge(f64),
    FollowUp(Length),
    MinLength(Length),
    MaxLength(Length),
    MinSteps(usize),
    BeforeZero(String),
    Ever(String),
}

/// Something in the raw tables that may not be as the user expects.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
#[serde(tag = "code", rename_all = "snake_case")]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant describes its fields")]
pub enum ConvertWarning {
    /// A table is there in two formats, of which one was read.
    TwoCopies { read: String, ignored: String },
    /// The table's intervals have dates but no times, so its concepts are on for whole days.
    WholeDays { table: String, concepts: Vec<String> },
    /// The file's column has dates but no times, and its rows are put at the end or the start of their day.
    DatesOnly { file: String, column: String, at_end: bool },
    /// So many ids in the file of ids are not in the data.
    UnknownIds { file: String, count: usize, examples: Vec<String> },
    /// No row was kept for these concepts.
    NoRows { concepts: Vec<String> },
    /// Of all the concept's values, many were lost as out of range or in an unknown unit.
    ManyInvalid { concept: String, lost: u64, all: u64 },
    /// These treatments are not recorded or never vary, and get no role.
    ConstantTreatments { columns: Vec<String> },
    /// These outcomes are not recorded or never vary, and get no role.
    ConstantOutcomes { columns: Vec<String> },
}

/// How many of a treatment's first starts the panel can study.
#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct TreatmentCounts {
    /// The treatment.
    pub name: String,
    /// Stays in which it was ever on.
    pub treated: usize,
    /// Those in which it began before time zero, so that the start is a baseline input and not a decision.
    pub started_before_zero: usize,
    /// `started_before_zero` over `treated`.
    pub share_of_starts_lost: Option<f64>,
}

/// What became of one concept's rows.
#[derive(Debug, Clone, Default, Serialize, JsonSchema)]
pub struct ConceptCounts {
    /// The concept.
    pub name: String,
    /// Its unit of measurement.
    pub unit: Option<String>,
    /// Rows that are usable in themselves, in any stay or none.
    pub valid: u64,
    /// The median of the valid measurements, to three digits.
    pub median: Option<f64>,
    /// Valid rows in the windows of a stay that passed the filters on the table of stays.
    pub kept: u64,
    /// Valid intervals that have no end.
    pub open_ended: u64,
    /// The other rows.
    pub dropped: Dropped,
}

/// Rows that were not used, by the first reason that applies.
#[derive(Debug, Clone, Copy, Default, Serialize, JsonSchema)]
pub struct Dropped {
    /// Left out by the table's `skip`: errors, rewritten orders, topical drugs.
    pub skipped: u64,
    /// With a text that says neither on nor off.
    pub other_text: u64,
    /// With no number, a bound such as `>150`, or a dose of zero.
    pub no_value: u64,
    /// In a unit that the concept does not list.
    pub unknown_unit: u64,
    /// Outside the valid range.
    pub out_of_range: u64,
    /// With no time.
    pub no_time: u64,
    /// Ending before they start.
    pub reversed: u64,
    /// Valid, but in no window of a stay of the cohort.
    pub outside: u64,
}
