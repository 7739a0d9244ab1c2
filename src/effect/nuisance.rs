//! The models of treatment, drop-out, measurement, events and outcomes, for one adjustment.

use itertools::Itertools;
use rayon::prelude::*;

use super::ModelSummary;
use super::censoring::Censoring;
use super::course::{Intervention, OBSERVED};
use super::features::{Features, Group, bits};
use super::fitter::Fitter;
use super::regression::{Predictions, Regression, Response, unless};
use super::study::Study;
use super::targets::{LaterEvents, Measured};
use super::window::{Fate, Slot};
use crate::decisions::Adjustment;
use crate::error::Result;
use crate::linalg::Matrix;
use crate::panel::{InputKind, InputRole};
use crate::stats::Family;

/// Keeps a weight finite. It is far below any probability that the support checks accept.
const LEAST_PROBABILITY: f32 = 1e-6;

/// The probability of a treatment, given the history and some of the step's other treatments.
pub struct Propensity {
    pub treatment: usize,
    /// The other treatments, as bits.
    pub given: u64,
    pub predictions: Predictions,
}

/// The models of one measured outcome.
pub struct OutcomeModels {
    /// The probability that it is measured, where it exists.
    measured: Predictions,
    /// Its mean given everything known when it is drawn; none if it is never missing.
    imputed: Option<Predictions>,
    /// Its mean given the history and the step's treatments.
    pub mean: Predictions,
}

/// Every model's predictions for every slot, from models that did not see the slot's patient.
pub struct Nuisance<'a> {
    pub study: &'a Study<'a>,
    pub adjustment: Adjustment,
    pub propensities: Vec<Propensity>,
    censoring: Censoring,
    /// The hazard of the event, and that of the competing event among those without the event.
    pub hazards: Vec<Predictions>,
    /// The risk of the event within a horizon of the competing event.
    pub later_event: Option<Predictions>,
    pub outcomes: Vec<OutcomeModels>,
}

impl<'a> Fitter<'a> {
    /// A model of what follows a step's treatments, evaluated under every intervention.
    fn after_treatment(&self, name: String, family: Family, response: Response) -> Result<Predictions> {
        let layout = self.layout(&self.study.features.outcome, self.study.all_treatments());
        self.fit(Regression { name, family, layout, response, split_by: None }, &self.study.interventions)
    }

    fn propensities(&self) -> Result<Vec<Propensity>> {
        let study = self.study;
        let needs = |set: u64| bits(set).map(move |treatment| (treatment, conditions(study, set, treatment)));
        let keys = study.interventions.iter().flat_map(|own| needs(own.set)).unique().collect_vec();
        let fit = |(treatment, given): (usize, u64)| {
            let keep = |own: &Intervention| {
                if needs(own.set).contains(&(treatment, given)) { *own } else { Intervention::default() }
            };
            let interventions = study.interventions.iter().map(keep).collect_vec();
            let predictions =
                self.propensity(treatment, self.layout(&study.features.treatment, given), &interventions)?;
            Ok(Propensity { treatment, given, predictions })
        };
        keys.into_par_iter().map(fit).collect()
    }

    fn hazards(&self) -> Result<Vec<Predictions>> {
        let roles = self.study.panel.roles();
        let hazard = |(name, fate): (&Option<String>, Fate)| {
            let name = name.clone().unwrap_or_default();
            self.after_treatment(name, Family::Logistic, &|_, slot| {
                unless(
                    slot.fate == Fate::Lost || (slot.fate == Fate::Event && fate == Fate::Competing),
                    slot.fate == fate,
                )
            })
        };
        let events = [(&roles.event, Fate::Event), (&roles.competing, Fate::Competing)];
        events.into_par_iter().filter(|_| self.study.has_events).map(hazard).collect()
    }

    fn outcome(&self, outcome: &Measured) -> Result<OutcomeModels> {
        let (study, name) = (self.study, &outcome.name);
        let is_due = |slot: &Slot| study.outcome_exists(slot) && outcome.is_drawn_at(slot);
        let missing = study.window.select(|at, slot| is_due(slot) && outcome.values[at].is_nan());
        let concurrent = concurrent_inputs(study, name, &missing);
        let regression = |name, family, features: &'a Features, response| {
            let concurrent = concurrent.as_ref().filter(|_| features.is_learned());
            let layout = self.layout(features, study.all_treatments()).with(concurrent, Group::Extra);
            Regression { name, family, layout, response, split_by: None }
        };
        let is_measured: Response = &|at, slot| unless(!is_due(slot), !outcome.values[at].is_nan());
        let mut measured =
            regression(format!("measurement of {name}"), Family::Logistic, &study.features.measurement, is_measured);
        measured.layout = measured.layout.additive();
        let value: Response = &|at, _| outcome.values[at];
        let imputation = regression(format!("{name} where missing"), outcome.family(), &study.features.outcome, value);
        let imputed = (!missing.is_empty()).then(|| self.fit(imputation, &[])).transpose()?;
        // With concurrent inputs, the measured rows alone would give the mean of a selected few.
        let mean = self.after_treatment(name.clone(), outcome.family(), &|at, slot| match &imputed {
            Some(imputed) if concurrent.is_some() && is_due(slot) && outcome.values[at].is_nan() => {
                imputed.at(OBSERVED, at)
            }
            _ => outcome.values[at],
        })?;
        Ok(OutcomeModels { measured: self.fit(measured, &[])?, imputed, mean })
    }

    pub fn nuisance(self) -> Result<Nuisance<'a>> {
        let study = self.study;
        let later_event = || {
            let fit = |follow_up: &LaterEvents| {
                let response: Response = &|at, slot| unless(slot.fate != Fate::Competing, follow_up.within_horizon(at));
                self.after_treatment(format!("{} after leaving", follow_up.name), Family::Logistic, response)
            };
            study.later_events.as_ref().map(fit).transpose()
        };
        let outcomes = || study.outcomes.par_iter().map(|outcome| self.outcome(outcome)).collect::<Result<_>>();
        let (outcomes, (propensities, (hazards, censoring))) = rayon::join(outcomes, || {
            rayon::join(|| self.propensities(), || rayon::join(|| self.hazards(), || Censoring::fit(&self)))
        });
        Ok(Nuisance {
            study,
            adjustment: self.adjustment,
            propensities: propensities?,
            censoring: censoring?,
            hazards: hazards?,
            later_event: later_event()?,
            outcomes: outcomes?,
        })
    }
}

/// What a set treatment's propensity is conditioned on: the treatments left to the clinicians, and the set ones
/// before it. The product over the set ones is then their joint probability.
fn conditions(study: &Study, set: u64, treatment: usize) -> u64 {
    study.all_treatments() & (!set | ((1 << treatment) - 1))
}

/// The next row's inputs, where the outcome stands in that row too: labs are drawn because of the vitals of the
/// moment. Only inputs that are still measured when the outcome is not can stand in for it.
fn concurrent_inputs(study: &Study, outcome: &str, missing: &[u32]) -> Option<Matrix> {
    const LEAST_SHARE: f32 = 0.9;
    let (encoded, slots) = (study.encoded, &study.window.slots);
    if missing.is_empty() || !encoded.outcome_in_next_row {
        return None;
    }
    let info = &encoded.input_info;
    let is_there = |column: &str| {
        let flag = info.iter().position(|input| input.column == column && input.kind == InputKind::Measured);
        let count =
            |flag| missing.iter().map(|&at| encoded.inputs[(slots[at as usize].row as usize + 1, flag)]).sum::<f32>();
        flag.is_none_or(|flag| count(flag) >= LEAST_SHARE * missing.len() as f32)
    };
    let columns = info.iter().positions(|input| {
        let is_value = matches!(input.kind, InputKind::Value | InputKind::Level);
        is_value && input.role != InputRole::Static && input.column != outcome && is_there(&input.column)
    });
    let columns = columns.collect_vec();
    let next = |slot: &Slot| slot.row as usize + usize::from(slot.fate == Fate::Continues);
    (!columns.is_empty()).then(|| {
        Matrix::from_fn(slots.len(), columns.len(), |at, column| encoded.inputs[(next(&slots[at]), columns[column])])
    })
}

impl Nuisance<'_> {
    pub fn fitter(&self) -> Fitter<'_> {
        Fitter { study: self.study, adjustment: self.adjustment }
    }

    /// The probability that a slot's treatments are those of an intervention.
    pub fn chance(&self, intervention: usize, slot: usize) -> f32 {
        let Intervention { set, given } = self.study.interventions[intervention];
        let applies = |own: &&Propensity| {
            set >> own.treatment & 1 == 1 && own.given == conditions(self.study, set, own.treatment)
        };
        let chance = |own: &Propensity| {
            let on = own.predictions.at(intervention, slot);
            if given >> own.treatment & 1 == 1 { on } else { 1.0 - on }
        };
        self.propensities.iter().filter(applies).map(chance).product::<f32>().max(LEAST_PROBABILITY)
    }

    /// The probability that it is known whether a slot's step ended in an event.
    #[inline]
    pub fn seen(&self, slot: usize) -> f32 {
        self.censoring.seen.at(OBSERVED, slot).max(LEAST_PROBABILITY)
    }

    /// The probability of another row, for a unit that had no event in this one.
    #[inline]
    pub fn stay(&self, slot: usize) -> f32 {
        self.censoring.next_row(slot, &self.study.window).max(LEAST_PROBABILITY)
    }

    /// The probabilities of the event and of the competing event in a slot.
    #[inline]
    pub fn event_chances(&self, intervention: usize, slot: usize) -> [f32; 2] {
        let [event, competing] = &self.hazards[..] else { return [0.0; 2] };
        let event = event.at(intervention, slot);
        [event, (1.0 - event) * competing.at(intervention, slot)]
    }

    /// The probability of neither.
    #[inline]
    pub fn survival(&self, slot: usize) -> f32 {
        let [event, competing] = self.event_chances(OBSERVED, slot);
        self.censoring
            .remain
            .as_ref()
            .map_or(1.0 - event - competing, |model| model.at(OBSERVED, slot))
            .max(LEAST_PROBABILITY)
    }

    /// The probability that an outcome that exists after a slot is measured.
    pub fn measurement(&self, outcome: usize, slot: usize) -> f32 {
        let is_drawn = self.study.outcomes[outcome].is_drawn_at(&self.study.window.slots[slot]);
        (f32::from(is_drawn) * self.outcomes[outcome].measured.at(OBSERVED, slot)).max(LEAST_PROBABILITY)
    }

    /// The outcome's expected value given everything known when it is drawn.
    pub fn imputed(&self, outcome: usize, slot: usize) -> f32 {
        let (models, value) = (&self.outcomes[outcome], self.study.outcomes[outcome].values[slot]);
        match &models.imputed {
            Some(imputed) => imputed.at(OBSERVED, slot),
            None if value.is_nan() => models.mean.at(OBSERVED, slot),
            None => value,
        }
    }

    pub fn summaries(&self) -> Vec<ModelSummary> {
        let outcomes =
            self.outcomes.iter().flat_map(|own| [Some(&own.mean), Some(&own.measured), own.imputed.as_ref()]);
        let models =
            self.propensities.iter().map(|own| &own.predictions).chain(self.censoring.models()).chain(&self.hazards);
        let summary = |model: &Predictions| {
            let (target, learner) = (model.name.clone(), model.learner.clone()?);
            Some(ModelSummary { target, adjustment: self.adjustment, rows: model.rows, learner })
        };
        models.chain(&self.later_event).chain(outcomes.flatten()).filter_map(summary).collect()
    }
}
