//! One nuisance model: learned and cross-fitted, or with given terms.

use std::sync::Arc;

use itertools::Itertools;

use super::course::{Intervention, OBSERVED};
use super::features::Fitting;
use super::layout::Layout;
use super::learner::{Learner, Lesson};
use super::window::{Slot, Window};
use crate::error::Result;
use crate::seed;
use crate::stats::{Design, Family, Glm, design};

/// What a regression predicts in a slot, given with its number. NaN leaves the slot out of the fit.
pub type Response<'a> = &'a (dyn Fn(usize, &Slot) -> f32 + Sync);

/// A response of 0 or 1, or NaN where the slot is left out.
pub fn unless(left_out: bool, response: bool) -> f32 {
    if left_out { f32::NAN } else { f32::from(response) }
}

/// A regression on the window's rows.
pub struct Regression<'a> {
    /// What it predicts, in words.
    pub name: String,
    pub family: Family,
    pub layout: Layout<'a>,
    pub response: Response<'a>,
    /// Slots with and without this treatment in the step before get separate models.
    pub split_by: Option<usize>,
}

/// A model's value in every slot.
#[derive(Debug, Clone, Default)]
pub struct Prediction {
    pub mean: Vec<f32>,
    /// The network's part of the index; empty if there is none.
    pub network: Vec<f32>,
}

/// A model's predictions under each intervention.
#[derive(Debug, Clone)]
pub struct Predictions {
    under: Vec<Arc<Prediction>>,
    /// What it predicts, in words.
    pub name: String,
    /// The rows that it learned from.
    pub rows: usize,
    /// The learner, in words; none if there was nothing to learn.
    pub learner: Option<String>,
}

impl Predictions {
    #[inline]
    pub fn at(&self, intervention: usize, slot: usize) -> f32 {
        self.under(intervention).mean[slot]
    }

    /// A model that was fitted with no interventions gives its predictions for the observed treatments.
    #[inline]
    pub fn under(&self, intervention: usize) -> &Prediction {
        self.under.get(intervention).unwrap_or(&self.under[OBSERVED])
    }
}

enum Fit {
    Constant(f32),
    Given(Glm),
    Learned(Learner),
}

impl Regression<'_> {
    /// Fits, and predicts every slot under the observed treatments and under each of `interventions`.
    pub fn fit(
        &self,
        window: &Window,
        interventions: &[Intervention],
        network: bool,
        seed: u64,
    ) -> Result<Predictions> {
        let y = window.slots.iter().enumerate().map(|(at, slot)| (self.response)(at, slot)).collect_vec();
        let known = y.iter().filter(|y| !y.is_nan());
        let rows = known.clone().count();
        // A probability with no rows to learn from is that of staying or being measured, where nobody was lost.
        let overall = if rows == 0 { 1.0 } else { known.map(|&y| f64::from(y)).sum::<f64>() / rows as f64 };
        let strata = self.strata(window);
        let fit = |(stratum, slots): (usize, &Vec<u32>)| {
            let rows = slots.iter().copied().filter(|&slot| !y[slot as usize].is_nan()).collect_vec();
            match rows.iter().map(|&slot| y[slot as usize]).all_equal_value() {
                Ok(value) => Ok(Fit::Constant(value)),
                Err(_) if rows.is_empty() => Ok(Fit::Constant(overall as f32)),
                Err(_) => {
                    self.fit_rows(window, &rows, &y, network, seed::derive(seed, &format!("{} {stratum}", self.name)))
                }
            }
        };
        let fits: Vec<Fit> = strata.iter().enumerate().map(fit).try_collect()?;
        let share = fits.iter().map(|fit| if let Fit::Learned(learner) = fit { learner.network_share() } else { 0.0 });
        let share = share.fold(0.0, f32::max);

        let predict = |mut prediction: Prediction, intervention: Option<Intervention>| {
            for (fit, slots) in fits.iter().zip(&strata) {
                let given = |slot: usize| intervention.unwrap_or_default().apply(window.slots[slot].given);
                let changes =
                    |&slot: &u32| intervention.is_none() || given(slot as usize) != window.slots[slot as usize].given;
                let slots = slots.iter().copied().filter(changes).collect_vec();
                self.predict(fit, window, &slots, &given, &mut prediction);
            }
            Arc::new(prediction)
        };
        let blank = Prediction { mean: vec![0.0; y.len()], network: vec![0.0; if share > 0.0 { y.len() } else { 0 }] };
        let mut under = vec![predict(blank, None)];
        for intervention in interventions.iter().skip(1) {
            let observed = under[OBSERVED].clone();
            let matters = intervention.set & self.layout.reads() != 0;
            under.push(if matters { predict((*observed).clone(), Some(*intervention)) } else { observed });
        }
        let learner = match self.layout.features.fitting {
            Fitting::GivenByStep => "GLM with the given terms, by step".into(),
            Fitting::Given => "GLM with the given terms".into(),
            Fitting::Learned if share > 0.0 => format!("ridge GLM and network (weight {share})"),
            Fitting::Learned => "ridge GLM".into(),
        };
        let is_constant = fits.iter().all(|fit| matches!(fit, Fit::Constant(_)));
        Ok(Predictions { under, name: self.name.clone(), rows, learner: (!is_constant).then_some(learner) })
    }

    /// The slots of each separate model.
    fn strata(&self, window: &Window) -> Vec<Vec<u32>> {
        let mut strata = vec![];
        for (at, slot) in window.slots.iter().enumerate() {
            let step = if self.layout.features.fitting == Fitting::GivenByStep { slot.offset as usize } else { 0 };
            let stratum = 2 * step + self.split_by.map_or(0, |treatment| usize::from(slot.was_given(treatment)));
            strata.resize(strata.len().max(stratum + 1), vec![]);
            strata[stratum].push(at as u32);
        }
        strata
    }

    fn fit_rows(&self, window: &Window, rows: &[u32], y: &[f32], network: bool, seed: u64) -> Result<Fit> {
        let (layout, observed) = (&self.layout, |slot: usize| window.slots[slot].given);
        if !layout.features.is_learned() {
            let y = rows.iter().map(|&slot| f64::from(y[slot as usize])).collect_vec();
            return Ok(Fit::Given(Glm::fit(self.family, &given_terms(layout, rows, &observed), &y, None, 0.0)?));
        }
        Ok(Fit::Learned(Learner::fit(Lesson {
            family: self.family,
            rows,
            folds: &window.folds,
            fold_count: window.fold_count,
            terms: &|slot, out| layout.fill(slot, observed(slot), out),
            shrink: &layout.shrink(),
            network_terms: if network { layout.network_width() } else { 0 },
            target: &|slot| y[slot],
            seed,
        })?))
    }

    fn predict(&self, fit: &Fit, window: &Window, slots: &[u32], given: Given, out: &mut Prediction) {
        let means = match fit {
            Fit::Constant(value) => vec![*value; slots.len()],
            Fit::Given(glm) => {
                glm.predict_all(&given_terms(&self.layout, slots, given)).iter().map(|&p| p as f32).collect()
            }
            Fit::Learned(learner) => {
                let mut parts =
                    learner.predict(slots, &window.folds, &|slot, out| self.layout.fill(slot, given(slot), out));
                for ((&slot, index), &addition) in slots.iter().zip(&mut parts.linear).zip(&parts.network) {
                    out.network[slot as usize] = addition;
                    *index += addition;
                }
                parts.linear.iter().map(|&index| self.family.mean(index.into()) as f32).collect()
            }
        };
        slots.iter().zip(means).for_each(|(&slot, mean)| out.mean[slot as usize] = mean);
    }
}

/// The treatments to assume in a slot, as bits.
type Given<'a> = &'a (dyn Fn(usize) -> u64 + Sync);

/// The terms of some slots, without the intercept.
pub fn given_terms<'a>(layout: &'a Layout, slots: &'a [u32], given: Given<'a>) -> impl Design + 'a {
    design(slots.len(), layout.width() - 1, move |at, out| {
        let (slot, mut terms) = (slots[at] as usize, vec![0.0; layout.width()]);
        layout.fill(slot, given(slot), &mut terms);
        out.iter_mut().zip(&terms[1..]).for_each(|(out, &term)| *out = term.into());
    })
}
