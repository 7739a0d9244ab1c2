//! The tutorial's own commands.

use rand::{RngExt, SeedableRng};

use super::hospital::Hospital;
use crate::support::{Scratch, outside_data};

const TRUE_EFFECT: f64 = 8.0;

/// Runs every command on the raw tables in `folder`, and returns the estimates.
fn follow_tutorial(scratch: &Scratch, folder: &str) -> Vec<serde_json::Value> {
    let page = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/tutorial.md")).unwrap();
    let page = page.replace("\r\n", "\n").replace("\\\n", " ").replace(" mimiciv ", &format!(" '{folder}' "));
    for command in page.lines().filter_map(|line| line.strip_prefix("deconf ")) {
        scratch.ok(command);
    }
    assert!(scratch.path("model/report.html").exists() && scratch.path("forecasts.csv").exists());
    let estimates = scratch.read_json("effects/effects.json")["estimates"].as_array().unwrap().clone();
    assert!(estimates.iter().any(|estimate| estimate["outcome"] == "death_anywhere"));
    estimates
}

/// Low pressure prompts norepinephrine, which raises the next reading. Stays end at random after a day.
fn made_up_hospital() -> Hospital {
    let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(0);
    let mut hospital = Hospital::iv().only("patients", &[]).only("admissions", &[]).only("icustays", &[]);
    for id in 1..=500 {
        let (steps, mut pressure) =
            (if id % 50 == 0 { 32 } else { rng.random_range(4..12) }, rng.random_range(50.0..75.0));
        for hour in (0..steps).map(|step| 6 * step + 2) {
            hospital = hospital.with("chartevents", &[&format!("{id},220052,@{},,{pressure:.1}", hour - 1)]);
            let is_treated = pressure < rng.random_range(40.0..85.0);
            if is_treated {
                let infusion = format!("{id},221906,@{},@{},,,0.1,mcg/kg/min,", hour + 1, hour + 4);
                hospital = hospital.with("inputevents", &[&infusion]);
            }
            pressure = 12.0 + 0.75 * pressure + TRUE_EFFECT * f64::from(is_treated) + rng.random_range(-4.0..4.0);
        }
        let end = 6 * steps;
        let death = if rng.random_bool(0.2) { format!("@{end}") } else { String::new() };
        hospital = hospital
            .with("patients", &[&format!("{id},F,58,2148,")])
            .with("admissions", &[&format!("{id},{id},{death}")])
            .with("icustays", &[&format!("{id},{id},{id},@0,@{end}")]);
    }
    hospital
}

#[test]
fn the_tutorial_recovers_the_effect_in_a_made_up_hospital() {
    let estimates = follow_tutorial(&made_up_hospital().write(), "raw");
    let next_step = |is_wanted: &dyn Fn(&serde_json::Value) -> bool| {
        let mut differences = estimates.iter().filter(|own| own["outcome"] == "mbp" && own["measure"] == "difference");
        differences.find(|own| own["step"] == 1 && is_wanted(own)).unwrap()["estimate"].as_f64().unwrap()
    };
    let (primary, crude) = (next_step(&|own| own["primary"] == true), next_step(&|own| own["estimator"] == "crude"));
    assert!((primary - TRUE_EFFECT).abs() < 0.7 && crude < TRUE_EFFECT - 0.7, "{primary}, crude {crude}");
}

#[test]
#[ignore = "needs DECONF_DATA"]
fn the_tutorial_runs_on_the_mimic_demo() {
    follow_tutorial(&Scratch::new(), &outside_data("mimic-iv-demo"));
}
