//! Stays, the filters on them, and their steps.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::path::Path;

use arrow::array::ArrayRef;
use itertools::Itertools;

use super::account::Account;
use super::event::RowKey;
use super::{CohortFilter, ConvertSettings, ConvertWarning};
use crate::error::{Error, Result};
use crate::io::{labels, load_table};
use crate::panel::Ending;

/// Times are in seconds.
#[derive(Debug, Clone, Copy)]
pub(super) struct HospitalStay {
    /// Its place in the columns of [`Stays`].
    pub index: usize,
    pub id: i64,
    pub patient: i64,
    pub admission: Option<i64>,
    pub start: i64,
    pub end: i64,
    pub ending: Ending,
    /// The patient's death, in the stay or after it.
    pub death: Option<i64>,
    /// When the record of deaths ends, if it is open.
    pub records_end: Option<i64>,
    pub age: Option<f64>,
    /// The record systems that were in use.
    pub systems: &'static [&'static str],
}

impl HospitalStay {
    /// Ends the stay at the patient's death, if that comes first: a discharge may be recorded hours later.
    pub fn cut_at_death(self) -> Self {
        self.death.filter(|&time| time <= self.end).map_or(self, |end| Self { end, ending: Ending::Event, ..self })
    }

    pub fn keys(&self) -> impl Iterator<Item = RowKey> {
        [RowKey::Stay(self.id), RowKey::Patient(self.patient)].into_iter().chain(self.admission.map(RowKey::Admission))
    }

    #[inline]
    pub fn has_system(&self, system: Option<&str>) -> bool {
        system.is_none_or(|system| self.systems.contains(&system))
    }

    fn steps(&self, settings: &ConvertSettings) -> usize {
        let whole_steps = (self.end - self.start - settings.time_zero().0).div_euclid(settings.step.0);
        // Death or discharge falls in a row's treatment window. Nothing is known of a window that the records cut.
        (whole_steps + i64::from(self.ending != Ending::Censored)).max(0) as usize
    }
}

/// All the stays of a source.
pub(super) struct Stays {
    pub stays: Vec<HospitalStay>,
    /// Stays that were left out because their start or end is not recorded.
    pub untimed: Vec<Untimed>,
    /// The ids as they came.
    pub stay_ids: ArrayRef,
    pub patient_ids: ArrayRef,
    pub statics: Vec<(String, ArrayRef)>,
    /// Whether the source says who died.
    pub has_deaths: bool,
}

/// A stay with no rows, which may still be its patient's first.
pub(super) struct Untimed {
    pub patient: i64,
    pub start: Option<i64>,
}

/// The cohort's stays, and where their rows are in the grid.
pub(super) struct StayWindows {
    pub stays: Vec<HospitalStay>,
    pub step: i64,
    baseline: i64,
    look_back: i64,
    row_starts: Vec<usize>,
}

impl StayWindows {
    /// Applies the filters that need only the table of stays.
    pub fn new(all: &Stays, settings: &ConvertSettings, account: &mut Account) -> Result<Self> {
        let (cohort, zero) = (&settings.cohort, settings.time_zero());
        let is_listed = cohort.ids.as_ref().map(|path| listed(path, all, account)).transpose()?;
        account.record(CohortFilter::All, all.stays.len() + all.untimed.len(), false)?;
        if !all.untimed.is_empty() {
            account.record(CohortFilter::Timed, all.stays.len(), false)?;
        }
        let mut stays = all.stays.clone();
        let mut keep = |filter, later_facts, passes: &dyn Fn(&HospitalStay) -> bool| {
            stays.retain(passes);
            account.record(filter, stays.len(), later_facts)
        };
        if let Some(is_listed) = is_listed {
            keep(CohortFilter::Ids, false, &|stay| is_listed[stay.index])?;
        }
        if cohort.first_stay {
            let starts = all.stays.iter().map(|stay| (stay.patient, (stay.start, Some(stay.id))));
            let untimed = all.untimed.iter().filter_map(|stay| Some((stay.patient, (stay.start?, None))));
            let first: HashMap<_, _> = starts.chain(untimed).into_grouping_map().min();
            keep(CohortFilter::FirstStay, false, &|stay| first[&stay.patient].1 == Some(stay.id))?;
        }
        if cohort.min_age.or(cohort.max_age).is_some() && all.stays.iter().all(|stay| stay.age.is_none()) {
            return Err(Error::data("the cohort is chosen by age, but no stay has an age"));
        }
        if let Some(min) = cohort.min_age {
            keep(CohortFilter::MinAge(min), false, &|stay| stay.age.is_some_and(|age| age >= min))?;
        }
        if let Some(max) = cohort.max_age {
            keep(CohortFilter::MaxAge(max), false, &|stay| stay.age.is_some_and(|age| age <= max))?;
        }
        if let Some(length) = settings.follow_up.filter(|_| all.stays.iter().any(|stay| stay.records_end.is_some())) {
            // Where each subject's records end with their last event, this keeps the dead and drops short survivors.
            let ends_vary = !all.stays.iter().map(|stay| stay.records_end).all_equal();
            let is_followed =
                |stay: &HospitalStay| stay.records_end.is_none_or(|end| stay.start + zero.0 + length.0 <= end);
            keep(CohortFilter::FollowUp(length), ends_vary, &is_followed)?;
        }
        keep(CohortFilter::TimeZero(zero), false, &|stay| stay.steps(settings) > 0)?;
        if let Some(min) = cohort.min_length {
            keep(CohortFilter::MinLength(min), min > zero, &|stay| stay.end - stay.start >= min.0)?;
        }
        if let Some(max) = cohort.max_length {
            keep(CohortFilter::MaxLength(max), true, &|stay| stay.end - stay.start <= max.0)?;
        }
        if let Some(min) = cohort.min_steps {
            keep(CohortFilter::MinSteps(min), min > 1, &|stay| stay.steps(settings) >= min)?;
        }

        stays.sort_by_key(|stay| stay.id);
        let mut row_starts = vec![0];
        for stay in &mut stays {
            let (steps, most) = (stay.steps(settings), cohort.max_steps.unwrap_or(usize::MAX));
            if steps > most {
                stay.ending = Ending::Censored;
            }
            row_starts.push(row_starts[row_starts.len() - 1] + steps.min(most));
        }
        Ok(Self { stays, step: settings.step.0, baseline: zero.0, look_back: settings.look_back.0, row_starts })
    }

    pub fn row_count(&self) -> usize {
        self.row_starts[self.stays.len()]
    }

    #[inline]
    pub fn rows(&self, stay: usize) -> Range<usize> {
        self.row_starts[stay]..self.row_starts[stay + 1]
    }

    /// A stay has one window more than rows: all before time zero, and then each row's treatment window.
    pub fn of_stay(&self, stay: usize) -> Range<usize> {
        self.row_starts[stay] + stay..self.row_starts[stay + 1] + stay + 1
    }

    pub fn zero(&self, stay: usize) -> i64 {
        self.stays[stay].start + self.baseline
    }

    pub fn looks_back_to(&self, stay: usize) -> i64 {
        self.stays[stay].start - self.look_back
    }

    pub fn window_at(&self, stay: usize, time: i64) -> usize {
        ((time - self.zero(stay)).div_euclid(self.step) + 1).max(0) as usize
    }
}

/// Whether each stay, or its patient, is in a table of ids.
fn listed(path: &Path, all: &Stays, account: &mut Account) -> Result<Vec<bool>> {
    let table = load_table(path, account.progress)?;
    let known = [("stay_id", &all.stay_ids), ("icustay_id", &all.stay_ids), ("subject_id", &all.patient_ids)];
    let named = known.into_iter().find(|(name, _)| table.column(name).is_ok());
    let only = table.names().exactly_one().ok().map(|name| (name, &all.stay_ids));
    let (name, ids) =
        named.or(only).ok_or_else(|| table.error("a list of ids needs a column `stay_id` or `subject_id`"))?;
    let ids = labels(ids).map_err(|bad| table.cell_error(name, bad.row, bad.problem))?;
    let given = table.labels(name)?;
    let present: HashSet<&str> = ids.iter().flatten().collect();
    // In a bare list, what was read as the header is the first id.
    let header = Some(name).filter(|name| present.contains(name) || name.parse::<i64>().is_ok());
    if named.is_none() && header.is_none() {
        let problem = format!("call the column `{name}` either `stay_id` or `subject_id`, to say what it lists");
        return Err(table.error(problem));
    }
    let given: HashSet<&str> = given.iter().flatten().chain(header).collect();
    let unknown = given.difference(&present).sorted().collect_vec();
    if !unknown.is_empty() {
        let examples = unknown.iter().take(3).map(|id| id.to_string()).collect();
        account.warn(ConvertWarning::UnknownIds { file: table.source.clone(), count: unknown.len(), examples });
    }
    Ok(ids.iter().map(|id| id.is_some_and(|id| given.contains(id))).collect())
}
