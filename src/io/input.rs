//! Finding input files, and telling by their content what they are.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use flate2::bufread::MultiGzDecoder;
use itertools::Itertools;
use walkdir::{DirEntry, WalkDir};

use crate::error::{Error, Result};
use crate::message::Message;

/// How a file holds its table.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Container {
    Parquet,
    Gzip,
    Plain,
}

impl Container {
    /// Opens a file, which may be a pipe, and looks at its first bytes without using them up.
    pub fn open(path: &Path) -> io::Result<(Self, BufReader<File>)> {
        let mut file = BufReader::with_capacity(1 << 16, File::open(path)?);
        let container = match file.fill_buf()? {
            [b'P', b'A', b'R', b'1', ..] => Self::Parquet,
            [0x1f, 0x8b, ..] => Self::Gzip,
            _ => Self::Plain,
        };
        Ok((container, file))
    }

    /// The text in a file that is not Parquet.
    pub fn unpack(self, file: BufReader<File>) -> Box<dyn Read + Send> {
        if self == Self::Gzip { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) }
    }
}

/// The files down to `depth` under a folder, in order, without what Spark and file managers hide by `.` or `_`.
pub(crate) fn visible_files(folder: &Path, depth: usize) -> Result<Vec<PathBuf>> {
    let is_visible =
        |entry: &DirEntry| entry.depth() == 0 || !entry.file_name().to_string_lossy().starts_with(['.', '_']);
    let entries = WalkDir::new(folder).follow_links(true).max_depth(depth).sort_by_file_name().into_iter();
    let files = entries.filter_entry(is_visible).filter_ok(|entry| entry.file_type().is_file());
    files.map_ok(DirEntry::into_path).try_collect().map_err(|cause| Error::io(folder)(cause.into()))
}

/// A message about a file or folder.
pub(crate) fn in_file(path: &Path, message: impl Into<Message>) -> Message {
    message.into().in_source(&path.display().to_string())
}

/// An error about the table that messages call `source`.
pub(super) fn unusable(source: &str, message: impl Into<Message>) -> Error {
    Error::Data(message.into().in_source(source))
}

/// An adapter for `map_err` for what a file format's library reports.
pub(super) fn damaged<E: std::fmt::Display>(source: &str) -> impl Fn(E) -> Error + '_ {
    move |cause| unusable(source, format!("the file is cut short or damaged ({cause}); download or save it again"))
}
