//! A figure that is repeated with several seeds.

use itertools::Itertools;
use schemars::JsonSchema;
use serde::Serialize;

use super::{mean, variance};

/// A mean over the seeds.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, JsonSchema)]
pub struct OverSeeds {
    /// The mean.
    pub mean: f64,
    /// The standard deviation; 0 with one seed.
    pub deviation: f64,
}

impl OverSeeds {
    /// `None` if there are no values.
    pub(crate) fn of(values: impl IntoIterator<Item = f64>) -> Option<Self> {
        let values = values.into_iter().collect_vec();
        (!values.is_empty()).then(|| Self { mean: mean(&values), deviation: variance(&values).sqrt() })
    }
}
