//! Results on standard output. Messages and progress on standard error: a bar on a terminal, and plain lines elsewhere.

use std::collections::{HashMap, HashSet};
use std::io::{ErrorKind, Write};
use std::sync::Mutex;

use deconf::{Progress, Setting, to_json};
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;

pub struct Terminal {
    bar: ProgressBar,
    is_json: bool,
    is_quiet: bool,
    /// Each flag, by the key of its setting.
    flags: HashMap<String, String>,
    /// A panel that is encoded twice gives its warnings twice.
    warned: Mutex<HashSet<String>>,
}

impl Terminal {
    pub fn new(is_json: bool, is_quiet: bool, command: &clap::Command) -> Self {
        let style = ProgressStyle::with_template("{msg} [{bar:30}] {percent:>3}%, {eta} left").expect("it is valid");
        let bar = if is_quiet { ProgressBar::hidden() } else { ProgressBar::no_length() };
        let (mut flags, warned) = (HashMap::new(), Mutex::default());
        add_flags(command, &mut flags);
        Self { bar: bar.with_style(style.progress_chars("=> ")), is_json, is_quiet, flags, warned }
    }

    /// Prints a command's result: `result` with `--json`, and otherwise what `text` returns.
    pub fn print(&self, result: &impl Serialize, text: impl FnOnce() -> String) -> anyhow::Result<()> {
        self.clear();
        let text = if self.is_json { to_json("the result", result)? } else { printable(&text()) };
        print_out(format!("{}\n", text.trim_end()).as_bytes())
    }

    pub fn clear(&self) {
        self.bar.finish_and_clear();
    }
}

/// An argument's id is its field's name, and so its setting's key.
fn add_flags(command: &clap::Command, flags: &mut HashMap<String, String>) {
    flags.extend(command.get_arguments().filter_map(|arg| Some((arg.get_id().to_string(), arg.get_long()?.into()))));
    command.get_subcommands().for_each(|command| add_flags(command, flags));
}

impl Progress for Terminal {
    fn start(&self, stage: &str, total: u64) {
        // The allocator would keep what the last stage freed, and the next one seldom fits into it.
        mimalloc::collect(true);
        if self.is_quiet {
            return;
        }
        if self.bar.is_hidden() {
            return print_diagnostic(stage);
        }
        self.bar.set_message(stage.to_owned());
        self.bar.set_length(total);
        self.bar.reset();
    }

    fn advance(&self, steps: u64) {
        self.bar.inc(steps);
    }

    fn warn(&self, message: &str) {
        if !self.is_quiet && !self.warned.lock().is_ok_and(|mut warned| !warned.insert(message.to_owned())) {
            let print = || print_diagnostic(&format!("warning: {message}"));
            // Suspending would draw a bar that has not begun.
            if self.bar.length().is_some() { self.bar.suspend(print) } else { print() }
        }
    }

    fn spell(&self, setting: &Setting) -> String {
        let is_plain =
            |value: &str| !value.is_empty() && value.chars().all(|c| c.is_alphanumeric() || "_.,:-".contains(c));
        match (self.flags.get(setting.key), &setting.value) {
            (None, _) => setting.to_string(),
            (Some(flag), None) => format!("--{flag}"),
            (Some(flag), Some(value)) if is_plain(value) => format!("--{flag} {value}"),
            (Some(flag), Some(value)) => format!("--{flag} '{}'", value.replace('\'', r"'\''")),
        }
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

/// Writes a line to standard error. If that fails, there is nowhere left to say so.
pub fn print_diagnostic(line: &str) {
    let _ = writeln!(std::io::stderr(), "{}", printable(line));
}

/// Text from a user's file must not steer the terminal.
fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n' && c != '\t', "\u{fffd}")
}
