//! Fits a table that is in memory, and forecasts each patient's blood pressure under two plans.

use std::sync::Arc;

use deconf::arrow::array::{ArrayRef, BooleanArray, Float64Array, Int32Array, RecordBatch};
use deconf::{FitSettings, OutcomeTiming, Panel, PredictSettings, Roles, Silent, Table};
use rand::{RngExt, SeedableRng};

/// 500 made-up stays of 12 steps. Low pressure prompts a vasopressor, which raises the next pressure by 6 mmHg.
fn records() -> anyhow::Result<RecordBatch> {
    let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(0);
    let (mut pressures, mut treatments) = (Vec::new(), Vec::new());
    for _ in 0..500 {
        let mut pressure = rng.random_range(55.0..85.0);
        for _ in 0..12 {
            let treated = pressure < rng.random_range(45.0..95.0);
            pressures.push(pressure);
            treatments.push(treated);
            pressure = 20.0 + 0.7 * pressure + 6.0 * f64::from(treated) + rng.random_range(-6.0..6.0);
        }
    }
    let columns: [(&str, ArrayRef); 4] = [
        ("stay", Arc::new(Int32Array::from_iter_values((0..6000).map(|row| row / 12)))),
        ("step", Arc::new(Int32Array::from_iter_values((0..6000).map(|row| row % 12)))),
        ("mbp", Arc::new(Float64Array::from(pressures))),
        ("vasopressor", Arc::new(BooleanArray::from(treatments))),
    ];
    Ok(RecordBatch::try_from_iter(columns)?)
}

fn main() -> anyhow::Result<()> {
    let roles = Roles {
        id: Some("stay".into()),
        time: Some("step".into()),
        treatments: vec!["vasopressor".into()],
        outcomes: vec!["mbp".into()],
        outcome_timing: Some(OutcomeTiming::Before),
        ..Roles::default()
    };
    let panel = Panel::from_table(Table::new("records", records()?), &roles)?;
    let model = deconf::fit(&panel, &FitSettings { horizon: 3, ..FitSettings::default() }, &Silent)?;

    let plans = vec!["off: vasopressor=0".into(), "on: vasopressor=1".into()];
    let settings = PredictSettings { plans, origin: deconf::Origin::Row(4), ..PredictSettings::default() };
    let (forecasts, summary) = model.predict(&panel, &settings, None, &Silent)?;
    println!("{} forecasts in an Arrow table", forecasts.num_rows());
    for (mean, truth) in summary.means.iter().filter(|mean| mean.plan == "on").zip([6.0, 10.2, 13.1]) {
        println!(
            "step {}: the vasopressor adds {:.1} mmHg (truth: {truth})",
            mean.step,
            mean.effect.unwrap_or(f64::NAN)
        );
    }
    Ok(())
}
