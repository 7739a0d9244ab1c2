//! Writing a table as Parquet or delimited text, batch by batch.

use std::fmt::Write as _;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch};
use arrow::compute::nullif;
use arrow::datatypes::{Float32Type, Float64Type, SchemaRef};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use flate2::write::GzEncoder;
use itertools::Itertools;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::{ArrowColumnWriter, ArrowRowGroupWriterFactory, compute_leaves};
use parquet::basic::Compression;
use parquet::errors::ParquetError;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use rayon::prelude::*;

use super::json::not_finite;
use super::{METADATA_KEY, in_file, is_text};
use crate::error::{Error, Result};

/// A Parquet file under one of these endings would only look damaged.
const OTHER_FORMATS: [&str; 10] = ["xlsx", "xls", "json", "jsonl", "dta", "sav", "sas7bdat", "rds", "feather", "pkl"];

/// How a Parquet file's `created_by` begins if this program wrote it.
pub(super) const CREATOR: &str = "deconf version ";

const ROW_GROUP_ROWS: usize = 1 << 19;
/// Rows that one thread turns into text at a time.
const TEXT_ROWS: usize = 1 << 12;

/// Writes the batches of one table. The table is complete only after [`finish`](Self::finish).
///
/// A number that is not finite is an error, except in a panel, whose columns are the user's. There NaN means missing.
pub struct TableWriter {
    /// The table's final place, for messages.
    path: PathBuf,
    sink: TableSink,
}

enum TableSink {
    Parquet(Box<ParquetSink>),
    Text(TextSink),
}

impl TableWriter {
    /// The format follows from the end of `path`.
    pub(super) fn new(file: File, path: &Path, schema: &SchemaRef) -> Result<Self> {
        let ending = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        if OTHER_FORMATS.contains(&ending.as_str()) {
            let problem = format!("tables are not written as .{ending}; end the name in .parquet, .csv or .tsv");
            return Err(Error::usage(in_file(path, problem)));
        }
        let gzip = ending == "gz";
        let sink = match text_delimiter(path) {
            Some(delimiter) => TextSink::new(file, delimiter, gzip, schema).map(TableSink::Text),
            None => ParquetSink::new(file, schema).map(|sink| TableSink::Parquet(sink.into())).map_err(io_error),
        };
        Ok(Self { path: path.to_owned(), sink: sink.map_err(Error::io(path))? })
    }

    /// Appends rows. They must have the table's schema.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let is_panel = batch.schema_ref().metadata().contains_key(METADATA_KEY);
        let mut columns = batch.columns().to_vec();
        for (column, field) in columns.iter_mut().zip(batch.schema_ref().fields()) {
            if is_panel && field.is_nullable() {
                if let Some(is_nan) = find_floats(column, f64::is_nan) {
                    *column = nullif(column, &is_nan).expect("they have one length");
                }
            } else if find_floats(column, |value| !value.is_finite()).is_some() {
                return Err(not_finite(&self.path.display().to_string(), field.name()));
            }
        }
        match &mut self.sink {
            TableSink::Parquet(sink) => sink.write(&columns, batch.num_rows()).map_err(io_error),
            TableSink::Text(sink) => sink.write(&columns, batch.num_rows()),
        }
        .map_err(Error::io(&self.path))
    }

    /// Ends the table.
    pub fn finish(self) -> Result<()> {
        match self.sink {
            TableSink::Parquet(sink) => sink.finish().map_err(io_error),
            TableSink::Text(_) => Ok(()),
        }
        .map_err(Error::io(&self.path))
    }
}

/// The delimiter of a table with this name, or `None` for Parquet.
pub(crate) fn text_delimiter(path: &Path) -> Option<u8> {
    match path.to_string_lossy().to_lowercase().trim_end_matches(".gz").rsplit_once('.')?.1 {
        "csv" => Some(b','),
        "tsv" => Some(b'\t'),
        _ => None,
    }
}

/// Which cells hold a float that passes `test`, if any do.
fn find_floats(column: &ArrayRef, test: impl Fn(f64) -> bool) -> Option<BooleanArray> {
    let found = match column.as_primitive_opt::<Float32Type>() {
        Some(values) => BooleanArray::from_unary(values, |value| test(value.into())),
        None => BooleanArray::from_unary(column.as_primitive_opt::<Float64Type>()?, test),
    };
    (found.true_count() > 0).then_some(found)
}

/// Keeps the operating system's own words for a full disk.
fn io_error(error: ParquetError) -> io::Error {
    match error {
        ParquetError::External(cause) => io::Error::other(cause),
        other => io::Error::other(other),
    }
}

struct ParquetSink {
    file: SerializedFileWriter<BufWriter<File>>,
    factory: ArrowRowGroupWriterFactory,
    schema: SchemaRef,
    /// The encoders of the open row group, one for each leaf column.
    encoders: Vec<ArrowColumnWriter>,
    rows: usize,
}

impl ParquetSink {
    fn new(file: File, schema: &SchemaRef) -> parquet::errors::Result<Self> {
        let entry = schema.metadata().get(METADATA_KEY).map(|text| KeyValue::new(METADATA_KEY.into(), text.clone()));
        let mut properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .set_created_by(format!("{CREATOR}{}", env!("CARGO_PKG_VERSION")))
            .set_key_value_metadata(entry.map(|entry| vec![entry]));
        // Computed numbers rarely repeat, so a dictionary would only cost time.
        for field in schema.fields().iter().filter(|field| field.data_type().is_floating()) {
            properties = properties.set_column_dictionary_enabled(field.name().as_str().into(), false);
        }
        let writer = ArrowWriter::try_new(BufWriter::new(file), schema.clone(), Some(properties.build()))?;
        let (file, factory) = writer.into_serialized_writer()?;
        Ok(Self { file, factory, schema: schema.clone(), encoders: Vec::new(), rows: 0 })
    }

    fn write(&mut self, columns: &[ArrayRef], rows: usize) -> parquet::errors::Result<()> {
        for start in (0..rows).step_by(ROW_GROUP_ROWS) {
            let length = ROW_GROUP_ROWS.min(rows - start);
            if self.rows == 0 {
                self.encoders = self.factory.create_column_writers(self.file.flushed_row_groups().len())?;
            }
            let fields = self.schema.fields().iter().zip(columns);
            let leaves = fields.map(|(field, column)| compute_leaves(field, &column.slice(start, length)));
            let leaves: Vec<_> = leaves.flatten_ok().try_collect()?;
            self.encoders.par_iter_mut().zip(leaves).try_for_each(|(encoder, leaf)| encoder.write(&leaf))?;
            self.rows += length;
            if self.rows >= ROW_GROUP_ROWS {
                self.close_row_group()?;
            }
        }
        Ok(())
    }

    fn close_row_group(&mut self) -> parquet::errors::Result<()> {
        let mut group = self.file.next_row_group()?;
        for encoder in self.encoders.drain(..) {
            encoder.close()?.append_to_row_group(&mut group)?;
        }
        self.rows = 0;
        group.close().map(drop)
    }

    fn finish(mut self) -> parquet::errors::Result<()> {
        if self.rows > 0 {
            self.close_row_group()?;
        }
        Ok(self.file.into_inner()?.flush()?)
    }
}

struct TextSink {
    file: File,
    delimiter: u8,
    gzip: bool,
}

impl TextSink {
    fn new(file: File, delimiter: u8, gzip: bool, schema: &SchemaRef) -> io::Result<Self> {
        let mut sink = Self { file, delimiter, gzip };
        let mut lines = sink.lines();
        let names = schema.fields().iter().map(|field| field.name().clone());
        lines.write_record(names.update(defuse_formula))?;
        let header = sink.pack(lines)?;
        sink.file.write_all(&header)?;
        Ok(sink)
    }

    fn write(&mut self, columns: &[ArrayRef], rows: usize) -> io::Result<()> {
        for starts in (0..rows).step_by(TEXT_ROWS).collect_vec().chunks(32) {
            let blocks = starts.par_iter().map(|&start| self.format(columns, start..rows.min(start + TEXT_ROWS)));
            for block in blocks.collect::<io::Result<Vec<_>>>()? {
                self.file.write_all(&block)?;
            }
        }
        Ok(())
    }

    fn format(&self, columns: &[ArrayRef], rows: std::ops::Range<usize>) -> io::Result<Vec<u8>> {
        let options = FormatOptions::default();
        let formatters = columns.iter().map(|column| ArrayFormatter::try_new(column, &options));
        let formatters: Vec<_> = formatters.try_collect().map_err(io::Error::other)?;
        let (mut lines, mut cells) = (self.lines(), vec![String::new(); columns.len()]);
        for row in rows {
            for ((formatter, column), cell) in formatters.iter().zip(columns).zip(&mut cells) {
                cell.clear();
                write!(cell, "{}", formatter.value(row)).map_err(io::Error::other)?;
                if is_text(column.data_type()) {
                    defuse_formula(cell);
                }
            }
            lines.write_record(&cells)?;
        }
        self.pack(lines)
    }

    fn lines(&self) -> simd_csv::Writer<Vec<u8>> {
        simd_csv::WriterBuilder::new().delimiter(self.delimiter).from_writer(Vec::new())
    }

    /// Each block is a gzip member of its own, so that threads compress side by side.
    fn pack(&self, lines: simd_csv::Writer<Vec<u8>>) -> io::Result<Vec<u8>> {
        let text = lines.into_inner().map_err(|error| error.into_error())?;
        if !self.gzip {
            return Ok(text);
        }
        let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::new(3));
        encoder.write_all(&text)?;
        encoder.finish()
    }
}

/// A leading apostrophe makes a spreadsheet show the text instead of running it.
fn defuse_formula(text: &mut String) {
    let could_run = text.trim_start().starts_with(['=', '+', '-', '@']) || text.starts_with(['\t', '\r']);
    if could_run && !text.parse::<f64>().is_ok_and(f64::is_finite) {
        text.insert(0, '\'');
    }
}
