//! The screen on panels with a known graph.

use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, RecordBatch};
use deconf::{
    AttentionSettings, CovariateRole, HiddenCause, HiddenCauseSign, OutcomeTiming, Roles, Screen, ScreenRun,
    ScreenSettings, Silent, SkipReason, Table,
};
use itertools::Itertools;
use rand::RngExt;
use rand_distr::StandardNormal;
use statrs::function::logistic::logistic;

struct Cohort {
    table: Table,
    roles: Roles,
}

/// A unit so far. The last row holds the columns that are already drawn.
struct Past<'a> {
    names: &'a [&'a str],
    rows: Vec<Vec<f64>>,
    noise: f64,
    uniform: f64,
}

impl Past<'_> {
    fn at(&self, name: &str, delay: usize) -> f64 {
        let column = self.names.iter().position(|&other| other == name).unwrap();
        self.rows.iter().nth_back(delay).map_or(0.0, |row| row[column])
    }

    fn coin(&self, logit: f64) -> f64 {
        f64::from(self.uniform < logistic(logit))
    }
}

/// Names give the roles: `a…` treatments, `y…` outcomes, `x…` covariates, `s…` statics. Others stay hidden.
fn simulate(names: &[&str], units: usize, missing: f64, rule: impl Fn(&str, &Past) -> f64) -> Cohort {
    let (mut rng, mut rows) = (crate::support::stream(7, 0), Vec::new());
    for unit in 0..units {
        let mut past = Past { names, rows: Vec::new(), noise: 0.0, uniform: 0.0 };
        for _ in 0..rng.random_range(3..40) {
            past.rows.push(Vec::new());
            for name in names {
                (past.noise, past.uniform) = (rng.sample(StandardNormal), rng.random());
                let value =
                    if name.starts_with('s') && past.rows.len() > 1 { past.at(name, 1) } else { rule(name, &past) };
                past.rows.last_mut().unwrap().push(value);
            }
        }
        for (step, mut row) in past.rows.into_iter().enumerate() {
            let open = row.iter_mut().zip(names).filter(|(_, name)| name.starts_with(['x', 'y']));
            open.filter(|_| rng.random_bool(missing)).for_each(|(value, _)| *value = f64::NAN);
            rows.push([row, vec![unit as f64, step as f64]].concat());
        }
    }
    let columns = names.iter().chain(&["id", "time"]).enumerate();
    let columns = columns
        .map(|(index, name)| (name, Arc::new(rows.iter().map(|row| row[index]).collect::<Float64Array>()) as ArrayRef));
    let named = |initial| names.iter().filter(|name| name.starts_with(initial)).map(|&name| name.into()).collect();
    let roles = Roles {
        id: Some("id".into()),
        time: Some("time".into()),
        treatments: named('a'),
        outcomes: named('y'),
        covariates: named('x'),
        statics: named('s'),
        outcome_timing: names.contains(&"y").then_some(OutcomeTiming::Before),
        ..Roles::default()
    };
    Cohort { table: Table::new("test", RecordBatch::try_from_iter(columns).unwrap()), roles }
}

fn screen(cohort: &Cohort, settings: &ScreenSettings) -> Screen {
    let run = ScreenRun { roles: cohort.roles.clone(), screen: settings.clone(), ..ScreenRun::default() };
    deconf::screen(cohort.table.clone(), &run, None, &Silent).unwrap()
}

/// The edges between different series, as `cause>effect@delay`.
fn arrows(screen: &Screen) -> String {
    let edges = screen.edges.iter().filter(|edge| edge.cause != edge.effect);
    edges.map(|edge| format!("{}>{}@{}", edge.cause, edge.effect, edge.delay)).sorted().join(" ")
}

fn default_arrows(cohort: &Cohort) -> String {
    arrows(&screen(cohort, &ScreenSettings::default()))
}

#[test]
fn missing_links_of_a_chain_do_not_join_its_ends() {
    let chain = simulate(&["x1", "x2", "x3", "x4", "x5"], 600, 0.3, |name, past| {
        past.noise
            + match name {
                "x1" => 0.6 * past.at("x1", 1),
                "x2" => 1.2 * past.at("x1", 2),
                "x3" => 2.0 * past.at("x2", 8).sin(),
                "x4" => past.at("x2", 1).abs(),
                _ => past.at("x3", 1) * past.at("x1", 3),
            }
    });
    assert_eq!(default_arrows(&chain), "x1>x2@2 x1>x5@3 x2>x3@8 x2>x4@1 x3>x5@1");
}

#[test]
fn series_that_only_drift_or_spread_alike_have_no_edges() {
    let independent = simulate(&["scale", "x1", "x2", "x3", "x4", "x5"], 300, 0.3, |name, past| match name {
        "scale" => (0.7 * past.noise).exp(),
        "x1" | "x2" => past.at(name, 1) + 0.3 + past.noise,
        "x3" | "x4" => past.at("scale", 0) * past.noise,
        _ => past.coin(-5.0),
    });
    assert_eq!(default_arrows(&independent), "");
}

#[test]
fn patients_own_levels_make_no_edges() {
    let cohort = simulate(&["level1", "level2", "level3", "x1", "x2", "x3"], 1000, 0.0, |name, past| match name {
        "x1" => past.at("level1", 0) + past.noise,
        "x2" => past.at("level2", 0) + past.at("x1", 1) + past.noise,
        "x3" => past.at("level3", 0) + past.at("x2", 1) + past.noise,
        _ => {
            if past.rows.len() > 1 {
                past.at(name, 1)
            } else {
                past.noise
            }
        }
    });
    assert_eq!(default_arrows(&cohort), "x1>x2@1 x2>x3@1");
}

#[test]
fn same_step_links_get_a_direction_or_point_to_a_hidden_cause() {
    let cohort = simulate(&["hidden", "x1", "x2", "x3", "x4", "x5"], 800, 0.0, |name, past| {
        past.noise
            + match name {
                "hidden" | "x3" => 0.0,
                "x1" | "x2" => 0.5 * past.at(name, 1) + past.at("hidden", 0),
                "x4" => 0.5 * past.at("x4", 1) + past.at("x3", 2),
                _ => past.at("x4", 0),
            }
    });
    let found = screen(&cohort, &ScreenSettings::default());
    assert_eq!(arrows(&found), "x1>x2@0 x2>x1@0 x3>x4@2 x4>x5@0");
    let pair = HiddenCause { series: vec!["x1".into(), "x2".into()], sign: HiddenCauseSign::MutualPair };
    assert_eq!(found.hidden_causes, [pair]);
    assert_eq!(found.edges.iter().filter(|edge| !edge.directed).count(), 2);
}

#[test]
fn a_factor_of_many_series_is_reported_once_and_not_as_edges() {
    let names = ["market", "x0", "x1", "x2", "x3", "x4", "x5", "x6", "x7", "x8", "x9"];
    let cohort = simulate(&names, 200, 0.0, |name, past| match name {
        "market" => past.noise + 0.5 * past.at("market", 1),
        "x1" => 2.0 * past.at("market", 0) + past.noise + 0.8 * past.at("x0", 2),
        _ => 2.0 * past.at("market", 0) + past.noise,
    });
    let found = screen(&cohort, &ScreenSettings::default());
    assert_eq!(arrows(&found), "x0>x1@2");
    assert_eq!(found.hidden_causes.iter().map(|cause| cause.series.len()).collect_vec(), [10]);
}

#[test]
fn most_members_of_a_factor_can_drive_one_series() {
    let members = (10..22).map(|index| format!("x{index}")).collect_vec();
    let names = ["market"].into_iter().chain(members.iter().map(String::as_str)).chain(["x99"]).collect_vec();
    let cohort = simulate(&names, 200, 0.0, |name, past| match name {
        "market" => past.noise,
        "x99" => {
            let causes: f64 = members[..10].iter().map(|cause| past.at(cause, 1)).sum();
            2.0 * past.at("market", 0) + 0.5 * causes + past.noise
        }
        _ => 2.0 * past.at("market", 0) + past.noise,
    });
    assert_eq!(default_arrows(&cohort), members[..10].iter().map(|cause| format!("{cause}>x99@1")).join(" "));
}

fn clinic() -> Cohort {
    let names = ["s_age", "x_both", "x_one", "x_outcome", "x_habit", "x_after", "x_noise", "x_flat", "y", "a1", "a2"];
    simulate(&names, 500, 0.1, |name, past| match name {
        "x_both" => 0.5 * past.at("x_both", 1) - past.at("a1", 1) + past.noise,
        "x_after" => past.at("a2", 1) + past.noise,
        "x_flat" => 3.0,
        "y" => {
            let covariates = past.at("x_both", 1) + past.at("x_one", 1) + past.at("x_outcome", 5) + past.at("s_age", 0);
            0.6 * covariates + past.at("a1", 1) + past.noise
        }
        "a1" => past.coin(past.at("x_both", 0) + past.at("x_one", 3) + past.at("a1", 1)),
        "a2" => past.coin(past.at("x_both", 0) - past.at("x_habit", 0)),
        _ => past.noise,
    })
}

#[test]
fn covariates_get_their_roles_and_the_msm_its_lags() {
    use CovariateRole::*;
    let found = screen(&clinic(), &ScreenSettings::default());
    let roles = found.covariates.iter().map(|covariate| covariate.role).collect_vec();
    let expected = [
        OutcomePredictor,
        ConfounderOfSeveral,
        ConfounderOfOne,
        OutcomePredictor,
        TreatmentPredictor,
        AffectedByTreatment,
        Unrelated,
        NotScreened,
    ];
    assert_eq!(roles, expected, "{}", arrows(&found));
    assert_eq!(found.covariates[1].affected_by, ["a1"]);
    assert_eq!(found.prunable().collect_vec(), ["x_noise"]);
    let skipped = found.nodes.iter().filter_map(|node| Some((&*node.name, node.skip_reason?)));
    assert_eq!(skipped.collect_vec(), [("x_flat", SkipReason::Constant)]);
    // An outcome five rows after a covariate follows the treatment four rows after it.
    assert_eq!(found.lags, [("x_one".into(), 3), ("x_outcome".into(), 4)]);
    assert!(found.edges.iter().all(|edge| edge.stability.unwrap() > 0.9 && edge.validation > 0.5 * edge.score));
}

#[test]
fn a_confounder_that_acts_through_its_mean_so_far_gets_its_role_and_every_lag() {
    let cohort = simulate(&["x", "y", "a"], 800, 0.0, |name, past| {
        let earlier = (1..past.rows.len()).map(|delay| past.at("x", delay)).sum::<f64>() / past.rows.len() as f64;
        match name {
            "x" => past.noise,
            "y" => 2.0 * earlier + past.noise,
            _ => past.coin(2.0 * earlier),
        }
    });
    let found = screen(&cohort, &ScreenSettings::default());
    assert_eq!(found.covariates[0].role, CovariateRole::ConfounderOfOne);
    assert!((2..=10).all(|lag| found.lags.contains(&("x".into(), lag))), "{:?}", found.lags);
}

#[test]
fn only_what_was_seen_well_can_be_pruned() {
    let cohort = |treats: bool| {
        simulate(&["s_often", "s_seldom", "y", "a"], 400, 0.0, |name, past| match name {
            "s_seldom" if past.uniform > 0.2 => f64::NAN,
            "a" => f64::from(treats) * past.coin(0.0),
            _ => past.noise,
        })
    };
    let prunable = |cohort, settings| screen(&cohort, &settings).prunable().join(" ");
    assert_eq!(prunable(cohort(true), ScreenSettings::default()), "s_often");
    assert_eq!(prunable(cohort(false), ScreenSettings::default()), "", "the treatment could not be explained");
    assert_eq!(prunable(cohort(true), ScreenSettings::paper()), "", "the networks miss many causes");
}

#[test]
fn a_treatment_never_causes_a_measurement_of_its_own_row() {
    let cohort =
        simulate(
            &["x", "a"],
            200,
            0.0,
            |name, past| if name == "x" { past.noise } else { f64::from(past.at("x", 0) > 0.5) },
        );
    for settings in [ScreenSettings::default(), ScreenSettings::paper()] {
        let found = screen(&cohort, &settings);
        let strong = found.edges.iter().filter(|edge| edge.delay == 0).map(|edge| (&*edge.cause, &*edge.effect));
        assert_eq!(strong.collect_vec(), [("x", "a")], "{:?}", settings.method);
    }
}

#[test]
fn hidden_layers_reach_long_delays() {
    let cohort = simulate(&["x1", "x2"], 300, 0.1, |name, past| {
        past.noise + if name == "x2" { 2.0 * past.at("x1", 6) } else { 0.0 }
    });
    let attention = AttentionSettings { hidden_layers: 1, epochs: 400, ..AttentionSettings::default() };
    let found = screen(&cohort, &ScreenSettings { attention, resamples: Some(2), ..ScreenSettings::paper() });
    let edge = found.edges.iter().find(|edge| edge.effect == "x2").unwrap();
    assert_eq!((&*edge.cause, edge.delay, edge.stability), ("x1", 6, Some(1.0)));
}

#[test]
fn a_sample_of_patients_gives_the_same_graph_on_any_number_of_threads() {
    let (cohort, settings) = (clinic(), ScreenSettings { max_rows: Some(4000), ..ScreenSettings::default() });
    let on = |threads| {
        rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(|| screen(&cohort, &settings))
    };
    let found = on(1);
    assert_eq!(found, on(3));
    assert!((4000..4040).contains(&found.rows) && found.rows_offered == cohort.table.batch.num_rows());
}
