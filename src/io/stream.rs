//! What every file format offers: its header, and then its rows in batches or all at once.

use arrow::array::ArrayRef;

use super::Table;
use crate::error::Result;
use crate::progress::Progress;

/// A table of which only the header has been read.
pub(crate) trait TableReader {
    /// The table without its rows.
    fn header(&self) -> &Table;

    /// Shows `visit` the rows in order. Where a format has no types, the columns are of trimmed text.
    fn stream(self: Box<Self>, selection: Selection, visit: &mut dyn FnMut(Batch) -> Result<()>) -> Result<()>;

    /// All the rows, with one type for each column.
    fn collect(self: Box<Self>, progress: &dyn Progress) -> Result<Table>;
}

/// What is wanted of a table.
#[derive(Clone, Copy)]
pub(crate) struct Selection<'a> {
    /// Positions in the header. A batch has these columns, in this order.
    pub columns: &'a [usize],
    pub filter: Option<RowFilter<'a>>,
}

/// Lets a format leave out rows where that saves time. It may give them all the same.
#[derive(Clone, Copy)]
pub(crate) struct RowFilter<'a> {
    /// A position in the batch.
    pub column: usize,
    /// Whether the rows with this text in the column are wanted.
    pub keeps: &'a dyn Fn(&str) -> bool,
}

/// Some rows of a table.
pub(crate) struct Batch {
    pub columns: Vec<ArrayRef>,
    /// For each row that a filter left out, how many of the batch's rows come before it.
    pub left_out: Vec<usize>,
    /// How much of the file it stands for.
    pub bytes: u64,
}
