//! `deconf experiment paper`

use deconf::{FitSettings, OverSeeds, PaperExperiment, PaperResult, PaperSettings, Preset};

use super::Context;
use super::args::{ConfigArgs, OutputArgs};
use super::text::table;

/// Compare confounded, deconfounded and oracle models on the paper's simulation
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  deconf experiment paper -o experiment --gammas 0,0.4,0.8 --seeds 2")]
pub struct Args {
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    config: ConfigArgs,
    /// The settings that each fit starts from
    #[arg(long, default_value = "default")]
    preset: Preset,
    /// The strengths of the hidden confounder [default: 0,0.2,0.4,0.6,0.8]
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    gammas: Option<Vec<f64>>,
    /// The cohorts to simulate at each strength [default: 3]
    #[arg(long, value_name = "N")]
    seeds: Option<u64>,
    /// The patients in each cohort [default: 5000]
    #[arg(long, value_name = "N")]
    patients: Option<usize>,
}

pub fn run(args: Args, context: &Context) -> anyhow::Result<()> {
    let configured = args.config.read(PaperSettings { fit: FitSettings::preset(args.preset), ..Default::default() })?;
    let settings = PaperSettings {
        gammas: args.gammas.unwrap_or(configured.gammas),
        seeds: args.seeds.unwrap_or(configured.seeds),
        patients: args.patients.unwrap_or(configured.patients),
        fit: configured.fit,
    };
    let experiment = deconf::paper_experiment(&settings, args.output.folder("experiment paper")?, context.progress())?;
    context.print(&experiment, || {
        format!(
            "100 x RMSE of observed outcomes, the paper's measure (mean ± deviation over seeds):\n{}\n\n\
             100 x RMSE of the true next-step effects:\n{}",
            errors(&experiment, |result| &result.outcome_rmse),
            errors(&experiment, |result| &result.effect_rmse)
        )
    })
}

fn errors(experiment: &PaperExperiment, measure: fn(&PaperResult) -> &OverSeeds) -> String {
    let lines: Vec<_> = experiment.results.chunk_by(|a, b| (a.gamma, a.estimator) == (b.gamma, b.estimator)).collect();
    let variants = lines.iter().take(1).copied().flatten().map(|result| result.variant.title());
    let rows = lines.iter().map(|results| {
        let cells = results
            .iter()
            .map(measure)
            .map(|error| format!("{:.2} ± {:.2}", 100.0 * error.mean, 100.0 * error.deviation));
        [results[0].gamma.to_string(), results[0].estimator.name().into()].into_iter().chain(cells).collect()
    });
    table(&["gamma", "model"].into_iter().chain(variants).collect::<Vec<_>>(), rows)
}
