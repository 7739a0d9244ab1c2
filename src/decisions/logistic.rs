//! The MSM's propensities: a logistic regression per decision.

use rayon::prelude::*;

use super::features::{is_known_before, next_outcome_features, regression_features};
use super::logits::Logits;
use super::modelled::Decisions;
use super::step::Decision;
use crate::error::Result;
use crate::history::{Features, History, Lag};
use crate::linalg::dot;
use crate::panel::Cohort;
use crate::progress::Progress;
use crate::stats::{Family, Glm, design, put};

#[derive(Debug, Clone)]
pub struct LogisticPropensity {
    pub features: Features,
    /// By decision. The terms are the first [`Self::features_read`] features, then the treatments before it.
    pub models: Vec<Glm>,
}

impl LogisticPropensity {
    pub fn fit(cohort: &Cohort, history: History, decisions: &Decisions, lags: &[Lag], ridge: f64) -> Result<Self> {
        let answers = decisions.answers(history.data);
        let features = regression_features(history, lags).then(next_outcome_features(history).to_vec());
        let fit = |(decision, &kind): (usize, &Decision)| {
            cohort.progress.check()?;
            let rows: Vec<usize> = cohort.training_rows().filter(|&row| !answers[(row, decision)].is_nan()).collect();
            let y: Vec<f64> = rows.iter().map(|&row| answers[(row, decision)].into()).collect();
            let (read, given) = (Self::features_read(&features, kind), decisions.conditioned_on(decision));
            let (mut reader, rows) = (history.reader(&features[..read]), &rows);
            let write = move |at: usize, out: &mut [f64]| {
                put(reader.write_wide(rows[at], out), history.data.treatments.row(rows[at])[..given].iter().copied());
            };
            Glm::fit(Family::Logistic, &design(rows.len(), read + given, write), &y, None, ridge)
        };
        Ok(Self { models: decisions.kinds.par_iter().enumerate().map(fit).collect::<Result<_>>()?, features })
    }

    pub fn features_read(features: &Features, decision: Decision) -> usize {
        features.iter().take_while(|feature| is_known_before(feature, decision)).count()
    }

    pub(super) fn logits(&self, history: History, decisions: &Decisions, progress: &dyn Progress) -> Result<Logits> {
        let split = |(model, &kind): (&Glm, &Decision)| {
            let (of_features, of_treatments) = model.slopes.split_at(Self::features_read(&self.features, kind));
            (of_features.to_vec(), of_treatments.to_vec())
        };
        let (slopes, treatment_slopes): (Vec<_>, _) = self.models.iter().zip(&decisions.kinds).map(split).unzip();
        let untreated = history.data.by_row(self.models.len(), progress, |(): &mut (), shard| {
            let (mut reader, mut terms) = (history.reader(&self.features), vec![0.0; self.features.len()]);
            for row in shard.rows.clone() {
                reader.write_wide(row, &mut terms);
                for (out, model, slopes) in itertools::izip!(shard.row(row), &self.models, &slopes) {
                    *out = (model.intercept + dot(slopes, &terms)) as f32;
                }
            }
        })?;
        Ok(Logits { untreated, treatment_slopes })
    }
}
