//! Reading one Parquet file, a column per thread.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, FixedSizeBinaryArray, IntervalYearMonthArray, StringArray, new_empty_array};
use arrow::compute::{cast, concat};
use arrow::datatypes::{DataType, IntervalDayTimeType, IntervalUnit, Schema};
use itertools::Itertools;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::errors::Result as ParquetResult;
use rayon::prelude::*;

use super::table::check_size;
use super::{METADATA_KEY, Table, damaged};
use crate::error::{Error, Result};

pub(super) fn read_parquet(path: &Path, source: &str) -> Result<Table> {
    let file = File::open(path).map_err(Error::io(path))?;
    let footer = ArrowReaderMetadata::load(&file, Default::default()).map_err(damaged(source))?;
    let fields = footer.schema().fields();
    let rows = usize::try_from(footer.metadata().file_metadata().num_rows()).map_err(damaged(source))?;
    check_size(source, rows, fields.len())?;

    let columns = fields
        .par_iter()
        .enumerate()
        .map(|(index, field)| Ok((field.name().clone(), read_column(path, &footer, index).map_err(damaged(source))?)));
    let metadata = footer.schema().metadata().get(METADATA_KEY).cloned();
    Ok(Table { metadata, ..Table::from_columns(source, columns.collect::<Result<_>>()?)? })
}

fn read_column(path: &Path, footer: &ArrowReaderMetadata, index: usize) -> ParquetResult<ArrayRef> {
    let column = decode(path, footer, index)?;
    Ok(match column.data_type() {
        DataType::Dictionary(_, values) => cast(&column, values)?,
        DataType::FixedSizeBinary(16) => uuids(column.as_fixed_size_binary()),
        // The library gives either an interval's days and time or its months, and drops the rest in silence.
        DataType::Interval(IntervalUnit::DayTime) => {
            let months = decode(path, &with_type(footer, index, DataType::Interval(IntervalUnit::YearMonth))?, index)?;
            with_months(column, months.as_primitive())
        }
        _ => column,
    })
}

fn decode(path: &Path, footer: &ArrowReaderMetadata, index: usize) -> ParquetResult<ArrayRef> {
    let reader = ParquetRecordBatchReaderBuilder::new_with_metadata(File::open(path)?, footer.clone())
        .with_projection(ProjectionMask::roots(footer.parquet_schema(), [index]))
        .with_batch_size(footer.metadata().file_metadata().num_rows().max(1) as usize)
        .build()?;
    let mut pieces: Vec<ArrayRef> = reader.map_ok(|batch| batch.column(0).clone()).try_collect()?;
    Ok(match pieces.len() {
        0 => new_empty_array(footer.schema().field(index).data_type()),
        1 => pieces.remove(0),
        _ => concat(&pieces.iter().map(AsRef::as_ref).collect_vec())?,
    })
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
