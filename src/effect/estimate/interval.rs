//! Confidence intervals from influence values, clustered by patient.

use statrs::distribution::{ContinuousCDF, StudentsT};

use super::results::Interval;
use crate::stats::{Z_95, logit, sigmoid};

/// The scale on which an estimate's error is closest to normal.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ErrorScale {
    Plain,
    /// For a ratio.
    Log,
    /// For a risk.
    Logit,
}

/// Sums of consecutive values with the same patient.
pub fn by_patient(patients: &[u32], value: impl Fn(usize) -> f64) -> impl Iterator<Item = f64> {
    let mut next = 0;
    patients.chunk_by(|a, b| a == b).map(move |origins| {
        next += origins.len();
        (next - origins.len()..next).map(&value).sum()
    })
}

/// The standard error of a mean of influence values, and Satterthwaite's degrees of freedom: few if a few patients
/// decide it. `patients` has each origin's patient, and a patient's origins stand together.
pub fn sampling_error(patients: &[u32], influence: impl Fn(usize) -> f64) -> (f64, f64) {
    let add = |[count, squares, fourths]: [f64; 3], sum: f64| [count + 1.0, squares + sum * sum, fourths + sum.powi(4)];
    let [count, squares, fourths] = by_patient(patients, influence).fold([0.0; 3], add);
    let degrees = 2.0 * squares * squares / (fourths - squares * squares / count).max(f64::MIN_POSITIVE);
    (squares.sqrt() / patients.len() as f64, degrees.min(count - 1.0))
}

impl Interval {
    /// From a [`sampling_error`], which is that of the estimate's logarithm if the scale is `Log`. With `cautious` it
    /// widens when few patients decide it. None if the data show no error at all, which only too few can.
    pub(super) fn around(estimate: f64, error: (f64, f64), scale: ErrorScale, cautious: bool) -> Option<Self> {
        const MANY: f64 = 2000.0;
        let (standard_error, degrees_of_freedom) = error;
        let quantile = match StudentsT::new(0.0, 1.0, degrees_of_freedom) {
            _ if !(standard_error > 1e-9 * estimate.abs() && degrees_of_freedom >= 1.0) => return None,
            Ok(student) if cautious && degrees_of_freedom < MANY => student.inverse_cdf(0.975),
            _ => Z_95,
        };
        let end = |side: f64| match (scale, side * quantile * standard_error) {
            (ErrorScale::Plain, error) => estimate + error,
            (ErrorScale::Log, error) => estimate * error.exp(),
            (ErrorScale::Logit, error) => sigmoid(logit(estimate) + error / (estimate * (1.0 - estimate))),
        };
        Some(Self { estimate, lower: end(-1.0), upper: end(1.0), standard_error }).filter(Self::is_finite)
    }

    pub(super) fn is_finite(&self) -> bool {
        self.lower.is_finite() && self.upper.is_finite()
    }

    fn ln(self) -> Self {
        let standard_error = self.standard_error / self.estimate;
        Self { estimate: self.estimate.ln(), lower: self.lower.ln(), upper: self.upper.ln(), standard_error }
    }

    /// The interval of this estimate less `other`, given the `symmetric` one. Each end is built from the two ends that
    /// lead to it (the method of variance estimates recovery), so a risk's skew carries over.
    pub(super) fn difference(self, other: Self, symmetric: Self) -> Self {
        let (error, other_error) = (self.standard_error, other.standard_error);
        let covariance = (error.powi(2) + other_error.powi(2) - symmetric.standard_error.powi(2)) / 2.0;
        let correlation = (covariance / (error * other_error)).clamp(-1.0, 1.0);
        // The method sets one risk's low end against the other's high end. Errors that move together never do that.
        let shared = correlation.max(0.0).powi(2);
        let margin = |side: usize| {
            let (first, other) = (self.margin(side), other.margin(1 - side));
            let recovered = (first * first + other * other - 2.0 * correlation * first * other).max(0.0).sqrt();
            (1.0 - shared) * recovered + shared * symmetric.margin(side)
        };
        Self { lower: symmetric.estimate - margin(0), upper: symmetric.estimate + margin(1), ..symmetric }
    }

    /// Likewise for the ratio, whose `symmetric` interval has the standard error of its logarithm.
    pub(super) fn ratio(self, other: Self, symmetric: Self) -> Self {
        let logs =
            self.ln().difference(other.ln(), Self { standard_error: symmetric.standard_error, ..symmetric.ln() });
        Self { lower: logs.lower.exp(), upper: logs.upper.exp(), ..symmetric }
    }

    fn margin(self, side: usize) -> f64 {
        ([self.lower, self.upper][side] - self.estimate).abs()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_difference_of_wilson_intervals_is_newcombes() {
        // 56 of 70 against 48 of 80, as statsmodels' `confint_proportions_2indep` gives it with `method="newcomb"`.
        let first = Interval { estimate: 0.8, lower: 0.691834, upper: 0.876953, standard_error: 3.0 };
        let other = Interval { estimate: 0.6, lower: 0.490455, upper: 0.700382, standard_error: 4.0 };
        let symmetric = Interval { estimate: 0.2, lower: 0.0, upper: 0.4, standard_error: 5.0 };
        let Interval { lower, upper, .. } = first.difference(other, symmetric);
        assert!((lower - 0.052431).abs() < 1e-5 && (upper - 0.333873).abs() < 1e-5, "{lower} to {upper}");
    }

    #[test]
    fn the_skew_of_two_risks_that_move_together_cancels() {
        let risk = Interval { estimate: 0.065, lower: 0.047, upper: 0.089, standard_error: 0.0105 };
        let symmetric = Interval { estimate: 0.0, lower: -0.002, upper: 0.002, standard_error: 0.001 };
        let Interval { lower, upper, .. } = risk.difference(risk, symmetric);
        assert!((lower + 0.002).abs() < 1e-4 && (upper - 0.002).abs() < 1e-4, "{lower} to {upper}");
    }
}
