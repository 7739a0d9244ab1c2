//! Joining events to stays and steps, a bounded chunk at a time.

use std::sync::{Mutex, MutexGuard, PoisonError};

use polars::prelude::{Column, DataFrame, IntoLazy, JoinArgs, JoinType, MaintainOrderJoin, PolarsResult, col, lit};

use super::cohort::Timeline;
use super::event::{Event, Link};
use super::grid::Grid;
use super::recipe::Recipe;
use super::tally::Tally;
use crate::error::{Error, Result};

const CHUNK_EVENTS: usize = 1 << 16;

/// Shared by the threads that scan tables.
pub(super) struct Engine<'a> {
    recipe: &'a Recipe,
    timeline: &'a Timeline,
    /// For each link: each stay's key and times.
    stays: [DataFrame; 3],
    totals: Mutex<Totals<'a>>,
}

pub(super) struct Totals<'a> {
    pub grid: Grid<'a>,
    pub tallies: Vec<Tally>,
    /// Whether anything was recorded under each stay's own id.
    pub has_own_rows: Vec<bool>,
    failure: Option<String>,
}

impl<'a> Engine<'a> {
    pub fn new(recipe: &'a Recipe, timeline: &'a Timeline) -> Self {
        let frame = |link| {
            let stays = || timeline.stays.iter().enumerate().filter(move |(_, stay)| stay.key(link).is_some());
            let column = |name: &str, of: &dyn Fn(usize) -> i64| {
                Column::new(name.into(), stays().map(|(index, _)| of(index)).collect::<Vec<_>>())
            };
            let columns = vec![
                column("key", &|stay| timeline.stays[stay].key(link).unwrap_or_default()),
                column("stay", &|stay| stay as i64),
                column("from", &|stay| timeline.looks_back_to(stay)),
                column("zero", &|stay| timeline.zero(stay)),
                column("until", &|stay| timeline.stays[stay].end),
            ];
            DataFrame::new_infer_height(columns).expect("the columns have one length")
        };
        let totals = Totals {
            grid: Grid::new(recipe, timeline),
            tallies: vec![Tally::default(); recipe.concepts.len()],
            has_own_rows: vec![false; timeline.stays.len()],
            failure: None,
        };
        Self { recipe, timeline, stays: Link::ALL.map(frame), totals: Mutex::new(totals) }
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

    pub fn finish(self) -> Result<Totals<'a>> {
        let mut totals = self.totals.into_inner().unwrap_or_else(PoisonError::into_inner);
        if let Some(cause) = totals.failure {
            return Err(Error::Failed(format!("joining events to stays failed: {cause}")));
        }
        totals.grid.finish();
        Ok(totals)
    }

    fn totals(&self) -> MutexGuard<'_, Totals<'a>> {
        self.totals.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Each event with each stay that it touches, and the window in which it begins: window `w` holds the
    /// measurements of row `w` and the treatments of row `w - 1`.
    fn join(&self, link: Link, events: &[Event]) -> PolarsResult<DataFrame> {
        let column =
            |name: &str, of: fn(&Event) -> i64| Column::new(name.into(), Vec::from_iter(events.iter().map(of)));
        let columns = vec![
            Column::new("event".into(), Vec::from_iter(0..events.len() as i64)),
            column("key", |event| event.key),
            column("time", |event| event.time),
            column("end", |event| event.end),
        ];
        let in_order = JoinArgs { maintain_order: MaintainOrderJoin::Left, ..JoinArgs::new(JoinType::Inner) };
        // The step is added before dividing, so that all before time zero gives 0 or less however the division rounds.
        let step = || lit(self.timeline.step);
        let window = (col("time") - col("zero") + step()) / step();
        (DataFrame::new_infer_height(columns)?.lazy())
            .join(self.stays[link as usize].clone().lazy(), [col("key")], [col("key")], in_order)
            .filter(col("time").lt_eq(col("until")).and(col("end").gt_eq(col("from"))))
            .select([col("event"), col("stay"), window.alias("window")])
            .collect()
    }

    fn place(&self, link: Link, events: &[Event], tallies: &mut [Tally]) -> PolarsResult<()> {
        let joined = self.join(link, events)?;
        let column = |name| joined.column(name)?.i64().map(|column| column.rechunk().into_owned());
        let (indices, stays, windows) = (column("event")?, column("stay")?, column("window")?);
        let mut is_kept = vec![false; events.len()];
        let mut totals = self.totals();
        for (&index, &stay, &window) in
            itertools::izip!(indices.cont_slice()?, stays.cont_slice()?, windows.cont_slice()?)
        {
            let (index, stay) = (index as usize, stay as usize);
            is_kept[index] |= totals.grid.add(&events[index], stay, window.max(0) as usize);
            totals.has_own_rows[stay] |= link == Link::Stay;
        }
        drop(totals);
        for (event, is_kept) in events.iter().zip(is_kept) {
            tallies[self.recipe.rules[usize::from(event.rule)].concept].kept += u64::from(is_kept);
        }
        Ok(())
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
        // Each join indexes the stays anew, so a chunk must be large beside them.
        if self.chunks[link as usize].len() >= CHUNK_EVENTS.max(4 * self.engine.timeline.stays.len()) {
            self.flush(link);
        }
    }

    fn flush(&mut self, link: Link) {
        let chunk = &mut self.chunks[link as usize];
        if !chunk.is_empty()
            && let Err(cause) = self.engine.place(link, chunk, &mut self.tallies)
        {
            self.engine.totals().failure = Some(cause.to_string());
        }
        chunk.clear();
    }
}
