//! What a learner is, and cross-fitting.

use std::ops::Range;

use rayon::prelude::*;

use super::table::FoldTable;
use crate::error::Result;
use crate::linalg::{Matrix, View};
use crate::progress::Progress;
use crate::stats::Family;

/// Rows to learn from.
#[derive(Clone, Copy)]
pub struct TrainingSet<'a> {
    /// Terms of order 1 in size.
    pub table: &'a FoldTable<'a>,
    /// Logistic targets lie in 0 to 1. Linear ones should be of order 1 in size.
    pub family: Family,
    /// A row for each of the table's, and a column for each target.
    pub targets: &'a Matrix,
    /// The rows that may decide when training stops. With none, those of the fold after the one that is left out.
    pub stopping: Option<&'a [bool]>,
    pub seed: u64,
    /// Asked only whether to cancel.
    pub progress: &'a dyn Progress,
}

/// A way to learn what another model has left.
pub trait Learner: Sync {
    /// For reports, and for its seed.
    fn name(&self) -> &'static str;

    /// Whether there is enough in the set to be worth a try.
    fn suits(&self, set: &TrainingSet) -> bool;

    /// Learns from every fold but `fold` what to add to `offsets`, which are like the targets, on the scale of the link.
    fn fit(&self, set: &TrainingSet, fold: usize, offsets: &Matrix) -> Result<Predictor>;
}

/// What a learner has learned: what to add, for each row of terms and each target.
pub type Predictor = Box<dyn Fn(View) -> Matrix + Send + Sync>;

/// A learner's fit without one fold.
pub struct FoldFit {
    pub predictor: Predictor,
    /// For the rows of that fold, the offsets that it started from,
    pub offsets: Matrix,
    /// and what it adds to them.
    pub additions: Matrix,
}

/// Fits a learner without each of `folds`. `offsets(fold)` must come from a model that did not see that fold either.
pub fn cross_fit(
    learner: &dyn Learner,
    set: &TrainingSet,
    folds: Range<usize>,
    offsets: &(dyn Fn(usize) -> Matrix + Sync),
) -> Result<Vec<FoldFit>> {
    let fit = |fold: usize| {
        let (offsets, rows, targets) = (offsets(fold), set.table.rows_of(fold), set.targets.columns());
        let predictor = learner.fit(set, fold, &offsets)?;
        Ok(FoldFit {
            offsets: Matrix::from_fn(rows.len(), targets, |row, target| offsets[(rows.start + row, target)]),
            additions: set.table.map(fold..fold + 1, targets, &|_, terms| predictor(terms)),
            predictor,
        })
    };
    folds.into_par_iter().map(fit).collect()
}
