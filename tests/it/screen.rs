use std::fmt::Write;

use rand::RngExt;
use serde_json::json;

use crate::support::{Scratch, assert_mentions, outside_data};

fn noise(count: usize, index: u64) -> Vec<f64> {
    let mut rng = crate::support::stream(3, index);
    (0..count).map(|_| rng.random_range(-1.0..1.0)).collect()
}

/// Three series, of which the second follows the first by three rows.
fn series(header: &str) -> String {
    let [first, second, third] = [0, 1, 2].map(|index| noise(603, index));
    let rows = (3..603).map(|row| format!("{},{},{}\n", first[row], first[row - 3] + 0.5 * second[row], third[row]));
    format!("{header}\n{}", rows.collect::<String>())
}

const ROLES: &str = "--id id --time time --treatments drug --outcomes y --outcome-timing after --covariates lab,noise";

/// Six-hourly rows in which a lab drives the drug three rows later, and the outcome at once.
fn ward(units: usize, steps: usize) -> String {
    let [lab, other, coin, error] = [0, 1, 2, 3].map(|index| noise(units * steps, index));
    let mut text = "id,time,lab,noise,drug,y\n".to_owned();
    for row in 0..units * steps {
        let (unit, step) = (row / steps, row % steps);
        let drug = f64::from(coin[row] < if step >= 3 { lab[row - 3] } else { 0.0 });
        let time = format!("2020-01-{:02} {:02}:00", 1 + step / 4, 6 * (step % 4));
        writeln!(text, "{unit},{time},{},{},{drug},{}", lab[row], other[row], lab[row] + drug + error[row]).unwrap();
    }
    text
}

#[test]
fn both_methods_find_a_series_edge_and_score_it() {
    let scratch = Scratch::new();
    scratch.write("series.csv", series("p,q,r"));
    scratch.write("truth.csv", "cause,effect,delay\np,q,3\nr,r,1\n");
    let screen = scratch.json("screen series.csv --series --truth truth.csv -o graph");
    assert_eq!(screen, scratch.read_json("graph/screen.json"));
    let truth = &screen["truth"];
    assert_eq!(
        (&truth["precision"], &truth["recall"], &truth["delay_accuracy"]),
        (&json!(1.0), &json!(0.5), &json!(1.0))
    );
    assert_eq!(truth["without_self_links"]["f1"], 1.0);
    assert_mentions(&scratch.read("graph/screen.dot"), &["0 [label=\"p\"", "0 -> 1 [label=\"3 steps\"]"]);
    assert_mentions(&scratch.read("graph/report.html"), &["<svg", "3 steps", "F1 is 0.667"]);

    let paper = scratch.json("screen series.csv --series --preset paper -o paper");
    let edge = paper["edges"].as_array().unwrap().iter().find(|edge| edge["effect"] == "q").unwrap();
    assert_eq!((&edge["cause"], &edge["delay"]), (&json!("p"), &json!(3)));
}

#[test]
fn a_panel_gets_roles_and_delays_in_its_time_unit() {
    let scratch = Scratch::new();
    scratch.write("ward.csv", ward(200, 12));
    let run = scratch.ok(&format!("screen ward.csv -o graph {ROLES}"));
    assert_mentions(&run.stdout, &["18 h", "confounder of one treatment", "these rows show: noise."]);
    assert_mentions(&scratch.read("graph/report.html"), &["18 h", "stability", "could not stand in"]);
}

#[test]
fn a_series_may_be_longer_than_a_stay_and_in_any_order() {
    let scratch = Scratch::new();
    let (cause, error) = (noise(12_002, 0), noise(12_002, 1));
    let rows = (2..12_002).rev().map(|row| format!("{},{},{}\n", 5 * row, cause[row], cause[row - 2] + error[row]));
    scratch.write("long.csv", format!("minute,p,q\n{}", rows.collect::<String>()));
    let edge = &scratch.json("screen long.csv --series --time minute -o graph")["edges"][0];
    assert_eq!((&edge["cause"], &edge["delay_time"]), (&json!("p"), &json!("10 (minute)")));
}

#[test]
fn names_stay_text() {
    let scratch = Scratch::new();
    scratch.write("series.csv", series(r#""<b>&""x\",%q -> z,r"#));
    scratch.ok("screen series.csv --series -o graph");
    assert_mentions(&scratch.read("graph/screen.dot"), &[r#"0 [label="<b>&amp;\"x\\","#, r#"1 [label="%q -> z","#]);
    assert!(!scratch.read("graph/report.html").contains("<b>&"));
}

#[test]
fn bad_input_is_named() {
    let scratch = Scratch::new();
    scratch.write("series.csv", series("p,q,r"));
    scratch.write("dated.csv", "day,p\n2020-01-01,1\n2020-01-02,2\n");
    scratch.write("truth.csv", "cause,effect\np,q\np,z\n");
    scratch.write("mixed.toml", "[screen.attention]\nepochs = 5\n");
    scratch.fails("screen series.csv -o out", 2, &["--id", "--series"]);
    scratch.fails("screen dated.csv --series -o out", 1, &["`day`", "--time"]);
    scratch.fails("screen dated.csv --series --time day -o out", 1, &["nothing to screen"]);
    scratch.fails("screen series.csv --series --truth truth.csv -o out", 1, &["truth.csv", "row 2", "`z`"]);
    scratch.fails("screen series.csv --series --hidden-layers 5 -o out", 2, &["limit of 256"]);
    scratch.fails("screen series.csv --series --preset paper --max-delay 3 -o out", 2, &["max_delay"]);
    scratch.fails("screen series.csv --series --config mixed.toml -o out", 2, &["method"]);
    assert!(!scratch.path("out").exists());
}

#[test]
fn fit_takes_its_lags_from_the_screen_and_prunes_only_on_request() {
    let scratch = Scratch::new();
    scratch.write("ward.csv", ward(200, 12));
    let fit = |folder: &str, flags: &str| {
        let run = scratch.ok(&format!("fit ward.csv -o {folder} --estimators msm {flags} {ROLES}"));
        (run.stdout, scratch.read_json(&format!("{folder}/manifest.json")))
    };
    let (_, manifest) = fit("default", "");
    assert_eq!(manifest["settings"]["lags"], json!([{ "column": "lab", "lag": 3 }]));
    assert_eq!(manifest["roles"]["covariates"], json!(["lab", "noise"]));
    assert_mentions(&scratch.read("default/report.html"), &["Temporal structure", "18 h"]);
    let training = &scratch.read_json("default/metrics.json")["splits"][0];
    assert_eq!(scratch.read_json("default/screen.json")["rows"], training["rows"].as_u64().unwrap());

    let (said, manifest) = fit("pruned", "--prune");
    assert_mentions(&said, &["Pruned as unrelated to the treatments and outcomes: noise."]);
    assert_eq!(manifest["roles"]["covariates"], json!(["lab"]));
    scratch.write("less.csv", ward(5, 12).replacen("noise", "other", 1));
    scratch.ok("predict pruned less.csv -o predictions.csv");

    scratch.write("networks.toml", "[screen]\nmethod = \"attention\"\n");
    scratch.fails(&format!("fit ward.csv -o out --prune --config networks.toml {ROLES}"), 2, &["screen.method"]);

    let (_, manifest) = fit("plain", "--no-screen");
    assert_eq!(manifest["settings"]["lags"], json!([]));
    assert!(!scratch.path("plain/screen.json").exists());
}

#[test]
fn a_confounder_in_the_rarer_categories_is_not_pruned() {
    let scratch = Scratch::new();
    let [coin, error] = [0, 1].map(|index| noise(6000, index));
    let mut text = "id,time,site,bed,drug,y\n".to_owned();
    for row in 0..6000 {
        // Sites 0 to 7 are the commonest, and alike. The others differ from them in both directions.
        let (unit, site) = (row / 5, row / 5 % 28 % 20);
        let shift = if site < 8 { 0.0 } else { [-0.6, 0.6][site % 2] };
        let (bed, drug) = (row % 13, f64::from(coin[row] < shift));
        writeln!(text, "{unit},{},site {site},bed {bed},{drug},{}", row % 5, shift + error[row]).unwrap();
    }
    scratch.write("sites.csv", text);
    let roles = ROLES.replace("lab,noise", "bed --statics site");
    let covariates = &scratch.json(&format!("screen sites.csv -o graph {roles}"))["covariates"];
    assert_eq!((&covariates[0]["name"], &covariates[0]["role"]), (&json!("site"), &json!("confounder_of_one")));
    assert_eq!((&covariates[1]["role"], &covariates[1]["prunable"]), (&json!("unrelated"), &json!(false)));
}

#[test]
fn a_treatment_decided_at_the_start_of_long_stays_has_its_cause() {
    let scratch = Scratch::new();
    let [age, coin] = [0, 1].map(|index| noise(300, index));
    let rows = itertools::iproduct!(0..300, 0..100);
    let rows = rows
        .map(|(unit, step)| format!("{unit},{step},{},{},{}\n", step % 7, age[unit], u8::from(coin[unit] < age[unit])));
    scratch.write("long.csv", format!("id,time,lab,age,drug\n{}", rows.collect::<String>()));
    let screen =
        scratch.json("screen long.csv -o graph --id id --time time --covariates lab --statics age --treatments drug");
    assert_eq!(screen["covariates"][0]["treatments"], json!(["drug"]));
}

#[test]
fn one_row_per_unit_leaves_the_edges_within_a_row() {
    let scratch = Scratch::new();
    scratch.write("ward.csv", ward(500, 1));
    let screen = scratch.json(&format!("screen ward.csv -o graph {ROLES}"));
    let causes: Vec<_> = screen["edges"].as_array().unwrap().iter().map(|edge| edge["cause"].clone()).collect();
    assert_eq!(causes, ["drug", "lab"]);
}

#[test]
#[ignore = "needs DECONF_DATA"]
fn the_finance_benchmark_is_recovered() {
    let [series, truth] =
        [".csv.gz", "-truth.csv"].map(|ending| outside_data(&format!("discovery/finance-20_1_3{ending}")));
    let screen = Scratch::new().json(&format!("screen '{series}' --series --truth '{truth}' -o graph"));
    assert!(screen["truth"]["f1"].as_f64().unwrap() >= 0.85);
    assert!(screen["truth"]["delay_accuracy"].as_f64().unwrap() >= 0.95);
}
