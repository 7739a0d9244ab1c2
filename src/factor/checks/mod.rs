//! Checks of a factor model on patients that it did not train on, and one verdict from them.

mod calibration;
mod dependence;
mod predictive;
mod probes;
mod result;
mod roster;
mod sample;
#[cfg(test)]
mod tests;
mod verdict;
mod wording;

pub use result::{
    CalibrationBin, Check, Checks, Dependence, Finding, Gain, Pair, Predictive, Status, StepCheck, TreatmentCheck,
    Verdict,
};
pub use roster::Roster;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::probes::Probes;
use self::sample::Sample;
use super::Inference;
use crate::error::{Result, require};
use crate::panel::{Encoded, Split};
use crate::progress::Progress;
use crate::seed;

/// With fewer held-out patients than this, no figure is computed at all.
const LEAST_PATIENTS: usize = 3;

/// The checks of the factor model.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct CheckSettings {
    /// Replicas of the treatments that the predictive check draws.
    pub replicas: usize,
    /// The predictive check leaves out steps with fewer held-out units than this.
    pub least_units_per_step: usize,
    /// Patients are sampled down to about this many rows, held-out ones first, but never to fewer than 500 patients.
    pub most_rows: usize,
    /// A finding needs a p-value below this, after allowing for the number of treatments, and a size that matters.
    pub significance: f64,
}

impl Default for CheckSettings {
    fn default() -> Self {
        Self { replicas: 400, least_units_per_step: 5, most_rows: 60_000, significance: 0.01 }
    }
}

impl CheckSettings {
    /// The 50 replicas of Bica, Alaa and van der Schaar (2020).
    pub fn paper() -> Self {
        Self { replicas: 50, ..Self::default() }
    }

    /// Refuses values out of range.
    pub fn check(&self) -> Result<()> {
        let Self { replicas, least_units_per_step: units, most_rows, significance } = *self;
        require((20..=10_000).contains(&replicas), "checks.replicas", replicas, "from 20 to 10000")?;
        require(units >= 1, "checks.least_units_per_step", units, "1 or more")?;
        require(most_rows >= 10_000, "checks.most_rows", most_rows, "10000 or more")?;
        require((1e-6..=0.2).contains(&significance), "checks.significance", significance, "from 0.000001 to 0.2")
    }
}

/// The units that the checks may use.
#[derive(Debug, Clone, Default)]
pub struct CheckUnits {
    /// Units of patients that the model did not train on.
    pub held_out: Vec<u32>,
    /// Units that it did train on. They show overfitting, and add power to the test of dependence if there is none.
    pub trained: Vec<u32>,
}

impl CheckUnits {
    /// For the panel that the model was fitted to: its validation and test patients are held out.
    pub fn by_split(data: &Encoded) -> Self {
        let held_out = [Split::Validation, Split::Test].map(|split| data.units_in(split)).concat();
        Self { held_out, trained: data.units_in(Split::Train) }
    }
}

/// Runs every check that applies. Without an inference there is no factor model, and only dependence is tested.
pub fn run(
    data: &Encoded,
    inference: Option<&Inference>,
    units: &CheckUnits,
    settings: &CheckSettings,
    seed: u64,
    progress: &dyn Progress,
) -> Result<Checks> {
    settings.check()?;
    progress.start("checks", 1);
    let seed = seed::derive(seed, "checks");
    let mut sample = Sample::new(data, inference, units, settings.most_rows);
    let mut checks = Checks::unjudged(&sample, units, data);
    if sample.held_out_patients >= LEAST_PATIENTS && data.treatments.columns() > 1 {
        let overfitting = sample.overfitting();
        // An overfitted model has memorised its training patients, whose residuals then hide what it missed.
        if overfitting.is_some_and(|gap| verdict::overfitting_status(gap, settings) != Status::Pass) {
            sample.drop_trained();
        }
        let probes = Probes::fit(&sample, seed)?;
        checks.dependence = dependence::test(&sample, &probes.best_logits);
        checks.dependence.typical_without_history =
            probes.logits_without_history.and_then(|logits| dependence::test(&sample, &logits).typical_correlation);
        if let Some(inference) = inference {
            let replicated = predictive::check(&sample, inference, settings, seed);
            checks.overfitting = overfitting;
            checks.substitute = probes.substitute_overall;
            checks.steps = replicated.steps;
            checks.predictive = replicated.overall;
            for (treatment, (predictive, gains)) in replicated.by_treatment.into_iter().zip(probes.gains).enumerate() {
                checks.treatments.push(calibration::describe(&sample, treatment, predictive, gains));
            }
        }
    }
    verdict::judge(&mut checks, inference.is_none().then(|| verdict::Absence::of(data)), settings);
    progress.advance(1);
    Ok(checks)
}
