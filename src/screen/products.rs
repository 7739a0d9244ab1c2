//! Inner products of long columns, which may start anywhere: a delayed column is a shifted view, never a copy.

use std::ops::Range;

use pulp::Simd;

use crate::linalg::simd::{Lanes, dispatch, vectors};
use crate::linalg::{Gram, Matrix};

/// Columns that a scan reads side by side.
const SIDE: usize = 8;
/// Positions summed in single precision before the sum is added in double. Their columns stay in cache.
const CHUNK: usize = 2048;

fn chunks(positions: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    positions.clone().step_by(CHUNK).map(move |start| start..positions.end.min(start + CHUNK))
}

/// XᵀWX over some positions.
pub fn gram(columns: &[&[f32]], weights: &[f32], positions: Range<usize>) -> Matrix<f64> {
    let mut gram = Gram::new(columns.len());
    for chunk in chunks(positions) {
        gram.add_columns(columns.iter().map(|column| &column[chunk.start..]), &weights[chunk.clone()]);
    }
    gram.finish()
}

/// The inner product of `vector`, whose length is whole vectors, with each column.
pub fn scan(vector: &[f32], columns: &[&[f32]]) -> Vec<f64> {
    let mut totals = vec![0.0; columns.len()];
    for chunk in chunks(0..vector.len()) {
        for (columns, totals) in columns.chunks(SIDE).zip(totals.chunks_mut(SIDE)) {
            let right: [_; SIDE] = std::array::from_fn(|index| &columns[index.min(columns.len() - 1)][chunk.clone()]);
            let sums = dispatch!(inner_products(&vector[chunk.clone()], right));
            totals.iter_mut().zip(sums).for_each(|(total, sum)| *total += f64::from(sum));
        }
    }
    totals
}

/// `left` times each of `right`, with the sums in registers.
#[inline(always)]
pub fn inner_products<S: Simd, const N: usize>(simd: S, left: &[f32], right: [&[f32]; N]) -> [f32; N] {
    let (left, mut rights) = (vectors::<S>(left), [&[][..]; N]);
    for column in 0..N {
        rights[column] = &vectors::<S>(right[column])[..left.len()];
    }
    let (mut sums, mut totals) = ([Lanes::splat(simd, 0.0); N], [0.0; N]);
    for (index, &left) in left.iter().enumerate() {
        for column in 0..N {
            sums[column] = Lanes(simd, left).mul_add(Lanes(simd, rights[column][index]), sums[column]);
        }
    }
    for column in 0..N {
        totals[column] = sums[column].sum();
    }
    totals
}

/// The product at each position, as far as the shorter goes.
pub fn times(a: &[f32], b: &[f32]) -> Vec<f32> {
    a.iter().zip(b).map(|(a, b)| a * b).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn products_match_plain_sums_at_any_offset() {
        let values: Vec<f32> = (0..5200).map(|index| (index as f32 * 0.37).sin()).collect();
        let weights: Vec<f32> = (0..5200).map(|index| (index % 3) as f32).collect();
        let columns: Vec<&[f32]> = (0..11).map(|shift| &values[7 * shift..]).collect();
        let (products, scanned) = (gram(&columns, &weights, 13..4999), scan(&weights[..4992], &columns));
        for i in 0..columns.len() {
            let plain: f64 = (0..4992).map(|at| f64::from(weights[at] * columns[i][at])).sum();
            assert!((scanned[i] - plain).abs() < 1e-3);
            for j in 0..columns.len() {
                let plain: f64 = (13..4999).map(|at| f64::from(weights[at] * columns[i][at] * columns[j][at])).sum();
                assert!((products[(i, j)] - plain).abs() < 1e-2, "{i}, {j}");
            }
        }
    }
}
