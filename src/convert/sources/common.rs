//! What every source gives, and the steps that they share.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, StringArray};
use chrono::DateTime;

use crate::convert::ConvertSettings;
use crate::convert::cohort::{HospitalStay, Stays, Untimed};
use crate::convert::dictionary::Dictionary;
use crate::convert::length::end_of_day;
use crate::convert::raw_table::RawTable;
use crate::convert::recipe::Recipe;
use crate::error::{Error, Result};
use crate::io::{Cell, in_file, read_config, visible_files};

/// MIMIC hides the ages above this.
const OLDEST_KNOWN_AGE: f64 = 89.0;
const TOP_CODED_AGE: f64 = 91.0;

/// A source whose stays have been read, and whose tables of events are yet to be scanned.
pub(in crate::convert) struct RawData {
    pub name: &'static str,
    pub stays: Stays,
    pub recipe: Recipe,
    pub parts: Vec<RawPart>,
    /// Whether the archive is known to have lost all the rows of some stays.
    pub has_lost_stays: bool,
}

/// One file of events.
pub(in crate::convert) struct RawPart {
    /// Its table in the dictionary. A MEDS shard has none, as it holds rows of them all.
    pub name: Option<String>,
    pub rows: RawTable,
}

pub(super) fn with_overrides(dictionary: Dictionary, settings: &ConvertSettings) -> Result<Dictionary> {
    match &settings.concepts {
        Some(path) => read_config(path, dictionary),
        None => Ok(dictionary),
    }
}

/// The files under a folder, in order, without hidden ones.
pub(super) fn files_under(folder: &Path, depth: usize) -> Result<Vec<PathBuf>> {
    if !std::fs::metadata(folder).map_err(Error::io(folder))?.is_dir() {
        return Err(Error::data(in_file(folder, "this is not a folder; unpack the download and name its folder")));
    }
    visible_files(folder, depth)
}

/// Whole years. It works on dates, because MIMIC-III's 300-year spans overflow nanoseconds.
pub(super) fn age_at(birth: i64, time: i64) -> Option<f64> {
    let date = |seconds| DateTime::from_timestamp(seconds, 0).map(|at| at.date_naive());
    date(time)?.years_since(date(birth)?).map(f64::from)
}

pub(super) fn top_coded(age: f64) -> f64 {
    if age > OLDEST_KNOWN_AGE { TOP_CODED_AGE } else { age }
}

/// A death of which only the date is known: when the stay ends, if that is on this date, or else at the end of the day.
pub(super) fn death_on_date(date: i64, stay_end: i64) -> i64 {
    if end_of_day(date) == end_of_day(stay_end) { stay_end } else { end_of_day(date) }
}

pub(super) fn text_of(cell: Cell) -> Option<String> {
    (cell != Cell::Empty).then(|| cell.text().into_owned())
}

/// The stays of a source whose ids are whole numbers and whose statics are words, one per stay.
pub(super) fn numbered_stays(
    stays: Vec<HospitalStay>,
    untimed: Vec<Untimed>,
    statics: Vec<(&str, Vec<Option<String>>)>,
) -> Stays {
    let ids = |id: fn(&HospitalStay) -> i64| Arc::new(Int64Array::from_iter_values(stays.iter().map(id))) as ArrayRef;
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
