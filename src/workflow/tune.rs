//! `fit --tune`: a random search by successive halving, first of the factor model and then of the R-MSN.

use itertools::Itertools;
use rand::RngExt;
use rand::seq::IndexedRandom;
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;
use schemars::JsonSchema;
use serde::Serialize;

use crate::error::{Error, Result, require};
use crate::factor::{Absence, FactorModel, FactorSettings};
use crate::io::Output;
use crate::model::FitSettings;
use crate::nn::{Curve, Network, NetworkSettings};
use crate::outcome::{Estimator, ForecastTargets, Networks, OutcomeTrainer};
use crate::panel::{Cohort, Encoder, Panel};
use crate::progress::{Progress, Quiet};
use crate::seed;

/// Each round trains on this fraction of the full epochs, and a third of its trials go on to the next.
const ROUNDS: [usize; 3] = [9, 3, 1];

/// The result of a search: `tuning.json`.
#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct Tuning {
    /// The given settings, with the winners filled in. They are also written as `tuned.toml`.
    pub settings: FitSettings,
    /// The trials of the factor model, the best first.
    pub factor: Vec<Trial>,
    /// The trials of the R-MSN's encoder and decoder, the best first.
    pub rmsn: Vec<Trial>,
}

/// One candidate, and how far it got.
#[derive(Debug, Clone, Copy, Serialize, JsonSchema)]
pub struct Trial {
    /// Trial 0 has the settings that `fit` would choose by itself.
    pub number: usize,
    /// The size of the substitute.
    pub substitutes: usize,
    /// The network.
    pub network: Network,
    /// The epochs of its last round.
    pub epochs: usize,
    /// Its best loss on the validation patients in that round. Null if it diverged.
    pub validation_loss: Option<f64>,
}

impl Tuning {
    pub(super) fn write(&self, folder: &Output) -> Result<()> {
        let config = toml::to_string(&self.settings).map_err(|cause| Error::failed(format!("tuned.toml: {cause}")))?;
        folder.write("tuned.toml", config)?;
        folder.write_json("tuning.json", self)
    }
}

/// Searches the networks' settings and the number of substitutes on the validation patients. A network setting that
/// is given stays as it is.
pub fn tune(panel: &Panel, settings: &FitSettings, trials: usize, progress: &dyn Progress) -> Result<Tuning> {
    require((2..=1000).contains(&trials), "tune", trials, "from 2 to 1000")?;
    settings.check()?;
    let data = Encoder::fit(panel, &settings.split, settings.seed)?.encode(panel)?;
    let quiet = Quiet(progress);
    let cohort = Cohort::new(&data, &quiet);
    if cohort.validation.is_empty() {
        return Err(panel.error("there are no validation patients to tune on; add patients"));
    }
    let with_roles = FitSettings { roles: panel.roles().clone(), ..settings.clone() };
    let mut tuning = Tuning { settings: with_roles, factor: Vec::new(), rmsn: Vec::new() };
    let rng = &mut seed::stream(seed::derive(settings.seed, "tuning"), 0);

    let mut substitutes = None;
    if Absence::of(&data, settings.factor.substitutes).is_none() {
        let with = |trial: Trial| FactorSettings {
            substitutes: trial.substitutes,
            network: trial.network.into(),
            ..settings.factor.clone()
        };
        let fit = |trial| FactorModel::fit(&cohort, &with(trial), settings.seed);
        let most = (data.treatments.columns() - 1).min(8);
        let (untuned, given) = (settings.factor.network_for(&cohort), settings.factor.network);
        let mut candidates = candidates(trials, untuned, given, settings.factor.substitutes, rng);
        candidates[1..].iter_mut().for_each(|trial| trial.substitutes = rng.random_range(1..=most));
        tuning.factor = halve("tuning the factor model", candidates, &|trial| Ok(fit(trial)?.1), progress)?;
        tuning.settings.factor = with(tuning.factor[0]);
        let (winner, _) = fit(tuning.factor[0])?;
        substitutes = Some(winner.substitutes(&data, 0..winner.draws, progress)?);
    }

    if settings.estimators.contains(&Estimator::Rmsn) {
        let targets = ForecastTargets::fit(&cohort, panel, settings.horizon, settings.relative_changes)?;
        let trainer =
            OutcomeTrainer::new(&cohort, &targets, substitutes.as_ref(), settings.weights.clone(), settings.seed);
        let networks = Networks { members: 1, ..settings.rmsn.resolve(&cohort) };
        let set = trainer.rmsn_training_set(networks)?;
        let fit = |trial: Trial| set.fit(Networks { outcome: trial.network, ..networks }, "trial", settings.seed);
        let size = substitutes.as_ref().map_or(0, |substitutes| substitutes.columns());
        let candidates = candidates(trials, networks.outcome, settings.rmsn.network, size, rng);
        tuning.rmsn = halve("tuning the R-MSN", candidates, &|trial| Ok(fit(trial)?.1), progress)?;
        tuning.settings.rmsn.network = tuning.rmsn[0].network.into();
    }
    Ok(tuning)
}

/// The untuned network, then random ones around it.
fn candidates(
    count: usize,
    untuned: Network,
    given: NetworkSettings,
    substitutes: usize,
    rng: &mut ChaCha8Rng,
) -> Vec<Trial> {
    let random = || {
        let mut network = untuned;
        let mut pick = |choices: &[f32]| choices.choose(rng).copied().unwrap_or_default();
        network.units = pick(&[16.0, 32.0, 48.0, 64.0]) as usize;
        network.head_units = pick(&[16.0, 32.0, 64.0, 96.0]) as usize;
        network.dropout = pick(&[0.0, 0.0, 0.05, 0.1, 0.2, 0.3]);
        network.schedule.weight_decay = pick(&[0.0, 0.01, 0.1, 0.3]);
        network.schedule.batch = (untuned.schedule.batch as f32 * pick(&[0.5, 1.0, 2.0])).ceil() as usize;
        network.schedule.learning_rate = 10f32.powf(rng.random_range(-2.7..-1.5));
        let sized = given.units_per_input.map(|_| untuned.units);
        NetworkSettings { units: given.units.or(sized), ..given }.or(network, 1)
    };
    let networks = std::iter::once(untuned).chain(std::iter::repeat_with(random)).take(count).enumerate();
    networks.map(|(number, network)| Trial { number, substitutes, network, epochs: 0, validation_loss: None }).collect()
}

/// Ranks the trials, best first. The untuned one runs every round, so the winner is never worse than it.
fn halve(
    stage: &str,
    mut running: Vec<Trial>,
    train: &(dyn Fn(Trial) -> Result<Curve> + Sync),
    progress: &dyn Progress,
) -> Result<Vec<Trial>> {
    let (asked, mut stopped) = (running.len(), Vec::new());
    running = running.into_iter().unique_by(|trial| format!("{:?}", (trial.substitutes, trial.network))).collect();
    if running.len() < asked {
        let distinct = running.len();
        progress.warn(&format!(
            "When {stage}, only {distinct} of {asked} trials differ: the preset or the config file fixes the rest."
        ));
    }
    for (round, fraction) in ROUNDS.into_iter().enumerate() {
        progress.start(&format!("{stage}, round {} of {}", round + 1, ROUNDS.len()), running.len() as u64);
        running.par_iter_mut().with_max_len(1).try_for_each(|trial| {
            let mut shortened = *trial;
            trial.epochs = trial.network.schedule.epochs.div_ceil(fraction);
            shortened.network.schedule.epochs = trial.epochs;
            // A trial that diverges loses; it does not end the search.
            trial.validation_loss =
                train(shortened).ok().and_then(|curve| curve.validation.into_iter().reduce(f64::min));
            progress.step(1)
        })?;
        let loss = |trial: &Trial| trial.validation_loss.unwrap_or(f64::INFINITY);
        running.sort_by(|a, b| loss(a).total_cmp(&loss(b)));
        let going_on = if fraction > 1 { running.len().div_ceil(3) } else { running.len() };
        let (untuned, dropped): (Vec<_>, Vec<_>) = running.drain(going_on..).partition(|trial| trial.number == 0);
        running.extend(untuned);
        stopped.splice(..0, dropped);
    }
    Ok([running, stopped].concat())
}
