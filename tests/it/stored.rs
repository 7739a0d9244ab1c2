//! Panels and models that a release stored open, whole, in every later one. Never regenerate `tests/stored`: add a
//! folder for each new format version.

use deconf::Table;

use crate::support::{Scratch, assert_mentions};

#[track_caller]
fn assert_same(now: &Table, then: &Table, columns: &[&str]) {
    assert!(now.batch.num_rows() == then.batch.num_rows() && now.batch.num_rows() > 0);
    for column in columns {
        for (now, then) in now.numbers(column).unwrap().into_iter().zip(then.numbers(column).unwrap()) {
            // Processors with other vector instructions round differently.
            let is_near = (now - then).abs() < 1e-3 * (1.0 + then.abs());
            assert!(is_near || now.is_nan() && then.is_nan(), "{column}: {now}, not {then}");
        }
    }
}

#[test]
fn every_stored_format_gives_the_results_that_it_gave() {
    let folders = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stored")).unwrap();
    let folders: Vec<_> = folders.map(|entry| entry.unwrap().path()).collect();
    assert_eq!(folders.len(), deconf::FORMAT_VERSION as usize);
    for folder in folders {
        let (scratch, stored) = (Scratch::new(), |name: &str| format!("'{}'", folder.join(name).display()));
        let (model, panel) = (stored("model"), stored("panel.parquet"));
        let expected = |name: &str| deconf::read_table(&folder.join(name)).unwrap();
        assert_eq!(scratch.json(&format!("inspect {panel}"))["roles"]["event"], "death");

        scratch.ok(&format!("predict {model} {panel} --plans {} --all -o out.csv", stored("plans.csv")));
        let forecast = ["estimate", "lower", "upper", "effect", "substitute_sd", "support"];
        assert_same(&scratch.read_table("out.csv"), &expected("forecasts.csv"), &forecast);

        scratch.ok(&format!("augment {model} {panel} -o out.parquet"));
        let added = ["z1", "z1_sd", "propensity_vasopressor", "propensity_antibiotic", "weight"];
        assert_same(&scratch.read_table("out.parquet"), &expected("augmented.parquet"), &added);

        assert_eq!(scratch.json(&format!("check {model}"))["verdict"], "warn");
        assert_mentions(&scratch.ok(&format!("check {model} {panel}")).stderr, &["patients that the model trained on"]);
    }
}
