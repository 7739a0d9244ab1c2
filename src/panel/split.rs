//! Splits and folds by patient, from a stable hash of the seed and the group.

use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{Panel, Split, Units};
use crate::error::{Result, require};
use crate::seed::derive;

/// The shares of patients that are held out. The rest are for training.
#[derive(Debug, Clone, SmartDefault, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SplitSettings {
    /// The share that decides when training stops and how wide intervals are.
    #[default(0.1)]
    pub validation: f64,
    /// The share that is used only to report errors.
    #[default(0.1)]
    pub test: f64,
}

impl SplitSettings {
    /// Refuses shares that leave no patients to train or validate on.
    pub fn check(&self) -> Result<()> {
        require(self.validation > 0.0, "split.validation", self.validation, "above 0")?;
        require(self.test >= 0.0, "split.test", self.test, "0 or more")?;
        let held_out = self.validation + self.test;
        require(held_out < 1.0, "split.validation + split.test", held_out, "below 1")
    }
}

/// A patient's place in [0, 1).
fn place(patient_key: u64, seed: u64) -> f64 {
    (xxh3_64_with_seed(&patient_key.to_le_bytes(), seed) >> 11) as f64 / (1u64 << 53) as f64
}

/// Gives any patient, seen or not, their split. It holds no ids.
#[derive(Debug, Clone, PartialEq)]
pub struct Splitter {
    pub seed: u64,
    /// Test patients have places below this.
    pub test_below: f64,
    /// Validation patients have the remaining places below this.
    pub validation_below: f64,
}

impl Splitter {
    pub(super) fn fit(panel: &Panel, settings: &SplitSettings, seed: u64) -> Result<Self> {
        settings.check()?;
        let mut splitter =
            Self { seed, test_below: settings.test, validation_below: settings.test + settings.validation };
        let keys = panel.units.patient_keys.iter();
        let places = keys.map(|&key| place(key, derive(seed, "split"))).sorted_by(f64::total_cmp).dedup().collect_vec();
        let due = |share: f64| if share > 0.0 { (share * places.len() as f64).round().max(1.0) as usize } else { 0 };
        let (test, validation) = (due(settings.test), due(settings.validation));
        if test + validation >= places.len() {
            let count = places.len();
            return Err(panel.error(format!("{count} patients are too few to split for training, validation and test")));
        }
        // In a small cohort, chance can leave a split nearly empty. Then the cuts move to give each its due.
        let below = |cut: f64| places.partition_point(|&place| place < cut);
        let (first, second) = (below(splitter.test_below), below(splitter.validation_below));
        let sizes =
            [(first, test), (second - first, validation), (places.len() - second, places.len() - test - validation)];
        if sizes.iter().any(|&(size, due)| 2 * size < due) {
            let cut = |count: usize| if count == 0 { 0.0 } else { places[count - 1].midpoint(places[count]) };
            (splitter.test_below, splitter.validation_below) = (cut(test), cut(test + validation));
        }
        Ok(splitter)
    }

    /// Each unit's split.
    pub(super) fn assign(&self, units: &Units) -> Vec<Split> {
        let seed = derive(self.seed, "split");
        let split = |&patient: &u32| match place(units.patient_keys[patient as usize], seed) {
            place if place < self.test_below => Split::Test,
            place if place < self.validation_below => Split::Validation,
            _ => Split::Train,
        };
        units.patient.iter().map(split).collect()
    }
}

impl Units {
    /// The fold, below `folds`, of a unit's patient. It is independent of the split and of the other patients.
    pub fn fold(&self, unit: usize, folds: usize, seed: u64) -> usize {
        (place(self.patient_keys[self.patient[unit] as usize], derive(seed, "fold")) * folds as f64) as usize
    }
}
