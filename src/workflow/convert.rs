//! `convert`: raw tables to a panel file.

use std::path::Path;

use crate::convert::{Conversion, ConvertSettings, Converted, Format};
use crate::error::Result;
use crate::io::Output;
use crate::progress::Progress;

/// Converts the raw tables at `source` and writes the panel.
pub fn convert_files(
    format: Format,
    source: &Path,
    settings: &ConvertSettings,
    output: Output,
    progress: &dyn Progress,
) -> Result<Conversion> {
    let Converted { batch, summary } = crate::convert::convert(format, source, settings, progress)?;
    let name = output.path().to_string_lossy().to_lowercase();
    if [".csv", ".tsv"].iter().any(|ending| name.trim_end_matches(".gz").ends_with(ending)) {
        progress.warn("a text file cannot hold the columns' roles or the cohort's filters; write Parquet to keep them");
    }
    progress.start("Writing the panel", 1);
    output.save_table(&batch)?;
    progress.advance(1);
    Ok(summary)
}
