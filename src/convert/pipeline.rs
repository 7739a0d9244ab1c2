//! A conversion from end to end.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Mutex, OnceLock, PoisonError};

use arrow::array::RecordBatch;

use super::assemble::Assembly;
use super::cohort::{Stay, Timeline};
use super::dictionary::Role;
use super::engine::Engine;
use super::event::Link;
use super::extract::Coverage;
use super::recipe::Recipe;
use super::sources::{Format, Job};
use super::{Conversion, ConvertSettings};
use crate::error::{Error, Result};
use crate::io::MAX_CELLS;
use crate::progress::Progress;

/// A panel and the account of how it was made.
#[derive(Debug, Clone)]
pub struct Converted {
    /// The panel, sorted by stay and time, with its roles in the schema's metadata.
    pub batch: RecordBatch,
    /// What went into it and what was left out.
    pub summary: Conversion,
}

/// Converts the raw tables at `path`: a folder, or for [`Format::Events`] a mapping file.
pub fn convert(format: Format, path: &Path, settings: &ConvertSettings, progress: &dyn Progress) -> Result<Converted> {
    settings.check()?;
    let (source, stays, recipe) = format.open(path, settings, progress)?;
    if settings.follow_up.is_some() && !stays.has_deaths {
        return Err(Error::usage("`follow_up` needs the times of death, which these data do not give"));
    }
    let jobs = source.jobs(&recipe, settings, progress)?;
    let (timeline, mut flow) = Timeline::new(&stays, settings, progress)?;
    check_size(&timeline, &recipe)?;

    let engine = Engine::new(&recipe, &timeline);
    let coverage = run(jobs, &engine, progress)?;
    let totals = engine.finish();

    let recorded: Vec<Vec<bool>> = (0..recipe.concepts.len())
        .map(|concept| timeline.stays.iter().map(|stay| is_recorded(concept, stay, &recipe, &coverage)).collect())
        .collect();
    let mut kept: Vec<usize> = (0..timeline.stays.len()).collect();
    let mut keep = |filter: String, later_facts: bool, passes: &dyn Fn(usize) -> bool| {
        kept.retain(|&stay| passes(stay));
        flow.record(filter, kept.len(), later_facts)
    };
    if source.has_lost_stays() && totals.has_own_rows.contains(&false) {
        keep("has rows in the ICU tables".into(), false, &|stay| totals.has_own_rows[stay])?;
    }
    for (concept, recorded) in recipe.concepts.iter().zip(&recorded) {
        if concept.role == Role::Treatment && recorded.contains(&true) && recorded.contains(&false) {
            keep(format!("has the table that records `{}`", concept.name), false, &|stay| recorded[stay])?;
        }
    }
    let on = |name: &str| &totals.grid.cells[recipe.position(name).expect("the recipe has all that is named")].on;
    for name in &settings.cohort.before_zero {
        let on = on(name);
        keep(format!("has `{name}` before time zero"), false, &|stay| on[timeline.windows(stay).start])?;
    }
    for name in &settings.cohort.ever {
        let on = on(name);
        keep(format!("has `{name}` at some time"), true, &|stay| on[timeline.windows(stay)].contains(&true))?;
    }
    let assembly = Assembly { recipe: &recipe, stays: &stays, timeline: &timeline, kept, recorded, settings, progress };
    assembly.finish(source.name(), totals, flow)
}

/// Refuses a panel that no command could read, before any large table is scanned.
fn check_size(timeline: &Timeline, recipe: &Recipe) -> Result<()> {
    let columns = 10 + recipe.concepts.iter().map(|concept| concept.summaries.len().max(1)).sum::<usize>();
    let rows = timeline.row_count();
    if rows.saturating_mul(columns) <= MAX_CELLS {
        return Ok(());
    }
    Err(Error::data(format!(
        "the panel would have {rows} rows and about {columns} columns, past the limit of {MAX_CELLS} cells; use a \
         longer --step, --max-steps, --exclude or a smaller cohort"
    )))
}

/// Scans the tables side by side, the largest first. The first fault stops them all.
fn run(
    mut jobs: Vec<Box<dyn Job + '_>>,
    engine: &Engine,
    progress: &dyn Progress,
) -> Result<HashMap<String, Coverage>> {
    progress.start("Reading the tables", jobs.iter().map(|job| job.size()).sum());
    jobs.sort_by_key(|job| job.size());
    let threads = rayon::current_num_threads().min(jobs.len());
    let shared = Mutex::new((jobs, HashMap::<String, Coverage>::new()));
    let lock = || shared.lock().unwrap_or_else(PoisonError::into_inner);
    let failure = OnceLock::new();
    let advance = |steps| {
        progress.advance(steps);
        failure.get().is_none()
    };
    let next_job = || lock().0.pop().filter(|_| failure.get().is_none());
    let work = || {
        while let Some(mut job) = next_job() {
            if let Err(error) = engine.feed(&mut |feed| job.run(feed, &advance)) {
                failure.get_or_init(|| error);
            }
            for (name, seen) in job.into_coverage() {
                let mut shared = lock();
                let total = shared.1.entry(name).or_default();
                total.has_rows |= seen.has_rows;
                total.keys.extend(seen.keys);
            }
        }
    };
    std::thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(work))));
    let coverage = std::mem::take(&mut lock().1);
    failure.into_inner().map_or(Ok(coverage), Err)
}

/// Whether the stay's records could show the concept. If not, finding nothing does not mean that nothing was given.
fn is_recorded(concept: usize, stay: &Stay, recipe: &Recipe, coverage: &HashMap<String, Coverage>) -> bool {
    recipe.rules.iter().filter(|rule| rule.concept == concept && stay.has_system(recipe.system(rule))).any(|rule| {
        let Some(seen) = coverage.get(&rule.source.table) else { return false };
        let has_key = |link| stay.key(link).is_some_and(|key| seen.keys.contains(&(link, key)));
        seen.has_rows && (!recipe.tables[&rule.source.table].covers_every_stay || Link::ALL.into_iter().any(has_key))
    })
}
