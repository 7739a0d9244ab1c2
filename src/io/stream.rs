//! What every file format offers: its header, and then its rows in batches or all at once.

use arrow::array::ArrayRef;
use rustc_hash::FxHashMap;

use super::Table;
use crate::error::Result;
use crate::progress::Progress;

/// A table of which only the header has been read.
pub(crate) trait TableReader {
    /// The table without its rows.
    fn header(&self) -> &Table;

    /// Shows `visit` the rows in order, with the columns at these positions in the header. Where a format has no types,
    /// the columns are of trimmed text.
    fn stream(self: Box<Self>, columns: &[usize], filter: Option<RowFilter>, visit: &mut Visit) -> Result<()>;

    /// All the rows, with one type for each column.
    fn collect(self: Box<Self>, progress: &dyn Progress) -> Result<Table>;
}

pub(super) type Visit<'a> = dyn FnMut(RowBatch) -> Result<()> + 'a;

/// Lets a format leave out rows where that saves time. It may give them all the same.
pub(crate) struct RowFilter<'a> {
    /// A position in the batch.
    pub column: usize,
    /// Whether the rows with this text in the column are wanted.
    pub is_wanted: &'a dyn Fn(&str) -> bool,
    /// What it has said of each short cell so far, by the cell's bytes.
    pub answers: FxHashMap<u64, bool>,
}

impl RowFilter<'_> {
    /// Longer cells, and those with a quotation mark, are kept without asking.
    #[inline(always)]
    pub(super) fn keeps(&mut self, cell: &[u8]) -> bool {
        let key = cell.iter().fold(0, |key, &byte| key << 8 | u64::from(byte));
        cell.len() > 8 || self.answers.get(&key).copied().unwrap_or_else(|| self.ask(key, cell))
    }

    #[cold]
    fn ask(&mut self, key: u64, cell: &[u8]) -> bool {
        let is_kept = cell.contains(&b'"') || (self.is_wanted)(&String::from_utf8_lossy(cell.trim_ascii()));
        *self.answers.entry(key).or_insert(is_kept)
    }
}

/// Some rows of a table.
pub(crate) struct RowBatch {
    pub columns: Vec<ArrayRef>,
    /// For each row that a filter left out, how many of the batch's rows come before it.
    pub left_out: Vec<usize>,
    /// How much of the file it stands for.
    pub bytes: u64,
}
