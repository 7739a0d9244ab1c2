//! The models' inputs, with those of statics held once for each unit.

use std::ops::Index;

use crate::linalg::Matrix;

/// A table with a row for each of the panel's: the covariates' inputs, the statics', then the outcomes'.
#[derive(Debug, Clone)]
pub struct Inputs {
    /// The covariates' and the outcomes'.
    pub(super) varying: Matrix,
    /// A row for each unit, and another wherever a static becomes known late.
    pub(super) statics: Matrix,
    /// For each of the panel's rows, its row of `statics`.
    pub(super) static_rows: Vec<u32>,
    pub(super) first_static: usize,
}

impl Inputs {
    pub fn columns(&self) -> usize {
        self.varying.columns() + self.statics.columns()
    }

    pub fn column(&self, input: usize) -> impl ExactSizeIterator<Item = f32> + Clone + '_ {
        (0..self.varying.rows()).map(move |row| self[(row, input)])
    }

    /// The table that holds an input, that table's row for each of the panel's if they differ, and its column there.
    #[inline]
    pub fn locate(&self, input: usize) -> (&Matrix, Option<&[u32]>, usize) {
        match input.checked_sub(self.first_static) {
            None => (&self.varying, None, input),
            Some(column) if column < self.statics.columns() => (&self.statics, Some(&self.static_rows), column),
            Some(_) => (&self.varying, None, input - self.statics.columns()),
        }
    }
}

impl Index<(usize, usize)> for Inputs {
    type Output = f32;

    #[inline]
    fn index(&self, (row, input): (usize, usize)) -> &f32 {
        let (table, rows, column) = self.locate(input);
        &table[(rows.map_or(row, |rows| rows[row] as usize), column)]
    }
}
