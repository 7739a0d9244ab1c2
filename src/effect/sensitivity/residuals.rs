//! Cross-fitted residuals of the treatments and the next outcomes, given the history alone.

use rayon::prelude::*;

use crate::effect::course::OBSERVED;
use crate::effect::features::{Features, Group};
use crate::effect::layout::Layout;
use crate::effect::nuisance::Nuisance;
use crate::effect::regression::{Prediction, Regression};
use crate::effect::study::Study;
use crate::effect::targets::{Survivor, Target};
use crate::effect::window::{Fate, Slot};
use crate::error::Result;
use crate::linalg::Matrix;
use crate::panel::Variable;
use crate::stats::{Family, mean, variance};

/// Keeps one rarely measured row from deciding a regression.
const MOST_WEIGHT: f32 = 50.0;

/// By slot and treatment.
pub struct TreatmentResiduals {
    /// A - p.
    residuals: Matrix,
    /// p(1 - p).
    slopes: Matrix,
}

/// What followed each slot's treatment.
pub struct NextValues {
    name: String,
    family: Family,
    /// Of order 1 in size; NaN where there is none.
    pub values: Vec<f32>,
    /// The slots that each one stands for.
    weights: Vec<f32>,
    /// Turns a difference of values into the outcome's units.
    scale: f64,
}

/// An outcome and its mean given the history.
pub struct OutcomeResiduals {
    next: NextValues,
    expected: Prediction,
}

/// The terms of a model of the history alone.
///
/// A curve that these models miss biases every effect the same way. A correction takes that for the factor's doing,
/// and so doubles it in treatments that load against the control. That is worth the time of many more terms.
fn history_layout<'a>(nuisance: &'a Nuisance, features: &'a Features) -> Layout<'a> {
    let layout = nuisance.fitter().layout(features, 0);
    if nuisance.study.settings.sensitivity.negative_controls.is_empty() { layout } else { layout.flexible() }
}

impl TreatmentResiduals {
    /// The estimators' propensities are given the step's other treatments, which would hide their dependence.
    ///
    /// A curve in the history that every treatment's model misses would pass for a hidden factor. The outcomes' networks
    /// find the curves that confound from far fewer rows than a binary treatment needs, so they are terms here.
    pub fn fit(nuisance: &Nuisance, outcomes: &[Option<OutcomeResiduals>]) -> Result<Self> {
        let (study, fitter) = (nuisance.study, nuisance.fitter());
        let (slots, count) = (&study.window.slots, study.encoded.treatment_names.len());
        let curves = outcomes.iter().flatten().map(|own| &own.expected.network).filter(|curve| !curve.is_empty());
        let curves: Vec<_> = curves.filter(|_| study.features.treatment.is_learned()).collect();
        let curves =
            (!curves.is_empty()).then(|| Matrix::from_fn(slots.len(), curves.len(), |slot, at| curves[at][slot]));
        let layout = history_layout(nuisance, &study.features.treatment).with(curves.as_ref(), Group::Extra);
        let propensity = |treatment: usize| match &nuisance.propensities[..] {
            [only] if count == 1 => Ok(only.predictions.clone()),
            _ => fitter.propensity(treatment, layout.clone(), &[]),
        };
        let models: Vec<_> = (0..count).into_par_iter().map(propensity).collect::<Result<_>>()?;
        let by_slot = |value: &dyn Fn(f32, bool) -> f32| {
            Matrix::from_fn(slots.len(), count, |slot, at| {
                value(models[at].at(OBSERVED, slot), slots[slot].is_given(at))
            })
        };
        Ok(Self { residuals: by_slot(&|p, given| f32::from(given) - p), slopes: by_slot(&|p, _| p * (1.0 - p)) })
    }

    pub fn count(&self) -> usize {
        self.residuals.columns()
    }

    /// A slot's residuals and slopes.
    #[inline]
    pub fn at(&self, slot: usize) -> (&[f32], &[f32]) {
        (self.residuals.row(slot), self.slopes.row(slot))
    }
}

impl NextValues {
    /// Weighted for drop-out and measurement, which depend on the treatments and would tie them to the outcome.
    /// For a mean among those present, the values are as if nobody had left.
    pub fn of_target(nuisance: &Nuisance, target: &Target) -> Self {
        let study = nuisance.study;
        let series = &study.series[target.series];
        let counts_events = series.ends.is_some() && target.per.is_none();
        let next = |at: usize| match (series.end(nuisance, at, 1).filter(|_| counts_events), series.survivor) {
            _ if study.window.slots[at].fate == Fate::Lost => (f32::NAN, 1.0),
            (Some(value), _) | (None, Survivor::Fixed(value)) => (value, 1.0),
            (None, Survivor::Outcome(outcome)) => {
                let survival = if counts_events || study.sees_leavers { 1.0 } else { nuisance.survival(at) };
                let stay = if study.encoded.outcome_in_next_row { nuisance.stay(at) } else { 1.0 };
                (study.outcomes[outcome].values[at], survival * stay * nuisance.measurement(outcome, at))
            }
        };
        let weighted = |at: usize| {
            let (value, chance) = next(at);
            (value, (chance * nuisance.seen(at)).recip().min(MOST_WEIGHT))
        };
        let (values, weights) = (0..study.window.slots.len()).map(weighted).unzip();
        Self { name: target.estimand.outcome.clone(), family: series.family, values, weights, scale: target.scale }
    }

    /// For an outcome or covariate that no treatment affects, so that selection by treatment does no harm.
    pub fn of_column(study: &Study, column: &Variable) -> Self {
        let outcome = study.encoded.outcome_names.iter().position(|name| *name == column.name);
        let recorded = column.values();
        let next = |slot: &Slot| match outcome {
            Some(outcome) => study.encoded.next_outcomes[(slot.row as usize, outcome)],
            None if slot.fate == Fate::Continues => recorded[slot.row as usize + 1],
            None => f64::NAN,
        };
        let known: Vec<f64> = study.window.slots.iter().map(next).filter(|value| !value.is_nan()).collect();
        let (centre, scale) = (mean(&known), variance(&known).sqrt());
        let values: Vec<f32> = study.window.slots.iter().map(|slot| ((next(slot) - centre) / scale) as f32).collect();
        Self { name: column.name.clone(), family: Family::Linear, weights: vec![1.0; values.len()], values, scale }
    }

    pub fn residuals(self, nuisance: &Nuisance) -> Result<OutcomeResiduals> {
        let fitter = nuisance.fitter();
        let regression = Regression {
            name: format!("{} from the history", self.name),
            family: self.family,
            layout: history_layout(nuisance, &nuisance.study.features.outcome),
            response: &|at, _| self.values[at],
            split_by: None,
        };
        let expected = fitter.fit(regression, &[])?.under(OBSERVED).clone();
        Ok(OutcomeResiduals { next: self, expected })
    }
}

impl OutcomeResiduals {
    /// A slot's weight (0 if it has no value), its residual in the outcome's units, and how strongly the outcome
    /// responds there: a risk moves in proportion to p(1 - p).
    #[inline]
    pub fn at(&self, slot: usize) -> [f64; 3] {
        let (next, expected) = (&self.next, f64::from(self.expected.mean[slot]));
        let weight = if next.values[slot].is_nan() { 0.0 } else { next.weights[slot].into() };
        let response = if next.family == Family::Logistic { expected * (1.0 - expected) } else { 1.0 };
        [weight, next.scale * (f64::from(next.values[slot]) - expected), response]
    }
}
