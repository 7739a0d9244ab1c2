//! What is estimated: each outcome as a value that every unit has at every step.

use itertools::Itertools;

use super::history::same_name;
use super::window::{Fate, Slot, Window, comes_first};
use super::{AfterEvent, EffectSettings, Estimand};
use crate::error::{Error, Result};
use crate::panel::{Encoded, FollowUp, Panel};
use crate::stats::{Family, mean, variance};

/// A measured outcome, standardised unless it is binary.
pub struct Measured {
    pub name: String,
    pub is_binary: bool,
    pub centre: f64,
    pub scale: f64,
    pub is_never_negative: bool,
    /// By slot, the first value after its treatment; NaN if there is none.
    pub values: Vec<f32>,
    /// By slot, the last value known before its treatment; the mean if there is none.
    pub last: Vec<f32>,
    /// By slot, the value recorded in the step of its event; NaN if there is none.
    pub parting: Vec<f32>,
    /// Whether those who leave have such a value as a rule.
    pub comes_first: bool,
    /// By slot offset, whether anyone is measured then.
    drawn: Vec<bool>,
}

impl Measured {
    pub fn new(encoded: &Encoded, window: &Window, outcome: usize, sees_leavers: bool) -> Self {
        let counts = |slot: &Slot| slot.fate.is_event_free() || (sees_leavers && slot.fate.is_event());
        let next = |slot: &Slot| encoded.next_outcomes[(slot.row as usize, outcome)];
        let seen = window.slots.iter().filter(|slot| counts(slot) && !next(slot).is_nan());
        let mut drawn = vec![false; window.longest];
        let known = seen.inspect(|slot| drawn[slot.offset as usize] = true).map(next).collect_vec();
        let (is_binary, usual, spread) = (encoded.outcome_is_binary[outcome], mean(&known), variance(&known).sqrt());
        let (centre, scale) = if is_binary { (0.0, 1.0) } else { (usual, if spread > 0.0 { spread } else { 1.0 }) };
        let standard = |value: f64| ((value - centre) / scale) as f32;
        let last = |slot: &Slot| {
            let before = encoded.last_outcomes[(slot.row as usize, outcome)];
            standard(if before.is_nan() { usual } else { before })
        };
        Self {
            name: encoded.outcome_names[outcome].clone(),
            is_binary,
            centre,
            scale,
            is_never_negative: known.iter().all(|&value| value >= 0.0),
            values: window
                .slots
                .iter()
                .map(|slot| if counts(slot) { standard(next(slot)) } else { f32::NAN })
                .collect(),
            last: window.slots.iter().map(last).collect(),
            parting: window.slots.iter().map(|slot| standard(next(slot))).collect(),
            comes_first: comes_first(encoded, window, outcome, &|slot| slot.fate.is_event()),
            drawn,
        }
    }

    pub fn is_drawn_at(&self, slot: &Slot) -> bool {
        self.drawn[slot.offset as usize]
    }

    pub fn family(&self) -> Family {
        if self.is_binary { Family::Logistic } else { Family::Linear }
    }
}

/// Events after a unit has left by the competing event.
pub struct LaterEvents {
    pub name: String,
    /// By slot: the steps until the event, 0 for the slot's own; infinite if none is known.
    pub delays: Vec<f32>,
    /// Everyone's status is known for this many rows.
    pub known_rows: usize,
    /// Of the events within the horizon of leaving, the share within each number of steps.
    pub shares: Vec<f32>,
}

impl LaterEvents {
    /// A step is estimated only if the follow-up reaches it for this share of the origins.
    const LEAST_KNOWN: f64 = 0.95;

    pub fn new(name: &str, panel: &Panel, follow_up: &FollowUp, window: &Window) -> Result<Self> {
        let steps = panel.variable(&follow_up.event_step)?.values().into_owned();
        let delay = |slot: &Slot| steps[slot.row as usize] as f32 - slot.index as f32;
        let delays = window.slots.iter().map(|slot| delay(slot).min(f32::INFINITY)).collect_vec();
        let left = window.select(|_, slot| slot.fate == Fate::Competing);
        let within = |steps: usize| left.iter().filter(|&&slot| delays[slot as usize] < steps as f32).count() as f32;
        let shares = (0..=window.horizon).map(|steps| within(steps) / within(window.horizon).max(1.0)).collect();
        Ok(Self { name: name.into(), delays, known_rows: follow_up.steps, shares })
    }

    pub fn within_horizon(&self, slot: usize) -> bool {
        self.delays[slot] < (self.shares.len() - 1) as f32
    }

    pub fn reaches(&self, window: &Window, step: usize) -> bool {
        let is_known = |&&origin: &&u32| window.slots[origin as usize].index as usize + step <= self.known_rows;
        window.origins.iter().filter(is_known).count() as f64 >= Self::LEAST_KNOWN * window.origins.len() as f64
    }
}

/// The value of a unit that has left by an event.
#[derive(Debug, Clone, Copy)]
pub enum EndValue {
    Fixed(f32),
    /// The last value of this measured outcome.
    Last(usize),
    /// Whether the event follows in time.
    LaterEvent,
}

/// The value of a unit that is still present at a step.
#[derive(Debug, Clone, Copy)]
pub enum Survivor {
    Fixed(f32),
    /// This measured outcome.
    Outcome(usize),
}

/// A value that every unit has at each of some steps. Its means are what the estimators estimate.
#[derive(Debug, Clone)]
pub struct Series {
    pub survivor: Survivor,
    /// After the event and after the competing event. None if there are no events, or they count as censoring.
    pub ends: Option<[EndValue; 2]>,
    /// Logistic if the value lies in 0 to 1.
    pub family: Family,
    /// Ascending, from 1.
    pub steps: Vec<usize>,
}

impl Series {
    /// A series that is fixed by how and whether a unit has left.
    pub fn of_events(ends: [EndValue; 2], survivor: f32, steps: Vec<usize>) -> Self {
        Self { survivor: Survivor::Fixed(survivor), ends: Some(ends), family: Family::Logistic, steps }
    }

    pub fn of_outcome(
        index: usize,
        outcome: &Measured,
        after_event: Option<AfterEvent>,
        steps: Vec<usize>,
    ) -> Result<Self> {
        let fixed = after_event.and_then(AfterEvent::values);
        if outcome.is_binary && fixed.iter().flatten().any(|value| !(0.0..=1.0).contains(value)) {
            return Err(Error::usage(format!("`{}` is 0 or 1, so `--after-event` must lie in 0 to 1", outcome.name)));
        }
        let ends = match after_event {
            Some(AfterEvent::Present) => Some([EndValue::Fixed(0.0); 2]),
            Some(AfterEvent::Last) => Some([EndValue::Last(index); 2]),
            _ => fixed
                .map(|values| values.map(|value| EndValue::Fixed(((value - outcome.centre) / outcome.scale) as f32))),
        };
        Ok(Self { survivor: Survivor::Outcome(index), ends, family: outcome.family(), steps })
    }
}

/// A reported outcome: `centre + scale × mean(series) / mean(per)`.
pub struct Target {
    pub estimand: Estimand,
    pub series: usize,
    /// The series of being present, for a mean among those present.
    pub per: Option<usize>,
    pub centre: f64,
    pub scale: f64,
    /// Whether a ratio of its means makes sense.
    pub has_ratio: bool,
}

/// The measured outcomes to estimate.
pub fn chosen_outcomes(panel: &Panel, encoded: &Encoded, settings: &EffectSettings) -> Result<Vec<usize>> {
    let (roles, measured) = (panel.roles(), &encoded.outcome_names);
    let later = roles.event.as_deref().filter(|_| panel.metadata.follow_up.is_some()).map(anywhere);
    let all = measured.iter().chain(&roles.event).chain(&roles.competing).chain(&later).collect_vec();
    if let Some(name) = settings.outcomes.iter().find(|name| !all.iter().any(|own| same_name(own, name))) {
        return Err(Error::data(format!(
            "`{name}` is not among the model's outcomes and events: {}",
            all.iter().join(", ")
        )));
    }
    let is_chosen =
        |own: &String| settings.outcomes.is_empty() || settings.outcomes.iter().any(|name| same_name(own, name));
    Ok(measured.iter().positions(is_chosen).collect())
}

/// The name of an event that counts after the competing one too.
pub fn anywhere(event: &str) -> String {
    format!("{event}_anywhere")
}
