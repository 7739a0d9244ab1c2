//! A panel with what the model says of each row.

use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, StringArray};

use super::Model;
use crate::decisions::Ratios;
use crate::outcome::Frame;
use crate::panel::Encoded;

impl Model {
    /// The columns that `augment` adds.
    pub(crate) fn row_values(&self, data: &Encoded) -> Vec<(String, ArrayRef)> {
        let learned = &self.learned;
        let frame = Frame::new(data, &learned.targets);
        let numbers = |value: &mut dyn FnMut(usize) -> f64| {
            Arc::new(Float64Array::from_iter(
                (0..data.rows()).map(value).map(|value| (!value.is_nan()).then_some(value)),
            )) as ArrayRef
        };
        let mut added: Vec<(String, ArrayRef)> = Vec::new();
        let inference = self.infer(data);
        for (suffix, values) in
            inference.iter().flat_map(|inference| [("", &inference.substitutes), ("_sd", &inference.substitute_sd)])
        {
            added.extend(
                (0..values.columns())
                    .map(|index| (format!("z{}{suffix}", index + 1), numbers(&mut |row| values[(row, index)].into()))),
            );
        }
        if let Ok(model) = learned.outcome_model(None, None) {
            let ratios = Ratios {
                data,
                decisions: &learned.decisions,
                answers: &learned.decisions.answers(data),
                numerator: &model.numerator(&frame),
                denominator: &model.denominator(&frame, inference.as_ref().map(|inference| &inference.substitutes)),
            };
            for (treatment, name) in data.treatment_names.iter().enumerate() {
                added.push((format!("propensity_{name}"), numbers(&mut |row| ratios.propensity(row, treatment))));
            }
            added.push(("weight".into(), numbers(&mut |row| ratios.treatment_weight(row))));
            let mut product = 1.0;
            let cumulative = numbers(&mut |row| {
                product = ratios.treatment_weight(row) * if frame.data.steps[row] == 0 { 1.0 } else { product };
                product
            });
            added.push(("cumulative_weight".into(), cumulative));
        }
        let splits = frame.data.unit_of.iter().map(|&unit| data.splits[unit as usize].name());
        added.push(("split".into(), Arc::new(StringArray::from_iter_values(splits))));

        added
    }
}
