//! A fitted outcome model of either kind.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::calibration::Calibration;
use super::forecasts::Forecasts;
use super::frame::Frame;
use super::msm::Msm;
use super::queries::Queries;
use super::rmsn::Rmsn;
use crate::decisions::{Adjustment, LogisticPropensity, Logits, PropensityNetwork, regression_features};
use crate::history::{History, Lag};
use crate::linalg::Matrix;
use crate::nn::{Curve, Parameters};
use crate::stats::sigmoid;

/// A kind of outcome model.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "snake_case")]
pub enum Estimator {
    /// The marginal structural model: weighted regressions.
    Msm,
    /// The recurrent marginal structural network.
    Rmsn,
}

impl Estimator {
    /// The name in files and flags.
    pub fn name(self) -> &'static str {
        match self {
            Self::Msm => "msm",
            Self::Rmsn => "rmsn",
        }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Fitted {
    Msm { lags: Vec<Lag>, numerator: LogisticPropensity, denominator: LogisticPropensity, regressions: Msm },
    Rmsn { numerator: Box<PropensityNetwork>, denominator: Box<PropensityNetwork>, members: Vec<Rmsn> },
}

/// One estimator under one adjustment, with its propensity models and its intervals.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct OutcomeModel {
    pub adjustment: Adjustment,
    pub(super) fitted: Fitted,
    pub(super) calibration: Calibration,
}

impl OutcomeModel {
    pub fn estimator(&self) -> Estimator {
        match self.fitted {
            Fitted::Msm { .. } => Estimator::Msm,
            Fitted::Rmsn { .. } => Estimator::Rmsn,
        }
    }

    /// What tells it from a model's other outcome models. The fullest is the greatest.
    pub fn kind(&self) -> (Estimator, Adjustment) {
        (self.estimator(), self.adjustment)
    }

    fn history<'a>(&self, frame: &'a Frame, substitutes: Option<&'a Matrix>) -> History<'a> {
        frame.history(substitutes.filter(|_| self.adjustment == Adjustment::Substitute))
    }

    /// The log-odds of each row's decisions, given its history.
    pub fn denominator(&self, frame: &Frame, substitutes: Option<&Matrix>) -> Logits {
        let history = self.history(frame, substitutes);
        match &self.fitted {
            Fitted::Msm { lags, denominator, .. } => denominator.logits(history, &regression_features(history, lags)),
            Fitted::Rmsn { denominator, .. } => denominator.logits(history),
        }
    }

    /// The log-odds of each row's decisions, given the earlier treatments.
    pub fn numerator(&self, frame: &Frame) -> Logits {
        let history = frame.history(None).treatments_only();
        match &self.fitted {
            Fitted::Msm { lags, numerator, .. } => numerator.logits(history, &regression_features(history, lags)),
            Fitted::Rmsn { numerator, .. } => numerator.logits(history),
        }
    }

    pub fn forecast(&self, frame: &Frame, substitutes: Option<&Matrix>, queries: &Queries) -> Forecasts {
        let history = self.history(frame, substitutes);
        let answers = match &self.fitted {
            Fitted::Msm { lags, regressions, .. } => {
                vec![regressions.answer(frame, history, &regression_features(history, lags), queries)]
            }
            Fitted::Rmsn { members, .. } => {
                members.iter().map(|member| member.answer(frame, history, queries)).collect()
            }
        };
        let mean = |line, column| {
            answers.iter().map(|answer| f64::from(answer[(line, column)])).sum::<f64>() / answers.len() as f64
        };
        let count = frame.targets.count();
        let mut estimates = Matrix::filled(queries.line_count(), count, f64::NAN);
        let mut spreads = estimates.clone();
        for (line, (origin, ahead)) in queries.each_line().enumerate() {
            for (index, target) in frame.targets.list.iter().enumerate() {
                let Some(baseline) = target.baseline() else {
                    estimates[(line, index)] = sigmoid(mean(line, index));
                    continue;
                };
                let anchor = baseline.anchor(frame.past(origin, index), ahead);
                estimates[(line, index)] = baseline.bound(anchor.level + anchor.scale() * mean(line, index));
                spreads[(line, index)] = anchor.scale() * mean(line, count + index).clamp(-12.0, 12.0).exp();
            }
        }
        Forecasts { estimates, spreads }
    }

    /// The 95% prediction interval of a line that is `ahead` rows after its origin.
    pub fn interval(
        &self,
        frame: &Frame,
        forecasts: &Forecasts,
        line: usize,
        ahead: usize,
        target: usize,
    ) -> Option<(f64, f64)> {
        let (baseline, (low, high)) =
            (frame.targets.list[target].baseline()?, self.calibration.margins[target][ahead].ends?);
        let end = |spreads: f64| {
            baseline.bound(forecasts.estimates[(line, target)] + spreads * forecasts.spreads[(line, target)])
        };
        Some((end(low), end(high)))
    }

    /// The patients that a target's interval was calibrated on, at the step with the fewest up to `steps`.
    pub fn calibration_patients(&self, target: usize, steps: usize) -> usize {
        self.calibration.margins[target][..steps].iter().map(|margin| margin.patients).min().unwrap_or(0)
    }

    /// Its networks' parameters, in a fixed order.
    pub fn parameters_mut(&mut self) -> Vec<&mut Parameters> {
        let Fitted::Rmsn { numerator, denominator, members } = &mut self.fitted else { return Vec::new() };
        let forecasters = members.iter_mut().map(|member| &mut member.parameters);
        [&mut numerator.parameters, &mut denominator.parameters].into_iter().chain(forecasters).collect()
    }

    /// The learning curves of the numerator, the denominator and the first encoder-decoder.
    pub fn curves(&self) -> Vec<&Curve> {
        let Fitted::Rmsn { numerator, denominator, members } = &self.fitted else { return Vec::new() };
        vec![&numerator.curve, &denominator.curve, &members[0].curve]
    }
}
