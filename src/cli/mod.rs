//! The command line. Each command has a file: arguments in, one library call, results out.

mod args;
mod augment;
mod check;
mod completions;
mod convert;
mod demo;
mod effect;
mod experiment;
mod fit;
mod inspect;
mod predict;
mod screen;
mod simulate;
mod terminal;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use deconf::{Error, Progress};
use terminal::{Terminal, print_diagnostic};

/// Treatment effects over time from health records, with checks, intervals and sensitivity analyses.
#[derive(Debug, Parser)]
#[command(version, max_term_width = 120, after_help = "Example:\n  deconf demo")]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print the result as JSON
    #[arg(long, global = true, help_heading = "Global options")]
    json: bool,
    /// Show no progress or warnings
    #[arg(short, long, global = true, help_heading = "Global options")]
    quiet: bool,
    /// Threads to use; results do not depend on it [default: one per core]
    #[arg(long, global = true, value_name = "N", help_heading = "Global options")]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
}

#[derive(Debug, Subcommand)]
#[allow(clippy::large_enum_variant, reason = "there is one value, for the whole run")]
enum Command {
    Demo(demo::DemoArgs),
    #[command(subcommand)]
    Convert(convert::ConvertArgs),
    #[command(subcommand)]
    Simulate(simulate::SimulateArgs),
    Inspect(inspect::InspectArgs),
    Screen(screen::ScreenArgs),
    Fit(fit::FitArgs),
    Check(check::CheckArgs),
    Augment(augment::AugmentArgs),
    Predict(predict::PredictArgs),
    Effect(effect::EffectArgs),
    #[command(subcommand)]
    Experiment(experiment::ExperimentArgs),
    Completions(completions::CompletionsArgs),
}

impl Command {
    fn run(self, terminal: &Terminal) -> anyhow::Result<()> {
        match self {
            Self::Demo(args) => demo::run(args, terminal),
            Self::Convert(args) => convert::run(args, terminal),
            Self::Simulate(args) => simulate::run(args, terminal),
            Self::Inspect(args) => inspect::run(args, terminal),
            Self::Screen(args) => screen::run(args, terminal),
            Self::Fit(args) => fit::run(args, terminal),
            Self::Check(args) => check::run(args, terminal),
            Self::Augment(args) => augment::run(args, terminal),
            Self::Predict(args) => predict::run(args, terminal),
            Self::Effect(args) => effect::run(args, terminal),
            Self::Experiment(args) => experiment::run(args, terminal),
            Self::Completions(args) => completions::run(args),
        }
    }
}

/// Runs the command in the process's arguments. The status is 1 for bad data or a failed run, and 2 for bad usage.
pub fn run() -> ExitCode {
    let cli = Cli::parse();
    // This fails where a signal is ignored, as under `nohup`, and then it should stay ignored.
    let _ = ctrlc::try_set_handler(|| {
        deconf::discard_unfinished_outputs();
        std::process::exit(130);
    });
    let terminal = Terminal::new(cli.json, cli.quiet, &Cli::command());
    let outcome = set_threads(cli.threads).and_then(|()| cli.command.run(&terminal));
    terminal.clear();
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    let library: Option<&Error> = error.downcast_ref();
    let text = library.map_or_else(|| format!("{error:#}"), |error| error.spelled(|setting| terminal.spell(setting)));
    print_diagnostic(&format!("error: {text}"));
    ExitCode::from(if matches!(library, Some(Error::Usage(_))) { 2 } else { 1 })
}

fn set_threads(threads: Option<u16>) -> anyhow::Result<()> {
    let Some(threads) = threads.map(usize::from) else { return Ok(()) };
    Ok(rayon::ThreadPoolBuilder::new().num_threads(threads).build_global()?)
}
