//! Errors on the test patients, under the treatments that they really got.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::fitted::{Estimator, OutcomeModel};
use super::frame::Frame;
use super::queries::{ObservedLine, Queries};
use crate::decisions::Adjustment;
use crate::error::Result;
use crate::history::History;
use crate::panel::Split;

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

/// A model's errors on the test patients, by target and step.
pub fn test_errors(model: &OutcomeModel, frame: &Frame, history: History) -> Result<Vec<HeldOutError>> {
    let queries = Queries::as_observed(frame, &frame.data.units_in(Split::Test));
    let forecasts = model.regression.forecast(frame, history, &queries)?;
    let mut errors = Vec::new();
    for (index, target) in frame.targets.list.iter().enumerate() {
        let steps = queries.observations(frame, index).into_iter().enumerate();
        for (ahead, observed) in steps.filter(|(_, observed)| !observed.is_empty()) {
            let mean = |of: &dyn Fn(&ObservedLine) -> Option<f64>| {
                observed.iter().map(of).sum::<Option<f64>>().map(|sum| sum / observed.len() as f64)
            };
            let interval = |seen: &ObservedLine| model.interval(frame, &forecasts, seen.line, ahead, index);
            let last_value = |seen: &ObservedLine| {
                let last = target.hazard.is_none().then(|| frame.data.last_outcomes[(seen.origin, index)])?;
                Some(if last.is_nan() { target.mean } else { last })
            };
            let squares = observed.iter().map(|seen| (seen.value - forecasts.estimates[(seen.line, index)]).powi(2));
            errors.push(HeldOutError {
                outcome: target.name.clone(),
                estimator: model.estimator(),
                adjustment: model.adjustment,
                step: ahead + 1,
                forecasts: observed.len(),
                rmse: (squares.sum::<f64>() / observed.len() as f64).sqrt(),
                last_value_rmse: mean(&|seen| Some((seen.value - last_value(seen)?).powi(2))).map(f64::sqrt),
                coverage: mean(&|seen| Some(interval(seen)?.contains(&seen.value).into())),
                interval_width: mean(&|seen| interval(seen).map(|interval| interval.end() - interval.start())),
            });
        }
    }
    Ok(errors)
}
