//! From the arms' means to estimates with intervals: each mean, and its difference from and ratio to its reference's.

use itertools::Itertools;

use super::interval::{Bounded, ErrorScale, SamplingError};
use super::population::PopulationFit;
use super::results::{EffectEstimator, Estimate, Measure};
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
type Combine = fn(Bounded, Bounded, Bounded) -> [f64; 2];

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
        let error = SamplingError::new(&fit.patients, influence);
        let ends = error.interval(estimate, scale, estimator == EffectEstimator::Tmle)?;
        Some(Bounded { estimate, ends, standard_error: error.standard_error })
    };
    let scale = if is_risk { ErrorScale::Logit } else { ErrorScale::Plain };
    let of_mean = |mean: &Mean| bounded(mean.value, scale, &|origin| mean.influence[origin]);
    let intervals = means.iter().map(|mean| mean.as_ref().and_then(of_mean)).collect_vec();
    let name = |arm: usize| fit.arms[arm].plan.name.clone();
    let record = |arm: usize, reference: Option<usize>, measure, estimate, interval: Option<Bounded>| Estimate {
        outcome: target.estimand.outcome.clone(),
        plan: name(arm),
        reference: reference.map(name),
        step,
        measure,
        estimator,
        adjustment: if estimator == EffectEstimator::Crude { Adjustment::None } else { fit.nuisance.adjustment },
        estimate,
        lower: interval.map(|interval| interval.ends[0]),
        upper: interval.map(|interval| interval.ends[1]),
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
                Some(Bounded { estimate, ends: [estimate; 2], standard_error: 0.0 })
            } else if is_risk {
                bounded(estimate, scale, influence).and_then(|plain| {
                    let ends = combine(intervals[arm]?, intervals[reference]?, plain);
                    ends.iter().all(|end| end.is_finite()).then_some(Bounded { ends, ..plain })
                })
            } else {
                bounded(estimate, scale, influence)
            };
            estimates.push(record(arm, Some(reference), measure, estimate, interval));
        };
        let difference = |origin: usize| mean.influence[origin] - other.influence[origin];
        add(Measure::Difference, mean.value - other.value, ErrorScale::Plain, Bounded::difference, &difference);
        if target.has_ratio && mean.value.min(other.value) > 1e-7 * target.scale {
            let ratio = |origin: usize| mean.influence[origin] / mean.value - other.influence[origin] / other.value;
            add(Measure::Ratio, mean.value / other.value, ErrorScale::Log, Bounded::ratio, &ratio);
        }
    }
    estimates
}
