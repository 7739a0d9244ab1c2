//! Errors on the test patients, under the treatments that they really got.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::fitted::{Estimator, OutcomeModel};
use super::frame::Frame;
use super::queries::Queries;
use crate::decisions::Adjustment;
use crate::linalg::Matrix;

/// One model's error for one outcome and step. A low error does not show that effects are unbiased.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct HeldOutError {
    /// The outcome or event.
    pub outcome: String,
    /// The kind of model.
    pub estimator: Estimator,
    /// `observed` or `substitute`.
    pub adjustment: Adjustment,
    /// From 1.
    pub step: usize,
    /// The forecasts that could be scored.
    pub forecasts: usize,
    /// The root mean squared error. For an event, that of its chance in the step among those still present.
    pub rmse: f64,
    /// The same for carrying the last value forward, or the training mean before the first. None for an event.
    pub last_value_rmse: Option<f64>,
    /// The share of outcomes inside their 95% prediction intervals.
    pub coverage: Option<f64>,
    /// The mean width of those intervals.
    pub interval_width: Option<f64>,
}

#[derive(Clone, Default)]
struct Sums {
    forecasts: usize,
    squares: f64,
    last_value_squares: f64,
    covered: f64,
    width: f64,
}

impl OutcomeModel {
    /// The errors on some units, by target and step.
    pub fn errors(&self, frame: &Frame, substitutes: Option<&Matrix>, units: &[u32]) -> Vec<HeldOutError> {
        let queries = Queries::as_observed(frame, units);
        let forecasts = self.forecast(frame, substitutes, &queries);
        let mut errors = Vec::new();
        for (index, target) in frame.targets.list.iter().enumerate() {
            let mut by_step = vec![Sums::default(); frame.targets.horizon];
            for (line, (origin, ahead)) in queries.each_line().enumerate() {
                let (value, sums) = (frame.observed(origin, ahead, index), &mut by_step[ahead]);
                if value.is_nan() {
                    continue;
                }
                sums.forecasts += 1;
                sums.squares += (value - forecasts.estimates[(line, index)]).powi(2);
                if !target.is_hazard() {
                    let last = frame.data.last_outcomes[(origin, index)];
                    sums.last_value_squares += (value - if last.is_nan() { target.mean } else { last }).powi(2);
                }
                if let Some((lower, upper)) = self.interval(frame, &forecasts, line, ahead, index) {
                    sums.covered += f64::from((lower..=upper).contains(&value));
                    sums.width += upper - lower;
                }
            }
            for (ahead, sums) in by_step.into_iter().enumerate().filter(|(_, sums)| sums.forecasts > 0) {
                let (count, calibrated) =
                    (sums.forecasts as f64, self.calibration.margins[index][ahead].ends.is_some());
                errors.push(HeldOutError {
                    outcome: target.name.clone(),
                    estimator: self.estimator(),
                    adjustment: self.adjustment,
                    step: ahead + 1,
                    forecasts: sums.forecasts,
                    rmse: (sums.squares / count).sqrt(),
                    last_value_rmse: (!target.is_hazard()).then(|| (sums.last_value_squares / count).sqrt()),
                    coverage: calibrated.then(|| sums.covered / count),
                    interval_width: calibrated.then(|| sums.width / count),
                });
            }
        }
        errors
    }
}
