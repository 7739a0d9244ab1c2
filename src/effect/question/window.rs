//! The rows from the origins to the horizon.

use itertools::Itertools;

use super::origins::Origins;
use crate::decisions::{Decision, Fate, RiskSets};
use crate::panel::Encoded;

/// A row of the panel that some origin's plans cover.
#[derive(Debug, Clone, Copy)]
pub struct Slot {
    pub row: u32,
    pub patient: u32,
    /// Rows since the origin; where origins are pooled, since the unit's first.
    pub offset: u16,
    pub fold: u8,
    pub fate: Fate,
}

/// The rows of the analysis, ordered by fold, patient, unit and time. The row `t` steps after the origin in slot `s`
/// is in slot `s + t`.
pub struct Window<'a> {
    pub data: &'a Encoded,
    pub risk_sets: RiskSets<'a>,
    pub slots: Vec<Slot>,
    /// The slots at which plans begin, ascending.
    pub origins: Vec<u32>,
    /// By unit, the step from which its slots' offsets count.
    pub first_steps: Vec<u32>,
    pub horizon: usize,
    pub folds: usize,
}

impl<'a> Window<'a> {
    pub fn new(
        data: &'a Encoded,
        chosen: &Origins,
        horizon: usize,
        events_are_drop_out: bool,
        folds: usize,
        seed: u64,
    ) -> Self {
        let units = &data.units;
        let first_step = |steps: &Vec<u32>| if chosen.is_pooled { 0 } else { steps.first().copied().unwrap_or(0) };
        let first_steps = chosen.by_unit.iter().map(first_step).collect_vec();
        let order =
            (0..units.count()).map(|unit| (units.fold(unit, folds, seed) as u8, units.patient[unit], unit)).sorted();
        let (mut slots, mut origins) = (vec![], vec![]);
        for (fold, patient, unit) in order {
            let (rows, mut covered) = (units.rows(unit), 0);
            for origin in chosen.by_unit[unit].iter().map(|&origin| origin as usize) {
                origins.push((slots.len() + origin - covered.max(origin)) as u32);
                let end = rows.len().min(origin + horizon);
                slots.extend((covered.max(origin)..end).map(|step| {
                    let (row, offset) = (rows.start + step, (step - first_steps[unit] as usize) as u16);
                    Slot { row: row as u32, patient, offset, fold, fate: Fate::of(data, row) }
                }));
                covered = end;
            }
        }
        slots.shrink_to_fit();
        let risk_sets = RiskSets::new(data, data.longest() - 1, events_are_drop_out);
        Self { data, risk_sets, slots, origins, first_steps, horizon, folds }
    }

    /// A slot's row of the panel.
    #[inline]
    pub fn row(&self, slot: usize) -> usize {
        self.slots[slot].row as usize
    }

    /// That row's step within its unit.
    pub fn step(&self, slot: usize) -> usize {
        self.data.steps[self.row(slot)] as usize
    }

    /// The treatments that were given in a slot.
    #[inline]
    pub fn treatments(&self, slot: usize) -> &'a [f32] {
        self.data.treatments.row(self.row(slot))
    }

    /// Those of the step before.
    #[inline]
    pub fn last_treatments(&self, slot: usize) -> &'a [f32] {
        self.data.last_treatments(self.row(slot))
    }

    /// What was decided in a slot; NaN if the question did not arise.
    #[inline]
    pub fn answer(&self, decision: Decision, slot: usize) -> f32 {
        self.risk_sets.answer(decision, self.row(slot))
    }

    /// The slots that pass a test, ascending.
    pub fn select(&self, keep: impl Fn(usize) -> bool) -> Vec<u32> {
        (0..self.slots.len()).filter(|&slot| keep(slot)).map(|slot| slot as u32).collect()
    }

    /// For each offset up to the horizon, the positions in `origins` of those that have a row there.
    pub fn still_observed(&self, origins: &[u32]) -> Vec<Vec<u32>> {
        let mut observed = vec![(0..origins.len() as u32).collect_vec()];
        for offset in 0..self.horizon - 1 {
            let continues = |&at: &u32| self.slots[origins[at as usize] as usize + offset].fate == Fate::Continues;
            observed.push(observed[offset].iter().copied().filter(continues).collect());
        }
        observed
    }
}
