use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, RecordBatch, StringArray};
use itertools::Itertools;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use rand::RngExt;
use rand::seq::SliceRandom;
use rand_distr::{Distribution, LogNormal, Normal};

use super::*;
use crate::error::Result;
use crate::io::Table;
use crate::seed::stream;

const NA: f64 = f64::NAN;

/// id, time, treatment, outcome, covariate, and a category (0, 1 or 2). Units 2k and 2k + 1 are one patient.
type Record = [f64; 6];

fn batch(rows: &[Record]) -> RecordBatch {
    let numbers =
        |value: &dyn Fn(&Record) -> f64| Arc::new(Float64Array::from_iter_values(rows.iter().map(value))) as ArrayRef;
    let mut columns = ["id", "t", "a", "y", "x"]
        .into_iter()
        .zip(0..)
        .map(|(name, index)| (name, numbers(&|row| row[index])))
        .collect_vec();
    let unit_name =
        |row: &Record| (!row[5].is_nan()).then(|| ["cardiac", "medical", "surgical", "burns"][row[5] as usize]);
    columns.push(("ward", Arc::new(rows.iter().map(unit_name).collect::<StringArray>())));
    columns.push(("patient", numbers(&|row| (row[0] / 2.0).floor())));
    RecordBatch::try_from_iter(columns).unwrap()
}

fn panel(rows: &[Record], timing: OutcomeTiming) -> Result<Panel> {
    let roles = Roles {
        id: Some("id".into()),
        group: Some("patient".into()),
        time: Some("t".into()),
        treatments: vec!["a".into()],
        outcomes: vec!["y".into()],
        covariates: vec!["x".into(), "ward".into()],
        outcome_timing: Some(timing),
        ..Roles::default()
    };
    Panel::from_batch(batch(rows), PanelMetadata { roles, ..PanelMetadata::default() })
}

/// Units of 2 to 7 steps, with gaps in the outcome and the covariate. Most are in the medical ward.
fn cohort(units: usize, seed: u64) -> Vec<Record> {
    let (mut rng, mut rows) = (stream(seed, 0), Vec::new());
    for unit in 0..units {
        for time in 0..rng.random_range(2..8) {
            let [y, x] = [0; 2].map(|_| if rng.random_bool(0.8) { rng.random_range(10.0..20.0) } else { NA });
            let ward = [0.0, 1.0, 1.0, 1.0, 2.0][rng.random_range(0..5)];
            rows.push([unit as f64, f64::from(time), f64::from(rng.random_bool(0.5)), y, x, ward]);
        }
    }
    rows
}

fn fit(rows: &[Record], timing: OutcomeTiming) -> Encoder {
    Encoder::fit(&panel(rows, timing).unwrap(), &SplitSettings::default(), 1).unwrap()
}

fn encode(encoder: &Encoder, rows: &[Record]) -> Encoded {
    encoder.encode(&Panel::for_model(Table::new(IN_MEMORY, batch(rows)), &encoder.roles).unwrap()).unwrap()
}

fn input(data: &Encoded, name: &str) -> Vec<f32> {
    data.inputs.column(data.input_info.iter().position(|input| input.name == name).unwrap()).collect()
}

#[test]
fn missing_inputs_are_carried_forward_and_never_backwards() {
    let encoder = fit(&cohort(400, 1), OutcomeTiming::Before);
    let rows = [(NA, NA), (19.0, 2.0), (NA, NA), (NA, 3.0), (1e9, 0.0)].into_iter().zip(0..);
    let rows = rows.map(|((x, ward), time)| [0.0, f64::from(time), 0.0, NA, x, ward]).collect_vec();

    let data = encode(&encoder, &rows);
    // The training values are uniform on 10 to 20: mean and median 15, deviation 2.89.
    let expected = [0.0, 1.39, 1.39, 1.39, 10.0];
    assert!(input(&data, "x").iter().zip(expected).all(|(found, expected)| (found - expected).abs() < 0.12));
    assert_eq!(input(&data, "x measured"), [0.0, 1.0, 0.0, 0.0, 1.0]);
    assert_eq!(input(&data, "x since measured"), [1.0, 0.0, 1.0, 2.0, 0.0].map(f32::ln_1p));
    assert_eq!(input(&data, "ward=surgical"), [0.0, 1.0, 1.0, 0.0, 0.0]);
    assert_eq!(input(&data, "ward=cardiac"), [0.0, 0.0, 0.0, 0.0, 1.0]);
    assert!(data.input_info.iter().all(|input| input.name != "ward measured"), "it had no gaps in training");
    let unseen = Novelty::Categories { unseen: vec!["burns".into()], stand_in: "medical".into() };
    let found = data.unfamiliar.iter().map(|found| (found.column.as_str(), &found.novelty)).collect_vec();
    for expected in [("x", &Novelty::OutOfRange(1e9)), ("ward", &unseen), ("ward", &Novelty::Missing)] {
        assert!(found.contains(&expected), "{found:?}");
    }
}

#[test]
fn the_timing_says_when_an_outcome_becomes_known() {
    let rows =
        [11.0, NA, 13.0].into_iter().zip(0..).map(|(y, time)| [0.0, f64::from(time), 0.0, y, 15.0, 1.0]).collect_vec();
    for (timing, next, last, measured) in [
        (OutcomeTiming::Before, [NA, 13.0, NA], [11.0, 11.0, 13.0], [1.0, 0.0, 1.0]),
        (OutcomeTiming::After, [11.0, NA, 13.0], [NA, 11.0, 11.0], [0.0, 1.0, 0.0]),
    ] {
        let data = encode(&fit(&cohort(60, 2), timing), &rows);
        assert_eq!(
            format!("{:?}", [data.next_outcomes.values(), data.last_outcomes.values()]),
            format!("{:?}", [next, last])
        );
        assert_eq!(input(&data, "y measured"), measured);
    }
}

#[test]
fn held_out_patients_teach_the_encoder_nothing() {
    let mut rows = cohort(200, 3);
    let encoder = fit(&rows, OutcomeTiming::Before);
    let splits = encode(&encoder, &rows).splits;
    for row in rows.iter_mut().filter(|row| splits[row[0] as usize] != Split::Train) {
        row[3..].copy_from_slice(&[500.0, -70.0, 3.0]);
    }
    assert_eq!(fit(&rows, OutcomeTiming::Before), encoder);
}

#[test]
fn splits_and_folds_go_by_patient_and_have_their_shares() {
    let rows = cohort(8_000, 4);
    let data = encode(&fit(&rows, OutcomeTiming::Before), &rows);
    let folds = (0..8_000).map(|unit| data.units.fold(unit, 5, 1)).collect_vec();
    assert!(data.splits.iter().zip(&folds).tuples().all(|(first, second)| first == second));
    for (split, share) in [(Split::Train, 0.8), (Split::Validation, 0.1), (Split::Test, 0.1)] {
        let units = data.units_in(split);
        assert!((units.len() as f64 / 8_000.0 - share).abs() < 0.02);
        let by_fold: HashMap<_, _> = units.iter().counts_by(|&unit| folds[unit as usize]);
        assert!((0..5).all(|fold| (by_fold[&fold] as f64 / units.len() as f64 - 0.2).abs() < 0.07));
    }
}

#[test]
fn a_tiny_cohort_has_someone_in_each_split_or_is_refused() {
    let rows = cohort(12, 5);
    for seed in 0..30 {
        let encoder =
            Encoder::fit(&panel(&rows, OutcomeTiming::After).unwrap(), &SplitSettings::default(), seed).unwrap();
        let data = encode(&encoder, &rows);
        assert!([Split::Train, Split::Validation, Split::Test].iter().all(|split| data.splits.contains(split)));
    }
    let two = panel(&cohort(4, 5), OutcomeTiming::After).unwrap();
    assert!(
        Encoder::fit(&two, &SplitSettings::default(), 1).unwrap_err().to_string().contains("2 patients are too few")
    );
}

#[test]
fn only_a_last_treatment_may_be_undecided_and_only_for_a_model() {
    let roles = fit(&cohort(60, 6), OutcomeTiming::Before).roles;
    let rows = |first, last| batch(&[[0.0, 0.0, first, NA, 1.0, 1.0], [0.0, 1.0, last, NA, 1.0, 1.0]]);
    let with_event = Roles { event: Some("death".into()), ..roles.clone() };
    assert!(Panel::for_model(Table::new(IN_MEMORY, rows(0.0, NA)), &with_event).unwrap().require_decided().is_err());
    assert!(Panel::for_model(Table::new(IN_MEMORY, rows(NA, 0.0)), &roles).is_err());
    assert!(Panel::from_batch(rows(0.0, NA), PanelMetadata { roles, ..PanelMetadata::default() }).is_err());
}

#[test]
fn a_newer_panel_format_is_refused() {
    let table = crate::io::Table::new("p", batch(&cohort(4, 1)));
    let table = crate::io::Table { metadata: Some(r#"{"format_version": 99, "roles": 7}"#.into()), ..table };
    assert!(Panel::from_table(table, &Roles::default()).unwrap_err().to_string().contains("format 99"));
}

fn transform_of(values: impl Iterator<Item = f64>) -> Transform {
    super::transform::Quantiles::of(&values.collect_vec()).unwrap().transform()
}

#[test]
fn only_clearly_skewed_non_negative_columns_are_logged() {
    let skewed = LogNormal::new(0.5, 0.7).unwrap().sample_iter(stream(1, 0)).take(2_000).collect_vec();
    let symmetric = Normal::new(80.0, 10.0).unwrap().sample_iter(stream(1, 1)).take(2_000).collect_vec();
    assert_eq!(transform_of(symmetric.into_iter().chain([9_999.0; 10])), Transform::Identity);
    assert_eq!(transform_of(skewed.iter().map(|value| value - 1.0)), Transform::Identity);
    assert_eq!(transform_of(skewed.iter().map(|&value| f64::from(value > 4.0))), Transform::Identity);
    for zeros in [0, 1_000, 100_000] {
        let transform = transform_of(skewed.iter().copied().chain(vec![0.0; zeros]));
        assert!(matches!(transform, Transform::Log { offset } if 0.01 < offset && offset < 0.5), "{transform:?}");
        assert!([0.0, 0.3, 40.0].iter().all(|&value| (transform.invert(transform.apply(value)) - value).abs() < 1e-12));
    }
}

fn any_timing() -> impl Strategy<Value = OutcomeTiming> {
    prop::sample::select(vec![OutcomeTiming::Before, OutcomeTiming::After])
}

proptest! {
    #![proptest_config(Config { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn the_order_of_rows_does_not_matter(seed: u64, units in 1..30usize) {
        let sorted = cohort(units, seed);
        let mut shuffled = sorted.clone();
        shuffled.shuffle(&mut stream(seed, 1));
        let [sorted, shuffled] = [sorted, shuffled].map(|rows| panel(&rows, OutcomeTiming::Before).unwrap());
        prop_assert_eq!(sorted.batch(), shuffled.batch());
        prop_assert_eq!(sorted.summary(), shuffled.summary());
    }

    #[test]
    fn a_row_is_encoded_without_later_rows_or_other_patients(seed: u64, timing in any_timing(), pick: prop::sample::Index) {
        let rows = cohort(150, seed);
        let (encoder, row) = (fit(&rows, timing), pick.index(rows.len()));
        let mut history = rows[row - rows[row][1] as usize..=row].to_vec();
        let origin = history.len() - 1;
        history[origin][2] = NA;
        if timing == OutcomeTiming::After {
            history[origin][3] = 1e6;
        }
        let (whole, alone) = (encode(&encoder, &rows), encode(&encoder, &history));
        prop_assert!((0..whole.inputs.columns()).all(|input| whole.inputs[(row, input)] == alone.inputs[(origin, input)]));
        prop_assert_eq!(whole.last_outcomes[(row, 0)].to_bits(), alone.last_outcomes[(origin, 0)].to_bits());
        prop_assert_eq!(whole.splits[rows[row][0] as usize], alone.splits[0]);
    }

    #[test]
    fn a_lost_or_repeated_row_is_found(seed: u64, pick: prop::sample::Index, repeat: bool) {
        let mut rows = cohort(20, seed);
        let inner = (1..rows.len() - 1).filter(|&row| rows[row - 1][0] == rows[row + 1][0]).collect_vec();
        let row = *pick.get(&inner);
        let expected = format!("unit {} has {}", rows[row][0], if repeat { "duplicate" } else { "a gap" });
        if repeat { rows.push(rows[row]) } else { rows.swap_remove(row); }
        prop_assert!(panel(&rows, OutcomeTiming::Before).unwrap_err().to_string().contains(&expected));
    }

    #[test]
    fn odd_values_are_refused_or_give_finite_inputs(
        seed: u64,
        changes in prop::collection::vec(
            (any::<prop::sample::Index>(), 0..5usize, prop::sample::select(vec![NA, 0.0, -1.0, 0.5, 1e-300, 1e29, -1e29, f64::MAX])),
            1..4,
        ),
    ) {
        let mut rows = cohort(10, seed);
        changes.into_iter().for_each(|(row, column, value)| row.get_mut(&mut rows)[column] = value);
        if let Ok(panel) = panel(&rows, OutcomeTiming::Before)
            && let Ok(encoder) = Encoder::fit(&panel, &SplitSettings::default(), seed)
        {
            let inputs = encoder.encode(&panel).unwrap().inputs;
prop_assert!((0..inputs.columns()).flat_map(|input| inputs.column(input)).all(|value| value.abs() <= 10.0));
        }
    }
}
