//! Progress and warnings, as calls to the caller: the library prints nothing.

/// Receives progress from long computations, possibly from several threads.
pub trait Progress: Sync {
    /// A stage of `total` steps begins, and the one before it is over.
    fn start(&self, _stage: &str, _total: u64) {}
    /// The current stage has done `steps` more steps.
    fn advance(&self, _steps: u64) {}
    /// Something that the user should know and that does not stop the run.
    fn warn(&self, _message: &str) {}
}

/// Ignores all progress.
#[derive(Debug, Clone, Copy)]
pub struct Silent;

impl Progress for Silent {}
