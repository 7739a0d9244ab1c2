//! `deconf augment`

use std::path::PathBuf;

use super::Context;
use super::args::OutputArgs;

/// Write each row of a panel with its substitutes, propensities, weights and split
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  deconf augment model panel.parquet -o augmented.parquet")]
pub struct Args {
    /// The folder that `fit` wrote
    model: PathBuf,
    /// A panel with the columns that the model was fitted on
    panel: PathBuf,
    #[command(flatten)]
    output: OutputArgs,
}

pub fn run(args: Args, context: &Context) -> anyhow::Result<()> {
    let summary = deconf::augment_file(&args.model, &args.panel, args.output.file()?, context.progress())?;
    let path = args.output.output.display();
    context.print(&summary, || {
        format!("Wrote {} rows to {path}, with the new columns {}.", summary.rows, summary.added.join(", "))
    })
}
