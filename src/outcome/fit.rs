//! Fits an estimator under each adjustment: propensities, weights, the outcome model, then its intervals.

use rayon::prelude::*;

use super::calibration::Calibration;
use super::fitted::{Estimator, Fitted, OutcomeModel};
use super::frame::Frame;
use super::metrics::HeldOutError;
use super::msm::{Coefficient, Msm};
use super::queries::Queries;
use super::rmsn::{Rmsn, WeightedTargets};
use super::settings::{MsmSettings, Networks};
use crate::decisions::{
    Adjustment, Decisions, LogisticPropensity, Logits, PropensityNetwork, Ratios, StabilisedWeights, WeightDiagnostics,
    WeightSettings, regression_features,
};
use crate::error::Result;
use crate::history::{History, Lag, Source};
use crate::linalg::Matrix;
use crate::nn::{Curve, Network};
use crate::panel::{Cohort, Split};
use crate::seed;

/// What the outcome models are fitted on.
pub struct OutcomeTrainer<'a> {
    pub cohort: &'a Cohort<'a>,
    frame: &'a Frame<'a>,
    decisions: &'a Decisions,
    answers: Matrix,
    substitutes: Option<&'a Matrix>,
    weights: WeightSettings,
    seed: u64,
}

/// A fitted model, with what the report says of it.
pub struct Fit {
    pub model: OutcomeModel,
    pub coefficients: Vec<Coefficient>,
    pub diagnostics: Option<WeightDiagnostics>,
}

type FitOne<'a> = &'a (dyn Fn(Adjustment, History) -> Result<Fit> + Sync);

impl<'a> OutcomeTrainer<'a> {
    /// With substitutes, each estimator is fitted both with and without them.
    pub fn new(
        cohort: &'a Cohort,
        frame: &'a Frame,
        decisions: &'a Decisions,
        substitutes: Option<&'a Matrix>,
        weights: WeightSettings,
        seed: u64,
    ) -> Self {
        Self { cohort, frame, decisions, answers: decisions.answers(cohort.data), substitutes, weights, seed }
    }

    fn adjustments(&self) -> Vec<(Adjustment, Option<&Matrix>)> {
        let with_substitutes = self.substitutes.map(|substitutes| (Adjustment::Substitute, Some(substitutes)));
        std::iter::once((Adjustment::Observed, None)).chain(with_substitutes).collect()
    }

    fn ratios<'b>(&'b self, numerator: &'b Logits, denominator: &'b Logits) -> Ratios<'b> {
        Ratios { data: self.frame.data, decisions: self.decisions, answers: &self.answers, numerator, denominator }
    }

    /// Only the R-MSN may drop the origin's ratio: a linear model is wrong enough to need it.
    fn weigh(&self, estimator: Estimator, ratios: &Ratios) -> Vec<StabilisedWeights> {
        let stabilise_on_origin = self.weights.stabilise_on_origin && estimator == Estimator::Rmsn;
        ratios.by_step(self.cohort, self.frame.targets.horizon, &WeightSettings { stabilise_on_origin, ..self.weights })
    }

    /// The report shows the weights of the fullest adjustment alone.
    fn diagnose(&self, history: History, ratios: &Ratios, weights: &[StabilisedWeights]) -> Option<WeightDiagnostics> {
        let upper = self.weights.upper_quantile(self.cohort);
        (history.columns(Source::Substitute).is_empty() == self.substitutes.is_none())
            .then(|| WeightDiagnostics::new(self.cohort, ratios, weights, history, upper))
    }

    pub fn test_errors(&self, model: &OutcomeModel) -> Vec<HeldOutError> {
        model.errors(self.frame, self.substitutes, &self.frame.data.units_in(Split::Test))
    }

    fn each_adjustment(&self, fit: FitOne) -> Result<Vec<Fit>> {
        let adjustments = self.adjustments().into_par_iter();
        adjustments.map(|(adjustment, substitutes)| fit(adjustment, self.frame.history(substitutes))).collect()
    }

    /// Sets a model's intervals by its errors on the validation patients.
    fn calibrated(&self, adjustment: Adjustment, fitted: Fitted) -> OutcomeModel {
        let model = OutcomeModel { adjustment, fitted, calibration: Calibration::default() };
        let queries = Queries::as_observed(self.frame, &self.cohort.validation);
        let forecasts = model.forecast(self.frame, self.substitutes, &queries);
        OutcomeModel { calibration: Calibration::fit(self.frame, &queries, &forecasts), ..model }
    }

    pub fn msm(&self, settings: &MsmSettings, lags: &[Lag], diagnosed: bool) -> Result<Vec<Fit>> {
        let targets = self.frame.targets;
        self.cohort.progress.start("MSM", (self.adjustments().len() * targets.count() * targets.horizon) as u64);
        let propensity = |history: History| {
            let (features, joint) = (regression_features(history, lags), self.weights.joint);
            let model = LogisticPropensity::fit(
                self.cohort,
                history,
                &features,
                self.decisions,
                &self.answers,
                joint,
                settings.ridge,
            )?;
            Result::Ok((model.logits(history, &features), model))
        };
        let (numerator_logits, numerator) = propensity(self.frame.history(None).treatments_only())?;
        self.each_adjustment(&|adjustment, history| {
            let (logits, denominator) = propensity(history)?;
            let ratios = self.ratios(&numerator_logits, &logits);
            let weights = self.weigh(Estimator::Msm, &ratios);
            let diagnostics = diagnosed.then(|| self.diagnose(history, &ratios, &weights)).flatten();
            let (regressions, coefficients) = Msm::fit(
                self.cohort,
                self.frame,
                history,
                &regression_features(history, lags),
                &weights,
                settings,
                adjustment,
            )?;
            let fitted = Fitted::Msm { lags: lags.to_vec(), numerator: numerator.clone(), denominator, regressions };
            Ok(Fit { model: self.calibrated(adjustment, fitted), coefficients, diagnostics })
        })
    }

    fn propensity_network(
        &self,
        history: History,
        network: Network,
        name: &str,
    ) -> Result<(Logits, Box<PropensityNetwork>)> {
        let training = self.cohort.training(name, network.schedule, seed::derive(self.seed, "propensity"));
        let model =
            PropensityNetwork::fit(history, self.decisions, &self.answers, self.weights.joint, network, training)?;
        Ok((model.logits(history), Box::new(model)))
    }

    fn numerator_network(&self, networks: Networks) -> Result<(Logits, Box<PropensityNetwork>)> {
        self.propensity_network(self.frame.history(None).treatments_only(), networks.numerator, "numerator network")
    }

    fn member(
        &self,
        history: History,
        examples: &WeightedTargets,
        networks: Networks,
        name: &str,
        index: usize,
    ) -> Result<Rmsn> {
        let training =
            self.cohort.training(name, networks.outcome.schedule, seed::derive(self.seed, &format!("member {index}")));
        Rmsn::fit(self.frame, history, examples, networks, training)
    }

    pub fn rmsn(&self, networks: Networks) -> Result<Vec<Fit>> {
        let each = networks.denominator.schedule.epochs + networks.members * networks.outcome.schedule.epochs;
        self.cohort
            .progress
            .start("R-MSN", (networks.numerator.schedule.epochs + self.adjustments().len() * each) as u64);
        let (numerator_logits, numerator) = self.numerator_network(networks)?;
        self.each_adjustment(&|adjustment, history| {
            let named = |network: &str| format!("{network} ({})", adjustment.name());
            let (logits, denominator) =
                self.propensity_network(history, networks.denominator, &named("denominator network"))?;
            let ratios = self.ratios(&numerator_logits, &logits);
            let weights = self.weigh(Estimator::Rmsn, &ratios);
            let diagnostics = self.diagnose(history, &ratios, &weights);
            let examples = WeightedTargets::new(self.cohort, self.frame, weights, networks.emphasis);
            let member = |index| self.member(history, &examples, networks, &named("encoder and decoder"), index);
            let members = (0..networks.members).into_par_iter().map(member).collect::<Result<_>>()?;
            let fitted = Fitted::Rmsn { numerator: numerator.clone(), denominator, members };
            Ok(Fit { model: self.calibrated(adjustment, fitted), coefficients: Vec::new(), diagnostics })
        })
    }

    /// A function that trains an encoder and decoder, always on the same weights so that their losses compare.
    pub fn rmsn_trial(&self, networks: Networks) -> Result<impl Fn(Network) -> Result<Curve> + Sync> {
        let history = self.frame.history(self.substitutes);
        let (numerator, _) = self.numerator_network(networks)?;
        let (denominator, _) = self.propensity_network(history, networks.denominator, "denominator network")?;
        let weights = self.weigh(Estimator::Rmsn, &self.ratios(&numerator, &denominator));
        let examples = WeightedTargets::new(self.cohort, self.frame, weights, networks.emphasis);
        Ok(move |outcome| {
            Ok(self.member(history, &examples, Networks { outcome, ..networks }, "encoder and decoder", 0)?.curve)
        })
    }
}
