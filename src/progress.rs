//! What the library tells its caller while it works, and asks of it. The library prints nothing.

use crate::error::{Error, Result};
use crate::message::{Message, Setting};

/// Receives progress from long computations, possibly from several threads.
pub trait Progress: Sync {
    /// A stage of `total` steps begins, and the one before it is over.
    fn start(&self, _stage: &str, _total: u64) {}
    /// The current stage has done `steps` more steps.
    fn advance(&self, _steps: u64) {}
    /// Something that the user should know and that does not stop the run.
    fn warn(&self, _message: &str) {}
    /// Asked often, so it should be quick. Once it is true, the call soon ends with [`Error::Cancelled`].
    fn is_cancelled(&self) -> bool {
        false
    }
    /// How warnings and reports name a setting to this caller's users.
    fn spell(&self, setting: &Setting) -> String {
        setting.to_string()
    }
}

impl dyn Progress + '_ {
    /// Fails if the caller has cancelled.
    pub(crate) fn check(&self) -> Result<()> {
        if self.is_cancelled() { Err(Error::Cancelled) } else { Ok(()) }
    }

    /// Advances, and fails if the caller has cancelled.
    pub(crate) fn step(&self, steps: u64) -> Result<()> {
        self.advance(steps);
        self.check()
    }

    /// A message as this caller spells it.
    pub(crate) fn word(&self, message: impl Into<Message>) -> String {
        message.into().spelled(|setting| self.spell(setting))
    }
}

/// Ignores all progress.
#[derive(Debug, Clone, Copy)]
pub struct Silent;

impl Progress for Silent {}

/// Passes on cancellation alone, for work inside a stage that reports its own progress.
pub(crate) struct Quiet<'a>(pub &'a dyn Progress);

impl Progress for Quiet<'_> {
    fn is_cancelled(&self) -> bool {
        self.0.is_cancelled()
    }
}
