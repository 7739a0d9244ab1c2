//! An outcome model's answers, in the user's units.

use itertools::Itertools;

use super::frame::Frame;
use super::queries::Queries;
use crate::linalg::Matrix;
use crate::stats::sigmoid;

/// A line per planned step and a column per target.
pub struct Forecasts {
    /// Means, probabilities, or hazards.
    pub estimates: Matrix<f64>,
    /// The size of this forecast's error, up to a factor per step; NaN for a 0-or-1 target.
    pub(super) spreads: Matrix<f64>,
}

impl Forecasts {
    /// From a line per planned step: each target's standardised value or logit, then the log of each one's spread.
    pub(super) fn new(frame: &Frame, queries: &Queries, outputs: &Matrix<f64>) -> Self {
        let count = frame.targets.count();
        let mut estimates = Matrix::filled(queries.line_count(), count, f64::NAN);
        let mut spreads = estimates.clone();
        for (line, (origin, ahead)) in queries.each_line().enumerate() {
            for (index, target) in frame.targets.list.iter().enumerate() {
                let Some(baseline) = &target.baseline else {
                    estimates[(line, index)] = sigmoid(outputs[(line, index)]);
                    continue;
                };
                let start = baseline.forecast(frame.past(origin, index), ahead);
                estimates[(line, index)] = baseline.bound(start.level + start.scale() * outputs[(line, index)]);
                spreads[(line, index)] = start.scale() * outputs[(line, count + index)].clamp(-12.0, 12.0).exp();
            }
        }
        Self { estimates, spreads }
    }

    /// Turns the hazards of the events into their risks by each step. After a competing event there is no event.
    pub fn accumulate_risks(&mut self, frame: &Frame, queries: &Queries) {
        let events = frame.targets.list.iter().positions(|target| target.hazard.is_some()).collect_vec();
        let mut present = 1.0;
        for (line, (_, ahead)) in queries.each_line().enumerate() {
            if ahead == 0 {
                present = 1.0;
            }
            for &event in &events {
                let leaving = present * self.estimates[(line, event)];
                self.estimates[(line, event)] =
                    leaving + if ahead > 0 { self.estimates[(line - 1, event)] } else { 0.0 };
                present -= leaving;
            }
        }
    }
}
