//! `deconf effect`

use deconf::{Adjustment, AfterEvent, EffectOrigin, EffectSettings};
use itertools::Itertools;

use super::Terminal;
use super::args::{ConfigArgs, ModelArgs, OutputArgs, adjustment, overlay};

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
    #[arg(long = "plan", value_name = "PLAN", help = format!(
        "A plan, as 'NAME: TREATMENT=STEP/STEP/...' or 'natural'; the first is the reference. A step is {}, and the \
         last repeats [default: each treatment on against off]", deconf::PLAN_STEPS))]
    plans: Option<Vec<String>>,
    /// The number of steps [default: 1 with no plan; otherwise 5, or as many as the plans and outcomes need]
    #[arg(long, value_name = "STEPS")]
    horizon: Option<usize>,
    /// Estimate only at these steps [default: all up to the horizon]
    #[arg(long, value_name = "STEPS", value_delimiter = ',')]
    steps: Option<Vec<usize>>,
    /// Start each unit at its first row that meets this rule
    #[arg(long, value_name = "RULE")]
    eligible: Option<String>,
    /// Start at the first row, at row N (from 0), or at all rows [default: first; all with no plan and no rule]
    #[arg(long, value_name = "first|all|N")]
    origin: Option<EffectOrigin>,
    /// Also estimate in subgroups, by a column or a rule at the origin; may be repeated
    #[arg(long, value_name = "COLUMN|RULE")]
    by: Option<Vec<String>>,
    /// Estimate only these outcomes; the risks of events are always given
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',')]
    outcomes: Option<Vec<String>>,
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

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Hidden confounding")]
struct SensitivityArgs {
    /// A treatment known to have no effect on the next outcomes; corrects the others' next-step effects. May be repeated
    #[arg(long = "negative-control", value_name = "TREATMENT", value_delimiter = ',')]
    negative_controls: Option<Vec<String>>,
    /// An outcome or covariate whose next value no treatment can affect; tests for bias. May be repeated
    #[arg(long = "negative-outcome", value_name = "COLUMN", value_delimiter = ',')]
    negative_outcomes: Option<Vec<String>>,
    /// Two treatments of which one prompts the other within a step, as ventilation:vasopressor. May be repeated
    #[arg(long, value_name = "TREATMENT:TREATMENT", value_parser = pair)]
    prompts: Option<Vec<[String; 2]>>,
    /// Bound next-step effects for a leftover factor that explains this share of the outcome's remaining variance
    #[arg(long = "hidden-share", value_name = "SHARE", value_delimiter = ',')]
    hidden_shares: Option<Vec<f64>>,
    /// Also bound the effects of plans for odds of treatment that are off by this factor
    #[arg(long = "gamma", value_name = "FACTOR", value_delimiter = ',')]
    gammas: Option<Vec<f64>>,
    /// Leave out the analysis of hidden confounding
    #[arg(long)]
    no_sensitivity: bool,
}

fn pair(text: &str) -> Result<[String; 2], &'static str> {
    let names = text.split([':', ',']).map(String::from).collect_array();
    names.ok_or("expected two treatments, as in ventilation:vasopressor")
}

pub fn run(args: EffectArgs, terminal: &Terminal) -> anyhow::Result<()> {
    let mut settings = args.config.read(EffectSettings::default())?;
    overlay!(settings, args; plans, horizon, steps, origin, eligible, by, outcomes, after_event);
    overlay!(settings, args; truncate, primary, seed);
    overlay!(settings.sensitivity, args.sensitivity; negative_controls, negative_outcomes, prompts);
    overlay!(settings.sensitivity, args.sensitivity; hidden_shares, gammas);
    settings.allow_later_filters |= args.allow_later_filters;
    settings.weights |= args.weights;
    settings.sensitivity.skip |= args.sensitivity.no_sensitivity;
    let output = args.output.folder("effect")?;
    let effects = deconf::effect_files(&args.input.model, &args.input.panel, &settings, output, terminal)?;
    terminal.print(&effects, || format!("{effects}\n\n{}", args.output.report()))
}
