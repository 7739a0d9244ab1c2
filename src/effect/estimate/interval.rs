//! Confidence intervals from influence values, clustered by patient.

use statrs::distribution::{ContinuousCDF, StudentsT};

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

/// The sampling error of a mean of influence values.
#[derive(Debug, Clone, Copy)]
pub struct SamplingError {
    pub standard_error: f64,
    /// Satterthwaite's: few if a few patients decide the standard error.
    degrees_of_freedom: f64,
}

/// Sums of consecutive values with the same patient.
pub fn by_patient(patients: &[u32], value: impl Fn(usize) -> f64) -> impl Iterator<Item = f64> {
    let mut next = 0;
    patients.chunk_by(|a, b| a == b).map(move |origins| {
        next += origins.len();
        (next - origins.len()..next).map(&value).sum()
    })
}

impl SamplingError {
    /// `patients` has each origin's patient, and a patient's origins stand together.
    pub fn new(patients: &[u32], influence: impl Fn(usize) -> f64) -> Self {
        let add = |(count, squares, fourths): (f64, f64, f64), sum: f64| {
            (count + 1.0, squares + sum * sum, fourths + sum.powi(4))
        };
        let (count, squares, fourths) = by_patient(patients, influence).fold((0.0, 0.0, 0.0), add);
        let degrees = 2.0 * squares * squares / (fourths - squares * squares / count).max(f64::MIN_POSITIVE);
        Self { standard_error: squares.sqrt() / patients.len() as f64, degrees_of_freedom: degrees.min(count - 1.0) }
    }

    /// The 95% interval, where the spread is that of the estimate's logarithm if the scale is `Log`. With `cautious`
    /// it widens when few patients decide it. None if the data show no error at all, which only too few can.
    pub fn interval(self, estimate: f64, scale: ErrorScale, cautious: bool) -> Option<[f64; 2]> {
        const MANY: f64 = 2000.0;
        if !(self.standard_error > 1e-9 * estimate.abs() && self.degrees_of_freedom >= 1.0) {
            return None;
        }
        let quantile = match StudentsT::new(0.0, 1.0, self.degrees_of_freedom) {
            Ok(student) if cautious && self.degrees_of_freedom < MANY => student.inverse_cdf(0.975),
            _ => Z_95,
        };
        let end = |side: f64| match (scale, side * quantile * self.standard_error) {
            (ErrorScale::Plain, error) => estimate + error,
            (ErrorScale::Log, error) => estimate * error.exp(),
            (ErrorScale::Logit, error) => sigmoid(logit(estimate) + error / (estimate * (1.0 - estimate))),
        };
        Some([-1.0, 1.0].map(end)).filter(|ends| ends.iter().all(|end| end.is_finite()))
    }
}

/// An estimate with its 95% interval.
#[derive(Debug, Clone, Copy)]
pub struct Bounded {
    pub estimate: f64,
    pub ends: [f64; 2],
    pub standard_error: f64,
}

impl Bounded {
    fn ln(self) -> Self {
        let standard_error = self.standard_error / self.estimate;
        Self { estimate: self.estimate.ln(), ends: self.ends.map(f64::ln), standard_error }
    }

    /// The interval of this estimate less `other`, given the `symmetric` one. Each end is built from the two ends that
    /// lead to it (the method of variance estimates recovery), so a risk's skew carries over.
    pub fn difference(self, other: Self, symmetric: Self) -> [f64; 2] {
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
        [symmetric.estimate - margin(0), symmetric.estimate + margin(1)]
    }

    /// Likewise for the ratio, whose `symmetric` interval has the standard error of its logarithm.
    pub fn ratio(self, other: Self, symmetric: Self) -> [f64; 2] {
        let symmetric = Self { standard_error: symmetric.standard_error, ..symmetric.ln() };
        self.ln().difference(other.ln(), symmetric).map(f64::exp)
    }

    fn margin(self, side: usize) -> f64 {
        (self.ends[side] - self.estimate).abs()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_difference_of_wilson_intervals_is_newcombes() {
        // 56 of 70 against 48 of 80, as statsmodels' `confint_proportions_2indep` gives it with `method="newcomb"`.
        let first = Bounded { estimate: 0.8, ends: [0.691834, 0.876953], standard_error: 3.0 };
        let other = Bounded { estimate: 0.6, ends: [0.490455, 0.700382], standard_error: 4.0 };
        let [lower, upper] = first.difference(other, Bounded { estimate: 0.2, ends: [0.0, 0.4], standard_error: 5.0 });
        assert!((lower - 0.052431).abs() < 1e-5 && (upper - 0.333873).abs() < 1e-5, "{lower} to {upper}");
    }

    #[test]
    fn the_skew_of_two_risks_that_move_together_cancels() {
        let risk = Bounded { estimate: 0.065, ends: [0.047, 0.089], standard_error: 0.0105 };
        let symmetric = Bounded { estimate: 0.0, ends: [-0.002, 0.002], standard_error: 0.001 };
        let [lower, upper] = risk.difference(risk, symmetric);
        assert!((lower + 0.002).abs() < 1e-4 && (upper - 0.002).abs() < 1e-4, "{lower} to {upper}");
    }
}
