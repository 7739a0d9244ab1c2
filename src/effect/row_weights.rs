//! Each row's propensities and its weights for the treatment that it really got.

use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, RecordBatch, UInt32Array};
use itertools::Itertools;

use super::course::OBSERVED;
use super::history::History;
use super::layout::Layout;
use super::nuisance::Nuisance;
use super::settings::Formula;
use super::terms::Terms;
use crate::error::{Error, Result};
use crate::plan::Reading;

/// One row for each origin and step, in the panel's order. Weights are products from the origin on.
pub fn row_weights(nuisance: &Nuisance) -> Result<RecordBatch> {
    let (study, failed) = (nuisance.study, |error| Error::failed(format!("cannot lay out the weights: {error}")));
    let (panel, window) = (study.panel, &study.window);
    let origins =
        window.origins.iter().copied().sorted_by_key(|&origin| window.slots[origin as usize].row).collect_vec();
    let at_risk = window.at_risk(&origins).into_iter().enumerate();
    let rows = at_risk.flat_map(|(offset, own)| own.into_iter().map(move |at| (at, offset))).sorted();
    let rows = rows.map(|(at, offset)| (origins[at as usize] as usize + offset, offset)).collect_vec();
    let counts = |count: &dyn Fn(usize, usize) -> u32| {
        UInt32Array::from_iter_values(rows.iter().map(|&(slot, offset)| count(slot, offset)))
    };
    let product = |factor: &dyn Fn(usize, usize) -> f64| -> ArrayRef {
        let running = rows.iter().scan(1.0, |product, &(slot, offset)| {
            *product = factor(slot, offset) * if offset == 0 { 1.0 } else { *product };
            Some(*product)
        });
        Arc::new(Float64Array::from_iter_values(running))
    };

    let mut columns: Vec<(String, ArrayRef)> = vec![];
    for (name, role) in [("id", &panel.roles().id), ("time", &panel.roles().time)] {
        if let Some(column) = role.as_ref().and_then(|column| panel.table.column_by_name(column)) {
            columns.push((
                name.into(),
                arrow::compute::take(column, &counts(&|slot, _| window.slots[slot].row), None).map_err(failed)?,
            ));
        }
    }
    columns.push(("origin".into(), Arc::new(counts(&|slot, offset| window.slots[slot - offset].index))));
    columns.push(("step".into(), Arc::new(counts(&|_, offset| offset as u32 + 1))));
    let mut terms = Terms { panel, window, history: History::new(panel, &study.earlier) };
    for own in nuisance.propensities.iter().unique_by(|own| own.treatment) {
        let name = &study.encoded.treatment_names[own.treatment];
        let usual = Formula { terms: vec![Reading::previous(name).to_string()], per_step: false };
        let features = terms.features(study.settings.models.numerator.as_ref().unwrap_or(&usual))?;
        let numerator = nuisance.fitter().propensity(own.treatment, Layout::new(&features, 0), &[])?;
        let chance =
            |on: f32, slot: usize| f64::from(if window.slots[slot].is_given(own.treatment) { on } else { 1.0 - on });
        let inverse = |slot: usize| 1.0 / chance(own.predictions.at(OBSERVED, slot), slot).max(f32::EPSILON.into());
        let propensities = rows.iter().map(|&(slot, _)| f64::from(own.predictions.at(OBSERVED, slot)));
        columns.push((format!("propensity_{name}"), Arc::new(Float64Array::from_iter_values(propensities))));
        columns.push((format!("weight_{name}"), product(&|slot, _| inverse(slot))));
        columns.push((
            format!("stabilised_weight_{name}"),
            product(&|slot, _| chance(numerator.at(OBSERVED, slot), slot) * inverse(slot)),
        ));
    }
    let stayed = |slot: usize, offset: usize| {
        1.0 / f64::from(nuisance.seen(slot) * if offset == 0 { 1.0 } else { nuisance.stay(slot - 1) })
    };
    columns.push(("censoring_weight".into(), product(&stayed)));
    RecordBatch::try_from_iter(columns).map_err(failed)
}
