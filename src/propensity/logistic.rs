//! The MSM's propensities: a logistic regression per decision.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::decisions::{Decision, Decisions};
use super::history::{Terms, put};
use super::logits::Logits;
use crate::error::Result;
use crate::linalg::Matrix;
use crate::panel::Cohort;
use crate::stats::{Family, Glm, design};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct LogisticPropensity {
    /// Their terms are the history's, the row's aftermath (zero but for staying), then the treatments they are conditioned on.
    models: Vec<Glm>,
}

impl LogisticPropensity {
    /// With `joint`, each treatment is conditioned on those before it in the step.
    pub fn fit(
        cohort: &Cohort,
        terms: &Terms,
        decisions: &Decisions,
        answers: &Matrix,
        joint: bool,
        ridge: f64,
    ) -> Result<Self> {
        let fit = |decision: usize| {
            let rows: Vec<usize> = cohort.training_rows().filter(|&row| !answers[(row, decision)].is_nan()).collect();
            let y: Vec<f64> = rows.iter().map(|&row| answers[(row, decision)].into()).collect();
            let given = decisions.conditioned_on(decision, joint);
            let (history, sees_aftermath) = (terms.history(), f32::from(decisions.kinds[decision] == Decision::Stay));
            let fill = |at: usize, out: &mut [f64]| {
                let rest = put(
                    terms.fill(rows[at], out),
                    history.aftermath(rows[at]).iter().map(|value| value * sees_aftermath),
                );
                put(rest, cohort.data.treatments.row(rows[at])[..given].iter().copied());
            };
            let width = terms.width() + history.aftermath(0).len() + given;
            Glm::fit(Family::Logistic, &design(rows.len(), width, fill), &y, None, ridge)
        };
        Ok(Self { models: (0..decisions.kinds.len()).into_par_iter().map(fit).collect::<Result<_>>()? })
    }

    pub fn logits(&self, terms: &Terms) -> Logits {
        let history = terms.history();
        let (data, width) = (history.data, terms.width() + history.aftermath(0).len());
        let untreated = data.by_row(self.models.len(), |row_terms: &mut Vec<f64>, units, out| {
            row_terms.resize(width + data.treatments.columns(), 0.0);
            for (row, out) in (data.units.starts[units.start]..).zip(out.chunks_exact_mut(self.models.len())) {
                put(terms.fill(row, row_terms), history.aftermath(row).iter().copied());
                out.iter_mut()
                    .zip(&self.models)
                    .for_each(|(out, model)| *out = model.linear(&row_terms[..model.slopes.len()]) as f32);
            }
        });
        Logits { untreated, coupling: self.models.iter().map(|model| model.slopes[width..].to_vec()).collect() }
    }
}
