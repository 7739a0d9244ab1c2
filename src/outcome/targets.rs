//! What is forecast: each outcome, then the hazard of each event.

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::baseline::{Anchor, Baseline, Past};
use crate::error::{Error, Result};
use crate::matrix::Matrix;
use crate::panel::{Cohort, Encoded, Ending, Panel};
use crate::propensity::History;
use crate::stats::mean;

/// A step with fewer training examples than this cannot be learned.
const LEAST_EXAMPLES: usize = 5;
/// In standard deviations: one wild value must not swamp a network's inputs.
const LARGEST_SURPRISE: f32 = 10.0;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Kind {
    Continuous(Baseline),
    Binary,
    /// The chance of the event in a step, for a unit still present.
    Event,
    /// The chance of the competing event in a step, for a unit still present that does not have the event in it.
    Competing,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Target {
    pub name: String,
    pub kind: Kind,
    /// Its mean among the training patients.
    pub mean: f64,
    /// The first and the last of a unit's rows whose treatment it was seen to follow in training.
    pub seen_after: (u32, u32),
}

impl Target {
    pub fn baseline(&self) -> Option<&Baseline> {
        if let Kind::Continuous(baseline) = &self.kind { Some(baseline) } else { None }
    }

    pub fn is_hazard(&self) -> bool {
        matches!(self.kind, Kind::Event | Kind::Competing)
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Targets {
    /// The panel's outcomes in its order, then its events.
    pub list: Vec<Target>,
    /// The steps that the training patients support, at most those asked for.
    pub horizon: usize,
}

/// A panel's rows with what the targets need of them.
pub struct Frame<'a> {
    pub data: &'a Encoded,
    pub targets: &'a Targets,
    /// Each row's step within its unit.
    pub steps: Vec<u32>,
    /// Each row's unit.
    pub units: Vec<u32>,
    running_means: Matrix<f64>,
    cumulated: Matrix,
    aftermath: Matrix,
    /// For each outcome, how far the value that became known in a row fell from its baseline; 0 if there was none.
    pub surprises: Matrix,
}

impl Targets {
    pub fn fit(cohort: &Cohort, panel: &Panel, horizon: usize, ratios: Option<bool>) -> Result<Self> {
        let (data, roles) = (cohort.data, panel.roles());
        let outcomes = data.outcome_names.iter().map(|name| (Some(name), Kind::Binary));
        let named = outcomes.chain([(roles.event.as_ref(), Kind::Event), (roles.competing.as_ref(), Kind::Competing)]);
        let list = named
            .filter_map(|(name, kind)| Some(Target { name: name?.clone(), kind, mean: 0.0, seen_after: (0, 0) }))
            .collect();
        let unscaled = Self { list, horizon };
        let frame = Frame::new(data, &unscaled);
        let examples = |target: usize, ahead: usize| {
            let pairs = cohort.training_rows().map(|origin| (origin, frame.observed(origin, ahead, target)));
            pairs.filter(|(_, value)| !value.is_nan()).collect::<Vec<_>>()
        };
        let mut targets = unscaled.clone();
        for (index, target) in unscaled.list.iter().enumerate() {
            let supported =
                (0..targets.horizon).take_while(|&ahead| examples(index, ahead).len() >= LEAST_EXAMPLES).count();
            if supported == 0 {
                return Err(Error::Data(format!(
                    "{}: `{}` follows a treatment in only {} rows of the training patients, and at least {LEAST_EXAMPLES} are \
                     needed. Check `--outcome-timing` (with `before`, a unit's first value follows no treatment), \
                     add patients, or leave the column out",
                    panel.source,
                    target.name,
                    examples(index, 0).len()
                )));
            }
            targets.horizon = supported;
            let (steps, values): (Vec<u32>, Vec<f64>) =
                examples(index, 0).into_iter().map(|(origin, value)| (frame.steps[origin], value)).unzip();
            targets.list[index].mean = mean(&values);
            targets.list[index].seen_after = steps.into_iter().minmax().into_option().unwrap_or_default();
        }
        for outcome in (0..data.outcome_names.len()).filter(|&outcome| !data.outcome_is_binary[outcome]) {
            let with_pasts = |ahead| {
                examples(outcome, ahead)
                    .into_iter()
                    .map(|(origin, value)| (frame.past(origin, outcome), value))
                    .collect()
            };
            targets.list[outcome].kind = Kind::Continuous(Baseline::fit(targets.horizon, ratios, &with_pasts)?);
        }
        Ok(targets)
    }

    pub fn count(&self) -> usize {
        self.list.len()
    }
}

impl<'a> Frame<'a> {
    pub fn new(data: &'a Encoded, targets: &'a Targets) -> Self {
        let outcomes = if data.outcome_history { data.outcome_names.len() } else { 0 };
        let mut running_means = Matrix::filled(data.rows(), outcomes, f64::NAN);
        let mut cumulated = Matrix::filled(data.rows(), data.treatments.columns(), 0.0);
        let mut units = Vec::with_capacity(data.rows());
        for unit in 0..data.units.count() {
            let rows = data.units.rows(unit);
            units.resize(rows.end, unit as u32);
            for row in rows.clone().skip(1) {
                for (treatment, given) in data.treatments.row(row - 1).iter().enumerate() {
                    cumulated[(row, treatment)] = cumulated[(row - 1, treatment)] + given;
                }
            }
            for outcome in 0..outcomes {
                let (mut sum, mut count) = (0.0, 0.0);
                for row in rows.clone() {
                    let newest = if row == rows.start {
                        data.last_outcomes[(row, outcome)]
                    } else {
                        data.next_outcomes[(row - 1, outcome)]
                    };
                    if !newest.is_nan() {
                        (sum, count) = (sum + newest, count + 1.0);
                    }
                    running_means[(row, outcome)] = sum / count;
                }
            }
        }
        let mut frame = Self {
            data,
            targets,
            steps: data.steps(),
            units,
            running_means,
            cumulated,
            surprises: Matrix::default(),
            aftermath: Matrix::default(),
        };
        frame.surprises = Matrix::from_fn(data.rows(), outcomes, |row, outcome| {
            let continuous = frame.steps[row] > 0 && targets.list[outcome].baseline().is_some();
            let surprise = if continuous { frame.standardised(row - 1, 0, outcome) } else { 0.0 };
            if surprise.is_nan() { 0.0 } else { surprise.clamp(-LARGEST_SURPRISE, LARGEST_SURPRISE) }
        });
        let in_own_row = if data.outcome_in_next_row { 0 } else { outcomes };
        frame.aftermath = Matrix::from_fn(data.rows(), 2 * in_own_row, |row, column| {
            let value = frame.standardised(row, 0, column / 2);
            if value.is_nan() { 0.0 } else { [value.clamp(-LARGEST_SURPRISE, LARGEST_SURPRISE), 1.0][column % 2] }
        });
        frame
    }

    /// The history that a model sees: with the substitutes, if any are given.
    pub fn history<'b>(&'b self, substitutes: Option<&'b Matrix>) -> History<'b> {
        History {
            data: self.data,
            steps: &self.steps,
            cumulated: &self.cumulated,
            aftermath: &self.aftermath,
            sees_inputs: true,
            substitutes,
        }
    }

    /// The rows from this one to its unit's last.
    #[inline]
    pub fn remaining(&self, row: usize) -> usize {
        self.data.units.starts[self.units[row] as usize + 1] - row
    }

    #[inline]
    pub fn past(&self, origin: usize, outcome: usize) -> Past {
        if outcome >= self.running_means.columns() {
            return Past::UNKNOWN;
        }
        Past { last: self.data.last_outcomes[(origin, outcome)], mean: self.running_means[(origin, outcome)] }
    }

    /// `None` for a target that is 0 or 1.
    #[inline]
    pub fn anchor(&self, origin: usize, ahead: usize, target: usize) -> Option<Anchor> {
        Some(self.targets.list[target].baseline()?.anchor(self.past(origin, target), ahead))
    }

    /// What followed the treatment `ahead` rows after the origin; NaN if that is not known.
    #[inline]
    pub fn observed(&self, origin: usize, ahead: usize, target: usize) -> f64 {
        let remaining = self.remaining(origin);
        if ahead >= remaining {
            return f64::NAN;
        }
        let ending = if ahead + 1 == remaining {
            self.data.units.endings[self.units[origin] as usize]
        } else {
            Ending::Censored
        };
        match self.targets.list[target].kind {
            Kind::Continuous(_) | Kind::Binary => self.data.next_outcomes[(origin + ahead, target)],
            _ if ending == Ending::Unknown => f64::NAN,
            Kind::Event => f64::from(ending == Ending::Event),
            Kind::Competing if ending == Ending::Event => f64::NAN,
            Kind::Competing => f64::from(ending == Ending::Competing),
        }
    }

    /// [`Self::observed`], on the scale of its anchor if it has one.
    #[inline]
    pub fn standardised(&self, origin: usize, ahead: usize, target: usize) -> f32 {
        let value = self.observed(origin, ahead, target);
        self.anchor(origin, ahead, target).map_or(value, |anchor| (value - anchor.level) / anchor.scale()) as f32
    }

    /// The column of a step's weights that belongs to a target.
    pub fn weight_column(&self, target: usize) -> usize {
        target.min(self.data.outcome_names.len())
    }
}
