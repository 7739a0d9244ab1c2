//! Tables in and out, whole-or-nothing output, and settings files.

mod cells;
mod config;
mod json;
mod names;
mod output;
mod read;
mod read_csv;
mod read_parquet;
mod replace;
mod staging;
mod table;
#[cfg(test)]
mod tests;
mod write;

pub(crate) use cells::is_missing;
pub use cells::{BadCell, cell_text, is_categorical, is_text, labels, numbers, truth_value};
pub use config::read_config;
pub use json::to_json;
pub use names::{did_you_mean, list_names, plain_name};
pub use output::Output;
pub(crate) use read::GZIP_MAGIC;
pub use read::read_table;
pub(crate) use read_parquet::PARQUET_MAGIC;
pub use staging::discard_unfinished_outputs;
pub(crate) use table::MAX_CELLS;
pub use table::{METADATA_KEY, Table};
pub use write::TableWriter;
pub(crate) use write::text_delimiter;
