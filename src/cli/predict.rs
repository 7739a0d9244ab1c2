//! `deconf predict`

use std::path::PathBuf;

use deconf::{Adjustment, Estimator, ForecastPlot, Origin, PredictSettings};

use super::Terminal;
use super::args::{ConfigArgs, ModelArgs, OutputArgs, adjustment, overlay};

/// Forecast each patient's outcomes under treatment plans
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  deconf predict model panel.parquet -o forecasts.parquet --plan 'off: vasopressor=0' --plan 'short: vasopressor=1/1/0'
  deconf predict model panel.parquet -o forecasts.csv --plans plans.csv
  deconf predict model panel.parquet -o forecasts.csv --plan 'on: vasopressor=1' --plot plot.html --plot-ids 17,42")]
pub struct PredictArgs {
    #[command(flatten)]
    input: ModelArgs,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    config: ConfigArgs,
    /// A plan, such as 'short: antibiotic=1/1/0, ventilation=0'; the last value repeats. The first plan is the
    /// reference [default: each treatment on against off]
    #[arg(long = "plan", value_name = "PLAN")]
    plans: Option<Vec<String>>,
    /// A table of plans, with the columns id, origin, plan, step, and one per treatment
    #[arg(long = "plans", value_name = "FILE", conflicts_with_all = ["plans", "origin"])]
    plans_file: Option<PathBuf>,
    /// The rows to start from: first, last, all, or a row number from 0 [default: last]
    #[arg(long, value_name = "ROWS")]
    origin: Option<Origin>,
    /// The steps to forecast [default: the model's horizon, or 1 with no plan]
    #[arg(long, value_name = "STEPS")]
    horizon: Option<usize>,
    /// The kind of outcome model [default: rmsn]
    #[arg(long)]
    estimator: Option<Estimator>,
    /// What the model adjusts for [default: substitute, where the model has one]
    #[arg(long, value_parser = adjustment(&[Adjustment::Observed, Adjustment::Substitute]))]
    adjustment: Option<Adjustment>,
    /// Forecast with every outcome model
    #[arg(long, conflicts_with_all = ["estimator", "adjustment"])]
    all: bool,
    /// Draw a few units' histories and forecasts, as a page (.html) or a picture (.svg)
    #[arg(long, value_name = "FILE")]
    plot: Option<PathBuf>,
    /// The units to draw, each from its last origin [default: the first four]
    #[arg(long, value_name = "IDS", value_delimiter = ',', requires = "plot")]
    plot_ids: Vec<String>,
}

pub fn run(args: PredictArgs, terminal: &Terminal) -> anyhow::Result<()> {
    let mut settings = args.config.read(PredictSettings::default())?;
    overlay!(settings, args; plans, origin, horizon, estimator, adjustment);
    settings.all |= args.all;
    let (output, plans) = (args.output.file()?, args.plans_file.as_deref());
    let plot = args.plot.map(|path| ForecastPlot::new(&path, args.output.force, args.plot_ids)).transpose()?;
    let summary = deconf::predict_file(&args.input.model, &args.input.panel, &settings, plans, output, plot, terminal)?;
    let (rows, origins, path) = (summary.rows, summary.origins, args.output.output.display());
    terminal.print(&summary, || format!("Wrote {rows} forecasts from {origins} origins to {path}.\n\n{summary}"))
}
