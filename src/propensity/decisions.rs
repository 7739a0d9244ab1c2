//! The yes-or-no decisions of a step that weights must undo.

use serde::{Deserialize, Serialize};

use crate::linalg::Matrix;
use crate::panel::{Cohort, Encoded, Ending};

/// A decision is modelled only if each answer is seen at least this often.
const LEAST_OF_EACH: usize = 5;

/// Something decided in a step, in this order: each may depend on the treatments before it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Decision {
    /// The treatment is given.
    Treatment(usize),
    /// It is known whether the unit had an event in the step.
    Followed,
    /// The unit, which had no event, stays under observation.
    Stay,
    /// The outcome that follows the step's treatments is measured.
    Measured(usize),
}

/// The decisions that vary among the training patients. Every treatment is one, and they come first.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Decisions {
    pub kinds: Vec<Decision>,
    /// For each treatment, whether it never stopped once started.
    pub absorbing: Vec<bool>,
    /// For each treatment, whether it ever started after a unit's first row.
    pub starts_late: Vec<bool>,
    /// The study ends here for everyone, which says nothing about who leaves.
    last_step: usize,
}

impl Decisions {
    pub fn fit(cohort: &Cohort) -> Self {
        let data = cohort.data;
        let rows = || cohort.training.iter().map(|&unit| data.units.rows(unit as usize));
        let never_stops = |treatment: usize| {
            let given = |row| data.treatments[(row, treatment)] == 1.0;
            let mut after_given = rows().flat_map(|rows| rows.skip(1)).filter(|&row| given(row - 1));
            after_given.clone().count() >= 4 * LEAST_OF_EACH && after_given.all(given)
        };
        let starts_late = |treatment: usize| {
            rows()
                .flat_map(|rows| rows.skip(1))
                .any(|row| data.treatments[(row, treatment)] > data.treatments[(row - 1, treatment)])
        };
        let treatments = 0..data.treatments.columns();
        let mut decisions = Self {
            kinds: treatments.clone().map(Decision::Treatment).collect(),
            absorbing: treatments.clone().map(never_stops).collect(),
            starts_late: treatments.map(starts_late).collect(),
            last_step: rows().map(|rows| rows.len() - 1).max().unwrap_or(0),
        };
        for kind in [Decision::Followed, Decision::Stay]
            .into_iter()
            .chain((0..data.outcome_names.len()).map(Decision::Measured))
        {
            let mut counts = [0; 2];
            for &unit in &cohort.training {
                let answers =
                    data.units.rows(unit as usize).filter_map(|row| decisions.answer(data, kind, unit as usize, row));
                answers.for_each(|answer| counts[usize::from(answer)] += 1);
            }
            if counts.iter().all(|&count| count >= LEAST_OF_EACH) {
                decisions.kinds.push(kind);
            }
        }
        decisions
    }

    pub fn treatments(&self) -> usize {
        self.absorbing.len()
    }

    /// How many of the step's treatments a decision is conditioned on. Treatments see each other only if `joint`.
    pub fn conditioned_on(&self, decision: usize, joint: bool) -> usize {
        if joint || decision >= self.treatments() { decision.min(self.treatments()) } else { 0 }
    }

    /// Whether a treatment is certain in a row, because it has started and never stops.
    pub fn is_locked(&self, data: &Encoded, treatment: usize, row: usize, step: usize) -> bool {
        self.absorbing[treatment] && step > 0 && data.treatments[(row - 1, treatment)] == 1.0
    }

    /// What was decided in a row, or `None` if the question did not arise.
    fn answer(&self, data: &Encoded, kind: Decision, unit: usize, row: usize) -> Option<bool> {
        let rows = data.units.rows(unit);
        let (step, ending) = (row - rows.start, (row + 1 == rows.end).then_some(data.units.endings[unit]));
        match kind {
            Decision::Treatment(treatment) => {
                let given = data.treatments[(row, treatment)];
                (!given.is_nan() && !self.is_locked(data, treatment, row, step)).then_some(given == 1.0)
            }
            Decision::Followed => Some(ending != Some(Ending::Unknown)),
            Decision::Stay => ending
                .map_or(Some(true), |ending| (ending == Ending::Censored && step < self.last_step).then_some(false)),
            Decision::Measured(outcome) => {
                let measured = !data.next_outcomes[(row, outcome)].is_nan();
                // A value that an event cut off does not exist, so nobody is weighted up to stand in for it.
                let could_be = ending.is_none_or(|ending| {
                    !data.outcome_in_next_row && !matches!(ending, Ending::Event | Ending::Competing)
                });
                could_be.then_some(measured)
            }
        }
    }

    /// A row for each of the panel's and a column per decision: 1, 0, or NaN where the question did not arise.
    pub fn answers(&self, data: &Encoded) -> Matrix {
        let mut answers = Matrix::filled(data.rows(), self.kinds.len(), f32::NAN);
        for unit in 0..data.units.count() {
            for row in data.units.rows(unit) {
                for (slot, &kind) in answers.row_mut(row).iter_mut().zip(&self.kinds) {
                    *slot = self.answer(data, kind, unit, row).map_or(f32::NAN, f32::from);
                }
            }
        }
        answers
    }
}
