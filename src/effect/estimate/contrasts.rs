//! From the arms' means to estimates with intervals: each mean, and its difference from and ratio to its reference's.

use itertools::Itertools;

use super::interval::{ErrorScale, sampling_error};
use super::population::PopulationFit;
use super::results::{EffectEstimator, Estimate, Interval, Measure};
use super::targeting::Mean;
use crate::decisions::Adjustment;
use crate::effect::question::{OutcomeKind, Target};

/// One outcome at one step.
#[derive(Clone, Copy)]
pub struct Quantity<'a> {
    pub target: &'a Target,
    pub step: usize,
}

/// Forms a contrast's interval from those of its two means and its own symmetric one.
type Combine = fn(Interval, Interval, Interval) -> Interval;

/// `means` and `supported` have an entry for each arm. Estimates between supported arms are primary.
pub fn estimates(
    fit: &PopulationFit,
    estimator: EffectEstimator,
    Quantity { target, step }: Quantity,
    means: &[Option<Mean>],
    supported: &[bool],
) -> Vec<Estimate> {
    let is_risk = target.estimand.kind != OutcomeKind::Continuous;
    let bounded = |estimate: f64, scale, influence: &dyn Fn(usize) -> f64| {
        Interval::around(estimate, sampling_error(&fit.patients, influence), scale, estimator == EffectEstimator::Tmle)
    };
    let scale = if is_risk { ErrorScale::Logit } else { ErrorScale::Plain };
    let of_mean = |mean: &Mean| bounded(mean.value, scale, &|origin| mean.influence[origin]);
    let intervals = means.iter().map(|mean| mean.as_ref().and_then(of_mean)).collect_vec();
    let name = |arm: usize| fit.arms[arm].plan.name.clone();
    let record = |arm: usize, reference: Option<usize>, measure, estimate, interval: Option<Interval>| Estimate {
        outcome: target.estimand.outcome.clone(),
        plan: name(arm),
        reference: reference.map(name),
        step,
        measure,
        estimator,
        adjustment: if estimator == EffectEstimator::Crude {
            Adjustment::None
        } else {
            fit.nuisance.fitter.adjustment()
        },
        estimate,
        lower: interval.map(|interval| interval.lower),
        upper: interval.map(|interval| interval.upper),
        standard_error: interval.map(|interval| interval.standard_error),
        primary: supported[arm] && reference.is_none_or(|reference| supported[reference]),
    };
    let mut estimates = vec![];
    for (arm, mean) in means.iter().enumerate().filter_map(|(arm, mean)| Some((arm, mean.as_ref()?))) {
        estimates.push(record(arm, None, Measure::Mean, mean.value, intervals[arm]));
        let Some((reference, other)) = fit.references[arm].and_then(|at| Some((at, means[at].as_ref()?))) else {
            continue;
        };
        let mut add = |measure, estimate, scale, combine: Combine, influence: &dyn Fn(usize) -> f64| {
            let interval = if fit.first_twin(reference, step) == fit.first_twin(arm, step) {
                Some(Interval { estimate, lower: estimate, upper: estimate, standard_error: 0.0 })
            } else if is_risk {
                let combined = |plain| Some(combine(intervals[arm]?, intervals[reference]?, plain));
                bounded(estimate, scale, influence).and_then(combined).filter(Interval::is_finite)
            } else {
                bounded(estimate, scale, influence)
            };
            estimates.push(record(arm, Some(reference), measure, estimate, interval));
        };
        let difference = |origin: usize| mean.influence[origin] - other.influence[origin];
        add(Measure::Difference, mean.value - other.value, ErrorScale::Plain, Interval::difference, &difference);
        if target.has_ratio && mean.value.min(other.value) > 1e-7 * target.scale {
            let ratio = |origin: usize| mean.influence[origin] / mean.value - other.influence[origin] / other.value;
            add(Measure::Ratio, mean.value / other.value, ErrorScale::Log, Interval::ratio, &ratio);
        }
    }
    estimates
}
