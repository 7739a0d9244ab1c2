//! Why a fit has no factor model.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::panel::Encoded;

/// Why a fit has no factor model.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "code", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Absence {
    /// There is only one treatment.
    OneTreatment,
    /// Each unit has only one row.
    OneRow,
    /// No substitutes were asked for.
    NotWanted,
}

impl Absence {
    /// `None` if a factor model with this many substitutes can be fitted.
    pub(crate) fn of(data: &Encoded, substitutes: usize) -> Option<Self> {
        if data.treatments.columns() < 2 {
            Some(Self::OneTreatment)
        } else if data.rows() == data.units.count() {
            Some(Self::OneRow)
        } else {
            (substitutes == 0).then_some(Self::NotWanted)
        }
    }
}
