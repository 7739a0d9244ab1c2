//! `deconf experiment ablation`

use std::path::PathBuf;

use super::Context;
use super::args::{FitArgs, OutputArgs};

/// Compare the factor model's checks with those of an MLP and of one shared head
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  deconf experiment ablation -o ablation
  deconf experiment ablation panel.parquet -o ablation --seeds 3")]
pub struct Args {
    /// The panel to fit [default: the paper's simulation, drawn afresh for each seed]
    panel: Option<PathBuf>,
    #[command(flatten)]
    output: OutputArgs,
    /// The number of seeds, from --seed on
    #[arg(long, value_name = "N", default_value_t = 5)]
    seeds: usize,
    #[command(flatten)]
    fit: FitArgs,
}

pub fn run(args: Args, context: &Context) -> anyhow::Result<()> {
    let settings = args.fit.settings()?;
    let (panel, output) = (args.panel.as_deref(), args.output.folder("experiment ablation")?);
    let ablation = deconf::ablation(panel, &settings, args.seeds, output, context.progress())?;
    context.print(&ablation, || format!("{ablation}\n\n{}", args.output.report()))
}
