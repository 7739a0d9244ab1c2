//! An encoded panel with its patients sorted into those to learn from and those to stop by.

use std::ops::Range;

use rayon::prelude::*;

use super::{Encoded, Split};
use crate::linalg::Matrix;
use crate::nn::{SHARD, Schedule, Span, Training, Workload};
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

    pub fn workload(&self) -> Workload {
        Workload { sequences: self.training.len(), rows: self.data.spans(&self.training).map(|span| span.length).sum() }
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

    pub fn spans<'a>(&'a self, units: &'a [u32]) -> impl Iterator<Item = Span> + 'a {
        units.iter().map(|&unit| self.units.rows(unit as usize).into())
    }

    /// A matrix with a row for each of the panel's, computed in parallel. `fill` gets a few units and their rows of it.
    pub fn by_row<S: Default>(&self, columns: usize, fill: impl Fn(&mut S, Range<usize>, &mut [f32]) + Sync) -> Matrix {
        let mut result = Matrix::filled(self.rows(), columns, 0.0);
        let (mut rest, mut shards) = (result.values_mut(), Vec::new());
        for first in (0..self.units.count()).step_by(SHARD) {
            let units = first..self.units.count().min(first + SHARD);
            let (own, later) = rest.split_at_mut((self.units.starts[units.end] - self.units.starts[first]) * columns);
            shards.push((units, own));
            rest = later;
        }
        shards.into_par_iter().for_each_init(S::default, |scratch, (units, out)| fill(scratch, units, out));
        result
    }
}
