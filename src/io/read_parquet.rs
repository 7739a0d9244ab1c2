//! Reading one Parquet file, a column per thread.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, FixedSizeBinaryArray, StringArray, new_empty_array};
use arrow::compute::{cast, concat};
use arrow::datatypes::DataType;
use itertools::Itertools;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ParquetRecordBatchReaderBuilder};
use rayon::prelude::*;

use super::table::{check_size, unreadable};
use super::{METADATA_KEY, Table};
use crate::error::{Error, Result};

pub(crate) const PARQUET_MAGIC: &[u8] = b"PAR1";

pub(super) fn read_parquet(path: &Path, source: &str) -> Result<Table> {
    let open = || File::open(path).map_err(Error::io(path));
    let footer = ArrowReaderMetadata::load(&open()?, Default::default()).map_err(unreadable(source))?;
    let fields = footer.schema().fields();
    let rows = usize::try_from(footer.metadata().file_metadata().num_rows()).map_err(unreadable(source))?;
    check_size(source, rows, fields.len())?;

    let read_column = |index: usize| -> Result<ArrayRef> {
        let reader = ParquetRecordBatchReaderBuilder::new_with_metadata(open()?, footer.clone())
            .with_projection(ProjectionMask::roots(footer.parquet_schema(), [index]))
            .with_batch_size(rows.max(1))
            .build()
            .map_err(unreadable(source))?;
        let mut pieces: Vec<ArrayRef> =
            reader.map_ok(|batch| batch.column(0).clone()).try_collect().map_err(unreadable(source))?;
        let column = match pieces.len() {
            0 => new_empty_array(fields[index].data_type()),
            1 => pieces.remove(0),
            _ => concat(&pieces.iter().map(AsRef::as_ref).collect_vec()).map_err(unreadable(source))?,
        };
        match column.data_type() {
            DataType::Dictionary(_, values) => cast(&column, values).map_err(unreadable(source)),
            DataType::FixedSizeBinary(16) => Ok(uuids(column.as_fixed_size_binary())),
            _ => Ok(column),
        }
    };
    let columns =
        (0..fields.len()).into_par_iter().map(|index| Ok((fields[index].name().clone(), read_column(index)?)));
    let metadata = footer.schema().metadata().get(METADATA_KEY).cloned();
    Ok(Table { metadata, ..Table::from_columns(source, columns.collect::<Result<_>>()?)? })
}

/// UUIDs as they are written in a text file, so that a patient has one id in both.
fn uuids(column: &FixedSizeBinaryArray) -> ArrayRef {
    let spell = |bytes: &[u8]| {
        let digits = format!("{:02x}", bytes.iter().format(""));
        [0..8, 8..12, 12..16, 16..20, 20..32].map(|group| &digits[group]).join("-")
    };
    Arc::new(column.iter().map(|bytes| bytes.map(spell)).collect::<StringArray>())
}
