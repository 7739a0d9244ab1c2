//! Confidence intervals from influence values, clustered by patient.

use statrs::distribution::{ContinuousCDF, StudentsT};

use crate::stats::{Z_95, logit, sigmoid};

/// The scale on which an estimate's error is closest to normal.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scale {
    Plain,
    /// For a ratio.
    Log,
    /// For a risk.
    Logit,
}

/// The sampling error of a mean of influence values.
#[derive(Debug, Clone, Copy)]
pub struct Spread {
    pub standard_error: f64,
    /// Satterthwaite's: few if a few patients decide the standard error.
    degrees_of_freedom: f64,
}

/// Sums of consecutive values with the same patient.
pub fn by_patient(patients: &[u32], value: impl Fn(usize) -> f64) -> impl Iterator<Item = f64> {
    let mut next = 0;
    patients.chunk_by(|a, b| a == b).map(move |own| {
        next += own.len();
        (next - own.len()..next).map(&value).sum()
    })
}

impl Spread {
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
    pub fn interval(self, estimate: f64, scale: Scale, cautious: bool) -> Option<[f64; 2]> {
        const MANY: f64 = 2000.0;
        if !(self.standard_error > 1e-9 * estimate.abs() && self.degrees_of_freedom >= 1.0) {
            return None;
        }
        let quantile = match StudentsT::new(0.0, 1.0, self.degrees_of_freedom) {
            Ok(student) if cautious && self.degrees_of_freedom < MANY => student.inverse_cdf(0.975),
            _ => Z_95,
        };
        let end = |side: f64| match (scale, side * quantile * self.standard_error) {
            (Scale::Plain, error) => estimate + error,
            (Scale::Log, error) => estimate * error.exp(),
            (Scale::Logit, error) => sigmoid(logit(estimate) + error / (estimate * (1.0 - estimate))),
        };
        Some([-1.0, 1.0].map(end)).filter(|ends| ends.iter().all(|end| end.is_finite()))
    }
}
