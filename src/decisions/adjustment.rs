//! What an estimate adjusts for.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What an estimate adjusts for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Adjustment {
    /// Nothing.
    None,
    /// The measured history.
    Observed,
    /// The measured history and the substitute confounder.
    Substitute,
    /// The measured history, then corrected by a negative control.
    NegativeControl,
}

impl Adjustment {
    /// The name in files and flags.
    pub fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Observed => "observed",
            Self::Substitute => "substitute",
            Self::NegativeControl => "negative_control",
        }
    }
}
