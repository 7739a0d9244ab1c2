//! `deconf experiment`

use std::path::PathBuf;

use deconf::{FitSettings, PaperSettings, Preset};

use super::Terminal;
use super::args::{ConfigArgs, FitSettingsArgs, OutputArgs, overlay};

/// Repeat an experiment of the Time Series Deconfounder paper
#[derive(Debug, clap::Subcommand)]
#[command(after_help = "Example:\n  deconf experiment ablation -o ablation")]
pub enum ExperimentArgs {
    Paper(PaperArgs),
    Ablation(Box<AblationArgs>),
}

/// Compare confounded, deconfounded and oracle models on the paper's simulation
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  deconf experiment paper -o experiment --gammas 0,0.4,0.8 --seeds 2")]
pub struct PaperArgs {
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    config: ConfigArgs,
    /// The settings that each fit starts from
    #[arg(long, default_value = "default")]
    preset: Preset,
    /// The strengths of the hidden confounder [default: 0,0.2,0.4,0.6,0.8]
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    gammas: Option<Vec<f64>>,
    /// The cohorts to simulate at each strength [default: 3]
    #[arg(long, value_name = "N")]
    seeds: Option<u64>,
    /// The patients in each cohort [default: 5000]
    #[arg(long, value_name = "N")]
    patients: Option<usize>,
}

/// Compare the factor model's checks with those of an MLP and of one shared head
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  deconf experiment ablation -o ablation
  deconf experiment ablation panel.parquet -o ablation --seeds 3")]
pub struct AblationArgs {
    /// The panel to fit [default: the paper's simulation, drawn afresh for each seed]
    panel: Option<PathBuf>,
    #[command(flatten)]
    output: OutputArgs,
    /// The number of seeds, from --seed on
    #[arg(long, value_name = "N", default_value_t = 5)]
    seeds: usize,
    #[command(flatten)]
    fit: FitSettingsArgs,
}

pub fn run(args: ExperimentArgs, terminal: &Terminal) -> anyhow::Result<()> {
    match args {
        ExperimentArgs::Paper(args) => {
            let fit = FitSettings::preset(args.preset);
            let mut settings = args.config.read(PaperSettings { fit, ..Default::default() })?;
            overlay!(settings, args; gammas, seeds, patients);
            let output = args.output.folder("experiment paper")?;
            let experiment = deconf::paper_experiment(&settings, output, terminal)?;
            terminal.print(&experiment, || experiment.to_string())
        }
        ExperimentArgs::Ablation(args) => {
            let (settings, output) = (args.fit.settings()?, args.output.folder("experiment ablation")?);
            let ablation = deconf::ablation(args.panel.as_deref(), &settings, args.seeds, output, terminal)?;
            terminal.print(&ablation, || format!("{ablation}\n\n{}", args.output.report()))
        }
    }
}
