//! Rows of Arrow batches, from Parquet or from memory.

use std::fs::File;
use std::path::Path;

use arrow::array::{Array, ArrayRef, AsArray, Float32Array, Float64Array, Int64Array, StringViewArray, make_array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, TimeUnit};
use arrow::error::ArrowError;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;

use super::{Advance, RawTable, Visit};
use crate::convert::cell::{Cell, round_to_digits};
use crate::error::{Error, Result};
use crate::io::{damaged, ticks_per_second};

const BATCH_ROWS: usize = 1 << 13;

fn open(path: &Path) -> Result<ParquetRecordBatchReaderBuilder<File>> {
    let file = File::open(path).map_err(Error::io(path))?;
    ParquetRecordBatchReaderBuilder::try_new(file).map_err(damaged(&path.display().to_string()))
}

pub(super) fn parquet_names(path: &Path) -> Result<Vec<String>> {
    Ok(open(path)?.schema().fields().iter().map(|field| field.name().clone()).collect())
}

/// `used` is sorted.
pub(super) fn scan_parquet(
    table: &RawTable,
    path: &Path,
    used: &[usize],
    advance: &Advance,
    visit: &mut Visit,
) -> Result<()> {
    let builder = open(path)?;
    let rows = builder.metadata().file_metadata().num_rows().max(1) as f64;
    let bytes_before = |row: u64| (table.size as f64 * row as f64 / rows) as u64;
    let projection = ProjectionMask::roots(builder.parquet_schema(), used.iter().copied());
    let reader = builder.with_projection(projection).with_batch_size(BATCH_ROWS).build();
    let mut first_row = 0;
    for batch in reader.map_err(damaged(&table.source))? {
        let batch = batch.map_err(damaged(&table.source))?;
        scan(table, used.iter().copied().zip(batch.columns()).collect(), first_row, visit)?;
        let next_row = first_row + batch.num_rows() as u64;
        if !advance(bytes_before(next_row) - bytes_before(first_row)) {
            break;
        }
        first_row = next_row;
    }
    Ok(())
}

/// Visits the rows of `arrays`, each of which comes with its position in the table.
pub(super) fn scan(table: &RawTable, arrays: Vec<(usize, &ArrayRef)>, first_row: u64, visit: &mut Visit) -> Result<()> {
    let mut columns: Vec<Option<Column>> = table.names.iter().map(|_| None).collect();
    for &(position, array) in &arrays {
        let unusable = |cause| table.error(format!("column `{}` cannot be used ({cause})", table.names[position]));
        columns[position] = Some(Column::new(array).map_err(unusable)?);
    }
    for row in 0..arrays.first().map_or(0, |(_, array)| array.len()) {
        let cell = |column: usize| columns[column].as_ref().map_or(Cell::Empty, |column| column.cell(row));
        visit(&cell).map_err(|fault| table.row_error(first_row + row as u64, fault))?;
    }
    Ok(())
}

enum Column {
    Text(StringViewArray),
    Integer(Int64Array),
    Single(Float32Array),
    Number(Float64Array),
    /// With the ticks per second.
    Time(Int64Array, i64),
}

impl Column {
    fn new(array: &ArrayRef) -> std::result::Result<Self, ArrowError> {
        let ticks = || array.to_data().into_builder().data_type(DataType::Int64).build().map(make_array);
        Ok(match array.data_type() {
            DataType::Dictionary(_, values) => Self::new(&cast(array, values)?)?,
            DataType::Date32 | DataType::Date64 => {
                Self::new(&cast(array, &DataType::Timestamp(TimeUnit::Second, None))?)?
            }
            DataType::Timestamp(unit, _) => Self::Time(ticks()?.as_primitive().clone(), ticks_per_second(*unit)),
            DataType::Float32 => Self::Single(array.as_primitive().clone()),
            whole if whole.is_integer() || *whole == DataType::Boolean => {
                Self::Integer(cast(array, &DataType::Int64)?.as_primitive().clone())
            }
            other if other.is_numeric() => Self::Number(cast(array, &DataType::Float64)?.as_primitive().clone()),
            _ => Self::Text(cast(array, &DataType::Utf8View)?.as_string_view().clone()),
        })
    }

    fn cell(&self, row: usize) -> Cell<'_> {
        match self {
            Self::Text(text) if text.is_valid(row) => Cell::from_bytes(text.value(row).as_bytes()),
            Self::Integer(integers) if integers.is_valid(row) => Cell::Integer(integers.value(row)),
            // Widened as it is, 2.2 would become 2.2000000477 and pass the rule `lactate > 2.2`.
            Self::Single(numbers) if numbers.is_valid(row) => match f64::from(numbers.value(row)) {
                whole if whole.fract() == 0.0 => Cell::Number(whole),
                number => Cell::Number(round_to_digits(number, 7)),
            },
            Self::Number(numbers) if numbers.is_valid(row) => Cell::Number(numbers.value(row)),
            Self::Time(ticks, per_second) if ticks.is_valid(row) => {
                Cell::Time(ticks.value(row).div_euclid(*per_second))
            }
            _ => Cell::Empty,
        }
    }
}
