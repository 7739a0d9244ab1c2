//! `demo`: the whole tool on a simulated cohort, where the truth is known.

use schemars::JsonSchema;
use serde::Serialize;

use super::fit::write_model;
use super::simulate::write_simulation;
use super::{effect, fit};
use crate::effect::sensitivity::SensitivitySettings;
use crate::effect::{AfterEvent, EffectEstimator, EffectSettings, Effects, Measure};
use crate::error::Result;
use crate::io::{Output, Table};
use crate::model::{FitSettings, PredictSettings};
use crate::progress::Progress;
use crate::propensity::Adjustment;
use crate::report::{Comparison, ComparisonRow, demo_page};
use crate::simulate::{SimulateSettings, Simulator, Truth, simulate};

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

/// What the demo found.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
pub struct Demo {
    /// The number of simulated patients.
    pub patients: usize,
    /// Each method's estimates beside the truth.
    #[serde(flatten)]
    pub comparison: Comparison,
}

/// Simulates an ICU cohort with a hidden confounder, fits it, forecasts, and estimates the treatments' effects.
pub fn demo(seed: u64, output: Output, progress: &dyn Progress) -> Result<Demo> {
    let settings = SimulateSettings {
        patients: PATIENTS,
        seed,
        horizon: HORIZON,
        counterfactual_patients: 20,
        ..Default::default()
    };
    let simulation = simulate(Simulator::Icu, &settings)?;
    write_simulation(&simulation, &output)?;
    let panel = &simulation.panel;

    let model = fit(panel, &FitSettings { seed, horizon: HORIZON, ..Default::default() }, progress)?;
    let model_folder = output.subfolder("model")?;
    write_model(&model, panel, &model_folder)?;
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
    let comparison = compare(&effects, &simulation.truth);
    output.write_json("effects.json", &effects)?;
    output.write("report.html", demo_page(&comparison, &effects))?;
    output.commit()?;
    Ok(Demo { patients: PATIENTS, comparison })
}

fn compare(effects: &Effects, truth: &Truth) -> Comparison {
    let rows = truth.next_step.iter().filter(|truth| truth.outcome == OUTCOME).map(|truth| {
        let plan = format!("{}=1", truth.treatment);
        let estimate = |&(_, estimator, adjustment): &(&str, _, _)| {
            let mut estimates = effects.findings.of(OUTCOME, &plan, Measure::Difference);
            estimates.find(|own| own.estimator == estimator && own.adjustment == adjustment).cloned()
        };
        ComparisonRow {
            treatment: truth.treatment.clone(),
            is_control: truth.treatment == CONTROL,
            estimates: METHODS.iter().map(estimate).collect(),
            truth: truth.difference,
        }
    });
    Comparison {
        outcome: "mean blood pressure six hours later (mmHg)".into(),
        methods: METHODS.map(|(name, ..)| name.into()).into(),
        rows: rows.collect(),
    }
}
