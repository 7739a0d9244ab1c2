//! What the fitted models expect of a series within one step.

use super::course::OBSERVED;
use super::nuisance::Nuisance;
use super::targets::{EndValue, Measured, Series, Survivor};
use super::window::Fate;

impl EndValue {
    /// What is expected of a unit that leaves in `slot`, with `steps` to go that include the slot's own.
    #[inline]
    pub fn expected(self, nuisance: &Nuisance, intervention: usize, slot: usize, steps: usize) -> f32 {
        match (self, &nuisance.study.later_events, &nuisance.later_event) {
            (Self::Fixed(value), ..) => value,
            (Self::Last(outcome), ..) if nuisance.study.outcomes[outcome].comes_first => {
                nuisance.outcomes[outcome].mean.at(intervention, slot)
            }
            (Self::Last(outcome), ..) => nuisance.study.outcomes[outcome].last[slot],
            (Self::LaterEvent, Some(later), Some(risk)) => risk.at(intervention, slot) * later.shares[steps],
            (Self::LaterEvent, ..) => unreachable!("only a study with follow-up has such a series"),
        }
    }

    /// What became of it. Past the end of its follow-up, the expected risk of the remaining steps stands in.
    pub fn realised(self, nuisance: &Nuisance, slot: usize, steps: usize) -> f32 {
        let expected = |steps| self.expected(nuisance, OBSERVED, slot, steps);
        match (self, &nuisance.study.later_events) {
            (Self::LaterEvent, Some(later)) if later.delays[slot] < steps as f32 => 1.0,
            (Self::LaterEvent, Some(later)) => {
                let known = later.known_rows.saturating_sub(nuisance.study.window.slots[slot].index as usize);
                expected(steps) - expected(known.min(steps))
            }
            (Self::Last(outcome), _) => {
                let Measured { parting, last, .. } = &nuisance.study.outcomes[outcome];
                if parting[slot].is_nan() { last[slot] } else { parting[slot] }
            }
            _ => expected(steps),
        }
    }
}

impl Series {
    /// The expected value in a slot before its events, given `survivor`, the expected value if it has none.
    #[inline]
    pub fn mix(&self, nuisance: &Nuisance, intervention: usize, slot: usize, steps: usize, survivor: f32) -> f32 {
        let Some(ends) = self.ends else { return survivor };
        let chances = nuisance.event_chances(intervention, slot);
        let gain = |end: usize| chances[end] * (ends[end].expected(nuisance, intervention, slot, steps) - survivor);
        survivor + gain(0) + gain(1)
    }

    /// The value of a unit that leaves in this slot; none if it does not.
    #[inline]
    pub fn end(&self, nuisance: &Nuisance, slot: usize, steps: usize) -> Option<f32> {
        match (nuisance.study.window.slots[slot].fate, self.ends?) {
            (Fate::Event, [end, _]) | (Fate::Competing, [_, end]) => Some(end.realised(nuisance, slot, steps)),
            _ => None,
        }
    }

    /// The expected value right after a slot, for a unit that has no event in it.
    #[inline]
    pub fn last_expectation(&self, nuisance: &Nuisance, intervention: usize, slot: usize) -> f32 {
        match self.survivor {
            Survivor::Fixed(value) => value,
            Survivor::Outcome(outcome) => nuisance.outcomes[outcome].mean.at(intervention, slot),
        }
    }
}
