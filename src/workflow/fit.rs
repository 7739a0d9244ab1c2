//! `fit`: the stages in order, then the model folder.

use std::path::Path;

use schemars::JsonSchema;
use serde::Serialize;

use super::encode::encode;
use super::screen::screen_for_fit;
use super::tune::{Tuning, tune};
use crate::caveat::{Caveat, Concern};
use crate::decisions::WeightDiagnostics;
use crate::error::{Result, require};
use crate::factor::checks::{self, CheckUnits, Checks, Roster};
use crate::factor::{Absence, FactorModel};
use crate::history::Lag;
use crate::io::Output;
use crate::model::{FORMAT_VERSION, FitSettings, Learned, Manifest, Metrics, Model, SplitSize};
use crate::outcome::{Estimator, EstimatorSettings, ForecastTargets, OutcomeModel, OutcomeTrainer};
use crate::panel::{Cohort, Encoded, Encoder, Panel, Split, Summary};
use crate::progress::Progress;
use crate::report::{Sentences, word_caveats, word_checks};
use crate::screen::Screen;

/// What `fit` found.
#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct FitSummary {
    /// Where the report is.
    pub report: String,
    /// The panel's columns that have no role.
    pub unused_columns: Vec<String>,
    /// As in `checks.json`.
    pub checks: Checks,
    /// As in `metrics.json`.
    pub metrics: Metrics,
}

/// Fits a panel file and writes the model folder, with its report. With `trials`, it tunes the settings first.
pub fn fit_file(
    panel: &Path,
    settings: &FitSettings,
    trials: Option<usize>,
    output: Output,
    progress: &dyn Progress,
) -> Result<FitSummary> {
    settings.check()?;
    let panel = Panel::read(panel, &settings.roles)?;
    let tuning = trials.map(|trials| tune(&panel, settings, trials, progress)).transpose()?;
    let model = fit(&panel, tuning.as_ref().map_or(settings, |Tuning { settings, .. }| settings), progress)?;
    tuning.iter().try_for_each(|tuning| tuning.write(&output))?;
    let unused_columns = write_model(&model, &panel, &output, progress)?.unused_columns;
    let report = output.path().join("report.html").display().to_string();
    output.commit()?;
    Ok(FitSummary { report, unused_columns, checks: model.checks, metrics: model.metrics })
}

/// Writes a model and its report into a folder, and returns the summary of the panel that the report shows.
pub(super) fn write_model(model: &Model, panel: &Panel, folder: &Output, progress: &dyn Progress) -> Result<Summary> {
    let summary = panel.figures();
    model.write(folder)?;
    folder.write("report.html", model.page(&summary, progress))?;
    Ok(summary)
}

/// Screens the panel, fits the factor model, checks it, and fits the outcome models with and without its substitutes.
pub fn fit(panel: &Panel, settings: &FitSettings, progress: &dyn Progress) -> Result<Model> {
    settings.check()?;
    let (mut settings, mut metrics) = (settings.clone(), Metrics::default());
    let (encoder, data, screen) = screen_and_encode(panel, &mut settings, &mut metrics, progress)?;
    metrics.splits = SplitSize::all(&data);
    metrics.caveats.extend(panel.doubts().into_iter().map(Caveat::from));
    word_caveats(&mut metrics.caveats, progress).warnings.iter().for_each(|warning| progress.warn(warning));
    let cohort = Cohort::new(&data, progress);
    let targets = ForecastTargets::fit(&cohort, panel, settings.horizon, settings.relative_changes)?;
    if targets.horizon < settings.horizon {
        metrics.caveats.push(Concern::ShortTraining { asked: settings.horizon, horizon: targets.horizon }.into());
        settings.horizon = targets.horizon;
    }

    let factor = fit_factor(&cohort, &mut settings, &mut metrics)?;
    progress.start("substitutes", 1);
    let inference = factor.as_ref().map(|factor| factor.infer(&data, progress)).transpose()?;
    let units = CheckUnits::by_split(&data);
    let checks = checks::run(&data, inference.as_ref(), &units, &settings.checks, settings.seed, progress)?;
    let substitutes = inference.map(|inference| inference.substitutes);

    settings.weights.truncate = Some(settings.weights.upper_quantile(&cohort));
    let trainer = OutcomeTrainer::new(&cohort, &targets, substitutes.as_ref(), settings.weights.clone(), settings.seed);
    let outcome_models = fit_outcome_models(&cohort, &trainer, &mut settings, &mut metrics)?;
    let (roster, decisions) = (Roster::of_training(&data), trainer.decisions);

    Sentences { warnings: metrics.warnings, notes: metrics.notes } = word_caveats(&mut metrics.caveats, progress);
    settings.roles = panel.roles().clone();
    let manifest = Manifest {
        format_version: FORMAT_VERSION,
        program_version: env!("CARGO_PKG_VERSION").to_owned(),
        input_checksum: panel.checksum(),
        roles: encoder.roles.clone(),
        settings,
        files: Default::default(),
    };
    let learned = Learned { encoder, roster, factor, decisions, targets, outcome_models };
    Ok(Model { manifest, checks: word_checks(checks, progress), metrics, screen, learned })
}

// Each stage below fills in the settings that it chose from the data, and adds what it found to the metrics.

/// Pruning changes the inputs, so the encoding that counts comes after the screen.
fn screen_and_encode(
    panel: &Panel,
    settings: &mut FitSettings,
    metrics: &mut Metrics,
    progress: &dyn Progress,
) -> Result<(Encoder, Encoded, Option<Screen>)> {
    let varying = panel.covariates.iter().chain(&panel.outcomes).chain(&panel.treatments);
    for Lag { column, .. } in &settings.lags {
        let is_known = varying.clone().any(|variable| variable.name == *column);
        require(is_known, "lags.column", column, "the exact name of a covariate, outcome or treatment")?;
    }
    let mut encoder = Encoder::fit(panel, &settings.split, settings.seed)?;
    let mut data = encode(&encoder, panel, progress)?;
    let screen = screen_for_fit(panel, &data.units_in(Split::Train), settings, metrics, progress)?;
    if !metrics.pruned.is_empty() {
        let pruned = panel.without_inputs(&metrics.pruned);
        encoder = Encoder::fit(&pruned, &settings.split, settings.seed)?;
        data = encoder.encode(&pruned)?;
    }
    Ok((encoder, data, screen))
}

fn fit_factor(cohort: &Cohort, settings: &mut FitSettings, metrics: &mut Metrics) -> Result<Option<FactorModel>> {
    let (substitutes, treatments) = (settings.factor.substitutes, cohort.data.treatments.columns());
    if Absence::of(cohort.data, substitutes).is_some() {
        settings.factor.substitutes = 0;
        return Ok(None);
    }
    if substitutes >= treatments {
        metrics.caveats.push(Concern::TooManySubstitutes { substitutes, treatments }.into());
    }
    let (factor, curve) = FactorModel::fit(cohort, &settings.factor, settings.seed)?;
    settings.factor.network = settings.factor.network_for(cohort).into();
    metrics.curves.push(curve);
    Ok(Some(factor))
}

fn fit_outcome_models(
    cohort: &Cohort,
    trainer: &OutcomeTrainer,
    settings: &mut FitSettings,
    metrics: &mut Metrics,
) -> Result<Vec<OutcomeModel>> {
    let (mut fits, mut models) = (Vec::new(), Vec::new());
    let has_rmsn = settings.estimators.contains(&Estimator::Rmsn);
    if settings.estimators.contains(&Estimator::Msm) {
        fits.extend(trainer.fit(EstimatorSettings::Msm(&settings.msm, &settings.lags), !has_rmsn)?);
    }
    if has_rmsn {
        let networks = settings.rmsn.resolve(cohort);
        fits.extend(trainer.fit(EstimatorSettings::Rmsn(&networks), true)?);
        settings.rmsn = settings.rmsn.with(networks);
    }
    for fit in fits {
        metrics.errors.extend(fit.errors);
        metrics.coefficients.extend(fit.coefficients);
        metrics.curves.extend(fit.curves);
        metrics.weights = fit.diagnostics.or(metrics.weights.take());
        models.push(fit.model);
    }
    metrics.caveats.extend(metrics.weights.iter().flat_map(WeightDiagnostics::concerns).map(Caveat::from));
    Ok(models)
}
