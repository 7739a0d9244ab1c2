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
struct Residuals<'a> {
    name: &'a str,
    values: Vec<f64>,
    variances: Vec<f64>,
}

/// The test of the mean product of two treatments' residuals.
struct PairTest {
    pair: Pair,
    /// The mean product, in standard errors.
    z: f64,
    /// The standard errors of the correlation and of the excess odds.
    correlation_error: f64,
    odds_error: f64,
}

/// Tests every pair on the residuals of these log-odds. The verdict sets `flagged`.
pub(super) fn test(sample: &CheckSample, logits: &Matrix) -> Dependence {
    let residuals = (0..sample.treatments()).map(|treatment| Residuals::new(sample, logits, treatment)).collect_vec();
    let pairs = residuals.iter().tuple_combinations();
    let tests = pairs.map(|(first, second)| test_pair(first, second, &sample.patients)).collect_vec();

    let count = tests.len() as f64;
    let mean_square = |of: fn(&PairTest) -> f64| tests.iter().map(|test| of(test).powi(2)).sum::<f64>() / count;
    // Under independence the pairs' products are uncorrelated. The sum finds a cause shared by many, the least a pair.
    let of_sum = chi_square_tail(count * mean_square(|test| test.z), count);
    let of_least = count * tests.iter().map(|test| test.pair.p_value).fold(1.0, f64::min);
    let noise = mean_square(|test| test.correlation_error);
    // Odds ratios differ far more in precision than correlations do, so each counts by its own.
    let excess_odds = (mean_square(|test| test.z) - 1.0) / mean_square(|test| test.odds_error.recip());
    // Close to the non-centrality at which a chi-square test at the 1% level has a power of 80%.
    let needed = 7.0 + 4.8 * count.sqrt();
    Dependence {
        p_value: Some(if tests.len() == 1 { of_sum } else { (2.0 * of_sum.min(of_least)).min(1.0) }),
        flagged: false,
        typical_correlation: Some((mean_square(|test| test.pair.correlation) - noise).max(0.0).sqrt()),
        typical_odds_ratio: Some(1.0 + excess_odds.max(0.0).sqrt()),
        typical_without_history: None,
        detectable_correlation: Some((noise * needed / count).sqrt().min(1.0)),
        patients: sample.patient_count(),
        rows: sample.rows.len(),
        pairs: tests.into_iter().map(|test| test.pair).collect(),
    }
}

impl<'a> Residuals<'a> {
    fn new(sample: &'a CheckSample, logits: &Matrix, treatment: usize) -> Self {
        let chances = logits.column(treatment).map(|logit| sigmoid(logit.into())).collect_vec();
        Self {
            name: &sample.data.treatment_names[treatment],
            values: chances.iter().enumerate().map(|(row, chance)| sample.treated(row, treatment) - chance).collect(),
            variances: chances.iter().map(|chance| chance * (1.0 - chance)).collect(),
        }
    }
}

fn test_pair(first: &Residuals, second: &Residuals, patients: &[u32]) -> PairTest {
    let products = first.values.iter().zip(&second.values).map(|(first, second)| first * second).collect_vec();
    let joint_variance = dot(&first.variances, &second.variances).max(LEAST_JOINT_VARIANCE);
    let (value, error) = (mean(&products), guarded_error(&products, patients, joint_variance));
    let over = |sum: f64| [value, error].map(|of| of / (sum.max(LEAST_JOINT_VARIANCE) / products.len() as f64));
    let [correlation, spread] = over((dot(&first.values, &first.values) * dot(&second.values, &second.values)).sqrt());
    // Over the mean product of the two variances, it is the odds ratio less 1 where decisions are rare, and its
    // logarithm where they are even.
    let [excess_odds, odds_error] = over(joint_variance);
    let (z, correlation_error) = (value / error, spread.min(1.0));
    let pair = Pair {
        first: first.name.into(),
        second: second.name.into(),
        correlation,
        lower: (correlation - Z_95 * correlation_error).max(-1.0),
        upper: (correlation + Z_95 * correlation_error).min(1.0),
        p_value: two_sided_p(z),
        odds_ratio: (1.0 + excess_odds.abs()).powf(excess_odds.signum()),
        detectable_odds_ratio: 1.0 + DETECTABLE * odds_error,
    };
    PairTest { pair, z, correlation_error, odds_error }
}
