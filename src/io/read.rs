//! From a path to a table: one file in any format, or a folder of parts.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, StringArray, new_null_array};
use arrow::compute::{cast, concat};
use arrow::datatypes::DataType;
use itertools::Itertools;
use percent_encoding::percent_decode_str;
use rayon::prelude::*;

use super::read_csv::{read_csv, typed_column};
use super::read_parquet::read_parquet;
use super::table::check_size;
use super::{Container, Table, damaged, labels, list_names, visible_files};
use crate::error::{Error, Result};

const MAX_TEXT_BYTES: u64 = 4_000_000_000;

/// Reads Parquet or delimited text (gzipped or not), told apart by content, or a folder of such parts.
pub fn read_table(path: &Path) -> Result<Table> {
    if path.is_dir() { read_folder(path) } else { read_file(path) }
}

fn read_file(path: &Path) -> Result<Table> {
    let source = path.display().to_string();
    let (container, file) = Container::open(path).map_err(Error::io(path))?;
    let size = file.get_ref().metadata().map_err(Error::io(path))?.len();
    if container == Container::Parquet {
        return read_parquet(path, &source);
    }
    let too_long = || Error::data(format!("{source}: text files may hold at most 4 GB; save the table as Parquet"));
    if size > MAX_TEXT_BYTES {
        return Err(too_long());
    }
    let mut bytes = Vec::with_capacity(size as usize + 1);
    container.unpack(file).take(MAX_TEXT_BYTES + 1).read_to_end(&mut bytes).map_err(damaged(&source))?;
    if bytes.len() as u64 > MAX_TEXT_BYTES {
        return Err(too_long());
    }
    read_csv(bytes, &source)
}

/// A table as Spark, DuckDB and pyarrow write it: parts, perhaps in `column=value` folders.
fn read_folder(folder: &Path) -> Result<Table> {
    let source = folder.display().to_string();
    let (mut parts, mut rows): (Vec<Table>, _) = (Vec::new(), 0);
    for path in part_paths(folder)? {
        let part = with_partition_columns(read_file(&path)?, path.strip_prefix(folder).unwrap_or(&path))?;
        if let Some(first) = parts.first().filter(|first| !first.names().sorted().eq(part.names().sorted())) {
            return Err(Error::data(format!(
                "{source}: a folder is read as the parts of one table, but {} has the columns {} and {} has {}; name \
                 one file",
                first.source,
                list_names(first.names()),
                part.source,
                list_names(part.names())
            )));
        }
        rows += part.batch.num_rows();
        check_size(&source, rows, part.batch.num_columns())?;
        parts.push(part);
    }
    let first =
        parts.first().ok_or_else(|| Error::data(format!("{source}: the folder has no Parquet or CSV files")))?;
    let columns = first.names().collect_vec().into_par_iter().map(|name| {
        let pieces: Vec<_> = parts.iter().map(|part| part.column(name)).try_collect()?;
        let column = join(&pieces)
            .ok_or_else(|| Error::data(format!("{source}: column `{name}` has different types in different parts")))?;
        Ok((name.to_owned(), column))
    });
    Ok(Table { metadata: first.metadata.clone(), ..Table::from_columns(&source, columns.collect::<Result<_>>()?)? })
}

fn part_paths(folder: &Path) -> Result<Vec<PathBuf>> {
    if folder.join("_delta_log").exists() {
        return Err(Error::data(format!(
            "{}: a Delta table's files may hold deleted rows; export it as plain Parquet",
            folder.display()
        )));
    }
    let mut paths = visible_files(folder, usize::MAX)?;
    paths.retain(|path| {
        let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        // Spark leaves an empty file for a part without rows.
        let is_empty = path.metadata().is_ok_and(|file| file.len() == 0);
        !is_empty && ["parquet", "parq", "pq", "csv", "tsv", "gz"].contains(&extension.as_str())
    });
    Ok(paths)
}

fn with_partition_columns(part: Table, relative_path: &Path) -> Result<Table> {
    let mut columns = part.names().map(str::to_owned).zip(part.batch.columns().iter().cloned()).collect_vec();
    for folder in relative_path.parent().into_iter().flatten() {
        let folder = folder.to_string_lossy();
        let Some((name, value)) = folder.split_once('=') else { continue };
        let [name, value] = [name, value].map(|text| percent_decode_str(text).decode_utf8_lossy());
        if part.names().all(|other| other != name) {
            let value = if value == "__HIVE_DEFAULT_PARTITION__" { "" } else { &value };
            columns.push((name.into_owned(), typed_column(value, part.batch.num_rows())));
        }
    }
    Ok(Table { metadata: part.metadata, ..Table::from_columns(&part.source, columns)? })
}

/// One column from its pieces. A writer that infers types part by part may have given them different ones.
fn join(pieces: &[&ArrayRef]) -> Option<ArrayRef> {
    let has_values = |piece: &ArrayRef| piece.logical_null_count() < piece.len();
    let types = pieces.iter().filter(|piece| has_values(piece)).map(|piece| piece.data_type()).unique().collect_vec();
    let common = match types[..] {
        [] => &DataType::Float64,
        [only] => only,
        _ if types.iter().all(|each| each.is_integer()) => &DataType::Int64,
        _ if types.iter().all(|each| each.is_numeric()) => &DataType::Float64,
        _ => &DataType::Utf8,
    };
    let convert = |piece: &ArrayRef| match piece.data_type() {
        _ if !has_values(piece) => Some(new_null_array(common, piece.len())),
        own if own != common && *common == DataType::Utf8 => {
            labels(piece).ok().map(|text: StringArray| Arc::new(text) as ArrayRef)
        }
        _ => cast(piece, common).ok(),
    };
    let pieces: Vec<ArrayRef> = pieces.iter().map(|piece| convert(piece)).collect::<Option<_>>()?;
    concat(&pieces.iter().map(AsRef::as_ref).collect_vec()).ok()
}
