//! `deconf fit`

use std::path::PathBuf;

use deconf::{Estimator, FitSummary};

use super::Terminal;
use super::args::{FitSettingsArgs, OutputArgs, overlay};

/// Fit the factor model, its checks and the outcome models, and write a model folder with a report
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  deconf fit panel.parquet -o model
  deconf fit icu.csv -o model --id stay_id --time time --treatments antibiotic,vasopressor \\
      --outcomes mbp --outcome-timing before --covariates 'heart_rate,lab_*' --statics age,sex")]
pub struct FitArgs {
    /// A Parquet, CSV or TSV file, or a folder of parts
    panel: PathBuf,
    #[command(flatten)]
    output: OutputArgs,
    /// The most steps that `predict` can be asked for [default: 5]
    #[arg(long, value_name = "STEPS")]
    horizon: Option<usize>,
    /// The size of the substitute confounder; 0 fits no factor model [default: 1]
    #[arg(long, value_name = "N")]
    substitutes: Option<usize>,
    /// The outcome models to fit; with no value, none, which is enough for `check` and `effect` [default: msm,rmsn]
    #[arg(long, value_name = "KINDS", value_delimiter = ',', num_args = 0..=1)]
    estimators: Option<Vec<Estimator>>,
    /// Skip the screen for temporal structure, from which the MSM and `effect` take their lags
    #[arg(long, conflicts_with = "prune")]
    no_screen: bool,
    /// Drop the covariates that the screen finds unrelated to the treatments and outcomes
    #[arg(long)]
    prune: bool,
    /// Try this many settings on the validation patients first, and write the winner as tuned.toml
    #[arg(long, value_name = "N")]
    tune: Option<usize>,
    #[command(flatten)]
    fit: FitSettingsArgs,
}

pub fn run(args: FitArgs, terminal: &Terminal) -> anyhow::Result<()> {
    let mut settings = args.fit.settings()?;
    overlay!(settings, args; horizon, estimators);
    overlay!(settings.factor, args; substitutes);
    settings.no_screen = args.no_screen || (settings.no_screen && !args.prune);
    settings.prune = args.prune || (settings.prune && !args.no_screen);
    let summary = deconf::fit_file(&args.panel, &settings, args.tune, args.output.folder("fit")?, terminal)?;
    let FitSummary { report, unused_columns: unused, checks, metrics } = &summary;
    let unused = if unused.is_empty() { String::new() } else { format!("Unused columns: {}\n", unused.join(", ")) };
    terminal.print(&summary, || format!("{unused}{metrics}\n\n{checks}\n\nReport: {report}"))
}
