//! The checks and their verdict, in words.

mod advice;
mod findings;

use std::fmt;

use itertools::Itertools;

use super::toolkit::format::ABSENT;
use super::toolkit::{Section, TextTable};
use crate::factor::checks::{Checks, Status, Verdict};
use crate::progress::Progress;

/// A long run of steps is shown as this many, evenly spaced.
const MOST_STEPS: usize = 30;

/// Fills in each finding's text, the headline, its meaning and the advice.
pub fn word_checks(mut checks: Checks, progress: &dyn Progress) -> Checks {
    for index in 0..checks.findings.len() {
        checks.findings[index].text = findings::text(&checks, &checks.findings[index]).unwrap_or_default();
    }
    (checks.headline, checks.meaning) = advice::summary(&checks);
    checks.advice = advice::next_steps(&checks, progress);
    checks
}

impl Checks {
    /// One sentence for commands that use the model to repeat, unless the verdict is a pass.
    pub fn caution(&self) -> Option<String> {
        let Self { verdict, headline, meaning, .. } = self;
        (*verdict != Verdict::Pass)
            .then(|| format!("The verdict of the model's checks is `{verdict}`. {headline}. {meaning}"))
    }
}

/// The p-values, each check's finding, then the verdict and the advice.
impl fmt::Display for Checks {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let findings = self.findings.iter().map(|finding| {
            let status = match finding.status {
                Status::Note => ABSENT,
                Status::Pass => "pass",
                Status::Warn => "WARN",
                Status::Fail => "FAIL",
            };
            [finding.check.title().to_lowercase(), status.into(), wrapped(&finding.text, 74)]
        });
        let verdict = format!("Verdict: {}. {}.\n{}", self.verdict, self.headline, wrapped(&self.meaning, 100));
        let advice = self.advice.iter().map(|advice| format!("\n- {}", wrapped(advice, 98).replace('\n', "\n  ")));
        let mut text = Section::default();
        text.paragraph(p_values(self)).table(TextTable::new(["check", "result", "finding"], findings));
        text.paragraph(verdict).paragraph(format!("Next:{}", advice.format(""))).fmt(f)
    }
}

fn p_values(checks: &Checks) -> String {
    if checks.steps.is_empty() {
        return String::new();
    }
    let stride = checks.steps.len().div_ceil(MOST_STEPS);
    let shown = checks.steps.iter().step_by(stride).collect_vec();
    let mut lines = shown.chunks(MOST_STEPS / 2).map(|steps| {
        let times = steps.iter().map(|step| format!("{:>6}", step.time)).join("");
        let p_values = steps.iter().map(|step| format!("{:>6.2}", step.p_value)).join("");
        format!("row    {times}\np-value{p_values}")
    });
    let thinned = if stride > 1 { format!(", one row in {stride}") } else { String::new() };
    format!(
        "Predictive check at each row of a unit{thinned} (a right model's p-values scatter evenly from 0 to 1):\n{}",
        lines.join("\n")
    )
}

/// Wraps at spaces only, so that a flag stays whole.
fn wrapped(text: &str, width: usize) -> String {
    let options = textwrap::Options::new(width).break_words(false);
    textwrap::fill(text, options.word_splitter(textwrap::WordSplitter::NoHyphenation))
}
