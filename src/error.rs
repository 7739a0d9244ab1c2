//! The library's error type.

use std::path::{Path, PathBuf};

/// Why a call failed. Each message says what is wrong, where, and what to do.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// An input table or a stored model cannot be used as it is.
    #[error("{0}")]
    Data(String),
    /// The settings are out of range, incomplete or contradictory.
    #[error("{0}")]
    Usage(String),
    /// The input was valid, but the computation did not succeed.
    #[error("{0}")]
    Failed(String),
    /// A file could not be read or written.
    #[error("{}: {cause}", path.display())]
    Io {
        /// The file.
        path: PathBuf,
        /// What the operating system said.
        cause: std::io::Error,
    },
}

/// The result of any call in this library.
pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    /// An adapter for `map_err` that adds the file's name.
    pub(crate) fn io(path: &Path) -> impl Fn(std::io::Error) -> Self + '_ {
        move |cause| Self::Io { path: path.to_owned(), cause }
    }
}

/// Refuses a setting that is outside its allowed range.
pub(crate) fn require(valid: bool, setting: &str, value: impl std::fmt::Display, allowed: &str) -> Result<()> {
    if valid {
        return Ok(());
    }
    Err(Error::Usage(format!("`{setting}` is {value}, but must be {allowed}")))
}

/// Refuses a number that is outside its allowed range.
pub(crate) fn require_within<T: PartialOrd + std::fmt::Display>(
    setting: &str,
    value: T,
    least: T,
    most: T,
) -> Result<()> {
    require(least <= value && value <= most, setting, value, &format!("from {least} to {most}"))
}
