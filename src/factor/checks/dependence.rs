//! Correlations between the treatments' residuals, of either sign.

use itertools::Itertools;

use super::sample::{Sample, guarded_error};
use super::{Dependence, Pair};
use crate::matrix::Matrix;
use crate::stats::{Z_95, chi_square_tail, dot, mean, sigmoid, two_sided_p};

/// One treatment's residuals, and the variance that the model gives each.
struct Residuals {
    values: Vec<f64>,
    variances: Vec<f64>,
}

/// Tests every pair on the residuals of these log-odds. The verdict sets `flagged`.
pub(super) fn test(sample: &Sample, logits: &Matrix) -> Dependence {
    let residuals = (0..sample.treatments()).map(|treatment| {
        let probabilities = logits.column(treatment).map(|logit| sigmoid(logit.into())).collect_vec();
        Residuals {
            values: probabilities.iter().enumerate().map(|(row, p)| sample.treated(row, treatment) - p).collect(),
            variances: probabilities.iter().map(|p| p * (1.0 - p)).collect(),
        }
    });
    let named = sample.data.treatment_names.iter().zip(residuals).collect_vec();
    let (mut pairs, mut errors) = (Vec::new(), Vec::new());
    for ((first, of_first), (second, of_second)) in named.iter().tuple_combinations() {
        let (correlation, error) = correlate(of_first, of_second, &sample.patients);
        pairs.push(Pair {
            first: first.to_string(),
            second: second.to_string(),
            correlation,
            lower: (correlation - Z_95 * error).max(-1.0),
            upper: (correlation + Z_95 * error).min(1.0),
            p_value: two_sided_p(correlation / error),
        });
        errors.push(error);
    }
    let count = pairs.len() as f64;
    let squares = |value: &dyn Fn(f64, f64) -> f64| {
        mean(&pairs.iter().zip(&errors).map(|(pair, &error)| value(pair.correlation, error).powi(2)).collect_vec())
    };
    let noise = squares(&|_, error| error);
    // Under independence the pairs' products are uncorrelated. The sum finds a cause shared by many, the least a pair.
    let of_sum = chi_square_tail(count * squares(&|correlation, error| correlation / error), count);
    let of_least = count * pairs.iter().map(|pair| pair.p_value).fold(1.0, f64::min);
    // Close to the non-centrality at which a chi-square test at the 1% level has a power of 80%.
    let needed = 7.0 + 4.8 * count.sqrt();
    Dependence {
        p_value: Some(if pairs.len() == 1 { of_sum } else { (2.0 * of_sum.min(of_least)).min(1.0) }),
        flagged: false,
        typical_correlation: Some((squares(&|correlation, _| correlation) - noise).max(0.0).sqrt()),
        typical_without_history: None,
        detectable_correlation: Some((noise * needed / count).sqrt().min(1.0)),
        patients: sample.patient_count(),
        rows: sample.rows.len(),
        pairs,
    }
}

/// The correlation and its standard error.
fn correlate(first: &Residuals, second: &Residuals, patients: &[u32]) -> (f64, f64) {
    let products = first.values.iter().zip(&second.values).map(|(first, second)| first * second).collect_vec();
    let scale = (dot(&first.values, &first.values) * dot(&second.values, &second.values)).sqrt();
    let scale = scale.max(f64::MIN_POSITIVE) / products.len() as f64;
    let error = guarded_error(&products, patients, dot(&first.variances, &second.variances));
    (mean(&products) / scale, (error / scale).clamp(f64::MIN_POSITIVE, 1.0))
}
