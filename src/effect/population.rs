//! The estimates for one set of origins under one adjustment.

use itertools::Itertools;
use rayon::prelude::*;

use super::interval::{Bounded, Scale, Spread};
use super::iterated::{Iterated, Iteration};
use super::layout::Layout;
use super::nuisance::Nuisance;
use super::regression::given_terms;
use super::targeting::{Followers, Initial, Mean};
use super::targets::{Series, Target};
use super::weights::{Arrivals, StepWeights, Weighting, arrivals, weigh};
use super::{EffectEstimator, Estimate, Measure, OutcomeKind};
use crate::decisions::Adjustment;
use crate::error::Result;
use crate::stats::{Glm, mean};

/// The largest share of the population for which the regressions alone may speak.
pub const MOST_UNSUPPORTED: f64 = 0.1;

/// Some origins, and the plans that are compared on them.
pub struct Population {
    pub name: String,
    /// Slots, ascending.
    pub origins: Vec<u32>,
    /// Indices into the study's plans.
    pub plans: Vec<usize>,
}

/// A population with the followers and the iterated regressions of each of its plans.
pub struct Fitted<'a> {
    pub nuisance: &'a Nuisance<'a>,
    pub origins: &'a [u32],
    /// Each origin's patient.
    pub patients: Vec<u32>,
    /// Indices into the study's plans. The other lists, and the `plan` arguments here, follow this one.
    pub plans: Vec<usize>,
    pub arrivals: Vec<Vec<Arrivals>>,
    /// By plan and series.
    pub regressions: Vec<Vec<Iterated>>,
}

/// An estimator with its weights.
pub struct Method {
    pub estimator: EffectEstimator,
    pub weighting: Weighting,
    /// By plan, for series with and without values after events.
    weights: Vec<[Vec<StepWeights>; 2]>,
}

impl Method {
    pub(crate) fn weights(&self, plan: usize, series: &Series) -> &[StepWeights] {
        &self.weights[plan][usize::from(series.ends.is_none())]
    }
}

impl<'a> Fitted<'a> {
    pub fn new(nuisance: &'a Nuisance<'a>, origins: &'a [u32], plans: Vec<usize>) -> Result<Self> {
        let study = nuisance.study;
        let arrivals: Vec<_> =
            plans.par_iter().map(|&plan| arrivals(nuisance, origins, &study.courses[plan])).collect();
        let courses =
            plans.iter().zip(&arrivals).map(|(&plan, arrivals)| (&study.courses[plan], &arrivals[..])).collect_vec();
        let regressions = Iteration::new(nuisance, origins).run(&courses)?;
        let patients = origins.iter().map(|&slot| study.window.patients[slot as usize]).collect();
        Ok(Self { nuisance, origins, patients, plans, arrivals, regressions })
    }

    /// `level` is the quantile at which weights are capped.
    pub fn method(&self, estimator: EffectEstimator, level: f64) -> Method {
        let weighting = if estimator == EffectEstimator::Crude { Weighting::Equal } else { Weighting::Inverse(level) };
        let weigh = |arrivals: &Vec<Arrivals>| {
            [false, true].map(|ignore_events| {
                let is_used = self.nuisance.study.series.iter().any(|series| series.ends.is_none() == ignore_events);
                if is_used { weigh(self.nuisance, self.origins, arrivals, weighting, ignore_events) } else { vec![] }
            })
        };
        Method { estimator, weighting, weights: self.arrivals.par_iter().map(weigh).collect() }
    }

    pub fn followers<'b>(&'b self, method: &'b Method, plan: usize, series: &Series) -> Followers<'b> {
        Followers {
            nuisance: self.nuisance,
            origins: self.origins,
            course: &self.nuisance.study.courses[self.plans[plan]],
            arrivals: &self.arrivals[plan],
            weighting: method.weighting,
            weights: method.weights(plan, series),
        }
    }

    /// A target's mean under a plan, in the outcome's units. None if the method has nothing to go on.
    pub fn mean(&self, method: &Method, plan: usize, target: &Target, step: usize) -> Option<Mean> {
        let plan = self.first_twin(plan, step);
        let mut mean = self.series_mean(method, plan, target.series, step)?;
        if let Some(per) = target.per {
            let present = self.series_mean(method, plan, per, step).filter(|present| present.value > 1e-9)?;
            mean.value /= present.value;
            for (own, other) in mean.influence.iter_mut().zip(&present.influence) {
                *own = (*own - mean.value * other) / present.value;
            }
            mean.seen.iter_mut().zip(&present.seen).for_each(|(own, other)| own.0 *= other.1);
            mean.unmeasured_share /= present.value;
        }
        mean.value = target.centre + target.scale * mean.value;
        if target.estimand.kind != OutcomeKind::Continuous {
            mean.value = mean.value.clamp(0.0, 1.0);
        }
        mean.influence.iter_mut().for_each(|influence| *influence *= target.scale);
        Some(mean).filter(|mean| mean.value.is_finite())
    }

    /// The first plan that is the same as this one up to a step. Its means serve both, so that they cannot differ by
    /// the regressions' noise.
    fn first_twin(&self, plan: usize, step: usize) -> usize {
        let of = |plan: usize| &self.nuisance.study.plans[self.plans[plan]];
        (0..plan).find(|&earlier| of(earlier).agrees_with(of(plan), step)).unwrap_or(plan)
    }

    fn series_mean(&self, method: &Method, plan: usize, index: usize, step: usize) -> Option<Mean> {
        let (series, fit) = (&self.nuisance.study.series[index], &self.regressions[plan][index]);
        let column = series.steps.binary_search(&step).ok()?;
        if !self.arrivals[plan][0].follows.contains(&true) {
            return None;
        }
        let followers = self.followers(method, plan, series);
        match method.estimator {
            EffectEstimator::GComputation => {
                let values = fit.values.column(column).map(f64::from).collect_vec();
                let value = mean(&values);
                let influence =
                    values.iter().zip(fit.influence.column(column)).map(|(own, more)| own - value + f64::from(more));
                Some(Mean { value, influence: influence.collect(), ..Mean::default() })
            }
            EffectEstimator::Residual => None,
            EffectEstimator::Tmle => {
                // Where few are covered it would be g-computation, with an interval that ignores the regressions' error.
                Some(followers.mean(series, column, Initial::Regressions(fit)))
                    .filter(|mean| mean.covered_share() >= 1.0 - MOST_UNSUPPORTED)
            }
            EffectEstimator::Crude | EffectEstimator::Weighted => {
                let mean = followers.mean(series, column, Initial::Nothing);
                // Without regressions, a part of the population that no follower stands for has no value.
                if mean.covered_share() < 0.999 {
                    return None;
                }
                match &self.nuisance.study.features.baseline {
                    Some(features) if method.estimator == EffectEstimator::Weighted => {
                        let layout = Layout::new(features, 0);
                        let terms = given_terms(&layout, self.origins, &|_| 0);
                        let (weights, y): (Vec<f64>, Vec<f64>) =
                            mean.seen.iter().map(|&(weight, y)| (f64::from(weight), f64::from(y))).unzip();
                        let expected =
                            Glm::fit(series.family, &terms, &y, Some(&weights), 0.0).ok()?.predict_all(&terms);
                        Some(followers.mean(series, column, Initial::Baseline(&expected)))
                    }
                    _ => Some(mean),
                }
            }
        }
    }

    /// The mean under each plan and its contrasts with its reference, from `means`, which has one entry per plan.
    /// Those between `supported` plans are primary.
    pub fn estimates(
        &self,
        method: &Method,
        target: &Target,
        step: usize,
        means: &[Option<Mean>],
        supported: &[bool],
    ) -> Vec<Estimate> {
        let (study, is_risk) = (self.nuisance.study, target.estimand.kind != OutcomeKind::Continuous);
        let bounded = |estimate: f64, scale, influence: &dyn Fn(usize) -> f64| {
            let spread = Spread::new(&self.patients, influence);
            let ends = spread.interval(estimate, scale, method.estimator == EffectEstimator::Tmle)?;
            Some(Bounded { estimate, ends, standard_error: spread.standard_error })
        };
        let scale = if is_risk { Scale::Logit } else { Scale::Plain };
        let of_mean = |mean: &Mean| bounded(mean.value, scale, &|origin| mean.influence[origin]);
        let intervals = means.iter().map(|mean| mean.as_ref().and_then(of_mean)).collect_vec();
        let name = |plan: usize| study.plans[self.plans[plan]].name.clone();
        let is_crude = method.estimator == EffectEstimator::Crude;
        let record = |plan: usize, reference: Option<usize>, measure, estimate, interval: Option<Bounded>| Estimate {
            outcome: target.estimand.outcome.clone(),
            plan: name(plan),
            reference: reference.map(name),
            step,
            measure,
            estimator: method.estimator,
            adjustment: if is_crude { Adjustment::None } else { self.nuisance.adjustment },
            estimate,
            lower: interval.map(|own| own.ends[0]),
            upper: interval.map(|own| own.ends[1]),
            standard_error: interval.map(|own| own.standard_error),
            primary: supported[plan] && reference.is_none_or(|reference| supported[reference]),
        };

        let mut estimates = vec![];
        for (plan, own) in means.iter().enumerate().filter_map(|(plan, mean)| Some((plan, mean.as_ref()?))) {
            estimates.push(record(plan, None, Measure::Mean, own.value, intervals[plan]));
            let reference = self.plans.iter().position(|&other| Some(other) == study.references[self.plans[plan]]);
            let Some((reference, other)) = reference.and_then(|at| Some((at, means[at].as_ref()?))) else { continue };
            let mut add = |measure, estimate, scale, combine: Combine, influence: &dyn Fn(usize) -> f64| {
                let interval = if self.first_twin(reference, step) == self.first_twin(plan, step) {
                    Some(Bounded { estimate, ends: [estimate; 2], standard_error: 0.0 })
                } else if is_risk {
                    bounded(estimate, scale, influence).and_then(|plain| {
                        let ends = combine(intervals[plan]?, intervals[reference]?, plain);
                        ends.iter().all(|end| end.is_finite()).then_some(Bounded { ends, ..plain })
                    })
                } else {
                    bounded(estimate, scale, influence)
                };
                estimates.push(record(plan, Some(reference), measure, estimate, interval));
            };
            let difference = |origin: usize| own.influence[origin] - other.influence[origin];
            add(Measure::Difference, own.value - other.value, Scale::Plain, Bounded::difference, &difference);
            if target.has_ratio && own.value.min(other.value) > 1e-7 * target.scale {
                let ratio = |origin: usize| own.influence[origin] / own.value - other.influence[origin] / other.value;
                add(Measure::Ratio, own.value / other.value, Scale::Log, Bounded::ratio, &ratio);
            }
        }
        estimates
    }
}

/// Forms a contrast's interval from those of its two means and its own symmetric one.
type Combine = fn(Bounded, Bounded, Bounded) -> [f64; 2];
