//! The library's error type.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use crate::message::{Message, Setting};

/// Why a call failed. Each message says what is wrong, where, and what to do.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An input table or a stored model cannot be used as it is.
    #[error("{0}")]
    Data(Message),
    /// The settings are out of range, incomplete or contradictory.
    #[error("{0}")]
    Usage(Message),
    /// The input was valid, but the computation did not succeed.
    #[error("{0}")]
    Failed(Message),
    /// A file could not be read or written.
    #[error("{}: {cause}", path.display())]
    Io {
        /// The file.
        path: PathBuf,
        /// What the operating system said.
        cause: std::io::Error,
    },
    /// [`Progress::is_cancelled`](crate::Progress::is_cancelled) asked to stop.
    #[error("cancelled")]
    Cancelled,
}

/// The result of any call in this library.
pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    /// The error's text, with each setting spelled by `spell`.
    pub fn spelled(&self, spell: impl Fn(&Setting) -> String) -> String {
        match self {
            Self::Data(message) | Self::Usage(message) | Self::Failed(message) => message.spelled(spell),
            Self::Io { .. } | Self::Cancelled => self.to_string(),
        }
    }

    pub(crate) fn data(message: impl Into<Message>) -> Self {
        Self::Data(message.into())
    }

    pub(crate) fn usage(message: impl Into<Message>) -> Self {
        Self::Usage(message.into())
    }

    pub(crate) fn failed(message: impl Into<Message>) -> Self {
        Self::Failed(message.into())
    }

    /// An adapter for `map_err` that adds the file's name.
    pub(crate) fn io(path: &Path) -> impl Fn(std::io::Error) -> Self + '_ {
        move |cause| Self::Io { path: path.to_owned(), cause }
    }
}

/// Refuses a setting that is outside its allowed range.
pub(crate) fn require(valid: bool, key: &str, value: impl Display, allowed: impl Into<Message>) -> Result<()> {
    if valid {
        return Ok(());
    }
    Err(Error::Usage(Message::from(format!("`{key}` is {value}, but must be ")).then(allowed)))
}

/// Refuses a number that is outside its allowed range.
pub(crate) fn require_within<T: PartialOrd + Display>(key: &str, value: T, least: T, most: T) -> Result<()> {
    require(least <= value && value <= most, key, value, format!("from {least} to {most}"))
}
