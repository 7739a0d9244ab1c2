//! The rows that the checks run on: whole patients, the held-out ones first.

use std::ops::Range;

use itertools::Itertools;

use super::Gain;
use crate::factor::Inference;
use crate::linalg::Matrix;
use crate::panel::{Encoded, Split};
use crate::stats::{clustered_standard_error, logit, mean, softplus};

/// However long their stays, this many patients are kept: standard errors go by patient.
const LEAST_SAMPLED_PATIENTS: usize = 500;
/// Probabilities stay this far from 0 and 1, so that no loss is infinite.
const LEAST_PROBABILITY: f64 = 1e-6;

/// The units that the checks may use.
#[derive(Debug, Clone, Default)]
pub struct CheckUnits {
    /// Units of patients that the model did not train on.
    pub held_out: Vec<u32>,
    /// Units that it did train on. They show overfitting, and add power to the test of dependence if there is none.
    pub trained: Vec<u32>,
}

impl CheckUnits {
    /// For the panel that the model was fitted to: its validation and test patients are held out.
    pub fn by_split(data: &Encoded) -> Self {
        let held_out = [Split::Validation, Split::Test].map(|split| data.units_in(split)).concat();
        Self { held_out, trained: data.units_in(Split::Train) }
    }
}

pub(super) struct CheckSample<'a> {
    pub data: &'a Encoded,
    pub inference: Option<&'a Inference>,
    /// Each row's place in the panel. A unit's rows stand together, in time order.
    pub rows: Vec<usize>,
    /// Each row's step within its unit.
    pub steps: Vec<usize>,
    /// Each row's patient, numbered from 0 in the sample's order.
    pub patients: Vec<u32>,
    pub held_out_rows: usize,
    pub held_out_patients: usize,
    /// Whether patients were left out, to save time.
    pub is_cut: bool,
    /// The model's log-odds; 0 without a model.
    pub logits: Matrix,
}

/// The units of each patient. Patients come in the order of their hashes, so the first few are a random sample.
pub(super) fn patients_of(data: &Encoded, units: &[u32]) -> Vec<Vec<u32>> {
    let key = |unit: &u32| data.units.patient_keys[data.units.patient[*unit as usize] as usize];
    let sorted = units.iter().copied().sorted_by_key(key).collect_vec();
    sorted.chunk_by(|first, second| key(first) == key(second)).map(<[u32]>::to_vec).collect()
}

/// Adds whole patients' rows to `chosen`, as (row, step, patient), up to about `most_rows`. True if some are left out.
fn choose(data: &Encoded, units: &[u32], most_rows: usize, chosen: &mut Vec<(usize, usize, u32)>) -> bool {
    let is_decided = |&row: &usize| data.treatments.row(row).iter().all(|treated| !treated.is_nan());
    for (taken, units) in patients_of(data, units).into_iter().enumerate() {
        if chosen.len() >= most_rows && taken >= LEAST_SAMPLED_PATIENTS {
            return true;
        }
        let patient = chosen.last().map_or(0, |&(_, _, last)| last + 1);
        let rows = units.iter().flat_map(|&unit| data.units.rows(unit as usize).take_while(is_decided).enumerate());
        chosen.extend(rows.map(|(step, row)| (row, step, patient)));
    }
    false
}

impl<'a> CheckSample<'a> {
    pub fn new(data: &'a Encoded, inference: Option<&'a Inference>, units: &CheckUnits, most_rows: usize) -> Self {
        let mut chosen = Vec::new();
        let mut is_cut = choose(data, &units.held_out, most_rows, &mut chosen);
        let (held_out_rows, held_out_patients) = (chosen.len(), chosen.last().map_or(0, |last| last.2 as usize + 1));
        // However many are held out, some training rows are needed to show overfitting.
        is_cut |= choose(data, &units.trained, most_rows.max(held_out_rows + most_rows / 4), &mut chosen);
        let (rows, steps, patients): (Vec<_>, _, _) = chosen.into_iter().multiunzip();
        let logits = Matrix::from_fn(rows.len(), data.treatments.columns(), |row, treatment| {
            let probability = inference.map_or(0.5, |inference| inference.propensities[(rows[row], treatment)]);
            logit(f64::from(probability).clamp(LEAST_PROBABILITY, 1.0 - LEAST_PROBABILITY)) as f32
        });
        Self { data, inference, rows, steps, patients, held_out_rows, held_out_patients, is_cut, logits }
    }

    pub fn patient_count(&self) -> usize {
        self.patients.last().map_or(0, |&last| last as usize + 1)
    }

    pub fn treatments(&self) -> usize {
        self.data.treatments.columns()
    }

    pub fn held_out(&self) -> Range<usize> {
        0..self.held_out_rows
    }

    pub fn treated(&self, row: usize, treatment: usize) -> f64 {
        f64::from(self.data.treatments[(self.rows[row], treatment)])
    }

    /// The log-loss of each row and treatment under these log-odds.
    pub fn losses(&self, logits: &Matrix, rows: Range<usize>) -> Matrix<f64> {
        Matrix::from_fn(rows.len(), self.treatments(), |index, treatment| {
            let (row, logit) = (rows.start + index, f64::from(logits[(rows.start + index, treatment)]));
            softplus(logit) - self.treated(row, treatment) * logit
        })
    }

    /// How much higher the model's loss is on held-out patients than on training patients.
    pub fn overfitting(&self) -> Option<Gain> {
        if self.inference.is_none() || self.patient_count() < self.held_out_patients + 2 {
            return None;
        }
        let [(held_out, held_out_error), (trained, trained_error)] =
            [self.held_out(), self.held_out_rows..self.rows.len()].map(|rows| {
                let losses = row_means(&self.losses(&self.logits, rows.clone()));
                (mean(&losses), clustered_standard_error(&losses, &self.patients[rows]))
            });
        let standard_error = held_out_error.hypot(trained_error);
        Some(Gain { estimate: held_out - trained, standard_error, baseline: held_out })
    }
}

pub(super) fn row_means(values: &Matrix<f64>) -> Vec<f64> {
    (0..values.rows()).map(|row| mean(values.row(row))).collect()
}

/// The clustered standard error of a mean, but no less than the model implies by the summed `variance` of the values.
/// Where a rare treatment happens not to occur, the values alone would look far more precise than they are.
pub(super) fn guarded_error(values: &[f64], patients: &[u32], variance: f64) -> f64 {
    clustered_standard_error(values, patients).max(variance.sqrt() / values.len() as f64)
}
