//! The origins, and the rows from them to the horizon.

use itertools::Itertools;

use super::FlowStep;
use super::history::{History, Place};
use super::settings::EffectOrigin;
use crate::error::{Error, Result};
use crate::panel::{Encoded, Ending, Units};
use crate::plan::Rule;
use crate::stats::mean;

/// What follows a row's treatment.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    /// The unit has another row.
    Continues,
    /// It had no event, and is not seen again.
    Censored,
    /// Whether it had an event is not known.
    Lost,
    Event,
    Competing,
}

impl Fate {
    pub fn is_event(self) -> bool {
        matches!(self, Self::Event | Self::Competing)
    }

    pub fn is_event_free(self) -> bool {
        matches!(self, Self::Continues | Self::Censored)
    }
}

/// A row of the panel that some origin's plans cover.
#[derive(Debug, Clone, Copy)]
pub struct Slot {
    pub row: u32,
    pub unit: u32,
    /// The row's place in its unit, from 0.
    pub index: u32,
    /// Rows since the origin; where origins are pooled, `index`.
    pub offset: u32,
    /// The row's treatments, as bits.
    pub given: u64,
    /// The treatments of the row before.
    pub before: u64,
    pub fate: Fate,
}

impl Slot {
    pub fn place(&self) -> Place {
        Place { row: self.row as usize, first: (self.row - self.index) as usize }
    }

    pub fn is_given(&self, treatment: usize) -> bool {
        self.given >> treatment & 1 == 1
    }

    /// In the row before.
    pub fn was_given(&self, treatment: usize) -> bool {
        self.before >> treatment & 1 == 1
    }
}

/// The rows of the analysis, ordered by fold, patient, unit and time. The row `t` steps after the origin in slot `s`
/// is in slot `s + t`.
pub struct Window {
    pub slots: Vec<Slot>,
    /// Each slot's fold.
    pub folds: Vec<u8>,
    pub fold_count: usize,
    /// Each slot's patient.
    pub patients: Vec<u32>,
    /// The slots at which plans begin, ascending.
    pub origins: Vec<u32>,
    pub horizon: usize,
    /// The most rows in a unit. Nobody is seen after that many, whatever their state.
    pub longest: usize,
}

/// Each unit's origins, as indices into its rows.
pub struct Origins {
    by_unit: Vec<Vec<u32>>,
    pub flow: Vec<FlowStep>,
    pooled: bool,
}

impl Origins {
    /// With no `start`, each unit begins at its first eligible row.
    pub fn select(
        units: &Units,
        start: Option<EffectOrigin>,
        eligible: Option<&Rule>,
        history: &History,
    ) -> Result<Self> {
        let candidates = |unit: usize| match start {
            Some(EffectOrigin::First) => vec![0],
            Some(EffectOrigin::Row(row)) => (row < units.rows(unit).len()).then_some(row as u32).into_iter().collect(),
            None if eligible.is_none() => vec![0],
            None | Some(EffectOrigin::All) => (0..units.rows(unit).len() as u32).collect(),
        };
        let by_unit = (0..units.count()).map(candidates).collect();
        let flow = vec![FlowStep { criterion: "in the panel".into(), units: units.count() }];
        let mut origins = Self { by_unit, flow, pooled: start == Some(EffectOrigin::All) };
        if let Some(EffectOrigin::Row(row @ 1..)) = start {
            origins.count(format!("still there at row {row}"))?;
        }
        for (number, condition) in eligible.map_or(&[][..], Rule::conditions).iter().enumerate() {
            for (rows, &first) in origins.by_unit.iter_mut().zip(&units.starts) {
                rows.retain(|&index| {
                    history.truth(condition, Place { row: first + index as usize, first }) == Some(true)
                });
            }
            origins.count(if number == 0 {
                format!("with {condition}")
            } else {
                format!("and, in the same row, {condition}")
            })?;
        }
        if !origins.pooled {
            origins.by_unit.iter_mut().for_each(|rows| rows.truncate(1));
        }
        Ok(origins)
    }

    fn count(&mut self, criterion: String) -> Result<()> {
        let units = self.by_unit.iter().filter(|rows| !rows.is_empty()).count();
        self.flow.push(FlowStep { criterion, units });
        if units > 0 {
            return Ok(());
        }
        let flow = self.flow.iter().map(|step| format!("{} {}", step.units, step.criterion)).join("; ");
        Err(Error::data(format!("no unit has an origin ({flow}). Loosen `--eligible` or choose an earlier `--origin`")))
    }

    /// The most rows that any unit has from its first origin on.
    pub fn reach(&self, units: &Units) -> usize {
        let reach = |(unit, rows): (usize, &Vec<u32>)| rows.first().map(|&row| units.rows(unit).len() - row as usize);
        self.by_unit.iter().enumerate().filter_map(reach).max().unwrap_or(0)
    }

    /// The first step after which anyone has a measurement of an outcome.
    pub fn first_measured_step(&self, encoded: &Encoded, outcome: usize) -> Option<usize> {
        let first = |(unit, origins): (usize, &Vec<u32>)| {
            let mut rows = encoded.units.rows(unit).skip(*origins.first()? as usize);
            rows.position(|row| !encoded.next_outcomes[(row, outcome)].is_nan())
        };
        self.by_unit.iter().enumerate().filter_map(first).min().map(|offset| offset + 1)
    }

    /// Stops pooling where the panel's own end, which no patient's state affects, would hide the outcome. `needed`
    /// rows from an origin on are needed to see it.
    pub fn drop_late(&mut self, units: &Units, needed: usize) -> Result<()> {
        if !self.pooled {
            return Ok(());
        }
        let latest = longest(units).saturating_sub(needed) as u32;
        let loses_units = self.by_unit.iter().any(|rows| rows.first().is_some_and(|&first| first > latest));
        self.by_unit.iter_mut().for_each(|rows| rows.retain(|&row| row <= latest));
        if loses_units { self.count(format!("by row {latest}, so that the panel can follow them")) } else { Ok(()) }
    }

    /// The rows that the plans cover.
    pub fn window(&self, encoded: &Encoded, earlier: &[u64], horizon: usize, folds: usize, seed: u64) -> Window {
        let units = &encoded.units;
        let longest = longest(units);
        let order = (0..units.count()).map(|unit| (units.fold(unit, folds, seed), units.patient[unit], unit)).sorted();
        let bits =
            |row: usize| encoded.treatments.row(row).iter().rev().fold(0, |bits, &a| bits << 1 | u64::from(a == 1.0));
        let (slots, origins) = (vec![], vec![]);
        let mut window =
            Window { slots, folds: vec![], fold_count: folds, patients: vec![], origins, horizon, longest };
        for (fold, patient, unit) in order {
            let (rows, mut covered) = (units.rows(unit), 0);
            let ending = match units.endings[unit] {
                Ending::Censored => Fate::Censored,
                Ending::Unknown => Fate::Lost,
                Ending::Event => Fate::Event,
                Ending::Competing => Fate::Competing,
            };
            for origin in self.by_unit[unit].iter().map(|&origin| origin as usize) {
                window.origins.push((window.slots.len() + origin - covered.max(origin)) as u32);
                let end = rows.len().min(origin + horizon);
                for index in covered.max(origin)..end {
                    let row = rows.start + index;
                    window.slots.push(Slot {
                        row: row as u32,
                        unit: unit as u32,
                        index: index as u32,
                        offset: if self.pooled { index } else { index - origin } as u32,
                        given: bits(row),
                        before: if index == 0 { earlier[unit] } else { bits(row - 1) },
                        fate: if row + 1 == rows.end { ending } else { Fate::Continues },
                    });
                }
                covered = end;
            }
            window.folds.resize(window.slots.len(), fold as u8);
            window.patients.resize(window.slots.len(), patient);
        }
        window
    }
}

fn longest(units: &Units) -> usize {
    units.spans().map(|rows| rows.len()).max().unwrap_or(0)
}

impl Window {
    /// The slots that pass a test, ascending.
    pub fn select(&self, keep: impl Fn(usize, &Slot) -> bool) -> Vec<u32> {
        (0..self.slots.len()).filter(|&slot| keep(slot, &self.slots[slot])).map(|slot| slot as u32).collect()
    }

    /// For each offset up to the horizon, the positions in `origins` of those that have a row there.
    pub fn at_risk(&self, origins: &[u32]) -> Vec<Vec<u32>> {
        let mut at_risk = vec![(0..origins.len() as u32).collect_vec()];
        for offset in 0..self.horizon - 1 {
            let continues = |&at: &u32| self.slots[origins[at as usize] as usize + offset].fate == Fate::Continues;
            at_risk.push(at_risk[offset].iter().copied().filter(continues).collect());
        }
        at_risk
    }

    /// Whether the panel ends here for everyone.
    pub fn is_final(&self, slot: &Slot) -> bool {
        slot.index as usize + 1 == self.longest
    }
}

/// Whether an outcome is recorded before units leave in some way: it stands in their last row, as it does in others.
/// If leaving itself blanks it, it cannot explain who leaves.
pub fn comes_first(encoded: &Encoded, window: &Window, outcome: usize, leaves: &dyn Fn(&Slot) -> bool) -> bool {
    /// Leavers must have an outcome at least this often, relative to the others, for it to come before their leaving.
    const LEAST_RECORDED: f64 = 0.9;

    let share = |among: &dyn Fn(&Slot) -> bool| {
        let is_recorded = |slot: &Slot| f64::from(!encoded.next_outcomes[(slot.row as usize, outcome)].is_nan());
        mean(&window.slots.iter().filter(|slot| among(slot)).map(is_recorded).collect_vec())
    };
    !encoded.outcome_in_next_row && share(leaves) >= (LEAST_RECORDED * share(&|slot| !leaves(slot))).max(1e-9)
}
