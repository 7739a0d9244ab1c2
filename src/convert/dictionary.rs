//! The format of the concept dictionary and of mapping files: what the tables hold, and how concepts come from them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use super::length::Length;

/// The built-in dictionary, as TOML.
pub const BUILT_IN_CONCEPTS: &str = include_str!("concepts.toml");

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Dictionary {
    /// Only in a mapping file.
    pub stays: Option<StaysTable>,
    pub meds: MedsCodes,
    pub tables: BTreeMap<String, EventTable>,
    pub concepts: BTreeMap<String, Concept>,
}

impl Dictionary {
    pub fn built_in() -> Self {
        toml::from_str(BUILT_IN_CONCEPTS).expect("the built-in dictionary is valid")
    }
}

/// One name or several.
#[derive(Debug, Clone, SmartDefault, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected a name or a list of names")]
pub(super) enum Names {
    One(String),
    #[default]
    Many(Vec<String>),
}

impl std::ops::Deref for Names {
    type Target = [String];

    fn deref(&self) -> &[String] {
        match self {
            Self::One(name) => std::slice::from_ref(name),
            Self::Many(names) => names,
        }
    }
}

/// A hospital's table of stays. All but `file`, `time_unit` and `records_end` name columns.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct StaysTable {
    pub file: String,
    pub id: String,
    pub patient: Option<String>,
    pub admission: Option<String>,
    pub start: String,
    pub end: String,
    pub death: Option<String>,
    pub age: Option<String>,
    pub birth: Option<String>,
    #[serde(default)]
    pub statics: Vec<String>,
    /// What 1 stands for, in any table whose times are plain numbers.
    pub time_unit: Option<Length>,
    /// When the data were extracted. Stays still open then are censored.
    pub records_end: Option<String>,
}

/// Where a MEDS folder has what the standard leaves open.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct MedsCodes {
    /// The first parts of the codes that begin and end a stay, and that give the sex.
    pub admission: String,
    pub discharge: String,
    pub sex: String,
    /// The column of stay ids, if there is one.
    pub stay: String,
    /// Columns that tie an interval's start to its end, if there are any.
    pub order: Names,
}

/// A table of timed rows. Where several columns are named, the first that is there and filled counts.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct EventTable {
    /// Default: the table's name.
    pub file: Names,
    /// The only record system that has the table.
    pub system: Option<String>,
    pub stay: Names,
    pub admission: Names,
    pub patient: Names,
    pub code: Names,
    pub time: Names,
    pub end: Names,
    pub value: Names,
    pub unit: Names,
    pub rate: Names,
    pub rate_unit: Names,
    pub text: Names,
    /// Columns of dates that stand for the last second of their day.
    pub end_of_day: Names,
    pub open_end: OpenEnd,
    /// Every real stay has rows here, so one with none is missing from the archive and not untreated.
    pub covers_every_stay: bool,
    /// Rows to leave out: a column, and a pattern for its whole text.
    pub skip: BTreeMap<String, String>,
    pub skip_in_mimic_iii: BTreeMap<String, String>,
    pub meds: Option<MedsTable>,
}

/// How long an interval with no end lasts.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum OpenEnd {
    /// To the end of the stay.
    #[default]
    Stay,
    /// Only in the step in which it starts.
    Step,
}

/// The prefixes of the MEDS codes that stand for a table's rows.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct MedsTable {
    pub start: String,
    pub end: Option<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Concept {
    pub description: String,
    pub role: Role,
    /// Default: `state` for a treatment, and otherwise `value`.
    pub kind: Option<ConceptKind>,
    /// Converted only if the settings name it.
    pub optional: bool,
    pub unit: Option<String>,
    /// The first is the column with the concept's plain name.
    pub summaries: Vec<Aggregate>,
    /// Both ends are valid. It applies after conversion.
    pub range: Option<[f64; 2]>,
    pub tight_range: Option<[f64; 2]>,
    pub drop_zero: bool,
    pub zero_if_empty: bool,
    /// The factor for each text in the `unit` column.
    pub units: BTreeMap<String, f64>,
    /// The factor that turns each `rate_unit` into the concept's unit per minute.
    pub rate_units: BTreeMap<String, f64>,
    /// The same, for rates that must also be divided by the patient's weight.
    pub rate_units_by_weight: BTreeMap<String, f64>,
    /// Per minute, after conversion.
    pub max_rate: Option<f64>,
    pub from: Vec<ConceptSource>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Role {
    Treatment,
    Outcome,
    /// The stay's first value, from the row in which it is known.
    Static,
    #[default]
    Covariate,
    None,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum ConceptKind {
    /// A measurement.
    Value,
    /// Something that adds up, from amounts and rates.
    Amount,
    /// On or off.
    State,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Aggregate {
    Mean,
    First,
    Last,
    Min,
    Max,
    Count,
    Sum,
    /// The sum so far in the stay.
    Total,
}

impl Aggregate {
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

/// The rows of one table that make a concept. Patterns are regular expressions that ignore case.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct ConceptSource {
    pub table: String,
    /// Counts only for the stays of this record system.
    pub system: Option<String>,
    /// With neither `codes` nor `pattern`, every row is taken.
    pub codes: Vec<ListedCode>,
    pub pattern: Option<String>,
    pub except: Option<String>,
    /// Columns in place of the table's.
    pub value: Names,
    pub rate: Names,
    pub text: Names,
    pub subtract: Option<f64>,
    pub multiply: Option<f64>,
    pub divide: Option<f64>,
    /// Multiplies values up to 1 by 100.
    pub fraction_to_percent: bool,
    /// Patterns for the row's text: it switches the concept on, or else off, or it is ignored.
    pub on: Option<String>,
    pub off: Option<String>,
    pub unless: Option<String>,
    /// Whether `off` ends only its own code, as for separate drugs, or the whole concept.
    pub per_code: Option<bool>,
    /// How long a row keeps the concept on.
    pub hold: Option<Length>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected a whole number or a text as a code")]
pub(super) enum ListedCode {
    Number(i64),
    Text(String),
}
