//! `deconf augment`

use super::Terminal;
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

pub fn run(args: AugmentArgs, terminal: &Terminal) -> anyhow::Result<()> {
    let summary = deconf::augment_file(&args.input.model, &args.input.panel, args.output.file()?, terminal)?;
    let path = args.output.output.display();
    terminal.print(&summary, || {
        format!("Wrote {} rows to {path}, with the new columns {}.", summary.rows, summary.added.join(", "))
    })
}
