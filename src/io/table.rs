//! A table in memory.

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use itertools::Itertools;

use super::input::{damaged, unusable};
use super::{BadCell, hint, labels, numbers, plain_name};
use crate::error::{Error, Result};
use crate::message::{Message, Place};

/// The key of this program's entry in the metadata of a Parquet file or an Arrow schema.
pub const METADATA_KEY: &str = "deconf";

const MAX_ROWS: usize = 50_000_000;
const MAX_COLUMNS: usize = 5_000;
pub(crate) const MAX_CELLS: usize = 500_000_000;

/// A table as it was read.
#[derive(Debug, Clone)]
pub struct Table {
    /// The file's name, for messages.
    pub source: String,
    /// The rows, in the file's order.
    pub batch: RecordBatch,
    /// The text stored under [`METADATA_KEY`], if any.
    pub metadata: Option<String>,
}

impl Table {
    /// Wraps an Arrow table; `source` names it in messages.
    pub fn new(source: impl Into<String>, batch: RecordBatch) -> Self {
        let metadata = batch.schema_ref().metadata().get(METADATA_KEY).cloned();
        Self { source: source.into(), batch, metadata }
    }

    /// A table with this one's name and metadata.
    pub(crate) fn with_columns(&self, columns: impl IntoIterator<Item = (impl AsRef<str>, ArrayRef)>) -> Result<Self> {
        let columns = columns.into_iter().map(|(name, array)| (name, array, true));
        let batch = RecordBatch::try_from_iter_with_nullable(columns).map_err(damaged(&self.source))?;
        Ok(Self { batch, ..self.clone() })
    }

    /// The columns' names.
    pub fn names(&self) -> impl Iterator<Item = &str> + Clone {
        self.batch.schema_ref().fields().iter().map(|field| field.name().as_str())
    }

    /// The position of the column with this name or, failing that, with this name in other letter case or spacing.
    pub fn find(&self, name: &str) -> Result<Option<usize>> {
        let mut found = self.names().positions(|other| other == name).collect_vec();
        if found.is_empty() {
            let plain = plain_name(name);
            found.extend(self.names().positions(|other| plain_name(other) == plain));
        }
        let [first, second, ..] = found[..] else { return Ok(found.pop()) };
        let (first, second) = (first + 1, second + 1);
        Err(self.error(format!("columns {first} and {second} are both called `{name}`; rename one of them")))
    }

    /// Like [`find`](Self::find), but an absent column is an error.
    pub fn position(&self, name: &str) -> Result<usize> {
        self.find(name)?
            .ok_or_else(|| self.error(format!("there is no column `{name}`{}", hint(name, "columns", self.names()))))
    }

    /// A column by name, whatever its letter case and spacing.
    pub fn column(&self, name: &str) -> Result<&ArrayRef> {
        Ok(self.batch.column(self.position(name)?))
    }

    /// A column as finite numbers, with NaN where it is missing.
    pub fn numbers(&self, name: &str) -> Result<Vec<f64>> {
        self.read(name, numbers)
    }

    /// A column as text, with null where it is missing.
    pub fn labels(&self, name: &str) -> Result<StringArray> {
        self.read(name, labels)
    }

    /// A column as `parse` reads it.
    pub(crate) fn read<T>(
        &self,
        name: &str,
        parse: impl Fn(&ArrayRef) -> std::result::Result<T, BadCell>,
    ) -> Result<T> {
        parse(self.column(name)?).map_err(|bad| self.cell_error(name, bad.row, bad.problem))
    }

    /// An error that points at one cell. `row` counts from 0.
    pub(crate) fn cell_error(&self, column: &str, row: usize, problem: impl Into<Message>) -> Error {
        self.error(problem.into().at(Place { column: Some(column.to_owned()), row: Some(row + 1), ..Place::default() }))
    }

    /// An error about this table.
    pub fn error(&self, message: impl Into<Message>) -> Error {
        unusable(&self.source, message)
    }
}

/// Refuses a table past the stated limits, before its cells are read.
pub(super) fn check_size(source: &str, rows: usize, columns: usize) -> Result<()> {
    if rows <= MAX_ROWS && columns <= MAX_COLUMNS && rows * columns <= MAX_CELLS {
        return Ok(());
    }
    let limits = format!("{MAX_ROWS} rows, {MAX_COLUMNS} columns and {MAX_CELLS} cells");
    let advice = "keep only the rows and columns that you need";
    Err(unusable(source, format!("{rows} rows by {columns} columns is past the limits of {limits}; {advice}")))
}
