//! A linear model with hidden confounders, and the variants that break the negative-control correction.

use rand_chacha::ChaCha8Rng;

use super::mechanism::ColumnRole::*;
use super::mechanism::{ChartLayout, Hazards, Mechanism, drift, normal, numbered};
use super::settings::LinearSettings;
use crate::linalg::dot;

const ON_OUTCOME: [f64; 3] = [0.5, -0.3, 0.2];

pub(super) struct Linear<'a> {
    settings: &'a LinearSettings,
    /// Per treatment, the covariates' coefficients in its log-odds.
    choice: Vec<[f64; 3]>,
    /// Per treatment, its effects on the next covariates.
    feedback: Vec<[f64; 3]>,
}

#[derive(Clone)]
pub(super) struct LinearState {
    x: [f64; 3],
    y: f64,
    /// The shared confounder, the second one, and the last treatment's own.
    hidden: [f64; 3],
    treated: Vec<bool>,
}

impl<'a> Linear<'a> {
    pub fn new(settings: &'a LinearSettings, rng: &mut ChaCha8Rng) -> Self {
        let mut draw = |deviation: f64| [(); 3].map(|()| deviation * normal(rng));
        let choice = settings.effects.iter().map(|_| draw(0.4)).collect();
        let feedback = settings.effects.iter().map(|&effect| draw(if effect == 0.0 { 0.0 } else { 0.2 })).collect();
        Self { settings, choice, feedback }
    }

    /// Bounded, so that no treatment becomes certain. It enters every treatment and the outcome.
    fn bend(&self, [x1, x2, x3]: [f64; 3]) -> f64 {
        if self.settings.nonlinearity == 0.0 {
            return 0.0;
        }
        self.settings.nonlinearity
            * (0.4 * ((x1 * x1).min(4.0) - 0.8) + 0.6 * (x2 * x3).tanh() + 0.3 * (2.0 * x2).cos())
    }
}

impl Mechanism for Linear<'_> {
    type State = LinearState;

    fn layout(&self) -> ChartLayout {
        let mut columns: Vec<_> = numbered("x", 3).map(|name| Covariate.column(name)).collect();
        columns.extend([Outcome.column("y"), Hidden.column("u")]);
        ChartLayout::new(columns, numbered("a", self.choice.len()).collect(), 24)
    }

    fn admit(&self, steps: usize, rng: &mut ChaCha8Rng) -> (LinearState, usize) {
        let (x, hidden) = ([(); 3].map(|()| normal(rng)), [(); 3].map(|()| normal(rng)));
        (LinearState { x, y: normal(rng), hidden, treated: vec![false; self.choice.len()] }, steps)
    }

    fn record(&self, p: &LinearState, row: &mut [f64]) {
        row.copy_from_slice(&[p.x[0], p.x[1], p.x[2], p.y, p.hidden[0]]);
    }

    fn log_odds(&self, p: &LinearState, treatment: usize, given: &[bool]) -> f64 {
        let s = self.settings;
        let second = s.second_loadings.get(treatment).map_or(0.0, |loading| loading * p.hidden[1]);
        let specific = if treatment + 1 == self.choice.len() { s.control_confounding * p.hidden[2] } else { 0.0 };
        let prompt = if treatment == 1 && given[0] { s.prompting } else { 0.0 };
        let measured = dot(&p.x, &self.choice[treatment]) + self.bend(p.x) + 0.8 * f64::from(p.treated[treatment]);
        -0.8 + measured + s.strength * (s.loadings[treatment] * p.hidden[0] + second) + specific + prompt
    }

    fn advance(&self, p: &mut LinearState, given: &[bool], rng: &mut ChaCha8Rng, outcomes: &mut [f64]) -> Hazards {
        let s = self.settings;
        let second = if s.second_loadings.is_empty() { 0.0 } else { p.hidden[1] };
        let hidden = s.strength * (p.hidden[0] + second) + s.control_confounding * p.hidden[2];
        p.y = dot(&p.x, &ON_OUTCOME) + self.bend(p.x) + hidden + normal(rng);
        p.x = p.x.map(|x| 0.7 * x + 0.6 * normal(rng));
        for treatment in (0..given.len()).filter(|&treatment| given[treatment]) {
            p.y += s.effects[treatment];
            p.x.iter_mut().zip(self.feedback[treatment]).for_each(|(x, feedback)| *x += feedback);
        }
        p.hidden = p.hidden.map(|value| drift(value, s.persistence, rng));
        p.treated.copy_from_slice(given);
        outcomes[0] = p.y;
        Hazards::default()
    }
}
