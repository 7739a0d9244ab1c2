//! A panel with what the model says of each row.

use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, RecordBatch, StringArray};
use arrow::datatypes::{Field, Schema};

use super::Model;
use crate::error::{Error, Result};
use crate::io::plain_name;
use crate::outcome::Frame;
use crate::panel::Panel;
use crate::progress::Progress;
use crate::propensity::Ratios;

impl Model {
    /// The panel's columns, sorted by unit and time, then these:
    ///
    /// - `z1`, ... and `z1_sd`, ...: the substitutes, and their standard deviations over the dropout draws.
    /// - `propensity_<treatment>`: its chance, given the history and the treatments listed before it in the same row.
    /// - `weight`: the stabilised weight of the row's treatments, untruncated. `cumulative_weight`: its product so far.
    /// - `split`: `train`, `validation` or `test`.
    pub fn augment(&self, panel: &Panel, progress: &dyn Progress) -> Result<RecordBatch> {
        let (learned, data) = (&self.learned, self.encode(panel, progress)?);
        let frame = Frame::new(&data, &learned.targets);
        let numbers = |value: &mut dyn FnMut(usize) -> f64| {
            Arc::new(Float64Array::from_iter(
                (0..data.rows()).map(value).map(|value| (!value.is_nan()).then_some(value)),
            )) as ArrayRef
        };
        let mut added: Vec<(String, ArrayRef)> = Vec::new();
        let inference = self.infer(&data);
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
                data: &data,
                decisions: &learned.decisions,
                answers: &learned.decisions.answers(&data),
                numerator: &model.numerator(&frame),
                denominator: &model.denominator(&frame, inference.as_ref().map(|inference| &inference.substitutes)),
            };
            for (treatment, name) in data.treatment_names.iter().enumerate() {
                added.push((format!("propensity_{name}"), numbers(&mut |row| ratios.propensity(row, treatment))));
            }
            added.push(("weight".into(), numbers(&mut |row| ratios.treatment_weight(row))));
            let mut product = 1.0;
            let cumulative = numbers(&mut |row| {
                product = ratios.treatment_weight(row) * if frame.steps[row] == 0 { 1.0 } else { product };
                product
            });
            added.push(("cumulative_weight".into(), cumulative));
        }
        let splits = frame.units.iter().map(|&unit| data.splits[unit as usize].name());
        added.push(("split".into(), Arc::new(StringArray::from_iter_values(splits))));

        let own = panel.table.schema_ref();
        let (mut fields, mut columns) = (own.fields().to_vec(), panel.table.columns().to_vec());
        for (mut name, column) in added {
            // The user's columns are never replaced: `weight` is a common name in a clinical table.
            while fields.iter().any(|field| plain_name(field.name()) == plain_name(&name)) {
                progress
                    .warn(&format!("The panel has a column `{name}` of its own, so the new one is `deconf_{name}`."));
                name.insert_str(0, "deconf_");
            }
            fields.push(Field::new(name, column.data_type().clone(), true).into());
            columns.push(column);
        }
        let schema = Schema::new(fields).with_metadata(own.metadata().clone());
        RecordBatch::try_new(schema.into(), columns)
            .map_err(|cause| Error::failed(format!("{}: {cause}", panel.source)))
    }
}
