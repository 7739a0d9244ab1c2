//! Tables in and out, whole-or-nothing output, and settings files.

mod cells;
mod config;
mod input;
mod json;
mod names;
mod output;
mod read;
mod read_csv;
mod read_parquet;
mod records;
mod replace;
mod staging;
mod table;
#[cfg(test)]
mod tests;
mod write;

pub use cells::{BadCell, cell_text, is_categorical, is_text, labels, numbers, truth_value};
pub(crate) use cells::{is_missing, parse_number, ticks_per_second};
pub use config::read_config;
pub(crate) use input::{Container, damaged, visible_files};
pub use json::to_json;
pub use names::{did_you_mean, find_name, list_names, plain_name};
pub use output::Output;
pub use read::read_table;
pub(crate) use records::unquote;
pub use staging::discard_unfinished_outputs;
pub(crate) use table::MAX_CELLS;
pub use table::{METADATA_KEY, Table};
pub use write::TableWriter;
pub(crate) use write::text_delimiter;
