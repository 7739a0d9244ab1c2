//! Results as plain text: the `Display` of each result type.

mod ablation;
mod checks;
mod convert;
mod demo;
mod fit;
mod inspect;
mod predict;
mod screen;
mod simulate;

use std::fmt;

use comfy_table::{CellAlignment, LineStyle, Table, TableStyle};
use itertools::Itertools;

use super::toolkit::format::ABSENT;

/// Aligned columns under a ruled header, with no final line break. Columns of numbers are flush right.
pub fn table<S: ToString>(header: &[S], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let rows: Vec<_> = rows.into_iter().collect();
    let is_number = |cell: &String| cell.trim_end_matches('%').replace(',', "").parse::<f64>().is_ok();
    let is_blank = |cell: &&String| matches!(cell.as_str(), "" | ABSENT);
    let is_numeric =
        |column| rows.iter().filter_map(|row| row.get(column)).filter(|cell| !is_blank(cell)).all(is_number);
    let mut table = Table::new();
    table.load_style(TableStyle::new().header_separator(LineStyle::none().fill('-')));
    table.set_header(header.iter().map(S::to_string)).add_rows(rows.iter());
    for (index, column) in table.column_iter_mut().enumerate() {
        column.set_padding((if index == 0 { 0 } else { 2 }, 0));
        if is_numeric(index) {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    table.trim_fmt()
}

/// Writes the parts that are not empty, with a blank line between them.
fn paragraphs(f: &mut fmt::Formatter, parts: impl IntoIterator<Item = String>) -> fmt::Result {
    write!(f, "{}", parts.into_iter().filter(|part| !part.is_empty()).format("\n\n"))
}
