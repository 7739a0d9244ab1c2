//! `deconf effect`

use std::fmt::Write;

use itertools::Itertools;
use serde_json::Value;

use crate::support::{Scratch, assert_mentions, outside_data};

const QUESTION: &str = "--eligible 'mbp<65 and lactate>2 and prev(vasopressor)=0' --horizon 4 \
                        --plan 'late: vasopressor=0/0/1/natural' --plan 'now: vasopressor=1/natural'";
const EFFECT: &str = "effect model icu/panel.parquet -o out --force";

/// A simulated ICU cohort with no hidden confounder, and a model of it with no forecasts.
fn icu(simulate: &str, fit: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.ok(&format!("simulate icu -o icu --strength 0 --truth-patients 30000 {simulate}"));
    scratch.ok(&format!("fit icu/panel.parquet -o model {fit} --estimators"));
    scratch
}

fn list<'a>(value: &'a Value, key: &str) -> &'a [Value] {
    value[key].as_array().unwrap()
}

fn number(value: &Value, key: &str) -> f64 {
    value[key].as_f64().unwrap()
}

/// The estimate at the latest step with these values.
#[track_caller]
fn find<'a>(effects: &'a Value, wanted: &[(&str, &str)]) -> &'a Value {
    list(effects, "estimates").iter().rfind(|own| wanted.iter().all(|(key, value)| own[key] == *value)).unwrap()
}

#[test]
fn a_target_trial_recovers_the_truth_and_is_told_in_words() {
    let scratch = icu(&format!("--patients 6000 --steps 8 {QUESTION}"), "--substitutes 0");
    let run = scratch.ok(&format!("{EFFECT} {QUESTION} --after-event hypothetical --by sex --by age>65"));
    let phrases =
        ["each from its first row with mbp<65", "step 4 (1 day)", "death before discharge", "sex=F", "not age>65"];
    assert_mentions(&run.stdout, &phrases);
    assert_mentions(&run.stdout, &["difference from late", "To cancel the effect of `now` on mbp after step 1"]);
    assert_mentions(&run.stderr, &["The verdict of the model's checks is `warn`"]);
    assert_mentions(&scratch.read("out/report.html"), &["Estimators side by side", "<svg", "age&#62;65"]);

    let (effects, truth) = (scratch.read_json("out/effects.json"), scratch.read_json("icu/truth.json"));
    let primary = list(&effects, "estimates").iter().filter(|own| own["primary"] == true).collect_vec();
    let quantity = |own: &Value| ["outcome", "plan", "step", "measure"].map(|key| own[key].to_string());
    assert!(primary.len() > 40 && primary.iter().map(|own| quantity(own)).all_unique());
    for own in primary.iter().filter(|own| own["measure"] != "ratio") {
        let truth = list(&truth, "means").iter().find(|truth| quantity(truth)[..3] == quantity(own)[..3]).unwrap();
        let error = number(own, "estimate") - number(truth, own["measure"].as_str().unwrap());
        assert!(error.abs() < 4.0 * number(own, "standard_error"), "{own}: {truth}");
    }
    let flow = list(&effects, "flow").iter().map(|step| number(step, "units")).collect_vec();
    assert!(flow.len() == 4 && flow[0] == 6000.0 && flow.is_sorted_by(|a, b| a > b) && effects["origins"] == flow[3]);
    assert_eq!(list(&effects, "subgroups").iter().map(|group| number(group, "origins")).sum::<f64>(), 2.0 * flow[3]);
}

#[test]
fn with_no_plan_each_treatment_is_compared_over_all_rows_on_any_number_of_threads() {
    let scratch = icu("--patients 500 --steps 6", "");
    let command = format!("{EFFECT} --after-event present --outcomes mbp");
    let effects = scratch.json(&format!("{command} --threads 1"));
    assert_eq!(effects, scratch.json(&format!("{command} --threads 3")));
    let quantity =
        [("outcome", "mbp"), ("plan", "vasopressor=1"), ("reference", "vasopressor=0"), ("measure", "difference")];
    let of = |estimator, adjustment| {
        find(&effects, &[&quantity[..], &[("estimator", estimator), ("adjustment", adjustment)]].concat())
    };
    assert!(of("tmle", "substitute")["primary"] == true && of("tmle", "observed")["primary"] == false);
    assert!(
        (number(of("tmle", "substitute"), "estimate") - 6.0).abs() < 1.0
            && number(of("crude", "none"), "estimate") < 5.0
    );
    let names = list(&effects, "subgroups").iter().map(|group| &group["name"]).collect_vec();
    assert_eq!(names[..2], ["starting vasopressor", "continuing vasopressor"]);
    assert!(number(&effects, "origins") > 1500.0 && effects["patients"] == 500);
}

#[test]
fn a_small_cohort_gets_reasons_instead_of_primary_estimates() {
    let scratch = icu("--patients 60 --steps 8", "--substitutes 0");
    let run = scratch.ok(&format!("{EFFECT} {QUESTION} --after-event last"));
    assert_mentions(&run.stdout, &["now (not supported)", "No primary estimate of", "20 are needed"]);
    assert_mentions(&run.stderr, &["too few for clinical conclusions"]);
    assert_mentions(&scratch.read("out/report.html"), &["The data cannot answer this question"]);
    assert!(list(&scratch.read_json("out/effects.json"), "estimates").iter().all(|own| own["primary"] == false));
}

#[test]
fn questions_that_have_no_answer_are_refused_with_the_reason() {
    let scratch = icu("--patients 100 --steps 4", "--substitutes 0");
    scratch.fails(EFFECT, 2, &["after death or discharge does not exist", "--after-event", "--outcomes death"]);
    scratch.write("terms.toml", "models.treatment.terms = ['log(temperature>1)']");
    scratch.write("typo.toml", "horizn = 3");
    for (flags, status, phrase) in [
        ("--eligible severity>0", 1, "`severity` is not among the columns known before treatment"),
        ("--eligible death=0", 1, "not among the columns known"),
        ("--eligible vasopressor=0", 2, "use prev(vasopressor)"),
        ("--eligible mbp<0", 1, "no unit has an origin (100 in the panel; 0 with mbp<0)"),
        ("--eligible sex=female", 2, "the categories of `sex` are F, M"),
        ("--eligible mbp=low", 2, "`low` is not a number"),
        ("--plan vasopressor=2", 2, "^ expected 0, 1"),
        ("--by age", 2, "split it with a rule"),
        ("--steps 9", 1, "the most is 4"),
        ("--horizon 0", 2, "`horizon` is 0"),
        ("--outcomes sbp", 1, "`sbp` is not among the model's outcomes"),
        ("--primary substitute", 2, "the model has no substitutes"),
        ("--config terms.toml", 2, "model term `log(temperature>1)`"),
        ("--config typo.toml", 2, "horizon"),
    ] {
        scratch.fails(&format!("{EFFECT} --after-event last {flags}"), status, &[phrase]);
    }
    assert!(!scratch.path("out").exists());
}

#[test]
fn weights_follow_the_given_terms_and_a_treatment_that_never_stops() {
    // Of those not yet treated, a quarter start if x is 0 and half if it is 1, in each of two steps.
    let (scratch, mut panel) = (Scratch::new(), String::from("id,time,x,a,dead\n"));
    for (id, time) in (0..320).cartesian_product(0..2) {
        let (x, starts) = (id % 2, |draw: i32| draw % 4 <= id % 2);
        let on = starts(id / 2) || (time == 1 && starts(id / 8));
        writeln!(panel, "p{id:03},{time},{x},{},{}", u8::from(on), u8::from(time == 1 && id % 5 == 0)).unwrap();
    }
    scratch.write("panel.csv", panel);
    scratch.write("terms.toml", "models.treatment.terms = ['x']\nmodels.numerator.per_step = true");
    scratch.ok("fit panel.csv -o model --id id --time time --treatments a --event dead --covariates x --estimators");
    scratch.ok("effect model panel.csv -o out --plan a=0 --config terms.toml --weights");
    let weights = scratch.read_table("out/weights.parquet");
    let is_near = |column, rows: std::ops::Range<usize>, wanted: &[f64]| {
        weights.numbers(column).unwrap()[rows].iter().zip(wanted).all(|(own, wanted)| (own - wanted).abs() < 1e-5)
    };
    assert!(is_near("propensity_a", 0..6, &[0.25, 1.0, 0.5, 1.0, 0.25, 0.25]));
    assert!(is_near("weight_a", 0..6, &[4.0, 4.0, 2.0, 2.0, 4.0 / 3.0, 16.0 / 3.0]));
    assert!(is_near("stabilised_weight_a", 0..4, &[1.5, 1.5, 0.75, 0.75]));
}

#[test]
#[ignore = "needs DECONF_DATA"]
fn nhefs_matches_hernan_and_robins() {
    let (scratch, whole) = (Scratch::new(), std::fs::read_to_string(outside_data("nhefs/nhefs.csv")).unwrap());
    let outcome = whole.split(',').position(|name| name == "wt82_71").unwrap();
    scratch.write("nhefs.csv", whole.lines().filter(|line| line.split(',').nth(outcome) != Some("")).join("\n"));
    scratch.write(
        "terms.toml",
        "models.treatment.terms = ['sex', 'race', 'factor(education)', 'factor(exercise)', 'factor(active)', 'age',
            'age^2', 'smokeintensity', 'smokeintensity^2', 'smokeyrs', 'smokeyrs^2', 'wt71', 'wt71^2']",
    );
    scratch.ok("fit nhefs.csv -o model --id seqn --treatments qsmk --outcomes wt82_71 --outcome-timing after \
                --covariates sex,race,education,exercise,active,age,smokeintensity,smokeyrs,wt71 --estimators");
    let effects = scratch.json("effect model nhefs.csv -o out --config terms.toml");
    let of = |estimator| find(&effects, &[("estimator", estimator), ("measure", "difference")]);
    assert!((number(of("weighted"), "estimate") - 3.440535).abs() < 1e-5);
    assert!((number(of("weighted"), "standard_error") - 0.525494).abs() < 1e-5);
    assert!((number(of("crude"), "estimate") - 2.540581).abs() < 1e-5);
}

#[test]
#[ignore = "needs DECONF_DATA"]
fn haartdat_matches_the_weights_of_ipw_row_by_row() {
    let (scratch, panel) = (Scratch::new(), outside_data("haartdat/haartdat.csv.gz"));
    scratch.write(
        "terms.toml",
        "[models]\ntreatment.terms = ['sex', 'age', 'cd4.sqrt']\nnumerator.terms = ['sex', 'age']",
    );
    scratch.ok(&format!(
        "fit '{panel}' -o model --id patient --time fuptime --treatments haartind --event event \
         --covariates cd4.sqrt --statics sex,age --estimators"
    ));
    scratch.ok(&format!("effect model '{panel}' -o out --config terms.toml --plan haartind=0 --horizon 100 --weights"));
    let own = scratch.read_table("out/weights.parquet").numbers("stabilised_weight_haartind").unwrap();
    let outside = scratch.read_table(&outside_data("haartdat/reference_weights.csv.gz")).numbers("iptw_logit").unwrap();
    assert!(own.iter().zip_eq(outside).all(|(own, outside)| (own / outside - 1.0).abs() < 1e-5));
}

#[test]
#[ignore = "needs DECONF_DATA"]
fn msmdata_matches_the_weights_and_risks_of_weightit() {
    let (scratch, mut long) = (Scratch::new(), String::from("id,time,X1,X2,A,Y\n"));
    for (id, line) in std::fs::read_to_string(outside_data("msmdata/msmdata.csv")).unwrap().lines().skip(1).enumerate()
    {
        let cells = line.split(',').collect_vec();
        for (time, step) in cells.as_chunks::<3>().0.iter().enumerate() {
            writeln!(long, "{id},{time},{},{}", step.join(","), if time == 2 { cells[9] } else { "" }).unwrap();
        }
    }
    scratch.write("long.csv", long);
    scratch.write(
        "terms.toml",
        "[models]
        baseline = ['X1', 'X2']
        numerator = { terms = ['prev(A)*prev(A, 2)'], per_step = true }
        treatment.per_step = true
        treatment.terms = ['X1', 'X2', 'prev(X1)', 'prev(X2)', 'prev(A)', 'prev(X1, 2)', 'prev(X2, 2)', 'prev(A, 2)']",
    );
    scratch.ok("fit long.csv -o model --id id --time time --treatments A --outcomes Y --outcome-timing after \
                --covariates X1,X2 --estimators");
    let effects = scratch.json("effect model long.csv -o out --config terms.toml --plan A=0 --plan A=1 --weights");
    for (plan, risk) in [("A=0", 0.686691), ("A=1", 0.421998)] {
        let own = find(&effects, &[("estimator", "weighted"), ("measure", "mean"), ("plan", plan)]);
        assert!((number(own, "estimate") - risk).abs() < 1e-5, "{own}");
    }
    for (column, outside) in [("weight_A", [1.079125, 403.48332]), ("stabilised_weight_A", [0.10894, 57.07944])] {
        let weights = scratch.read_table("out/weights.parquet").numbers(column).unwrap();
        let (least, most) = weights.into_iter().skip(2).step_by(3).minmax().into_option().unwrap();
        assert!((least / outside[0] - 1.0).abs() < 1e-4 && (most / outside[1] - 1.0).abs() < 1e-4, "{least}, {most}");
    }
}

#[test]
#[ignore = "needs DECONF_DATA"]
fn pygformulas_survival_example_agrees_within_sampling_error() {
    let (scratch, panel) = (Scratch::new(), outside_data("pygformula/basicdata_nocomp.csv"));
    scratch.ok(&format!(
        "fit '{panel}' -o model --id id --time t0 --treatments A --event Y --covariates L1,L2 --statics L3 --estimators"
    ));
    let effects =
        scratch.json(&format!("effect model '{panel}' -o out --plan natural --plan A=0 --plan A=1 --horizon 7"));
    for (plan, documented) in [("natural", 0.50396), ("A=0", 0.73346), ("A=1", 0.23297)] {
        let own = find(&effects, &[("estimator", "g_computation"), ("measure", "mean"), ("plan", plan)]);
        assert!((number(own, "estimate") - documented).abs() < 0.03, "{own}");
    }
}

#[test]
fn a_confounder_from_three_rows_back_is_adjusted_for() {
    use rand::RngExt;
    let (scratch, mut rng, mut table) = (Scratch::new(), crate::support::stream(5, 0), String::from("id,time,x,a,y\n"));
    for id in 0..600 {
        let x: [f64; 15] = std::array::from_fn(|_| rng.random_range(-1.0..1.0));
        for time in 0..x.len() {
            let cause = if time >= 3 { x[time - 3] } else { 0.0 };
            let (given, y) = (rng.random_bool(0.5 + 0.3 * cause), 2.0 * cause + rng.random_range(-1.0..1.0));
            table += &format!("{id},{time},{},{},{y}\n", x[time], u8::from(given));
        }
    }
    scratch.write("p.csv", table);
    let effect = |screen: &str| {
        let roles = "--id id --time time --treatments a --outcomes y --outcome-timing after --covariates x";
        scratch.ok(&format!("fit p.csv -o model --force {roles} {screen} --estimators"));
        let effects = scratch.json("effect model p.csv -o effects --force");
        let mut estimates = effects["estimates"].as_array().unwrap().iter();
        estimates.find(|own| own["primary"] == true && own["measure"] == "difference").unwrap()["estimate"]
            .as_f64()
            .unwrap()
    };
    let (screened, unscreened) = (effect(""), effect("--no-screen"));
    assert!(screened.abs() < 0.05 && unscreened > 0.3, "{screened}, and {unscreened} with no screen");
}
