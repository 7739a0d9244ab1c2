//! `demo`: the whole tool on a simulated cohort, where the truth is known.

use super::fit::write_model;
use super::simulate::write_simulation;
use super::{effect, fit};
use crate::decisions::Adjustment;
use crate::effect::{AfterEvent, EffectEstimator, EffectSettings, Effects, Measure, SensitivitySettings};
use crate::error::Result;
use crate::io::{Output, Table};
use crate::model::{FitSettings, PredictSettings};
use crate::progress::Progress;
use crate::report::{Demo, DemoRow};
use crate::simulate::{SimulateSettings, Simulator, Truth, simulate};
use crate::stats::mean;

const PATIENTS: usize = 4000;
const HORIZON: usize = 3;
const OUTCOME: &str = "mbp";
const CONTROL: &str = "antacid";
const METHODS: [(&str, EffectEstimator, Adjustment); 4] = [
    ("crude", EffectEstimator::Crude, Adjustment::None),
    ("adjusted", EffectEstimator::Tmle, Adjustment::Observed),
    ("with the substitute", EffectEstimator::Tmle, Adjustment::Substitute),
    ("corrected", EffectEstimator::Residual, Adjustment::NegativeControl),
];

/// Simulates an ICU cohort with a hidden confounder, fits it, forecasts, and estimates the treatments' effects.
pub fn demo(seed: u64, output: Output, progress: &dyn Progress) -> Result<Demo> {
    let (patients, horizon) = (PATIENTS, HORIZON);
    let settings = SimulateSettings { patients, seed, horizon, counterfactual_patients: 20, ..Default::default() };
    let simulation = simulate(Simulator::Icu, &settings)?;
    write_simulation(&simulation, &output)?;
    let panel = &simulation.panel;

    let model = fit(panel, &FitSettings { seed, horizon, ..Default::default() }, progress)?;
    let model_folder = output.subfolder("model", "fit")?;
    write_model(&model, panel, &model_folder, progress)?;
    model_folder.commit()?;

    let plans = Table::new("plans.parquet", simulation.plans.clone());
    let (predictions, _) = model.predict(panel, &PredictSettings::default(), Some(&plans), progress)?;
    output.write_table("predictions.parquet", &predictions)?;

    let settings = EffectSettings {
        seed,
        outcomes: vec![OUTCOME.into()],
        after_event: Some(AfterEvent::Hypothetical),
        sensitivity: SensitivitySettings { negative_controls: vec![CONTROL.into()], ..Default::default() },
        ..Default::default()
    };
    let effects = effect(&model, panel, &settings, progress)?.effects;
    let demo = compare(effects, &simulation.truth);
    output.write_json("effects.json", &demo.effects)?;
    output.write("report.html", demo.page())?;
    output.commit()?;
    Ok(demo)
}

fn compare(effects: Effects, truth: &Truth) -> Demo {
    let rows = truth.next_step.iter().filter(|truth| truth.outcome == OUTCOME).map(|truth| {
        let plan = format!("{}=1", truth.treatment);
        let estimate = |&(_, estimator, adjustment): &(&str, _, _)| {
            let mut estimates = effects.findings.of(OUTCOME, &plan, Measure::Difference);
            estimates.find(|by| by.estimator == estimator && by.adjustment == adjustment).cloned()
        };
        DemoRow {
            treatment: truth.treatment.clone(),
            is_control: truth.treatment == CONTROL,
            estimates: METHODS.iter().map(estimate).collect(),
            truth: truth.difference,
        }
    });
    let rows: Vec<DemoRow> = rows.collect();
    let mean_error = |method: usize| {
        let error = |row: &DemoRow| Some((row.estimates[method].as_ref()?.estimate - row.truth).abs());
        let errors: Option<Vec<f64>> = rows.iter().filter(|row| !row.is_control).map(error).collect();
        errors.map(|errors| mean(&errors))
    };
    Demo {
        patients: PATIENTS,
        mean_errors: (0..METHODS.len()).map(mean_error).collect(),
        outcome: "mean blood pressure six hours later (mmHg)".into(),
        methods: METHODS.map(|(name, ..)| name.into()).into(),
        rows,
        effects,
    }
}
