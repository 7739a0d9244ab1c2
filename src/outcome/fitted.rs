//! A fitted outcome model of either kind.

use std::ops::RangeInclusive;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::calibration::Margin;
use super::forecasts::Forecasts;
use super::frame::Frame;
use super::msm::Msm;
use super::queries::Queries;
use super::rmsn::Rmsn;
use crate::decisions::{Adjustment, PropensityModel};
use crate::error::Result;
use crate::history::History;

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

/// The outcomes, given an origin's history and a plan.
#[derive(Debug, Clone)]
pub enum OutcomeRegression {
    Msm(Msm),
    Rmsn(Box<Rmsn>),
}

impl OutcomeRegression {
    pub fn forecast(&self, frame: &Frame, history: History, queries: &Queries) -> Result<Forecasts> {
        let outputs = match self {
            Self::Msm(model) => model.outputs(frame, history, queries)?,
            Self::Rmsn(model) => model.outputs(frame, history, queries)?,
        };
        Ok(Forecasts::new(frame, queries, &outputs))
    }
}

/// One estimator under one adjustment, with its propensity models and its intervals.
#[derive(Debug, Clone)]
pub struct OutcomeModel {
    pub adjustment: Adjustment,
    /// The decisions, given the earlier treatments,
    pub numerator: PropensityModel,
    /// and given the whole history.
    pub denominator: PropensityModel,
    pub regression: OutcomeRegression,
    /// By target, then by step.
    pub margins: Vec<Vec<Margin>>,
}

impl OutcomeModel {
    pub fn estimator(&self) -> Estimator {
        match self.regression {
            OutcomeRegression::Msm(_) => Estimator::Msm,
            OutcomeRegression::Rmsn(_) => Estimator::Rmsn,
        }
    }

    /// What tells it from a model's other outcome models. The fullest is the greatest.
    pub fn kind(&self) -> (Estimator, Adjustment) {
        (self.estimator(), self.adjustment)
    }

    /// The 95% prediction interval of a line that is `ahead` rows after its origin.
    pub fn interval(
        &self,
        frame: &Frame,
        forecasts: &Forecasts,
        line: usize,
        ahead: usize,
        target: usize,
    ) -> Option<RangeInclusive<f64>> {
        let (baseline, (low, high)) =
            frame.targets.list[target].baseline.as_ref().zip(self.margins[target][ahead].ends)?;
        let (estimate, spread) = (forecasts.estimates[(line, target)], forecasts.spreads[(line, target)]);
        Some(baseline.bound(estimate + low * spread)..=baseline.bound(estimate + high * spread))
    }
}
