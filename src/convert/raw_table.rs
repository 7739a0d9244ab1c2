//! A raw table, row by row, and the columns that stand for each field.

use std::path::{Path, PathBuf};

use itertools::Itertools;

use crate::error::{Error, Result};
use crate::io::{Cell, CellColumn, Dialect, RowBatch, RowFilter, Table, list_names, open_table};
use crate::message::{Message, Place};

/// A table in memory is scanned so many rows at a time.
const BATCH_ROWS: usize = 1 << 16;

/// A row: its cell in each column that has been asked for.
pub(super) type RawRow<'a> = dyn Fn(usize) -> Cell<'a> + 'a;

/// Told how much more of a table's [`size`](RawTable::size) is done. It fails to stop the scan.
pub(super) type Advance<'a> = dyn Fn(u64) -> Result<()> + Sync + 'a;

#[derive(Clone)]
pub(super) struct RawTable {
    /// Only the header, if there is a `path`.
    pub table: Table,
    /// The file is opened again for each scan, as there may be more shards than a process may have open.
    path: Option<PathBuf>,
    /// The positions of the columns that have been asked for. No others are decoded.
    used: Vec<usize>,
    /// The work of a scan, for progress: bytes of a file, or rows in memory.
    pub size: u64,
}

impl RawTable {
    pub fn open(path: &Path) -> Result<Self> {
        let table = open_table(path, Dialect::Standard)?.header().clone();
        let size = path.metadata().map_err(Error::io(path))?.len();
        Ok(Self { table, path: Some(path.to_owned()), used: Vec::new(), size })
    }

    pub fn in_memory(table: Table) -> Self {
        Self { size: table.batch.num_rows() as u64, table, path: None, used: Vec::new() }
    }

    /// Those of the named columns that the table has.
    pub fn optional(&mut self, names: &[impl AsRef<str>]) -> Result<Field> {
        let mut field = Field::default();
        for name in names.iter().map(AsRef::as_ref) {
            let Some(position) = self.table.find(name)? else { continue };
            let column = self.used.iter().position(|&used| used == position).unwrap_or(self.used.len());
            self.used.extend((column == self.used.len()).then_some(position));
            field = field.or(column, name);
        }
        Ok(field)
    }

    /// Like [`optional`](Self::optional), but if any columns are named, the table must have one.
    pub fn field(&mut self, names: &[impl AsRef<str>]) -> Result<Field> {
        let field = self.optional(names)?;
        if field.exists() || names.is_empty() {
            return Ok(field);
        }
        let wanted = names.iter().map(|name| format!("`{}`", name.as_ref())).join(" or ");
        let columns = list_names(self.table.names());
        Err(self.table.error(format!("there is no column {wanted}; the columns are {columns}")))
    }

    /// Visits the rows, perhaps without those that `filter` does not keep, and counts them all. An error about the data
    /// gets the file's name and the row's number.
    pub fn scan(
        &self,
        filter: Option<RowFilter>,
        advance: &Advance,
        mut visit: impl FnMut(&RawRow) -> Result<()>,
    ) -> Result<usize> {
        let mut rows_before = 0;
        let mut visit_batch = |RowBatch { columns, left_out, bytes }| {
            let rows = columns.first().map_or(0, |column| column.len());
            let columns: std::result::Result<Vec<_>, _> = columns.iter().map(CellColumn::new).collect();
            let columns = columns.map_err(|cause| self.table.error(cause.to_string()))?;
            for row in 0..rows {
                let in_file = || rows_before + row + left_out.partition_point(|&before| before <= row);
                visit(&|column| columns[column].cell(row)).map_err(|error| self.place(error, in_file()))?;
            }
            rows_before += rows + left_out.len();
            advance(bytes)
        };
        if let Some(path) = &self.path {
            open_table(path, Dialect::Standard)?.stream(&self.used, filter, &mut visit_batch)?;
        } else {
            for first in (0..self.table.batch.num_rows()).step_by(BATCH_ROWS) {
                let batch = self.table.batch.slice(first, BATCH_ROWS.min(self.table.batch.num_rows() - first));
                let columns = self.used.iter().map(|&position| batch.column(position).clone()).collect();
                visit_batch(RowBatch { columns, left_out: Vec::new(), bytes: batch.num_rows() as u64 })?;
            }
        }
        Ok(rows_before)
    }

    fn place(&self, error: Error, row: usize) -> Error {
        let Error::Data(message) = error else { return error };
        let place = Place { row: Some(row + 1), ..message.place().clone() };
        self.table.error(message.at(place))
    }
}

/// Columns that stand for one field, each with its name. The first that is filled counts.
#[derive(Debug, Clone, Default)]
pub(super) struct Field(Vec<(usize, String)>);

impl Field {
    pub fn or(mut self, column: usize, name: &str) -> Self {
        self.0.push((column, name.to_owned()));
        self
    }

    pub fn exists(&self) -> bool {
        !self.0.is_empty()
    }

    pub fn lone_column(&self) -> Option<usize> {
        if let [(column, _)] = self.0[..] { Some(column) } else { None }
    }

    /// The first filled cell, and its column's name.
    #[inline]
    pub fn find<'a>(&self, row: &RawRow<'a>) -> Option<(Cell<'a>, &str)> {
        self.0.iter().map(|(column, name)| (row(*column), name.as_str())).find(|(cell, _)| !cell.is_missing())
    }

    #[inline]
    pub fn cell<'a>(&self, row: &RawRow<'a>) -> Cell<'a> {
        self.find(row).map_or(Cell::Empty, |(cell, _)| cell)
    }

    /// Like [`cell`](Self::cell), but in a lone column of codes `NA` is a code.
    #[inline]
    pub fn code<'a>(&self, row: &RawRow<'a>) -> Cell<'a> {
        self.lone_column().map_or_else(|| self.cell(row), row)
    }

    #[inline]
    pub fn id(&self, row: &RawRow) -> Result<Option<i64>> {
        self.find(row).map(|(cell, name)| cell.id().map_err(in_column(name))).transpose()
    }

    pub fn required_id(&self, row: &RawRow) -> Result<i64> {
        self.id(row)?.ok_or_else(|| in_column(&self.0[0].1)("the id is missing".into()))
    }

    #[inline]
    pub fn number(&self, row: &RawRow) -> Result<Option<f64>> {
        self.find(row).map_or(Ok(None), |(cell, name)| cell.number().map_err(in_column(name)))
    }

    pub fn time(&self, row: &RawRow) -> Result<Option<i64>> {
        self.find(row).map(|(cell, name)| cell.time().map_err(in_column(name))).transpose()
    }
}

pub(super) fn in_column(name: &str) -> impl Fn(String) -> Error + '_ {
    move |problem| Error::Data(Message::from(problem).at(Place { column: Some(name.to_owned()), ..Place::default() }))
}
