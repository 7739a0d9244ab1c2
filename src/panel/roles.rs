//! What each column of a panel is to the question.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// When a row's outcome was measured, relative to the row's treatment.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum OutcomeTiming {
    /// Before the row's treatment, whose effect shows in the next row.
    Before,
    /// After the row's treatment.
    After,
}

/// The roles of a panel's columns. Lists may hold `*` patterns; a [`Panel`](super::Panel) holds them resolved.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Roles {
    /// The unit, such as an ICU stay.
    pub id: Option<String>,
    /// The patient, where one has several units. Default: the id.
    pub group: Option<String>,
    /// Step numbers, or evenly spaced numbers, durations, dates or timestamps.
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
    /// Whether a row's outcomes were measured before or after its treatment.
    pub outcome_timing: Option<OutcomeTiming>,
    /// Keeps past outcomes out of the inputs.
    pub no_outcome_history: bool,
}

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
