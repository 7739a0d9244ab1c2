//! An outcome model's answers, in the user's units.

use super::frame::Frame;
use super::queries::Queries;
use crate::linalg::Matrix;

/// A line per planned step and a column per target.
pub struct Forecasts {
    /// Means, probabilities, or hazards.
    pub estimates: Matrix<f64>,
    /// The size of this forecast's error, up to a factor per step; NaN for a 0-or-1 target.
    pub(super) spreads: Matrix<f64>,
}

impl Forecasts {
    /// Turns the hazards of the events into their risks by each step. After a competing event there is no event.
    pub fn accumulate_risks(&mut self, frame: &Frame, queries: &Queries) {
        let events: Vec<usize> =
            (0..frame.targets.count()).filter(|&target| frame.targets.list[target].is_hazard()).collect();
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
