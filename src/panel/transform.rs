//! The scale on which a numeric column is modelled.

use super::variable::range;
use crate::stats::spread_over;

/// Quantiles are taken from at most this many values.
const SAMPLE: usize = 1 << 15;
/// A column is clearly skewed if its upper tail is this many times as long as its lower one, as is a log-normal
/// variable's with σ = 0.38.
const SKEWED_TAIL_RATIO: f64 = 1.85;

/// A rising function that makes a column roughly symmetric.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Transform {
    /// The values as they are.
    Identity,
    /// ln(x + offset), for a non-negative, right-skewed column.
    Log {
        /// Small and positive, so that zero has a logarithm.
        offset: f64,
    },
}

impl Transform {
    /// From the user's units to the model's. On the log scale, a negative value counts as zero. NaN stays NaN.
    #[inline]
    pub fn apply(self, value: f64) -> f64 {
        match self {
            Self::Identity => value,
            Self::Log { offset } => (value.clamp(0.0, f64::INFINITY) + offset).ln(),
        }
    }

    /// From the model's units to the user's. NaN stays NaN.
    #[inline]
    pub fn invert(self, value: f64) -> f64 {
        match self {
            Self::Identity => value,
            Self::Log { offset } => (value.exp() - offset).clamp(0.0, f64::INFINITY),
        }
    }
}

/// A column's range, and enough of its values for quantiles.
pub(super) struct Quantiles {
    pub lowest: f64,
    pub highest: f64,
    pub sorted: Vec<f64>,
}

impl Quantiles {
    /// `None` if there are no values. There must be no NaN.
    pub(super) fn of(values: &[f64]) -> Option<Self> {
        let (lowest, highest) = range(values.iter().copied())?;
        let mut sorted = if values.len() <= SAMPLE {
            values.to_vec()
        } else {
            spread_over(values.len(), SAMPLE).map(|at| values[at]).collect()
        };
        sorted.sort_unstable_by(f64::total_cmp);
        Some(Self { lowest, highest, sorted })
    }

    pub(super) fn quantile(&self, share: f64) -> f64 {
        nearest_rank(&self.sorted, share)
    }

    pub(super) fn is_two_valued(&self) -> bool {
        self.sorted.iter().all(|&value| value == self.lowest || value == self.highest)
    }

    /// Chooses from quantiles, so that a few wild values do not decide.
    pub(super) fn transform(&self) -> Transform {
        if self.lowest < 0.0 || self.is_two_valued() {
            return Transform::Identity;
        }
        let positive = &self.sorted[self.sorted.partition_point(|&value| value <= 0.0)..];
        let [low, median, high] = [0.05, 0.5, 0.95].map(|share| self.quantile(share));
        let is_nearly_all_zero = high == 0.0;
        if high - median <= SKEWED_TAIL_RATIO * (median - low) && !is_nearly_all_zero {
            return Transform::Identity;
        }
        // Where zeros are common, they should lie just below the small values and not far out on their own.
        let below_small_values = if self.quantile(0.01) == 0.0 { nearest_rank(positive, 0.1) / 2.0 } else { 0.0 };
        Transform::Log { offset: below_small_values.max(nearest_rank(positive, 0.5) / 100.0) }
    }
}

/// Always one of the values, so that the median of a binary column is 0 or 1.
fn nearest_rank(sorted: &[f64], share: f64) -> f64 {
    sorted[(share * (sorted.len() - 1) as f64).round() as usize]
}
