//! Split-conformal prediction intervals, per outcome and step, on errors scaled to the patient.

use itertools::Itertools;

use super::forecasts::Forecasts;
use super::frame::Frame;
use super::queries::{ObservedLine, Queries};

/// The share of outcomes left out on each side of an interval.
const TAIL: f64 = 0.025;

#[derive(Debug, Clone)]
pub struct Margin {
    /// The ends of the interval, in spreads from the estimate. `None` for a 0-or-1 target, or with too few errors.
    pub ends: Option<(f64, f64)>,
    /// The patients whose errors set it.
    pub patients: usize,
}

/// By target and step, from forecasts of what happened to patients that the model was not trained on.
pub fn calibrate(frame: &Frame, queries: &Queries, forecasts: &Forecasts) -> Vec<Vec<Margin>> {
    let by_step = |target: usize| {
        let error = |ObservedLine { line, origin, value }| {
            let error = (value - forecasts.estimates[(line, target)]) / forecasts.spreads[(line, target)];
            error.is_finite().then_some((error, frame.patient(origin)))
        };
        let steps = queries.observations(frame, target).into_iter();
        steps.map(|observed| margin(observed.into_iter().filter_map(error).collect())).collect()
    };
    (0..frame.targets.count()).map(by_step).collect()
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
