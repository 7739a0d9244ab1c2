//! The decisions that the forecasting models' weights must undo.

use super::step::{Decision, RiskSets};
use crate::linalg::Matrix;
use crate::panel::{Cohort, Encoded};

/// A decision is modelled only if each answer is seen at least this often.
const LEAST_OF_EACH: usize = 5;

/// The decisions that vary among the training patients. Every treatment is one, and they come first.
#[derive(Debug, Clone)]
pub struct Decisions {
    pub kinds: Vec<Decision>,
    /// For each treatment, whether it never stopped once started.
    pub absorbing: Vec<bool>,
    /// For each treatment, whether it ever started after a unit's first row.
    pub starts_late: Vec<bool>,
    /// The study ends here for everyone, which says nothing about who leaves.
    pub last_step: usize,
    /// Whether each treatment is conditioned on those before it in the step.
    pub joint: bool,
}

impl Decisions {
    pub fn fit(cohort: &Cohort, joint: bool) -> Self {
        let data = cohort.data;
        let rows = || cohort.training.iter().map(|&unit| data.units.rows(unit as usize));
        // A treatment in the row before and in the row itself, for each row but a unit's first.
        let transitions = |treatment: usize| {
            let later_rows = rows().flat_map(|rows| rows.skip(1));
            later_rows.map(move |row| (data.treatments[(row - 1, treatment)], data.treatments[(row, treatment)]))
        };
        let never_stops = |treatment| {
            let mut after_given = transitions(treatment).filter(|&(before, _)| before == 1.0);
            after_given.clone().count() >= 4 * LEAST_OF_EACH && after_given.all(|(_, now)| now == 1.0)
        };
        let starts_late = |treatment| transitions(treatment).any(|(before, now)| now > before);
        let treatments = 0..data.treatments.columns();
        let mut decisions = Self {
            kinds: treatments.clone().map(Decision::Treatment).collect(),
            absorbing: treatments.clone().map(never_stops).collect(),
            starts_late: treatments.map(starts_late).collect(),
            last_step: rows().map(|rows| rows.len() - 1).max().unwrap_or(0),
            joint,
        };
        let risk_sets = &decisions.risk_sets(data);
        let varies = |&kind: &Decision| {
            let answered = |answer| cohort.training_rows().filter(move |&row| risk_sets.answer(kind, row) == answer);
            [0.0, 1.0].into_iter().all(|answer| answered(answer).nth(LEAST_OF_EACH - 1).is_some())
        };
        let measured = (0..data.outcome_names.len()).map(Decision::Measured);
        decisions.kinds.extend([Decision::Followed, Decision::Stay].into_iter().chain(measured).filter(varies));
        decisions
    }

    pub fn treatments(&self) -> usize {
        self.absorbing.len()
    }

    /// How many of the step's treatments a decision is conditioned on.
    pub fn conditioned_on(&self, decision: usize) -> usize {
        if self.joint || decision >= self.treatments() { decision.min(self.treatments()) } else { 0 }
    }

    /// Whether a treatment is certain in a row, because it has started and never stops.
    pub fn is_locked(&self, data: &Encoded, treatment: usize, row: usize) -> bool {
        self.absorbing[treatment] && data.steps[row] > 0 && data.treatments[(row - 1, treatment)] == 1.0
    }

    /// Forecasts are of patients who are still present, so events are not drop-out.
    pub fn risk_sets<'a>(&self, data: &'a Encoded) -> RiskSets<'a> {
        RiskSets::new(data, self.last_step, false)
    }

    /// A row for each of the panel's and a column per decision: 1, 0, or NaN where the question did not arise.
    pub fn answers(&self, data: &Encoded) -> Matrix {
        let risk_sets = self.risk_sets(data);
        Matrix::from_fn(data.rows(), self.kinds.len(), |row, decision| match self.kinds[decision] {
            Decision::Treatment(treatment) if self.is_locked(data, treatment, row) => f32::NAN,
            kind => risk_sets.answer(kind, row),
        })
    }
}
