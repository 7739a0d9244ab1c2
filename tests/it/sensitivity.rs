use rand::RngExt;
use serde_json::Value;
use statrs::function::logistic::logistic;

use crate::support::{Scratch, assert_mentions, stream};

const TRUTH: [f64; 4] = [-0.5, 0.3, -0.2, 0.4];

/// A linear cohort with a fresh hidden confounder at every step, and a model of it with no networks.
fn cohort(flags: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.ok(&format!("simulate linear -o cohort --patients 1500 --steps 10 --persistence 0 {flags}"));
    fit(&scratch, "cohort/panel.parquet");
    scratch
}

fn fit(scratch: &Scratch, panel: &str) {
    scratch.write("quick.toml", "network = false");
    scratch.write("fit.toml", "estimators = []");
    scratch.ok(&format!("fit {panel} -o model --substitutes 0 --config fit.toml"));
}

fn command(flags: &str) -> String {
    format!("effect model cohort/panel.parquet -o effects --force --config quick.toml {flags}")
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

fn corrected(effects: &Value) -> Vec<&Value> {
    list(&effects["estimates"]).iter().filter(|own| own["adjustment"] == "negative_control").collect()
}

fn outcome(effects: &Value) -> &Value {
    &effects["sensitivity"]["leftover"]["outcomes"][0]
}

#[track_caller]
fn assert_recovers(effects: &Value) {
    assert_eq!(corrected(effects).len(), 4);
    for (estimate, truth) in corrected(effects).into_iter().zip(TRUTH) {
        let (error, spread) = (number(&estimate["estimate"]) - truth, number(&estimate["standard_error"]));
        assert!(error.abs() < 3.0 * spread && spread < 0.06, "{estimate}");
    }
}

#[test]
fn a_control_corrects_loadings_of_mixed_sign_and_is_primary_only_on_request() {
    let scratch = cohort("--loadings 1.2,-1,0.8,-1,1.2");
    let effects = scratch.json(&command("--negative-control a5"));
    assert_recovers(&effects);
    assert!(corrected(&effects).iter().all(|own| own["primary"] == false));
    assert!(number(&outcome(&effects)["correction"]["controls"][0]["uncorrected"]["lower"]) > 0.3);
    let directions = list(&outcome(&effects)["effects"]).iter().map(|own| &own["bias_if_factor_raises_outcome"]);
    assert_eq!(directions.collect::<Vec<_>>(), ["upward", "downward", "upward", "downward", "upward"]);
    assert_mentions(&scratch.read("effects/report.html"), &["A hidden factor is left", "a5 (control)"]);

    let effects = scratch.json(&command("--negative-control a5 --primary negative-control"));
    let is_primary = |own: &&Value| own["primary"] == true && own["plan"] == "a1=1" && own["measure"] == "difference";
    assert_eq!(list(&effects["estimates"]).iter().filter(is_primary).collect::<Vec<_>>(), corrected(&effects)[..1]);
}

#[test]
fn bounds_hold_the_truth_at_the_true_strength_and_not_far_below_it() {
    // The treatments reveal half of the confounder's variance of 1, which leaves 0.5 of the outcome's 1.5.
    let effects = cohort("").json(&command("--hidden-share 0.34"));
    for (effect, truth) in list(&outcome(&effects)["effects"]).iter().zip(TRUTH) {
        let lower = |share| number(&list(&effect["bounds"]).iter().find(|own| own["share"] == share).unwrap()["lower"]);
        assert!(lower(0.34) < truth && truth < lower(0.1), "{effect}");
    }
}

#[test]
fn each_obstacle_to_a_correction_is_named_and_gives_no_estimate() {
    for (flags, controls, status, words) in [
        ("--second-loadings 1.5,1.5,0,-1,-1", "a5", "several_factors", "not enough"),
        ("--loadings 1.2,1,0.8,1,0", "a5", "weak_control", "too weak"),
        ("", "a4,a5", "controls_disagree", "disagree"),
        ("--effects 0.3,0 --loadings 1,1", "a2", "too_few_treatments", "Too few treatments"),
    ] {
        let effects = cohort(flags).json(&command(&format!("--negative-control {controls}")));
        assert_eq!(outcome(&effects)["correction"]["status"], status);
        assert!(corrected(&effects).is_empty());
        assert_mentions(&effects["warnings"].to_string(), &[words]);
    }
}

#[test]
fn naming_a_prompting_pair_mends_the_correction() {
    let scratch = cohort("--prompting 2");
    assert_mentions(&scratch.ok(&command("--negative-control a5")).stdout, &["--prompts a1:a2"]);
    assert_recovers(&scratch.json(&command("--negative-control a5 --prompts a2:a1")));
}

#[test]
fn a_correction_from_three_treatments_is_untested_and_says_so() {
    let effects = cohort("--effects -0.5,0.3,0 --loadings 1.2,1,1.2").json(&command("--negative-control a3"));
    assert_eq!(corrected(&effects).len(), 2);
    assert_mentions(&effects["warnings"].to_string(), &["to test the correction"]);
}

#[test]
fn without_a_hidden_confounder_there_is_nothing_to_correct() {
    let effects = cohort("--strength 0").json(&command("--negative-control a5"));
    assert_eq!(outcome(&effects)["correction"]["status"], "nothing_to_correct");
    assert_recovers(&effects);
}

#[test]
fn a_negative_outcome_shows_bias_only_where_there_is_some() {
    for strength in [0, 1] {
        let scratch = Scratch::new();
        scratch.ok(&format!("simulate icu -o cohort --patients 800 --strength {strength} --persistence 0.5"));
        fit(&scratch, "cohort/panel.parquet");
        let effects = scratch.json(&command("--outcomes death --negative-outcome platelets"));
        assert_eq!(effects["sensitivity"]["negative_outcomes"][0]["flagged"], strength == 1);
        let first = &effects["sensitivity"]["robustness"][0];
        assert!(number(&first["e_value"]["estimate"]) > 1.0 && number(&first["variance_share"]["estimate"]) < 0.1);
    }
}

#[test]
fn a_plans_bounds_hold_the_truth_at_the_true_gamma() {
    // A hidden coin moves the log-odds of treatment by 0.7 either way, so Γ is e^0.7.
    let (scratch, mut rng, mut table) = (Scratch::new(), stream(3, 0), String::from("id,time,x,a,y\n"));
    for id in 0..4000 {
        let mut y = 0.0;
        for time in 0..2 {
            let (hidden, x) = (if rng.random() { 1.0 } else { -1.0 }, rng.random_range(-1.0..1.0));
            let given = rng.random_bool(logistic(0.7 * hidden));
            y = 0.5 * y + 0.3 * f64::from(given) + x + hidden + rng.random_range(-0.5..0.5);
            table += &format!("{id},{time},{x},{},{y}\n", u8::from(given));
        }
    }
    scratch.write("panel.csv", table);
    fit(&scratch, "panel.csv --id id --time time --treatments a --covariates x --outcomes y --outcome-timing after");
    let flags = "--config quick.toml --plan a=0 --plan a=1 --gamma 2.014";
    let effects = scratch.json(&format!("effect model panel.csv -o effects {flags}"));
    let contrasts = list(&effects["sensitivity"]["robustness"]);
    assert_eq!(contrasts.len(), 2);
    for (contrast, truth) in contrasts.iter().zip([0.3, 0.45]) {
        let lower =
            |gamma| number(&list(&contrast["gamma_bounds"]).iter().find(|own| own["gamma"] == gamma).unwrap()["lower"]);
        assert!(lower(2.014) < truth && truth < lower(1.2), "{contrast}");
        assert!(number(&contrast["gamma"]["interval"]) < number(&contrast["gamma"]["estimate"]));
    }
}

#[test]
fn a_curve_that_the_treatments_share_is_not_taken_for_a_second_factor() {
    let scratch = cohort("--loadings 1.2,-1,0.8,-1,1.2 --nonlinearity 1");
    scratch.write("quick.toml", "");
    assert_eq!(scratch.json(&command(""))["sensitivity"]["leftover"]["factors"], "one");
}

#[test]
fn a_correction_allows_for_curves_that_no_network_has_learned() {
    let scratch = cohort("--loadings 1.2,-1,0.8,-1,1.2 --nonlinearity 1");
    assert_recovers(&scratch.json(&command("--negative-control a5")));
}

#[test]
fn lost_units_are_not_survivors_and_those_present_get_no_correction() {
    // No treatment changes the risk of death, but half of those given a1 have no record of it.
    let (scratch, mut rng, mut table) = (Scratch::new(), stream(4, 0), String::from("id,x,a1,a2,a3,y,dead\n"));
    for id in 0..3000 {
        let [a1, a2, a3, lost, dead] = [0.5, 0.5, 0.5, 0.5, 0.3].map(|chance| u8::from(rng.random_bool(chance)));
        let (x, y): (f64, f64) = rng.random();
        let ending = match (a1 * lost, dead) {
            (1, _) => ",".into(),
            (_, 1) => ",1".into(),
            _ => format!("{y},0"),
        };
        table += &format!("{id},{x},{a1},{a2},{a3},{ending}\n");
    }
    scratch.write("panel.csv", table);
    fit(&scratch, "panel.csv --id id --treatments a* --covariates x --outcomes y --outcome-timing after --event dead");
    let effects = scratch.json("effect model panel.csv -o out --negative-control a3 --after-event present");
    let corrected = corrected(&effects);
    assert!(corrected.len() == 2 && corrected.iter().all(|own| own["outcome"] == "dead"));
    assert!(number(&corrected[0]["estimate"]).abs() < 0.06, "{}", corrected[0]);
    assert_mentions(&effects["warnings"].to_string(), &["`y` has no corrected estimates"]);
}

#[test]
fn requests_that_cannot_be_met_are_refused() {
    let scratch = cohort("");
    scratch.fails(&command("--negative-control x1"), 1, &["`x1`", "a1, a2"]);
    scratch.fails(&command("--negative-outcome a1"), 1, &["`a1`", "x1"]);
    scratch.fails(&command("--primary negative-control"), 2, &["--negative-control"]);
    scratch.fails(&command("--primary negative-control --negative-control a5 --plan a1=1"), 2, &["--plan"]);
    scratch.fails(&command("--hidden-share 20"), 2, &["0 to 1"]);
    scratch.fails(&command("--prompts a1"), 2, &["two treatments"]);
}
