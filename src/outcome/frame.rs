//! A panel's rows as the outcome models see them.

use super::baseline::{Anchor, Past};
use super::targets::{Kind, Targets};
use crate::linalg::Matrix;
use crate::panel::{Encoded, Ending};
use crate::propensity::History;

/// In standard deviations: one wild value must not swamp a network's inputs.
const LARGEST_SURPRISE: f32 = 10.0;

/// A panel's rows with what the targets need of them.
pub struct Frame<'a> {
    pub data: &'a Encoded,
    pub targets: &'a Targets,
    /// Each row's step within its unit.
    pub steps: Vec<u32>,
    /// Each row's unit.
    pub units: Vec<u32>,
    /// Each outcome's mean over what was known before the row's treatment.
    running_means: Matrix<f64>,
    /// How often each treatment was given in the unit's earlier rows.
    cumulated: Matrix,
    /// Where outcomes follow their own row's treatment: each one's surprise, and whether it was measured.
    aftermath: Matrix,
    /// For each outcome, how far the value that became known in a row fell from its baseline; 0 if there was none.
    pub surprises: Matrix,
}

fn cumulated_treatments(data: &Encoded) -> Matrix {
    let mut cumulated = Matrix::filled(data.rows(), data.treatments.columns(), 0.0);
    for row in (0..data.units.count()).flat_map(|unit| data.units.rows(unit).skip(1)) {
        for (treatment, given) in data.treatments.row(row - 1).iter().enumerate() {
            cumulated[(row, treatment)] = cumulated[(row - 1, treatment)] + given;
        }
    }
    cumulated
}

fn running_means(data: &Encoded, outcomes: usize) -> Matrix<f64> {
    let mut means = Matrix::filled(data.rows(), outcomes, f64::NAN);
    for (unit, outcome) in itertools::iproduct!(0..data.units.count(), 0..outcomes) {
        let rows = data.units.rows(unit);
        let (mut newest, mut sum, mut count) = (data.last_outcomes[(rows.start, outcome)], 0.0, 0.0);
        for row in rows {
            if !newest.is_nan() {
                (sum, count) = (sum + newest, count + 1.0);
            }
            means[(row, outcome)] = sum / count;
            newest = data.next_outcomes[(row, outcome)];
        }
    }
    means
}

impl<'a> Frame<'a> {
    pub fn new(data: &'a Encoded, targets: &'a Targets) -> Self {
        let outcomes = if data.outcome_history { data.outcome_names.len() } else { 0 };
        let units = (0..data.units.count()).flat_map(|unit| data.units.rows(unit).map(move |_| unit as u32)).collect();
        let mut frame = Self {
            data,
            targets,
            steps: data.steps(),
            units,
            running_means: running_means(data, outcomes),
            cumulated: cumulated_treatments(data),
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
