//! Split-conformal prediction intervals, per outcome and step, on errors scaled to the patient.

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::forecasts::Forecasts;
use super::frame::Frame;
use super::queries::Queries;

/// The share of outcomes left out on each side of an interval.
const TAIL: f64 = 0.025;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Calibration {
    /// By target, then by step.
    pub margins: Vec<Vec<Margin>>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Margin {
    /// The ends of the interval, in spreads from the estimate. `None` for a 0-or-1 target, or with too few errors.
    pub ends: Option<(f64, f64)>,
    /// The patients whose errors set it.
    pub patients: usize,
}

impl Calibration {
    /// From forecasts of what happened to patients that the model was not trained on.
    pub fn fit(frame: &Frame, queries: &Queries, forecasts: &Forecasts) -> Self {
        let by_step = |target: usize| {
            let mut errors = vec![Vec::new(); frame.targets.horizon];
            for (line, (origin, ahead)) in queries.each_line().enumerate() {
                let error = (frame.observed(origin, ahead, target) - forecasts.estimates[(line, target)])
                    / forecasts.spreads[(line, target)];
                if error.is_finite() {
                    errors[ahead].push((error, frame.data.units.patient[frame.data.unit_of[origin] as usize]));
                }
            }
            errors.into_iter().map(margin).collect()
        };
        Self { margins: (0..frame.targets.count()).map(by_step).collect() }
    }
}

fn margin(mut errors: Vec<(f64, u32)>) -> Margin {
    let patients = errors.iter().map(|&(_, patient)| patient).dedup().unique().count();
    errors.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    let left_out = (TAIL * (errors.len() + 1) as f64) as usize;
    let ends = (left_out > 0).then(|| (errors[left_out - 1].0.min(0.0), errors[errors.len() - left_out].0.max(0.0)));
    Margin { ends, patients }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ends_are_the_conformal_ranks() {
        let errors = |count: i32| (1..=count).map(|rank| (f64::from(rank - 20), rank as u32 % 7)).collect();
        assert_eq!(margin(errors(38)).ends, None);
        assert_eq!(margin(errors(39)).ends, Some((-19.0, 19.0)));
        let wide = margin(errors(199));
        assert_eq!((wide.ends, wide.patients), (Some((-15.0, 175.0)), 7));
    }
}
