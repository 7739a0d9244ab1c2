//! A panel's rows as the outcome models see them.

use super::baseline::{BaselineForecast, OutcomeHistory};
use super::targets::ForecastTargets;
use crate::decisions::RiskSets;
use crate::history::{History, Source};
use crate::linalg::Matrix;
use crate::panel::Encoded;
use crate::progress::Progress;

/// In standard deviations: one wild value must not swamp a network's inputs.
const LARGEST_RESIDUAL: f32 = 10.0;

/// A panel's rows with what the targets need of them.
pub struct Frame<'a> {
    pub data: &'a Encoded,
    pub targets: &'a ForecastTargets,
    /// Asked whether to stop.
    pub progress: &'a dyn Progress,
    /// Each outcome's mean over what was known before the row's treatment.
    running_means: Matrix<f64>,
    risk_sets: RiskSets<'a>,
    /// For each outcome, how far the value that became known in a row fell from its baseline; 0 if there was none.
    residuals: Matrix,
    /// Where outcomes follow their own row's treatment, the same for those,
    next_residuals: Matrix,
    /// and whether they were measured.
    next_measured: Matrix,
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
    pub fn new(data: &'a Encoded, targets: &'a ForecastTargets, progress: &'a dyn Progress) -> Self {
        let outcomes = if data.outcome_history { data.outcome_names.len() } else { 0 };
        let running_means = running_means(data, outcomes);
        let risk_sets = RiskSets::new(data, data.longest() - 1, false);
        // These are measured from the baselines, which need the rest of the frame.
        let [residuals, next_residuals, next_measured] = Default::default();
        let mut frame =
            Self { data, targets, progress, running_means, risk_sets, residuals, next_residuals, next_measured };
        let bounded = |value: f32| if value.is_nan() { 0.0 } else { value.clamp(-LARGEST_RESIDUAL, LARGEST_RESIDUAL) };
        frame.residuals = Matrix::from_fn(data.rows(), outcomes, |row, outcome| {
            let is_continuous = data.steps[row] > 0 && targets.list[outcome].baseline.is_some();
            if is_continuous { bounded(frame.standardised(row - 1, 0, outcome)) } else { 0.0 }
        });
        let in_same_row = if data.outcome_in_next_row { 0 } else { outcomes };
        frame.next_residuals =
            Matrix::from_fn(data.rows(), in_same_row, |row, at| bounded(frame.standardised(row, 0, at)));
        frame.next_measured =
            Matrix::from_fn(data.rows(), in_same_row, |row, at| f32::from(!data.next_outcomes[(row, at)].is_nan()));
        frame
    }

    /// The history that a model sees: with the substitutes, if any are given.
    pub fn history<'b>(&'b self, substitutes: Option<&'b Matrix>) -> History<'b> {
        History::new(self.data)
            .with(Source::Substitute, substitutes)
            .with(Source::Residual, Some(&self.residuals))
            .with(Source::NextResidual, Some(&self.next_residuals))
            .with(Source::NextMeasured, Some(&self.next_measured))
    }

    pub fn patient(&self, row: usize) -> u32 {
        self.data.units.patient[self.data.unit_of[row] as usize]
    }

    /// The rows from this one to its unit's last.
    #[inline]
    pub fn remaining(&self, row: usize) -> usize {
        self.data.units.starts[self.data.unit_of[row] as usize + 1] - row
    }

    #[inline]
    pub fn past(&self, origin: usize, outcome: usize) -> OutcomeHistory {
        if outcome >= self.running_means.columns() {
            return OutcomeHistory::UNKNOWN;
        }
        OutcomeHistory { last: self.data.last_outcomes[(origin, outcome)], mean: self.running_means[(origin, outcome)] }
    }

    /// `None` for a target that is 0 or 1.
    #[inline]
    pub fn baseline(&self, origin: usize, ahead: usize, target: usize) -> Option<BaselineForecast> {
        Some(self.targets.list[target].baseline.as_ref()?.forecast(self.past(origin, target), ahead))
    }

    /// What followed the treatment `ahead` rows after the origin; NaN if that is not known.
    #[inline]
    pub fn observed(&self, origin: usize, ahead: usize, target: usize) -> f64 {
        match self.targets.list[target].hazard {
            _ if ahead >= self.remaining(origin) => f64::NAN,
            None => self.data.next_outcomes[(origin + ahead, target)],
            Some(event) => self.risk_sets.answer(event, origin + ahead).into(),
        }
    }

    /// [`Self::observed`], on the scale of its baseline if it has one.
    #[inline]
    pub fn standardised(&self, origin: usize, ahead: usize, target: usize) -> f32 {
        let value = self.observed(origin, ahead, target);
        self.baseline(origin, ahead, target).map_or(value, |baseline| (value - baseline.level) / baseline.scale())
            as f32
    }

    /// The column of a step's weights that belongs to a target.
    pub fn weight_column(&self, target: usize) -> usize {
        target.min(self.data.outcome_names.len())
    }
}
