//! Panels and models that a release stored open, whole, in every later one. Never regenerate a released format's
//! folder in `tests/stored`: add one for each new format version.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use deconf::{CheckPatients, FORMAT_VERSION, Model, Output, PredictSettings, Silent, Table};
use itertools::Itertools;
use serde_json::{Value, json};

use crate::support::{Scratch, assert_mentions};

fn stored(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stored").join(name)
}

fn folders() -> Vec<PathBuf> {
    std::fs::read_dir(stored("")).unwrap().map(|entry| entry.unwrap().path()).sorted().collect()
}

fn read_json(path: &Path) -> Value {
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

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

/// `model` gives the results that are stored in `folder`.
fn assert_stored_results(folder: &Path, model: &Path) {
    let (scratch, quoted) = (Scratch::new(), |path: &Path| format!("'{}'", path.display()));
    let (model, panel, plans) =
        (quoted(model), quoted(&folder.join("panel.parquet")), quoted(&folder.join("plans.csv")));
    let expected = |name: &str| deconf::read_table(&folder.join(name)).unwrap();
    assert_eq!(scratch.json(&format!("inspect {panel}"))["roles"]["event"], "death");

    scratch.ok(&format!("predict {model} {panel} --plans {plans} --all -o out.csv"));
    let forecast = ["estimate", "lower", "upper", "effect", "substitute_sd", "support"];
    assert_same(&scratch.read_table("out.csv"), &expected("forecasts.csv"), &forecast);

    scratch.ok(&format!("augment {model} {panel} -o out.parquet"));
    let added = ["z1", "z1_sd", "propensity_vasopressor", "propensity_antibiotic", "weight"];
    assert_same(&scratch.read_table("out.parquet"), &expected("augmented.parquet"), &added);

    let checks = read_json(&folder.join("model/checks.json"));
    assert_eq!(scratch.json(&format!("check {model}"))["verdict"], checks["verdict"].as_str().unwrap());
    assert_mentions(&scratch.ok(&format!("check {model} {panel}")).stderr, &["patients that the model trained on"]);
}

#[test]
fn every_stored_format_gives_the_results_that_it_gave_and_again_when_rewritten() {
    let mut versions = Vec::new();
    for folder in folders() {
        assert_stored_results(&folder, &folder.join("model"));
        let (scratch, model) = (Scratch::new(), Model::load(&folder.join("model")).unwrap());
        let output = Output::folder(&scratch.path("model"), "fit", false).unwrap();
        model.write(&output).unwrap();
        output.commit().unwrap();
        assert_stored_results(&folder, &scratch.path("model"));
        let again = Model::load(&scratch.path("model")).unwrap();
        assert_eq!((again.manifest.format_version, &again.metrics), (FORMAT_VERSION, &model.metrics));
        versions.push(model.manifest.format_version);
    }
    assert_eq!(versions.into_iter().dedup().collect_vec(), (1..=FORMAT_VERSION).collect_vec());
}

/// A copy of a stored model, as `model`.
fn copy_model(folder: &Path) -> Scratch {
    let scratch = Scratch::new();
    for file in std::fs::read_dir(folder.join("model")).unwrap().map(Result::unwrap) {
        scratch.write(&format!("model/{}", file.file_name().display()), std::fs::read(file.path()).unwrap());
    }
    scratch
}

/// Replaces a file of `model`, and its checksum with it.
fn replace(scratch: &Scratch, name: &str, bytes: &[u8]) {
    let mut manifest = scratch.read_json("model/manifest.json");
    manifest["files"][name] = format!("{:016x}", xxhash_rust::xxh3::xxh3_64(bytes)).into();
    scratch.write("model/manifest.json", manifest.to_string());
    scratch.write(&format!("model/{name}"), bytes);
}

fn replace_value(scratch: &Scratch, whole: &Value, pointer: &str, value: Value) {
    let mut edited = whole.clone();
    *edited.pointer_mut(pointer).unwrap() = value;
    replace(scratch, "model.json", edited.to_string().as_bytes());
}

#[test]
fn the_warnings_of_format_1_are_repeated_as_caveats() {
    let scratch = copy_model(&stored("1"));
    let mut metrics = scratch.read_json("model/metrics.json");
    metrics["warnings"] = json!(["`mbp` looks odd."]);
    scratch.write("model/metrics.json", metrics.to_string());
    let summary = scratch.json(&format!("predict model '{}' -o out.csv", stored("1/panel.parquet").display()));
    assert!(summary["caveats"][0]["code"] == "recorded" && summary["warnings"][0] == "`mbp` looks odd.", "{summary}");
}

#[test]
fn an_inconsistent_model_is_refused_with_the_cause() {
    let scratch = copy_model(&stored("2"));
    let refused =
        |phrase| assert_mentions(&Model::load(&scratch.path("model")).unwrap_err().to_string(), &["damaged", phrase]);
    let whole = scratch.read_json("model/model.json");
    for (pointer, value, phrase) in [
        ("/factor/network/lstm/1/series/columns/0", json!("lactat"), "`lactat`"),
        ("/factor/network/lstm/1/series/source", json!("moon"), "`moon`"),
        ("/factor/network/lstm/1/series/statistic", json!("mode"), "`mode`"),
        ("/factor/network/heads", json!([]), "has the shape"),
        ("/factor/network/tensors", json!("other"), "no tensor `other.lstm"),
        ("/treatments/0/kind", json!("dose"), "`dose`"),
        ("/outcome_models/0/regression/msm/by_target/0/by_step/1/slopes", json!([1.0]), "slopes has 1 entries"),
        ("/outcome_models/1/adjustment", json!("observed"), "`z1`"),
        ("/outcome_models/2/regression/rmsn/members", json!(1), "nothing in it uses the tensor `rmsn.observed.member2"),
    ] {
        replace_value(&scratch, &whole, pointer, value);
        refused(phrase);
    }
    replace(&scratch, "model.json", whole.to_string().as_bytes());
    let mut weights = std::fs::read(scratch.path("model/weights.safetensors")).unwrap();
    *weights.last_chunk_mut().unwrap() = f32::NAN.to_le_bytes();
    replace(&scratch, "weights.safetensors", &weights);
    refused("not finite");
}

/// The pointer to the last value under each path of keys.
fn collect_pointers(value: &Value, keys: String, pointer: String, found: &mut BTreeMap<String, String>) {
    for (at, item) in value.as_array().into_iter().flatten().enumerate() {
        collect_pointers(item, format!("{keys}/"), format!("{pointer}/{at}"), found);
    }
    for (key, field) in value.as_object().into_iter().flatten() {
        collect_pointers(field, format!("{keys}/{key}"), format!("{pointer}/{key}"), found);
    }
    found.insert(keys, pointer);
}

#[test]
fn no_edit_of_a_model_causes_a_panic() {
    // On a panel this small, handing work between threads takes longer than the work.
    let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
    for folder in [stored("1-lags"), stored("2")] {
        let (scratch, mut pointers, mut refused) = (copy_model(&folder), BTreeMap::new(), 0);
        let whole = scratch.read_json("model/model.json");
        let panel = Model::load(&folder.join("model")).unwrap().read_panel(&folder.join("panel.parquet")).unwrap();
        collect_pointers(&whole, String::new(), String::new(), &mut pointers);
        for pointer in pointers.values() {
            let edits = match whole.pointer(pointer).unwrap() {
                Value::Array(items) => vec![json!([]), json!(items.get(1..)), json!([&items[..], &items[..]].concat())],
                Value::Number(number) if number.is_f64() => vec![json!(0), json!(-1e30)],
                Value::Number(_) => vec![json!(0), json!(77), json!(u64::MAX)],
                Value::Bool(flag) => vec![json!(!flag)],
                Value::String(_) | Value::Null => vec![json!("age"), json!(-1)],
                Value::Object(_) => vec![Value::Null],
            };
            for edit in edits {
                println!("{pointer} = {edit:.40}");
                replace_value(&scratch, &whole, pointer, edit);
                let Ok(model) = Model::load(&scratch.path("model")).inspect_err(|_| refused += 1) else { continue };

                let settings = PredictSettings { all: true, horizon: Some(model.horizon()), ..Default::default() };
                pool.install(|| {
                    _ = (model.predict(&panel, &settings, None, &Silent), model.augment(&panel, &Silent));
                    _ = deconf::check(&model, &panel, CheckPatients::Auto, None, &Silent);
                });
            }
        }
        assert!(refused > pointers.len(), "{refused} edits of {} values were refused", pointers.len());
    }
}

/// With `DECONF_WRITE_STORED` set, the copy is the current format's folder in `tests/stored`.
#[test]
fn a_fresh_model_gives_its_results_from_a_copy() {
    let scratch = Scratch::new();
    scratch.ok("simulate icu -o cohort --patients 80 --steps 6 --dropout 4 --counterfactual-patients 1");
    let networks = ["factor.network", "rmsn.numerator", "rmsn.denominator", "rmsn.network"];
    let sizes = networks.map(|network| format!("[{network}]\nunits = 4\nhead_units = 3\nepochs = 10\npatience = 0\n"));
    let general = "lags = [{column = 'mbp', lag = 3}]\nfactor.draws = 3\nmsm.interactions = true\nrmsn.members = 2\n";
    scratch.write("small.toml", general.to_owned() + &sizes.concat());
    let roles = "--treatments vasopressor,antibiotic --outcomes mbp,lactate --covariates spo2 --outcome-timing after";
    scratch.ok(&format!("fit cohort/panel.parquet -o model --horizon 2 --config small.toml {roles}"));
    std::fs::copy(stored("1/plans.csv"), scratch.path("plans.csv")).unwrap();
    scratch.ok("predict model cohort/panel.parquet --plans plans.csv --all -o forecasts.csv");
    scratch.ok("augment model cohort/panel.parquet -o augmented.parquet");
    let is_kept = std::env::var_os("DECONF_WRITE_STORED").is_some();
    let folder = if is_kept { stored(&FORMAT_VERSION.to_string()) } else { scratch.path("stored") };
    std::fs::create_dir_all(folder.join("model")).unwrap();
    let model = ["manifest.json", "model.json", "weights.safetensors", "checks.json", "metrics.json", "screen.json"];
    let others = ["cohort/panel.parquet", "plans.csv", "forecasts.csv", "augmented.parquet"];
    for name in model.map(|name| format!("model/{name}")).into_iter().chain(others.map(String::from)) {
        std::fs::copy(scratch.path(&name), folder.join(name.trim_start_matches("cohort/"))).unwrap();
    }
    assert_stored_results(&folder, &folder.join("model"));
}
