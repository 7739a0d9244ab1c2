//! Streaming the rows of a large table, whatever its format.

mod batch;
mod csv;
mod inflate;

use std::path::{Path, PathBuf};

use arrow::array::RecordBatch;
use itertools::Itertools;

use super::cell::{Fault, Field, Row};
use crate::error::{Error, Result};
use crate::io::{Container, list_names, plain_name};

/// Takes each row in turn.
pub(super) type Visit<'v> = dyn FnMut(&Row) -> std::result::Result<(), Fault> + 'v;

/// Told how much more of a table's [`size`](RawTable::size) is done. It returns false to stop the scan.
pub(super) type Advance<'a> = dyn Fn(u64) -> bool + Sync + 'a;

/// A table of which only the header has been read.
pub(super) struct RawTable {
    /// For messages.
    source: String,
    names: Vec<String>,
    /// The columns that have been asked for. No others need be decoded.
    used: Vec<usize>,
    /// The work of a scan, for progress: bytes of a file, or rows in memory.
    pub size: u64,
    content: Content,
}

enum Content {
    Csv(PathBuf),
    Parquet(PathBuf),
    Batch(RecordBatch),
}

impl RawTable {
    /// Opens Parquet, or comma-separated text that may be gzipped.
    pub fn open(path: &Path) -> Result<Self> {
        let source = path.display().to_string();
        let (container, file) = Container::open(path).map_err(Error::io(path))?;
        let size = file.get_ref().metadata().map_err(Error::io(path))?.len();
        let (names, content) = match container {
            Container::Parquet => (batch::parquet_names(path)?, Content::Parquet(path.to_owned())),
            _ => (csv::names(container.unpack(file), &source)?, Content::Csv(path.to_owned())),
        };
        Ok(Self { source, names, used: Vec::new(), size, content })
    }

    pub fn from_batch(source: String, batch: RecordBatch) -> Self {
        let names = batch.schema_ref().fields().iter().map(|field| field.name().clone()).collect();
        Self { source, names, used: Vec::new(), size: batch.num_rows() as u64, content: Content::Batch(batch) }
    }

    /// Those of the named columns that the table has, whatever their letter case.
    pub fn optional(&mut self, names: &[impl AsRef<str>]) -> Field {
        let find = |name: &str| self.names.iter().position(|own| plain_name(own) == plain_name(name));
        let found =
            names.iter().filter_map(|name| Some((find(name.as_ref())?, name.as_ref().to_owned()))).collect_vec();
        self.used.extend(found.iter().map(|(column, _)| column));
        Field(found)
    }

    /// Like [`optional`](Self::optional), but if any columns are named, the table must have one.
    pub fn field(&mut self, names: &[impl AsRef<str>]) -> Result<Field> {
        let field = self.optional(names);
        if field.exists() || names.is_empty() {
            return Ok(field);
        }
        let wanted = names.iter().map(|name| format!("`{}`", name.as_ref())).join(" or ");
        Err(self.error(format!("there is no column {wanted}; the columns are {}", list_names(&self.names))))
    }

    /// Visits every row. Only the cells of fields that were asked for are filled.
    pub fn scan(&self, advance: &Advance, visit: &mut Visit) -> Result<()> {
        let used = self.used.iter().copied().sorted().dedup().collect_vec();
        match &self.content {
            Content::Csv(path) => csv::scan(self, path, advance, visit),
            Content::Parquet(path) => batch::scan_parquet(self, path, &used, advance, visit),
            Content::Batch(batch) => {
                batch::scan(self, used.iter().map(|&column| (column, batch.column(column))).collect(), 0, visit)?;
                advance(self.size);
                Ok(())
            }
        }
    }

    pub fn error(&self, problem: impl std::fmt::Display) -> Error {
        Error::data(format!("{}: {problem}", self.source))
    }

    /// `row` counts from 0.
    fn row_error(&self, row: u64, fault: Fault) -> Error {
        self.error(format!("data row {}: {fault}", row + 1))
    }
}
