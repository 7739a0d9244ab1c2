//! A ridge GLM, and the learners that cross-validation finds to improve on it.

use std::ops::Range;

use itertools::Itertools;

use super::learner::{FoldFit, Learner, Predictor, TrainingSet, cross_fit};
use super::network::SmallNetwork;
use super::ridge::{Penalty, fit_linear, fit_logistic};
use super::table::Coefficients;
use crate::error::Result;
use crate::linalg::{Matrix, View};
use crate::stats::{Family, mean, variance};

/// The standard errors by which a learner must improve the first fold to be trained for the others.
const EVIDENCE: f64 = 1.0;
/// The weight at which that is judged.
const TRIAL_WEIGHT: f32 = 0.7;
const WEIGHTS: [f32; 5] = [0.0, 0.25, 0.5, 0.75, 1.0];

/// What a stack is told of its terms, of which the first must be 1.
pub struct StackSettings<'a> {
    pub penalties: &'a [Penalty],
    /// This many of the first terms are few enough, and say enough, for a network to read.
    pub present: usize,
    pub network: bool,
}

/// The learners to try, in order. Each learns what the stack has left so far.
fn learners(settings: &StackSettings) -> Vec<Box<dyn Learner>> {
    let mut learners: Vec<Box<dyn Learner>> = vec![];
    if settings.network {
        learners.push(Box::new(SmallNetwork::on(0..settings.present)));
    }
    learners
}

/// For one target, a model without each fold.
pub struct Stack {
    linear: Vec<Coefficients>,
    members: Vec<Member>,
}

struct Member {
    name: &'static str,
    weight: f32,
    by_fold: Vec<Predictor>,
}

/// Predictions on the scale of the link.
pub struct Indices {
    pub total: Vec<f32>,
    /// The part that is not the GLM's; empty if the stack is the GLM alone.
    pub learned: Vec<f32>,
}

impl Stack {
    pub fn fit(set: &TrainingSet, settings: &StackSettings) -> Result<Self> {
        let (table, y) = (set.table, set.targets.values());
        set.progress.check()?;
        let fits = match set.family {
            Family::Linear => {
                fit_linear(table, &table.grams(&|_| 1.0), settings.penalties, 1, &|row, out| out[0] = y[row])
            }
            Family::Logistic => fit_logistic(table, settings.penalties, y),
        };
        let mut stack = Self { linear: fits.iter().map(Coefficients::new).collect(), members: vec![] };
        for learner in learners(settings).iter().filter(|learner| learner.suits(set)) {
            stack.members.extend(stack.try_out(&**learner, set)?);
        }
        Ok(stack)
    }

    /// A learner's fits and weight, unless the stack does as well without it on held-out rows.
    fn try_out(&self, learner: &dyn Learner, set: &TrainingSet) -> Result<Option<Member>> {
        let (table, family) = (set.table, set.family);
        // One pass over the terms gives the offsets for all of these folds.
        let fit_without = |folds: Range<usize>| {
            let offsets = table.map(0..table.folds(), folds.len(), &|_, terms| {
                let by_fold = folds.clone().map(|fold| self.predict(fold, terms).total).collect_vec();
                Matrix::from_fn(terms.rows, folds.len(), |row, at| by_fold[at][row])
            });
            let of_fold = |fold: usize| Matrix::from_fn(table.rows(), 1, |row, _| offsets[(row, fold - folds.start)]);
            cross_fit(learner, set, folds.clone(), &of_fold)
        };
        let gains = |fold: usize, fit: &FoldFit, weight: f32| {
            let targets = &set.targets.values()[table.rows_of(fold)];
            let rows = itertools::izip!(fit.offsets.values(), fit.additions.values(), targets);
            let loss = |index: f32, y: f32| family.loss(index.into(), y.into());
            rows.map(|(&index, addition, &y)| loss(index, y) - loss(index + weight * addition, y)).collect_vec()
        };
        let mut fits = fit_without(0..1)?;
        let first = gains(0, &fits[0], TRIAL_WEIGHT);
        if first.is_empty() || mean(&first) <= EVIDENCE * (variance(&first) / first.len() as f64).sqrt() {
            return Ok(None);
        }
        fits.extend(fit_without(1..table.folds())?);
        let total = |weight: f32| fits.iter().enumerate().flat_map(|(fold, fit)| gains(fold, fit, weight)).sum::<f64>();
        let best = WEIGHTS.map(|weight| (weight, total(weight))).into_iter().max_by(|a, b| a.1.total_cmp(&b.1));
        let by_fold = fits.into_iter().map(|fit| fit.predictor).collect();
        Ok(best.filter(|best| best.0 > 0.0).map(|(weight, _)| Member { name: learner.name(), weight, by_fold }))
    }

    /// The name and weight of each learner that joined the GLM.
    pub fn weights(&self) -> impl Iterator<Item = (&'static str, f32)> {
        self.members.iter().map(|member| (member.name, member.weight))
    }

    /// By the model that did not see `fold`.
    pub fn predict(&self, fold: usize, terms: View) -> Indices {
        let mut total = self.linear[fold].times(terms).into_values();
        let mut learned = vec![0.0; if self.members.is_empty() { 0 } else { terms.rows }];
        for member in &self.members {
            let additions = member.by_fold[fold](terms);
            learned.iter_mut().zip(additions.values()).for_each(|(sum, addition)| *sum += member.weight * addition);
        }
        total.iter_mut().zip(&learned).for_each(|(total, learned)| *total += learned);
        Indices { total, learned }
    }
}
