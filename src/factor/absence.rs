//! Why a fit has no factor model.

use std::fmt;

use crate::panel::Encoded;

#[derive(Clone, Copy)]
pub enum Absence {
    OneTreatment,
    OneRow,
    NotWanted,
}

impl Absence {
    /// `None` if a factor model with this many substitutes can be fitted.
    pub fn of(data: &Encoded, substitutes: usize) -> Option<Self> {
        if data.treatments.columns() < 2 {
            Some(Self::OneTreatment)
        } else if data.rows() == data.units.count() {
            Some(Self::OneRow)
        } else {
            (substitutes == 0).then_some(Self::NotWanted)
        }
    }
}

impl fmt::Display for Absence {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::OneTreatment => "substitutes are inferred from what several treatments share, and there is only one",
            Self::OneRow => "substitutes are inferred from a unit's earlier rows, and each unit has only one",
            Self::NotWanted => "no substitutes were asked for",
        })
    }
}
