//! The experiment of Bica, Alaa and van der Schaar (2020), scored on true effects as well as on observed outcomes.

use std::fmt;

use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::fit;
use crate::decisions::Adjustment;
use crate::error::{Result, require};
use crate::io::{Output, Table};
use crate::model::{FitSettings, Model, PredictSettings};
use crate::outcome::Estimator;
use crate::panel::{Panel, PanelMetadata};
use crate::progress::{Progress, Silent};
use crate::report::text::table;
use crate::simulate::{SimulateSettings, Simulation, Simulator, simulate};
use crate::stats::{OverSeeds, mean};

/// Further patients, never fitted on, whose true effects are compared with the forecast ones.
const SCORED_PATIENTS: usize = 500;

/// The settings of `experiment paper`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct PaperSettings {
    /// The strengths of the hidden confounder.
    pub gammas: Vec<f64>,
    /// The cohorts simulated at each strength, with the seeds 0, 1 and so on.
    pub seeds: u64,
    /// The patients in each cohort.
    pub patients: usize,
    /// The settings of each fit. The horizon, the roles, the seed and the substitutes are the experiment's own.
    pub fit: FitSettings,
}

impl Default for PaperSettings {
    fn default() -> Self {
        Self { gammas: vec![0.0, 0.2, 0.4, 0.6, 0.8], seeds: 3, patients: 5000, fit: FitSettings::default() }
    }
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

/// One model's outcome error and effect error on one cohort.
type Score = ((Estimator, PaperVariant), [f64; 2]);

/// Simulates, fits and scores every variant, and writes `experiment.json`.
pub fn paper_experiment(settings: &PaperSettings, output: Output, progress: &dyn Progress) -> Result<PaperExperiment> {
    require(settings.seeds >= 1, "seeds", settings.seeds, "1 or more")?;
    require(settings.patients >= 100, "patients", settings.patients, "100 or more")?;
    let cohort = |gamma, seed| {
        let patients = settings.patients + SCORED_PATIENTS;
        let mut cohort = SimulateSettings {
            patients,
            seed,
            horizon: 1,
            counterfactual_patients: SCORED_PATIENTS,
            ..Default::default()
        };
        cohort.autoregressive.gamma = gamma;
        cohort
    };
    settings.gammas.iter().try_for_each(|&gamma| cohort(gamma, 0).check())?;
    let fitted = [
        PaperVariant::OneSubstitute,
        PaperVariant::FiveSubstitutes,
        PaperVariant::CovariateWithheld,
        PaperVariant::Oracle,
    ];
    progress.start("fits", (settings.gammas.len() * fitted.len()) as u64 * settings.seeds);
    let mut results = Vec::new();
    for &gamma in &settings.gammas {
        let mut scores = Vec::new();
        for seed in 0..settings.seeds {
            let simulation = simulate(Simulator::Autoregressive, &cohort(gamma, seed))?;
            for variant in fitted {
                scores.extend(score_variant(
                    &simulation,
                    variant,
                    FitSettings { seed, horizon: 1, ..settings.fit.clone() },
                )?);
                progress.advance(1);
            }
        }
        scores.sort_by_key(|(model, _)| *model);
        results.extend(scores.chunk_by(|a, b| a.0 == b.0).map(|by_seed| {
            let (estimator, variant) = by_seed[0].0;
            let [outcome_rmse, effect_rmse] = [0, 1]
                .map(|measure| OverSeeds::of(by_seed.iter().map(|(_, errors)| errors[measure])).unwrap_or_default());
            PaperResult { gamma, estimator, variant, outcome_rmse, effect_rmse }
        }));
    }
    let experiment = PaperExperiment { settings: settings.clone(), results };
    output.write_json("experiment.json", &experiment)?;
    output.commit()?;
    Ok(experiment)
}

/// The fit with one substitute also gives the confounded models, which are the same but for the substitute.
fn score_variant(simulation: &Simulation, variant: PaperVariant, mut settings: FitSettings) -> Result<Vec<Score>> {
    let mut metadata: PanelMetadata = simulation.panel.metadata.clone();
    settings.factor.substitutes = 1;
    match variant {
        PaperVariant::FiveSubstitutes => settings.factor.substitutes = 5,
        PaperVariant::CovariateWithheld => metadata.roles.covariates.retain(|name| name != "x1"),
        PaperVariant::Oracle => {
            settings.factor.substitutes = 0;
            metadata.roles.covariates.push("z".into());
        }
        PaperVariant::Confounded | PaperVariant::OneSubstitute => {}
    }
    let (table, scored_rows) = (&simulation.panel.table, simulation.panel.units.starts[SCORED_PATIENTS]);
    let model = fit(
        &Panel::from_batch(table.slice(scored_rows, table.num_rows() - scored_rows), metadata)?,
        &settings,
        &Silent,
    )?;
    let scored = model.panel_from(table.slice(0, scored_rows))?;
    let mut scores = Vec::new();
    for error in &model.metrics.errors {
        let variant = match (variant, error.adjustment) {
            (PaperVariant::OneSubstitute, Adjustment::Observed) => PaperVariant::Confounded,
            (PaperVariant::Oracle, _) | (_, Adjustment::Substitute) => variant,
            _ => continue,
        };
        let asked = PredictSettings {
            estimator: Some(error.estimator),
            adjustment: Some(error.adjustment),
            ..Default::default()
        };
        scores.push(((error.estimator, variant), [error.rmse, effect_error(simulation, &model, &scored, &asked)?]));
    }
    Ok(scores)
}

fn effect_error(simulation: &Simulation, model: &Model, scored: &Panel, asked: &PredictSettings) -> Result<f64> {
    let (forecasts, _) = model.predict(scored, asked, Some(&Table::new("plans", simulation.plans.clone())), &Silent)?;
    let effects = Table::new("forecasts", forecasts).numbers("effect")?;
    let truths = Table::new("truth", simulation.counterfactuals.clone()).numbers("truth")?;
    // Both tables have, for each origin, the plan with no treatment and then a plan for each treatment.
    let plans = 1 + scored.roles().treatments.len();
    let by_origin = effects.chunks(plans).zip_eq(truths.chunks(plans));
    let squares = by_origin
        .flat_map(|(effects, truths)| (1..plans).map(|plan| (effects[plan] - (truths[plan] - truths[0])).powi(2)));
    Ok(mean(&squares.collect_vec()).sqrt())
}

/// A table of each error.
impl fmt::Display for PaperExperiment {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(
            f,
            "100 x RMSE of observed outcomes, the paper's measure (mean ± deviation over seeds):\n{}\n\n\
             100 x RMSE of the true next-step effects:\n{}",
            errors(self, |result| &result.outcome_rmse),
            errors(self, |result| &result.effect_rmse)
        )
    }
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
