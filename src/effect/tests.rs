//! The estimators against values that can be worked out by hand, and against simulated truths.

use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, RecordBatch};
use itertools::Itertools;
use rand::RngExt;
use rand_distr::StandardNormal;

use super::*;
use crate::panel::{Encoder, FollowUp, OutcomeTiming, Panel, PanelMetadata, Roles, SplitSettings};
use crate::progress::Silent;
use crate::seed::stream;
use crate::simulate::{IcuSettings, SimulateSettings, Simulator, simulate};
use crate::stats::{mean, sigmoid};

const COLUMNS: [&str; 8] = ["id", "time", "x", "a", "y", "death", "discharge", "death_step"];
type Row = [f64; 8];
/// The treatment at a step, given `x`.
type Dose<'a> = &'a dyn Fn(usize, f64) -> f64;
const ESTIMATORS: [EffectEstimator; 3] =
    [EffectEstimator::Weighted, EffectEstimator::GComputation, EffectEstimator::Tmle];

/// Three steps of a binary covariate that treatment affects and follows. Each row's outcome follows its treatment.
fn rows(events: bool) -> Vec<Row> {
    let (mut rng, mut rows) = (stream(3, 0), vec![]);
    let mut draw = |chance: f64| f64::from(rng.random_bool(chance));
    for id in 0..1500 {
        let (mut a, later_death) = (0.0, draw(0.3));
        for time in 0..3 {
            let x = draw(0.6 - 0.3 * a);
            a = draw(0.3 + 0.4 * x);
            let death = f64::from(events) * draw(0.1 + 0.1 * x - 0.05 * a);
            let discharge = f64::from(events) * (1.0 - death) * draw(0.2 - 0.1 * x);
            let y = 10.0 + 3.0 * x + a + draw(0.5);
            let death_step = if discharge * later_death == 1.0 { f64::from(time + 1) } else { f64::NAN };
            rows.push([id.into(), time.into(), x, a, y, death, discharge, death_step]);
            if death + discharge > 0.0 {
                rows.iter_mut().rev().take(time as usize + 1).for_each(|row: &mut Row| row[7] = death_step);
                break;
            }
        }
    }
    rows
}

fn panel(rows: &[Row], events: bool) -> Panel {
    let column = |at: usize| -> ArrayRef {
        Arc::new(Float64Array::from_iter(rows.iter().map(|row| Some(row[at]).filter(|x| !x.is_nan()))))
    };
    let batch = RecordBatch::try_from_iter(COLUMNS.iter().enumerate().map(|(at, name)| (name, column(at)))).unwrap();
    let roles = Roles {
        id: Some("id".into()),
        time: Some("time".into()),
        treatments: vec!["a".into()],
        outcomes: vec!["y".into()],
        covariates: vec!["x".into()],
        event: events.then(|| "death".into()),
        competing: events.then(|| "discharge".into()),
        outcome_timing: Some(OutcomeTiming::After),
        ..Roles::default()
    };
    let follow_up = events.then(|| FollowUp { event_step: "death_step".into(), steps: 10 });
    Panel::from_batch(batch, PanelMetadata { roles, follow_up, ..PanelMetadata::default() }).unwrap()
}

fn run(panel: &Panel, settings: &str) -> Effects {
    let encoded = Encoder::fit(panel, &SplitSettings::default(), 0).unwrap().encode(panel).unwrap();
    let settings = toml::from_str(settings).unwrap();
    estimate_effects(&question::Question::new(panel, &encoded, &settings).unwrap(), None, &[], &Silent).unwrap().effects
}

#[track_caller]
fn find<'a>(effects: &'a Effects, outcome: &str, plan: &str, step: usize, estimator: EffectEstimator) -> &'a Estimate {
    effects
        .findings
        .of(outcome, plan, Measure::Mean)
        .find(|found| found.step == step && found.estimator == estimator)
        .unwrap()
}

/// The g-formula by counting: the mean of `value` over `units` if the treatment at each step is `plan(step, x)`.
fn g_formula(units: &[&[Row]], step: usize, plan: Dose, value: &dyn Fn(&[Row]) -> f64) -> f64 {
    if step == 2 {
        return mean(&units.iter().map(|rows| value(rows)).collect_vec());
    }
    let part = |x: f64| {
        let stratum = units.iter().filter(|rows| rows[step][2] == x);
        let followers = stratum.clone().copied().filter(|rows| rows[step][3] == plan(step, x)).collect_vec();
        let (stay, left): (Vec<&[Row]>, Vec<&[Row]>) = followers.iter().partition(|rows| step == 1 || rows.len() > 1);
        let total = left.iter().map(|rows| value(rows)).sum::<f64>()
            + stay.len() as f64 * g_formula(&stay, step + 1, plan, value);
        total / followers.len() as f64 * stratum.count() as f64 / units.len() as f64
    };
    part(0.0) + part(1.0)
}

const SATURATED: &str = "
    plans = ['never: a=0', 'rule: a=1/if x=1']
    horizon = 2
    models.treatment = { terms = ['x*prev(x)*prev(a)'], per_step = true }
    models.outcome = { terms = ['a*x*prev(x)*prev(a)'], per_step = true }";

/// Every estimator must give the counted g-formula for both plans.
#[track_caller]
fn assert_counted(
    effects: &Effects,
    rows: &[Row],
    outcome: &str,
    estimators: &[EffectEstimator],
    value: &dyn Fn(&[Row]) -> f64,
) {
    let units = rows.chunk_by(|a, b| a[0] == b[0]).map(|rows| &rows[..rows.len().min(2)]).collect_vec();
    let plans: [(&str, Dose); 2] = [("never", &|_, _| 0.0), ("rule", &|step, x| if step == 0 { 1.0 } else { x })];
    for ((name, plan), &estimator) in plans.into_iter().cartesian_product(estimators) {
        let (found, counted) = (find(effects, outcome, name, 2, estimator).estimate, g_formula(&units, 0, plan, value));
        assert!((found - counted).abs() < 1e-4, "{outcome}, {name}, {estimator:?}: {found}, not {counted}");
    }
}

#[test]
fn with_saturated_models_every_estimator_is_the_g_formula() {
    let rows = rows(false);
    let effects = run(&panel(&rows, false), SATURATED);
    assert_counted(&effects, &rows, "y", &ESTIMATORS, &|rows| rows[1][4]);
    // They are one estimator here, so the delta method must give the efficient standard error.
    let error = |estimator| find(&effects, "y", "rule", 2, estimator).standard_error.unwrap();
    assert!((error(EffectEstimator::GComputation) / error(EffectEstimator::Tmle) - 1.0).abs() < 0.03);
    assert!(
        find(&effects, "y", "never", 2, EffectEstimator::Crude).estimate
            < find(&effects, "y", "never", 2, EffectEstimator::Tmle).estimate - 0.3
    );
}

#[test]
fn risks_and_values_after_events_are_the_g_formula() {
    let rows = rows(true);
    let (panel, end) = (panel(&rows, true), |rows: &[Row]| rows[rows.len() - 1]);
    let effects = run(&panel, &format!("after_event = [0, 20]\n{SATURATED}"));
    assert_counted(&effects, &rows, "death", &ESTIMATORS, &|rows| end(rows)[5]);
    assert_counted(&effects, &rows, "discharge", &ESTIMATORS, &|rows| end(rows)[6]);
    assert_counted(&effects, &rows, "y", &ESTIMATORS, &|rows| {
        (1.0 - end(rows)[5]) * if end(rows)[6] == 1.0 { 20.0 } else { end(rows)[4] }
    });
    let weighted = [EffectEstimator::Weighted];
    assert_counted(&effects, &rows, "death_anywhere", &weighted, &|rows| {
        f64::from(end(rows)[5] == 1.0 || end(rows)[7] < 2.0)
    });

    let last = |rows: &[Row]| end(rows)[4];
    assert_counted(&run(&panel, &format!("after_event = 'last'\n{SATURATED}")), &rows, "y", &weighted, &last);

    let units = rows.chunk_by(|a, b| a[0] == b[0]).map(|rows| &rows[..rows.len().min(2)]).collect_vec();
    let present = |rows: &[Row]| 1.0 - end(rows)[5] - end(rows)[6];
    let counted = g_formula(&units, 0, &|_, _| 0.0, &|rows| present(rows) * end(rows)[4])
        / g_formula(&units, 0, &|_, _| 0.0, &present);
    let effects = run(&panel, &format!("after_event = 'present'\n{SATURATED}"));
    for estimator in ESTIMATORS {
        assert!((find(&effects, "y", "never", 2, estimator).estimate - counted).abs() < 1e-4);
    }
}

#[test]
fn a_unit_lost_during_a_step_is_not_at_risk_in_it() {
    let mut rows = rows(true);
    rows.retain(|row| row[1] == 0.0);
    let known = mean(&rows[500..].iter().map(|row| row[5]).collect_vec());
    rows[..500].iter_mut().for_each(|row| (row[5], row[6]) = (f64::NAN, f64::NAN));
    let effects = run(&panel(&rows, true), "plans = ['natural']\noutcomes = ['death']");
    assert!((find(&effects, "death", "natural", 1, EffectEstimator::Crude).estimate - known).abs() < 1e-6);
    assert!((find(&effects, "death", "natural", 1, EffectEstimator::Tmle).estimate - known).abs() < 0.005);
}

#[test]
fn a_plan_that_some_never_follow_has_no_primary_estimate() {
    let mut rows = rows(false);
    rows.iter_mut().for_each(|row| row[3] *= row[2]);
    let effects = run(&panel(&rows, false), "plans = ['never: a=0', 'always: a=1', 'rule: a=if x=1']\nhorizon = 1");
    let has_primary = |plan, measure| effects.findings.primary("y", plan, 1, measure).is_some();
    assert!(has_primary("rule", Measure::Difference) && has_primary("never", Measure::Mean));
    assert!(!has_primary("always", Measure::Mean) && !has_primary("always", Measure::Difference));
    assert!(
        matches!(effects.findings.withheld[0].objection, Objection::Unsupported { .. }),
        "{:?}",
        effects.findings.withheld
    );
}

#[test]
fn plans_differ_by_exactly_nothing_until_they_part() {
    let effects = run(&panel(&rows(false), false), "plans = ['never: a=0', 'late: a=0/0/1']");
    let difference = |step| effects.findings.primary("y", "late", step, Measure::Difference).unwrap();
    assert_eq!((difference(2).estimate, difference(2).lower, difference(2).upper), (0.0, Some(0.0), Some(0.0)));
    assert!(difference(3).lower.unwrap() > 0.5);
}

/// Units with a covariate, a randomised treatment and a standard normal noise, made into rows by `unit`.
fn trial(unit: impl Fn(f64, f64, f64, f64, f64) -> Vec<Row>) -> Vec<Row> {
    let mut rng = stream(5, 0);
    let mut draw = |id: i32| {
        unit(id.into(), rng.random(), f64::from(rng.random_bool(0.5)), rng.sample(StandardNormal), rng.random())
    };
    (0..6000).flat_map(&mut draw).collect()
}

#[track_caller]
fn assert_effect_of_one(effects: &Effects, step: usize) {
    let effect = effects.findings.primary("y", "a=1", step, Measure::Difference).unwrap();
    assert!((effect.estimate - 1.0).abs() < 0.17, "{effect:?}");
}

#[test]
fn leaving_may_depend_on_the_outcome_of_the_same_row() {
    const PLANS: &str = "plans = ['a=0', 'a=1']";
    let rows = |discharge: f64| {
        trial(|id, x, a, noise, luck| {
            let (y, leaves) = (a + noise, luck < sigmoid(1.5 * (a + noise) - 1.5));
            let first = [id, 0.0, x, a, y, 0.0, discharge * f64::from(leaves), f64::NAN];
            [first, [id, 1.0, x, id % 2.0, y + 0.01, 0.0, 0.0, f64::NAN]][..2 - usize::from(leaves)].to_vec()
        })
    };
    assert_effect_of_one(&run(&panel(&rows(0.0), false), PLANS), 2);
    for after_event in ["hypothetical", "last"] {
        let effects = run(&panel(&rows(1.0), true), &format!("{PLANS}\nafter_event = '{after_event}'"));
        (1..=2).for_each(|step| assert_effect_of_one(&effects, step));
    }
}

#[test]
fn nobody_stands_in_for_those_who_always_leave() {
    let rows = trial(|id, x, a, noise, _| {
        vec![[id, 0.0, x, a, if x > 0.7 { f64::NAN } else { noise }, 0.0, f64::from(x > 0.7), f64::NAN]]
    });
    let effects = run(&panel(&rows, true), "after_event = 'hypothetical'");
    assert!(effects.findings.primary("y", "a=1", 1, Measure::Mean).is_none());
    assert!(effects.findings.primary("discharge", "a=1", 1, Measure::Mean).is_some());
}

#[test]
fn early_origins_stand_in_for_late_ones_only_if_they_are_alike() {
    let is_supported = |is_late: fn(f64, f64) -> bool| {
        let rows = trial(|id, x, a, noise, luck| {
            let first = if is_late(x, luck) { -1.0 } else { x };
            vec![[id, 0.0, first, a, noise, 0.0, 0.0, 0.0], [id, 1.0, x, id % 2.0, noise + 0.01, 0.0, 0.0, 0.0]]
        });
        let effects =
            run(&panel(&rows, false), "plans = ['a=0', 'a=1']\neligible = 'x>=0'\nmodels.censoring.terms = ['x']");
        effects.findings.primary("y", "a=1", 2, Measure::Difference).is_some()
    };
    assert!(is_supported(|_, luck| luck < 0.5) && !is_supported(|x, _| x < 0.5));
}

#[test]
fn one_death_seen_from_many_origins_is_one_death() {
    let row = |(id, time): (i32, i32)| {
        [
            id.into(),
            time.into(),
            f64::from(id % 3),
            f64::from(id % 2),
            time.into(),
            f64::from(id < 4 && time == 7),
            0.0,
            f64::NAN,
        ]
    };
    let rows = (0..200).cartesian_product(0..12).filter(|&(id, time)| id >= 4 || time <= 7).map(row).collect_vec();
    let effects = run(&panel(&rows, true), "plans = ['natural']\norigin = 'all'\nsteps = [6]\noutcomes = ['death']");
    assert!(
        matches!(effects.findings.withheld[0].objection, Objection::FewEvents { with: 4, .. }),
        "{:?}",
        effects.findings.withheld
    );
}

#[test]
fn a_contrast_of_risks_leans_as_its_rare_risk_does() {
    // 8 of 200 treated patients die, and 400 of 4,000 others.
    let row = |id: i32| {
        let (treated, dies) = (id < 200, if id < 200 { id < 8 } else { id % 10 == 0 });
        [id.into(), 0.0, f64::from(id % 3), f64::from(treated), id.into(), f64::from(dies), 0.0, f64::NAN]
    };
    let effects = run(&panel(&(0..4200).map(row).collect_vec(), true), "outcomes = ['death']");
    let effect = effects.findings.primary("death", "a=1", 1, Measure::Difference).unwrap();
    let (below, above) = (effect.estimate - effect.lower.unwrap(), effect.upper.unwrap() - effect.estimate);
    assert!(above > 1.5 * below && effect.upper.unwrap() < 0.0, "{effect:?}");
}

#[test]
fn copies_of_a_patients_stay_add_no_precision() {
    let single = rows(false);
    let copies = single.iter().flat_map(|row| {
        [0.0, 0.5].map(|shift| [2.0 * (row[0] + shift), row[1], row[2], row[3], row[4], 0.0, 0.0, row[0]])
    });
    let twice = panel(&copies.collect_vec(), false);
    let roles = Roles { group: Some("death_step".into()), ..twice.roles().clone() };
    let twice = Panel::from_batch(twice.batch().clone(), PanelMetadata { roles, ..PanelMetadata::default() }).unwrap();
    let error = |panel| find(&run(panel, SATURATED), "y", "rule", 2, EffectEstimator::Weighted).standard_error.unwrap();
    assert!((error(&twice) / error(&panel(&single, false)) - 1.0).abs() < 1e-3);
}

#[test]
fn the_icu_truth_is_recovered_when_either_kind_of_model_is_wrong() {
    let plans = ["off: vasopressor=0", "rule: vasopressor=start if mbp<70, fluids=1/natural"].map(String::from);
    let icu = IcuSettings { strength: 0.0, ..IcuSettings::default() };
    let settings = SimulateSettings {
        patients: 8000,
        steps: Some(4),
        plans: plans.to_vec(),
        horizon: 3,
        truth_patients: 50_000,
        icu,
        ..SimulateSettings::default()
    };
    let simulation = simulate(Simulator::Icu, &settings).unwrap();
    for wrong in ["", "models.outcome = {}", "models = { treatment = {}, censoring = {}, measurement = {} }"] {
        let effects =
            run(&simulation.panel, &format!("plans = {plans:?}\nsteps = [3]\nafter_event = 'hypothetical'\n{wrong}"));
        let miss = |truth: &crate::simulate::TrueMean, estimator| {
            let found = find(&effects, &truth.outcome, &truth.plan, 3, estimator);
            (found.estimate - truth.mean).abs() / found.standard_error.unwrap()
        };
        let truths = simulation.truth.means.iter().filter(|truth| truth.step == 3);
        let worst = |estimator| truths.clone().map(|truth| miss(truth, estimator)).fold(0.0, f64::max);
        assert!(worst(EffectEstimator::Tmle) < 3.5, "{wrong}: {}", worst(EffectEstimator::Tmle));
        assert!(worst(EffectEstimator::Crude) > 5.0);
    }
}
