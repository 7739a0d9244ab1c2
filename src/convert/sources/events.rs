//! A hospital's own tables, described by a mapping file.
//!
//! They are read as tolerantly as a panel is. Their ids and times then become whole numbers, as the engine wants them.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray, TimestampSecondArray};
use itertools::Itertools;

use super::{Jobs, Opened, Source, TableJob, age_at, death_on_date, with_overrides};
use crate::convert::ConvertSettings;
use crate::convert::cohort::{Stay, Stays};
use crate::convert::dictionary::{Dictionary, EventTable, Kind, StaysTable};
use crate::convert::event::Link;
use crate::convert::extract::end_of_day;
use crate::convert::length::{DAY, FOREVER, Length};
use crate::convert::recipe::{Recipe, Rule};
use crate::convert::scan::RawTable;
use crate::error::{Error, Result};
use crate::io::{BadCell, Table, labels, read_config, read_table};
use crate::panel::{Ending, Step, read_times_or_missing};
use crate::progress::Progress;

/// What a folder's mapping file is called.
const MAPPING: &str = "mapping.toml";

struct Events {
    folder: PathBuf,
    time_unit: Option<Length>,
    /// Whether two stays of a patient start at the same time, as when times count from each admission.
    has_own_clocks: bool,
    /// For each link, the number that stands for each id in the table of stays.
    numbers: [HashMap<String, i64>; 3],
}

pub(super) fn open(path: &Path, settings: &ConvertSettings) -> Result<Opened> {
    let path = if path.is_dir() { path.join(MAPPING) } else { path.to_owned() };
    let mut dictionary = with_overrides(read_config(&path, Dictionary::default())?, settings)?;
    let refuse = |problem: &str| Error::usage(format!("{}: {problem}", path.display()));
    let spec = dictionary.stays.take().ok_or_else(|| refuse("a mapping file needs a [stays] table"))?;
    let recipe = Recipe::new(dictionary, settings)?;
    if recipe.rules.iter().any(|rule| recipe.system(rule).is_some()) {
        return Err(refuse("`system` is for MIMIC only"));
    }
    for (name, table) in recipe.used_tables() {
        let links = [("admission", &table.admission, &spec.admission), ("patient", &table.patient, &spec.patient)];
        if let Some((link, ..)) = links.iter().find(|(_, used, known)| !used.is_empty() && known.is_none()) {
            return Err(refuse(&format!("[tables.{name}] has `{link}`, so [stays] needs it too")));
        }
    }
    let folder = path.parent().unwrap_or(&path).to_owned();
    let mut events = Events { folder, time_unit: spec.time_unit, has_own_clocks: false, numbers: Default::default() };
    let stays = events.read_stays(&spec)?;
    if let Some((name, _)) = recipe.used_tables().find(|(_, table)| events.has_own_clocks && !table.patient.is_empty())
    {
        return Err(refuse(&format!(
            "a patient's stays start at the same time, so [tables.{name}] needs `stay`, not `patient`"
        )));
    }
    Ok((Box::new(events), stays, recipe))
}

impl Source for Events {
    fn name(&self) -> String {
        "event tables".into()
    }

    fn jobs<'r>(&self, recipe: &'r Recipe, _: &ConvertSettings, progress: &dyn Progress) -> Result<Jobs<'r>> {
        let file_names = |(name, spec): (&'r str, &'r EventTable)| match &spec.file[..] {
            [] => vec![(name, spec, format!("{name}.csv"))],
            files => files.iter().map(|file| (name, spec, file.clone())).collect(),
        };
        let files = recipe.used_tables().flat_map(file_names).collect_vec();
        progress.start("Loading the tables", files.len() as u64);
        let mut jobs = Jobs::new();
        for (name, spec, file) in files {
            let is_measured =
                |rule: &Rule| rule.source.table != name || recipe.concepts[rule.concept].kind != Kind::State;
            let table = read_table(&self.folder.join(file))?;
            let table = self.with_plain_keys(table, spec, recipe.rules.iter().all(is_measured), progress)?;
            jobs.push(Box::new(TableJob::new(recipe, name, table)?));
            progress.advance(1);
        }
        Ok(jobs)
    }
}

impl Events {
    fn read_stays(&mut self, spec: &StaysTable) -> Result<Stays> {
        let table = read_table(&self.folder.join(&spec.file))?;
        let rows = table.batch.num_rows();
        let at = |name: &str, row, problem: &str| table.cell_error(name, BadCell { row, problem: problem.into() });
        let patient_column = spec.patient.as_ref().unwrap_or(&spec.id);
        let mut number = |link: Link, name: &str| -> Result<Vec<i64>> {
            let known = &mut self.numbers[link as usize];
            let ids = text(&table, name)?;
            let numbered = ids.iter().enumerate().map(|(row, id)| {
                let id = id.ok_or_else(|| at(name, row, "the id is missing"))?;
                Ok(*known.entry(id.to_owned()).or_insert(row as i64))
            });
            numbered.collect()
        };
        let (ids, patients) = (number(Link::Stay, &spec.id)?, number(Link::Patient, patient_column)?);
        let admissions = spec.admission.as_ref().map(|name| number(Link::Admission, name)).transpose()?;
        let optional =
            |name: &Option<String>| name.as_ref().map_or(Ok(vec![None; rows]), |name| self.times(&table, name));
        let (starts, ends) = (self.times(&table, &spec.start)?, self.times(&table, &spec.end)?);
        let (deaths, births) = (optional(&spec.death)?, optional(&spec.birth)?);
        let ages = spec.age.as_ref().map_or(Ok(vec![f64::NAN; rows]), |name| table.numbers(name))?;
        let records_end = spec.records_end.as_deref().map(|time| self.time_of(time)).transpose()?;
        // A death may be entered only on the patient's last stay, unless each stay has a clock of its own.
        self.has_own_clocks = !patients.iter().zip(&starts).all_unique();
        let dying = if self.has_own_clocks { &ids } else { &patients };
        let deaths = dying.iter().zip(deaths).filter_map(|(who, death)| Some((who, death?))).into_grouping_map().min();

        let mut stays = Vec::with_capacity(rows);
        for row in 0..rows {
            if ids[row] != row as i64 {
                return Err(at(&spec.id, row, "the stay is listed twice"));
            }
            let start = starts[row].ok_or_else(|| at(&spec.start, row, "the stay has no start"))?;
            if ends[row].is_some_and(|end| end < start) {
                return Err(at(&spec.end, row, "the stay ends before it starts"));
            }
            let death = deaths.get(&dying[row]).copied();
            let date_of_death = death.filter(|&time| self.is_date(time));
            let discharge = ends[row].filter(|&end| records_end.is_none_or(|last| end <= last));
            let open = "the stay has no end; fill it in, or give `records_end` under [stays] to censor open stays then";
            let end = discharge
                .or(records_end)
                .or(date_of_death.map(end_of_day))
                .or(death)
                .ok_or_else(|| at(&spec.end, row, open))?;
            let stay = Stay {
                index: row,
                id: ids[row],
                patient: patients[row],
                admission: admissions.as_ref().map(|admissions| admissions[row]),
                start,
                end,
                ending: if discharge.is_some() { Ending::Competing } else { Ending::Censored },
                death: None,
                records_end,
                age: Some(ages[row]).filter(|age| !age.is_nan()).or_else(|| age_at(births[row]?, start)),
                systems: &[],
            };
            stays.push(stay.with_death(date_of_death.map(|date| death_on_date(date, end)).or(death)));
        }
        let statics = spec.statics.iter().map(|name| Ok((name.clone(), table.column(name)?.clone())));
        Ok(Stays {
            stays,
            untimed: Vec::new(),
            stay_ids: table.column(&spec.id)?.clone(),
            patient_ids: table.column(patient_column)?.clone(),
            statics: statics.collect::<Result<_>>()?,
            has_deaths: spec.death.is_some(),
        })
    }

    /// Dates are read as midnight.
    fn is_date(&self, time: i64) -> bool {
        self.time_unit.is_none() && time % DAY == 0
    }

    /// A table of measurements that has only dates is put at the end of each day, so that none is known too soon.
    fn with_plain_keys(
        &self,
        table: Table,
        spec: &EventTable,
        is_measured: bool,
        progress: &dyn Progress,
    ) -> Result<RawTable> {
        let mut columns = table.batch.columns().to_vec();
        for (names, numbers) in [&spec.stay, &spec.admission, &spec.patient].into_iter().zip(&self.numbers) {
            for name in names.iter() {
                let ids = text(&table, name)?;
                let ids = ids.iter().map(|id| id.map(|id| numbers.get(id).copied().unwrap_or(-1)));
                let ids = Int64Array::from_iter(ids);
                if ids.iter().flatten().max() == Some(-1) {
                    return Err(table.error(format!("no id in the column `{name}` is in the table of stays")));
                }
                columns[table.position(name)?] = Arc::new(ids);
            }
        }
        for name in spec.time.iter().chain(spec.end.iter()) {
            let mut times = self.times(&table, name)?;
            let are_dates = times.iter().flatten().map(|&time| self.is_date(time)).all_equal_value() == Ok(true);
            if are_dates && !spec.end_of_day.contains(name) {
                times.iter_mut().flatten().filter(|_| is_measured).for_each(|time| *time = end_of_day(*time));
                let place = if is_measured { "end" } else { "start" };
                progress.warn(&format!(
                    "{}: `{name}` has dates but no times, so its rows are put at the {place} of their day; \
                     `end_of_day` names the columns that stand for its end",
                    table.source
                ));
            }
            columns[table.position(name)?] = Arc::new(TimestampSecondArray::from(times));
        }
        let batch =
            RecordBatch::try_from_iter(table.names().zip(columns)).map_err(|cause| table.error(cause.to_string()))?;
        Ok(RawTable::from_batch(table.source, batch))
    }

    fn times(&self, table: &Table, name: &str) -> Result<Vec<Option<i64>>> {
        self.seconds(table.column(name)?).map_err(|bad| table.cell_error(name, bad))
    }

    fn time_of(&self, text: &str) -> Result<i64> {
        let seconds = self.seconds(&(Arc::new(StringArray::from(vec![text])) as ArrayRef));
        seconds
            .ok()
            .and_then(|times| times[0])
            .ok_or_else(|| Error::usage(format!("`records_end`: `{text}` is not a time")))
    }

    fn seconds(&self, array: &ArrayRef) -> std::result::Result<Vec<Option<i64>>, BadCell> {
        let (times, unit) = read_times_or_missing(array)?;
        let per_unit = if matches!(unit, Step::Seconds(_)) { Some(1) } else { self.time_unit.map(Length::seconds) };
        let convert = |(row, time): (usize, f64)| {
            let refuse = |problem: &str| BadCell { row, problem: format!("`{time}` {problem}") };
            if time.is_nan() {
                return Ok(None);
            }
            let unitless = "is a plain number; say what 1 stands for under [stays], like `time_unit = \"1h\"`";
            let seconds = (time * per_unit.ok_or_else(|| refuse(unitless))? as f64).round();
            if seconds.abs() < 10.0 * FOREVER as f64 {
                Ok(Some(seconds as i64))
            } else {
                Err(refuse("is too large for a time"))
            }
        };
        times.into_iter().enumerate().map(convert).collect()
    }
}

fn text(table: &Table, name: &str) -> Result<StringArray> {
    labels(table.column(name)?).map_err(|bad| table.cell_error(name, bad))
}
