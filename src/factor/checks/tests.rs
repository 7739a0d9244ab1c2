//! The checks on cohorts whose true probabilities are known, with models that are right or wrong by construction.

use std::sync::Arc;

use arrow::array::{ArrayRef, Float32Array, RecordBatch};
use rand::RngExt;
use rand_distr::StandardNormal;

use super::*;
use crate::io::Table;
use crate::linalg::Matrix;
use crate::panel::{Encoded, Encoder, Panel, Split, SplitSettings};
use crate::progress::Silent;
use crate::stats::{logit, mean, sigmoid, variance};

/// The parts of each treatment's true log-odds.
#[derive(Clone, Copy)]
struct LogOddsParts {
    /// From the row's input, with the intercept.
    input: f64,
    /// From the input of the row before.
    history: f64,
    /// What an overfitted model would make of the row: the answer if it trained on it, and otherwise noise.
    memorised: f64,
}

#[derive(Clone, Copy)]
struct Scenario {
    patients: usize,
    steps: usize,
    /// Each treatment's loading on a hidden cause that is fresh in every row.
    hidden: &'static [f64],
    intercept: f64,
    history: f64,
    /// Whether all treatments look back at the same input.
    shares_history: bool,
}

const PLAIN: Scenario =
    Scenario { patients: 600, steps: 12, hidden: &[0.0; 3], intercept: 0.0, history: 0.0, shares_history: false };

impl Scenario {
    fn build(self, model: impl Fn(LogOddsParts) -> f64) -> (Encoded, Inference) {
        let (rows, treatments, rng) = (self.patients * self.steps, self.hidden.len(), &mut seed::stream(1, 0));
        let mut normal = |columns| Matrix::from_fn(rows, columns, |_, _| rng.sample::<f32, _>(StandardNormal));
        let (inputs, hidden) = (normal(treatments), normal(1));
        let splits: Vec<_> =
            (0..self.patients).map(|unit| if unit % 3 == 0 { Split::Test } else { Split::Train }).collect();
        let mut given = Matrix::filled(rows, treatments, 0.0);
        let propensities = Matrix::from_fn(rows, treatments, |row, treatment| {
            let input = self.intercept + f64::from(inputs[(row, treatment)]);
            let earlier = if self.shares_history { 0 } else { treatment };
            let history = if row % self.steps > 0 { self.history * f64::from(inputs[(row - 1, earlier)]) } else { 0.0 };
            let is_given =
                rng.random_bool(sigmoid(input + history + self.hidden[treatment] * f64::from(hidden[(row, 0)])));
            given[(row, treatment)] = f32::from(is_given);
            let guess = if splits[row / self.steps] == Split::Train { is_given } else { rng.random() };
            sigmoid(model(LogOddsParts { input, history, memorised: if guess { 1.0 } else { -1.0 } })) as f32
        });
        // A fit refuses a tiny cohort, so the encoder learns from the same inputs in more patients.
        let larger = Self { patients: self.patients.max(30), ..self }.panel(&inputs);
        let mut data =
            Encoder::fit(&larger, &SplitSettings::default(), 0).unwrap().encode(&self.panel(&inputs)).unwrap();
        (data.splits, data.treatments) = (splits, given);
        let log_odds = |row, column| logit(propensities[(row, column)].into()) as f32;
        let inference = Inference {
            substitutes: Matrix::filled(rows, 1, 0.0),
            substitute_sd: Matrix::filled(rows, 1, 0.0),
            log_odds: Matrix::from_fn(rows, treatments, log_odds),
            propensities,
        };
        (data, inference)
    }

    /// A fit refuses a treatment that never varies, so these alternate, and the real ones go in afterwards.
    fn panel(self, inputs: &Matrix) -> Panel {
        let column = |name: &str, value: &dyn Fn(usize) -> f32| {
            let values = Float32Array::from_iter_values((0..self.patients * self.steps).map(value));
            (name.to_owned(), Arc::new(values) as ArrayRef)
        };
        let mut columns = vec![
            column("id", &|row| (row / self.steps) as f32),
            column("time", &|row| (row % self.steps) as f32),
            column("y", &|row| row as f32),
        ];
        for at in 0..inputs.columns() {
            columns.push(column(&format!("x{}", at + 1), &|row| inputs[(row % inputs.rows(), at)]));
            columns.push(column(&format!("a{}", at + 1), &|row| (row % 2) as f32));
        }
        let roles = "id = 'id'\ntime = 'time'\ntreatments = ['a*']\ncovariates = ['x*']\noutcomes = ['y']\n\
                     outcome_timing = 'after'\nno_outcome_history = true";
        let table = Table::new("cohort", RecordBatch::try_from_iter(columns).unwrap());
        Panel::from_table(table, &toml::from_str(roles).unwrap()).unwrap()
    }

    fn check(self, model: impl Fn(LogOddsParts) -> f64) -> Checks {
        let (data, inference) = self.build(model);
        checked(&data, Some(&inference))
    }
}

fn checked(data: &Encoded, inference: Option<&Inference>) -> Checks {
    let checks = run(data, inference, &CheckUnits::by_split(data), &CheckSettings::default(), 0, &Silent).unwrap();
    // A NaN or an infinity would be written as null, and not read back.
    assert_eq!(serde_json::from_str::<Checks>(&serde_json::to_string(&checks).unwrap()).unwrap(), checks);
    checks
}

fn right(parts: LogOddsParts) -> f64 {
    parts.input + parts.history
}

#[test]
fn a_right_model_passes() {
    let checks = Scenario { history: 0.8, ..PLAIN }.check(right);
    assert_eq!(checks.verdict, Verdict::Pass, "{:#?}", checks.findings);
    assert_eq!((checks.patients, checks.steps.len()), (200, 12));
}

#[test]
fn p_values_of_a_right_model_are_uniform() {
    let (data, inference) = Scenario { patients: 90, steps: 300, ..PLAIN }.build(right);
    let sample = CheckSample::new(&data, Some(&inference), &CheckUnits::by_split(&data), 60_000);
    let replicated = predictive::check(&sample, &inference, 400, 0, &Silent).unwrap();
    let p_values: Vec<f64> = replicated.steps.iter().map(|step| step.p_value).collect();
    assert!((mean(&p_values) - 0.5).abs() < 0.05 && (variance(&p_values) - 1.0 / 12.0).abs() < 0.015);
    let margin = replicated.overall.unwrap().upper - 0.5;
    assert!((margin / (1.96 * (1.0 / 12.0 / 300f64).sqrt()) - 1.0).abs() < 0.12, "{margin}");
}

#[test]
fn a_model_that_ignores_its_inputs_passes_only_the_papers_check() {
    let checks = PLAIN.check(|_| 0.0);
    assert_eq!((checks.verdict, checks.reasons.as_slice()), (Verdict::Fail, &[Check::Fit][..]));
}

#[test]
fn a_model_that_forgets_fails_only_if_treatments_share_that_history() {
    for (shares_history, verdict) in [(true, Verdict::Fail), (false, Verdict::Warn)] {
        let checks = Scenario { history: 1.0, shares_history, ..PLAIN }.check(|parts| 0.85 * parts.input);
        assert_eq!((checks.verdict, checks.reasons.as_slice()), (verdict, &[Check::Memory][..]));
    }
}

#[test]
fn a_model_that_memorises_fails_on_overfitting() {
    let checks = PLAIN.check(|parts| parts.input + parts.memorised);
    assert_eq!((checks.verdict, checks.reasons[0]), (Verdict::Fail, Check::Overfitting));
    assert_eq!(checks.dependence.patients, checks.patients);
}

#[test]
fn confidence_shows_in_the_direction_of_the_p_values() {
    for (factor, is_low) in [(2.0, true), (0.4, false)] {
        let checks = PLAIN.check(|parts| factor * parts.input);
        assert_eq!(checks.predictive.unwrap().mean_p_value < 0.5, is_low);
        assert!(checks.reasons.contains(&Check::Predictive) && checks.reasons.contains(&Check::Calibration));
    }
}

#[test]
fn dependence_of_either_sign_is_found() {
    let checks = Scenario { hidden: &[0.7, 0.7, -0.7], ..PLAIN }.check(|parts| 0.9 * parts.input);
    assert_eq!((checks.verdict, checks.reasons.as_slice()), (Verdict::Fail, &[Check::Dependence][..]));
    let Dependence { flagged, pairs, .. } = checks.dependence;
    assert!(flagged && pairs[0].lower > 0.0 && pairs[1].upper < 0.0 && pairs[2].upper < 0.0);
}

#[test]
fn rare_treatments_are_judged_by_their_odds_ratio() {
    let rare = Scenario { patients: 5000, intercept: -4.0, ..PLAIN };
    // A shared normal cause of variance v multiplies rare odds by exp(v / 2), and makes their odds ratio exp(v).
    let checks = Scenario { hidden: &[0.7; 3], ..rare }.check(|parts| parts.input + 0.245);
    let Dependence { typical_correlation, typical_odds_ratio, .. } = checks.dependence;
    let (correlation, odds_ratio) = (typical_correlation.unwrap(), typical_odds_ratio.unwrap());
    assert!(correlation < 0.03 && (odds_ratio - 0.49f64.exp()).abs() < 0.3, "{correlation}, {odds_ratio}");
    assert_eq!((checks.verdict, checks.reasons[0]), (Verdict::Fail, Check::Dependence), "{:#?}", checks.findings);
}

#[test]
fn treatments_that_hardly_ever_coincide_do_not_pass() {
    let checks = Scenario { patients: 5000, intercept: -6.0, ..PLAIN }.check(right);
    assert_eq!(checks.reasons, [Check::Size]);
    assert_eq!(checks.findings[0].code, Some(FindingCode::UndetectableOddsRatio));
}

#[test]
fn many_treated_rows_of_a_few_patients_do_not_pass() {
    let (mut data, inference) = PLAIN.build(right);
    (30 * PLAIN.steps..data.rows()).for_each(|row| data.treatments[(row, 0)] = 0.0);
    let size = &checked(&data, Some(&inference)).findings[0];
    assert_eq!((size.status, size.code), (Status::Warn, Some(FindingCode::RarelyGiven)));
    assert_eq!((&*size.treatments[0], size.figure), ("a1", Some(10.0)));
}

#[test]
fn overconfidence_shows_in_two_steps() {
    let checks = Scenario { patients: 3000, steps: 2, ..PLAIN }.check(|parts| 2.0 * parts.input);
    assert!(checks.reasons.contains(&Check::Predictive), "{:#?}", checks.findings);
}

#[test]
fn a_large_fault_that_could_be_chance_does_not_pass() {
    let mut checks = PLAIN.check(right);
    checks.treatments[0].inputs = Gain { estimate: 0.06, standard_error: 0.03, baseline: 0.6 };
    verdict::judge(&mut checks);
    assert_eq!((checks.reasons, checks.findings[0].code), (vec![Check::Size], Some(FindingCode::Unclear)));
}

#[test]
fn a_significant_trifle_passes() {
    let mut checks = PLAIN.check(right);
    (checks.dependence.p_value, checks.dependence.typical_correlation) = (Some(1e-12), Some(0.005));
    checks.dependence.typical_odds_ratio = Some(1.03);
    for pair in &mut checks.dependence.pairs {
        (pair.correlation, pair.odds_ratio, pair.p_value) = (0.005, 1.03, 1e-6);
    }
    verdict::judge(&mut checks);
    assert_eq!(checks.verdict, Verdict::Pass);
}

#[test]
fn a_small_cohort_never_passes() {
    for (patients, steps) in [(1, 3), (4, 1), (7, 1), (9, 2), (15, 4), (120, 12), (330, 2)] {
        let checks = Scenario { patients, steps, ..PLAIN }.check(right);
        assert_eq!((checks.verdict, checks.reasons[0]), (Verdict::Warn, Check::Size));
        assert!(checks.findings.iter().all(|finding| finding.status != Status::Pass));
    }
}

#[test]
fn one_row_per_unit_has_no_memory_to_check() {
    let checks = Scenario { patients: 6000, steps: 1, ..PLAIN }.check(right);
    assert_eq!((checks.verdict, checks.steps.len(), checks.treatments[0].memory), (Verdict::Pass, 1, None));
}

#[test]
fn without_a_model_only_dependence_is_tested() {
    let single = checked(&Scenario { hidden: &[0.0], ..PLAIN }.build(right).0, None);
    assert_eq!((single.verdict, single.reasons, single.dependence.p_value), (Verdict::Warn, vec![Check::Model], None));
    assert_eq!(single.no_model, Some(Absence::OneTreatment));
    let confounded = checked(&Scenario { hidden: &[1.0, 1.0], ..PLAIN }.build(right).0, None);
    assert_eq!(confounded.reasons, [Check::Dependence, Check::Model]);
}
