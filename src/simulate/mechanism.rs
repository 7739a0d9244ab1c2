//! What each simulator has to define.

use rand::RngExt;
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;

use crate::panel::OutcomeTiming;

/// How a cohort's patients develop. No method's use of `rng` may depend on the treatments: a patient then meets the
/// same chance events under every plan, and contrasts are exact.
pub(super) trait Mechanism: Sync {
    /// All that is true of a patient at one step, seen or not.
    type State: Clone;

    fn layout(&self) -> ChartLayout;
    /// A new patient, and the most rows that they will have given the cohort's limit.
    fn admit(&self, steps: usize, rng: &mut ChaCha8Rng) -> (Self::State, usize);
    /// Writes what is charted before the step's treatment, in the layout's order; NaN if not measured.
    fn record(&self, state: &Self::State, row: &mut [f64]);
    /// The log-odds that a treatment is given. `given` holds this step's earlier treatments.
    fn log_odds(&self, state: &Self::State, treatment: usize, given: &[bool]) -> f64;
    /// Moves on one step and writes the true outcomes, measured or not.
    fn advance(&self, state: &mut Self::State, given: &[bool], rng: &mut ChaCha8Rng, outcomes: &mut [f64]) -> Hazards;
}

/// The chances that a step is a patient's last.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Hazards {
    pub event: f64,
    pub competing: f64,
    /// Given that neither event happens.
    pub dropout: f64,
}

/// A cohort's columns.
pub(super) struct ChartLayout {
    pub columns: Vec<ChartColumn>,
    pub treatments: Vec<String>,
    /// The names of the event and the competing event.
    pub events: Option<[&'static str; 2]>,
    pub timing: OutcomeTiming,
    pub no_outcome_history: bool,
    pub step_seconds: Option<f64>,
    pub default_steps: usize,
}

pub(super) struct ChartColumn {
    pub name: String,
    pub kind: ColumnRole,
    pub unit: Option<&'static str>,
    /// The categories that the values index; empty for numbers.
    pub levels: &'static [&'static str],
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum ColumnRole {
    Static,
    Covariate,
    Outcome,
    /// Written to the panel with no role, for oracles.
    Hidden,
}

impl ChartLayout {
    /// With no events and no unit of time, and with outcomes that are measured before the row's treatment.
    pub fn new(columns: Vec<ChartColumn>, treatments: Vec<String>, default_steps: usize) -> Self {
        let timing = OutcomeTiming::Before;
        Self { columns, treatments, events: None, timing, no_outcome_history: false, step_seconds: None, default_steps }
    }

    /// The numbers in a row of a chart: the columns, then the treatments.
    pub fn width(&self) -> usize {
        self.columns.len() + self.treatments.len()
    }

    pub fn positions(&self, kind: ColumnRole) -> impl Iterator<Item = usize> {
        (0..self.columns.len()).filter(move |&column| self.columns[column].kind == kind)
    }

    pub fn names(&self, kind: ColumnRole) -> Vec<String> {
        self.positions(kind).map(|column| self.columns[column].name.clone()).collect()
    }

    /// The outcomes, then the events.
    pub fn targets(&self) -> Vec<String> {
        let events = self.events.iter().flatten().map(ToString::to_string);
        self.names(ColumnRole::Outcome).into_iter().chain(events).collect()
    }
}

impl ColumnRole {
    pub fn column(self, name: impl Into<String>) -> ChartColumn {
        ChartColumn { name: name.into(), kind: self, unit: None, levels: &[] }
    }
}

impl ChartColumn {
    pub fn unit(self, unit: &'static str) -> Self {
        Self { unit: Some(unit), ..self }
    }

    pub fn levels(self, levels: &'static [&'static str]) -> Self {
        Self { levels, ..self }
    }
}

/// `prefix1`, `prefix2`, …
pub(super) fn numbered(prefix: &str, count: usize) -> impl Iterator<Item = String> {
    (1..=count).map(move |number| format!("{prefix}{number}"))
}

pub(super) fn normal(rng: &mut ChaCha8Rng) -> f64 {
    rng.sample(StandardNormal)
}

/// The next value of a standard normal series whose steps correlate by `persistence`.
pub(super) fn drift(value: f64, persistence: f64, rng: &mut ChaCha8Rng) -> f64 {
    persistence * value + (1.0 - persistence * persistence).sqrt() * normal(rng)
}
