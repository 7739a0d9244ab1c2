//! An output that appears whole or not at all.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use serde::Serialize;
use walkdir::WalkDir;

use super::replace::{FileKind, foreign_entry, mark_folder, written_by};
use super::staging::Staging;
use super::write::TableWriter;
use super::{in_file, to_json};
use crate::error::{Error, Result};
use crate::message::{message, setting};

/// A file or folder that is being written. Claim it before the work, so that a refusal is quick.
///
/// Nothing shows at its path until it is committed, and dropping it leaves the path as it was. A folder is filled by
/// the `write` methods and then committed. A file is written and committed at once by a `save` method.
/// Tables are Parquet unless their name ends in `.csv` or `.tsv`, with or without `.gz`.
#[derive(Debug)]
pub struct Output {
    /// As the user wrote it.
    path: PathBuf,
    /// Absolute, with links resolved.
    target: PathBuf,
    /// For a folder, the command whose output it is.
    command: Option<String>,
    force: bool,
    staging: Staging,
}

impl Output {
    /// Claims a file. With `force` it may replace an earlier output of the same kind.
    pub fn file(path: &Path, force: bool) -> Result<Self> {
        Self::claim(path, None, force)
    }

    /// Claims a folder for the output of `command`, such as `fit`. With `force` it may replace one that holds nothing
    /// but an earlier output of that command.
    pub fn folder(path: &Path, command: &str, force: bool) -> Result<Self> {
        let output = Self::claim(path, Some(command), force)?;
        fs::create_dir(output.staging.draft()).map_err(Error::io(path))?;
        Ok(output)
    }

    fn claim(path: &Path, command: Option<&str>, force: bool) -> Result<Self> {
        let target = fs::canonicalize(path).or_else(|_| std::path::absolute(path)).map_err(Error::io(path))?;
        let target: PathBuf = target.components().collect();
        // Checked before anything is made beside the path, and again when it is about to be replaced.
        check_target(path, &target, command, force)?;
        let staging = Staging::claim(&target, path)?;
        Ok(Self { path: path.to_owned(), target, command: command.map(str::to_owned), force, staging })
    }

    /// Where the output will be.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Claims a folder inside a folder. Commit it before the outer one.
    pub fn subfolder(&self, name: &str, command: &str) -> Result<Self> {
        let mut inner = Self::folder(&self.staging.draft().join(name), command, false)?;
        inner.path = self.path.join(name);
        Ok(inner)
    }

    /// Adds a file to a folder.
    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> Result<()> {
        fs::write(self.staging.draft().join(name), bytes).map_err(Error::io(&self.path.join(name)))
    }

    /// Adds a JSON file to a folder. A number that is not finite is an error.
    pub fn write_json(&self, name: &str, value: &impl Serialize) -> Result<()> {
        self.write(name, to_json(name, value)?)
    }

    /// Adds a table to a folder.
    pub fn write_table(&self, name: &str, batch: &RecordBatch) -> Result<()> {
        self.write_batch(Some(name), batch)
    }

    /// Refuses, before the work, a file that a table which begins with these columns could not replace.
    pub(crate) fn expect_table(&self, schema: &SchemaRef) -> Result<()> {
        self.new_table(None, schema)?.finish()?;
        self.check_file_kind(FileKind::begins_like)
    }

    /// Starts the file as a table that comes in batches. Finish the writer, then commit.
    pub(crate) fn table_writer(&self, schema: &SchemaRef) -> Result<TableWriter> {
        self.expect_table(schema)?;
        self.new_table(None, schema)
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
        seal(&draft, self.command.as_deref()).map_err(Error::io(&self.path))?;
        check_target(&self.path, &self.target, self.command.as_deref(), self.force)?;
        self.check_file_kind(FileKind::eq)?;
        if let Ok(old) = fs::metadata(&self.target) {
            // An output that its owner has made private stays private.
            fs::set_permissions(&draft, old.permissions()).map_err(Error::io(&self.path))?;
        }
        self.staging.publish(&self.target).map_err(Error::io(&self.path))
    }

    /// Refuses to replace a file that is not an earlier version of the draft, such as the panel that it came from.
    fn check_file_kind(&self, is_alike: fn(&FileKind, &FileKind) -> bool) -> Result<()> {
        if !self.target.is_file() {
            return Ok(());
        }
        let kind = |path: &Path| FileKind::of(path).map_err(Error::io(&self.path));
        let old = kind(&self.target)?;
        if old == FileKind::Empty || is_alike(&old, &kind(&self.staging.draft())?) {
            return Ok(());
        }
        Err(not_ours(&self.path, "it is not an earlier output of this kind"))
    }

    /// Starts a table in the draft: the file itself, or the folder's file with this name.
    fn new_table(&self, name: Option<&str>, schema: &SchemaRef) -> Result<TableWriter> {
        assert_eq!(name.is_some(), self.command.is_some(), "only the files of a folder have names");
        let (mut draft, mut path) = (self.staging.draft(), self.path.clone());
        draft.extend(name);
        path.extend(name);
        TableWriter::new(File::create(draft).map_err(Error::io(&path))?, &path, schema)
    }

    fn write_batch(&self, name: Option<&str>, batch: &RecordBatch) -> Result<()> {
        let mut writer = self.new_table(name, batch.schema_ref())?;
        writer.write(batch)?;
        writer.finish()
    }
}

fn check_target(path: &Path, target: &Path, command: Option<&str>, force: bool) -> Result<()> {
    let is_folder = command.is_some();
    let refuse = |reason: &str| Err(Error::failed(in_file(path, reason)));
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
    if let Some(command) = command {
        if let Some(entry) = foreign_entry(target).map_err(Error::io(path))? {
            let name = entry.strip_prefix(target).unwrap_or(&entry).display();
            return Err(not_ours(path, &format!("it holds `{name}`, which deconf did not write")));
        }
        if fs::read_dir(target).map_err(Error::io(path))?.next().is_none() {
            return Ok(());
        }
        if let Some(other) = written_by(target).filter(|other| other != command) {
            return Err(not_ours(path, &format!("it is the output of `deconf {other}`")));
        }
    } else if FileKind::of(target).map_err(Error::io(path))? == FileKind::ForeignParquet {
        return Err(not_ours(path, "deconf did not write it"));
    }
    let exists = || Error::failed(in_file(path, message!("already exists; add ", setting("force"), " to replace it")));
    if force { Ok(()) } else { Err(exists()) }
}

fn not_ours(path: &Path, reason: &str) -> Error {
    let refusal = message!("already exists, and not even ", setting("force"), " replaces it, because {reason}");
    Error::failed(in_file(path, refusal.then("; move that away or choose another name")))
}

/// Marks a folder as ours, and waits for the disk, which may report only now that it is full.
fn seal(draft: &Path, command: Option<&str>) -> std::io::Result<()> {
    command.into_iter().try_for_each(|command| mark_folder(draft, command))?;
    for entry in WalkDir::new(draft) {
        let entry = entry?;
        if entry.file_type().is_file() {
            File::options().write(true).open(entry.path())?.sync_all()?;
        }
    }
    Ok(())
}
