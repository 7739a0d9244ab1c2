//! Cross-fitted residuals of the treatments and the next outcomes, given the history alone.

use std::sync::Arc;

use itertools::Itertools;

use crate::decisions::{Fate, Stage};
use crate::effect::estimate::{Fitter, ModelTerms, Nuisance, Prediction, Regression};
use crate::effect::question::{OBSERVED, Regressors, Slot, Survivor, Target, Window};
use crate::error::Result;
use crate::linalg::Matrix;
use crate::panel::Variable;
use crate::stats::{Family, mean, variance};

/// Keeps one rarely measured row from deciding a regression.
const MOST_WEIGHT: f32 = 50.0;

/// By slot and treatment: the residual A - p, and the slope p(1 - p).
pub type TreatmentResiduals = Matrix<[f32; 2]>;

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
    expected: Arc<Prediction>,
}

/// The terms of a model of the history alone.
///
/// A curve that these models miss biases every effect the same way. A correction takes that for the factor's doing,
/// and so doubles it in treatments that load against the control. That is worth the time of many more terms.
fn history_terms<'a>(fitter: &Fitter<'a>, given: &'a Option<Regressors>) -> ModelTerms<'a> {
    let terms = fitter.terms(given, vec![]);
    if fitter.question.controls.negative_controls.is_empty() { terms } else { terms.flexible() }
}

/// The estimators' propensities are given the step's other treatments, which would hide their dependence.
///
/// A curve in the history that every treatment's model misses would pass for a hidden factor. The outcomes' networks
/// find the curves that confound from far fewer rows than a binary treatment needs, so they are terms here.
pub fn treatment_residuals(nuisance: &Nuisance, outcomes: &[Option<OutcomeResiduals>]) -> Result<TreatmentResiduals> {
    let (fitter, window, count) = (&nuisance.fitter, nuisance.window, nuisance.window.data.treatments.columns());
    let curves = outcomes.iter().flatten().map(|outcome| &outcome.expected.learned);
    let curves = curves.filter(|curve| !curve.is_empty()).collect_vec();
    let curves = Matrix::from_fn(window.slots.len(), curves.len(), |slot, at| curves[at][slot]);
    let terms = history_terms(fitter, &fitter.question.given.treatment).with_if_learned(Some(&curves));
    let regressions = (0..count).map(|treatment| Regression::propensity(window, treatment, terms.clone()));
    let is_known = count == 1 && nuisance.propensities.len() == 1;
    let models = if is_known { nuisance.models[..1].to_vec() } else { fitter.fit_all(regressions.collect())? };
    Ok(Matrix::from_fn(window.slots.len(), count, |slot, treatment| {
        let p = models[treatment].at(OBSERVED, slot);
        [window.treatments(slot)[treatment] - p, p * (1.0 - p)]
    }))
}

impl NextValues {
    /// Weighted for drop-out and measurement, which depend on the treatments and would tie them to the outcome.
    /// For a mean among those present, the values are as if nobody had left.
    pub fn of_target(nuisance: &Nuisance, target: &Target) -> Self {
        let (window, trajectory) = (nuisance.window, &nuisance.outcomes.trajectories[target.trajectory]);
        let counts_events = trajectory.ends.is_some() && target.per.is_none();
        let end = |slot: usize| nuisance.realised_end(trajectory, slot, 1).filter(|_| counts_events);
        let next = |slot: usize| match (end(slot), trajectory.survivor) {
            _ if window.slots[slot].fate == Fate::Lost => (f32::NAN, 1.0),
            (Some(value), _) | (None, Survivor::Fixed(value)) => (value, 1.0),
            (None, Survivor::Outcome(index)) => {
                let outcome = &nuisance.outcomes.measured[index];
                let reaching = |stage: Stage| if stage <= outcome.stage { nuisance.reaching(stage, slot) } else { 1.0 };
                let survival = if counts_events { 1.0 } else { reaching(Stage::Survived) };
                (outcome.values[slot], survival * reaching(Stage::Stayed) * nuisance.measurement(index, slot))
            }
        };
        let weighted = |slot: usize| {
            let (value, chance) = next(slot);
            (value, (chance * nuisance.reaching(Stage::Treated, slot)).recip().min(MOST_WEIGHT))
        };
        let (values, weights) = (0..window.slots.len()).map(weighted).unzip();
        Self { name: target.estimand.outcome.clone(), family: trajectory.family, values, weights, scale: target.scale }
    }

    /// For an outcome or covariate that no treatment affects, so that selection by treatment does no harm.
    pub fn of_column(window: &Window, column: &Variable) -> Self {
        let outcome = window.data.outcome_names.iter().position(|name| *name == column.name);
        let recorded = column.values();
        let next = |slot: &Slot| match outcome {
            Some(outcome) => window.data.next_outcomes[(slot.row as usize, outcome)],
            None if slot.fate == Fate::Continues => recorded[slot.row as usize + 1],
            None => f64::NAN,
        };
        let known: Vec<f64> = window.slots.iter().map(next).filter(|value| !value.is_nan()).collect();
        let (centre, scale) = (mean(&known), variance(&known).sqrt());
        let values: Vec<f32> = window.slots.iter().map(|slot| ((next(slot) - centre) / scale) as f32).collect();
        Self { name: column.name.clone(), family: Family::Linear, weights: vec![1.0; values.len()], values, scale }
    }
}

impl OutcomeResiduals {
    /// Gaps in the list stay gaps.
    pub fn fit(fitter: &Fitter, outcomes: Vec<Option<NextValues>>) -> Result<Vec<Option<Self>>> {
        let terms = history_terms(fitter, &fitter.question.given.outcome);
        let regressions = outcomes.iter().map(|next| {
            let NextValues { name, family, values, .. } = next.as_ref()?;
            Some(Regression::new(format!("{name} from the history"), *family, terms.clone(), |slot| values[slot]))
        });
        let models = fitter.fit_some(regressions.collect())?;
        let expected = models.into_iter().map(|model| Some(model?.under[OBSERVED].clone()));
        Ok(outcomes
            .into_iter()
            .zip(expected)
            .map(|(next, expected)| Some(Self { next: next?, expected: expected? }))
            .collect())
    }

    /// A slot's weight (0 if it has no value), its residual in the outcome's units, and how strongly the outcome
    /// responds there: a risk moves in proportion to p(1 - p).
    #[inline]
    pub fn at(&self, slot: usize) -> [f64; 3] {
        let (next, expected) = (&self.next, f64::from(self.expected.mean(slot)));
        let weight = if next.values[slot].is_nan() { 0.0 } else { next.weights[slot].into() };
        let response = if next.family == Family::Logistic { expected * (1.0 - expected) } else { 1.0 };
        [weight, next.scale * (f64::from(next.values[slot]) - expected), response]
    }
}
