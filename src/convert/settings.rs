//! What the user chooses: steps, concepts and the cohort.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use super::length::{DAY, HOUR, Length};
use crate::error::{Result, require};
use crate::message::{message, setting};

/// How raw tables become a panel.
#[derive(Debug, Clone, SmartDefault, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ConvertSettings {
    /// The length of a step.
    #[default(Length(6 * HOUR))]
    pub step: Length,
    /// From admission to time zero, where the first row's treatment window begins. Default: one step.
    pub baseline: Option<Length>,
    /// How far the first row looks back before admission.
    #[default(Length(12 * HOUR))]
    pub look_back: Length,
    /// Keeps deaths in or out of the unit up to this long after time zero.
    pub follow_up: Option<Length>,
    /// A TOML file that is laid over the dictionary.
    pub concepts: Option<PathBuf>,
    /// The concepts that are treatments. Default: the dictionary's.
    pub treatments: Vec<String>,
    /// The concepts that are outcomes. Default: the dictionary's.
    pub outcomes: Vec<String>,
    /// Concepts to leave out, with any table that only they need.
    pub exclude: Vec<String>,
    /// Drops values outside each concept's `tight_range`, where it has one.
    pub tight_ranges: bool,
    /// Which stays to keep.
    pub cohort: CohortSettings,
}

/// Which stays to keep. Default: all that last until time zero.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct CohortSettings {
    /// A table of the stays (`stay_id`) or patients (`subject_id`) to keep.
    pub ids: Option<PathBuf>,
    /// Keeps each patient's first stay only.
    pub first_stay: bool,
    /// The lowest age on admission, in years.
    pub min_age: Option<f64>,
    /// The highest age on admission, in years.
    pub max_age: Option<f64>,
    /// The shortest stay. Beyond time zero, this uses later facts.
    pub min_length: Option<Length>,
    /// The longest stay. This uses later facts.
    pub max_length: Option<Length>,
    /// The fewest rows of a stay. Above 1, this uses later facts.
    pub min_steps: Option<usize>,
    /// Longer stays are kept, and censored after this many rows.
    pub max_steps: Option<usize>,
    /// Keeps stays in which each of these on-or-off concepts was on before time zero.
    pub before_zero: Vec<String>,
    /// Keeps stays in which each of these on-or-off concepts was ever on. This uses later facts.
    pub ever: Vec<String>,
}

/// A ready choice of settings.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
pub enum CohortPreset {
    /// Like the Deconfounder paper's: adults who stay 3 days or more and ever have a culture and an antibiotic, in at
    /// most 50 daily steps. It uses later facts and has no criterion of organ failure
    Sepsis,
    /// Adults with a culture and an antibiotic before time zero. It uses no later facts
    SuspectedInfection,
}

impl From<CohortPreset> for ConvertSettings {
    fn from(preset: CohortPreset) -> Self {
        let infection = vec!["cultures".to_owned(), "antibiotic".to_owned()];
        let adults = CohortSettings { min_age: Some(18.0), ..CohortSettings::default() };
        match preset {
            CohortPreset::Sepsis => {
                let min_length = Some(Length(3 * DAY));
                let cohort = CohortSettings { min_length, max_steps: Some(50), ever: infection, ..adults };
                Self { step: Length(DAY), cohort, ..Self::default() }
            }
            CohortPreset::SuspectedInfection => {
                Self { cohort: CohortSettings { before_zero: infection, ..adults }, ..Self::default() }
            }
        }
    }
}

impl ConvertSettings {
    /// Refuses settings that are out of range or contradictory.
    pub fn check(&self) -> Result<()> {
        require(self.step.0 >= 60, "step", self.step, "at least a minute")?;
        if let Some(length) = self.follow_up {
            let is_whole = length.0 > 0 && length.0 % self.step.0 == 0;
            require(is_whole, "follow_up", length, format!("a whole number of steps of {}", self.step))?;
        }
        let cohort = &self.cohort;
        for (name, age) in [("min_age", cohort.min_age), ("max_age", cohort.max_age)] {
            age.map_or(Ok(()), |age| require(age >= 0.0, name, age, "0 or more"))?;
        }
        if let Some((min, max)) = cohort.min_age.zip(cohort.max_age) {
            require(min <= max, "min_age", min, message!("at most ", setting("max_age")))?;
        }
        if let Some((min, max)) = cohort.min_length.zip(cohort.max_length) {
            require(min <= max, "min_length", min, message!("at most ", setting("max_length")))?;
        }
        let fewest = cohort.min_steps.unwrap_or(1).max(1);
        cohort.max_steps.map_or(Ok(()), |max| require(max >= fewest, "max_steps", max, format!("{fewest} or more")))
    }

    /// From admission to time zero.
    pub fn time_zero(&self) -> Length {
        self.baseline.unwrap_or(self.step)
    }

    pub(super) fn follow_up_steps(&self) -> Option<i64> {
        self.follow_up.map(|length| length.0 / self.step.0)
    }
}
