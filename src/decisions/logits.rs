//! The fitted log-odds of each decision, for any choice of the step's treatments.

use super::modelled::Decisions;
use crate::linalg::Matrix;
use crate::panel::Encoded;
use crate::stats::sigmoid;

/// No model is trusted to be surer than about one in 160,000.
const LIMIT: f64 = 12.0;

/// Each decision is conditioned on the treatments before it in the step, so their product is the joint probability.
pub struct Logits {
    /// A column per decision: its log-odds if none of the step's treatments is given.
    pub(super) untreated: Matrix,
    /// For each decision, what each treatment before it adds.
    pub(super) treatment_slopes: Vec<Vec<f64>>,
}

impl Logits {
    /// The probability of all these treatments together in a row.
    pub fn joint(&self, decisions: &Decisions, data: &Encoded, row: usize, treatments: &[f32]) -> f64 {
        let chance = |(treatment, &given): (usize, &f32)| {
            let locked = decisions.is_locked(data, treatment, row);
            let on = if locked { 1.0 } else { sigmoid(self.at(row, treatment, treatments)) };
            if given == 1.0 { on } else { 1.0 - on }
        };
        treatments.iter().enumerate().map(chance).product()
    }

    #[inline]
    pub fn at(&self, row: usize, decision: usize, treatments: &[f32]) -> f64 {
        let terms = self.treatment_slopes[decision].iter().zip(treatments);
        let added: f64 = terms.map(|(slope, &given)| slope * f64::from(given)).sum();
        (f64::from(self.untreated[(row, decision)]) + added).clamp(-LIMIT, LIMIT)
    }
}
