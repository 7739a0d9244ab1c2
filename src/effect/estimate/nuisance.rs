//! What the models of treatment, drop-out, measurement, events and outcomes say of each slot.

use super::regression::{Fitter, Predictions};
use super::results::ModelSummary;
use crate::decisions::{Fate, Stage, StepOrder};
use crate::effect::question::{EndValue, OBSERVED, Outcomes, Survivor, Trajectory, Window};
use crate::plan::Intervention;

/// Keeps a weight finite. It is far below any probability that the support checks accept.
const LEAST_PROBABILITY: f32 = 1e-6;

/// A place in [`Nuisance::models`].
type ModelIndex = usize;

/// The model of a treatment, given the history and some of the step's other treatments.
pub struct Propensity {
    pub treatment: usize,
    pub given: Vec<usize>,
    /// The interventions whose probability it is a factor of.
    pub interventions: Vec<usize>,
}

/// The ways of being lost from sight, in their order within a step.
pub struct Censoring {
    /// That it is known whether the step ended in an event.
    pub followed: ModelIndex,
    /// No event, given the row's own outcomes. Only where those come first and events count as drop-out.
    pub survive: Option<ModelIndex>,
    /// Not yet at the row where the panel ends for everyone. Only where that cuts some origins short and not others.
    pub in_time: Option<ModelIndex>,
    /// By offset, whether it does.
    pub is_cut: Vec<bool>,
    /// No drop-out.
    pub stay: ModelIndex,
}

/// The models of one measured outcome.
pub struct OutcomeModels {
    /// The probability that it is measured, where it exists.
    pub measured: ModelIndex,
    /// Its mean given everything known when it is drawn; none if it is never missing.
    pub imputed: Option<Predictions>,
    /// Its mean given the history and the step's treatments.
    pub mean: ModelIndex,
}

/// Every model's predictions for every slot, from models that did not see the slot's patient.
pub struct Nuisance<'a> {
    pub window: &'a Window<'a>,
    pub interventions: &'a [Intervention],
    pub outcomes: &'a Outcomes,
    pub fitter: Fitter<'a>,
    /// Those of the `propensities` come first, in their order.
    pub models: Vec<Predictions>,
    pub propensities: Vec<Propensity>,
    pub censoring: Censoring,
    /// The hazard of the event, and that of any competing event among those without the event.
    pub hazards: Vec<ModelIndex>,
    /// The risk of the event within a horizon of the competing event.
    pub later_event: Option<ModelIndex>,
    pub measured: Vec<OutcomeModels>,
}

impl Nuisance<'_> {
    /// The probability that the clinicians would give what an intervention sets.
    pub fn chance(&self, intervention: usize, slot: usize) -> f32 {
        let (kinds, natural) = (&self.window.data.treatment_kinds, self.window.treatments(slot));
        let density = |(&Propensity { treatment, .. }, model): (&Propensity, &Predictions)| {
            let value = self.interventions[intervention].value(treatment, natural[treatment]);
            kinds[treatment].density(value, model.at(intervention, slot))
        };
        let factors =
            self.propensities.iter().zip(&self.models).filter(|(of, _)| of.interventions.contains(&intervention));
        factors.map(density).product::<f32>().max(LEAST_PROBABILITY)
    }

    /// The probability that a unit reaches a stage of a slot's step, having reached the one before.
    #[inline]
    pub fn reaching(&self, stage: Stage, slot: usize) -> f32 {
        let (models, observed) = (&self.censoring, |model: ModelIndex| self.models[model].at(OBSERVED, slot));
        let chance = match (stage, models.survive) {
            (Stage::Treated, _) => observed(models.followed),
            (Stage::Survived, Some(model)) => observed(model),
            (Stage::Survived, None) => 1.0 - self.event_chances(OBSERVED, slot).iter().sum::<f32>(),
            (Stage::Stayed, _) => {
                let in_time = models.in_time.filter(|_| models.is_cut[usize::from(self.window.slots[slot].offset)]);
                observed(models.stay) * in_time.map_or(1.0, observed)
            }
        };
        chance.max(LEAST_PROBABILITY)
    }

    /// The probabilities of the event and of the competing event in a slot.
    #[inline]
    pub fn event_chances(&self, intervention: usize, slot: usize) -> [f32; 2] {
        let [event, competing] =
            [0, 1].map(|kind| self.hazards.get(kind).map_or(0.0, |&model| self.models[model].at(intervention, slot)));
        [event, (1.0 - event) * competing]
    }

    /// The probability that an outcome that exists after a slot is measured.
    pub fn measurement(&self, outcome: usize, slot: usize) -> f32 {
        let is_drawn = self.outcomes.measured[outcome].is_drawn(self.window, slot);
        (f32::from(is_drawn) * self.models[self.measured[outcome].measured].at(OBSERVED, slot)).max(LEAST_PROBABILITY)
    }

    /// The outcome's expected value given everything known when it is drawn.
    pub fn imputed(&self, outcome: usize, slot: usize) -> f32 {
        let (models, value) = (&self.measured[outcome], self.outcomes.measured[outcome].values[slot]);
        match &models.imputed {
            Some(imputed) => imputed.at(OBSERVED, slot),
            None if value.is_nan() => self.models[models.mean].at(OBSERVED, slot),
            None => value,
        }
    }

    /// A trajectory's expected value right after a slot, for a unit that has no event in it.
    #[inline]
    pub fn next_value(&self, trajectory: &Trajectory, intervention: usize, slot: usize) -> f32 {
        match trajectory.survivor {
            Survivor::Fixed(value) => value,
            Survivor::Outcome(outcome) => self.models[self.measured[outcome].mean].at(intervention, slot),
        }
    }

    /// Its expected value `steps` on, before the slot's events, given `survivor`, the expected value without one.
    #[inline]
    pub fn before_events(
        &self,
        trajectory: &Trajectory,
        intervention: usize,
        slot: usize,
        steps: usize,
        survivor: f32,
    ) -> f32 {
        let Some(ends) = trajectory.ends else { return survivor };
        let chances = self.event_chances(intervention, slot);
        let gain = |kind: usize| chances[kind] * (self.expected_end(ends[kind], intervention, slot, steps) - survivor);
        survivor + gain(0) + gain(1)
    }

    /// What is expected of a unit that leaves in `slot`, with `steps` to go that include the slot's own.
    #[inline]
    fn expected_end(&self, end: EndValue, intervention: usize, slot: usize, steps: usize) -> f32 {
        match (end, &self.outcomes.later_events, self.later_event) {
            (EndValue::Fixed(value), ..) => value,
            (EndValue::Last(outcome), ..) if self.outcomes.measured[outcome].order == StepOrder::BeforeEvents => {
                self.models[self.measured[outcome].mean].at(intervention, slot)
            }
            (EndValue::Last(outcome), ..) => self.outcomes.measured[outcome].last(self.window, slot),
            (EndValue::LaterEvent, Some(later), Some(risk)) => {
                self.models[risk].at(intervention, slot) * later.shares[steps]
            }
            (EndValue::LaterEvent, ..) => unreachable!("only a question with follow-up has such a trajectory"),
        }
    }

    /// What became of a unit that leaves in this slot; none if it does not. Past the end of its follow-up, the
    /// expected risk of the remaining steps stands in.
    #[inline]
    pub fn realised_end(&self, trajectory: &Trajectory, slot: usize, steps: usize) -> Option<f32> {
        let ((Fate::Event, [end, _]) | (Fate::Competing, [_, end])) = (self.window.slots[slot].fate, trajectory.ends?)
        else {
            return None;
        };
        let expected = |steps| self.expected_end(end, OBSERVED, slot, steps);
        Some(match (end, &self.outcomes.later_events) {
            (EndValue::LaterEvent, Some(later)) if later.delays[slot] < steps as f32 => 1.0,
            (EndValue::LaterEvent, Some(later)) => {
                expected(steps) - expected(later.known_rows.saturating_sub(self.window.step(slot)).min(steps))
            }
            (EndValue::Last(outcome), _) => self.outcomes.measured[outcome].parting(self.window, slot),
            _ => expected(steps),
        })
    }

    pub fn summaries(&self) -> Vec<ModelSummary> {
        let imputations = self.measured.iter().flat_map(|models| &models.imputed);
        self.models.iter().chain(imputations).filter_map(|model| model.summary.clone()).collect()
    }
}
