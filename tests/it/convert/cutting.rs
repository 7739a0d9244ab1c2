//! No leak from the future: cutting the raw events at some time changes no row that was completed before it.

use itertools::Itertools;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::hospital::Hospital;

/// In each row `S` is a random time, `E` a later one, `D` the start of a day and `V` a value.
const ROWS: [(&str, &[&str]); 8] = [
    (
        "chartevents",
        &[
            "100,52,S,,V,,",
            "200,220052,S,,V,0,0",
            "100,762,S,,V,,",
            "100,506,S,5,5,,",
            "100,467,S,Face Tent,,,",
            "200,223758,S,Comfort measures only,,0,0",
            "200,223758,S,Full code,,0,0",
        ],
    ),
    ("labevents", &["1,50813,S,,V", "2,51301,S,,V"]),
    (
        "inputevents_cv",
        &["100,30047,S,,,V,mcgmin,", "100,30047,S,V,mg,,,", "100,30047,S,,,,,Stopped", "100,30018,S,V,ml,,,"],
    ),
    (
        "inputevents_mv",
        &[
            "200,221662,S,E,,,V,mcg/kg/min,",
            "200,225798,S,E,1,dose,,,",
            "200,225158,S,E,,,V,mL/hour,",
            "200,225828,S,E,V,ml,,,",
        ],
    ),
    ("outputevents", &["100,40055,S,V,"]),
    ("procedureevents_mv", &["200,225792,S,E,"]),
    ("prescriptions", &["10,Meropenem,D,D,MAIN,IV"]),
    ("microbiologyevents", &["1,URINE,D,", "2,URINE,D,S"]),
];

fn random_hospital(seed: u64) -> Hospital {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let mut hospital = Hospital::iii().only("admissions", &["1,10,@49", "2,20,"]);
    for (table, templates) in ROWS {
        for template in templates.iter().flat_map(|template| [template; 4]) {
            let start = f64::from(random.random_range(-8..104)) / 2.0;
            let mut fill = |cell: &str| match cell {
                "S" => format!("@{start}"),
                "E" => format!("@{}", start + f64::from(random.random_range(1..9))),
                "D" => format!("@{}", (start / 24.0).floor() * 24.0),
                "V" => random.random_range(5..50).to_string(),
                other => other.to_owned(),
            };
            hospital = hospital.with(table, &[&template.split(',').map(&mut fill).join(",")]);
        }
    }
    hospital
}

/// The records as they stood at `hour`: nothing later has begun, and nothing has ended later.
fn cut(mut hospital: Hospital, hour: f64) -> Hospital {
    let is_later = |cell: &str| cell.strip_prefix('@').is_some_and(|time| time.parse::<f64>().unwrap() >= hour);
    for (table, rows) in &mut hospital.tables {
        let ending = match *table {
            "icustays" => format!("@{hour}"),
            _ => String::new(),
        };
        let has_begun = |row: &String| !row.split(',').find(|cell| cell.starts_with('@')).is_some_and(is_later);
        // A culture's time follows its date.
        rows.retain(|row| match *table {
            "admissions" => true,
            "microbiologyevents" => !row.split(',').any(is_later),
            _ => has_begun(row),
        });
        for row in rows {
            *row = row.split(',').map(|cell| if is_later(cell) { &ending } else { cell }).join(",");
        }
    }
    hospital
}

#[test]
fn cutting_the_events_changes_no_earlier_row() {
    for seed in 0..4 {
        let hospital = random_hospital(seed);
        let whole = hospital.convert("--step 3h");
        for hour in [9.0, 19.5, 27.0, 42.0] {
            let part = cut(hospital.clone(), hour).convert("--step 3h");
            // Row t is complete at the hour 3t + 6, and all but its treatments and ending one step before.
            let complete = (hour / 3.0) as usize - 1;
            for (stay, column) in [100, 200].into_iter().cartesian_product(whole.panel.names().collect_vec()) {
                if ["sex", "record_system"].contains(&column) {
                    continue;
                }
                let is_later = ["antibiotic", "vasopressor", "ventilation", "death", "discharge"].contains(&column);
                let rows = complete + usize::from(!is_later);
                let [before, after] = [&whole, &part].map(|done| done.values(stay, column)[..rows].to_vec());
                assert_eq!(format!("{before:?}"), format!("{after:?}"), "{column} of {stay}, seed {seed}, hour {hour}");
            }
        }
        assert!(whole.values(100, "vasopressor").contains(&1.0));
    }
}
