//! `deconf demo`

use std::iter::once;
use std::path::PathBuf;

use deconf::Output;

use super::Terminal;

/// Simulate an ICU cohort, fit it, forecast, and hold the estimated effects against the truth
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  deconf demo -o demo")]
pub struct DemoArgs {
    /// Where to write the result [default: deconf-demo, numbered if that is taken]
    #[arg(short, long, value_name = "PATH")]
    output: Option<PathBuf>,
    /// Replace an earlier output
    #[arg(long)]
    force: bool,
    /// Fixes the cohort and every other random draw
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
}

/// An earlier demo may hold the user's own results by now, so it stays unless `--force` is given.
fn usual_folder(force: bool) -> PathBuf {
    let names = once("deconf-demo".to_owned()).chain((2..).map(|number| format!("deconf-demo-{number}")));
    names.map(PathBuf::from).find(|folder| force || folder.symlink_metadata().is_err()).expect("there is no last name")
}

pub fn run(args: DemoArgs, terminal: &Terminal) -> anyhow::Result<()> {
    let folder = args.output.unwrap_or_else(|| usual_folder(args.force));
    let demo = deconf::demo(args.seed, Output::folder(&folder, "demo", args.force)?, terminal)?;
    let path = |name: &str| folder.join(name).display().to_string();
    let [report, checks, forecasts] = ["report.html", "model/report.html", "predictions.parquet"].map(path);
    terminal.print(&demo, || {
        format!("{demo}\n\nReport:        {report}\nModel checks:  {checks}\nForecasts:     {forecasts}")
    })
}
