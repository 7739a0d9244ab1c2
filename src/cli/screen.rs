//! `deconf screen`

use std::path::PathBuf;

use deconf::{Method, Preset, ScreenRun, ScreenSettings};

use super::Terminal;
use super::args::{ConfigArgs, OutputArgs, RoleArgs, overlay};

/// Find which series predict which, after what delay, and what each covariate is to your question
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  deconf screen panel.parquet -o graph
  deconf screen returns.csv --series --preset paper --truth edges.csv -o graph")]
pub struct ScreenArgs {
    /// A Parquet, CSV or TSV file, or a folder of parts
    panel: PathBuf,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    config: ConfigArgs,
    /// The input is one multivariate series: a column per series and a row per step
    #[arg(long)]
    series: bool,
    /// The settings to start from
    #[arg(long, default_value = "default")]
    preset: Preset,
    /// Score the graph against a table of true edges, with columns cause, effect and perhaps delay
    #[arg(long, value_name = "FILE")]
    truth: Option<PathBuf>,
    /// The longest delay to look for [default: 10]
    #[arg(long, value_name = "STEPS")]
    max_delay: Option<usize>,
    /// Resamples for the stability of edges [default: 50; with the networks, 0]
    #[arg(long, value_name = "N")]
    resamples: Option<usize>,
    /// Sample patients down to about this many rows [default: 50000; with the networks, all]
    #[arg(long, value_name = "N")]
    max_rows: Option<usize>,
    /// Decides the sample of patients and every random number [default: 0]
    #[arg(long)]
    seed: Option<u64>,
    #[command(flatten)]
    networks: NetworkArgs,
    #[command(flatten)]
    roles: RoleArgs,
}

#[derive(Debug, Default, PartialEq, clap::Args)]
#[command(next_help_heading = "TCDF's networks (any of these selects them, as --preset paper does)")]
struct NetworkArgs {
    /// Convolutions after the first [default: 0]
    #[arg(long, value_name = "N")]
    hidden_layers: Option<usize>,
    /// The weights of each convolution [default: 4]
    #[arg(long, value_name = "N")]
    kernel_size: Option<usize>,
    /// The factor by which the spacing of the weights grows with each layer [default: 4]
    #[arg(long, value_name = "N")]
    dilation: Option<usize>,
    /// Updates, each on all rows [default: 1000]
    #[arg(long, value_name = "N")]
    epochs: Option<usize>,
}

pub fn run(args: ScreenArgs, terminal: &Terminal) -> anyhow::Result<()> {
    let screen = if args.preset == Preset::Paper { ScreenSettings::paper() } else { ScreenSettings::default() };
    let mut run = args.config.read(ScreenRun { screen, ..ScreenRun::default() })?;
    run.roles = args.roles.over(&run.roles);
    run.series |= args.series;
    if args.networks != NetworkArgs::default() {
        run.screen.method = Method::Attention;
    }
    overlay!(run, args; seed);
    overlay!(run.screen, args; max_delay, resamples, max_rows);
    overlay!(run.screen.attention, args.networks; hidden_layers, kernel_size, dilation, epochs);

    let (output, truth) = (args.output.folder("screen")?, args.truth.as_deref());
    let screen = deconf::screen_file(&args.panel, &run, truth, output, terminal)?;
    terminal.print(&screen, || format!("{screen}\n\n{}", args.output.report()))
}
