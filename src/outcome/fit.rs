//! Fits an estimator under each adjustment: propensities, weights, the outcome model, then its intervals.

use rayon::prelude::*;

use super::calibration::Calibration;
use super::forecast::{Fitted, OutcomeModel};
use super::msm::{Coefficient, Msm};
use super::queries::Queries;
use super::rmsn::{Examples, Rmsn};
use super::settings::{MsmSettings, Networks};
use super::targets::Frame;
use crate::error::Result;
use crate::matrix::Matrix;
use crate::nn::Network;
use crate::panel::Cohort;
use crate::propensity::{
    Adjustment, Decisions, History, LogisticPropensity, Logits, PropensityNetwork, Ratios, StepWeights, Terms,
    WeightSettings,
};
use crate::seed;

/// What the outcome models are fitted on.
pub struct Fitting<'a> {
    pub cohort: &'a Cohort<'a>,
    pub frame: &'a Frame<'a>,
    pub decisions: &'a Decisions,
    pub answers: &'a Matrix,
    /// The adjustments to fit, each with the substitutes that it sees.
    pub adjustments: Vec<(Adjustment, Option<&'a Matrix>)>,
    pub weights: &'a WeightSettings,
    pub seed: u64,
}

/// A fitted model, with what the report says of it.
pub struct Fit {
    pub model: OutcomeModel,
    pub coefficients: Vec<Coefficient>,
}

type FitOne<'a> = &'a (dyn Fn(Adjustment, History) -> Result<(Fitted, Vec<Coefficient>)> + Sync);

impl Fitting<'_> {
    fn step_weights(&self, numerator: &Logits, denominator: &Logits) -> Vec<StepWeights> {
        let ratios =
            Ratios { data: self.frame.data, decisions: self.decisions, answers: self.answers, numerator, denominator };
        ratios.by_step(self.cohort, self.frame.targets.horizon, self.weights)
    }

    /// Runs `fit` for each adjustment side by side, and calibrates what it returns on the validation patients.
    fn each_adjustment(&self, fit: FitOne) -> Result<Vec<Fit>> {
        let queries = Queries::as_observed(self.frame, &self.cohort.validation);
        let calibrated = |&(adjustment, substitutes): &(Adjustment, Option<&Matrix>)| {
            let (fitted, coefficients) = fit(adjustment, self.frame.history(substitutes))?;
            let mut model = OutcomeModel { adjustment, fitted, calibration: Calibration::default() };
            model.calibration =
                Calibration::fit(self.frame, &queries, &model.forecast(self.frame, substitutes, &queries));
            Ok(Fit { model, coefficients })
        };
        self.adjustments.par_iter().map(calibrated).collect()
    }

    pub fn msm(&self, settings: &MsmSettings) -> Result<Vec<Fit>> {
        let targets = self.frame.targets;
        self.cohort.progress.start("MSM", (self.adjustments.len() * targets.count() * targets.horizon) as u64);
        let propensity = |terms: &Terms| {
            let model = LogisticPropensity::fit(
                self.cohort,
                terms,
                self.decisions,
                self.answers,
                self.weights.joint,
                settings.ridge,
            )?;
            Result::Ok((model.logits(terms), model))
        };
        let (numerator_logits, numerator) =
            propensity(&Terms::new(self.frame.history(None).treatments_only(), &settings.lags))?;
        self.each_adjustment(&|adjustment, history| {
            let terms = Terms::new(history, &settings.lags);
            let (logits, denominator) = propensity(&terms)?;
            let weights = self.step_weights(&numerator_logits, &logits);
            let (regressions, coefficients) =
                Msm::fit(self.cohort, self.frame, &terms, &weights, settings, adjustment)?;
            Ok((
                Fitted::Msm { lags: settings.lags.clone(), numerator: numerator.clone(), denominator, regressions },
                coefficients,
            ))
        })
    }

    pub fn rmsn(&self, networks: Networks, emphasis: f32) -> Result<Vec<Fit>> {
        let each = networks.denominator.schedule.epochs + networks.members * networks.outcome.schedule.epochs;
        self.cohort
            .progress
            .start("R-MSN", (networks.numerator.schedule.epochs + self.adjustments.len() * each) as u64);
        let propensity = |history: History, network: Network, name: &str| {
            let training = self.cohort.training(name, network.schedule, seed::derive(self.seed, "propensity"));
            let model =
                PropensityNetwork::fit(history, self.decisions, self.answers, self.weights.joint, network, training)?;
            Result::Ok((model.logits(history), Box::new(model)))
        };
        let (numerator_logits, numerator) =
            propensity(self.frame.history(None).treatments_only(), networks.numerator, "numerator network")?;
        self.each_adjustment(&|adjustment, history| {
            let named = |network: &str| format!("{network} ({})", adjustment.name());
            let (logits, denominator) = propensity(history, networks.denominator, &named("denominator network"))?;
            let examples =
                Examples::new(self.cohort, self.frame, &self.step_weights(&numerator_logits, &logits), emphasis);
            let name = named("encoder and decoder");
            let member = |index: usize| {
                let training = self.cohort.training(
                    &name,
                    networks.outcome.schedule,
                    seed::derive(self.seed, &format!("member {index}")),
                );
                Rmsn::fit(self.frame, history, &examples, networks.outcome, training)
            };
            let members = (0..networks.members).into_par_iter().map(member).collect::<Result<_>>()?;
            Ok((Fitted::Rmsn { numerator: numerator.clone(), denominator, members }, Vec::new()))
        })
    }
}
