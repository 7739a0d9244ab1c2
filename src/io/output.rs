//! An output that appears whole or not at all.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use serde::Serialize;
use walkdir::WalkDir;

use super::replace::{FileKind, foreign_entry, is_same_kind, mark_folder};
use super::staging::Staging;
use super::{TableWriter, to_json};
use crate::error::{Error, Result};

/// A file or folder that is being written. Claim it before the work, so that a refusal is quick.
///
/// Nothing shows at its path until it is committed, and dropping it leaves the path as it was. A folder is filled by
/// the `write` methods, whose names may have subfolders, and then committed. A file is written and committed at once
/// by a `save` method. Tables are Parquet unless their name ends in `.csv` or `.tsv`, with or without `.gz`.
#[derive(Debug)]
pub struct Output {
    /// As the user wrote it.
    path: PathBuf,
    /// Absolute, with links resolved.
    target: PathBuf,
    is_folder: bool,
    force: bool,
    staging: Staging,
}

impl Output {
    /// Claims a file. With `force` it may replace an earlier output of the same kind.
    pub fn file(path: &Path, force: bool) -> Result<Self> {
        Self::claim(path, false, force)
    }

    /// Claims a folder. With `force` it may replace one that holds nothing but an earlier output of the same kind.
    pub fn folder(path: &Path, force: bool) -> Result<Self> {
        let output = Self::claim(path, true, force)?;
        fs::create_dir(output.staging.draft()).map_err(Error::io(path))?;
        Ok(output)
    }

    fn claim(path: &Path, is_folder: bool, force: bool) -> Result<Self> {
        let target = fs::canonicalize(path).or_else(|_| std::path::absolute(path)).map_err(Error::io(path))?;
        let target: PathBuf = target.components().collect();
        // Checked before anything is made beside the path, and again when it is about to be replaced.
        check_target(path, &target, is_folder, force)?;
        let staging = Staging::claim(&target, path)?;
        Ok(Self { path: path.to_owned(), target, is_folder, force, staging })
    }

    /// Where the output will be.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Claims a folder inside a folder. Commit it before the outer one.
    pub fn subfolder(&self, name: &str) -> Result<Self> {
        let mut inner = Self::folder(&self.staging.draft().join(name), false)?;
        inner.path = self.path.join(name);
        Ok(inner)
    }

    /// Adds a file to a folder.
    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> Result<()> {
        let (mut file, path) = self.create(Some(name))?;
        std::io::Write::write_all(&mut file, bytes.as_ref()).map_err(Error::io(&path))
    }

    /// Adds a JSON file to a folder. A number that is not finite is an error.
    pub fn write_json(&self, name: &str, value: &impl Serialize) -> Result<()> {
        self.write(name, to_json(name, value)?)
    }

    /// Adds a table to a folder.
    pub fn write_table(&self, name: &str, batch: &RecordBatch) -> Result<()> {
        self.write_batch(Some(name), batch)
    }

    /// Starts a table that comes in batches: `name` in a folder, or with `None` the file itself.
    /// Finish the writer, then commit.
    pub(crate) fn table_writer(&self, name: Option<&str>, schema: &SchemaRef) -> Result<TableWriter> {
        let (file, path) = self.create(name)?;
        TableWriter::new(file, &path, schema)
    }

    /// Writes a file and commits it.
    pub fn save(self, bytes: impl AsRef<[u8]>) -> Result<()> {
        fs::write(self.staging.draft(), bytes).map_err(Error::io(&self.path))?;
        self.commit()
    }

    /// Writes a table as the file and commits it.
    pub fn save_table(self, batch: &RecordBatch) -> Result<()> {
        self.write_batch(None, batch)?;
        self.commit()
    }

    /// Puts the output in its place.
    pub fn commit(self) -> Result<()> {
        let draft = self.staging.draft();
        seal(&draft).map_err(Error::io(&self.path))?;
        check_target(&self.path, &self.target, self.is_folder, self.force)?;
        if let Ok(old) = fs::metadata(&self.target) {
            if !is_same_kind(&self.target, &draft).map_err(Error::io(&self.path))? {
                return Err(not_ours(&self.path, "it is not an earlier output of this kind"));
            }
            // An output that its owner has made private stays private.
            fs::set_permissions(&draft, old.permissions()).map_err(Error::io(&self.path))?;
        }
        self.staging.publish(&self.target).map_err(Error::io(&self.path))
    }

    fn write_batch(&self, name: Option<&str>, batch: &RecordBatch) -> Result<()> {
        let mut writer = self.table_writer(name, batch.schema_ref())?;
        writer.write(batch)?;
        writer.finish()
    }

    /// A new file in the draft, and the path that it will have.
    fn create(&self, name: Option<&str>) -> Result<(File, PathBuf)> {
        assert_eq!(name.is_some(), self.is_folder, "only the files of a folder have names");
        let (mut draft, mut path) = (self.staging.draft(), self.path.clone());
        draft.extend(name);
        path.extend(name);
        let file = draft.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| File::create(&draft));
        Ok((file.map_err(Error::io(&path))?, path))
    }
}

fn check_target(path: &Path, target: &Path, is_folder: bool, force: bool) -> Result<()> {
    let refuse = |reason: &str| Err(Error::Failed(format!("{}: {reason}", path.display())));
    let Ok(found) = fs::metadata(target) else { return Ok(()) };
    if is_folder && !found.is_dir() {
        return refuse("this is a file, but the output is a folder; choose another name");
    }
    if !is_folder && !found.is_file() {
        return refuse("this is a folder or a device, but the output is a file; give a file name");
    }
    if std::env::current_dir().and_then(fs::canonicalize).is_ok_and(|current| current.starts_with(target)) {
        return refuse("the output is a whole folder and cannot replace the current one; name a new folder");
    }
    if is_folder {
        if let Some(entry) = foreign_entry(target).map_err(Error::io(path))? {
            let name = entry.strip_prefix(target).unwrap_or(&entry).display();
            return Err(not_ours(path, &format!("it holds `{name}`, which deconf did not write")));
        }
        if fs::read_dir(target).map_err(Error::io(path))?.next().is_none() {
            return Ok(());
        }
    } else if FileKind::of(target).map_err(Error::io(path))? == FileKind::ForeignParquet {
        return Err(not_ours(path, "deconf did not write it"));
    }
    if force { Ok(()) } else { refuse("already exists; add --force to replace it") }
}

fn not_ours(path: &Path, reason: &str) -> Error {
    Error::Failed(format!(
        "{}: already exists, and not even --force replaces it, because {reason}; move that away or choose another name",
        path.display()
    ))
}

/// Marks each folder as ours and waits for the disk, which may report only now that it is full.
fn seal(draft: &Path) -> std::io::Result<()> {
    let entries = || WalkDir::new(draft).into_iter().collect::<walkdir::Result<Vec<_>>>();
    for folder in entries()?.iter().filter(|entry| entry.file_type().is_dir()) {
        mark_folder(folder.path())?;
    }
    for file in entries()?.iter().filter(|entry| entry.file_type().is_file()) {
        File::options().write(true).open(file.path())?.sync_all()?;
    }
    Ok(())
}
