//! The experiment of Bica, Alaa and van der Schaar (2020), scored on true effects as well as on observed outcomes.

use std::collections::BTreeMap;
use std::fmt;

use arrow::array::RecordBatch;
use itertools::{Itertools, chain};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use self::PaperVariant::*;
use super::fit;
use crate::decisions::Adjustment;
use crate::error::{Result, require};
use crate::io::{Output, Table};
use crate::model::{FitSettings, PredictSettings};
use crate::outcome::{Estimator, HeldOutError};
use crate::panel::Panel;
use crate::progress::{Progress, Quiet};
use crate::report::toolkit::TextTable;
use crate::simulate::{AutoregressiveSettings, SimulateSettings, Simulation, Simulator, simulate};
use crate::stats::{OverSeeds, mean};

/// Further patients, never fitted on, whose true effects are compared with the forecast ones.
const SCORED_PATIENTS: usize = 500;

/// The settings of `experiment paper`.
#[derive(Debug, Clone, SmartDefault, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct PaperSettings {
    /// The strengths of the hidden confounder.
    #[default(vec![0.0, 0.2, 0.4, 0.6, 0.8])]
    pub gammas: Vec<f64>,
    /// The cohorts simulated at each strength, with the seeds 0, 1 and so on.
    #[default(3)]
    pub seeds: u64,
    /// The patients in each cohort.
    #[default(5000)]
    pub patients: usize,
    /// The settings of each fit. The horizon, the roles, the seed and the substitutes are the experiment's own.
    pub fit: FitSettings,
}

/// What an outcome model is given.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum PaperVariant {
    /// The covariates alone.
    Confounded,
    /// The covariates and one substitute.
    OneSubstitute,
    /// The covariates and five substitutes.
    FiveSubstitutes,
    /// One substitute, and the covariates but for the first, which confounds a single treatment.
    CovariateWithheld,
    /// The covariates and the hidden confounder itself.
    Oracle,
}

impl PaperVariant {
    /// Its name for people.
    pub fn title(self) -> &'static str {
        match self {
            Self::Confounded => "confounded",
            Self::OneSubstitute => "1 substitute",
            Self::FiveSubstitutes => "5 substitutes",
            Self::CovariateWithheld => "x1 withheld",
            Self::Oracle => "oracle",
        }
    }
}

/// The contents of `experiment.json`.
#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct PaperExperiment {
    /// The settings.
    pub settings: PaperSettings,
    /// By strength, estimator and variant.
    pub results: Vec<PaperResult>,
}

/// One model's errors at one strength of the confounder.
#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct PaperResult {
    /// The strength of the hidden confounder.
    pub gamma: f64,
    /// The kind of outcome model.
    pub estimator: Estimator,
    /// What it was given.
    pub variant: PaperVariant,
    /// The paper's measure: the root mean squared error of next outcomes under the treatments really given.
    pub outcome_rmse: OverSeeds,
    /// The root mean squared error of each patient's next-step effect of each treatment, against none.
    pub effect_rmse: OverSeeds,
}

/// Each model's errors on each cohort: of the outcomes, and of the effects.
type ErrorsByModel = BTreeMap<(Estimator, PaperVariant), Vec<[f64; 2]>>;

/// Simulates, fits and scores every variant, and writes `experiment.json`.
pub fn paper_experiment(settings: &PaperSettings, output: Output, progress: &dyn Progress) -> Result<PaperExperiment> {
    require(settings.seeds >= 1, "seeds", settings.seeds, "1 or more")?;
    require(settings.patients >= 100, "patients", settings.patients, "100 or more")?;
    let cohort = |gamma, seed| SimulateSettings {
        patients: settings.patients + SCORED_PATIENTS,
        seed,
        horizon: 1,
        counterfactual_patients: SCORED_PATIENTS,
        autoregressive: AutoregressiveSettings { gamma },
        ..Default::default()
    };
    settings.gammas.iter().try_for_each(|&gamma| cohort(gamma, 0).check())?;
    let fitted = [OneSubstitute, FiveSubstitutes, CovariateWithheld, Oracle];
    progress.start("fits", (settings.gammas.len() * fitted.len()) as u64 * settings.seeds);
    let mut results = Vec::new();
    for &gamma in &settings.gammas {
        let mut errors = ErrorsByModel::new();
        for seed in 0..settings.seeds {
            let simulation = simulate(Simulator::Autoregressive, &cohort(gamma, seed))?;
            for variant in fitted {
                let settings = FitSettings { seed, horizon: 1, ..settings.fit.clone() };
                score_variant(&simulation, variant, settings, &mut errors, &Quiet(progress))?;
                progress.step(1)?;
            }
        }
        for ((estimator, variant), by_seed) in errors {
            let [outcome_rmse, effect_rmse] =
                [0, 1].map(|kind| OverSeeds::of(by_seed.iter().map(|errors| errors[kind])).unwrap_or_default());
            results.push(PaperResult { gamma, estimator, variant, outcome_rmse, effect_rmse });
        }
    }
    let experiment = PaperExperiment { settings: settings.clone(), results };
    output.write_json("experiment.json", &experiment)?;
    output.commit()?;
    Ok(experiment)
}

/// The fit with one substitute also gives the confounded models, which are the same but for the substitute.
fn score_variant(
    simulation: &Simulation,
    variant: PaperVariant,
    mut settings: FitSettings,
    errors: &mut ErrorsByModel,
    progress: &dyn Progress,
) -> Result<()> {
    let mut metadata = simulation.panel.metadata.clone();
    settings.factor.substitutes = 1;
    match variant {
        FiveSubstitutes => settings.factor.substitutes = 5,
        CovariateWithheld => metadata.roles.covariates.retain(|name| name != "x1"),
        Oracle => {
            settings.factor.substitutes = 0;
            metadata.roles.covariates.push("z".into());
        }
        Confounded | OneSubstitute => {}
    }
    let (table, scored_rows) = (&simulation.panel.table, simulation.panel.units.starts[SCORED_PATIENTS]);
    let training = Panel::from_batch(table.slice(scored_rows, table.num_rows() - scored_rows), metadata)?;
    let model = fit(&training, &settings, progress)?;
    let (scored, plans) =
        (model.panel_from(table.slice(0, scored_rows))?, Table::new("plans", simulation.plans.clone()));

    for &HeldOutError { estimator, adjustment, rmse, .. } in &model.metrics.errors {
        let variant = match (variant, adjustment) {
            (OneSubstitute, Adjustment::Observed) => Confounded,
            (Oracle, _) | (_, Adjustment::Substitute) => variant,
            _ => continue,
        };
        let asked = PredictSettings { estimator: Some(estimator), adjustment: Some(adjustment), ..Default::default() };
        let (forecasts, _) = model.predict(&scored, &asked, Some(&plans), progress)?;
        errors.entry((estimator, variant)).or_default().push([rmse, effect_error(simulation, forecasts)?]);
    }
    Ok(())
}

fn effect_error(simulation: &Simulation, forecasts: RecordBatch) -> Result<f64> {
    let effects = Table::new("forecasts", forecasts).numbers("effect")?;
    let truths = Table::new("truth", simulation.counterfactuals.clone()).numbers("truth")?;
    // Both tables have, for each origin, the plan with no treatment and then a plan for each treatment.
    let plans = 1 + simulation.panel.roles().treatments.len();
    let by_origin = effects.chunks(plans).zip_eq(truths.chunks(plans));
    let squares = by_origin
        .flat_map(|(effects, truths)| (1..plans).map(|plan| (effects[plan] - (truths[plan] - truths[0])).powi(2)));
    Ok(mean(&squares.collect_vec()).sqrt())
}

/// A table of each error.
impl fmt::Display for PaperExperiment {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (outcomes, effects) = (errors(self, |of| of.outcome_rmse), errors(self, |of| of.effect_rmse));
        writeln!(f, "100 x RMSE of observed outcomes, the paper's measure (mean ± deviation over seeds):")?;
        write!(f, "{outcomes}\n\n100 x RMSE of the true next-step effects:\n{effects}")
    }
}

fn errors(experiment: &PaperExperiment, measure: fn(&PaperResult) -> OverSeeds) -> TextTable {
    let lines = experiment.results.chunk_by(|a, b| (a.gamma, a.estimator) == (b.gamma, b.estimator));
    let variants = lines.clone().take(1).flatten().map(|result| result.variant.title());
    let rows = lines.map(|results| {
        let cell = |error: OverSeeds| format!("{:.2} ± {:.2}", 100.0 * error.mean, 100.0 * error.deviation);
        chain([results[0].gamma.to_string(), results[0].estimator.name().into()], results.iter().map(measure).map(cell))
    });
    TextTable::new(chain(["gamma", "model"], variants), rows)
}
