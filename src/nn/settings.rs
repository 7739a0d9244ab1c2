//! The settings of a recurrent network, and their choice from the size of the data.

use std::fmt::Display;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::train::{SHARD, Schedule};
use crate::error::{Result, require_within};

const MOST_UNITS: usize = 1024;

/// The size and training of a recurrent network. What is left out is chosen from the size of the data.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct NetworkSettings {
    /// LSTM units.
    pub units: Option<usize>,
    /// LSTM units for each input, if `units` is left out.
    pub units_per_input: Option<usize>,
    /// Hidden units of the heads.
    pub head_units: Option<usize>,
    /// The share of units that variational dropout switches off.
    pub dropout: Option<f32>,
    /// The most passes over the training patients.
    pub epochs: Option<usize>,
    /// Sequences per update.
    pub batch: Option<usize>,
    /// Adam's first step size.
    pub learning_rate: Option<f32>,
    /// Lowers the step size over the epochs, and keeps a running average of the parameters.
    pub anneal: Option<bool>,
    /// The largest norm of a gradient.
    pub clip: Option<f32>,
    /// Decoupled weight decay.
    pub weight_decay: Option<f32>,
    /// Stops after this many epochs without a better validation loss. 0 runs every epoch and keeps the last.
    pub patience: Option<usize>,
}

/// A network's settings with nothing left open.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Network {
    /// LSTM units.
    pub units: usize,
    /// Hidden units of the heads.
    pub head_units: usize,
    /// The dropout rate.
    pub dropout: f32,
    /// How it is trained.
    pub schedule: Schedule,
}

/// How much there is to train on.
#[derive(Debug, Clone, Copy)]
pub struct Workload {
    pub sequences: usize,
    pub rows: usize,
}

impl Workload {
    /// An annealed schedule of about `updates` updates, but of at least `least_epochs`.
    pub fn schedule(self, updates: usize, least_epochs: usize) -> Schedule {
        const ROWS_PER_BATCH: usize = 700;
        /// Batches of long sequences count as several updates, so that the time follows the rows.
        const MOST_ROWS_PER_UPDATE: usize = 2500;
        let by_rows = (ROWS_PER_BATCH * self.sequences / self.rows.max(1)).next_multiple_of(2 * SHARD);
        let batch = by_rows.max(2 * SHARD).min((self.sequences / 6).max(8));
        let updates_per_epoch = self.sequences.div_ceil(batch).max(self.rows / MOST_ROWS_PER_UPDATE).max(1);
        let epochs = (updates / updates_per_epoch).clamp(least_epochs, 100);
        let patience = (epochs / 4).max(4);
        Schedule { epochs, batch, learning_rate: 0.01, anneal: true, clip: 1.0, weight_decay: 0.01, patience }
    }
}

impl NetworkSettings {
    /// 100 epochs of plain Adam, of which the best is kept, as the papers train their networks.
    pub(crate) fn plain_adam(batch: usize, learning_rate: f32, clip: f32) -> Self {
        Schedule { epochs: 100, batch, learning_rate, anneal: false, clip, weight_decay: 0.0, patience: 100 }.into()
    }

    /// Fills what is left out from `chosen`.
    pub fn or(self, chosen: Network, inputs: usize) -> Network {
        let by_inputs = self.units_per_input.map(|each| (each * inputs.max(1)).min(MOST_UNITS));
        let schedule = Schedule {
            epochs: self.epochs.unwrap_or(chosen.schedule.epochs),
            batch: self.batch.unwrap_or(chosen.schedule.batch),
            learning_rate: self.learning_rate.unwrap_or(chosen.schedule.learning_rate),
            anneal: self.anneal.unwrap_or(chosen.schedule.anneal),
            clip: self.clip.unwrap_or(chosen.schedule.clip),
            weight_decay: self.weight_decay.unwrap_or(chosen.schedule.weight_decay),
            patience: self.patience.unwrap_or(chosen.schedule.patience),
        };
        Network {
            units: self.units.or(by_inputs).unwrap_or(chosen.units),
            head_units: self.head_units.unwrap_or(chosen.head_units),
            dropout: self.dropout.unwrap_or(chosen.dropout),
            schedule,
        }
    }

    /// Refuses values out of range. `section` is where the settings stand in a config file.
    pub fn check(&self, section: &str) -> Result<()> {
        within(section, "units", self.units, 1, MOST_UNITS)?;
        within(section, "units_per_input", self.units_per_input, 1, 16)?;
        within(section, "head_units", self.head_units, 1, MOST_UNITS)?;
        within(section, "epochs", self.epochs, 0, 100_000)?;
        within(section, "batch", self.batch, 1, 16_384)?;
        within(section, "dropout", self.dropout, 0.0, 0.9)?;
        within(section, "learning_rate", self.learning_rate, 1e-9, 1e3)?;
        within(section, "clip", self.clip, 1e-6, 1e9)?;
        within(section, "weight_decay", self.weight_decay, 0.0, 10.0)
    }
}

fn within<T: PartialOrd + Display>(section: &str, key: &str, value: Option<T>, least: T, most: T) -> Result<()> {
    value.map_or(Ok(()), |value| require_within(&format!("{section}.{key}"), value, least, most))
}

impl From<Network> for NetworkSettings {
    fn from(Network { units, head_units, dropout, schedule }: Network) -> Self {
        Self { units: Some(units), head_units: Some(head_units), dropout: Some(dropout), ..schedule.into() }
    }
}

impl From<Schedule> for NetworkSettings {
    fn from(schedule: Schedule) -> Self {
        Self {
            epochs: Some(schedule.epochs),
            batch: Some(schedule.batch),
            learning_rate: Some(schedule.learning_rate),
            anneal: Some(schedule.anneal),
            clip: Some(schedule.clip),
            weight_decay: Some(schedule.weight_decay),
            patience: Some(schedule.patience),
            ..Self::default()
        }
    }
}
