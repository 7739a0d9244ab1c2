//! A hospital's own tables, described by a mapping file.
//!
//! They are read as tolerantly as a panel is. Their ids and times then become whole numbers, as the engine wants them.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, StringArray, TimestampSecondArray};
use itertools::Itertools;

use super::common::{RawData, RawPart, age_at, death_on_date, with_overrides};
use crate::convert::account::Account;
use crate::convert::cohort::{HospitalStay, Stays};
use crate::convert::dictionary::{ConceptKind, Dictionary, EventTable, StaysTable};
use crate::convert::length::{DAY, FOREVER, Length, end_of_day};
use crate::convert::raw_table::RawTable;
use crate::convert::recipe::{Recipe, SourceRule};
use crate::convert::{ConvertSettings, ConvertWarning};
use crate::error::{Error, Result};
use crate::io::{BadCell, Table, Times, in_file, load_table, read_config, times};
use crate::message::{message, setting};
use crate::panel::Ending;

/// What a folder's mapping file is called.
const MAPPING: &str = "mapping.toml";

#[derive(Default)]
struct Events {
    time_unit: Option<Length>,
    /// Whether two stays of a patient start at the same time, as when times count from each admission.
    has_clock_per_stay: bool,
    /// The number that stands for each id in the table of stays.
    stays: HashMap<String, i64>,
    admissions: HashMap<String, i64>,
    patients: HashMap<String, i64>,
}

pub(super) fn open(path: &Path, settings: &ConvertSettings, account: &mut Account) -> Result<RawData> {
    let path = if path.is_dir() { path.join(MAPPING) } else { path.to_owned() };
    let mut dictionary = with_overrides(read_config(&path, Dictionary::default())?, settings)?;
    let refuse = |problem: &str| Error::usage(in_file(&path, problem));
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
    if settings.follow_up.is_some() && spec.death.is_none() {
        let problem = message!(setting("follow_up"), " needs the times of death, which these data do not give");
        return Err(Error::usage(problem));
    }
    let (folder, progress) = (path.parent().unwrap_or(&path), account.progress);
    let mut events = Events { time_unit: spec.time_unit, ..Events::default() };
    let stays = events.read_stays(&load_table(&folder.join(&spec.file), progress)?, &spec)?;

    let mut parts = Vec::new();
    progress.start("Loading the tables", recipe.used_tables().map(|(_, table)| table.file.len().max(1) as u64).sum());
    for (name, table) in recipe.used_tables() {
        if events.has_clock_per_stay && !table.patient.is_empty() {
            let problem =
                format!("a patient's stays start at the same time, so [tables.{name}] needs `stay`, not `patient`");
            return Err(refuse(&problem));
        }
        let is_state =
            |rule: &SourceRule| rule.source.table == name && recipe.concepts[rule.concept].kind == ConceptKind::State;
        for file in if table.file.is_empty() { vec![format!("{name}.csv")] } else { table.file.to_vec() } {
            let rows = load_table(&folder.join(file), progress)?;
            let rows = events.with_plain_keys(rows, table, !recipe.rules.iter().any(is_state), account)?;
            parts.push(RawPart { name: Some(name.to_owned()), rows: RawTable::in_memory(rows) });
            progress.step(1)?;
        }
    }
    Ok(RawData { name: "event tables", stays, recipe, parts, has_lost_stays: false })
}

impl Events {
    fn read_stays(&mut self, table: &Table, spec: &StaysTable) -> Result<Stays> {
        let rows = table.batch.num_rows();
        let patient_column = spec.patient.as_ref().unwrap_or(&spec.id);
        let number = |known: &mut HashMap<String, i64>, name: &str| -> Result<Vec<i64>> {
            let ids = table.labels(name)?;
            let numbered = ids.iter().enumerate().map(|(row, id)| {
                let id = id.ok_or_else(|| table.cell_error(name, row, "the id is missing"))?;
                Ok(*known.entry(id.to_owned()).or_insert(row as i64))
            });
            numbered.collect()
        };
        let (ids, patients) = (number(&mut self.stays, &spec.id)?, number(&mut self.patients, patient_column)?);
        let admissions = spec.admission.as_ref().map(|name| number(&mut self.admissions, name)).transpose()?;
        let optional =
            |name: &Option<String>| name.as_ref().map_or(Ok(vec![None; rows]), |name| self.times(table, name));
        let (starts, ends) = (self.times(table, &spec.start)?, self.times(table, &spec.end)?);
        let (deaths, births) = (optional(&spec.death)?, optional(&spec.birth)?);
        let ages = spec.age.as_ref().map_or(Ok(vec![f64::NAN; rows]), |name| table.numbers(name))?;
        let records_end = spec.records_end.as_deref().map(|time| self.time_of(time)).transpose()?;
        // A death may be entered only on the patient's last stay, unless each stay has a clock of its own.
        self.has_clock_per_stay = !patients.iter().zip(&starts).all_unique();
        let dying = if self.has_clock_per_stay { &ids } else { &patients };
        let deaths = dying.iter().zip(deaths).filter_map(|(who, death)| Some((who, death?))).into_grouping_map().min();

        let mut stays = Vec::with_capacity(rows);
        for row in 0..rows {
            if ids[row] != row as i64 {
                return Err(table.cell_error(&spec.id, row, "the stay is listed twice"));
            }
            let start = starts[row].ok_or_else(|| table.cell_error(&spec.start, row, "the stay has no start"))?;
            if ends[row].is_some_and(|end| end < start) {
                return Err(table.cell_error(&spec.end, row, "the stay ends before it starts"));
            }
            let death = deaths.get(&dying[row]).copied();
            let date_of_death = death.filter(|&time| self.is_date(time));
            let discharge = ends[row].filter(|&end| records_end.is_none_or(|last| end <= last));
            let open = "the stay has no end; fill it in, or give `records_end` under [stays] to censor open stays then";
            let end = discharge.or(records_end).or(date_of_death.map(end_of_day)).or(death);
            let end = end.ok_or_else(|| table.cell_error(&spec.end, row, open))?;
            let stay = HospitalStay {
                index: row,
                id: ids[row],
                patient: patients[row],
                admission: admissions.as_ref().map(|admissions| admissions[row]),
                start,
                end,
                ending: if discharge.is_some() { Ending::Competing } else { Ending::Censored },
                death: date_of_death.map(|date| death_on_date(date, end)).or(death),
                records_end,
                age: Some(ages[row]).filter(|age| !age.is_nan()).or_else(|| age_at(births[row]?, start)),
                systems: &[],
            };
            stays.push(stay.cut_at_death());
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

    /// With `at_end`, as for measurements, mere dates are put at the end of their day, so that none is known too soon.
    fn with_plain_keys(&self, table: Table, spec: &EventTable, at_end: bool, account: &mut Account) -> Result<Table> {
        let mut columns = table.batch.columns().to_vec();
        let keys = [(&spec.stay, &self.stays), (&spec.admission, &self.admissions), (&spec.patient, &self.patients)];
        for (names, numbers) in keys {
            for name in names.iter() {
                account.progress.check()?;
                let ids = table.labels(name)?;
                let ids = ids.iter().map(|id| id.map(|id| numbers.get(id).copied().unwrap_or(-1)));
                let ids = Int64Array::from_iter(ids);
                if ids.iter().flatten().max() == Some(-1) {
                    return Err(table.error(format!("no id in the column `{name}` is in the table of stays")));
                }
                columns[table.position(name)?] = Arc::new(ids);
            }
        }
        for name in spec.time.iter().chain(spec.end.iter()) {
            account.progress.check()?;
            let mut times = self.times(&table, name)?;
            let are_dates = times.iter().flatten().map(|&time| self.is_date(time)).all_equal_value() == Ok(true);
            if are_dates && !spec.end_of_day.contains(name) {
                times.iter_mut().flatten().filter(|_| at_end).for_each(|time| *time = end_of_day(*time));
                let (file, column) = (table.source.clone(), name.clone());
                account.warn(ConvertWarning::DatesOnly { file, column, at_end });
            }
            columns[table.position(name)?] = Arc::new(TimestampSecondArray::from(times));
        }
        table.with_columns(table.names().zip(columns))
    }

    fn times(&self, table: &Table, name: &str) -> Result<Vec<Option<i64>>> {
        table.read(name, |column| self.seconds(column))
    }

    fn time_of(&self, text: &str) -> Result<i64> {
        let seconds = self.seconds(&(Arc::new(StringArray::from(vec![text])) as ArrayRef)).ok().and_then(|all| all[0]);
        seconds.ok_or_else(|| Error::usage(format!("`records_end`: `{text}` is not a time")))
    }

    fn seconds(&self, array: &ArrayRef) -> std::result::Result<Vec<Option<i64>>, BadCell> {
        let Times { values, are_seconds } = times(array)?;
        let per_unit = if are_seconds { Some(1) } else { self.time_unit.map(Length::seconds) };
        let convert = |(row, time): (usize, f64)| {
            let refuse = |problem: &str| BadCell { row, problem: format!("`{time}` {problem}") };
            if time.is_nan() {
                return Ok(None);
            }
            let unitless = "is a plain number; say what 1 stands for under [stays], like `time_unit = \"1h\"`";
            let seconds = (time * per_unit.ok_or_else(|| refuse(unitless))? as f64).round();
            let is_in_range = seconds.abs() < 10.0 * FOREVER as f64;
            if is_in_range { Ok(Some(seconds as i64)) } else { Err(refuse("is too large for a time")) }
        };
        values.into_iter().enumerate().map(convert).collect()
    }
}
