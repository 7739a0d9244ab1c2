//! Telling this program's outputs from anything else, so that `force` replaces only the former.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use itertools::Itertools;
use parquet::file::metadata::ParquetMetaDataReader;

use super::METADATA_KEY;
use super::input::Container;
use super::write::CREATOR;

/// In each output folder: the command that wrote it, and then the names that it wrote, one a line.
const CONTENTS: &str = ".deconf";
/// What file managers leave in a folder that was only looked at.
const LITTER: [&str; 2] = [".DS_Store", "Thumbs.db"];

fn names_in(folder: &Path) -> io::Result<BTreeSet<String>> {
    fs::read_dir(folder)?.map_ok(|entry| entry.file_name().to_string_lossy().into_owned()).collect()
}

/// Lists a finished folder's contents in it.
pub(super) fn mark_folder(folder: &Path, command: &str) -> io::Result<()> {
    fs::write(folder.join(CONTENTS), format!("{command}\n{}\n", names_in(folder)?.iter().join("\n")))
}

/// The command whose output a folder is.
pub(super) fn written_by(folder: &Path) -> Option<String> {
    fs::read_to_string(folder.join(CONTENTS)).ok()?.lines().next().map(str::to_owned)
}

/// Anything under `folder` that this program did not write.
pub(super) fn foreign_entry(folder: &Path) -> io::Result<Option<PathBuf>> {
    let listed = fs::read_to_string(folder.join(CONTENTS)).unwrap_or_default();
    for name in names_in(folder)?.iter().filter(|name| *name != CONTENTS && !LITTER.contains(&name.as_str())) {
        let path = folder.join(name);
        if !listed.lines().skip(1).contains(name.as_str()) || path.is_symlink() {
            return Ok(Some(path));
        }
        if path.is_dir()
            && let Some(entry) = foreign_entry(&path)?
        {
            return Ok(Some(entry));
        }
    }
    Ok(None)
}

/// What a file is, as far as its opening tells.
#[derive(Debug, PartialEq)]
pub(super) enum FileKind {
    Empty,
    /// Parquet that names another writer, or none.
    ForeignParquet,
    /// This program's Parquet, with its own metadata or without.
    Parquet {
        has_metadata: bool,
    },
    /// A page or a plot, by its first tag.
    Markup(String),
    /// Text has no place for a writer's name, so it is known by the first three cells of its header and the last.
    Text {
        first: Vec<String>,
        last: Option<String>,
    },
}

impl FileKind {
    pub(super) fn of(path: &Path) -> io::Result<Self> {
        let (container, file) = Container::open(path)?;
        if file.buffer().is_empty() {
            return Ok(Self::Empty);
        }
        if container == Container::Parquet {
            let footer = ParquetMetaDataReader::new().parse_and_finish(file.get_ref()).ok();
            let ours = footer.as_ref().map(|footer| footer.file_metadata());
            let ours = ours.filter(|file| file.created_by().is_some_and(|creator| creator.starts_with(CREATOR)));
            return Ok(ours.map_or(Self::ForeignParquet, |file| Self::Parquet {
                has_metadata: file.key_value_metadata().into_iter().flatten().any(|entry| entry.key == METADATA_KEY),
            }));
        }
        let mut line = Vec::new();
        BufReader::new(container.unpack(file).take(1 << 20)).read_until(b'\n', &mut line)?;
        let line = String::from_utf8_lossy(&line);
        if line.starts_with('<') {
            return Ok(Self::Markup(line.split([' ', '>']).take(1).collect()));
        }
        let mut cells = line.trim_end().split([',', '\t']).map(str::to_owned);
        Ok(Self::Text { first: cells.clone().take(3).collect(), last: cells.next_back() })
    }

    /// Whether the two are alike but for their last columns.
    pub(super) fn begins_like(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Text { first, .. }, Self::Text { first: others, .. }) => first == others,
            _ => self == other,
        }
    }
}
