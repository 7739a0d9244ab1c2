//! A conversion from end to end.

use std::cmp::Reverse;
use std::path::Path;
use std::sync::OnceLock;

use rayon::prelude::*;

use super::account::{Account, Wording};
use super::assemble::Assembly;
use super::cohort::{HospitalStay, StayWindows};
use super::dictionary::Role;
use super::engine::{Engine, Totals};
use super::extract::Extractor;
use super::recipe::Recipe;
use super::sources::{Format, RawData, RawPart, scan_shard};
use super::{CohortFilter, ConvertSettings, Converted};
use crate::error::{Error, Result};
use crate::io::MAX_CELLS;
use crate::message::{message, setting};
use crate::progress::Progress;

pub(crate) fn make_panel(
    format: Format,
    path: &Path,
    settings: &ConvertSettings,
    wording: &dyn Wording,
    progress: &dyn Progress,
) -> Result<Converted> {
    settings.check()?;
    let mut account = Account { wording, progress, cohort: Vec::new(), warnings: Vec::new() };
    let RawData { name, stays, recipe, parts, has_lost_stays } = format.open(path, settings, &mut account)?;
    let windows = StayWindows::new(&stays, settings, &mut account)?;
    check_size(&windows, &recipe)?;

    let engine = Engine::new(&recipe, &windows);
    scan(parts, &engine, progress)?;
    let totals = engine.finish();
    progress.check()?;

    let recorded: Vec<Vec<bool>> = (0..recipe.concepts.len())
        .map(|concept| windows.stays.iter().map(|stay| is_recorded(concept, stay, &recipe, &totals)).collect())
        .collect();
    let mut kept: Vec<usize> = (0..windows.stays.len()).collect();
    let mut keep = |filter, later_facts, passes: &dyn Fn(usize) -> bool| {
        kept.retain(|&stay| passes(stay));
        account.record(filter, kept.len(), later_facts)
    };
    if has_lost_stays && totals.has_stay_rows.contains(&false) {
        keep(CohortFilter::HasRows, false, &|stay| totals.has_stay_rows[stay])?;
    }
    for (concept, recorded) in recipe.concepts.iter().zip(&recorded) {
        if concept.role == Role::Treatment && recorded.contains(&true) && recorded.contains(&false) {
            keep(CohortFilter::Recorded(concept.name.clone()), false, &|stay| recorded[stay])?;
        }
    }
    let on = |name: &str| &totals.grid.cells[recipe.position(name).expect("the recipe has all that is named")].on;
    for name in &settings.cohort.before_zero {
        let on = on(name);
        keep(CohortFilter::BeforeZero(name.clone()), false, &|stay| on[windows.of_stay(stay).start])?;
    }
    for name in &settings.cohort.ever {
        let on = on(name);
        keep(CohortFilter::Ever(name.clone()), true, &|stay| on[windows.of_stay(stay)].contains(&true))?;
    }
    Assembly { recipe: &recipe, stays: &stays, windows: &windows, kept, recorded, settings }
        .finish(name, totals, account)
}

/// Refuses a panel that no command could read, before any large table is scanned.
fn check_size(windows: &StayWindows, recipe: &Recipe) -> Result<()> {
    let columns = 10 + recipe.concepts.iter().map(|concept| concept.summaries.len().max(1)).sum::<usize>();
    let rows = windows.row_count();
    if rows.saturating_mul(columns) <= MAX_CELLS {
        return Ok(());
    }
    let size = message!("the panel would have {rows} rows and about {columns} columns, past the limit of {MAX_CELLS}");
    let ways_out = message!(setting("step"), ", ", setting("max_steps"), ", ", setting("exclude"));
    Err(Error::data(message!(size, " cells; use a longer ", ways_out, " or a smaller cohort")))
}

/// Scans the tables side by side, the largest first. The first fault stops them all.
fn scan(mut parts: Vec<RawPart>, engine: &Engine, progress: &dyn Progress) -> Result<()> {
    // A table that lacks a column is refused before any is read.
    for part in &parts {
        part.name.as_ref().map(|name| Extractor::for_table(engine, name, &mut part.rows.clone())).transpose()?;
    }
    progress.start("Reading the tables", parts.iter().map(|part| part.rows.size).sum());
    parts.sort_by_key(|part| Reverse(part.rows.size));
    let failure = OnceLock::new();
    let advance = |work| if failure.get().is_some() { Err(Error::Cancelled) } else { progress.step(work) };
    let scan_part = |RawPart { name, mut rows }| match name {
        Some(name) => Extractor::for_table(engine, &name, &mut rows)?.scan(&rows, &advance),
        None => scan_shard(rows, engine, &advance),
    };
    parts.into_iter().par_bridge().try_for_each(|part| scan_part(part).map_err(|error| failure.set(error)).ok());
    failure.into_inner().map_or(Ok(()), Err)
}

/// Whether the stay's records could show the concept. If not, finding nothing does not mean that nothing was given.
fn is_recorded(concept: usize, stay: &HospitalStay, recipe: &Recipe, totals: &Totals) -> bool {
    recipe.rules.iter().filter(|rule| rule.concept == concept && stay.has_system(recipe.system(rule))).any(|rule| {
        let Some(keys) = totals.coverage.get(&rule.source.table) else { return false };
        !recipe.tables[&rule.source.table].covers_every_stay || stay.keys().any(|key| keys.contains(&key))
    })
}
