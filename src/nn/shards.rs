//! Filling a matrix in parallel, a few sequences at a time.

use std::ops::Range;

use rayon::prelude::*;

use crate::error::Result;
use crate::linalg::Matrix;
use crate::progress::Progress;

/// Some consecutive sequences, and their rows of a matrix.
pub struct Shard<'a, T = f32> {
    pub sequences: Range<usize>,
    pub rows: Range<usize>,
    columns: usize,
    values: &'a mut [T],
}

impl<T> Shard<'_, T> {
    /// A row, by its number in the whole matrix.
    #[inline]
    pub fn row(&mut self, row: usize) -> &mut [T] {
        &mut self.values[(row - self.rows.start) * self.columns..][..self.columns]
    }
}

/// A matrix whose rows `starts[i]..starts[i + 1]` are those of sequence i. Shards begin at the sequences `firsts`, the
/// first of which is 0. `fill` gets its thread's working memory and a shard of zeros.
pub fn fill_shards<T: Copy + Default + Send, S: Default>(
    starts: &[usize],
    firsts: impl Iterator<Item = usize>,
    columns: usize,
    progress: &dyn Progress,
    fill: impl Fn(&mut S, &mut Shard<T>) + Sync,
) -> Result<Matrix<T>> {
    let bounds: Vec<usize> = firsts.chain([starts.len() - 1]).collect();
    let mut matrix = Matrix::filled(starts[starts.len() - 1], columns, T::default());
    let mut rest = matrix.values_mut();
    let shard = |ends: &[usize]| {
        let rows = starts[ends[0]]..starts[ends[1]];
        Some(Shard { sequences: ends[0]..ends[1], values: rest.split_off_mut(..rows.len() * columns)?, rows, columns })
    };
    let shards: Vec<_> = bounds.windows(2).filter_map(shard).collect();
    shards.into_par_iter().try_for_each_init(S::default, |scratch, mut shard| {
        fill(scratch, &mut shard);
        progress.check()
    })?;
    Ok(matrix)
}
