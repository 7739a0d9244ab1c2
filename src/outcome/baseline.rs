//! Where the forecast of a continuous outcome starts from, and the size of a typical departure from it.
//!
//! The baseline is a regression on the last value and the running mean. The models learn only what it leaves: in the
//! outcome's units, or relative to the last value where errors grow with it.

use crate::error::Result;
use crate::linalg::Matrix;
use crate::stats::{Family, Glm, mean, quantile, variance};

/// Fewer examples than this do not support a regression on the past.
const LEAST_EXAMPLES: usize = 30;
/// Ratios must raise the log-likelihood by this much per example, since effects in plain units are easier to read.
const LEAST_GAIN_FOR_RATIOS: f64 = 0.05;
/// A largest value shared by this many measurements is a ceiling, like 100% saturation.
const CEILING_SHARE: f64 = 0.01;

/// What an outcome's own history says at an origin. Both are NaN before the first measurement.
#[derive(Debug, Clone, Copy)]
pub struct OutcomeHistory {
    pub last: f64,
    pub mean: f64,
}

impl OutcomeHistory {
    pub const UNKNOWN: Self = Self { last: f64::NAN, mean: f64::NAN };

    pub fn is_known(self) -> bool {
        !self.last.is_nan()
    }
}

/// An origin's past, with the outcome that followed.
type BaselineExample = (OutcomeHistory, f64);

/// The outcome is `level + unit × spread × x`, for an x of about unit variance.
#[derive(Debug, Clone, Copy)]
pub struct BaselineForecast {
    pub level: f64,
    /// 1, or the size that changes are relative to.
    pub unit: f64,
    pub spread: f64,
}

impl BaselineForecast {
    pub fn scale(self) -> f64 {
        self.unit * self.spread
    }
}

#[derive(Debug, Clone)]
pub struct BaselineRegression {
    pub glm: Glm,
    pub spread: f64,
}

#[derive(Debug, Clone)]
pub struct Baseline {
    /// If set, changes are relative to the last value plus this.
    pub offset: Option<f64>,
    pub mean: f64,
    pub deviation: f64,
    pub non_negative: bool,
    pub ceiling: Option<f64>,
    pub by_step: Vec<Option<BaselineRegression>>,
}

impl Baseline {
    /// `examples(ahead)` gives the training origins' pasts, with the outcomes that followed `ahead` rows later.
    pub fn fit(horizon: usize, ratios: Option<bool>, examples: &dyn Fn(usize) -> Vec<BaselineExample>) -> Result<Self> {
        let first = examples(0);
        let values: Vec<f64> = first.iter().map(|&(_, value)| value).collect();
        let (largest, mean) = (quantile(&values, 1.0), mean(&values));
        let at_largest = values.iter().filter(|&&value| value == largest).count();
        let mut baseline = Self {
            offset: None,
            mean,
            deviation: variance(&values).sqrt().max(1e-9 * mean.abs()).max(1e-150),
            non_negative: quantile(&values, 0.0) >= 0.0,
            ceiling: (at_largest >= 10 && at_largest as f64 >= CEILING_SHARE * values.len() as f64).then_some(largest),
            by_step: Vec::new(),
        };
        if baseline.non_negative && largest > 0.0 && ratios != Some(false) {
            baseline.offset = baseline.likeliest_offset(&first, &values, ratios == Some(true))?;
        }
        for ahead in 0..horizon {
            let regression = baseline.regress(&examples(ahead), baseline.offset)?;
            baseline.by_step.push(regression.map(|(regression, _)| regression));
        }
        Ok(baseline)
    }

    fn likeliest_offset(&self, examples: &[BaselineExample], values: &[f64], forced: bool) -> Result<Option<f64>> {
        let positive: Vec<f64> = values.iter().copied().filter(|&value| value > 0.0).collect();
        let Some((_, plain)) = self.regress(examples, None)? else { return Ok(None) };
        let mut best = (if forced { f64::NEG_INFINITY } else { plain + LEAST_GAIN_FOR_RATIOS }, None);
        for offset in [0.1 * quantile(&positive, 0.001), quantile(&positive, 0.02), quantile(&positive, 0.5)] {
            if let Some((_, likelihood)) = self.regress(examples, Some(offset))?
                && likelihood > best.0
            {
                best = (likelihood, Some(offset));
            }
        }
        Ok(best.1)
    }

    /// The regression, and its normal log-likelihood per example up to a constant.
    fn regress(&self, examples: &[BaselineExample], offset: Option<f64>) -> Result<Option<(BaselineRegression, f64)>> {
        let (pasts, y): (Vec<_>, Vec<_>) = examples.iter().copied().filter(|(past, _)| past.is_known()).unzip();
        if y.len() < LEAST_EXAMPLES {
            return Ok(None);
        }
        let terms = Matrix::from_values(y.len(), 2, pasts.iter().flat_map(|&past| terms(offset, past)).collect());
        let y: Vec<f64> = y.iter().zip(&pasts).map(|(value, past)| value / unit(offset, past.last)).collect();
        let glm = Glm::fit(Family::Linear, &terms, &y, None, 0.0)?;
        let squares: Vec<f64> = (0..y.len()).map(|row| (y[row] - glm.predict(terms.row(row))).powi(2)).collect();
        let spread = mean(&squares).sqrt().max(1e-6 * self.deviation / unit(offset, self.mean));
        let likelihood =
            -pasts.iter().map(|past| unit(offset, past.last).ln()).sum::<f64>() / y.len() as f64 - spread.ln();
        Ok(Some((BaselineRegression { glm, spread }, likelihood)))
    }

    #[inline]
    pub fn forecast(&self, past: OutcomeHistory, ahead: usize) -> BaselineForecast {
        match &self.by_step[ahead] {
            Some(BaselineRegression { glm, spread }) if past.is_known() => {
                let (unit, [first, second]) = (unit(self.offset, past.last), terms(self.offset, past));
                let level = unit * (glm.intercept + glm.slopes[0] * first + glm.slopes[1] * second);
                BaselineForecast { level, unit, spread: *spread }
            }
            _ => {
                let unit = unit(self.offset, self.mean);
                BaselineForecast { level: self.mean, unit, spread: self.deviation / unit }
            }
        }
    }

    /// Keeps a value within what the outcome can be.
    pub fn bound(&self, value: f64) -> f64 {
        value.clamp(if self.non_negative { 0.0 } else { f64::NEG_INFINITY }, self.ceiling.unwrap_or(f64::INFINITY))
    }
}

#[inline]
fn unit(offset: Option<f64>, last: f64) -> f64 {
    offset.map_or(1.0, |offset| last.max(0.0) + offset)
}

/// With an intercept, these span a constant, the last value and the running mean, each divided by the unit.
#[inline]
fn terms(offset: Option<f64>, past: OutcomeHistory) -> [f64; 2] {
    let unit = unit(offset, past.last);
    [if offset.is_some() { 1.0 / unit } else { past.last }, past.mean / unit]
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;

    fn fit(next: fn(f64, f64) -> f64, last: fn(f64) -> f64) -> Baseline {
        let examples = |_| {
            let rng = &mut crate::seed::stream(1, 0);
            let mut example = || {
                let past = OutcomeHistory { last: last(rng.random()), mean: last(rng.random()) };
                (past, next(past.last, rng.random_range(-1.0..1.0)))
            };
            (0..4000).map(|_| example()).collect()
        };
        Baseline::fit(1, None, &examples).unwrap()
    }

    #[test]
    fn changes_that_grow_with_the_value_are_relative_across_ten_orders_of_magnitude() {
        let baseline = fit(|last, noise| last * (0.8 + 0.1 * noise), |share| 10f64.powf(10.0 * share - 7.0));
        assert!(baseline.offset.is_some());
        for last in [1e-4, 1.0, 500.0] {
            let forecast = baseline.forecast(OutcomeHistory { last, mean: 3.0 }, 0);
            assert!((forecast.level / last - 0.8).abs() < 0.01, "{forecast:?}");
            assert!((forecast.scale() / last - 0.1 / 3f64.sqrt()).abs() < 0.005, "{forecast:?}");
        }
    }

    #[test]
    fn changes_of_constant_size_stay_in_units_and_under_a_ceiling() {
        let baseline = fit(|last, noise| (50.0 + 0.5 * last + 3.0 * noise).min(100.0), |share| 80.0 + 20.0 * share);
        assert_eq!(baseline.offset, None);
        assert!((baseline.forecast(OutcomeHistory { last: 84.0, mean: 90.0 }, 0).level - 92.0).abs() < 0.2);
        assert_eq!((baseline.bound(103.0), baseline.bound(-1.0)), (100.0, 0.0));
    }
}
