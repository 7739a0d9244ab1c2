//! `convert`: raw tables to a panel file.

use std::path::Path;

use crate::convert::{Conversion, ConvertSettings, Converted, Format, convert, opening_schema};
use crate::error::Result;
use crate::io::{Output, text_delimiter};
use crate::progress::Progress;

/// Converts the raw tables at `source` and writes the panel.
pub fn convert_files(
    format: Format,
    source: &Path,
    settings: &ConvertSettings,
    output: Output,
    progress: &dyn Progress,
) -> Result<Conversion> {
    output.expect_table(&opening_schema())?;
    if text_delimiter(output.path()).is_some() {
        progress.warn("a text file cannot hold the columns' roles or the cohort's filters; write Parquet to keep them");
    }
    let Converted { batch, summary } = convert(format, source, settings, progress)?;
    progress.start("Writing the panel", 1);
    output.save_table(&batch)?;
    progress.advance(1);
    Ok(summary)
}
