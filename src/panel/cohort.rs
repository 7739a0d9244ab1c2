//! An encoded panel with its patients sorted into those to learn from and those to stop by.

use super::{Encoded, Split};
use crate::error::Result;
use crate::linalg::Matrix;
use crate::nn::{SHARD, Schedule, Shard, Training, Workload, fill_shards};
use crate::progress::Progress;

/// What every stage of a fit works on.
pub struct Cohort<'a> {
    pub data: &'a Encoded,
    pub training: Vec<u32>,
    pub validation: Vec<u32>,
    pub progress: &'a dyn Progress,
}

impl<'a> Cohort<'a> {
    pub fn new(data: &'a Encoded, progress: &'a dyn Progress) -> Self {
        Self { data, training: data.units_in(Split::Train), validation: data.units_in(Split::Validation), progress }
    }

    pub fn training_rows(&self) -> impl Iterator<Item = usize> + Clone + '_ {
        self.data.rows_of(&self.training)
    }

    /// The mean of some value of a row, over the training rows.
    pub fn mean(&self, value: impl Fn(usize) -> f64) -> f64 {
        self.training_rows().map(value).sum::<f64>() / self.workload().rows as f64
    }

    pub fn workload(&self) -> Workload {
        Workload { sequences: self.training.len(), rows: self.training_rows().count() }
    }

    /// A run of the training loop over these units.
    pub fn training<'b>(&'b self, network: &'b str, schedule: Schedule, seed: u64) -> Training<'b> {
        Training {
            network,
            items: &self.training,
            validation: &self.validation,
            schedule,
            seed,
            progress: self.progress,
        }
    }
}

impl Encoded {
    pub fn rows_of<'a>(&'a self, units: &'a [u32]) -> impl Iterator<Item = usize> + Clone + 'a {
        units.iter().flat_map(|&unit| self.units.rows(unit as usize))
    }

    /// A matrix with a row for each of the panel's, computed in parallel, a few units at a time.
    pub fn by_row<S: Default>(
        &self,
        columns: usize,
        progress: &dyn Progress,
        fill: impl Fn(&mut S, &mut Shard) + Sync,
    ) -> Result<Matrix> {
        fill_shards(&self.units.starts, (0..self.units.count()).step_by(SHARD), columns, progress, fill)
    }
}
