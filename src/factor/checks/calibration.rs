//! One treatment's predicted probabilities against how often it was given.

use itertools::Itertools;

use super::sample::{CheckSample, guarded_error};
use super::{Calibration, CalibrationBin};
use crate::stats::{chi_square_tail, mean, sigmoid};

const MOST_BINS: usize = 10;
const LEAST_ROWS_PER_BIN: usize = 50;

pub(super) fn check(sample: &CheckSample, treatment: usize) -> Calibration {
    let bins = bins(sample, treatment);
    let gap = |bin: &CalibrationBin| bin.observed - bin.predicted;
    let squares: f64 = bins.iter().map(|bin| bin.rows as f64 * (gap(bin).powi(2) - bin.standard_error.powi(2))).sum();
    let chi_square = bins.iter().map(|bin| (gap(bin) / bin.standard_error).powi(2)).sum();
    Calibration {
        error: (squares / sample.held_out_rows as f64).max(0.0).sqrt(),
        p_value: chi_square_tail(chi_square, bins.len() as f64),
        bins,
    }
}

/// Bins of equal size, by predicted probability.
fn bins(sample: &CheckSample, treatment: usize) -> Vec<CalibrationBin> {
    let logit = |row: usize| sample.logits[(row, treatment)];
    let rows = sample.held_out().sorted_by(|&first, &second| logit(first).total_cmp(&logit(second))).collect_vec();
    let count = (rows.len() / LEAST_ROWS_PER_BIN).clamp(1, MOST_BINS);
    let bin = |index: usize| {
        let rows = &rows[index * rows.len() / count..(index + 1) * rows.len() / count];
        let predicted = rows.iter().map(|&row| sigmoid(logit(row).into())).collect_vec();
        let treated = rows.iter().map(|&row| sample.treated(row, treatment)).collect_vec();
        let gaps = treated.iter().zip(&predicted).map(|(treated, p)| treated - p).collect_vec();
        let patients = rows.iter().map(|&row| sample.patients[row]).collect_vec();
        let variance = predicted.iter().map(|p| p * (1.0 - p)).sum();
        CalibrationBin {
            rows: rows.len(),
            predicted: mean(&predicted),
            observed: mean(&treated),
            standard_error: guarded_error(&gaps, &patients, variance).min(1.0),
        }
    };
    (0..count).map(bin).collect()
}
