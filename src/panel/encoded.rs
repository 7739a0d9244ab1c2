//! A panel as the models see it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{InputRole, Inputs, TreatmentKind, Units};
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

/// What an input says about its column.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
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
#[derive(Debug, Clone, PartialEq)]
pub struct Input {
    /// For people: `lactate`, `sex=F`, `lactate measured`.
    pub name: String,
    /// The panel's column.
    pub column: String,
    pub role: InputRole,
    pub kind: InputKind,
}

/// Something in a column that training did not show.
#[derive(Debug, Clone)]
pub struct Unfamiliar {
    pub column: String,
    pub novelty: Novelty,
    /// The number of rows that have it.
    pub rows: usize,
    pub first_row: usize,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Novelty {
    /// The column had no value in training.
    NeverMeasured,
    /// A value far outside the training range, and the first such.
    OutOfRange(f64),
    Categories {
        unseen: Vec<String>,
        stand_in: String,
    },
    /// The column was never missing in training.
    Missing,
}

/// Numbers for the models, row for row with the panel. The outcome timing is already applied.
#[derive(Debug, Clone)]
pub struct Encoded {
    pub units: Units,
    /// Each row's unit.
    pub unit_of: Vec<u32>,
    /// Each row's step within its unit, from 0.
    pub steps: Vec<u32>,
    /// ln(1 + k), for each k up to the most rows in a unit.
    pub log_steps: Vec<f32>,
    /// Each unit's split.
    pub splits: Vec<Split>,
    /// L(t): what is known before the row's treatment, of order 1 in size. Never NaN. May have no columns.
    pub inputs: Inputs,
    /// What each column of `inputs` is.
    pub input_info: Vec<Input>,
    pub unfamiliar: Vec<Unfamiliar>,
    /// A(t); NaN only where a last row's treatment is undecided.
    pub treatments: Matrix,
    pub treatment_names: Vec<String>,
    pub treatment_kinds: Vec<TreatmentKind>,
    /// By unit, the treatments before its first row.
    pub(super) before_first_row: Matrix,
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

    /// The most rows in a unit.
    pub fn longest(&self) -> usize {
        self.log_steps.len() - 1
    }

    /// A(t - 1). Before a first row a treatment is 0, unless the static `<treatment>_before` says otherwise.
    #[inline]
    pub fn last_treatments(&self, row: usize) -> &[f32] {
        if self.steps[row] > 0 {
            self.treatments.row(row - 1)
        } else {
            self.before_first_row.row(self.unit_of[row] as usize)
        }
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
