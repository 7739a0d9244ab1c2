//! How the fit went: `metrics.json`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::caveat::Caveat;
use crate::decisions::WeightDiagnostics;
use crate::nn::Curve;
use crate::outcome::{Coefficient, HeldOutError};
use crate::panel::{Encoded, Split};

/// The contents of `metrics.json`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Metrics {
    /// The size of each split.
    pub splits: Vec<SplitSize>,
    /// Each outcome model's errors on the test patients, beside carrying the last value forward.
    pub errors: Vec<HeldOutError>,
    /// The MSM's coefficients of the planned treatments.
    pub coefficients: Vec<Coefficient>,
    /// Overlap, balance and weights of the model that `predict` uses by default.
    pub weights: Option<WeightDiagnostics>,
    /// The networks' losses by epoch.
    pub curves: Vec<Curve>,
    /// The covariates and statics that pruning dropped.
    pub pruned: Vec<String>,
    /// What the user should know about this fit.
    pub notes: Vec<String>,
    /// Signs that the panel's columns or their roles were not what was meant. `predict` and `effect` repeat them.
    pub warnings: Vec<String>,
    /// The notes and warnings, with their codes.
    pub caveats: Vec<Caveat>,
}

/// The size of one split.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SplitSize {
    /// The split.
    pub split: Split,
    /// Its patients.
    pub patients: usize,
    /// Their units.
    pub units: usize,
    /// Their rows.
    pub rows: usize,
}

impl SplitSize {
    pub(crate) fn all(data: &Encoded) -> Vec<Self> {
        let size = |split| {
            let units = data.units_in(split);
            let patients =
                itertools::Itertools::unique(units.iter().map(|&unit| data.units.patient[unit as usize])).count();
            Self { split, patients, units: units.len(), rows: data.rows_of(&units).count() }
        };
        [Split::Train, Split::Validation, Split::Test].map(size).into()
    }
}
