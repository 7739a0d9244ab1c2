//! What every command is given: where its progress and its result go.

use std::io::{ErrorKind, Write};

use deconf::{Progress, to_json};
use serde::Serialize;

use super::progress::{Terminal, printable};

pub struct Context {
    pub json: bool,
    pub terminal: Terminal,
}

impl Context {
    /// Shows progress and warnings on standard error, unless `--quiet`.
    pub fn progress(&self) -> &dyn Progress {
        &self.terminal
    }

    /// Prints a command's result: `result` with `--json`, and otherwise what `text` returns.
    pub fn print(&self, result: &impl Serialize, text: impl FnOnce() -> String) -> anyhow::Result<()> {
        self.terminal.clear();
        let text = if self.json { to_json("the result", result)? } else { printable(&text()) };
        print_out(format!("{}\n", text.trim_end()).as_bytes())
    }
}

/// Writes to standard output. A reader that has seen enough, such as `head`, is no error.
pub fn print_out(bytes: &[u8]) -> anyhow::Result<()> {
    let mut out = std::io::stdout().lock();
    match out.write_all(bytes).and_then(|()| out.flush()) {
        Err(cause) if cause.kind() != ErrorKind::BrokenPipe => anyhow::bail!("standard output: {cause}"),
        _ => Ok(()),
    }
}
