//! `deconf effect`

use deconf::{Adjustment, AfterEvent, EffectOrigin, EffectSettings};

use super::Context;
use super::args::{ConfigArgs, ModelArgs, OutputArgs, adjustment, either};
use super::sensitivity::SensitivityArgs;

/// Estimate the population effects of treatment plans, with confidence intervals
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:
  deconf effect model panel.parquet -o effects --horizon 28 --after-event last \\
      --eligible 'mbp<65 and lactate>2 and prev(vasopressor)=0' \\
      --plan 'late: vasopressor=0/0/1/natural' --plan 'now: vasopressor=1/natural'")]
pub struct EffectArgs {
    #[command(flatten)]
    input: ModelArgs,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    config: ConfigArgs,
    /// A plan, as 'NAME: TREATMENT=STEP/STEP/...' or 'natural'; the first is the reference. A step is 0, 1, natural,
    /// 'if RULE' or 'start if RULE', and the last repeats [default: each treatment on against off]
    #[arg(long = "plan", value_name = "PLAN")]
    plans: Vec<String>,
    /// The number of steps [default: 1 with no plan; otherwise 5, or as many as the plans and outcomes need]
    #[arg(long, value_name = "STEPS")]
    horizon: Option<usize>,
    /// Estimate only at these steps [default: all up to the horizon]
    #[arg(long, value_name = "STEPS", value_delimiter = ',')]
    steps: Vec<usize>,
    /// Start each unit at its first row that meets this rule
    #[arg(long, value_name = "RULE")]
    eligible: Option<String>,
    /// Start at the first row, at row N (from 0), or at all rows [default: first; all with no plan and no rule]
    #[arg(long, value_name = "first|all|N")]
    origin: Option<EffectOrigin>,
    /// Also estimate in subgroups, by a column or a rule at the origin; may be repeated
    #[arg(long, value_name = "COLUMN|RULE")]
    by: Vec<String>,
    /// Estimate only these outcomes; the risks of events are always given
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',')]
    outcomes: Vec<String>,
    /// What a measurement means after death or discharge: the mean among those `present`, the `last` value, a
    /// `hypothetical` world where nobody leaves, a NUMBER, or two numbers for the event and the competing event
    #[arg(long, value_name = "MEANING", allow_hyphen_values = true)]
    after_event: Option<AfterEvent>,
    /// Go on although the cohort was cut on facts from after time zero, which biases effects
    #[arg(long)]
    allow_later_filters: bool,
    /// Cap the weights at this quantile, such as 0.99 [default: no cap]
    #[arg(long, value_name = "QUANTILE")]
    truncate: Option<f64>,
    /// The adjustment of the primary estimates [default: substitute, if the model has substitutes]
    #[arg(long, value_name = "ADJUSTMENT")]
    #[arg(value_parser = adjustment(&[Adjustment::Observed, Adjustment::Substitute, Adjustment::NegativeControl]))]
    primary: Option<Adjustment>,
    /// Also write each row's propensities and weights to weights.parquet
    #[arg(long)]
    weights: bool,
    /// The seed of the folds and the networks [default: 0]
    #[arg(long)]
    seed: Option<u64>,
    #[command(flatten)]
    sensitivity: SensitivityArgs,
}

pub fn run(args: EffectArgs, context: &Context) -> anyhow::Result<()> {
    let file = args.config.read(EffectSettings::default())?;
    let settings = EffectSettings {
        plans: either(args.plans, file.plans),
        horizon: args.horizon.or(file.horizon),
        steps: either(args.steps, file.steps),
        origin: args.origin.or(file.origin),
        eligible: args.eligible.or(file.eligible),
        by: either(args.by, file.by),
        outcomes: either(args.outcomes, file.outcomes),
        after_event: args.after_event.or(file.after_event),
        allow_later_filters: args.allow_later_filters || file.allow_later_filters,
        truncate: args.truncate.or(file.truncate),
        primary: args.primary.or(file.primary),
        weights: args.weights || file.weights,
        seed: args.seed.unwrap_or(file.seed),
        sensitivity: args.sensitivity.over(file.sensitivity),
        ..file
    };
    let output = args.output.folder("effect")?;
    let effects = deconf::effect_files(&args.input.model, &args.input.panel, &settings, output, context.progress())?;
    context.print(&effects, || format!("{effects}\n\n{}", args.output.report()))
}
