//! A panel as the models see it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{OutcomeTiming, Roles, Units};
use crate::linalg::Matrix;

/// The part of the cohort that a patient belongs to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Split {
    /// The models learn from these patients.
    Train,
    /// These stop the training and calibrate the intervals.
    Validation,
    /// These only measure the result.
    Test,
}

impl Split {
    /// The name in files.
    pub fn name(self) -> &'static str {
        match self {
            Self::Train => "train",
            Self::Validation => "validation",
            Self::Test => "test",
        }
    }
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

/// What an input says about its column.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum InputKind {
    /// The last known value, transformed and standardised.
    Value,
    /// 1 if the last known category is this one.
    Level,
    /// 1 if a new measurement became known in this row.
    Measured,
    /// ln(1 + steps since the last measurement).
    Since,
}

/// One column of [`Encoded::inputs`].
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Input {
    /// For people: `lactate`, `sex=F`, `lactate measured`.
    pub name: String,
    /// The panel's column.
    pub column: String,
    pub role: InputRole,
    pub kind: InputKind,
}

/// Numbers for the models, row for row with the panel. The outcome timing is already applied.
#[derive(Debug, Clone)]
pub struct Encoded {
    pub units: Units,
    /// Each unit's split.
    pub splits: Vec<Split>,
    /// L(t): what is known before the row's treatment, of order 1 in size. Never NaN. May have no columns.
    pub inputs: Matrix,
    /// What each column of `inputs` is.
    pub input_info: Vec<Input>,
    /// The panel's columns with values, gaps or categories that training did not show.
    pub unfamiliar: Vec<String>,
    /// A(t): 0 or 1; NaN only where a last row's treatment is undecided.
    pub treatments: Matrix,
    pub treatment_names: Vec<String>,
    /// Y(t+1): the first outcome after the row's treatment, in the user's units; NaN if not measured.
    pub next_outcomes: Matrix<f64>,
    /// The last outcome known before the row's treatment, in the user's units; NaN before the first.
    /// No model may read it unless `outcome_history` is set.
    pub last_outcomes: Matrix<f64>,
    pub outcome_names: Vec<String>,
    /// Whether each outcome is 0 or 1.
    pub outcome_is_binary: Vec<bool>,
    /// Whether past outcomes are inputs.
    pub outcome_history: bool,
    /// Whether Y(t+1) stands in the next row, so that a unit's last row has none.
    pub outcome_in_next_row: bool,
}

impl Encoded {
    pub fn rows(&self) -> usize {
        self.treatments.rows()
    }

    /// The inputs that are measurements over time.
    pub fn varying_inputs(&self) -> Vec<usize> {
        let varies = |input: &Input| {
            input.role != InputRole::Static && matches!(input.kind, InputKind::Value | InputKind::Level)
        };
        (0..self.input_info.len()).filter(|&input| varies(&self.input_info[input])).collect()
    }

    pub fn units_in(&self, split: Split) -> Vec<u32> {
        (0..self.units.count() as u32).filter(|&unit| self.splits[unit as usize] == split).collect()
    }
}

/// How many rows after its own a value becomes known.
pub(super) fn delay(roles: &Roles, role: InputRole) -> usize {
    usize::from(role == InputRole::Outcome && roles.outcome_timing == Some(OutcomeTiming::After))
}
