//! The simulation of Bica, Alaa and van der Schaar (2020): autoregressive covariates and a hidden confounder.

use std::array::from_fn;

use rand::RngExt;
use rand_chacha::ChaCha8Rng;

use super::mechanism::ColumnRole::*;
use super::mechanism::{ChartLayout, Hazards, Mechanism, normal, numbered};
use crate::panel::OutcomeTiming;

const ORDER: usize = 5;
/// The series are the three covariates, then the hidden confounder.
const HIDDEN: usize = 3;

pub(super) struct Autoregressive {
    gamma: f64,
    /// By lag and series, the weight of the series' own past.
    memory: [[f64; 4]; ORDER],
    /// By lag, series and treatment. A covariate responds only to the treatment of its own number.
    response: [[[f64; 3]; 4]; ORDER],
}

/// The last steps, newest first; 0 before the start.
#[derive(Clone)]
pub(super) struct RecentSteps {
    series: [[f64; 4]; ORDER],
    treated: [[f64; 3]; ORDER],
}

impl Autoregressive {
    pub fn new(gamma: f64, rng: &mut ChaCha8Rng) -> Self {
        let memory = from_fn(|lag| from_fn(|_| 1.0 - (lag + 1) as f64 / ORDER as f64 + 0.2 * normal(rng)));
        let mut weight = |series, treatment| f64::from(series == treatment || series == HIDDEN) * 0.5 * normal(rng);
        Self { gamma, memory, response: from_fn(|_| from_fn(|series| from_fn(|treatment| weight(series, treatment)))) }
    }

    fn step(&self, p: &mut RecentSteps, given: [f64; 3], rng: &mut ChaCha8Rng) {
        p.treated.rotate_right(1);
        p.treated[0] = given;
        let next = from_fn(|series| {
            let lagged = |lag: usize| {
                let response = self.response[lag][series].iter().zip(p.treated[lag]).map(|(weight, a)| weight * a);
                self.memory[lag][series] * p.series[lag][series] + response.sum::<f64>()
            };
            ((0..ORDER).map(lagged).sum::<f64>() / ORDER as f64 + 0.01 * normal(rng)).clamp(-1.0, 1.0)
        });
        p.series.rotate_right(1);
        p.series[0] = next;
    }
}

impl Mechanism for Autoregressive {
    type State = RecentSteps;

    fn layout(&self) -> ChartLayout {
        let mut columns: Vec<_> = numbered("x", 3).map(|name| Covariate.column(name)).collect();
        columns.extend([Hidden.column("z"), Outcome.column("y")]);
        let layout = ChartLayout::new(columns, numbered("a", 3).collect(), 29);
        // Past outcomes would give the hidden confounder away.
        ChartLayout { timing: OutcomeTiming::After, no_outcome_history: true, ..layout }
    }

    fn admit(&self, steps: usize, rng: &mut ChaCha8Rng) -> (RecentSteps, usize) {
        let mut patient = RecentSteps { series: [[0.0; 4]; ORDER], treated: [[0.0; 3]; ORDER] };
        patient.series[0] = from_fn(|_| 2.0 * normal(rng));
        self.step(&mut patient, [0.0; 3], rng);
        (patient, rng.random_range(steps - steps / 3..=steps))
    }

    fn record(&self, p: &RecentSteps, row: &mut [f64]) {
        row[..4].copy_from_slice(&p.series[0]);
    }

    fn log_odds(&self, p: &RecentSteps, treatment: usize, _: &[bool]) -> f64 {
        let drive = |series: &[f64; 4]| self.gamma * series[HIDDEN] + (1.0 - self.gamma) * series[treatment];
        30.0 * p.series.iter().map(drive).sum::<f64>()
    }

    fn advance(&self, p: &mut RecentSteps, given: &[bool], rng: &mut ChaCha8Rng, outcomes: &mut [f64]) -> Hazards {
        self.step(p, from_fn(|treatment| f64::from(given[treatment])), rng);
        let [x1, x2, x3, z] = p.series[0];
        outcomes[0] = self.gamma * z + (1.0 - self.gamma) * (x1 + x2 + x3) / 3.0;
        Hazards::default()
    }
}
