//! The E-value, and omitted-variable bias in shares of variance.

/// The risk ratio that a hidden cause needs with both treatment and outcome to explain a ratio away (VanderWeele and
/// Ding 2017).
pub fn e_value(ratio: f64) -> f64 {
    let ratio = ratio.max(ratio.recip());
    ratio + (ratio * (ratio - 1.0)).sqrt()
}

/// The share of the residual variance of both treatment and outcome that gives a bias of `f`, in units of the
/// outcome's residual deviation over the treatment's (Cinelli and Hazlett 2020).
pub fn robustness_value(f: f64) -> f64 {
    0.5 * ((f.powi(4) + 4.0 * f * f).sqrt() - f * f)
}

/// The most bias, in the same units, from a hidden cause as strong as a covariate with these partial R². None if the
/// covariate explains so much that nothing else could be as strong.
pub fn benchmark_bias(treatment_share: f64, outcome_share: f64) -> Option<f64> {
    let on_treatment = treatment_share / (1.0 - treatment_share);
    let on_outcome = (1.0 + on_treatment) / (1.0 - on_treatment) * outcome_share / (1.0 - outcome_share);
    (0.0..1.0).contains(&on_treatment).then(|| (on_outcome.min(1.0) * on_treatment / (1.0 - on_treatment)).sqrt())
}

/// The point of an interval that is nearest to `null`.
pub fn nearer_end(lower: f64, upper: f64, null: f64) -> f64 {
    null.max(lower).min(upper)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn e_values_match_the_breastfeeding_example() {
        // The closed form, on the risk ratio of 3.9 (1.8 to 8.7) that VanderWeele and Ding (2017) work through.
        assert!((e_value(3.9) - 7.26).abs() < 0.005);
        assert!((e_value(nearer_end(1.8, 8.7, 1.0)) - 3.0).abs() < 1e-12);
        assert!((e_value(0.8) - 1.81).abs() < 0.005);
        assert_eq!(e_value(nearer_end(0.9, 1.4, 1.0)), 1.0);
    }

    #[test]
    fn variance_shares_match_the_darfur_example() {
        // sensemakr's output: the effect of being directly harmed, against the covariate `female`.
        let (estimate, unit) = (0.097_315_82, 0.023_256_54 * 783_f64.sqrt());
        assert!((robustness_value(estimate / unit) - 0.138_776).abs() < 1e-5);
        let bias = benchmark_bias(0.009_081_065, 0.109_033_915).unwrap();
        assert!((estimate - bias * unit - 0.075_220).abs() < 1e-5);
        assert_eq!(benchmark_bias(0.6, 0.1), None);
    }
}
