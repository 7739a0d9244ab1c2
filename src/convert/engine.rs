//! Joining events to stays and steps. The threads that scan tables share it.

use std::sync::{Mutex, MutexGuard, PoisonError};

use itertools::izip;
use rustc_hash::{FxHashMap, FxHashSet};

use super::ConceptCounts;
use super::cohort::StayWindows;
use super::counts::{DropReason, Histogram};
use super::dictionary::ConceptKind;
use super::event::{Event, RowKey};
use super::grid::Grid;
use super::recipe::Recipe;

/// What one rule made of one row.
pub(super) struct Extracted {
    pub concept: usize,
    pub key: Option<RowKey>,
    pub event: Result<Event, DropReason>,
    /// Whether an interval would lack its end.
    pub is_open: bool,
}

pub(super) struct Engine<'a> {
    pub recipe: &'a Recipe,
    windows: &'a StayWindows,
    /// The stays that each key names.
    stays: FxHashMap<RowKey, Vec<usize>>,
    totals: Mutex<Totals<'a>>,
}

pub(super) struct Totals<'a> {
    pub grid: Grid<'a>,
    pub counts: Vec<ConceptCounts>,
    /// Each concept's valid measurements.
    histograms: Vec<Histogram>,
    /// Whether anything was recorded under each stay's own id.
    pub has_stay_rows: Vec<bool>,
    /// The tables that have any row, wanted or not, and the keys seen in those that cover every stay.
    pub coverage: FxHashMap<String, FxHashSet<RowKey>>,
}

impl<'a> Engine<'a> {
    pub fn new(recipe: &'a Recipe, windows: &'a StayWindows) -> Self {
        let mut stays = FxHashMap::<_, Vec<_>>::default();
        for (index, stay) in windows.stays.iter().enumerate() {
            stay.keys().for_each(|key| stays.entry(key).or_default().push(index));
        }
        let totals = Totals {
            grid: Grid::new(recipe, windows),
            counts: vec![ConceptCounts::default(); recipe.concepts.len()],
            histograms: vec![Histogram::default(); recipe.concepts.len()],
            has_stay_rows: vec![false; windows.stays.len()],
            coverage: FxHashMap::default(),
        };
        Self { recipe, windows, stays, totals: Mutex::new(totals) }
    }

    pub fn totals(&self) -> MutexGuard<'_, Totals<'a>> {
        self.totals.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Counts the rows, and adds each event to each stay that it touches.
    pub fn add(&self, rows: impl Iterator<Item = Extracted>) {
        let (windows, totals) = (self.windows, &mut *self.totals());
        for Extracted { concept, key, event, is_open } in rows {
            let counts = &mut totals.counts[concept];
            let Ok(event) = event.map_err(|reason| counts.dropped.count(reason)) else { continue };
            if self.recipe.concepts[concept].kind == ConceptKind::Value {
                totals.histograms[concept].add(event.value);
            }
            let mut is_kept = false;
            for &stay in key.and_then(|key| self.stays.get(&key)).into_iter().flatten() {
                if event.time <= windows.stays[stay].end && event.end >= windows.looks_back_to(stay) {
                    is_kept |= totals.grid.add(&event, stay, windows.window_at(stay, event.time));
                    totals.has_stay_rows[stay] |= matches!(key, Some(RowKey::Stay(_)));
                }
            }
            counts.valid += 1;
            counts.kept += u64::from(is_kept);
            counts.dropped.outside += u64::from(!is_kept);
            counts.open_ended += u64::from(is_open);
        }
    }

    pub fn finish(self) -> Totals<'a> {
        let mut totals = self.totals.into_inner().unwrap_or_else(PoisonError::into_inner);
        totals.grid.finish();
        for (counts, concept, histogram) in izip!(&mut totals.counts, &self.recipe.concepts, &totals.histograms) {
            (counts.name, counts.unit) = (concept.name.clone(), concept.entry.unit.clone());
            counts.median = histogram.median();
        }
        totals
    }
}
