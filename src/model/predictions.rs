//! The table of predictions.

use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, Int32Array, RecordBatch, StringArray, UInt32Array};
use schemars::JsonSchema;

use crate::decisions::Adjustment;
use crate::error::{Error, Result};
use crate::outcome::Estimator;

/// One row of the predictions: one outcome of one unit, some steps after an origin, under a plan.
#[derive(Debug, Clone, Copy, JsonSchema)]
pub struct PredictionRow<'a> {
    /// The unit, in the type and spelling of the panel's id column.
    #[schemars(rename = "id", extend("type" = ["integer", "number", "string"]))]
    pub unit: u32,
    /// The unit's row that the forecast starts from, counted from 0.
    pub origin: i32,
    /// The plan's name.
    pub plan: &'a str,
    /// The number of planned treatments before the outcome, from 1.
    pub step: i32,
    /// The outcome or event.
    pub outcome: &'a str,
    /// The kind of model.
    pub estimator: Estimator,
    /// `observed` or `substitute`.
    pub adjustment: Adjustment,
    /// The expected outcome; for a binary one its probability, and for an event its risk by this step.
    pub estimate: f64,
    /// The lower end of the 95% prediction interval for the outcome. It is no interval for `effect`.
    /// Empty for binary outcomes and events, and where too few held-out outcomes were measured.
    pub lower: Option<f64>,
    /// The upper end.
    pub upper: Option<f64>,
    /// The estimate less that of the reference plan. Empty if that plan has fewer steps.
    pub effect: Option<f64>,
    /// The standard deviation of the estimate over draws of the substitute. Empty without substitutes.
    pub substitute_sd: Option<f64>,
    /// This unit's propensity, at the origin, for the treatments of the plan's first step.
    pub support: f64,
    /// The reference plan's name.
    pub reference: &'a str,
}

impl PredictionRow<'_> {
    /// `ids` has one entry per unit.
    pub(crate) fn table(rows: &[PredictionRow], ids: &ArrayRef) -> Result<RecordBatch> {
        let failed = |cause| Error::failed(format!("the predictions could not be tabulated: {cause}"));
        let count = |value: fn(&PredictionRow) -> i32| {
            Arc::new(Int32Array::from_iter_values(rows.iter().map(value))) as ArrayRef
        };
        let text = |value: for<'a> fn(&'a PredictionRow) -> &'a str| {
            Arc::new(StringArray::from_iter_values(rows.iter().map(value))) as ArrayRef
        };
        let number = |value: fn(&PredictionRow) -> Option<f64>| {
            Arc::new(Float64Array::from_iter(rows.iter().map(value))) as ArrayRef
        };
        let units = UInt32Array::from_iter_values(rows.iter().map(|row| row.unit));
        RecordBatch::try_from_iter_with_nullable([
            ("id", arrow::compute::take(ids, &units, None).map_err(failed)?, false),
            ("origin", count(|row| row.origin), false),
            ("plan", text(|row| row.plan), false),
            ("step", count(|row| row.step), false),
            ("outcome", text(|row| row.outcome), false),
            ("estimator", text(|row| row.estimator.name()), false),
            ("adjustment", text(|row| row.adjustment.name()), false),
            ("estimate", number(|row| Some(row.estimate)), false),
            ("lower", number(|row| row.lower), true),
            ("upper", number(|row| row.upper), true),
            ("effect", number(|row| row.effect), true),
            ("substitute_sd", number(|row| row.substitute_sd), true),
            ("support", number(|row| Some(row.support)), false),
            ("reference", text(|row| row.reference), false),
        ])
        .map_err(failed)
    }
}
