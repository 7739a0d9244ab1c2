//! Forecasts against known truths, and what they must not depend on.

use std::collections::HashMap;

use deconf::Table;
use itertools::Itertools;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use statrs::function::logistic::logistic;

use crate::support::{Scratch, assert_mentions, outside_data};

const PLANS: &str = "--plan 'off: vasopressor=0' --plan 'on: vasopressor=1/1/0'";

/// A small ICU cohort as `panel.csv`, and a model of it with every kind of outcome.
pub fn fitted_icu() -> Scratch {
    let scratch = Scratch::new();
    scratch.ok("simulate icu -o cohort --patients 150 --steps 10 --counterfactual-patients 1");
    scratch.write("quick.toml", "[rmsn]\nmembers = 1\n[rmsn.network]\nepochs = 8\n[factor.network]\nepochs = 8");
    scratch.ok("fit cohort/panel.parquet -o model --horizon 3 --config quick.toml");
    scratch.ok("augment model cohort/panel.parquet -o panel.csv");
    scratch
}

/// Writes `panel.csv` again as `name`, after `edit` has seen its header and rows.
pub fn edit_panel(scratch: &Scratch, name: &str, edit: impl FnOnce(&dyn Fn(&str) -> usize, &mut Vec<Vec<String>>)) {
    let text = scratch.read("panel.csv");
    let mut rows: Vec<Vec<String>> = text.lines().map(|line| line.split(',').map(String::from).collect()).collect();
    let header = rows.remove(0);
    edit(&|column| header.iter().position(|name| name == column).unwrap(), &mut rows);
    scratch.write(name, std::iter::once(&header).chain(&rows).map(|row| row.join(",")).join("\n"));
}

/// A column by the text of the key columns.
pub fn keyed(table: &Table, keys: &[&str], column: &str) -> HashMap<String, f64> {
    let keys: Vec<_> = keys.iter().map(|key| table.labels(key).unwrap()).collect();
    let key = |row| keys.iter().map(|key| key.value(row)).join(" ");
    table.numbers(column).unwrap().into_iter().enumerate().map(|(row, value)| (key(row), value)).collect()
}

#[test]
fn a_forecast_depends_on_nothing_but_its_own_past() {
    let scratch = fitted_icu();
    let forecast = |panel: &str, options: &str| {
        scratch.ok(&format!("predict model {panel} -o out.csv --force --all --origin 2 {PLANS} {options}"));
        scratch.read("out.csv")
    };
    let expected = forecast("panel.csv", "");
    assert!(expected.lines().count() > 5000);
    assert_eq!(forecast("panel.csv", "--threads 1"), forecast("panel.csv", "--threads 3"), "thread count");

    edit_panel(&scratch, "reversed.csv", |_, rows| rows.reverse());
    assert_eq!(forecast("reversed.csv", ""), expected, "row order");

    edit_panel(&scratch, "cut.csv", |column, rows| rows.retain(|row| row[column("time")].parse::<u32>().unwrap() <= 2));
    assert_eq!(forecast("cut.csv", ""), expected, "rows after the origin");

    for (name, given) in [("flipped.csv", ["1", "0"]), ("undecided.csv", ["", ""])] {
        edit_panel(&scratch, name, |column, rows| {
            rows.retain(|row| row[column("time")].parse::<u32>().unwrap() <= 2);
            for row in rows.iter_mut().filter(|row| row[column("time")] == "2") {
                for treatment in ["vasopressor", "antibiotic"].map(column) {
                    row[treatment] = given[usize::from(row[treatment] == "1")].into();
                }
            }
        });
        assert_eq!(forecast(name, ""), expected, "the treatment given at the origin: {name}");
    }

    let id = expected.lines().last().unwrap().split(',').next().unwrap();
    edit_panel(&scratch, "alone.csv", |column, rows| rows.retain(|row| row[column("id")] == id));
    let own = expected.lines().filter(|line| line.starts_with(&format!("{id},"))).collect_vec();
    assert_eq!(forecast("alone.csv", "").lines().skip(1).collect_vec(), own, "other patients");
}

#[test]
fn a_model_depends_on_neither_the_thread_count_nor_its_storage() {
    let scratch = fitted_icu();
    scratch.ok("fit cohort/panel.parquet -o again --horizon 3 --config quick.toml --threads 3");
    for file in ["manifest.json", "metrics.json", "checks.json"] {
        assert_eq!(scratch.read(&format!("again/{file}")), scratch.read(&format!("model/{file}")), "{file}");
    }

    let stored = deconf::Model::load(&scratch.path("model")).unwrap();
    let panel = stored.read_panel(&scratch.path("cohort/panel.parquet")).unwrap();
    let settings = deconf::FitSettings { horizon: 3, ..Default::default() };
    let settings = deconf::read_config(&scratch.path("quick.toml"), settings).unwrap();
    let fresh = deconf::fit(&panel, &settings, &deconf::Silent).unwrap();
    let asked = deconf::PredictSettings { all: true, horizon: Some(3), ..Default::default() };
    let [from_stored, from_fresh] =
        [stored, fresh].map(|model| model.predict(&panel, &asked, None, &deconf::Silent).unwrap().0);
    assert_eq!(from_stored, from_fresh);
}

#[test]
fn no_patient_is_in_two_splits() {
    let scratch = fitted_icu();
    edit_panel(&scratch, "grouped.csv", |column, rows| {
        rows.iter_mut()
            .for_each(|row| row[column("weight")] = (row[column("id")].parse::<u32>().unwrap() % 50).to_string());
    });
    let roles =
        "--id id --group weight --time time --treatments vasopressor,antibiotic --outcomes mbp --outcome-timing before";
    scratch.ok(&format!("fit grouped.csv -o grouped --estimators msm {roles}"));
    scratch.ok("augment grouped grouped.csv -o augmented.parquet");
    let pairs =
        keyed(&scratch.read_table("augmented.parquet"), &["weight", "deconf_split"], "time").into_keys().collect_vec();
    assert_eq!(pairs.len(), 50, "{pairs:?}");
    assert_eq!(pairs.iter().map(|pair| pair.split(' ').nth(1)).unique().count(), 3);
}

/// For each estimator, the mean error of the effect of plan `on` against `off` on an outcome at a step.
fn effect_errors(scratch: &Scratch, outcome: &str, step: usize) -> [f64; 2] {
    let keys = ["plan", "outcome", "step", "id", "origin"];
    let truth = keyed(&scratch.read_table("cohort/truth.parquet"), &keys, "truth");
    ["msm", "rmsn"].map(|estimator| {
        scratch.ok(&format!("predict model cohort/panel.parquet --plans cohort/plans.parquet -o out.parquet --force --estimator {estimator}"));
        let effects = keyed(&scratch.read_table("out.parquet"), &keys, "effect");
        let scored = effects.iter().filter(|(key, _)| key.starts_with(&format!("on {outcome} {step} ")));
        let errors = scored.map(|(key, effect)| effect - (truth[key] - truth[&key.replacen("on", "off", 1)])).collect_vec();
        errors.iter().sum::<f64>() / errors.len() as f64
    })
}

/// Sicker patients are treated, treatment helps, and the sickness of a later step is not known at the origin.
fn feedback_panel() -> String {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    let mut text = "id,time,x,a,y\n".to_owned();
    for id in 0..3000 {
        let mut x = 0.0;
        for time in 0..8 {
            let mut noise = || rng.random_range(-1.5..1.5f64);
            x = 0.3 * x + noise();
            let (a, noise) = (f64::from(noise() + 0.6 * x > 0.0), 0.2 * noise());
            text += &format!("{id},{time},{x},{a},{}\n", 2.0 * x - a + noise);
        }
    }
    text
}

#[test]
fn weights_remove_the_confounding_of_later_steps() {
    let scratch = Scratch::new();
    scratch.write("panel.csv", feedback_panel());
    let effects = |config: &str| {
        scratch.write("config.toml", config);
        let roles = "--id id --time time --treatments a --covariates x --outcomes y --outcome-timing after";
        scratch.ok(&format!("fit panel.csv -o model --force --horizon 2 --config config.toml {roles}"));
        ["msm", "rmsn"].map(|estimator| {
            let plans = format!("--plan a=0 --plan a=0/1 --origin 3 --estimator {estimator}");
            let summary = scratch.json(&format!("predict model panel.csv -o out.parquet --force {plans}"));
            summary["means"][3]["effect"].as_f64().unwrap()
        })
    };
    for effect in effects("") {
        assert!((effect + 1.0).abs() < 0.2, "the true effect is -1, not {effect}");
    }
    // Truncating at the median makes all weights equal.
    for effect in effects("[weights]\ntruncate = 0.5") {
        assert!(effect > 0.0, "without weights the effect should look harmful, not {effect}");
    }
}

#[test]
fn effects_on_pressure_and_death_match_the_simulated_truth() {
    let scratch = Scratch::new();
    let plans = "--plan 'off: vasopressor=0' --plan 'on: vasopressor=1' --horizon 2 --truth-patients 100";
    scratch.ok(&format!("simulate icu -o cohort --patients 2500 --steps 12 --strength 0 {plans}"));
    scratch.ok("fit cohort/panel.parquet -o model --horizon 2 --substitutes 0");
    for (outcome, step, tolerance) in [("mbp", 1, 1.0), ("mbp", 2, 1.5), ("death", 2, 0.02)] {
        for error in effect_errors(&scratch, outcome, step) {
            assert!(error.abs() < tolerance, "{outcome} at step {step}: {error}");
        }
    }
    let risks = keyed(&scratch.read_table("out.parquet"), &["step", "outcome", "plan", "id", "origin"], "estimate");
    for (key, death) in risks.iter().filter(|(key, _)| key.starts_with("2 death")) {
        assert!(risks[&key.replacen('2', "1", 1)] < *death && death + risks[&key.replace("death", "discharge")] < 1.0);
    }
    let metrics = scratch.read_json("model/metrics.json");
    let errors = metrics["errors"].as_array().unwrap().iter().filter(|error| error["outcome"] == "mbp").collect_vec();
    assert_eq!(errors.len(), 4, "two estimators at two steps");
    for error in errors {
        assert!(error["rmse"].as_f64().unwrap() < error["last_value_rmse"].as_f64().unwrap(), "{error}");
        assert!((0.92..0.98).contains(&error["coverage"].as_f64().unwrap()), "{error}");
    }
}

#[test]
fn the_substitute_tracks_a_constant_hidden_confounder() {
    let scratch = Scratch::new();
    scratch.ok("simulate linear -o cohort --patients 1500 --persistence 1 --counterfactual-patients 1");
    scratch.ok("fit cohort/panel.parquet -o model --horizon 1 --estimators msm --no-outcome-history");
    scratch.ok("augment model cohort/panel.parquet -o augmented.parquet");
    let table = scratch.read_table("augmented.parquet");
    use statrs::statistics::Statistics;
    let [z, u] = ["z1", "u"].map(|name| table.numbers(name).unwrap());
    let correlation = z.iter().covariance(u.iter()) / (z.iter().std_dev() * u.iter().std_dev());
    assert!(correlation.abs() > 0.8, "{correlation}");
    let weights = table.numbers("weight").unwrap();
    assert!((weights.iter().sum::<f64>() / weights.len() as f64 - 1.0).abs() < 0.1);
}

#[test]
#[ignore = "needs DECONF_DATA"]
fn the_real_extract_gives_plausible_forecasts_and_a_frank_report() {
    let (scratch, extract) = (Scratch::new(), outside_data("icu-extract/mimic-iv-6h.csv"));
    scratch.ok(&format!(
        "fit '{extract}' -o model --id stay_id --group subject_id --time time --outcome-timing before \
         --treatments antibiotic,vasopressor,ventilation --outcomes mbp,spo2,wbc --statics age,sex \
         --covariates heart_rate,sbp,resp_rate,temperature,creatinine,platelets,lactate"
    ));
    assert_mentions(&scratch.read("model/report.html"), &["too small to trust"]);
    assert_mentions(
        &scratch.ok(&format!("predict model '{extract}' -o out.csv {PLANS}")).stderr,
        &["too small to trust"],
    );
    for (key, estimate) in keyed(&scratch.read_table("out.csv"), &["outcome", "id", "plan", "step"], "estimate") {
        let (_, range) = [("mbp", 40.0..130.0), ("spo2", 75.0..100.01), ("wbc", 0.0..80.0)]
            .into_iter()
            .find(|(name, _)| key.starts_with(name))
            .unwrap();
        assert!(range.contains(&estimate), "{key}: {estimate}");
    }
}

/// Fits 4,000 made-up units, whose rows `unit` writes from uniform noise in -1 to 1, and gives each estimator's mean
/// forecast of `outcome` at the horizon, without treatment.
fn untreated_means(
    roles: &str,
    outcome: &str,
    horizon: usize,
    unit: fn(&mut dyn FnMut() -> f64) -> Vec<String>,
) -> (Scratch, [f64; 2]) {
    let (scratch, mut rng) = (Scratch::new(), ChaCha8Rng::seed_from_u64(2));
    let mut rows = |id| {
        unit(&mut || rng.random_range(-1.0..1.0))
            .into_iter()
            .zip(0..)
            .map(move |(row, time)| format!("{id},{time},{row}"))
    };
    scratch.write("panel.csv", format!("id,time,x,a,y,death\n{}", (0..4000).flat_map(&mut rows).join("\n")));
    let common = "--id id --time time --treatments a --covariates x --outcome-timing after";
    scratch.ok(&format!("fit panel.csv -o model --horizon {horizon} {common} {roles}"));
    let means = ["msm", "rmsn"].map(|estimator| {
        let summary = scratch.json(&format!(
            "predict model panel.csv -o out.parquet --force --plan a=0 --origin 0 --estimator {estimator}"
        ));
        let mut means = summary["means"].as_array().unwrap().iter();
        means.rfind(|mean| mean["outcome"] == outcome).unwrap()["estimate"].as_f64().unwrap()
    });
    (scratch, means)
}

#[test]
fn leaving_because_of_the_rows_own_outcome_is_weighted_for() {
    // Those with a high first outcome tend to leave, and the second outcome repeats the first. Its true mean is 0.
    let (_, means) = untreated_means("--outcomes y", "y", 2, |noise| {
        let first = noise();
        let steps = if 0.7 * first > noise() { 1 } else { 2 };
        (0..steps).map(|_| format!("{},{},{},0", noise(), u8::from(noise() > 0.0), first + 0.1 * noise())).collect()
    });
    assert!(means.iter().all(|mean| mean.abs() < 0.07), "{means:?}, where the stayers' mean is -0.23");
}

#[test]
fn nobody_stands_in_for_a_measurement_that_death_cut_off() {
    // The second outcome is that row's x, and those with x above 0 die before it four times in five.
    let (_, means) = untreated_means("--outcomes y --event death", "y", 2, |noise| {
        let (first, x, a) =
            (format!("{},{},{},0", noise(), u8::from(noise() > 0.0), noise()), noise(), u8::from(noise() > 0.0));
        vec![first, if x > 0.0 && noise() > -0.6 { format!("{x},{a},,1") } else { format!("{x},{a},{x},0") }]
    });
    assert!(means.iter().all(|mean| (mean + 1.0 / 3.0).abs() < 0.05), "{means:?}, where the survivors' mean is -1/3");
}

#[test]
fn a_unit_lost_within_a_step_is_weighted_for_in_that_steps_risk() {
    // In the second step, the risk is (1 + x) / 2, and those with a high x are often lost. The true risk is 0.5.
    let (scratch, means) = untreated_means("--event death", "death", 2, |noise| {
        let (first, x) = (format!("{},{},0,0", noise(), u8::from(noise() > 0.0)), noise());
        let status = if 0.7 * x > noise() { String::new() } else { u8::from(x > noise()).to_string() };
        vec![first, format!("{x},{},0,{status}", u8::from(noise() > 0.0))]
    });
    assert!(
        means.iter().all(|mean| (mean - 0.5).abs() < 0.04),
        "{means:?}, where the risk among those followed is 0.38"
    );
    assert_mentions(
        &scratch.ok("predict model panel.csv -o last.csv --plan a=0").stderr,
        &["rows 0 to 1", "extrapolations"],
    );
}

#[test]
fn the_msms_weights_guard_its_coefficient_against_a_curved_outcome() {
    let (scratch, _) = untreated_means("--outcomes y", "y", 1, |noise| {
        let x = 1.0 + noise();
        let treated = (1.0 + noise()) / 2.0 < logistic(2.0 * x - 3.5);
        vec![format!("{x},{},{},0", u8::from(treated), 4.0 * x * x + 0.3 * noise())]
    });
    let coefficient = &scratch.read_json("model/metrics.json")["coefficients"][0];
    assert!(coefficient["estimate"].as_f64().unwrap().abs() < 0.15, "there is no effect: {coefficient}");
}
