//! A validated panel.

use std::ops::Range;

use arrow::array::RecordBatch;

use super::{PanelMetadata, Roles};

/// How a unit's rows end.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    /// Event-free through the last row's step, and unobserved after it.
    Censored,
    /// The event of interest fell in the last row's step.
    Event,
    /// The competing event fell in the last row's step.
    Competing,
}

/// Which rows belong to which unit, and which units to which patient.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Units {
    /// Unit `u` has the rows `starts[u]..starts[u + 1]`, in time order.
    pub starts: Vec<usize>,
    /// Each unit's patient, as an index into `patient_keys`.
    pub patient: Vec<u32>,
    /// A stable hash of each patient's group value. Splits and folds follow from it.
    pub patient_keys: Vec<u64>,
    /// How each unit ended.
    pub endings: Vec<Ending>,
}

impl Units {
    pub fn count(&self) -> usize {
        self.patient.len()
    }

    #[inline]
    pub fn rows(&self, unit: usize) -> Range<usize> {
        self.starts[unit]..self.starts[unit + 1]
    }
}

/// A column as numbers.
#[derive(Debug, Clone, PartialEq)]
pub struct Variable {
    pub name: String,
    /// One per row, as recorded; NaN where missing. For a categorical column, an index into `levels`.
    pub values: Vec<f64>,
    /// The sorted categories; empty for a numeric column.
    pub levels: Vec<String>,
}

/// A long table, one row per unit and step, validated and sorted by unit and time.
#[derive(Debug, Clone)]
pub struct Panel {
    /// The file's name, for messages.
    pub(crate) source: String,
    /// Every column of the input, with its rows in the panel's order.
    pub(crate) table: RecordBatch,
    /// Its `roles` are the resolved ones: real column names, no patterns.
    pub(crate) metadata: PanelMetadata,
    pub(crate) units: Units,
    /// 0 or 1; NaN only in a unit's last row, when read with undecided treatments allowed.
    pub(crate) treatments: Vec<Variable>,
    pub(crate) outcomes: Vec<Variable>,
    pub(crate) covariates: Vec<Variable>,
    pub(crate) statics: Vec<Variable>,
}

impl Panel {
    /// The resolved roles.
    pub fn roles(&self) -> &Roles {
        &self.metadata.roles
    }
}
