//! The hidden folder in which an output is put together, and the lock that keeps other runs off it.

use std::ffi::OsString;
use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use tempfile::TempDir;

use super::in_file;
use crate::error::{Error, Result};

const LOCK: &str = "lock";
/// How the name of each run's own folder begins.
const RUN: &str = "deconf-run-";

/// The hidden folders of this process. Held while one is removed or its output is moved into place.
static UNFINISHED: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

fn unfinished() -> MutexGuard<'static, Vec<PathBuf>> {
    UNFINISHED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// For a signal handler that is about to exit: removes every unfinished output and lets no other be committed.
pub fn discard_unfinished_outputs() {
    let folders = unfinished();
    for folder in folders.iter() {
        // Another thread may add a file between the listing and the removal.
        let _ = fs::remove_dir_all(folder).or_else(|_| fs::remove_dir_all(folder));
    }
    std::mem::forget(folders);
}

/// `.NAME.deconf-unfinished` beside the output: on the same file system, so that a rename completes the output.
#[derive(Debug)]
pub(super) struct Staging {
    folder: PathBuf,
    /// This run's own part of `folder`, which keeps runs apart even where the file system has no locks.
    run: TempDir,
    _lock: File,
}

impl Staging {
    /// `shown` is the target as the user wrote it.
    pub(super) fn claim(target: &Path, shown: &Path) -> Result<Self> {
        let mut name = OsString::from(".");
        name.extend([target.file_name().unwrap_or_default(), ".deconf-unfinished".as_ref()]);
        let folder = target.with_file_name(name);
        let mut folders = unfinished();
        fs::create_dir_all(&folder).map_err(Error::io(shown))?;
        let lock = File::options().create(true).truncate(false).write(true).open(folder.join(LOCK));
        let lock = lock.map_err(Error::io(shown))?;
        match lock.try_lock() {
            Ok(()) if !is_unlinked(&lock) => clear_killed_runs(&folder).map_err(Error::io(shown))?,
            Err(TryLockError::Error(_)) => {}
            _ => return Err(Error::failed(in_file(shown, "another run is writing this output"))),
        }
        let run = TempDir::with_prefix_in(RUN, &folder).map_err(Error::io(shown))?;
        folders.push(folder.clone());
        Ok(Self { folder, run, _lock: lock })
    }

    /// Where the output is put together.
    pub(super) fn draft(&self) -> PathBuf {
        self.run.path().join("new")
    }

    /// Moves the draft to `target` in one step. A folder that was there goes with the staging folder.
    pub(super) fn publish(&self, target: &Path) -> io::Result<()> {
        let _uninterrupted = unfinished();
        let draft = self.draft();
        if !target.is_dir() {
            return fs::rename(draft, target);
        }
        #[cfg(any(target_os = "linux", target_os = "macos"))]
        {
            use rustix::fs::{CWD, RenameFlags, renameat_with};
            if renameat_with(CWD, &draft, CWD, target, RenameFlags::EXCHANGE).is_ok() {
                return Ok(());
            }
        }
        // Windows and some network file systems cannot exchange two folders.
        let old = self.run.path().join("old");
        fs::rename(target, &old)?;
        fs::rename(&draft, target).inspect_err(|_| drop(fs::rename(&old, target)))
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        let mut folders = unfinished();
        folders.retain(|folder| *folder != self.folder);
        // What cannot be removed now is cleared by the next run.
        let _ = fs::remove_dir_all(self.run.path());
        let _ = fs::remove_file(self.folder.join(LOCK));
        let _ = fs::remove_dir(&self.folder);
    }
}

/// Whether the lock's last holder removed it after it was opened here.
fn is_unlinked(lock: &File) -> bool {
    #[cfg(unix)]
    return lock.metadata().is_ok_and(|file| std::os::unix::fs::MetadataExt::nlink(&file) == 0);
    #[cfg(not(unix))]
    return lock.metadata().is_err();
}

fn clear_killed_runs(folder: &Path) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry.file_name().to_string_lossy().starts_with(RUN) {
            fs::remove_dir_all(entry.path())?;
        }
    }
    Ok(())
}
