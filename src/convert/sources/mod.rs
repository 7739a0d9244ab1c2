//! The adapters: each finds a source's stays and opens its tables for the engine.

mod events;
mod meds;
mod meds_events;
mod mimic;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, StringArray};
use chrono::DateTime;

use super::ConvertSettings;
use super::cell::Cell;
use super::cohort::{Stay, Stays, Untimed};
use super::dictionary::Dictionary;
use super::engine::Feed;
use super::extract::{Coverage, Extractor, Layout, end_of_day};
use super::recipe::Recipe;
use super::scan::{Advance, RawTable};
use crate::error::{Error, Result};
use crate::io::{read_config, visible_files};
use crate::progress::Progress;

/// MIMIC hides the ages above this.
const OLDEST_KNOWN_AGE: f64 = 89.0;
const TOP_CODED_AGE: f64 = 91.0;

/// The kinds of raw data.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    /// A folder of MIMIC-III or MIMIC-IV tables.
    Mimic,
    /// A folder in the Medical Event Data Standard.
    Meds,
    /// Any long tables, described by a mapping file.
    Events,
}

pub(super) type Opened = (Box<dyn Source>, Stays, Recipe);

impl Format {
    pub(super) fn open(self, path: &Path, settings: &ConvertSettings, progress: &dyn Progress) -> Result<Opened> {
        match self {
            Self::Mimic => mimic::open(path, settings, progress),
            Self::Meds => meds::open(path, settings, progress),
            Self::Events => events::open(path, settings),
        }
    }
}

pub(super) trait Source {
    /// What it is, in words.
    fn name(&self) -> String;

    /// Opens every table that the recipe needs, so that one that is missing or lacks a column is refused at once.
    fn jobs<'r>(&self, recipe: &'r Recipe, settings: &ConvertSettings, progress: &dyn Progress) -> Result<Jobs<'r>>;

    /// Whether the archive is known to have lost all the rows of some stays.
    fn has_lost_stays(&self) -> bool {
        false
    }
}

pub(super) type Jobs<'r> = Vec<Box<dyn Job + 'r>>;

/// The scan of one table or shard.
pub(super) trait Job: Send {
    fn size(&self) -> u64;
    fn run(&mut self, feed: &mut Feed, advance: &Advance) -> Result<()>;
    /// What it saw of each table.
    fn into_coverage(self: Box<Self>) -> Vec<(String, Coverage)>;
}

/// A table whose rows are as the dictionary describes them.
struct TableJob<'r> {
    table: RawTable,
    extractor: Extractor<'r>,
}

impl<'r> TableJob<'r> {
    fn new(recipe: &'r Recipe, name: &'r str, mut table: RawTable) -> Result<Self> {
        let layout = Layout::new(&recipe.tables[name], &mut table)?;
        Ok(Self { extractor: Extractor::new(recipe, name, layout, &mut table)?, table })
    }
}

impl Job for TableJob<'_> {
    fn size(&self) -> u64 {
        self.table.size
    }

    fn run(&mut self, feed: &mut Feed, advance: &Advance) -> Result<()> {
        self.table.scan(advance, &mut |row| self.extractor.take(row, feed))
    }

    fn into_coverage(self: Box<Self>) -> Vec<(String, Coverage)> {
        vec![(self.extractor.name.to_owned(), self.extractor.coverage)]
    }
}

fn with_overrides(dictionary: Dictionary, settings: &ConvertSettings) -> Result<Dictionary> {
    match &settings.concepts {
        Some(path) => read_config(path, dictionary),
        None => Ok(dictionary),
    }
}

/// The files under a folder, in order, without hidden ones.
fn files_under(folder: &Path, depth: usize) -> Result<Vec<PathBuf>> {
    if !std::fs::metadata(folder).map_err(Error::io(folder))?.is_dir() {
        return Err(Error::data(format!(
            "{}: this is not a folder; unpack the download and name its folder",
            folder.display()
        )));
    }
    visible_files(folder, depth)
}

/// Whole years. It works on dates, because MIMIC-III's 300-year spans overflow nanoseconds.
fn age_at(birth: i64, time: i64) -> Option<f64> {
    let date = |seconds| DateTime::from_timestamp(seconds, 0).map(|at| at.date_naive());
    date(time)?.years_since(date(birth)?).map(f64::from)
}

fn top_coded(age: f64) -> f64 {
    if age > OLDEST_KNOWN_AGE { TOP_CODED_AGE } else { age }
}

/// A death of which only the date is known: when the stay ends, if that is on this date, or else at the end of the day.
fn death_on_date(date: i64, stay_end: i64) -> i64 {
    if end_of_day(date) == end_of_day(stay_end) { stay_end } else { end_of_day(date) }
}

fn text_of(cell: Cell) -> Option<String> {
    (cell != Cell::Empty).then(|| cell.to_string())
}

/// The stays of a source whose ids are whole numbers and whose statics are words, one per stay.
fn numbered_stays(stays: Vec<Stay>, untimed: Vec<Untimed>, statics: Vec<(&str, Vec<Option<String>>)>) -> Stays {
    let ids = |id: fn(&Stay) -> i64| Arc::new(Int64Array::from_iter_values(stays.iter().map(id))) as ArrayRef;
    let column = |(name, words): (&str, _)| (name.to_owned(), Arc::new(StringArray::from(words)) as ArrayRef);
    Stays {
        stay_ids: ids(|stay| stay.id),
        patient_ids: ids(|stay| stay.patient),
        statics: statics.into_iter().map(column).collect(),
        has_deaths: true,
        stays,
        untimed,
    }
}
