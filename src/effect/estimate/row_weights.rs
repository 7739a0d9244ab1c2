//! Each row's propensities and its weights for the treatment that it really got.

use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, RecordBatch, UInt32Array};
use itertools::Itertools;

use super::nuisance::Nuisance;
use super::regression::{Predictions, Regression};
use super::terms::ModelTerms;
use crate::decisions::Stage;
use crate::effect::question::OBSERVED;
use crate::error::{Error, Result};

/// One row for each origin and step, in the panel's order. Weights are products from the origin on.
pub fn row_weights(nuisance: &Nuisance) -> Result<RecordBatch> {
    let (fitter, question) = (nuisance.fitter, nuisance.fitter.question);
    let (window, failed) = (&question.window, |error| Error::failed(format!("cannot lay out the weights: {error}")));
    let origins = window.origins.iter().copied().sorted_by_key(|&origin| window.row(origin as usize)).collect_vec();
    let observed = window.still_observed(&origins).into_iter().enumerate();
    let rows = observed.flat_map(|(offset, places)| places.into_iter().map(move |at| (at, offset))).sorted();
    let rows = rows.map(|(at, offset)| (origins[at as usize] as usize + offset, offset)).collect_vec();
    let counts = |count: &dyn Fn(usize, usize) -> usize| {
        UInt32Array::from_iter_values(rows.iter().map(|&(slot, offset)| count(slot, offset) as u32))
    };
    let product = |factor: &dyn Fn(usize, usize) -> f64| -> ArrayRef {
        let running = rows.iter().scan(1.0, |product, &(slot, offset)| {
            *product = factor(slot, offset) * if offset == 0 { 1.0 } else { *product };
            Some(*product)
        });
        Arc::new(Float64Array::from_iter_values(running))
    };

    let mut columns: Vec<(String, ArrayRef)> = vec![];
    for (name, column) in &question.row_keys {
        let keys = arrow::compute::take(column, &counts(&|slot, _| window.row(slot)), None).map_err(failed)?;
        columns.push((name.to_string(), keys));
    }
    columns.push(("origin".into(), Arc::new(counts(&|slot, offset| window.step(slot - offset)))));
    columns.push(("step".into(), Arc::new(counts(&|_, offset| offset + 1))));

    let planned = question.arms.planned();
    let models = nuisance.propensities.iter().map(|model| model.treatment).zip(&nuisance.models);
    for (treatment, model) in models.unique_by(|&(treatment, _)| treatment) {
        let regressors = &question.given.numerators[planned.partition_point(|&other| other < treatment)];
        let numerator = Regression::propensity(window, treatment, ModelTerms::new(window, regressors, vec![]));
        let (numerator, name) = (&fitter.fit_all(vec![numerator])?[0], &window.data.treatment_names[treatment]);
        let kind = window.data.treatment_kinds[treatment];
        let chance = |model: &Predictions, slot: usize| {
            f64::from(kind.density(window.treatments(slot)[treatment], model.at(OBSERVED, slot)))
        };
        let inverse = |slot: usize| 1.0 / chance(model, slot).max(f32::EPSILON.into());
        let propensities = rows.iter().map(|&(slot, _)| f64::from(model.at(OBSERVED, slot)));
        columns.push((format!("propensity_{name}"), Arc::new(Float64Array::from_iter_values(propensities))));
        columns.push((format!("weight_{name}"), product(&|slot, _| inverse(slot))));
        columns
            .push((format!("stabilised_weight_{name}"), product(&|slot, _| chance(numerator, slot) * inverse(slot))));
    }
    let stayed =
        |slot: usize, offset: usize| if offset == 0 { 1.0 } else { nuisance.reaching(Stage::Stayed, slot - 1) };
    columns.push((
        "censoring_weight".into(),
        product(&|slot, offset| 1.0 / f64::from(nuisance.reaching(Stage::Treated, slot) * stayed(slot, offset))),
    ));
    RecordBatch::try_from_iter(columns).map_err(failed)
}
