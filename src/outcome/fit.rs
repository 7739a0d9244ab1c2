//! Fits an estimator under each adjustment: propensities, weights, the outcome model, then its intervals.

use rayon::prelude::*;

use super::calibration::calibrate;
use super::fitted::{OutcomeModel, OutcomeRegression};
use super::frame::Frame;
use super::metrics::{HeldOutError, test_errors};
use super::msm::{Coefficient, Msm};
use super::queries::Queries;
use super::rmsn_loss::RmsnTrainingSet;
use super::settings::{MsmSettings, Networks};
use super::targets::ForecastTargets;
use crate::decisions::{
    Adjustment, Decisions, LogisticPropensity, Logits, PropensityModel, PropensityNetwork, Ratios, WeightDiagnostics,
    WeightSettings,
};
use crate::error::Result;
use crate::history::{History, Lag};
use crate::linalg::Matrix;
use crate::nn::Curve;
use crate::panel::Cohort;
use crate::seed;

/// An estimator with its settings.
#[derive(Clone, Copy)]
pub enum EstimatorSettings<'a> {
    Msm(&'a MsmSettings, &'a [Lag]),
    Rmsn(&'a Networks),
}

/// What the outcome models are fitted on.
pub struct OutcomeTrainer<'a> {
    cohort: &'a Cohort<'a>,
    frame: Frame<'a>,
    pub decisions: Decisions,

    /// With them, each estimator is fitted both with and without them.
    substitutes: Option<&'a Matrix>,
    weights: WeightSettings,
    seed: u64,
}

/// A fitted model, with what the report says of it.
pub struct OutcomeFit {
    pub model: OutcomeModel,
    pub errors: Vec<HeldOutError>,
    pub coefficients: Vec<Coefficient>,
    pub curves: Vec<Curve>,
    pub diagnostics: Option<WeightDiagnostics>,
}

/// A propensity model, with its log-odds in the cohort and its learning curve, if it has one.
struct PropensityFit {
    model: PropensityModel,
    logits: Logits,
    curve: Option<Curve>,
}

impl<'a> OutcomeTrainer<'a> {
    pub fn new(
        cohort: &'a Cohort,
        targets: &'a ForecastTargets,
        substitutes: Option<&'a Matrix>,
        weights: WeightSettings,
        seed: u64,
    ) -> Self {
        let (frame, decisions) =
            (Frame::new(cohort.data, targets, cohort.progress), Decisions::fit(cohort, weights.joint));
        Self { cohort, frame, decisions, substitutes, weights, seed }
    }

    /// The denominator's model under an adjustment or, with none, the numerator's.
    fn propensity(&self, estimator: EstimatorSettings, adjustment: Option<Adjustment>) -> Result<PropensityFit> {
        let Self { cohort, decisions, .. } = self;
        let history = adjustment.map_or(self.frame.history(None).treatments_only(), |given| self.history(given));
        let (model, curve) = match estimator {
            EstimatorSettings::Msm(settings, lags) => {
                let model = LogisticPropensity::fit(cohort, history, decisions, lags, settings.ridge)?;
                (PropensityModel::Logistic(model), None)
            }
            EstimatorSettings::Rmsn(networks) => {
                let (size, name) = match adjustment {
                    Some(given) => (networks.denominator, format!("denominator network ({})", given.name())),
                    None => (networks.numerator, "numerator network".to_owned()),
                };
                let training = cohort.training(&name, size.schedule, seed::derive(self.seed, "propensity"));
                let (model, curve) = PropensityNetwork::fit(history, decisions, size, training)?;
                (PropensityModel::Network(model.into()), Some(curve))
            }
        };
        Ok(PropensityFit { logits: model.logits(history, decisions, cohort.progress)?, model, curve })
    }

    fn history(&self, adjustment: Adjustment) -> History<'_> {
        self.frame.history(self.substitutes.filter(|_| adjustment == Adjustment::Substitute))
    }

    fn fullest_adjustment(&self) -> Adjustment {
        if self.substitutes.is_some() { Adjustment::Substitute } else { Adjustment::Observed }
    }

    fn ratios<'b>(&'b self, numerator: &'b Logits, denominator: &'b Logits) -> Ratios<'b> {
        let (data, decisions) = (self.frame.data, &self.decisions);
        Ratios { data, decisions, answers: decisions.answers(data), numerator, denominator }
    }

    /// If `is_diagnosed`, the weights of the fullest adjustment get the diagnostics that the report shows.
    pub fn fit(&self, estimator: EstimatorSettings, is_diagnosed: bool) -> Result<Vec<OutcomeFit>> {
        let (Self { cohort, frame, .. }, horizon) = (self, self.frame.targets.horizon);
        let (mut adjustments, mut settings) =
            (vec![Adjustment::Observed, self.fullest_adjustment()], self.weights.clone());
        adjustments.dedup();
        if let EstimatorSettings::Rmsn(Networks { numerator, denominator, outcome, members, .. }) = estimator {
            let each = denominator.schedule.epochs + members * outcome.schedule.epochs;
            cohort.progress.start("R-MSN", (numerator.schedule.epochs + adjustments.len() * each) as u64);
        } else {
            cohort.progress.start("MSM", (adjustments.len() * frame.targets.count() * horizon) as u64);
            // Only the R-MSN may drop the origin's ratio: a linear model is wrong enough to need it.
            settings.stabilise_on_origin = false;
        }
        let numerator = self.propensity(estimator, None)?;
        let fit = |adjustment| {
            let (history, denominator) = (self.history(adjustment), self.propensity(estimator, Some(adjustment))?);
            let ratios = self.ratios(&numerator.logits, &denominator.logits);
            let weights = ratios.by_step(cohort, horizon, &settings)?;
            let diagnostics = (is_diagnosed && adjustment == self.fullest_adjustment())
                .then(|| WeightDiagnostics::new(cohort, &ratios, &weights, history, settings.upper_quantile(cohort)));
            // The adjustments share one numerator.
            let shared = numerator.curve.clone().filter(|_| adjustment == Adjustment::Observed);
            let mut curves: Vec<_> = shared.into_iter().chain(denominator.curve).collect();
            let (regression, coefficients) = match estimator {
                EstimatorSettings::Msm(settings, lags) => {
                    let (msm, coefficients) = Msm::fit(cohort, frame, history, lags, &weights, settings)?;
                    (OutcomeRegression::Msm(msm), coefficients)
                }
                EstimatorSettings::Rmsn(&networks) => {
                    let set = RmsnTrainingSet::new(cohort, frame, history, weights, networks)?;
                    let (rmsn, curve) =
                        set.fit(networks, &format!("encoder and decoder ({})", adjustment.name()), self.seed)?;
                    curves.push(curve);
                    (OutcomeRegression::Rmsn(rmsn.into()), Vec::new())
                }
            };
            let queries = Queries::as_observed(frame, &cohort.validation);
            let margins = calibrate(frame, &queries, &regression.forecast(frame, history, &queries)?);
            let (numerator, denominator) = (numerator.model.clone(), denominator.model);
            let model = OutcomeModel { adjustment, numerator, denominator, regression, margins };
            Ok(OutcomeFit { errors: test_errors(&model, frame, history)?, model, coefficients, curves, diagnostics })
        };
        adjustments.into_par_iter().map(fit).collect()
    }

    /// What the R-MSN of the fullest adjustment learns from, so that trials' losses are on the same weights.
    pub fn rmsn_training_set(&self, networks: Networks) -> Result<RmsnTrainingSet<'_>> {
        let (estimator, adjustment) = (EstimatorSettings::Rmsn(&networks), self.fullest_adjustment());
        let (numerator, denominator) =
            (self.propensity(estimator, None)?, self.propensity(estimator, Some(adjustment))?);
        let ratios = self.ratios(&numerator.logits, &denominator.logits);
        let weights = ratios.by_step(self.cohort, self.frame.targets.horizon, &self.weights)?;
        RmsnTrainingSet::new(self.cohort, &self.frame, self.history(adjustment), weights, networks)
    }
}
