//! XᵀWX, summed a tile of rows at a time.

use faer::linalg::matmul::triangular::{self, BlockStructure};
use faer::traits::RealField;
use faer::traits::math_utils::{one, sqrt, zero};
use faer::{Accum, MatMut, MatRef, Par};

use super::matrix::Matrix;

/// A running sum of cross products. Each tile is multiplied in the precision `T`, and added in double precision.
pub struct Gram<T> {
    /// Only its upper triangle is filled.
    sum: Matrix<f64>,
    product: Vec<T>,
    scaled: Vec<T>,
}

impl<T: RealField + Copy + Into<f64> + 'static> Gram<T> {
    pub fn new(columns: usize) -> Self {
        let product = vec![zero(); columns * columns];
        Self { sum: Matrix::filled(columns, columns, 0.0), product, scaled: Vec::new() }
    }

    /// Adds a tile that is stored row by row. Weights must not be negative.
    pub fn add_rows<'a>(&mut self, rows: impl Iterator<Item = &'a [T]>, weights: &[T]) {
        self.scaled.clear();
        for (row, weight) in rows.zip(weights).filter(|(_, weight)| **weight != zero()) {
            let root = sqrt(weight);
            self.scaled.extend(row.iter().map(|&value| value * root));
        }
        let columns = self.sum.rows();
        let tile = MatRef::from_row_major_slice(&self.scaled, self.scaled.len() / columns.max(1), columns);
        add_square(&mut self.sum, &mut self.product, tile);
    }

    /// Adds a tile that is stored column by column. Each column starts at the tile's first row.
    pub fn add_columns<'a>(&mut self, columns: impl Iterator<Item = &'a [T]>, weights: &[T]) {
        let roots: Vec<T> = weights.iter().map(sqrt).collect();
        self.scaled.clear();
        for column in columns {
            self.scaled.extend(column.iter().zip(&roots).map(|(&value, &root)| value * root));
        }
        let tile = MatRef::from_column_major_slice(&self.scaled, weights.len(), self.sum.rows());
        add_square(&mut self.sum, &mut self.product, tile);
    }

    /// The sum so far.
    pub fn finish(self) -> Matrix<f64> {
        Matrix::from_fn(self.sum.rows(), self.sum.rows(), |i, j| self.sum[(i.min(j), i.max(j))])
    }
}

/// Adds `tileᵀ · tile` to the upper triangle of `sum`.
fn add_square<T: RealField + Copy + Into<f64>>(sum: &mut Matrix<f64>, product: &mut [T], tile: MatRef<T>) {
    let (size, whole) = (sum.rows(), BlockStructure::Rectangular);
    let out = MatMut::from_column_major_slice_mut(product, size, size);
    let lower = BlockStructure::TriangularLower;
    triangular::matmul(out, lower, Accum::Replace, tile.transpose(), whole, tile, whole, one::<T>(), Par::Seq);
    for i in 0..size {
        let upper = &product[i * size..][i..size];
        sum.row_mut(i)[i..].iter_mut().zip(upper).for_each(|(sum, &value)| *sum += value.into());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_layouts_match_plain_sums() {
        let x = Matrix::from_fn(700, 19, |row, column| ((row * 19 + column) as f32 * 0.37).sin());
        let weights: Vec<f32> = (0..700).map(|row| (row % 3) as f32).collect();
        let columns: Vec<Vec<f32>> = (0..19).map(|column| x.column(column).collect()).collect();
        let (mut by_row, mut by_column) = (Gram::new(19), Gram::new(19));
        for tile in [0..300, 300..301, 301..700] {
            by_row.add_rows(tile.clone().map(|row| x.row(row)), &weights[tile.clone()]);
            by_column.add_columns(columns.iter().map(|column| &column[tile.start..]), &weights[tile.clone()]);
        }
        for gram in [by_row.finish(), by_column.finish()] {
            for (i, j) in itertools::iproduct!(0..19, 0..19) {
                let plain: f64 = (0..700).map(|row| f64::from(weights[row] * x[(row, i)] * x[(row, j)])).sum();
                assert!((gram[(i, j)] - plain).abs() < 1e-3, "{i}, {j}");
            }
        }
    }
}
