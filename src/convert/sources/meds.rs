//! A folder in the Medical Event Data Standard: a first pass over its shards finds the stays.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use itertools::Itertools;
use rayon::prelude::*;

use super::common::{
    RawData, RawPart, age_at, death_on_date, files_under, numbered_stays, text_of, top_coded, with_overrides,
};
use super::meds_shard::pair;
use crate::convert::ConvertSettings;
use crate::convert::cohort::{HospitalStay, Stays};
use crate::convert::dictionary::{Dictionary, MedsCodes};
use crate::convert::length::DAY;
use crate::convert::raw_table::RawTable;
use crate::convert::recipe::Recipe;
use crate::error::{Error, Result};
use crate::io::{Cell, in_file};
use crate::message::{message, setting};
use crate::panel::Ending;
use crate::progress::Progress;

/// The built-in MEDS codes are those of MIMIC-IV, which has no other record system.
const SYSTEM: &str = "metavision";

pub(super) fn open(path: &Path, settings: &ConvertSettings, progress: &dyn Progress) -> Result<RawData> {
    let mut recipe = Recipe::new(with_overrides(Dictionary::built_in(), settings)?, settings)?;
    recipe.keep_rules(&|table, system| table.meds.is_some() && system.is_none_or(|system| system == SYSTEM));
    let codes = &mut recipe.meds;

    let data = Some(path.join("data")).filter(|data| data.is_dir()).unwrap_or_else(|| path.to_owned());
    let mut files = files_under(&data, usize::MAX)?;
    files.retain(|file| file.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("parquet")));
    if files.is_empty() {
        return Err(Error::data(in_file(&data, "there are no Parquet files; name a MEDS folder")));
    }
    let shards: Vec<_> = files.iter().map(|file| RawTable::open(file)).try_collect()?;
    progress.start("Finding the stays", shards.iter().map(|shard| shard.size).sum());
    let found: Vec<_> = shards.par_iter().map(|shard| read_subjects(shard.clone(), codes, progress)).collect();
    let mut subjects = BTreeMap::new();
    for (file, found) in files.iter().zip(found) {
        let repeated = found?.into_iter().filter_map(|(id, subject)| subjects.insert(id, subject).map(|_| id));
        if let Some(id) = repeated.min() {
            let problem = format!("the subject {id} is also in another shard, but MEDS keeps each subject in one");
            return Err(Error::data(in_file(file, problem)));
        }
    }
    let has_stay_ids = subjects.values().flat_map(|subject| &subject.admissions).all(|(id, _)| id.is_some());
    let stays = stays_of(subjects, has_stay_ids);
    if stays.stays.is_empty() {
        let advice = message!("set `admission` and `discharge` under [meds] in a ", setting("concepts"), " file");
        let problem = message!("no code begins with `", &codes.admission, "`; ", advice);
        return Err(Error::data(in_file(path, problem)));
    }
    if let Some(id) = stays.stays.iter().map(|stay| stay.id).duplicates().next() {
        return Err(Error::data(in_file(path, format!("the stay {id} of `{}` begins twice", codes.stay))));
    }
    // Stays that were numbered here cannot be named by other rows.
    if !has_stay_ids {
        codes.stay.clear();
    }
    let parts = shards.into_iter().map(|rows| RawPart { name: None, rows }).collect();
    Ok(RawData { name: "MEDS", stays, recipe, parts, has_lost_stays: false })
}

#[derive(Default)]
struct Subject {
    birth: Option<i64>,
    death: Option<i64>,
    sex: Option<String>,
    last_event: Option<i64>,
    /// Each with its stay id, if it has one.
    admissions: Vec<(Option<i64>, i64)>,
    discharges: Vec<(Option<i64>, i64)>,
}

fn read_subjects(mut table: RawTable, codes: &MedsCodes, progress: &dyn Progress) -> Result<HashMap<i64, Subject>> {
    let (subject_id, time, code) = (table.field(&["subject_id"])?, table.field(&["time"])?, table.field(&["code"])?);
    let stay = table.optional(&[&codes.stay])?;
    let mut subjects = HashMap::new();
    // A subject's rows lie together, so the map is touched only where they change.
    let mut current: Option<(i64, Subject)> = None;
    table.scan(None, &|work| progress.step(work), |row| {
        let id = subject_id.required_id(row)?;
        subjects.extend(current.take_if(|(other, _)| *other != id));
        let (_, subject) = current.get_or_insert_with(|| (id, subjects.remove(&id).unwrap_or_default()));
        let (time, code) = (time.time(row)?, code.code(row).text());
        let after = |first: &str| match code.strip_prefix(first)? {
            "" => Some(Cell::Empty),
            rest => rest.strip_prefix("//").map(Cell::from_text),
        };
        subject.last_event = subject.last_event.max(time);
        if let Some(sex) = after(&codes.sex) {
            subject.sex = text_of(sex);
        } else if after("MEDS_BIRTH").is_some() {
            subject.birth = time;
        } else if after("MEDS_DEATH").is_some() {
            subject.death = subject.death.into_iter().chain(time).min();
        } else if after(&codes.admission).is_some() {
            subject.admissions.push((stay.id(row)?, time.ok_or_else(|| Error::data("an admission has no time"))?));
        } else if after(&codes.discharge).is_some() {
            subject.discharges.extend(Some(stay.id(row)?).zip(time));
        }
        Ok(())
    })?;
    subjects.extend(current);
    Ok(subjects)
}

fn stays_of(subjects: BTreeMap<i64, Subject>, has_stay_ids: bool) -> Stays {
    let (mut stays, mut sexes) = (Vec::new(), Vec::new());
    for (patient, mut subject) in subjects {
        let by_id = has_stay_ids && subject.discharges.iter().all(|(id, _)| id.is_some());
        let key = |&(id, time): &(Option<i64>, i64)| (id.filter(|_| by_id), time);
        subject.admissions.sort_by_key(key);
        subject.discharges.sort_by_key(key);
        let keys = |events: &[_]| events.iter().map(key).collect_vec();
        let ends = pair(&keys(&subject.admissions), &keys(&subject.discharges));
        for (&(id, start), discharge) in subject.admissions.iter().zip(ends) {
            let discharge = discharge.map(|index| subject.discharges[index].1);
            // With no discharge, the stay is known to go on until the next one or the subject's last event.
            let next_start = subject.admissions.iter().map(|(_, time)| *time).filter(|&time| time > start).min();
            let end = discharge.or(next_start).or(subject.last_event).unwrap_or(start);
            let stay = HospitalStay {
                index: stays.len(),
                id: id.filter(|_| has_stay_ids).unwrap_or(stays.len() as i64 + 1),
                patient,
                admission: None,
                start,
                end,
                ending: if discharge.is_some() { Ending::Competing } else { Ending::Censored },
                // MEDS has no type for dates: they stand as midnight.
                death: subject.death.map(|time| if time % DAY == 0 { death_on_date(time, end) } else { time }),
                records_end: (discharge.is_none() && subject.death.is_none()).then_some(end),
                age: subject.birth.and_then(|birth| age_at(birth, start)).map(top_coded),
                systems: &[SYSTEM],
            };
            stays.push(stay.cut_at_death());
            sexes.push(subject.sex.clone());
        }
    }
    numbered_stays(stays, Vec::new(), vec![("sex", sexes)])
}
