//! `deconf check`

use std::path::PathBuf;

use deconf::{CheckPatients, Verdict};

use super::Terminal;

/// Print a model's checks and their verdict, or redo them on other patients
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  deconf check model
  deconf check model new-patients.parquet --strict")]
pub struct CheckArgs {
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

pub fn run(args: CheckArgs, terminal: &Terminal) -> anyhow::Result<()> {
    let checks = deconf::check_file(&args.model, args.panel.as_deref(), args.patients, args.seed, terminal)?;
    terminal.print(&checks, || checks.to_string())?;
    anyhow::ensure!(!args.strict || checks.verdict != Verdict::Fail, "the checks failed. {}.", checks.headline);
    Ok(())
}
