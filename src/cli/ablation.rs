//! `deconf experiment ablation`

use std::path::PathBuf;

use deconf::internal::ablation_rows;
use deconf::{FitSettings, Preset};

use super::Context;
use super::args::{ConfigArgs, OutputArgs, RoleArgs};
use super::text::table;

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
    #[command(flatten)]
    config: ConfigArgs,
    /// The settings to start from; a config file has the keys of `fit`
    #[arg(long, default_value = "default")]
    preset: Preset,
    /// The number of seeds
    #[arg(long, value_name = "N", default_value_t = 5)]
    seeds: usize,
    /// The first seed [default: 0]
    #[arg(long)]
    seed: Option<u64>,
    #[command(flatten)]
    roles: RoleArgs,
}

pub fn run(args: Args, context: &Context) -> anyhow::Result<()> {
    let mut settings = args.config.read(FitSettings::preset(args.preset))?;
    settings.roles = args.roles.over(&settings.roles);
    settings.seed = args.seed.unwrap_or(settings.seed);
    let (panel, output) = (args.panel.as_deref(), args.output.folder()?);
    let ablation = deconf::ablation(panel, &settings, args.seeds, output, context.progress())?;
    context.print(&ablation, || {
        let rows = ablation_rows(&ablation);
        let report = args.output.output.join("report.html");
        format!("{}\n\nReport: {}", table(&rows[0], rows[1..].to_vec()), report.display())
    })
}
