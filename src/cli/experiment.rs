//! `deconf experiment`

use super::{Context, ablation, paper};

/// Repeat an experiment of the Time Series Deconfounder paper
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  deconf experiment ablation -o ablation")]
pub struct Args {
    #[command(subcommand)]
    experiment: Experiment,
}

#[derive(Debug, clap::Subcommand)]
enum Experiment {
    Paper(paper::Args),
    Ablation(Box<ablation::Args>),
}

pub fn run(args: Args, context: &Context) -> anyhow::Result<()> {
    match args.experiment {
        Experiment::Paper(args) => paper::run(args, context),
        Experiment::Ablation(args) => ablation::run(*args, context),
    }
}
