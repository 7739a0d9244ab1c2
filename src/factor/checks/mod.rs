//! Checks of a factor model on patients that it did not train on, and one verdict from them.

mod calibration;
mod dependence;
mod findings;
mod limits;
mod predictive;
mod probes;
mod result;
mod roster;
mod sample;
#[cfg(test)]
mod tests;
mod verdict;

use itertools::Itertools;
pub use limits::{CORRELATION_TO_SEE, ODDS_RATIO_TO_SEE, PATIENTS_TO_PASS, TREATED_TO_PASS};
pub use result::{
    Calibration, CalibrationBin, Check, Checks, Dependence, Finding, FindingCode, Gain, Pair, Predictive, Status,
    StepCheck, TreatmentCheck, Verdict,
};
pub use roster::{Overlap, Roster};
pub use sample::CheckUnits;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use self::limits::{Grade, read_overfitting};
use self::probes::{Gains, Probes};
use self::sample::{CheckSample, patients_of};
use super::{Absence, Inference};
use crate::error::{Result, require, require_within};
use crate::panel::Encoded;
use crate::progress::Progress;
use crate::seed;

/// With fewer held-out patients than this, no figure is computed at all.
const LEAST_PATIENTS: usize = 3;

/// The checks of the factor model.
#[derive(Debug, Clone, SmartDefault, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct CheckSettings {
    /// Replicas of the treatments that the predictive check draws.
    #[default(400)]
    pub replicas: usize,
    /// Patients are sampled down to about this many rows, held-out ones first, but never to fewer than 500 patients.
    #[default(60_000)]
    pub most_rows: usize,
}

impl CheckSettings {
    /// The 50 replicas of Bica, Alaa and van der Schaar (2020).
    pub fn paper() -> Self {
        Self { replicas: 50, ..Self::default() }
    }

    /// Refuses values out of range.
    pub fn check(&self) -> Result<()> {
        require_within("checks.replicas", self.replicas, 20, 10_000)?;
        require(self.most_rows >= 10_000, "checks.most_rows", self.most_rows, "10000 or more")
    }
}

/// Runs every check that applies. Without an inference there is no factor model, and only dependence is tested.
/// The fields for people are left for the report to fill in.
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
    let mut sample = CheckSample::new(data, inference, units, settings.most_rows);
    let mut checks = Checks {
        patients: sample.held_out_patients,
        rows: sample.held_out_rows,
        available_patients: patients_of(data, &units.held_out).len(),
        sampled: sample.is_cut,
        no_model: Absence::of(data, 0).filter(|_| inference.is_none()),
        ..Checks::default()
    };
    if sample.held_out_patients >= LEAST_PATIENTS && sample.treatments() > 1 {
        checks.overfitting = sample.overfitting();
        // An overfitted model has memorised its training patients, whose residuals then hide what it missed.
        if checks.overfitting.is_some_and(|gap| read_overfitting(gap) != Grade::Fine) {
            let held_out = CheckUnits { held_out: units.held_out.clone(), trained: Vec::new() };
            sample = CheckSample::new(data, inference, &held_out, settings.most_rows);
        }
        fill(&mut checks, &sample, settings.replicas, seed::derive(seed, "checks"), progress)?;
    }
    verdict::judge(&mut checks);
    progress.step(1)?;
    Ok(checks)
}

/// Fills in the other figures.
fn fill(checks: &mut Checks, sample: &CheckSample, replicas: usize, seed: u64, progress: &dyn Progress) -> Result<()> {
    let Some(inference) = sample.inference else {
        checks.dependence = dependence::test(sample, &probes::logits_from_scratch(sample, seed, progress)?);
        return Ok(());
    };
    let probes = Probes::fit(sample, seed, progress)?;
    checks.dependence = Dependence {
        typical_without_history: dependence::test(sample, &probes.of_inputs).typical_correlation,
        ..dependence::test(sample, probes.best(sample))
    };
    let replicated = predictive::check(sample, inference, replicas, seed, progress)?;
    let (gains, substitute) = probes.gains(sample);
    let treatments = replicated.by_treatment.into_iter().zip(gains).enumerate();
    checks.treatments =
        treatments.map(|(treatment, (predictive, gains))| describe(sample, treatment, predictive, gains)).collect();
    (checks.steps, checks.predictive, checks.substitute) = (replicated.steps, replicated.overall, Some(substitute));
    Ok(())
}

fn describe(sample: &CheckSample, treatment: usize, predictive: Option<Predictive>, gains: Gains) -> TreatmentCheck {
    let rows_with = |given| sample.held_out().filter(move |&row| sample.treated(row, treatment) == given);
    let patients_with = |given| rows_with(given).map(|row| sample.patients[row]).dedup().count();
    let shares = [0.0, 1.0].map(|given| rows_with(given).count() as f64 / sample.held_out_rows as f64);
    TreatmentCheck {
        name: sample.data.treatment_names[treatment].clone(),
        treated_patients: patients_with(1.0),
        untreated_patients: patients_with(0.0),
        log_loss: gains.inputs.baseline,
        constant_log_loss: shares.iter().filter(|&&share| share > 0.0).map(|share| -share * share.ln()).sum(),
        predictive,
        calibration: calibration::check(sample, treatment),
        inputs: gains.inputs,
        memory: gains.memory,
        substitute: gains.substitute,
    }
}
