//! The public demos of MIMIC-III, MIMIC-IV and its MEDS edition, against values found with other tools.

use std::collections::HashMap;

use deconf::{Table, read_table};
use itertools::{Itertools, izip};

use super::hospital::Converted;
use crate::support::{Scratch, outside_data};

const DEMOS: [(&str, &str); 3] =
    [("mimic", "mimic-iii-demo"), ("mimic", "mimic-iv-demo"), ("meds", "mimic-iv-demo-meds")];

/// Valid values and their median to one decimal, over the whole table, in III and in IV.
const COUNTS: [(&str, [(u64, f64); 2]); 31] = [
    ("heart_rate", [(15_470, 87.0), (13_910, 90.0)]),
    ("sbp", [(15_898, 114.0), (14_358, 112.0)]),
    ("dbp", [(15_892, 56.0), (14_359, 60.0)]),
    ("mbp", [(15_882, 74.0), (14_371, 75.0)]),
    ("resp_rate", [(16_492, 20.0), (15_196, 20.0)]),
    ("temperature", [(4_673, 36.9), (3_767, 36.9)]),
    ("spo2", [(15_286, 98.0), (13_540, 97.0)]),
    ("fio2", [(2_427, 50.0), (1_743, 40.0)]),
    ("glucose_charted", [(4_124, 130.0), (2_777, 140.0)]),
    ("body_weight", [(145, 72.1), (129, 77.4)]),
    ("gcs_eye", [(4_002, 4.0), (3_274, 4.0)]),
    ("gcs_verbal", [(3_985, 1.0), (3_266, 4.0)]),
    ("gcs_motor", [(3_972, 6.0), (3_251, 6.0)]),
    ("wbc", [(2_022, 8.1), (2_775, 9.3)]),
    ("bicarbonate", [(2_151, 25.0), (2_863, 25.0)]),
    ("creatinine", [(2_173, 0.9), (3_003, 1.0)]),
    ("chloride", [(2_247, 104.0), (3_082, 101.0)]),
    ("glucose", [(2_403, 121.0), (2_971, 122.0)]),
    ("haematocrit", [(2_443, 29.0), (3_051, 30.0)]),
    ("haemoglobin", [(2_149, 9.7), (2_928, 9.8)]),
    ("platelets", [(2_085, 182.0), (2_820, 190.0)]),
    ("potassium", [(2_534, 4.0), (3_321, 4.1)]),
    ("ptt", [(1_415, 36.9), (1_483, 33.4)]),
    ("inr", [(1_378, 1.5), (1_464, 1.3)]),
    ("pt", [(1_377, 15.5), (1_464, 14.0)]),
    ("sodium", [(2_292, 139.0), (3_148, 137.0)]),
    ("bun", [(2_158, 24.0), (2_973, 19.0)]),
    ("lactate", [(578, 2.2), (758, 1.8)]),
    ("anion_gap", [(2_134, 13.0), (2_860, 14.0)]),
    ("albumin", [(413, 3.0), (625, 3.6)]),
    ("bilirubin", [(629, 1.1), (1_146, 0.5)]),
];

fn convert(scratch: &Scratch, (format, folder): (&str, &str)) -> Converted {
    Converted::run(scratch, &format!("{format} '{}'", outside_data(folder)))
}

fn cells(table: &Table, column: &str) -> HashMap<(i64, i64), f64> {
    let [stays, times, values] = ["stay_id", "time", column].map(|name| table.numbers(name).unwrap());
    izip!(stays, times, values).map(|(stay, time, value)| ((stay as i64, time as i64), value)).collect()
}

#[track_caller]
fn assert_agree(ours: &Table, theirs: &Table, column: &str, first_row: i64) {
    let (ours, theirs) = (cells(ours, column), cells(theirs, column));
    assert!(ours.keys().sorted().eq(theirs.keys().sorted()), "the rows differ");
    let agree = |a: f64, b: f64| (a - b).abs() <= 1e-4 * b.abs().max(1.0) || (a.is_nan() && b.is_nan());
    let differing = ours.iter().filter(|(row, value)| row.1 >= first_row && !agree(**value, theirs[row]));
    assert_eq!(differing.map(|(row, value)| (row, value, theirs[row])).collect_vec(), [], "{column}");
}

#[test]
#[ignore = "needs DECONF_DATA"]
fn counts_and_medians_are_those_of_the_raw_tables() {
    for (demo, edition) in DEMOS.into_iter().zip([0, 1, 1]) {
        let done = convert(&Scratch::new(), demo);
        for (name, expected) in COUNTS {
            let concept = done.concept(name);
            let (valid, median) = (concept["valid"].as_u64().unwrap(), concept["median"].as_f64().unwrap());
            // The MEDS edition has lost a few laboratory rows.
            let lost = if demo.0 == "meds" { 4 } else { 0 };
            let (count, rounded_median) = expected[edition];
            assert!((count - lost..=count).contains(&valid), "{name} in {demo:?}: {valid}");
            assert!((median - rounded_median).abs() < 0.051, "{name} in {demo:?}: {median}");
        }
    }
}

#[test]
#[ignore = "needs DECONF_DATA"]
fn mimic_iv_agrees_with_an_extract_made_with_pandas() {
    let extract = read_table(outside_data("icu-extract/mimic-iv-6h.csv").as_ref()).unwrap();
    let measurements = "heart_rate sbp mbp resp_rate temperature spo2 wbc creatinine platelets lactate";
    for demo in &DEMOS[1..] {
        let done = convert(&Scratch::new(), *demo);
        measurements.split(' ').for_each(|column| assert_agree(&done.panel, &extract, column, 1));
        ["vasopressor", "ventilation"].iter().for_each(|column| assert_agree(&done.panel, &extract, column, 0));
    }
}

#[test]
#[ignore = "needs DECONF_DATA"]
fn meds_gives_the_panel_of_the_raw_tables() {
    let [raw, meds] = [DEMOS[1], DEMOS[2]].map(|demo| convert(&Scratch::new(), demo).panel);
    // The MEDS edition has no microbiology table.
    for column in raw.names().filter(|name| !["sex", "cultures"].contains(name)) {
        // It also lacks one result of urea, in a first row.
        assert_agree(&meds, &raw, column, i64::from(column == "bun"));
    }
}

#[test]
#[ignore = "needs DECONF_DATA"]
fn each_demo_goes_to_a_report_with_no_role_flags() {
    for demo in DEMOS {
        let scratch = Scratch::new();
        convert(&scratch, demo);
        scratch.ok("fit panel.parquet -o model");
        assert!(scratch.read("model/report.html").contains("vasopressor"));
    }
}
