//! `convert`: raw tables to a panel file.

use std::path::Path;

use crate::convert::{Conversion, ConvertSettings, Converted, Format, make_panel, opening_schema};
use crate::error::Result;
use crate::io::{Output, text_delimiter};
use crate::progress::Progress;
use crate::report::ConvertWording;

/// Few enough that a cancel is soon noticed.
const ROWS_PER_WRITE: usize = 1 << 16;

/// Converts the raw tables at `path`: a folder, or for [`Format::Events`] a mapping file.
pub fn convert(format: Format, path: &Path, settings: &ConvertSettings, progress: &dyn Progress) -> Result<Converted> {
    make_panel(format, path, settings, &ConvertWording, progress)
}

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
    progress.start("Writing the panel", summary.rows as u64);
    let mut writer = output.table_writer(batch.schema_ref())?;
    for first in (0..summary.rows).step_by(ROWS_PER_WRITE) {
        let rows = batch.slice(first, ROWS_PER_WRITE.min(summary.rows - first));
        writer.write(&rows)?;
        progress.step(rows.num_rows() as u64)?;
    }
    writer.finish()?;
    output.commit()?;
    Ok(summary)
}
