//! What is forecast: each outcome, then the hazard of each event.

use super::baseline::Baseline;
use crate::decisions::Decision;
use crate::panel::Roles;
use crate::stats::Family;

#[derive(Debug, Clone)]
pub struct ForecastTarget {
    pub name: String,
    /// For an event, the decision whose chance in a step is forecast.
    pub hazard: Option<Decision>,
    /// `None` for a target that is 0 or 1.
    pub baseline: Option<Baseline>,
    /// Its mean among the training patients.
    pub mean: f64,
    /// The first and the last of a unit's rows whose treatment it was seen to follow in training.
    pub seen_after: (u32, u32),
}

impl ForecastTarget {
    pub fn family(&self) -> Family {
        if self.baseline.is_some() { Family::Linear } else { Family::Logistic }
    }
}

#[derive(Debug, Clone)]
pub struct ForecastTargets {
    /// The panel's outcomes in its order, then its events.
    pub list: Vec<ForecastTarget>,
    /// The steps that the training patients support, at most those asked for.
    pub horizon: usize,
}

impl ForecastTargets {
    /// Those of a panel, with nothing learned yet.
    pub fn of(roles: &Roles, horizon: usize) -> Self {
        let outcomes = roles.outcomes.iter().map(|name| (name.clone(), None));
        let events = [(&roles.event, Decision::Event), (&roles.competing, Decision::Competing)];
        let events = events.into_iter().filter_map(|(name, hazard)| Some((name.clone()?, Some(hazard))));
        let target = |(name, hazard)| ForecastTarget { name, hazard, baseline: None, mean: 0.0, seen_after: (0, 0) };
        Self { list: outcomes.chain(events).map(target).collect(), horizon }
    }

    pub fn count(&self) -> usize {
        self.list.len()
    }
}
