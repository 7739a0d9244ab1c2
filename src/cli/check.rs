//! `deconf check`

use std::path::PathBuf;

use deconf::{CheckPatients, Checks, Status, Verdict};
use itertools::Itertools;

use super::Context;
use super::text::table;

/// A long run of steps is shown as this many, evenly spaced.
const MOST_STEPS: usize = 30;

/// Print a model's checks and their verdict, or redo them on other patients
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  deconf check model
  deconf check model new-patients.parquet --strict")]
pub struct Args {
    /// The folder that `fit` wrote
    model: PathBuf,
    /// Patients to check the model on, with the columns that it was fitted on
    panel: Option<PathBuf>,
    /// Exit with status 1 if the verdict is `fail`
    #[arg(long)]
    strict: bool,
    /// Which of the panel's patients to check
    #[arg(long, value_name = "WHICH", default_value = "auto", requires = "panel")]
    patients: CheckPatients,
    /// Decides the random numbers of the checks [default: the model's]
    #[arg(long, requires = "panel")]
    seed: Option<u64>,
}

pub fn run(args: Args, context: &Context) -> anyhow::Result<()> {
    let (panel, progress) = (args.panel.as_deref(), context.progress());
    let checks = deconf::check_file(&args.model, panel, args.patients, args.seed, progress)?;
    context.print(&checks, || describe(&checks))?;
    anyhow::ensure!(!args.strict || checks.verdict != Verdict::Fail, "the checks failed. {}.", checks.headline);
    Ok(())
}

/// The p-values, each check's finding, then the verdict and the advice.
pub fn describe(checks: &Checks) -> String {
    let findings = checks.findings.iter().map(|finding| {
        let status = match finding.status {
            Status::Note => "-",
            Status::Pass => "pass",
            Status::Warn => "WARN",
            Status::Fail => "FAIL",
        };
        vec![finding.check.title().to_lowercase(), status.into(), wrapped(&finding.text, 74)]
    });
    let meaning = wrapped(&checks.meaning, 100);
    let verdict = format!("Verdict: {}. {}.\n{meaning}", checks.verdict, checks.headline);
    let advice =
        checks.advice.iter().map(|advice| format!("- {}", wrapped(advice, 98).replace('\n', "\n  "))).join("\n");
    let parts =
        [p_values(checks), table(&["check", "result", "finding"], findings), verdict, format!("Next:\n{advice}")];
    parts.iter().filter(|part| !part.is_empty()).join("\n\n")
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
        format!("step   {times}\np-value{p_values}")
    });
    let thinned = if stride > 1 { format!(", one step in {stride}") } else { String::new() };
    format!("Predictive check{thinned} (a right model's p-values scatter evenly from 0 to 1):\n{}", lines.join("\n"))
}

/// Wraps at spaces only, so that a flag stays whole.
fn wrapped(text: &str, width: usize) -> String {
    textwrap::fill(
        text,
        textwrap::Options::new(width).break_words(false).word_splitter(textwrap::WordSplitter::NoHyphenation),
    )
}
