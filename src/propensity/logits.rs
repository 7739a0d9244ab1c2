//! The fitted log-odds of each decision, for any choice of the step's treatments.

use crate::matrix::Matrix;

/// No model is trusted to be surer than about one in 160,000.
const LIMIT: f64 = 12.0;

/// Each decision is conditioned on the treatments before it in the step, so their product is the joint probability.
pub struct Logits {
    /// A column per decision: its log-odds if none of the step's treatments is given.
    pub(super) untreated: Matrix,
    /// For each decision, what each treatment before it adds.
    pub(super) coupling: Vec<Vec<f64>>,
}

impl Logits {
    #[inline]
    pub fn at(&self, row: usize, decision: usize, treatments: &[f32]) -> f64 {
        let added: f64 =
            self.coupling[decision].iter().zip(treatments).map(|(weight, &given)| weight * f64::from(given)).sum();
        (f64::from(self.untreated[(row, decision)]) + added).clamp(-LIMIT, LIMIT)
    }
}
