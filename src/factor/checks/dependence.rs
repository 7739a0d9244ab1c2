//! Dependence between the treatments' residuals, of either sign.

use itertools::Itertools;

use super::sample::{CheckSample, guarded_error};
use super::{Dependence, Pair};
use crate::linalg::{Matrix, dot};
use crate::stats::{Z_95, chi_square_tail, mean, sigmoid, two_sided_p};

/// The standard errors at which a two-sided test at the 1% level has a power of 80%.
const DETECTABLE: f64 = 3.42;
/// Keeps the odds ratios finite where two treatments are never in doubt together.
const LEAST_JOINT_VARIANCE: f64 = 1e-9;

/// One treatment's residuals, and the variance that the model gives each.
struct Residuals {
    values: Vec<f64>,
    variances: Vec<f64>,
}

/// The mean product of two treatments' residuals, on some scale.
#[derive(Clone, Copy)]
struct Scaled {
    value: f64,
    error: f64,
}

struct Covariance {
    /// In standard errors.
    z: f64,
    correlation: Scaled,
    /// Over the mean product of the two variances: the odds ratio less 1 where decisions are rare, and its logarithm
    /// where they are even.
    excess_odds: Scaled,
}

/// Tests every pair on the residuals of these log-odds. The verdict sets `flagged`.
pub(super) fn test(sample: &CheckSample, logits: &Matrix) -> Dependence {
    let residuals = (0..sample.treatments()).map(|treatment| Residuals::new(sample, logits, treatment)).collect_vec();
    let covariances = residuals.iter().tuple_combinations();
    let covariances = covariances.map(|(first, second)| Covariance::new(first, second, &sample.patients)).collect_vec();
    let names = sample.data.treatment_names.iter().tuple_combinations();
    let pairs = names.zip(&covariances).map(|((first, second), of)| of.pair(first, second)).collect_vec();

    let count = pairs.len() as f64;
    let mean_square = |of: fn(&Covariance) -> f64| covariances.iter().map(|pair| of(pair).powi(2)).sum::<f64>() / count;
    // Under independence the pairs' products are uncorrelated. The sum finds a cause shared by many, the least a pair.
    let of_sum = chi_square_tail(count * mean_square(|pair| pair.z), count);
    let of_least = count * pairs.iter().map(|pair| pair.p_value).fold(1.0, f64::min);
    let noise = mean_square(|pair| pair.correlation.error);
    // Odds ratios differ far more in precision than correlations do, so each counts by its own.
    let excess_odds = (mean_square(|pair| pair.z) - 1.0) / mean_square(|pair| pair.excess_odds.error.recip());
    // Close to the non-centrality at which a chi-square test at the 1% level has a power of 80%.
    let needed = 7.0 + 4.8 * count.sqrt();
    Dependence {
        p_value: Some(if pairs.len() == 1 { of_sum } else { (2.0 * of_sum.min(of_least)).min(1.0) }),
        flagged: false,
        typical_correlation: Some((mean_square(|pair| pair.correlation.value) - noise).max(0.0).sqrt()),
        typical_odds_ratio: Some(1.0 + excess_odds.max(0.0).sqrt()),
        typical_without_history: None,
        detectable_correlation: Some((noise * needed / count).sqrt().min(1.0)),
        patients: sample.patient_count(),
        rows: sample.rows.len(),
        pairs,
    }
}

impl Residuals {
    fn new(sample: &CheckSample, logits: &Matrix, treatment: usize) -> Self {
        let chances = logits.column(treatment).map(|logit| sigmoid(logit.into())).collect_vec();
        Self {
            values: chances.iter().enumerate().map(|(row, chance)| sample.treated(row, treatment) - chance).collect(),
            variances: chances.iter().map(|chance| chance * (1.0 - chance)).collect(),
        }
    }
}

impl Covariance {
    fn new(first: &Residuals, second: &Residuals, patients: &[u32]) -> Self {
        let products = first.values.iter().zip(&second.values).map(|(first, second)| first * second).collect_vec();
        let joint_variance = dot(&first.variances, &second.variances).max(LEAST_JOINT_VARIANCE);
        let (value, error) = (mean(&products), guarded_error(&products, patients, joint_variance));
        let over = |sum: f64| {
            let scale = sum.max(LEAST_JOINT_VARIANCE) / products.len() as f64;
            Scaled { value: value / scale, error: error / scale }
        };
        let correlation = over((dot(&first.values, &first.values) * dot(&second.values, &second.values)).sqrt());
        Self {
            z: value / error,
            correlation: Scaled { error: correlation.error.min(1.0), ..correlation },
            excess_odds: over(joint_variance),
        }
    }

    fn pair(&self, first: &str, second: &str) -> Pair {
        let Self { z, correlation, excess_odds } = *self;
        Pair {
            first: first.into(),
            second: second.into(),
            correlation: correlation.value,
            lower: (correlation.value - Z_95 * correlation.error).max(-1.0),
            upper: (correlation.value + Z_95 * correlation.error).min(1.0),
            p_value: two_sided_p(z),
            odds_ratio: (1.0 + excess_odds.value.abs()).powf(excess_odds.value.signum()),
            detectable_odds_ratio: 1.0 + DETECTABLE * excess_odds.error,
        }
    }
}
