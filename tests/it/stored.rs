//! Panels and models that a release stored open, whole, in every later one. Never regenerate `tests/stored`: add a
//! folder for each new format version.

use crate::support::Scratch;

#[test]
fn every_stored_format_gives_the_forecasts_that_it_gave() {
    let folders = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stored")).unwrap();
    let folders: Vec<_> = folders.map(|entry| entry.unwrap().path()).collect();
    assert_eq!(folders.len(), deconf::FORMAT_VERSION as usize);
    for folder in folders {
        let (scratch, stored) = (Scratch::new(), |name: &str| format!("'{}'", folder.join(name).display()));
        let (model, panel) = (stored("model"), stored("panel.parquet"));
        assert_eq!(scratch.json(&format!("inspect {panel}"))["roles"]["event"], "death");
        scratch.ok(&format!("check {model}"));
        scratch.ok(&format!("predict {model} {panel} --plans {} --all -o out.csv", stored("plans.csv")));
        let (now, then) = (scratch.read_table("out.csv"), deconf::read_table(&folder.join("forecasts.csv")).unwrap());
        assert!(now.batch.num_rows() == then.batch.num_rows() && now.batch.num_rows() > 0);
        for column in ["estimate", "lower", "upper", "effect", "substitute_sd", "support"] {
            for (now, then) in now.numbers(column).unwrap().into_iter().zip(then.numbers(column).unwrap()) {
                // Processors with other vector instructions round differently.
                assert!(
                    (now - then).abs() < 1e-3 * (1.0 + then.abs()) || now.is_nan() && then.is_nan(),
                    "{column}: {now}, not {then}"
                );
            }
        }
    }
}
