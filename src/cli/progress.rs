//! Messages and progress on standard error: a bar with the time left on a terminal, and plain lines elsewhere.

use std::collections::HashSet;
use std::io::Write;
use std::sync::Mutex;

use deconf::Progress;
use indicatif::{ProgressBar, ProgressStyle};

pub struct Terminal {
    bar: ProgressBar,
    /// A panel that is encoded twice gives its warnings twice.
    warned: Mutex<HashSet<String>>,
}

impl Terminal {
    pub fn new() -> Self {
        let style = ProgressStyle::with_template("{msg} [{bar:30}] {percent:>3}%, {eta} left").expect("it is valid");
        Self { bar: ProgressBar::no_length().with_style(style.progress_chars("=> ")), warned: Mutex::default() }
    }

    pub fn clear(&self) {
        self.bar.finish_and_clear();
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.clear();
    }
}

impl Progress for Terminal {
    fn start(&self, stage: &str, total: u64) {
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
        if !self.warned.lock().is_ok_and(|mut warned| !warned.insert(message.to_owned())) {
            let print = || print_diagnostic(&format!("warning: {message}"));
            // Suspending would draw a bar that has not begun.
            if self.bar.length().is_some() { self.bar.suspend(print) } else { print() }
        }
    }
}

/// Writes a line to standard error. If that fails, there is nowhere left to say so.
pub fn print_diagnostic(line: &str) {
    let _ = writeln!(std::io::stderr(), "{}", printable(line));
}

/// Text from a user's file must not steer the terminal.
pub fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n' && c != '\t', "\u{fffd}")
}
