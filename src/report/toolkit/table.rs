//! A table of text, for a page or the terminal.

use std::fmt;

use comfy_table::{CellAlignment, LineStyle, TableStyle};
use itertools::Itertools;

use super::format::ABSENT;

/// A table of text. Columns of numbers are aligned right.
pub struct TextTable {
    pub(super) header: Vec<String>,
    pub rows: Vec<Vec<String>>,
}

impl TextTable {
    pub fn new<Row: IntoIterator<Item = String>>(
        header: impl IntoIterator<Item = impl Into<String>>,
        rows: impl IntoIterator<Item = Row>,
    ) -> Self {
        Self { header: header.into_iter().map_into().collect(), rows: rows.into_iter().map(Vec::from_iter).collect() }
    }

    /// Leaves out the columns that have no cells.
    pub fn sparse(header: Vec<String>, rows: Vec<Vec<Option<String>>>) -> Self {
        let kept = (0..header.len()).filter(|&column| rows.iter().any(|row| row[column].is_some())).collect_vec();
        let cells = rows.iter().map(|row| kept.iter().map(|&column| row[column].clone().unwrap_or(ABSENT.into())));
        Self::new(kept.iter().map(|&column| &header[column]), cells)
    }

    /// The class of each column's cells on a page.
    pub(super) fn classes(&self) -> Vec<&'static str> {
        let is_number = |cell: &String| cell.chars().next().is_none_or(|first| "0123456789+-–<>∞(".contains(first));
        let holds_numbers = |column| self.rows.iter().filter_map(|cells| cells.get(column)).all(is_number);
        (0..self.header.len())
            .map(|column| if column > 0 && holds_numbers(column) { "number" } else { "text" })
            .collect()
    }
}

/// Aligned columns under a ruled header, with no final line break.
impl fmt::Display for TextTable {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let is_number = |cell: &String| cell.trim_end_matches('%').replace(',', "").parse::<f64>().is_ok();
        let is_blank = |cell: &&String| matches!(cell.as_str(), "" | ABSENT);
        let mut table = comfy_table::Table::new();
        table.load_style(TableStyle::new().header_separator(LineStyle::none().fill('-')));
        table.set_header(&self.header).add_rows(&self.rows);
        for (index, column) in table.column_iter_mut().enumerate() {
            column.set_padding((if index == 0 { 0 } else { 2 }, 0));
            if self.rows.iter().filter_map(|row| row.get(index)).filter(|cell| !is_blank(cell)).all(is_number) {
                column.set_cell_alignment(CellAlignment::Right);
            }
        }
        f.write_str(&table.trim_fmt())
    }
}
