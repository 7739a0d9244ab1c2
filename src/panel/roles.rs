//! What each column of a panel is to the question.

use arrow::array::RecordBatch;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use wildmatch::WildMatchPattern;

use crate::io::{METADATA_KEY, plain_name};

/// When a row's outcome was measured, relative to the row's treatment.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "snake_case")]
pub enum OutcomeTiming {
    /// Before the row's treatment, whose effect shows in the next row.
    Before,
    /// After the row's treatment.
    After,
}

/// The role of the column behind an input.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum InputRole {
    /// An input that changes over time.
    Covariate,
    /// An input that is fixed within a unit.
    Static,
    /// The outcome's last value known before the row's treatment.
    Outcome,
}

/// The roles of a panel's columns. Lists may hold `*` patterns; a [`Panel`](super::Panel) holds them resolved.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Roles {
    /// The unit, such as an ICU stay.
    pub id: Option<String>,
    /// The patient, where one has several units. Default: the id.
    pub group: Option<String>,
    /// Step numbers, or evenly spaced numbers, durations, dates or timestamps. Not needed if each unit has one row.
    pub time: Option<String>,
    /// Binary treatments.
    pub treatments: Vec<String>,
    /// Continuous or binary outcomes.
    pub outcomes: Vec<String>,
    /// 1 on a unit's last row if it ended by the event of interest.
    pub event: Option<String>,
    /// 1 on a unit's last row if it ended by an event that rules out the event of interest.
    pub competing: Option<String>,
    /// Inputs that change over time and are known before the row's treatment.
    pub covariates: Vec<String>,
    /// Inputs that are fixed within a unit.
    pub statics: Vec<String>,
    /// Covariates and statics that are categories although they look like numbers. Columns of words need no mention.
    pub categorical: Vec<String>,
    /// Whether a row's outcomes were measured before or after its treatment.
    pub outcome_timing: Option<OutcomeTiming>,
    /// Keeps past outcomes out of the inputs.
    pub no_outcome_history: bool,
}

impl Roles {
    /// These roles, with each one that `given` sets in its place. An empty name stands for no column.
    ///
    /// A column that `given` names loses its former role.
    pub fn overridden_by(&self, given: &Self) -> Self {
        // A pattern among the inputs takes only what has no other role.
        let inputs = given.covariates.iter().chain(&given.statics).filter(|name| !name.contains('*'));
        let claimed =
            inputs.chain(&given.treatments).chain(&given.outcomes).chain(&given.event).chain(&given.competing);
        let is_free = |name: &&String| !claimed.clone().any(|pattern| matches(pattern, name));
        let one =
            |given: &Option<String>, old: &Option<String>| given.as_ref().or(old.as_ref().filter(is_free)).cloned();
        let list = |given: &[String], old: &[String]| {
            if given.is_empty() { old.iter().filter(is_free).cloned().collect() } else { given.to_vec() }
        };
        Self {
            id: given.id.clone().or(self.id.clone()),
            group: one(&given.group, &self.group),
            time: given.time.clone().or(self.time.clone()),
            treatments: list(&given.treatments, &self.treatments),
            outcomes: list(&given.outcomes, &self.outcomes),
            event: one(&given.event, &self.event),
            competing: one(&given.competing, &self.competing),
            covariates: list(&given.covariates, &self.covariates),
            statics: list(&given.statics, &self.statics),
            categorical: [&self.categorical[..], &given.categorical].concat(),
            outcome_timing: given.outcome_timing.or(self.outcome_timing),
            no_outcome_history: given.no_outcome_history || self.no_outcome_history,
        }
    }

    /// How many rows after its own a value becomes known.
    pub(super) fn delay(&self, role: InputRole) -> usize {
        usize::from(role == InputRole::Outcome && self.outcome_timing == Some(OutcomeTiming::After))
    }

    /// The event, then any competing one.
    pub(crate) fn events(&self) -> impl Iterator<Item = &String> + Clone {
        self.event.iter().chain(&self.competing)
    }

    /// Every column that has a role.
    pub fn columns(&self) -> impl Iterator<Item = &String> {
        let single = [&self.id, &self.group, &self.time, &self.event, &self.competing].into_iter().flatten();
        single.chain([&self.treatments, &self.outcomes, &self.covariates, &self.statics].into_iter().flatten())
    }
}

/// Whether a name fits a `*` pattern, whatever its letter case and spacing.
pub(super) fn matches(pattern: &str, name: &str) -> bool {
    // The letter at each end keeps a separator that stands next to a `*`, as in `lab_*`.
    let plain = |text: &str| plain_name(&format!("x{}x", text.trim()));
    WildMatchPattern::<'*', '\0'>::new(&plain(pattern)).matches(&plain(name))
}

/// The newest panel format that this program reads, and the one that it writes.
pub const PANEL_FORMAT_VERSION: u32 = 1;

/// What `convert` and `simulate` store with a panel, as JSON under the Parquet metadata key `deconf`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct PanelMetadata {
    /// The version of the panel format.
    pub format_version: u32,
    /// The roles of the columns.
    pub roles: Roles,
    /// The length of a step in seconds, where known.
    pub step_seconds: Option<f64>,
    /// The unit of measurement of each column that has one.
    pub units: std::collections::BTreeMap<String, String>,
    /// Cohort filters that used facts from after time zero, in words.
    pub later_filters: Vec<String>,
    /// Deaths known beyond the units' rows, where the source has them.
    pub follow_up: Option<FollowUp>,
    /// Where the panel came from and the definitions used, in sentences.
    pub provenance: Vec<String>,
}

/// Follow-up for the event that goes on after a unit's last row.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FollowUp {
    /// A column, fixed within a unit and never an input: the step (counted like the unit's rows, from 0) in whose
    /// treatment window the event fell, in or out of the unit; missing if there was none within `steps`.
    pub event_step: String,
    /// Every unit's status is known for this many steps from its first row.
    pub steps: usize,
}

/// A table whose schema carries `metadata`.
pub(crate) fn with_metadata(mut batch: RecordBatch, metadata: &PanelMetadata) -> RecordBatch {
    let text = serde_json::to_string(metadata).expect("the metadata is plain data");
    batch.schema_metadata_mut().insert(METADATA_KEY.to_owned(), text);
    batch
}
