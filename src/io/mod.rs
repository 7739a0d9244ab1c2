//! Tables in and out, whole-or-nothing output, and settings files.
//!
//! Each file format is a `TableReader`, and `read` picks one by a file's content. `column` and `time` hold the one
//! parser of numbers and of times, and `cell` applies them row by row.

mod blocks;
mod cell;
mod column;
mod config;
mod infer;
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
mod stream;
mod table;
mod time;
mod write;

pub(crate) use cell::{Cell, CellColumn, round_to_digits};
pub(crate) use column::{BadCell, cell_text, float_array, floats, is_categorical, is_text, labels, numbers};
pub use config::read_config;
pub(crate) use input::{in_file, visible_files};
pub use json::to_json;
pub(crate) use names::{did_you_mean, find_name, hint, list_names, plain_name};
pub use output::Output;
pub use read::read_table;
pub(crate) use read::{load_table, open_table};
pub(crate) use records::Dialect;
pub use staging::discard_unfinished_outputs;
pub(crate) use stream::{RowBatch, RowFilter};
pub(crate) use table::MAX_CELLS;
pub use table::{METADATA_KEY, Table};
pub(crate) use time::{DAY, HOUR, MONTH, Times, parse_duration, parse_timestamp, times};
pub(crate) use write::text_delimiter;
