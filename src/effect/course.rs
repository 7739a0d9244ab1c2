//! What each plan would give at each row.

use std::sync::Arc;

use itertools::Itertools;
use rayon::prelude::*;

use super::history::History;
use super::window::{Slot, Window};
use crate::error::{Error, Result};
use crate::plan::{Action, Plan};

/// Every model is evaluated under every intervention, so their number is bounded.
const MOST_INTERVENTIONS: usize = 256;

/// What a plan does in one step: it sets some treatments, and the others keep their observed values.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Intervention {
    /// The treatments that are set, as bits.
    pub set: u64,
    /// Those of them that are given.
    pub given: u64,
}

/// The index of the intervention that sets nothing.
pub const OBSERVED: usize = 0;

impl Intervention {
    #[inline]
    pub fn apply(self, observed: u64) -> u64 {
        observed & !self.set | self.given
    }
}

/// A plan's interventions, as indices into the list of all.
pub struct Course {
    /// By offset: one index, or one for each slot if a rule decides.
    steps: Vec<Arc<[u8]>>,
}

impl Course {
    /// Evaluates a plan on every slot, and adds its interventions to `known`.
    pub fn new(
        plan: &Plan,
        treatments: usize,
        window: &Window,
        history: &History,
        known: &mut Vec<Intervention>,
    ) -> Result<Self> {
        let actions = |offset| (0..treatments).map(|treatment| plan.action(treatment, offset)).collect_vec();
        let mut steps: Vec<Arc<[u8]>> = vec![];
        for offset in 0..window.horizon {
            if offset > 0 && actions(offset) == actions(offset - 1) {
                steps.push(steps[offset - 1].clone());
                continue;
            }
            let decide = |slot: &Slot| {
                let mut intervention = Intervention::default();
                for treatment in 0..treatments {
                    let given = plan.decide(treatment, offset, &|reading| history.value(reading, slot.place()));
                    intervention.set |= u64::from(given.is_some()) << treatment;
                    intervention.given |= u64::from(given == Some(true)) << treatment;
                }
                intervention
            };
            let has_rule = actions(offset).iter().any(|action| matches!(action, Action::If(_) | Action::StartIf(_)));
            let decided: Vec<_> =
                window.slots[..if has_rule { window.slots.len() } else { 1 }].par_iter().map(decide).collect();
            let index = |intervention: Intervention| {
                let index = known.iter().position(|own| *own == intervention).unwrap_or(known.len());
                known.extend((index == known.len()).then_some(intervention));
                u8::try_from(index).map_err(|_| {
                    Error::usage(format!("the plans combine treatments in over {MOST_INTERVENTIONS} ways; use fewer"))
                })
            };
            steps.push(decided.into_iter().map(index).try_collect()?);
        }
        Ok(Self { steps })
    }

    /// The index of the intervention in a slot that lies `offset` rows after its origin.
    #[inline]
    pub fn at(&self, offset: usize, slot: usize) -> usize {
        let step = &self.steps[offset];
        usize::from(*step.get(slot).unwrap_or(&step[0]))
    }
}
