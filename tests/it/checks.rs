//! The checks through `fit` and `check`, and the ablation.

use serde_json::Value;

use crate::support::{Scratch, assert_mentions};

/// Simulates the linear cohort into the folder `name`.
fn simulate(scratch: &Scratch, name: &str, options: &str) {
    scratch.ok(&format!("simulate linear -o {name} --steps 16 --counterfactual-patients 0 {options}"));
}

/// Fits only the factor model, with these lines in its config, and gives the stored checks.
fn fit(scratch: &Scratch, cohort: &str, config: &str) -> Value {
    scratch.write("fit.toml", format!("no_screen = true\nestimators = []\n{config}"));
    scratch.ok(&format!("fit {cohort}/panel.parquet -o model --config fit.toml --force"));
    scratch.read_json("model/checks.json")
}

const BRIEF: &str = "[factor.network]\nepochs = 15\nunits = 16";

#[test]
fn a_sound_model_passes_and_hidden_confounding_in_new_patients_fails() {
    let scratch = Scratch::new();
    simulate(&scratch, "plain", "--patients 800 --strength 0");
    simulate(&scratch, "confounded", "--patients 800 --persistence 0");
    let stored = fit(&scratch, "plain", BRIEF);
    assert_eq!(stored["verdict"], "pass", "{}", stored["findings"]);
    assert_eq!(scratch.json("check model --strict"), stored);
    assert_mentions(&scratch.ok("check model").stdout, &["p-value", "dependence", "Verdict: pass"]);

    let redone = scratch.json("check model confounded/panel.parquet --patients all");
    assert_eq!((&redone["verdict"], &redone["dependence"]["flagged"]), (&"fail".into(), &true.into()));
    assert_eq!(redone["patients"], 800);
    scratch.fails("check model confounded/panel.parquet --patients all --strict", 1, &["the checks failed"]);
    let on = |threads| scratch.json(&format!("check model confounded/panel.parquet --threads {threads}"));
    assert_eq!(on(1), on(3));
}

#[test]
fn first_rows_are_not_predicted_as_surely_as_later_ones() {
    let scratch = Scratch::new();
    // Here blood pressure shows the hidden severity from the second row on. One rule for all rows gives about 0.
    let first_p_value = |seed: u64| {
        scratch
            .ok(&format!("simulate icu -o cohort --patients 4000 --seed {seed} --counterfactual-patients 0 --force"));
        fit(&scratch, "cohort", "")["steps"][0]["p_value"].as_f64().unwrap()
    };
    let p_values = [5, 6, 7].map(first_p_value);
    assert!(p_values.iter().sum::<f64>() > 0.15, "{p_values:?}");
}

#[test]
fn treatments_that_look_back_at_their_own_covariates_pass() {
    let scratch = Scratch::new();
    scratch.ok("simulate autoregressive -o cohort --gamma 0 --patients 2000 --seed 2 --counterfactual-patients 0");
    assert_eq!(fit(&scratch, "cohort", "[factor]\nlags = 0")["reasons"][0], "memory");
    let checks = fit(&scratch, "cohort", "");
    assert_eq!(checks["verdict"], "pass", "{}", checks["findings"]);
    assert_mentions(&scratch.read("model/report.html"), &["a first fit overlooked (x"]);
}

#[test]
fn check_leaves_out_training_patients_and_only_them() {
    let scratch = Scratch::new();
    let panel = |ids: std::ops::Range<usize>| {
        let row = |(id, time): (usize, usize)| {
            format!("{id},{time},{},{},{}\n", (id + time) % 2, id * time % 3 % 2, (id + time) % 7)
        };
        let rows: String = itertools::iproduct!(ids, 0..4).map(row).collect();
        format!("id,time,a,b,y\n{rows}")
    };
    scratch.write("old.csv", panel(0..300));
    scratch.write("both.csv", panel(0..600));
    scratch.write("new.csv", panel(300..600));
    scratch.write("fit.toml", format!("estimators = []\n{BRIEF}"));
    let roles = "--id id --time time --treatments a,b --outcomes y --outcome-timing after";
    scratch.ok(&format!("fit old.csv -o model --config fit.toml {roles}"));
    let patients = |arguments: &str| scratch.json(&format!("check model {arguments}"))["patients"].as_u64().unwrap();
    assert_eq!(patients("old.csv"), patients(""));
    assert_eq!(patients("new.csv"), 300);
    assert_eq!(patients("both.csv"), patients("") + patients("new.csv --patients held-out"));
    assert_mentions(&scratch.ok("check model both.csv").stderr, &["that the model trained on", "--patients all"]);
}

#[test]
fn faulty_models_are_caught_for_the_right_reason() {
    let scratch = Scratch::new();
    simulate(&scratch, "cohort", "--patients 900 --persistence 1");
    let memorising =
        "[split]\ntest = 0.8\n[factor.network]\ndropout = 0.0\npatience = 0\nepochs = 150\nhead_units = 48";
    let forgetting = "[factor]\nmemory = 'mlp'\n[factor.network]\nepochs = 20";
    for (config, reason) in
        [("[factor.network]\nepochs = 0", "fit"), (memorising, "overfitting"), (forgetting, "memory")]
    {
        let checks = fit(&scratch, "cohort", config);
        assert_ne!(checks["verdict"].as_str().unwrap(), "pass");
        assert_eq!(checks["reasons"][0], reason, "{}", checks["findings"]);
    }
}

#[test]
fn the_ablation_shows_what_the_mlp_forgets() {
    let scratch = Scratch::new();
    simulate(&scratch, "cohort", "--patients 900 --persistence 1");
    scratch.write("brief.toml", BRIEF);
    scratch.ok("experiment ablation cohort/panel.parquet -o out --seeds 1 --config brief.toml");
    let variants = &scratch.read_json("out/ablation.json")["variants"];
    let log_loss = |index: usize| variants[index]["log_loss"]["mean"].as_f64().unwrap();
    assert_eq!(variants[1]["variant"], "mlp");
    assert!(log_loss(1) > log_loss(0) + 0.005 && log_loss(2) != log_loss(0), "{variants}");
    assert_mentions(&scratch.read("out/report.html"), &["shared head", "<svg"]);
}
