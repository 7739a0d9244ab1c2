//! An outcome as a value that every unit has at every step, whether it is still there or has left by an event.

use itertools::Itertools;

use super::window::Window;
use crate::decisions::{Fate, Stage, StepOrder};
use crate::error::Result;
use crate::panel::{FollowUp, Panel};
use crate::stats::{Family, mean, variance};

/// A measured outcome, standardised unless it is binary.
pub struct MeasuredOutcome {
    pub name: String,
    /// Its place among the panel's outcomes.
    pub column: usize,
    pub family: Family,
    pub centre: f64,
    pub scale: f64,
    pub is_never_negative: bool,
    pub order: StepOrder,
    /// What a unit must reach within a step for its measurement to count.
    pub stage: Stage,
    /// By slot, the first value after its treatment; NaN if there is none that counts.
    pub values: Vec<f32>,
    usual: f64,
    /// By slot offset, whether anyone is measured then.
    is_drawn: Vec<bool>,
}

impl MeasuredOutcome {
    pub fn new(window: &Window, column: usize) -> Self {
        let (data, stage) = (window.data, window.risk_sets.stages[column]);
        let recorded = window.slots.iter().map(|slot| {
            if slot.fate.reaches(stage) { data.next_outcomes[(slot.row as usize, column)] } else { f64::NAN }
        });
        let mut is_drawn = vec![false; data.longest()];
        for (value, slot) in recorded.clone().zip(&window.slots) {
            is_drawn[usize::from(slot.offset)] |= !value.is_nan();
        }
        let known = recorded.clone().filter(|value| !value.is_nan()).collect_vec();
        let (is_binary, usual, spread) = (data.outcome_is_binary[column], mean(&known), variance(&known).sqrt());
        let (centre, scale) = if is_binary { (0.0, 1.0) } else { (usual, if spread > 0.0 { spread } else { 1.0 }) };
        Self {
            name: data.outcome_names[column].clone(),
            column,
            family: if is_binary { Family::Logistic } else { Family::Linear },
            centre,
            scale,
            is_never_negative: known.iter().all(|&value| value >= 0.0),
            order: StepOrder::of(data, column),
            stage,
            values: recorded.map(|value| ((value - centre) / scale) as f32).collect(),
            usual,
            is_drawn,
        }
    }

    pub fn standardise(&self, value: f64) -> f32 {
        ((value - self.centre) / self.scale) as f32
    }

    /// Whether anyone is measured at a slot's offset.
    pub fn is_drawn(&self, window: &Window, slot: usize) -> bool {
        self.is_drawn[usize::from(window.slots[slot].offset)]
    }

    /// The last value known before a slot's treatment; the mean if there is none.
    #[inline]
    pub fn last(&self, window: &Window, slot: usize) -> f32 {
        let before = window.data.last_outcomes[(window.row(slot), self.column)];
        self.standardise(if before.is_nan() { self.usual } else { before })
    }

    /// The last value of a unit that leaves in a slot, which may be from that very step.
    pub fn parting(&self, window: &Window, slot: usize) -> f32 {
        let recorded = window.data.next_outcomes[(window.row(slot), self.column)];
        if recorded.is_nan() { self.last(window, slot) } else { self.standardise(recorded) }
    }
}

/// Events after a unit has left by the competing event.
pub struct LaterEvents {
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

    pub fn new(panel: &Panel, follow_up: &FollowUp, window: &Window) -> Result<Self> {
        let steps = panel.variable(&follow_up.event_step)?.values().into_owned();
        let delay = |slot: usize| (steps[window.row(slot)] as f32 - window.step(slot) as f32).min(f32::INFINITY);
        let delays = (0..window.slots.len()).map(delay).collect_vec();
        let left = window.select(|slot| window.slots[slot].fate == Fate::Competing);
        let within = |steps: usize| left.iter().filter(|&&slot| delays[slot as usize] < steps as f32).count() as f32;
        let shares = (0..=window.horizon).map(|steps| within(steps) / within(window.horizon).max(1.0)).collect();
        Ok(Self { delays, known_rows: follow_up.steps, shares })
    }

    pub fn reaches(&self, window: &Window, step: usize) -> bool {
        let is_known = |&&origin: &&u32| window.step(origin as usize) + step <= self.known_rows;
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
pub struct Trajectory {
    pub survivor: Survivor,
    /// After the event and after the competing event. None if there are no events, or they count as drop-out.
    pub ends: Option<[EndValue; 2]>,
    /// Logistic if the value lies in 0 to 1.
    pub family: Family,
    /// Ascending, from 1.
    pub steps: Vec<usize>,
}

impl Trajectory {
    /// One that is fixed by how and whether a unit has left.
    pub fn of_events(ends: [EndValue; 2], survivor: f32, steps: Vec<usize>) -> Self {
        Self { survivor: Survivor::Fixed(survivor), ends: Some(ends), family: Family::Logistic, steps }
    }

    /// The number of its steps that have ended by the treatment at an offset.
    pub fn steps_before(&self, offset: usize) -> usize {
        self.steps.partition_point(|&step| step <= offset)
    }
}
