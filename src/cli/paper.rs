//! `deconf experiment paper`

use deconf::{FitSettings, PaperSettings, Preset};

use super::Context;
use super::args::{ConfigArgs, OutputArgs};

/// Compare confounded, deconfounded and oracle models on the paper's simulation
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  deconf experiment paper -o experiment --gammas 0,0.4,0.8 --seeds 2")]
pub struct Args {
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

pub fn run(args: Args, context: &Context) -> anyhow::Result<()> {
    let configured = args.config.read(PaperSettings { fit: FitSettings::preset(args.preset), ..Default::default() })?;
    let settings = PaperSettings {
        gammas: args.gammas.unwrap_or(configured.gammas),
        seeds: args.seeds.unwrap_or(configured.seeds),
        patients: args.patients.unwrap_or(configured.patients),
        fit: configured.fit,
    };
    let experiment = deconf::paper_experiment(&settings, args.output.folder("experiment paper")?, context.progress())?;
    context.print(&experiment, || experiment.to_string())
}
