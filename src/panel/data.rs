//! A validated panel.

use std::iter::repeat;
use std::ops::Range;

use arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use arrow::compute::take;
use itertools::Itertools;
use xxhash_rust::xxh3::Xxh3;

use super::{InputRole, PanelMetadata, Roles, Step, Variable, with_metadata};
use crate::error::{Error, Result};
use crate::io::{Output, Table, cell_text};
use crate::message::{Message, Place};

/// How a unit's rows end.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    /// Event-free through the last row's step, and unobserved after it.
    Censored,
    /// The event of interest fell in the last row's step.
    Event,
    /// The competing event fell in the last row's step.
    Competing,
    /// The last row's event value is missing: the unit was event-free until that step and was lost during it.
    /// The row has its inputs and treatments, but its event is not an observed outcome.
    Unknown,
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
    /// The number of units.
    pub fn count(&self) -> usize {
        self.patient.len()
    }

    /// A unit's rows.
    #[inline]
    pub fn rows(&self, unit: usize) -> Range<usize> {
        self.starts[unit]..self.starts[unit + 1]
    }

    /// The rows of each unit in turn.
    pub fn spans(&self) -> impl ExactSizeIterator<Item = Range<usize>> + Clone + '_ {
        self.starts.windows(2).map(|pair| pair[0]..pair[1])
    }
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
    /// The spacing of the time column; `None` if no unit has two rows.
    pub(crate) step: Option<Step>,
    /// 0 or 1; NaN only in a unit's last row, when read with undecided treatments allowed.
    pub(crate) treatments: Vec<Variable>,
    pub(crate) outcomes: Vec<Variable>,
    pub(crate) covariates: Vec<Variable>,
    /// Carried forward within each unit.
    pub(crate) statics: Vec<Variable>,
}

impl Panel {
    /// Each unit's id, as text.
    pub(crate) fn id_labels(&self) -> Result<arrow::array::StringArray> {
        crate::io::labels(&self.ids()).map_err(|bad| self.error(bad.problem))
    }

    /// The resolved roles.
    pub fn roles(&self) -> &Roles {
        &self.metadata.roles
    }

    /// The resolved roles and what else is known of the panel.
    pub fn metadata(&self) -> &PanelMetadata {
        &self.metadata
    }

    /// Every column, sorted by unit and time. Its schema carries the metadata, which Parquet keeps.
    pub fn batch(&self) -> &RecordBatch {
        &self.table
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.table.num_rows()
    }

    /// Writes the panel as a file and commits it.
    pub fn write(&self, output: Output) -> Result<()> {
        output.save_table(&self.table)
    }

    /// Each unit's id, in the type that it came in.
    pub fn ids(&self) -> ArrayRef {
        let first_rows = UInt32Array::from_iter_values(self.units.spans().map(|rows| rows.start as u32));
        take(self.role_column(&self.roles().id).expect("a panel has ids"), &first_rows, None).expect("the rows exist")
    }

    /// A row for a message: "unit 17, time 4".
    pub fn describe_row(&self, row: usize) -> String {
        self.place(row).to_string()
    }

    fn place(&self, row: usize) -> Place {
        let text = |role| self.role_column(role).map(|column| cell_text(column, row));
        Place { unit: text(&self.roles().id), time: text(&self.roles().time), ..Place::default() }
    }

    /// Any column, with a role or without, as numbers or categories.
    pub(crate) fn variable(&self, name: &str) -> Result<Variable> {
        let index = Table::new(&*self.source, self.table.clone()).position(name)?;
        let name = self.table.schema_ref().field(index).name();
        match self.variables().find(|variable| variable.name == *name) {
            Some(variable) => Ok(variable.clone()),
            None => self.read_variable(name, crate::io::is_categorical(self.table.column(index))),
        }
    }

    /// The same panel, in which these covariates and statics have no role.
    pub(crate) fn without_inputs(&self, names: &[String]) -> Self {
        let mut panel = self.clone();
        let Roles { covariates, statics, categorical, .. } = &mut panel.metadata.roles;
        for list in [covariates, statics, categorical] {
            list.retain(|name| !names.contains(name));
        }
        for list in [&mut panel.covariates, &mut panel.statics] {
            list.retain(|variable| !names.contains(&variable.name));
        }
        panel.table = with_metadata(panel.table, &panel.metadata);
        panel
    }

    /// The static `<treatment>_before`, which says whether a treatment was on before a unit's first row.
    pub(crate) fn before_first_row(&self, treatment: &str) -> Option<&Variable> {
        let name = format!("{treatment}_before");
        self.statics.iter().find(|column| column.name == name && column.levels.is_empty())
    }

    /// The columns that have no role.
    pub fn unused_columns(&self) -> Vec<String> {
        let follow_up = self.metadata.follow_up.as_ref().map(|follow_up| &follow_up.event_step);
        let names = self.table.schema_ref().fields().iter().map(|field| field.name());
        names.filter(|name| !self.roles().columns().chain(follow_up).any(|used| used == *name)).cloned().collect()
    }

    /// A hash of all that the models can see. The file's format, row order and unused columns do not change it.
    pub fn checksum(&self) -> String {
        let mut hash = Xxh3::new();
        for (unit, rows) in self.units.spans().enumerate() {
            let patient = self.units.patient_keys[self.units.patient[unit] as usize];
            for number in [patient, rows.len() as u64, self.units.endings[unit] as u64] {
                hash.update(&number.to_le_bytes());
            }
        }
        let bits = |value: &f64| if value.is_nan() { u64::MAX } else { (value + 0.0).to_bits() }.to_le();
        for variable in self.variables() {
            hash.update([&variable.name].into_iter().chain(&variable.levels).join("\0").as_bytes());
            for values in variable.values().chunks(1024) {
                hash.update(bytemuck::cast_slice(&values.iter().map(bits).collect_vec()));
            }
        }
        format!("xxh3:{:032x}", hash.digest128())
    }

    fn variables(&self) -> impl Iterator<Item = &Variable> {
        [&self.treatments, &self.outcomes, &self.covariates, &self.statics].into_iter().flatten()
    }

    /// The outcomes, the covariates, then the statics.
    pub(super) fn measured_columns(&self) -> Vec<(InputRole, &Variable)> {
        let outcomes = repeat(InputRole::Outcome).zip(&self.outcomes);
        let covariates = repeat(InputRole::Covariate).zip(&self.covariates);
        outcomes.chain(covariates).chain(repeat(InputRole::Static).zip(&self.statics)).collect()
    }

    /// The covariates, the statics, then the outcomes that are inputs.
    pub(super) fn input_columns(&self) -> Vec<(InputRole, &Variable)> {
        let mut columns = self.measured_columns();
        columns.rotate_left(self.outcomes.len());
        columns.retain(|(role, _)| *role != InputRole::Outcome || !self.roles().no_outcome_history);
        columns
    }

    fn role_column(&self, role: &Option<String>) -> Option<&ArrayRef> {
        self.table.column_by_name(role.as_ref()?)
    }

    /// An error about the panel as a whole.
    pub(crate) fn error(&self, problem: impl Into<Message>) -> Error {
        Error::Data(problem.into().in_source(&self.source))
    }

    /// An error that points at one cell.
    pub(crate) fn cell_error(&self, column: &str, row: usize, problem: impl Into<Message>) -> Error {
        self.error(problem.into().at(Place { column: Some(column.to_owned()), ..self.place(row) }))
    }
}
