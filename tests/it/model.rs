//! `fit` and `predict` as commands: their options, their refusals and the model folder.

use std::sync::atomic::{AtomicIsize, Ordering};

use deconf::{Error, FitSettings, Model, Progress};

use crate::forecasts::{edit_panel, fitted_icu, keyed};
use crate::support::{Scratch, assert_mentions};

#[test]
fn plans_origins_and_horizons() {
    let scratch = fitted_icu();
    let default = scratch.ok("predict model panel.csv -o out.csv");
    assert_mentions(&default.stdout, &["150 origins", "vasopressor=1", "keeps its value from the row before"]);
    let table = scratch.read_table("out.csv");
    let keys = ["id", "outcome", "plan", "reference"];
    let [estimate, effect, support] = ["estimate", "effect", "support"].map(|column| keyed(&table, &keys, column));
    let (on, off) = ("7 mbp vasopressor=1 vasopressor=0", "7 mbp vasopressor=0 vasopressor=0");
    assert!((effect[on] - (estimate[on] - estimate[off])).abs() < 1e-9 && effect[off] == 0.0);
    assert!(support[on] > 0.0 && support[on] + support[off] <= 1.0);

    let late = scratch.json("predict model panel.csv -o out.csv --force --origin 8 --plan vasopressor=1");
    assert_eq!(late["origins"].as_u64().unwrap() + late["skipped"].as_u64().unwrap(), 150);
    assert!(late["skipped"].as_u64().unwrap() > 0);
    let predict = |options: &str| format!("predict model panel.csv -o other.csv {options}");
    scratch.fails(&predict("--horizon 4"), 2, &["from 1 to 3", "--horizon"]);
    scratch.fails(&predict("--plan vasopressor=1/1/1/0"), 2, &["from 1 to 3"]);
    scratch.fails(&predict("--plan 'vasopressor=if mbp<65'"), 2, &["deconf effect"]);
    scratch.fails(&predict("--origin 99"), 1, &["no unit has the origin"]);
    assert!(!scratch.path("other.csv").exists());
}

#[test]
fn a_file_of_plans_gives_each_origin_its_own_reference() {
    let scratch = fitted_icu();
    let predict = "predict model panel.csv --plans plans.csv -o out.csv --force";
    let header = "id,origin,plan,step,vasopressor\n";
    scratch.write(
        "plans.csv",
        format!("{header}3,0,b,2,0\n3,0,a,1,0\n3,0,b,1,1\n4,0,a,1,0\n4,0,b,1,1\n4,0,b,2,0\n4,50,a,1,0\n"),
    );
    assert_eq!(scratch.json(predict)["skipped"], 1);
    let effects = keyed(&scratch.read_table("out.csv"), &["outcome", "id", "plan", "reference", "step"], "effect");
    assert!(effects["mbp 3 b b 2"] == 0.0 && effects["mbp 3 a b 1"] != 0.0 && effects["mbp 4 b a 2"].is_nan());
    let from_file = keyed(&scratch.read_table("out.csv"), &["outcome", "id", "plan", "step"], "estimate");
    scratch.ok("predict model panel.csv --plan 'b: vasopressor=1/0' --origin 0 -o out.csv --force");
    assert_eq!(
        keyed(&scratch.read_table("out.csv"), &["outcome", "id", "plan", "step"], "estimate")["mbp 3 b 2"],
        from_file["mbp 3 b 2"]
    );

    for (rows, phrases) in [
        ("3,0,a,2,1", ["plan `a` of unit 3", "no step 1"]),
        ("3,0,a,1,1\n3,0,a,1,0", ["data row 2", "step 1 twice"]),
        ("9999,0,a,1,1", ["unit 9999", "panel.csv"]),
        ("3,0,a,1,2", ["`vasopressor`", "0 or 1"]),
        ("3,0,a,4,1", ["`step`", "--horizon"]),
    ] {
        scratch.write("plans.csv", format!("{header}{rows}\n"));
        scratch.fails(predict, 1, &phrases);
    }
    scratch.write("plans.csv", "id,origin,plan,step,vasopressor,antibiotc\n3,0,a,1,1,1\n");
    scratch.fails(predict, 1, &["`antibiotc`", "`antibiotic`"]);
}

#[test]
fn a_damaged_or_newer_model_and_an_unlike_panel_are_refused() {
    let scratch = fitted_icu();
    let predict = "predict model panel.csv -o out.csv";
    for file in ["weights.safetensors", "model.json", "manifest.json", "checks.json"] {
        let (name, whole) = (format!("model/{file}"), std::fs::read(scratch.path("model").join(file)).unwrap());
        scratch.write(&name, &whole[..whole.len() / 2]);
        scratch.fails(predict, 1, &[file, "damaged"]);
        scratch.write(&name, whole);
    }
    scratch.write("renamed.csv", scratch.read("panel.csv").replacen("lactate", "other", 1));
    scratch.fails("predict model renamed.csv -o out.csv", 1, &["renamed.csv", "`lactate`"]);
    edit_panel(&scratch, "odd.csv", |column, rows| rows[0][column("mbp")] = "9000".into());
    assert_mentions(&scratch.ok("predict model odd.csv -o odd.parquet").stderr, &["`mbp`", "9000"]);
    scratch.fails("predict cohort panel.csv -o out.csv", 1, &["not a model folder"]);
    scratch.write("model/manifest.json", r#"{"format_version": 99}"#);
    scratch.fails(predict, 1, &["format 99", "upgrade"]);
}

#[test]
fn one_treatment_at_one_time_with_a_binary_outcome() {
    let scratch = Scratch::new();
    // The risk is 0.2 + 0.4 x - 0.1 a, and those with x are treated more often.
    let row = |id: u32| {
        let (x, a) = (id % 2, u32::from(id / 2 % 4 < 1 + 2 * (id % 2)));
        format!("{id},{x},{a},{}\n", u32::from(id / 8 % 10 < 2 + 4 * x - a))
    };
    scratch.write("panel.csv", format!("id,x,a,y\n{}", (0..4000).map(row).collect::<String>()));
    let fit =
        scratch.ok("fit panel.csv -o model --id id --treatments a --covariates x --outcomes y --outcome-timing after");
    assert_mentions(&fit.stdout, &["substitutes are inferred", "The horizon is 1, not 5"]);
    for estimator in ["msm", "rmsn"] {
        let summary = scratch.json(&format!("predict model panel.csv -o out.csv --force --estimator {estimator}"));
        assert!((summary["means"][1]["effect"].as_f64().unwrap() + 0.1).abs() < 0.04, "{summary}");
    }
    scratch.fails("predict model panel.csv -o out.csv --force --adjustment substitute", 2, &["--adjustment observed"]);
}

#[test]
fn tuning_writes_a_config_that_gives_the_same_model() {
    let scratch = Scratch::new();
    scratch.ok("simulate linear -o cohort --patients 120 --steps 6 --counterfactual-patients 1");
    scratch.write("short.toml", "horizon = 2\n[factor.network]\nepochs = 9\n[rmsn.network]\nepochs = 9\nunits = 8");
    scratch.ok("fit cohort/panel.parquet -o tuned --tune 9 --config short.toml");
    let tuning = scratch.read_json("tuned/tuning.json");
    for trials in [&tuning["factor"], &tuning["rmsn"]].map(|trials| trials.as_array().unwrap()) {
        let untuned = trials.iter().find(|trial| trial["number"] == 0).unwrap();
        let [best, plain] = [&trials[0], untuned].map(|trial| trial["validation_loss"].as_f64().unwrap());
        assert!(untuned["epochs"] == 9 && best <= plain);
        assert_eq!((trials.len(), &trials[8]["epochs"]), (9, &1.into()));
    }
    assert_eq!(tuning["settings"]["rmsn"]["network"]["units"], 8);
    scratch.ok("fit cohort/panel.parquet -o again --config tuned/tuned.toml");
    for file in ["model.json", "weights.safetensors"] {
        let [again, tuned] = ["again", "tuned"].map(|folder| std::fs::read(scratch.path(folder).join(file)).unwrap());
        assert!(again == tuned, "{file}");
    }
}

/// Cancels once it has been asked so many times.
struct CancelAfter(AtomicIsize);

impl Progress for CancelAfter {
    fn is_cancelled(&self) -> bool {
        self.0.fetch_sub(1, Ordering::Relaxed) <= 0
    }
}

#[test]
fn a_cancel_reaches_trials_forecasts_and_weights() {
    let scratch = fitted_icu();
    let model = Model::load(&scratch.path("model")).unwrap();
    let (panel, after) =
        (model.read_panel(&scratch.path("panel.csv")).unwrap(), |asks| CancelAfter(AtomicIsize::new(asks)));
    // Outside its two trials, the search asks fewer than 20 times.
    assert!(matches!(deconf::tune(&panel, &FitSettings::default(), 2, &after(20)), Err(Error::Cancelled)));
    assert!(matches!(model.predict(&panel, &Default::default(), None, &after(3)), Err(Error::Cancelled)));
    assert!(matches!(model.augment(&panel, &after(3)), Err(Error::Cancelled)));
}

#[test]
fn bad_settings_are_bad_usage() {
    let scratch = Scratch::new();
    scratch.write("typo.toml", "[factor]\nsubstitute = 2");
    scratch.fails("fit absent.csv -o model --config typo.toml", 2, &["did you mean `substitutes`"]);
    scratch.write("range.toml", "[rmsn.network]\ndropout = 1.5");
    scratch.fails("fit absent.csv -o model --config range.toml", 2, &["rmsn.network.dropout", "1.5", "from 0 to 0.9"]);
}

#[test]
fn the_papers_experiment_shows_the_oracle_ahead() {
    let scratch = Scratch::new();
    scratch.write("quick.toml", "[fit]\nestimators = ['msm']\n[fit.factor.network]\nepochs = 3");
    let experiment = scratch.json("experiment paper -o out --gammas 0.8 --seeds 1 --patients 300 --config quick.toml");
    let results = experiment["results"].as_array().unwrap();
    let variants: Vec<_> = results.iter().map(|result| result["variant"].as_str().unwrap()).collect();
    assert_eq!(variants, ["confounded", "one_substitute", "five_substitutes", "covariate_withheld", "oracle"]);
    for measure in ["outcome_rmse", "effect_rmse"] {
        let [oracle, confounded] = [4, 0].map(|variant| results[variant][measure]["mean"].as_f64().unwrap());
        assert!(oracle < confounded, "{measure}: {experiment}");
    }
}
