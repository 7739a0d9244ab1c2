//! Inner products of long columns, which may start anywhere: a delayed column is a shifted view, never a copy.

use std::ops::Range;

use pulp::Simd;

use crate::linalg::simd::{Lanes, dispatch, vectors};
use crate::linalg::{Gram, Matrix};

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
    const SIDE: usize = 8;
    let mut totals = vec![0.0; columns.len()];
    for chunk in chunks(0..vector.len()) {
        let left = [&vector[chunk.clone()]];
        for (columns, totals) in columns.chunks(SIDE).zip(totals.chunks_mut(SIDE)) {
            let right: [_; SIDE] = std::array::from_fn(|index| &columns[index.min(columns.len() - 1)][chunk.clone()]);
            let [sums] = dispatch!(tile(left, right));
            totals.iter_mut().zip(sums).for_each(|(total, sum)| *total += f64::from(sum));
        }
    }
    totals
}

/// Every left column times every right one, with the sums in registers.
#[inline(always)]
fn tile<S: Simd, const L: usize, const R: usize>(simd: S, left: [&[f32]; L], right: [&[f32]; R]) -> [[f32; R]; L] {
    let length = vectors::<S>(left[0]).len();
    let (mut lefts, mut rights) = ([&[][..]; L], [&[][..]; R]);
    for i in 0..L {
        lefts[i] = &vectors::<S>(left[i])[..length];
    }
    for j in 0..R {
        rights[j] = &vectors::<S>(right[j])[..length];
    }
    let mut sums = [[Lanes::splat(simd, 0.0); R]; L];
    for index in 0..length {
        for j in 0..R {
            let right = Lanes(simd, rights[j][index]);
            for i in 0..L {
                sums[i][j] = Lanes(simd, lefts[i][index]).mul_add(right, sums[i][j]);
            }
        }
    }
    let mut totals = [[0.0; R]; L];
    for i in 0..L {
        for j in 0..R {
            totals[i][j] = sums[i][j].sum();
        }
    }
    totals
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
