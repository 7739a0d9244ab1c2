//! A table of text, for a page or the terminal.

use std::fmt;

use comfy_table::{CellAlignment, LineStyle, TableStyle};

use super::format::ABSENT;

/// A table of text. Columns of numbers are aligned right.
#[derive(Debug, Clone)]
pub struct TextTable {
    pub header: Vec<String>,
    pub rows: Vec<Vec<String>>,
}

impl TextTable {
    /// A table with these column names and no rows.
    pub fn new(header: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self::of(header, [])
    }

    pub fn of(
        header: impl IntoIterator<Item = impl Into<String>>,
        rows: impl IntoIterator<Item = Vec<String>>,
    ) -> Self {
        Self { header: header.into_iter().map(Into::into).collect(), rows: rows.into_iter().collect() }
    }

    /// Adds a row.
    pub fn row(&mut self, cells: impl IntoIterator<Item = impl Into<String>>) -> &mut Self {
        self.rows.push(cells.into_iter().map(Into::into).collect());
        self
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

/// A table for the terminal.
pub fn table<S: ToString>(header: &[S], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    TextTable::of(header.iter().map(S::to_string), rows).to_string()
}
