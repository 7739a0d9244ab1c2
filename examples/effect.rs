//! Estimates what two steps of a vasopressor do to blood pressure in a simulated cohort, where the truth is known.

use anyhow::Context;
use deconf::{EffectSettings, Estimate, FitSettings, Measure, Silent, SimulateSettings, Simulator};

fn main() -> anyhow::Result<()> {
    let plans = vec!["off: vasopressor=0".to_owned(), "on: vasopressor=1".to_owned()];
    let mut cohort = SimulateSettings { plans: plans.clone(), horizon: 2, ..SimulateSettings::default() };
    (cohort.icu.strength, cohort.icu.events) = (0.0, false);
    let simulation = deconf::simulate(Simulator::Icu, &cohort)?;

    // `effect` fits its own regressions, so the model needs no forecasters.
    let model =
        deconf::fit(&simulation.panel, &FitSettings { estimators: Vec::new(), ..FitSettings::default() }, &Silent)?;
    let question =
        EffectSettings { plans, horizon: Some(2), outcomes: vec!["mbp".into()], ..EffectSettings::default() };
    let effects = deconf::effect(&model, &simulation.panel, &question, &Silent)?.effects;

    let differences = effects.findings.estimates.iter().filter(|own| own.primary && own.measure == Measure::Difference);
    for Estimate { outcome, plan, step, estimate, lower, upper, .. } in differences {
        let mut truths = simulation.truth.means.iter();
        let truth = truths.find(|own| (&own.outcome, &own.plan, own.step) == (outcome, plan, *step));
        let (truth, (lower, upper)) =
            (truth.context("no truth")?.difference, lower.zip(*upper).context("no interval")?);
        println!("step {step}: {estimate:.2} mmHg, 95% interval {lower:.2} to {upper:.2}; truth {truth:.2}");
    }
    Ok(())
}
