//! Joining events to stays and steps, a bounded chunk at a time.

use std::sync::{Mutex, MutexGuard, PoisonError};

use rustc_hash::FxHashMap;

use super::cohort::Timeline;
use super::event::{Event, Link};
use super::grid::Grid;
use super::recipe::Recipe;
use super::tally::Tally;
use crate::error::Result;

/// Enough that threads seldom meet at the lock, and few enough to stay in the cache.
const CHUNK_EVENTS: usize = 1 << 12;

/// Shared by the threads that scan tables.
pub(super) struct Engine<'a> {
    recipe: &'a Recipe,
    timeline: &'a Timeline,
    /// The stays that each id names.
    stays: FxHashMap<(Link, i64), Vec<usize>>,
    totals: Mutex<Totals<'a>>,
}

pub(super) struct Totals<'a> {
    pub grid: Grid<'a>,
    pub tallies: Vec<Tally>,
    /// Whether anything was recorded under each stay's own id.
    pub has_own_rows: Vec<bool>,
}

impl<'a> Engine<'a> {
    pub fn new(recipe: &'a Recipe, timeline: &'a Timeline) -> Self {
        let mut stays = FxHashMap::<_, Vec<_>>::default();
        for (index, stay) in timeline.stays.iter().enumerate() {
            for id in Link::ALL.into_iter().filter_map(|link| Some((link, stay.key(link)?))) {
                stays.entry(id).or_default().push(index);
            }
        }
        let totals = Totals {
            grid: Grid::new(recipe, timeline),
            tallies: vec![Tally::default(); recipe.concepts.len()],
            has_own_rows: vec![false; timeline.stays.len()],
        };
        Self { recipe, timeline, stays, totals: Mutex::new(totals) }
    }

    /// Runs `fill`, and adds in the events that it pushes.
    pub fn feed(&self, fill: &mut dyn FnMut(&mut Feed) -> Result<()>) -> Result<()> {
        let tallies = vec![Tally::default(); self.recipe.concepts.len()];
        let mut feed = Feed { engine: self, chunks: Default::default(), tallies };
        fill(&mut feed)?;
        Link::ALL.into_iter().for_each(|link| feed.flush(link));
        self.totals().tallies.iter_mut().zip(feed.tallies).for_each(|(total, tally)| total.add(tally));
        Ok(())
    }

    pub fn finish(self) -> Totals<'a> {
        let mut totals = self.totals.into_inner().unwrap_or_else(PoisonError::into_inner);
        totals.grid.finish();
        totals
    }

    fn totals(&self) -> MutexGuard<'_, Totals<'a>> {
        self.totals.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Adds each event to each stay that it touches.
    fn place(&self, link: Link, events: &[Event], tallies: &mut [Tally]) {
        let timeline = self.timeline;
        let mut totals = self.totals();
        for event in events {
            let mut is_kept = false;
            for &stay in self.stays.get(&(link, event.key)).into_iter().flatten() {
                if event.time <= timeline.stays[stay].end && event.end >= timeline.looks_back_to(stay) {
                    is_kept |= totals.grid.add(event, stay, timeline.window_at(stay, event.time));
                    totals.has_own_rows[stay] |= link == Link::Stay;
                }
            }
            tallies[self.recipe.rules[usize::from(event.rule)].concept].kept += u64::from(is_kept);
        }
    }
}

/// One thread's way into the engine.
pub(super) struct Feed<'e, 'a> {
    engine: &'e Engine<'a>,
    chunks: [Vec<Event>; 3],
    tallies: Vec<Tally>,
}

impl Feed<'_, '_> {
    pub fn tally(&mut self, concept: usize) -> &mut Tally {
        &mut self.tallies[concept]
    }

    #[inline]
    pub fn push(&mut self, link: Link, event: Event) {
        self.chunks[link as usize].push(event);
        if self.chunks[link as usize].len() >= CHUNK_EVENTS {
            self.flush(link);
        }
    }

    fn flush(&mut self, link: Link) {
        let chunk = &mut self.chunks[link as usize];
        self.engine.place(link, chunk, &mut self.tallies);
        chunk.clear();
    }
}
