//! From a path to a table: one file in any format, or a folder of parts.

use std::path::{Path, PathBuf};

use itertools::Itertools;
use percent_encoding::percent_decode_str;
use rayon::prelude::*;

use super::infer::{constant_column, join};
use super::input::{Container, in_file, unusable, visible_files};
use super::read_csv::CsvReader;
use super::read_parquet::ParquetReader;
use super::records::Dialect;
use super::stream::TableReader;
use super::table::check_size;
use super::{Table, list_names};
use crate::error::{Error, Result};
use crate::progress::{Progress, Silent};

/// Opens one file, which may be a pipe, in whichever format its content shows.
pub(crate) fn open_table(path: &Path, dialect: Dialect) -> Result<Box<dyn TableReader>> {
    let (container, file) = Container::open(path).map_err(Error::io(path))?;
    Ok(match container {
        Container::Parquet => Box::new(ParquetReader::new(path, file.get_ref())?),
        Container::Gzip | Container::Plain => Box::new(CsvReader::new(path, container, file, dialect)?),
    })
}

/// Reads Parquet or delimited text (gzipped or not), told apart by content, or a folder of such parts.
pub fn read_table(path: &Path) -> Result<Table> {
    load_table(path, &Silent)
}

/// Like [`read_table`], but it can be cancelled.
pub(crate) fn load_table(path: &Path, progress: &dyn Progress) -> Result<Table> {
    if path.is_dir() { read_folder(path, progress) } else { open_table(path, Dialect::Unknown)?.collect(progress) }
}

/// A table as Spark, DuckDB and pyarrow write it: parts, perhaps in `column=value` folders.
fn read_folder(folder: &Path, progress: &dyn Progress) -> Result<Table> {
    let source = folder.display().to_string();
    let (mut parts, mut rows): (Vec<Table>, _) = (Vec::new(), 0);
    for path in part_paths(folder)? {
        let part = with_partition_columns(load_table(&path, progress)?, path.strip_prefix(folder).unwrap_or(&path))?;
        if let Some(first) = parts.first().filter(|first| !first.names().sorted().eq(part.names().sorted())) {
            let (firsts, others) = (list_names(first.names()), list_names(part.names()));
            let contrast = format!("{} has the columns {firsts} and {} has {others}", first.source, part.source);
            let problem = format!("a folder is read as the parts of one table, but {contrast}; name one file");
            return Err(unusable(&source, problem));
        }
        rows += part.batch.num_rows();
        check_size(&source, rows, part.batch.num_columns())?;
        parts.push(part);
    }
    let first = parts.first().ok_or_else(|| unusable(&source, "the folder has no Parquet or CSV files"))?;
    let columns = first.names().collect_vec().into_par_iter().map(|name| {
        let pieces: Vec<_> = parts.iter().map(|part| part.column(name).cloned()).try_collect()?;
        let mixed = || unusable(&source, format!("column `{name}` has different types in different parts"));
        Ok((name, join(&pieces).ok_or_else(mixed)?))
    });
    Table { source: source.clone(), ..first.clone() }.with_columns(columns.collect::<Result<Vec<_>>>()?)
}

fn part_paths(folder: &Path) -> Result<Vec<PathBuf>> {
    if folder.join("_delta_log").exists() {
        let problem = "a Delta table's files may hold deleted rows; export it as plain Parquet";
        return Err(Error::data(in_file(folder, problem)));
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
            columns.push((name.into_owned(), constant_column(value, part.batch.num_rows())));
        }
    }
    part.with_columns(columns)
}
