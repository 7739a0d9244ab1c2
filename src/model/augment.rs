//! A panel with what the model says of each row.

use std::sync::Arc;

use arrow::array::{ArrayRef, StringArray};

use super::Model;
use crate::decisions::Ratios;
use crate::error::Result;
use crate::factor::Inference;
use crate::io::float_array;
use crate::outcome::Frame;
use crate::panel::Encoded;
use crate::progress::Progress;

/// NaN becomes a missing value.
fn numbers(values: impl Iterator<Item = impl Into<f64>>) -> ArrayRef {
    Arc::new(float_array(values.map(Into::into).collect()))
}

impl Model {
    /// The columns that `augment` adds.
    pub(crate) fn row_values(&self, data: &Encoded, progress: &dyn Progress) -> Result<Vec<(String, ArrayRef)>> {
        let (inference, mut added) = (self.infer(data, progress)?, Vec::new());
        if let Some(Inference { substitutes, substitute_sd, .. }) = &inference {
            for (suffix, values) in [("", substitutes), ("_sd", substitute_sd)] {
                let column = |at| (format!("z{}{suffix}", at + 1), numbers(values.column(at)));
                added.extend((0..values.columns()).map(column));
            }
        }
        if let Ok(model) = self.learned.outcome_model(None, None) {
            let (frame, decisions) = (Frame::new(data, &self.learned.targets, progress), &self.learned.decisions);
            let history = frame.history(inference.as_ref().map(|inference| &inference.substitutes));
            let numerator = &model.numerator.logits(history, decisions, progress)?;
            let denominator = &model.denominator.logits(history, decisions, progress)?;
            let ratios = Ratios { data, decisions, answers: decisions.answers(data), numerator, denominator };
            for (treatment, name) in data.treatment_names.iter().enumerate() {
                let propensities = (0..data.rows()).map(|row| ratios.propensity(row, treatment));
                added.push((format!("propensity_{name}"), numbers(propensities)));
            }
            let mut weights: Vec<f64> = (0..data.rows()).map(|row| ratios.treatment_weight(row)).collect();
            added.push(("weight".into(), numbers(weights.iter().copied())));
            (0..data.rows()).filter(|&row| data.steps[row] > 0).for_each(|row| weights[row] *= weights[row - 1]);
            added.push(("cumulative_weight".into(), numbers(weights.into_iter())));
        }
        let splits = data.unit_of.iter().map(|&unit| data.splits[unit as usize].name());
        added.push(("split".into(), Arc::new(StringArray::from_iter_values(splits))));
        Ok(added)
    }
}
