//! How large and how clear a fault must be to count.

use super::{Checks, Gain, Status};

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
pub(super) const PATIENTS_TO_PASS: usize = 100;
/// this many with each treatment and as many without it,
pub(super) const TREATED_TO_PASS: usize = 20;
/// the power to see a typical correlation of this size,
pub(super) const CORRELATION_TO_SEE: f64 = 0.05;
/// and to see this odds ratio between each treatment and some other.
pub(super) const ODDS_RATIO_TO_SEE: f64 = 1.5;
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
pub(super) enum Reading {
    /// The check only informs, or does not apply.
    Neutral,
    Fine,
    /// Large enough to fail, but it could be chance: there are too few patients to tell.
    Unclear,
    Small,
    Large,
}

impl Limits {
    pub fn read(self, size: f64, p_value: f64) -> Reading {
        match p_value < SIGNIFICANCE {
            true if size >= self.fail => Reading::Large,
            true if size >= self.warn => Reading::Small,
            false if size >= self.fail => Reading::Unclear,
            _ => Reading::Fine,
        }
    }
}

impl From<Reading> for Status {
    fn from(reading: Reading) -> Self {
        match reading {
            Reading::Neutral | Reading::Unclear => Self::Note,
            Reading::Fine => Self::Pass,
            Reading::Small => Self::Warn,
            Reading::Large => Self::Fail,
        }
    }
}

pub(super) fn read_overfitting(gap: Gain) -> Reading {
    EXCESS_LOSS.read(gap.estimate, gap.p_value())
}

/// A substitute is meant to carry what treatments share. Forgetting what only one depends on breaks no assumption.
pub(super) fn forgets_shared_history(checks: &Checks) -> bool {
    let typical = checks.dependence.typical_without_history.zip(checks.dependence.typical_correlation);
    typical.is_some_and(|(without_history, with_it)| without_history - with_it >= CORRELATION.warn)
}
