//! `deconf simulate`

use deconf::{SimulateSettings, Simulator};

use super::Terminal;
use super::args::{ConfigArgs, OutputArgs, overlay};

/// Simulate a cohort, with its true effects and counterfactuals
#[derive(Debug, clap::Subcommand)]
#[command(after_help = "Example:\n  deconf simulate icu -o cohort")]
pub enum SimulateArgs {
    /// Intensive care, with a hidden severity, missing labs, death, discharge and drop-out
    #[command(after_help = "Example:
  deconf simulate icu -o cohort --strength 0 --eligible 'mbp<65 and lactate>2 and prev(vasopressor)=0' \\
      --plan 'late: vasopressor=0/0/1/natural' --plan 'now: vasopressor=1/natural' --horizon 12")]
    Icu(IcuArgs),
    /// A linear model with a hidden confounder and constant, known effects
    #[command(
        after_help = "Example:\n  deconf simulate linear -o cohort --persistence 0.7 --loadings 1.2,-1,0.8,-1,1.2"
    )]
    Linear(LinearArgs),
    /// The simulation of the Time Series Deconfounder paper
    #[command(after_help = "Example:\n  deconf simulate autoregressive -o cohort --gamma 0.4")]
    Autoregressive {
        /// The hidden confounder's share in treatments and the outcome, from 0 to 1 [default: 0.6]
        #[arg(long)]
        gamma: Option<f64>,
        #[command(flatten)]
        common: CommonArgs,
    },
    /// Lung tumours under chemotherapy and radiotherapy
    #[command(after_help = "Example:\n  deconf simulate tumour -o cohort --gamma 0 --patients 10000")]
    Tumour {
        /// How strongly treatment follows the tumour's recent size [default: 4]
        #[arg(long)]
        gamma: Option<f64>,
        #[command(flatten)]
        common: CommonArgs,
    },
}

#[derive(Debug, clap::Args)]
pub struct CommonArgs {
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    config: ConfigArgs,
    /// The number of patients [default: 5000]
    #[arg(long, value_name = "N")]
    patients: Option<usize>,
    /// The most rows that a patient can have [default: 28 icu, 24 linear, 29 autoregressive, 60 tumour]
    #[arg(long, value_name = "N")]
    steps: Option<usize>,
    /// Fixes every random draw [default: 0]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// A plan whose true means are wanted; repeat it for more. The first is the reference
    #[arg(long = "plan", value_name = "PLAN", help_heading = "Truth")]
    plans: Option<Vec<String>>,
    /// Start the plans at each patient's first row that meets this rule
    #[arg(long, value_name = "RULE", help_heading = "Truth")]
    eligible: Option<String>,
    /// Start the plans at this row, counted from 0 [default: 0]
    #[arg(long, value_name = "N", help_heading = "Truth")]
    origin: Option<usize>,
    /// The number of steps for which plans are followed [default: 5]
    #[arg(long, value_name = "N", help_heading = "Truth")]
    horizon: Option<usize>,
    /// Further patients to simulate for the plans' true means [default: 200000]
    #[arg(long, value_name = "N", help_heading = "Truth")]
    truth_patients: Option<usize>,
    /// Patients whose own counterfactuals go into truth.parquet [default: 100]
    #[arg(long, value_name = "N", help_heading = "Truth")]
    counterfactual_patients: Option<usize>,
}

#[derive(Debug, clap::Args)]
struct HiddenArgs {
    /// How strongly the hidden confounder acts; 0 for none [default: 1]
    #[arg(long, value_name = "X")]
    strength: Option<f64>,
    /// Its correlation from one step to the next, from 0 to 1 [default: 0.95]
    #[arg(long, value_name = "X")]
    persistence: Option<f64>,
    /// The size of the non-linear terms [default: 1 icu, 0 linear]
    #[arg(long, value_name = "X")]
    nonlinearity: Option<f64>,
}

#[derive(Debug, clap::Args)]
pub struct IcuArgs {
    #[command(flatten)]
    common: CommonArgs,
    #[command(flatten)]
    hidden: HiddenArgs,
    /// Multiplies every treatment effect; 0 for none [default: 1]
    #[arg(long, value_name = "X", allow_negative_numbers = true)]
    effect_scale: Option<f64>,
    /// Multiplies the chance of drop-out; 0 for none [default: 1]
    #[arg(long, value_name = "X")]
    dropout: Option<f64>,
    /// Nobody dies or is discharged
    #[arg(long)]
    no_events: bool,
    /// Labs are drawn at every step
    #[arg(long)]
    no_missing_labs: bool,
    /// Further covariates, unrelated to anything else [default: 0]
    #[arg(long, value_name = "N")]
    extra_covariates: Option<usize>,
}

#[derive(Debug, clap::Args)]
pub struct LinearArgs {
    #[command(flatten)]
    common: CommonArgs,
    #[command(flatten)]
    hidden: HiddenArgs,
    /// Each treatment's effect on the next outcome [default: -0.5,0.3,-0.2,0.4,0]
    #[arg(long, value_name = "LIST", value_delimiter = ',', allow_hyphen_values = true)]
    effects: Option<Vec<f64>>,
    /// The hidden confounder's coefficient in each treatment's log-odds [default: 1.2,1,0.8,1,1.2]
    #[arg(long, value_name = "LIST", value_delimiter = ',', allow_hyphen_values = true)]
    loadings: Option<Vec<f64>>,
    /// The like coefficients of a second hidden confounder
    #[arg(long, value_name = "LIST", value_delimiter = ',', allow_hyphen_values = true)]
    second_loadings: Option<Vec<f64>>,
    /// What giving a1 adds to the log-odds of a2 in the same step [default: 0]
    #[arg(long, value_name = "X", allow_negative_numbers = true)]
    prompting: Option<f64>,
    /// The strength of a hidden confounder of the last treatment alone [default: 0]
    #[arg(long, value_name = "X")]
    control_confounding: Option<f64>,
}

impl CommonArgs {
    /// Simulates with the cohort's own flags, which `configure` sets, and these, over the config file.
    fn run(
        self,
        simulator: Simulator,
        terminal: &Terminal,
        configure: impl FnOnce(&mut SimulateSettings),
    ) -> anyhow::Result<()> {
        let mut settings = self.config.read(SimulateSettings::default())?;
        overlay!(settings, self; patients, steps, seed);
        overlay!(settings, self; plans, eligible, origin, horizon, truth_patients, counterfactual_patients);
        configure(&mut settings);
        let truth = deconf::simulate_files(simulator, &settings, self.output.folder("simulate")?)?;
        let (rows, patients, panel) = (truth.rows, truth.settings.patients, self.output.output.join("panel.parquet"));
        terminal.print(&truth, || format!("{truth}\n\nWrote {rows} rows of {patients} patients to {}", panel.display()))
    }
}

pub fn run(args: SimulateArgs, terminal: &Terminal) -> anyhow::Result<()> {
    match args {
        SimulateArgs::Icu(args) => args.common.run(Simulator::Icu, terminal, |SimulateSettings { icu, .. }| {
            overlay!(icu, args.hidden; strength, persistence, nonlinearity);
            overlay!(icu, args; effect_scale, dropout, extra_covariates);
            icu.events &= !args.no_events;
            icu.missing_labs &= !args.no_missing_labs;
        }),
        SimulateArgs::Linear(args) => args.common.run(Simulator::Linear, terminal, |settings| {
            overlay!(settings.linear, args.hidden; strength, persistence, nonlinearity);
            overlay!(settings.linear, args; effects, loadings, second_loadings, prompting, control_confounding);
        }),
        SimulateArgs::Autoregressive { gamma, common } => common.run(Simulator::Autoregressive, terminal, |settings| {
            settings.autoregressive.gamma = gamma.unwrap_or(settings.autoregressive.gamma);
        }),
        SimulateArgs::Tumour { gamma, common } => common.run(Simulator::Tumour, terminal, |settings| {
            settings.tumour.gamma = gamma.unwrap_or(settings.tumour.gamma);
        }),
    }
}
