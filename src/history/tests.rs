use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, RecordBatch};
use itertools::Itertools;
use rand::RngExt;
use rand::seq::SliceRandom;

use super::*;
use crate::panel::{Encoded, Encoder, OutcomeTiming, Panel, PanelMetadata, Roles, SplitSettings};

/// 40 units of 1 to 9 rows. The static `w` is known from the third row on, and `a_before` from the first.
fn encoded() -> Encoded {
    let rng = &mut crate::seed::stream(2, 0);
    let mut rows = vec![];
    for (unit, time) in (0..40).flat_map(|unit| (0..=unit % 9).map(move |time| (f64::from(unit), f64::from(time)))) {
        let late = if time < 2.0 { f64::NAN } else { unit };
        rows.push([unit, time, f64::from(rng.random_bool(0.6)), rng.random(), rng.random(), late, unit % 2.0]);
    }
    let column = |at: usize| Arc::new(Float64Array::from_iter_values(rows.iter().map(|row| row[at]))) as ArrayRef;
    let names = ["id", "time", "a", "y", "x", "w", "a_before"];
    let batch = RecordBatch::try_from_iter(names.iter().enumerate().map(|(at, name)| (name, column(at)))).unwrap();
    let roles = Roles {
        id: Some("id".into()),
        time: Some("time".into()),
        treatments: vec!["a".into()],
        outcomes: vec!["y".into()],
        covariates: vec!["x".into()],
        statics: vec!["w".into(), "a_before".into()],
        outcome_timing: Some(OutcomeTiming::Before),
        ..Roles::default()
    };
    let panel = Panel::from_batch(batch, PanelMetadata { roles, ..PanelMetadata::default() }).unwrap();
    Encoder::fit(&panel, &SplitSettings::default(), 0).unwrap().encode(&panel).unwrap()
}

/// A statistic of a unit's values up to now, from its definition.
fn plain(statistic: &Statistic, values: &[f32]) -> f32 {
    let (&now, earlier) = values.split_last().unwrap();
    let (sum, back) = (earlier.iter().sum::<f32>(), |lag: usize| values.iter().rev().nth(lag).copied());
    match statistic {
        Statistic::Now => now,
        Statistic::Lag(lag) => back(*lag).unwrap_or(0.0),
        Statistic::Last => back(1).unwrap_or(now),
        Statistic::InFirstRow => now * f32::from(earlier.is_empty()),
        Statistic::StandIn(lags) => {
            lags.iter().map(|&lag| back(lag).map_or(values[0], |_| 0.0)).sum::<f32>() / lags.len() as f32
        }
        Statistic::Square => (now.powi(2).min(16.0) - 1.0) / 2.0,
        Statistic::Mean => (sum + now) / values.len() as f32,
        Statistic::Sum => sum,
        Statistic::Share => 2.0 * sum / values.len() as f32,
        Statistic::Run => {
            back(1).map_or(0.0, |last| last * (earlier.iter().rev().take_while(|&&x| x == last).count() as f32).ln_1p())
        }
        Statistic::FadingMean => earlier.iter().rev().zip(0..).map(|(x, age)| x * 0.25 * 0.75_f32.powi(age)).sum(),
    }
}

#[test]
fn every_statistic_is_its_definition_in_any_order_of_rows() {
    use Statistic::*;
    let data = encoded();
    let all = [Now, Lag(1), Lag(3), Last, InFirstRow, StandIn(vec![2, 4]), Square, Mean, Sum, Share, Run, FadingMean];
    let (history, mut features) = (History::new(&data), Features::default());
    for (statistic, source) in all.into_iter().cartesian_product([Source::Input, Source::Treatment]) {
        features = features.and(statistic.clone(), source, history.columns(source));
        // A long stretch is written another way than a short one.
        features = features.and(Sum, source, [0]).and(statistic, source, [0; 8]);
    }
    let mut shuffled = (0..data.rows()).collect_vec();
    shuffled.shuffle(&mut crate::seed::stream(1, 0));
    let (mut reader, mut out) = (history.reader(&features), vec![0f32; features.len()]);
    for row in (0..data.rows()).chain(shuffled) {
        reader.write(row, &mut out);
        for (feature, found) in features.iter().zip(&out) {
            let Feature::Of(statistic, source, column) = feature else { unreachable!() };
            let value = |row| {
                if *source == Source::Input { data.inputs[(row, *column)] } else { data.treatments[(row, *column)] }
            };
            let expected = plain(statistic, &(row - data.steps[row] as usize..=row).map(value).collect_vec());
            assert!((found - expected).abs() < 1e-5, "{} in row {row}: {found}, not {expected}", feature.name(&data));
        }
    }
}

#[test]
fn statics_count_from_when_they_are_known() {
    let data = encoded();
    let measured = data.input_info.iter().position(|input| input.name == "w measured").unwrap();
    for row in 0..data.rows() {
        assert_eq!(data.inputs[(row, measured)], f32::from(data.steps[row] >= 2));
        let before = if data.steps[row] == 0 { (data.unit_of[row] % 2) as f32 } else { data.treatments[(row - 1, 0)] };
        assert_eq!(data.last_treatments(row), [before]);
    }
}

#[test]
fn a_long_run_of_neighbouring_columns_is_read_in_place() {
    let data = encoded();
    let table = crate::linalg::Matrix::from_fn(data.rows(), 12, |row, column| (12 * row + column) as f32);
    let features = Features::default().and(Statistic::Last, Source::Substitute, 2..11);
    let (history, mut out) = (History::new(&data).with(Source::Substitute, Some(&table)), [0.0; 10]);
    assert_eq!(history.reader(&features).write_wide(2, &mut out).len(), 1);
    assert_eq!(out, [14.0, 15.0, 16.0, 17.0, 18.0, 19.0, 20.0, 21.0, 22.0, 0.0]);
}
