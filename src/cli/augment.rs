//! `deconf augment`

use super::Context;
use super::args::{ModelArgs, OutputArgs};

/// Write each row of a panel with its substitutes, propensities, weights and split
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  deconf augment model panel.parquet -o augmented.parquet")]
pub struct AugmentArgs {
    #[command(flatten)]
    input: ModelArgs,
    #[command(flatten)]
    output: OutputArgs,
}

pub fn run(args: AugmentArgs, context: &Context) -> anyhow::Result<()> {
    let summary = deconf::augment_file(&args.input.model, &args.input.panel, args.output.file()?, context.progress())?;
    let path = args.output.output.display();
    context.print(&summary, || {
        format!("Wrote {} rows to {path}, with the new columns {}.", summary.rows, summary.added.join(", "))
    })
}
