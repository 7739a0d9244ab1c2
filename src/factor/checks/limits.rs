//! How large and how clear a fault must be to count.

use super::{FindingCode, Gain};

/// A fault is clear if its p-value is below this, after allowing for the number of treatments or pairs.
pub(super) const SIGNIFICANCE: f64 = 0.01;

/// The typical correlation between residuals. One pair alone must reach twice as much.
pub(super) const CORRELATION: Limits = Limits { warn: 0.01, fail: 0.03 };
/// The same for the odds ratio, less 1. Rare starts and stops hardly correlate, however strong their shared cause.
pub(super) const EXCESS_ODDS: Limits = Limits { warn: 0.1, fail: 0.25 };
/// Shares of a treatment's log-loss.
pub(super) const FIT: Limits = Limits { warn: 0.02, fail: 0.05 };
pub(super) const MEMORY: Limits = Limits { warn: 0.01, fail: 0.02 };
/// Nats per decision.
pub(super) const EXCESS_LOSS: Limits = Limits { warn: 0.02, fail: 0.05 };
/// The gap between predicted and observed probabilities.
pub(super) const CALIBRATION: Limits = Limits { warn: 0.04, fail: 0.10 };

/// A pass needs this many held-out patients,
pub const PATIENTS_TO_PASS: usize = 100;
/// this many with each treatment and as many without it,
pub const TREATED_TO_PASS: usize = 20;
/// the power to see a typical correlation of this size,
pub const CORRELATION_TO_SEE: f64 = 0.05;
/// and to see this odds ratio between each treatment and some other.
pub const ODDS_RATIO_TO_SEE: f64 = 1.5;
/// With fewer held-out patients, standard errors by patient are too rough to fail a model on.
pub(super) const PATIENTS_TO_FAIL: usize = 30;

/// The sizes from which a clear fault warns, and fails.
#[derive(Clone, Copy)]
pub(super) struct Limits {
    pub warn: f64,
    pub fail: f64,
}

/// What a check's figures say, from best to worst.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Grade {
    Fine,
    /// Large enough to fail, but it could be chance: there are too few patients to tell.
    Unclear,
    Small,
    Large,
}

impl Limits {
    pub fn read(self, size: f64, p_value: f64) -> Grade {
        match p_value < SIGNIFICANCE {
            true if size >= self.fail => Grade::Large,
            true if size >= self.warn => Grade::Small,
            false if size >= self.fail => Grade::Unclear,
            _ => Grade::Fine,
        }
    }

    /// Why a fault of this size was read as fine.
    pub fn excuse(self, size: f64) -> FindingCode {
        if size < self.warn { FindingCode::Negligible } else { FindingCode::Chance }
    }
}

pub(super) fn read_overfitting(gap: Gain) -> Grade {
    EXCESS_LOSS.read(gap.estimate, gap.p_value())
}
