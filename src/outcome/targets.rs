//! What is forecast: each outcome, then the hazard of each event.

use serde::{Deserialize, Serialize};

use super::baseline::Baseline;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum TargetKind {
    Continuous(Baseline),
    Binary,
    /// The chance of the event in a step, for a unit still present.
    Event,
    /// The chance of the competing event in a step, for a unit still present that does not have the event in it.
    Competing,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ForecastTarget {
    pub name: String,
    pub kind: TargetKind,
    /// Its mean among the training patients.
    pub mean: f64,
    /// The first and the last of a unit's rows whose treatment it was seen to follow in training.
    pub seen_after: (u32, u32),
}

impl ForecastTarget {
    pub fn baseline(&self) -> Option<&Baseline> {
        if let TargetKind::Continuous(baseline) = &self.kind { Some(baseline) } else { None }
    }

    pub fn is_hazard(&self) -> bool {
        matches!(self.kind, TargetKind::Event | TargetKind::Competing)
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ForecastTargets {
    /// The panel's outcomes in its order, then its events.
    pub list: Vec<ForecastTarget>,
    /// The steps that the training patients support, at most those asked for.
    pub horizon: usize,
}

impl ForecastTargets {
    pub fn count(&self) -> usize {
        self.list.len()
    }
}
