//! Sampling error by leaving out one group of patients at a time.
//!
//! Everything here is a smooth function of sums over rows, so a replicate is a subtraction and a small solve.

use rayon::prelude::*;
use statrs::distribution::{ContinuousCDF, StudentsT};

use super::Interval;
use crate::effect::question::Window;

const MOST_GROUPS: usize = 400;

/// Rows dealt into groups, patient by patient.
pub struct Groups<'a> {
    patients: Vec<&'a [u32]>,
}

/// A value from all rows, and from all but each group.
pub struct Replicates<T> {
    pub all: T,
    without: Vec<T>,
    /// Student's t distribution for that many groups, and its 97.5% quantile.
    student: StudentsT,
    quantile: f64,
}

impl<'a> Groups<'a> {
    /// A patient's `rows`, which are slots, stand together.
    pub fn new(rows: &'a [u32], window: &Window) -> Self {
        let patient = |slot: u32| window.slots[slot as usize].patient;
        Self { patients: rows.chunk_by(|&a, &b| patient(a) == patient(b)).collect() }
    }

    pub fn patients(&self) -> usize {
        self.patients.len()
    }

    fn count(&self) -> usize {
        self.patients.len().min(MOST_GROUPS)
    }

    /// `add` adds a row to `width` sums.
    pub fn sums(&self, width: usize, add: impl Fn(usize, &mut [f64]) + Sync) -> Replicates<Vec<f64>> {
        let group = |group: usize| {
            let mut sums = vec![0.0; width];
            let rows = self.patients[group..].iter().step_by(self.count()).copied().flatten();
            rows.for_each(|&row| add(row as usize, &mut sums));
            sums
        };
        let mut without: Vec<Vec<f64>> = (0..self.count()).into_par_iter().map(group).collect();
        let all: Vec<f64> = (0..width).map(|index| without.iter().map(|sums| sums[index]).sum()).collect();
        for sums in &mut without {
            sums.iter_mut().zip(&all).for_each(|(sum, all)| *sum = all - *sum);
        }
        let student = StudentsT::new(0.0, 1.0, self.count().max(2) as f64 - 1.0).expect("it has degrees of freedom");
        Replicates { all, without, student, quantile: student.inverse_cdf(0.975) }
    }
}

impl<T> Replicates<T> {
    pub fn map<U>(&self, function: impl Fn(&T) -> U) -> Replicates<U> {
        let without = self.without.iter().map(&function).collect();
        Replicates { all: function(&self.all), without, student: self.student, quantile: self.quantile }
    }

    pub fn zip<'a, U>(&'a self, other: &'a Replicates<U>) -> Replicates<(&'a T, &'a U)> {
        let without = self.without.iter().zip(&other.without).collect();
        Replicates { all: (&self.all, &other.all), without, student: self.student, quantile: self.quantile }
    }

    pub fn variance(&self, statistic: &dyn Fn(&T) -> f64) -> f64 {
        let values: Vec<f64> = self.without.iter().map(statistic).collect();
        let count = values.len() as f64;
        crate::stats::variance(&values) * (count - 1.0).powi(2) / count
    }

    pub fn interval(&self, statistic: &dyn Fn(&T) -> f64) -> Interval {
        let (estimate, standard_error) = (statistic(&self.all), self.variance(statistic).sqrt());
        let margin = self.quantile * standard_error;
        Interval { estimate, lower: estimate - margin, upper: estimate + margin, standard_error }
    }

    /// Of the true value being 0.
    pub fn p_value(&self, interval: Interval) -> f64 {
        2.0 * self.student.sf(interval.distance())
    }

    /// Of all the true values being 0, with Bonferroni's correction.
    pub fn joint_p_value(&self, intervals: impl Iterator<Item = Interval>) -> f64 {
        let p_values: Vec<f64> = intervals.map(|interval| self.p_value(interval)).collect();
        p_values.iter().map(|p_value| p_values.len() as f64 * p_value).fold(1.0, f64::min)
    }
}

impl Interval {
    /// From 0, in standard errors; 0 if it has no usable one.
    pub(super) fn distance(self) -> f64 {
        Some(self.estimate.abs() / self.standard_error).filter(|distance| distance.is_finite()).unwrap_or(0.0)
    }
}
