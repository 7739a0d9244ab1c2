//! The MSM's propensities: a logistic regression per decision.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::features::own_outcome_features;
use super::logits::Logits;
use super::modelled::Decisions;
use super::step::Decision;
use crate::error::Result;
use crate::history::{Features, History};
use crate::linalg::Matrix;
use crate::panel::Cohort;
use crate::stats::{Family, Glm, design, put};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct LogisticPropensity {
    /// Their terms are the features, the row's own outcomes (zero but for staying), then the treatments before them.
    models: Vec<Glm>,
}

impl LogisticPropensity {
    /// With `joint`, each treatment is conditioned on those before it in the step.
    pub fn fit(
        cohort: &Cohort,
        history: History,
        features: &Features,
        decisions: &Decisions,
        answers: &Matrix,
        joint: bool,
        ridge: f64,
    ) -> Result<Self> {
        let own = features.len()..features.len() + own_outcome_features(history).len();
        let features = features.clone().then(own_outcome_features(history).to_vec());
        let fit = |decision: usize| {
            let rows: Vec<usize> = cohort.training_rows().filter(|&row| !answers[(row, decision)].is_nan()).collect();
            let y: Vec<f64> = rows.iter().map(|&row| answers[(row, decision)].into()).collect();
            let given = decisions.conditioned_on(decision, joint);
            let unseen = if decisions.kinds[decision] == Decision::Stay { 0..0 } else { own.clone() };
            let (mut reader, rows) = (history.reader(&features), &rows);
            let write = move |at: usize, out: &mut [f64]| {
                put(reader.write_wide(rows[at], out), history.data.treatments.row(rows[at])[..given].iter().copied());
                out[unseen.clone()].fill(0.0);
            };
            Glm::fit(Family::Logistic, &design(rows.len(), features.len() + given, write), &y, None, ridge)
        };
        Ok(Self { models: (0..decisions.kinds.len()).into_par_iter().map(fit).collect::<Result<_>>()? })
    }

    pub fn logits(&self, history: History, features: &Features) -> Logits {
        let (data, features) = (history.data, features.clone().then(own_outcome_features(history).to_vec()));
        let untreated = data.by_row(self.models.len(), |terms: &mut Vec<f64>, units, out| {
            terms.resize(features.len() + data.treatments.columns(), 0.0);
            let mut reader = history.reader(&features);
            for (row, out) in (data.units.starts[units.start]..).zip(out.chunks_exact_mut(self.models.len())) {
                reader.write_wide(row, terms);
                for (out, model) in out.iter_mut().zip(&self.models) {
                    *out = model.linear(&terms[..model.slopes.len()]) as f32;
                }
            }
        });
        Logits {
            untreated,
            coupling: self.models.iter().map(|model| model.slopes[features.len()..].to_vec()).collect(),
        }
    }
}
