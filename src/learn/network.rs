//! A small network as a learner.

use std::ops::Range;

use itertools::Itertools;

use super::learner::{Learner, Predictor, TrainingSet};
use crate::error::Result;
use crate::linalg::{Matrix, View};
use crate::nn::{Perceptron, PerceptronTargets, Schedule, Training};
use crate::progress::Quiet;
use crate::seed;
use crate::stats::{Family, sample};

const MOST_ROWS: usize = 40_000;
/// The most rows that it visits over all its epochs. With more rows it needs fewer epochs.
const MOST_VISITS: usize = 400_000;
/// Rows, or rows of the rarer class, below which it has nothing to add.
const FEWEST_ROWS: f64 = 150.0;

/// One hidden layer beside a linear path.
#[derive(Debug, Clone)]
pub struct SmallNetwork {
    pub name: &'static str,
    /// The terms that it reads.
    pub terms: Range<usize>,
    pub units: usize,
    /// The most passes over the rows, and the most without a gain.
    pub epochs: usize,
    pub patience: usize,
    /// A pass has about this many updates, in batches of up to `largest_batch` rows.
    pub updates: usize,
    pub largest_batch: usize,
}

impl SmallNetwork {
    pub fn on(terms: Range<usize>) -> Self {
        Self { name: "network", terms, units: 32, epochs: 20, patience: 3, updates: 40, largest_batch: 256 }
    }
}

impl Learner for SmallNetwork {
    fn name(&self) -> &'static str {
        self.name
    }

    fn suits(&self, set: &TrainingSet) -> bool {
        let (rows, ones) = (set.targets.rows() as f64, set.targets.column(0).map(f64::from).sum::<f64>());
        FEWEST_ROWS <= if set.family == Family::Logistic { ones.min(rows - ones) } else { rows / 3.0 }
    }

    fn fit(&self, set: &TrainingSet, fold: usize, offsets: &Matrix) -> Result<Predictor> {
        let table = set.table;
        let (held_out, next_fold) = (table.rows_of(fold), table.rows_of((fold + 1) % table.folds()));
        let stops = |row: &usize| set.stopping.map_or(next_fold.contains(row), |stops| stops[*row]);
        let (stopping, training): (Vec<_>, Vec<_>) =
            (0..table.rows()).filter(|row| !held_out.contains(row)).partition(stops);
        let (training, stopping) = (sample(training, MOST_ROWS), sample(stopping, MOST_ROWS / 3));

        // Training visits its rows at random in every epoch, so they are written once.
        let used = [&training[..], &stopping].concat();
        let inputs = table.gather(&used, self.terms.clone());
        let [values, offsets] = [set.targets, offsets]
            .map(|all| Matrix::from_fn(used.len(), all.columns(), |at, target| all[(used[at], target)]));

        let schedule = Schedule {
            epochs: self.epochs.min(MOST_VISITS / training.len().max(1)),
            batch: (training.len() / self.updates).clamp(32, self.largest_batch),
            learning_rate: 0.01,
            anneal: true,
            clip: 5.0,
            weight_decay: 0.01,
            patience: self.patience,
        };
        let places = (0..used.len() as u32).collect_vec();
        let (items, validation) = places.split_at(training.len());
        let seed = seed::derive(set.seed, &format!("{} {fold}", self.name()));
        let training =
            Training { network: "small network", items, validation, schedule, seed, progress: &Quiet(set.progress) };
        let targets =
            PerceptronTargets { values: &values, logistic: set.family == Family::Logistic, offsets: &offsets };
        let (network, read) = (Perceptron::fit(&inputs, targets, self.units, training)?, self.terms.clone());
        Ok(Box::new(move |terms: View| {
            network.predict(terms.rows, &|row, out| out.copy_from_slice(&terms.row(row)[read.clone()]))
        }))
    }
}
