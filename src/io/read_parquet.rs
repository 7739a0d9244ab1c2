//! A Parquet file in batches, or whole with a column per thread.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::{
    ArrayRef, AsArray, FixedSizeBinaryArray, Float64Array, IntervalYearMonthArray, RecordBatch, StringArray,
};
use arrow::compute::cast;
use arrow::datatypes::{DataType, IntervalDayTimeType, IntervalUnit, Schema};
use itertools::Itertools;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder,
};
use parquet::errors::{ParquetError, Result as ParquetResult};
use rayon::prelude::*;

use super::Table;
use super::column::into_floats;

use super::input::damaged;
use super::stream::{RowBatch, RowFilter, TableReader, Visit};
use super::table::check_size;
use crate::error::Result;
use crate::progress::Progress;

const BATCH_ROWS: usize = 1 << 13;

pub(super) struct ParquetReader {
    header: Table,
    path: PathBuf,
    footer: ArrowReaderMetadata,
    rows: usize,
}

impl ParquetReader {
    pub fn new(path: &Path, file: &File) -> Result<Self> {
        let source = path.display().to_string();
        let footer = ArrowReaderMetadata::load(file, Default::default()).map_err(damaged(&source))?;
        let rows = footer.metadata().row_groups().iter().map(|group| group.num_rows()).fold(0, i64::saturating_add);
        let rows = usize::try_from(rows).map_err(damaged(&source))?;
        let header = Table::new(source, RecordBatch::new_empty(footer.schema().clone()));
        Ok(Self { header, path: path.to_owned(), footer, rows })
    }
}

impl TableReader for ParquetReader {
    fn header(&self) -> &Table {
        &self.header
    }

    fn stream(self: Box<Self>, columns: &[usize], _: Option<RowFilter>, visit: &mut Visit) -> Result<()> {
        let Self { header, path, footer, rows } = *self;
        let readers = columns.iter().map(|&index| ColumnReader::new(&path, &footer, index, BATCH_ROWS));
        let mut readers: Vec<_> = readers.try_collect().map_err(damaged(&header.source))?;
        let size = path.metadata().map_or(0, |file| file.len());
        (0..rows).step_by(BATCH_ROWS).try_for_each(|first| {
            let columns = readers.iter_mut().map(|reader| reader.read(BATCH_ROWS.min(rows - first)));
            let columns = columns.try_collect().map_err(damaged(&header.source))?;
            visit(RowBatch { columns, left_out: Vec::new(), bytes: size / rows.div_ceil(BATCH_ROWS) as u64 })
        })
    }

    /// Each column is one batch, so that nothing has to be copied together.
    fn collect(self: Box<Self>, progress: &dyn Progress) -> Result<Table> {
        let Self { header, path, footer, rows } = *self;
        check_size(&header.source, rows, header.batch.num_columns())?;
        if rows == 0 {
            return Ok(header);
        }
        let columns = footer.schema().fields().par_iter().enumerate().map(|(index, field)| {
            progress.check()?;
            let column = ColumnReader::new(&path, &footer, index, rows).and_then(|mut reader| reader.read(rows));
            Ok((field.name(), column.map_err(damaged(&header.source))?))
        });
        header.with_columns(columns.collect::<Result<Vec<_>>>()?)
    }
}

struct ColumnReader {
    values: ParquetRecordBatchReader,
    /// The library gives either an interval's days and time or its months, and drops the rest in silence.
    months: Option<ParquetRecordBatchReader>,
}

impl ColumnReader {
    fn new(path: &Path, footer: &ArrowReaderMetadata, index: usize, batch_rows: usize) -> ParquetResult<Self> {
        let open = |footer: ArrowReaderMetadata| {
            let projection = ProjectionMask::roots(footer.parquet_schema(), [index]);
            let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(File::open(path)?, footer);
            builder.with_projection(projection).with_batch_size(batch_rows).build()
        };
        let has_days = *footer.schema().field(index).data_type() == DataType::Interval(IntervalUnit::DayTime);
        let months = has_days.then(|| open(with_type(footer, index, DataType::Interval(IntervalUnit::YearMonth))?));
        Ok(Self { values: open(footer.clone())?, months: months.transpose()? })
    }

    fn read(&mut self, rows: usize) -> ParquetResult<ArrayRef> {
        let next = |reader: &mut ParquetRecordBatchReader| match reader.next().transpose()? {
            Some(batch) if batch.num_rows() == rows => Ok(batch.column(0).clone()),
            _ => Err(ParquetError::General("a column has not the rows that the footer counts".into())),
        };
        let column = next(&mut self.values)?;
        Ok(match (column.data_type(), &mut self.months) {
            (DataType::Dictionary(_, values), _) => cast(&column, values)?,
            (DataType::FixedSizeBinary(16), _) => uuids(column.as_fixed_size_binary()),
            // With NaN under its nulls, a panel can read the values as they lie.
            (DataType::Float64, _) => {
                let nulls = column.nulls().cloned();
                Arc::new(Float64Array::new(into_floats(column).into(), nulls))
            }
            (_, Some(months)) => with_months(column, next(months)?.as_primitive()),
            _ => column,
        })
    }
}

fn with_type(footer: &ArrowReaderMetadata, index: usize, data_type: DataType) -> ParquetResult<ArrowReaderMetadata> {
    let mut fields = footer.schema().fields().to_vec();
    fields[index] = footer.schema().field(index).clone().with_data_type(data_type).into();
    let options = ArrowReaderOptions::new().with_schema(Schema::new(fields).into());
    ArrowReaderMetadata::try_new(footer.metadata().clone(), options)
}

/// Intervals that have months become text, as no type that can be written back holds both parts.
fn with_months(days: ArrayRef, months: &IntervalYearMonthArray) -> ArrayRef {
    if months.iter().flatten().all(|months| months == 0) {
        return days;
    }
    let parts = months.iter().zip(days.as_primitive::<IntervalDayTimeType>()).map(|(months, rest)| {
        let parts = [(months?, "months"), (rest?.days, "days"), (rest?.milliseconds, "ms")];
        let shown = parts.into_iter().filter(|&(count, unit)| count != 0 || unit == "months");
        Some(shown.map(|(count, unit)| format!("{count} {unit}")).join(" "))
    });
    Arc::new(parts.collect::<StringArray>())
}

/// UUIDs as they are written in a text file, so that a patient has one id in both.
fn uuids(column: &FixedSizeBinaryArray) -> ArrayRef {
    let spell = |bytes: &[u8]| {
        let digits = format!("{:02x}", bytes.iter().format(""));
        [0..8, 8..12, 12..16, 16..20, 20..32].map(|group| &digits[group]).join("-")
    };
    Arc::new(column.iter().map(|bytes| bytes.map(spell)).collect::<StringArray>())
}
