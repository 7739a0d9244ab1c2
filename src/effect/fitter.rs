//! One regression of a study, with or without the substitutes.

use super::course::Intervention;
use super::features::{Features, Group};
use super::layout::Layout;
use super::regression::{Predictions, Regression};
use super::study::Study;
use super::window::Slot;
use crate::decisions::Adjustment;
use crate::error::Result;
use crate::stats::Family;

/// Fits regressions on a study's rows under one adjustment.
#[derive(Clone, Copy)]
pub struct Fitter<'a> {
    pub study: &'a Study<'a>,
    pub adjustment: Adjustment,
}

impl<'a> Fitter<'a> {
    /// The features, the substitutes if they are adjusted for, and the step's `treatments`.
    pub fn layout(&self, features: &'a Features, treatments: u64) -> Layout<'a> {
        let substitutes = self.study.substitutes.as_ref().filter(|_| self.adjustment == Adjustment::Substitute);
        Layout::new(features, treatments).with(substitutes, Group::Substitutes)
    }

    pub fn fit(&self, regression: Regression, interventions: &[Intervention]) -> Result<Predictions> {
        let Study { window, settings, .. } = self.study;
        regression.fit(window, interventions, settings.network, settings.seed)
    }

    /// The probability of a treatment. Starting and continuing are separate decisions, so they get separate models;
    /// with given terms only if the treatment never stops, when continuing has probability 1.
    pub fn propensity(&self, treatment: usize, layout: Layout, interventions: &[Intervention]) -> Result<Predictions> {
        let stops = |slot: &Slot| slot.was_given(treatment) && !slot.is_given(treatment);
        let is_split = layout.features.is_learned() || !self.study.window.slots.iter().any(stops);
        let regression = Regression {
            name: self.study.encoded.treatment_names[treatment].clone(),
            family: Family::Logistic,
            layout: layout.additive(),
            response: &|_, slot| f32::from(slot.is_given(treatment)),
            split_by: is_split.then_some(treatment),
        };
        self.fit(regression, interventions)
    }
}
