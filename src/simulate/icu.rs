//! Intensive care in six-hour steps. The numbers are plausible, but they are not clinical evidence.
//!
//! Treatment, drop-out and the drawing of labs follow the chart and the hidden severity, never an unmeasured lab value.
//! So with `strength` 0 there is no hidden confounding.

use rand::RngExt;
use rand_chacha::ChaCha8Rng;

use super::mechanism::ColumnRole::*;
use super::mechanism::{ChartLayout, Hazards, Mechanism, drift, normal, numbered};
use super::settings::IcuSettings;
use crate::stats::{sigmoid, softplus};

const TREATMENTS: [&str; 5] = ["vasopressor", "fluids", "ventilation", "antibiotic", "antacid"];
const LOADINGS: [f64; 5] = [1.2, 1.0, 0.9, 1.0, 1.2];
const USUAL_LACTATE: f64 = 1.8;

#[derive(Clone)]
pub(super) struct IcuState {
    age: f64,
    male: bool,
    severity: f64,
    mbp: f64,
    heart_rate: f64,
    /// Standardised: 0 is a saturation of 96%.
    hypoxia: f64,
    temperature: f64,
    /// ln(lactate / its usual value).
    lactate: Lab,
    /// ln(white cells / their usual count).
    wbc: Lab,
    /// Standardised. No treatment affects it.
    platelets: Lab,
    extra: Vec<f64>,
    treated: [bool; 5],
}

#[derive(Clone, Copy, Default)]
struct Lab {
    value: f64,
    drawn: bool,
    /// The last value drawn; the usual one before the first.
    known: f64,
}

impl Lab {
    fn update(&mut self, value: f64, drawn: bool) {
        *self = Self { value, drawn, known: if drawn { value } else { self.known } };
    }

    fn charted(self, in_units: impl Fn(f64) -> f64) -> f64 {
        if self.drawn { in_units(self.value) } else { f64::NAN }
    }
}

impl IcuState {
    fn low_pressure(&self) -> f64 {
        (75.0 - self.mbp) / 10.0
    }

    /// About 0 above 70 mmHg, and 1 more for each 5 mmHg below 65.
    fn shock(&self) -> f64 {
        softplus((65.0 - self.mbp) / 2.5) / 2.0
    }

    fn old(&self) -> f64 {
        (self.age - 64.0) / 15.0
    }
}

fn round(value: f64, per_unit: f64) -> f64 {
    (value * per_unit).round() / per_unit
}

fn lactate_in_units(log_ratio: f64) -> f64 {
    round(USUAL_LACTATE * log_ratio.exp(), 100.0)
}

impl IcuSettings {
    fn draws(&self, chance: f64, rng: &mut ChaCha8Rng) -> bool {
        rng.random::<f64>() < chance || !self.missing_labs
    }

    fn hazards(&self, p: &IcuState, [vasopressor, fluids, ventilation, antibiotic, _]: [f64; 5]) -> Hazards {
        let (low, hidden) = (p.low_pressure(), self.strength * p.severity);
        let dropout = self.dropout * 0.1 * sigmoid(-1.9 + 0.7 * low + 1.2 * p.lactate.known);
        if !self.events {
            return Hazards { dropout, ..Hazards::default() };
        }
        let illness = 0.45 * low + 1.1 * p.lactate.value + 0.25 * p.hypoxia + 0.4 * hidden;
        let help = 0.5 * vasopressor + 0.15 * fluids + 0.2 * ventilation + 0.3 * antibiotic;
        let event = sigmoid(-4.5 + illness + 0.35 * p.old() - help);
        let discharge = sigmoid(-2.8 - 0.8 * illness - 0.15 * p.old() - 0.7 * vasopressor - 0.7 * ventilation);
        Hazards { event, competing: (1.0 - event) * discharge, dropout }
    }
}

impl Mechanism for IcuSettings {
    type State = IcuState;

    fn layout(&self) -> ChartLayout {
        let mut columns = vec![
            Static.column("age").unit("years"),
            Static.column("sex").levels(&["F", "M"]),
            Outcome.column("mbp").unit("mmHg"),
            Outcome.column("lactate").unit("mmol/L"),
            Covariate.column("heart_rate").unit("/min"),
            Covariate.column("spo2").unit("%"),
            Covariate.column("temperature").unit("°C"),
            Covariate.column("wbc").unit("10⁹/L"),
            Covariate.column("platelets").unit("10⁹/L"),
            Hidden.column("severity"),
        ];
        columns.extend(numbered("extra", self.extra_covariates).map(|name| Covariate.column(name)));
        let (treatments, events) = (TREATMENTS.map(String::from).into(), self.events.then_some(["death", "discharge"]));
        ChartLayout { events, step_seconds: Some(6.0 * 3600.0), ..ChartLayout::new(columns, treatments, 28) }
    }

    fn admit(&self, steps: usize, rng: &mut ChaCha8Rng) -> (IcuState, usize) {
        let (severity, illness) = (normal(rng), normal(rng));
        let mut patient = IcuState {
            age: (64.0 + 15.0 * normal(rng)).clamp(18.0, 95.0).round(),
            male: rng.random_bool(0.56),
            severity,
            mbp: round(72.0 - 6.0 * illness + 8.0 * normal(rng), 10.0),
            heart_rate: 90.0 + 7.0 * illness + 12.0 * normal(rng),
            hypoxia: 0.3 * illness + normal(rng),
            temperature: 37.3 + 0.2 * illness + 0.7 * normal(rng),
            lactate: Lab::default(),
            wbc: Lab::default(),
            platelets: Lab::default(),
            extra: (0..self.extra_covariates).map(|_| normal(rng)).collect(),
            treated: [false; 5],
        };
        patient.lactate.update(0.15 + 0.3 * illness + 0.35 * normal(rng), self.draws(0.85, rng));
        patient.wbc.update(0.15 * illness + 0.35 * normal(rng), self.draws(0.9, rng));
        patient.platelets.update(normal(rng), self.draws(0.9, rng));
        (patient, steps)
    }

    fn record(&self, p: &IcuState, row: &mut [f64]) {
        let (named, extra) = row.split_at_mut(row.len() - p.extra.len());
        named.copy_from_slice(&[
            p.age,
            f64::from(p.male),
            p.mbp,
            p.lactate.charted(lactate_in_units),
            round(p.heart_rate, 10.0),
            round(100.0 - 4.0 * (0.4 * p.hypoxia).exp().min(12.0), 100.0),
            round(p.temperature, 100.0),
            p.wbc.charted(|value| round(11.0 * value.exp(), 100.0)),
            p.platelets.charted(|value| round(200.0 * (0.25 * value).exp(), 1.0)),
            p.severity,
        ]);
        extra.iter_mut().zip(&p.extra).for_each(|(out, &value)| *out = round(value, 100.0));
    }

    fn log_odds(&self, p: &IcuState, treatment: usize, _: &[bool]) -> f64 {
        let (low, lactate, bend) = (p.low_pressure(), p.lactate.known, self.nonlinearity);
        let (fast, fever) = ((p.heart_rate - 88.0) / 14.0, (p.temperature - 37.2) / 0.7);
        let (start, keep) = match treatment {
            0 => (-2.0 + 0.7 * low + 0.7 * lactate + 0.6 * bend * sigmoid((65.0 - p.mbp) / 2.0), 2.4),
            1 => (-1.3 + 0.4 * low + 0.5 * lactate + 0.3 * fast + 0.2 * bend * (low * fast).tanh(), 0.8),
            2 => (-1.9 + 0.7 * p.hypoxia + 0.3 * lactate - 0.1 * p.old(), 2.4),
            3 => (-1.4 + 0.4 * fever + 0.9 * p.wbc.known + 0.3 * bend * (fever.abs() - 0.8), 2.0),
            _ => (-1.2 + 0.2 * low + 0.25 * p.old() + 0.2 * p.hypoxia, 1.4),
        };
        start + keep * f64::from(p.treated[treatment]) + self.strength * LOADINGS[treatment] * p.severity
    }

    fn advance(&self, p: &mut IcuState, given: &[bool], rng: &mut ChaCha8Rng, outcomes: &mut [f64]) -> Hazards {
        let doses: [f64; 5] = std::array::from_fn(|treatment| self.effect_scale * f64::from(given[treatment]));
        let [vasopressor, fluids, ventilation, antibiotic, _] = doses;
        let hazards = self.hazards(p, doses);
        let (low, hidden) = (p.low_pressure(), self.strength * p.severity);
        let (shock, lactate) = (self.nonlinearity * p.shock(), p.lactate.value);
        let lactate_chance = sigmoid(-0.8 + 0.4 * low + 1.2 * p.lactate.known + 0.9 * f64::from(given[0]));

        let support = 6.0 * vasopressor + 3.0 * fluids - 2.0 * ventilation + 1.0 * antibiotic;
        let unaided = 73.0 + 0.55 * (p.mbp - 73.0) - 2.5 * lactate - 0.5 * p.old() - 0.5 * shock;
        p.mbp = round(unaided + support - 5.0 * hidden + 5.0 * normal(rng), 10.0);
        let clearance = 0.03 * vasopressor - 0.06 * fluids - 0.08 * antibiotic;
        let lactate = 0.75 * lactate + 0.04 * low + 0.03 * shock.min(4.0) + 0.12 * p.wbc.value + 0.04 + clearance;
        p.lactate.update(lactate + 0.06 * hidden + 0.22 * normal(rng), self.draws(lactate_chance, rng));
        p.heart_rate = 88.0 + 0.7 * (p.heart_rate - 88.0) + 2.0 * low + 2.0 * vasopressor - 3.0 * fluids;
        p.heart_rate += 8.0 * normal(rng);
        p.hypoxia = 0.7 * p.hypoxia + 0.1 + 0.15 * fluids - 0.45 * ventilation + 0.65 * normal(rng);
        p.temperature = 37.3 + 0.7 * (p.temperature - 37.3) + 0.2 * p.wbc.value - 0.12 * antibiotic;
        p.temperature += 0.45 * normal(rng);
        let blood_count = self.draws(0.45, rng);
        p.wbc.update(0.88 * p.wbc.value + 0.02 - 0.05 * antibiotic + 0.16 * normal(rng), blood_count);
        p.platelets.update(0.6 * p.platelets.value - 0.3 * hidden + 0.7 * normal(rng), blood_count);
        p.severity = drift(p.severity, self.persistence, rng);
        p.extra.iter_mut().for_each(|value| *value = drift(*value, 0.8, rng));
        p.treated.copy_from_slice(given);

        outcomes.copy_from_slice(&[p.mbp, lactate_in_units(p.lactate.value)]);
        hazards
    }
}
