//! Made-up MIMIC folders, and reading the panels made from them.

use std::collections::BTreeMap;
use std::io::Write;

use deconf::Table;
use itertools::Itertools;
use serde_json::Value;

use crate::support::Scratch;

pub const NONE: f64 = f64::NAN;

/// Rows are CSV text in which `@h` stands for the time `h` hours after 2150-01-10 00:00.
#[derive(Clone)]
pub struct Hospital {
    is_iii: bool,
    pub tables: BTreeMap<&'static str, Vec<String>>,
}

impl Hospital {
    /// Patient 1, aged 60, with the stay 100 from hour 0 to hour 27. Each treatment table has an unrelated row.
    pub fn iv() -> Self {
        Self::new(
            false,
            [
                ("patients", "subject_id,gender,anchor_age,anchor_year,dod\n1,F,58,2148,"),
                ("admissions", "subject_id,hadm_id,deathtime\n1,10,"),
                ("icustays", "subject_id,hadm_id,stay_id,intime,outtime\n1,10,100,@0,@27"),
                ("chartevents", "stay_id,itemid,charttime,value,valuenum"),
                ("labevents", "subject_id,itemid,charttime,value,valuenum"),
                (
                    "inputevents",
                    "stay_id,itemid,starttime,endtime,amount,amountuom,rate,rateuom,statusdescription\n100,1,@1,@2,,,,,",
                ),
                ("outputevents", "stay_id,itemid,charttime,value"),
                ("procedureevents", "stay_id,itemid,starttime,endtime,STATUSDESCRIPTION\n100,1,@1,@2,"),
                ("prescriptions", "hadm_id,drug,starttime,stoptime,drug_type,route\n10,Aspirin,@1,@2,MAIN,PO"),
                ("microbiologyevents", "subject_id,spec_type_desc,chartdate,charttime\n1,MRSA SCREEN,@0,@1"),
            ],
        )
    }

    /// The stay 100 of patient 1 in CareVue and 200 of patient 2 in MetaVision, both from hour 0 to hour 51.
    pub fn iii() -> Self {
        Self::new(
            true,
            [
                ("patients", "subject_id,gender,dob,dod\n1,F,1850-01-10 00:00:00,\n2,M,2100-01-11 00:00:00,"),
                ("admissions", "subject_id,hadm_id,deathtime\n1,10,\n2,20,"),
                (
                    "icustays",
                    "subject_id,hadm_id,icustay_id,dbsource,intime,outtime\n1,10,100,carevue,@0,@51\n2,20,200,metavision,@0,@51",
                ),
                (
                    "chartevents",
                    "icustay_id,itemid,charttime,value,valuenum,warning,error\n100,618,@1,,12,,\n200,220210,@1,,12,0,0",
                ),
                ("labevents", "subject_id,itemid,charttime,value,valuenum"),
                ("inputevents_cv", "icustay_id,itemid,charttime,amount,amountuom,rate,rateuom,stopped\n100,1,@1,,,,,"),
                (
                    "inputevents_mv",
                    "icustay_id,itemid,starttime,endtime,amount,amountuom,rate,rateuom,statusdescription\n200,1,@1,@2,,,,,",
                ),
                ("outputevents", "icustay_id,itemid,charttime,value,iserror"),
                ("procedureevents_mv", "icustay_id,itemid,starttime,endtime,statusdescription\n200,1,@1,@2,"),
                ("prescriptions", "hadm_id,drug,startdate,enddate,drug_type,route\n10,Aspirin,@0,@0,MAIN,PO"),
                ("microbiologyevents", "subject_id,spec_type_desc,chartdate,charttime"),
            ],
        )
    }

    fn new<const N: usize>(is_iii: bool, tables: [(&'static str, &str); N]) -> Self {
        Self { is_iii, tables: tables.map(|(name, text)| (name, text.lines().map(str::to_owned).collect())).into() }
    }

    pub fn with(mut self, table: &str, rows: &[&str]) -> Self {
        self.tables.get_mut(table).unwrap().extend(rows.iter().map(|row| row.to_string()));
        self
    }

    /// Replaces a table's rows.
    pub fn only(mut self, table: &str, rows: &[&str]) -> Self {
        self.tables.get_mut(table).unwrap().truncate(1);
        self.with(table, rows)
    }

    /// Writes the folder `raw`: III with upper-case names and plain files, IV in subfolders and gzipped.
    pub fn write(&self) -> Scratch {
        let scratch = Scratch::new();
        for (name, rows) in &self.tables {
            let body: String = rows[1..].iter().map(|row| with_times(row) + "\n").collect();
            if self.is_iii {
                scratch
                    .write(&format!("raw/{}.csv", name.to_uppercase()), format!("{}\n{body}", rows[0].to_uppercase()));
            } else {
                let module = if rows[0].contains("stay_id") { "icu" } else { "hosp" };
                scratch.write(&format!("raw/{module}/{name}.csv.gz"), gzip(format!("{}\n{body}", rows[0])));
            }
        }
        scratch
    }

    #[track_caller]
    pub fn convert(&self, flags: &str) -> Converted {
        Converted::run(&self.write(), &format!("mimic raw {flags}"))
    }
}

pub fn seconds(hours: f64) -> i64 {
    let origin = chrono::NaiveDate::from_ymd_opt(2150, 1, 10).unwrap().and_hms_opt(0, 0, 0).unwrap();
    origin.and_utc().timestamp() + (hours * 3600.0).round() as i64
}

pub fn with_times(row: &str) -> String {
    let time = |hours: &str| chrono::DateTime::from_timestamp(seconds(hours.parse().unwrap()), 0).unwrap().naive_utc();
    row.split(',').map(|cell| cell.strip_prefix('@').map_or(cell.to_owned(), |hours| time(hours).to_string())).join(",")
}

pub fn gzip(text: impl AsRef<[u8]>) -> Vec<u8> {
    let mut archive = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    archive.write_all(text.as_ref()).unwrap();
    archive.finish().unwrap()
}

pub struct Converted {
    pub panel: Table,
    pub summary: Value,
    pub stderr: String,
}

impl Converted {
    /// Writes `panel.parquet`.
    #[track_caller]
    pub fn run(scratch: &Scratch, arguments: &str) -> Self {
        let run = scratch.ok(&format!("convert {arguments} -o panel.parquet --force --json"));
        let summary = serde_json::from_str(&run.stdout).unwrap();
        Self { panel: scratch.read_table("panel.parquet"), summary, stderr: run.stderr }
    }

    pub fn stays(&self) -> Vec<i64> {
        self.panel.numbers("stay_id").unwrap().into_iter().map(|id| id as i64).dedup().collect()
    }

    pub fn values(&self, stay: i64, column: &str) -> Vec<f64> {
        let rows = self.panel.numbers("stay_id").unwrap().into_iter().zip(self.panel.numbers(column).unwrap());
        rows.filter(|(id, _)| *id == stay as f64).map(|(_, value)| value).collect()
    }

    /// Checks all of a stay's values in a column.
    #[track_caller]
    pub fn has<T: Into<f64>>(&self, stay: i64, column: &str, expected: impl IntoIterator<Item = T>) {
        let expected = expected.into_iter().map(Into::into).collect_vec();
        assert_eq!(format!("{:?}", self.values(stay, column)), format!("{expected:?}"), "{column} of stay {stay}");
    }

    pub fn concept(&self, name: &str) -> &Value {
        self.summary["concepts"].as_array().unwrap().iter().find(|concept| concept["name"] == name).unwrap()
    }

    pub fn warning(&self, code: &str) -> &Value {
        self.summary["warnings"].as_array().unwrap().iter().find(|warning| warning["code"] == code).unwrap()
    }

    /// How many stays the filter with these words removed.
    pub fn removed(&self, words: &str) -> u64 {
        let mut steps = self.summary["cohort"].as_array().unwrap().iter();
        steps.find(|step| step["filter"].as_str().unwrap().contains(words)).unwrap()["removed"].as_u64().unwrap()
    }
}
