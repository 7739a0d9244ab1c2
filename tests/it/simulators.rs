//! The simulated cohorts against what they state of themselves.

use arrow::array::AsArray;
use arrow::datatypes::{Float64Type, Int64Type};
use deconf::{LinearSettings, SimulateSettings, Simulation, Simulator, Table, simulate};
use faer::Mat;
use faer::linalg::solvers::SolveLstsq;
use itertools::Itertools;

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

fn small(patients: usize) -> SimulateSettings {
    SimulateSettings { patients, counterfactual_patients: 0, truth_patients: 20_000, ..SimulateSettings::default() }
}

fn column(simulation: &Simulation, name: &str) -> Vec<f64> {
    Table::new("panel", simulation.panel.batch().clone()).numbers(name).unwrap()
}

#[test]
fn a_regression_that_sees_the_confounder_finds_the_stated_effects() {
    let simulation = simulate(Simulator::Linear, &small(1500)).unwrap();
    let terms = ["a1", "a2", "a3", "a4", "a5", "x1", "x2", "x3", "u"].map(|name| column(&simulation, name));
    let (time, y) = (column(&simulation, "time"), column(&simulation, "y"));
    let rows = time.iter().positions(|&time| time < 23.0).collect_vec();
    let design = Mat::from_fn(rows.len(), 10, |row, term| terms.get(term).map_or(1.0, |values| values[rows[row]]));
    let slopes = design.qr().solve_lstsq(Mat::from_fn(rows.len(), 1, |row, _| y[rows[row] + 1]));
    for (index, expected) in LinearSettings::default().effects.into_iter().enumerate() {
        assert!((slopes[(index, 0)] - expected).abs() < 0.04, "{slopes:?}");
        assert!((simulation.truth.next_step[index].difference - expected).abs() < 1e-9);
    }
}

#[test]
fn the_true_natural_risk_is_the_panels_own() {
    let mut settings = SimulateSettings { plans: vec!["natural".into()], steps: Some(6), horizon: 6, ..small(10_000) };
    settings.icu.dropout = 0.0;
    let simulation = simulate(Simulator::Icu, &settings).unwrap();
    for event in ["death", "discharge"] {
        let observed = column(&simulation, event).iter().sum::<f64>() / 10_000.0;
        let truth = simulation.truth.means.iter().find(|of| of.outcome == event && of.step == 6).unwrap();
        assert!((observed - truth.mean).abs() < 0.013, "{event}: {observed} against {}", truth.mean);
    }
}

#[test]
fn rules_read_the_chart_and_the_plans_own_treatments() {
    let plans = ["never: vasopressor=0", "rule: vasopressor=if mbp<65", "once: vasopressor=if prev(vasopressor)=0"];
    let plans = plans.into_iter().chain(["fixed: vasopressor=1/0/1"]).map(String::from).collect();
    let eligible = Some("mbp<65 and prev(vasopressor)=0 and sex=F".into());
    let settings = SimulateSettings { plans, eligible, horizon: 3, truth_patients: 2000, ..small(10) };
    let truth = simulate(Simulator::Icu, &settings).unwrap().truth;
    let mbp = |plan, step| truth.means.iter().find(|of| of.plan == plan && of.step == step).unwrap().difference;
    assert!((mbp("rule", 1) - 6.0).abs() < 1e-6);
    assert_eq!(mbp("once", 3), mbp("fixed", 3));
    assert!((0.1..0.44).contains(&truth.eligible_share.unwrap()));
}

#[test]
fn the_antacid_never_has_an_effect_and_with_null_effects_nothing_has() {
    let mut settings = small(50);
    let effects = simulate(Simulator::Icu, &settings).unwrap().truth.next_step;
    assert!(effects.iter().filter(|of| of.treatment == "antacid").all(|of| of.difference == 0.0));
    assert!(effects.iter().filter(|of| of.treatment == "vasopressor").all(|of| of.difference != 0.0));
    settings.icu.effect_scale = 0.0;
    assert!(simulate(Simulator::Icu, &settings).unwrap().truth.next_step.iter().all(|of| of.difference == 0.0));
}

#[test]
fn the_counterfactual_of_what_was_given_is_what_happened() {
    let settings = SimulateSettings { counterfactual_patients: 5, horizon: 1, ..small(5) };
    let settings = SimulateSettings { plans: vec!["chemo=1, radio=0".into()], truth_patients: 100, ..settings };
    let simulation = simulate(Simulator::Tumour, &settings).unwrap();
    let [time, chemo, radio, volume] = ["time", "chemo", "radio", "volume"].map(|name| column(&simulation, name));
    let truth = simulation.counterfactuals["truth"].as_primitive::<Float64Type>();
    let origins = simulation.plans["origin"].as_primitive::<Int64Type>();
    let followed: Vec<usize> =
        (0..time.len() - 1).filter(|&row| chemo[row] == 1.0 && radio[row] == 0.0 && time[row + 1] > 0.0).collect();
    assert!(followed.len() > 10);
    for row in followed {
        assert_eq!((origins.value(row) as f64, truth.value(row)), (time[row], volume[row + 1]));
    }
}

#[test]
fn tumours_match_the_published_simulators_first_days() {
    let simulation = simulate(Simulator::Tumour, &SimulateSettings { steps: Some(2), ..small(11_000) }).unwrap();
    let on_day = |name, day| column(&simulation, name).into_iter().skip(day).step_by(2).collect::<Vec<_>>();
    // The Causal Transformer's simulator at γ = 4 gives 101.8 cm³ and 30.4%.
    assert!((mean(&on_day("volume", 0)) - 101.8).abs() < 8.0);
    assert!((mean(&on_day("chemo", 1)) - 0.304).abs() < 0.02);
    assert_eq!(mean(&on_day("chemo", 0)), 0.0);
}

#[test]
fn a_dose_of_chemotherapy_kills_its_share_of_the_tumour_and_half_as_much_the_next_day() {
    let plans = vec!["none: chemo=0, radio=0".into(), "once: chemo=1/0, radio=0".into()];
    let settings = SimulateSettings { plans, horizon: 2, ..small(1) };
    let means = simulate(Simulator::Tumour, &settings).unwrap().truth.means;
    let share_left = |step: usize| means[2 + step].mean / means[step].mean;
    // A concentration of 5 and then 2.5, at a mean response of 0.028 and a tenth more for one type in three. The
    // tumours grow by about 3% a day meanwhile.
    let killed = 5.0 * 0.028 * (1.0 + 0.1 / 3.0) / 1.03;
    assert!((share_left(0) - (1.0 - killed)).abs() < 0.01, "{}", share_left(0));
    assert!((share_left(1) - (1.0 - killed) * (1.0 - killed / 2.0)).abs() < 0.015, "{}", share_left(1));
}

#[test]
fn the_autoregressive_outcome_mixes_the_next_confounder_and_covariates() {
    let simulation = simulate(Simulator::Autoregressive, &small(200)).unwrap();
    let [x1, x2, x3, z, y] = ["x1", "x2", "x3", "z", "y"].map(|name| column(&simulation, name));
    assert!((y[3] - 0.6 * z[4] - 0.4 * (x1[4] + x2[4] + x3[4]) / 3.0).abs() < 1e-12);
    let ids = column(&simulation, "id");
    let lengths = ids.iter().dedup_with_count().map(|(rows, _)| rows);
    assert_eq!(lengths.minmax().into_option(), Some((20, 29)));
}
