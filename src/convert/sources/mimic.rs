//! MIMIC-III and MIMIC-IV, as downloaded.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use chrono::{DateTime, Datelike};
use itertools::Itertools;

use super::common::{RawData, RawPart, age_at, files_under, numbered_stays, text_of, top_coded, with_overrides};
use crate::convert::account::Account;
use crate::convert::cohort::{HospitalStay, Stays, Untimed};
use crate::convert::dictionary::Dictionary;
use crate::convert::length::{DAY, Length, end_of_day};
use crate::convert::raw_table::{RawTable, in_column};
use crate::convert::recipe::Recipe;
use crate::convert::{ConvertSettings, ConvertWarning};
use crate::error::{Error, Result, require};
use crate::io::in_file;
use crate::message::{Message, message, setting};
use crate::panel::Ending;

/// In order of preference: an archive's checksum shows whether it is whole.
const ENDINGS: [&str; 3] = [".parquet", ".csv.gz", ".csv"];

pub(super) fn open(path: &Path, settings: &ConvertSettings, account: &mut Account) -> Result<RawData> {
    let mut dictionary = with_overrides(Dictionary::built_in(), settings)?;
    let folder = Folder { path: path.to_owned(), files: files_under(path, 5)? };
    let is_iii = folder.require("icustays", account)?[0].table.find("icustay_id")?.is_some();
    // How long after discharge each edition is known to record deaths.
    let known = Length(if is_iii { 90 * DAY } else { 365 * DAY });
    if let Some(length) = settings.follow_up {
        require(length <= known, "follow_up", length, format!("at most {known}: later deaths may be unrecorded"))?;
    }
    for table in dictionary.tables.values_mut().filter(|_| is_iii) {
        table.skip.append(&mut table.skip_in_mimic_iii);
    }
    let mut recipe = Recipe::new(dictionary, settings)?;
    let stays = folder.read_stays(is_iii, account)?;
    let systems = stays.stays.iter().flat_map(|stay| stay.systems).copied().unique().collect_vec();
    recipe.keep_rules(&|table, system| !table.time.is_empty() && system.is_none_or(|name| systems.contains(&name)));
    let (name, parts) = (if is_iii { "MIMIC-III" } else { "MIMIC-IV" }, folder.open_events(&recipe, account)?);
    Ok(RawData { name, stays, recipe, parts, has_lost_stays: is_iii })
}

struct Demographics {
    sex: Option<String>,
    /// MIMIC-III: the time of birth. MIMIC-IV: the year.
    birth: Option<i64>,
    date_of_death: Option<i64>,
    death_in_hospital: Option<i64>,
}

/// A download, whose tables may lie in any subfolder and in any letter case.
struct Folder {
    path: PathBuf,
    files: Vec<PathBuf>,
}

impl Folder {
    fn open_events(&self, recipe: &Recipe, account: &mut Account) -> Result<Vec<RawPart>> {
        let mut parts = Vec::new();
        for (name, spec) in recipe.used_tables() {
            let names = if spec.file.is_empty() { vec![name] } else { spec.file.iter().map(String::as_str).collect() };
            let concepts = recipe.users(name);
            let way_out = message!("add it, or do without its concepts: ", setting("exclude").to(concepts.join(",")));
            let files = self.find(&names, way_out, account)?;
            let is_date = |end: &String| spec.end_of_day.contains(end) && files[0].table.column(end).is_ok();
            if spec.end.iter().any(is_date) {
                account.warn(ConvertWarning::WholeDays { table: name.to_owned(), concepts });
            }
            parts.extend(files.into_iter().map(|rows| RawPart { name: Some(name.to_owned()), rows }));
        }
        Ok(parts)
    }

    fn read_patients(&self, is_iii: bool, account: &mut Account) -> Result<HashMap<i64, Demographics>> {
        let (mut patients, progress) = (HashMap::new(), account.progress);
        for mut table in self.require("patients", account)? {
            let (id, sex, dod) = (table.field(&["subject_id"])?, table.field(&["gender"])?, table.field(&["dod"])?);
            let names: [&[&str]; 3] =
                if is_iii { [&["dob"], &[], &[]] } else { [&[], &["anchor_year"], &["anchor_age"]] };
            let (dob, year, age) = (table.field(names[0])?, table.field(names[1])?, table.field(names[2])?);
            table.scan(None, &|_| progress.check(), |row| {
                let birth_year = year.id(row)?.zip(age.id(row)?).map(|(year, age)| year.saturating_sub(age));
                let (sex, birth) = (text_of(sex.cell(row)), dob.time(row)?.or(birth_year));
                let patient = Demographics { sex, birth, date_of_death: dod.time(row)?, death_in_hospital: None };
                patients.insert(id.required_id(row)?, patient);
                Ok(())
            })?;
        }
        for mut table in self.require("admissions", account)? {
            let (id, death) = (table.field(&["subject_id"])?, table.field(&["deathtime"])?);
            let (died, discharge) = (table.optional(&["hospital_expire_flag"])?, table.optional(&["dischtime"])?);
            table.scan(None, &|_| progress.check(), |row| {
                let untimed_death = if died.number(row)? == Some(1.0) { discharge.time(row)? } else { None };
                if let Some(time) = death.time(row)?.or(untimed_death)
                    && let Some(patient) = id.id(row)?.and_then(|id| patients.get_mut(&id))
                {
                    // An organ donor's death is entered on two admissions.
                    patient.death_in_hospital = Some(patient.death_in_hospital.map_or(time, |other| other.min(time)));
                }
                Ok(())
            })?;
        }
        Ok(patients)
    }

    fn read_stays(&self, is_iii: bool, account: &mut Account) -> Result<Stays> {
        let (patients, progress) = (self.read_patients(is_iii, account)?, account.progress);
        let age = if is_iii { age_at } else { age_in_year };
        let (mut stays, mut untimed, mut sexes, mut seen) = (Vec::new(), Vec::new(), Vec::new(), HashSet::new());
        for mut table in self.require("icustays", account)? {
            let (stay, subject) = (table.field(&["stay_id", "icustay_id"])?, table.field(&["subject_id"])?);
            let (admission, intime, outtime) =
                (table.field(&["hadm_id"])?, table.field(&["intime"])?, table.field(&["outtime"])?);
            let system = table.field(if is_iii { &["dbsource"] } else { &[] })?;
            table.scan(None, &|_| progress.check(), |row| {
                let (id, patient) = (stay.required_id(row)?, subject.required_id(row)?);
                if !seen.insert(id) {
                    return Err(Error::data(format!("the stay {id} is listed twice")));
                }
                let unknown = || Error::data(format!("the patient {patient} is not in `patients`"));
                let person = patients.get(&patient).ok_or_else(unknown)?;
                let start = intime.time(row)?;
                let Some((start, end)) = start.zip(outtime.time(row)?) else {
                    untimed.push(Untimed { patient, start });
                    return Ok(());
                };
                let systems: &[&str] = match system.cell(row).text().to_lowercase().as_str() {
                    "carevue" => &["carevue"],
                    "both" => &["carevue", "metavision"],
                    "metavision" => &["metavision"],
                    _ if !is_iii => &["metavision"],
                    other => {
                        return Err(in_column("dbsource")(format!("`{other}` is not carevue, metavision or both")));
                    }
                };
                let stay = HospitalStay {
                    index: stays.len(),
                    id,
                    patient,
                    admission: admission.id(row)?,
                    start,
                    end,
                    ending: Ending::Competing,
                    death: person.death_in_hospital.or(person.date_of_death.map(end_of_day)),
                    records_end: None,
                    age: person.birth.and_then(|birth| age(birth, start)).map(top_coded),
                    systems,
                };
                stays.push(stay.cut_at_death());
                sexes.push(person.sex.clone());
                Ok(())
            })?;
        }
        let mut statics = vec![("sex", sexes)];
        // The two systems differ in era and in how they record treatments, so models must tell them apart.
        if is_iii {
            let systems = stays.iter().map(|stay: &HospitalStay| Some(stay.systems[0].to_owned()));
            statics.push(("record_system", systems.collect()));
        }
        Ok(numbered_stays(stays, untimed, statics))
    }

    /// The parts of the table with one of these names: one file, or the files of a folder with that name.
    fn find(&self, names: &[&str], way_out: Message, account: &mut Account) -> Result<Vec<RawTable>> {
        let split = |path: &Path| {
            let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
            let ending = ENDINGS.iter().position(|ending| name.ends_with(ending));
            let stem = name.strip_suffix(ending.map_or("", |ending| ENDINGS[ending])).unwrap_or(&name);
            (names.iter().any(|name| name.eq_ignore_ascii_case(stem)), ending)
        };
        // Each part under its table's path.
        let parts = self.files.iter().filter_map(|file| {
            let (is_named, ending) = split(file);
            let in_folder = file.ancestors().skip(1).take_while(|path| *path != self.path).find(|path| split(path).0);
            Some(((ending?, if is_named { file.as_path() } else { in_folder? }), file))
        });
        let tables = parts.into_group_map().into_iter().sorted().collect_vec();
        let [((_, chosen), files), others @ ..] = &tables[..] else {
            let names = names.iter().map(|name| format!("`{name}`")).join(" or ");
            let problem = message!("there is no table {names} as .csv, .csv.gz or .parquet; ", way_out);
            return Err(Error::data(in_file(&self.path, problem)));
        };
        if let Some(((_, other), _)) = others.iter().find(|((_, other), _)| other.parent() != chosen.parent()) {
            let both = format!("{} and {}", chosen.display(), other.display());
            return Err(Error::data(format!("{both} are the same table; name the folder of one download")));
        }
        if let Some(((_, other), _)) = others.first() {
            let (read, ignored) = (chosen.display().to_string(), other.display().to_string());
            account.warn(ConvertWarning::TwoCopies { read, ignored });
        }
        files.iter().map(|file| RawTable::open(file)).collect()
    }

    fn require(&self, name: &str, account: &mut Account) -> Result<Vec<RawTable>> {
        self.find(&[name], "name the folder of a whole download".into(), account)
    }
}

/// MIMIC-IV gives only the year of birth.
fn age_in_year(birth_year: i64, time: i64) -> Option<f64> {
    Some(f64::from(DateTime::from_timestamp(time, 0)?.year()) - birth_year as f64)
}
