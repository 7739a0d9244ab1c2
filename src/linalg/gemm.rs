//! Products of small matrices.
//!
//! General libraries repack their operands and choose a summation order by shape. Here the operands are already
//! aligned and in cache, and each entry is summed in one fixed order, so a row's result never depends on which other
//! rows are in the batch.

use pulp::Simd;

use super::block::{View, ViewMut};
use super::simd::{dispatch, padded, vectors, vectors_mut};

/// What a product is added to.
#[derive(Clone, Copy)]
pub enum Onto<'a> {
    Zero,
    /// The destination's present contents.
    Itself,
    /// The same padded row, for every row.
    Row(&'a [f32]),
}

/// `out = onto + left · right`.
pub fn multiply(out: ViewMut, onto: Onto, left: View, right: View) {
    dispatch!(product(Product::<false> { out, onto, left, right }));
}

/// `out += leftᵀ · right`.
pub fn add_transposed_product(out: ViewMut, left: View, right: View) {
    dispatch!(product(Product::<true> { out, onto: Onto::Itself, left, right }));
}

struct Product<'a, const TRANSPOSED: bool> {
    out: ViewMut<'a>,
    onto: Onto<'a>,
    left: View<'a>,
    right: View<'a>,
}

#[inline(always)]
fn product<S: Simd, const TRANSPOSED: bool>(simd: S, mut product: Product<TRANSPOSED>) {
    let width = padded(product.out.columns) / S::F32_LANES;
    let mut column = 0;
    while S::REGISTER_COUNT >= 32 && column + 4 <= width {
        product.panel::<S, 6, 4>(simd, column);
        column += 4;
    }
    while column + 2 <= width {
        product.panel::<S, 6, 2>(simd, column);
        column += 2;
    }
    if column < width {
        product.panel::<S, 8, 1>(simd, column);
    }
}

impl<const TRANSPOSED: bool> Product<'_, TRANSPOSED> {
    #[inline(always)]
    fn panel<S: Simd, const ROWS: usize, const VECTORS: usize>(&mut self, simd: S, column: usize) {
        let mut row = 0;
        while row + ROWS <= self.out.rows {
            self.tile::<S, ROWS, VECTORS>(simd, row, column);
            row += ROWS;
        }
        while row + 2 <= self.out.rows {
            self.tile::<S, 2, VECTORS>(simd, row, column);
            row += 2;
        }
        if row < self.out.rows {
            self.tile::<S, 1, VECTORS>(simd, row, column);
        }
    }

    /// One tile of the result, held in registers while it is summed.
    #[inline(always)]
    fn tile<S: Simd, const ROWS: usize, const VECTORS: usize>(&mut self, simd: S, row: usize, column: usize) {
        let (left, depth) = (self.left, self.right.rows);
        let (right, right_stride) = (vectors::<S>(self.right.values), self.right.stride / S::F32_LANES);
        let (out, out_stride) = (vectors_mut::<S>(self.out.values), self.out.stride / S::F32_LANES);
        let mut sums = [[simd.splat_f32s(0.0); VECTORS]; ROWS];
        let mut lines: [&[f32]; ROWS] = [&[]; ROWS];
        for i in 0..ROWS {
            match self.onto {
                Onto::Zero => {}
                Onto::Itself => sums[i].copy_from_slice(&out[(row + i) * out_stride + column..][..VECTORS]),
                Onto::Row(bias) => sums[i].copy_from_slice(&vectors::<S>(bias)[column..][..VECTORS]),
            }
            if !TRANSPOSED {
                lines[i] = &left.values[(row + i) * left.stride..][..depth];
            }
        }
        for k in 0..depth {
            let factors = &right[k * right_stride + column..][..VECTORS];
            let line = if TRANSPOSED { &left.values[k * left.stride + row..][..ROWS] } else { &[] };
            for i in 0..ROWS {
                let value = simd.splat_f32s(if TRANSPOSED { line[i] } else { lines[i][k] });
                for j in 0..VECTORS {
                    sums[i][j] = simd.mul_add_e_f32s(value, factors[j], sums[i][j]);
                }
            }
        }
        for i in 0..ROWS {
            out[(row + i) * out_stride + column..][..VECTORS].copy_from_slice(&sums[i]);
        }
    }
}

/// `out[row][j] = onto + Σ left.row(row) · right.row(j)` over the pairs: a product with few columns, for which padding each
/// row of the result to a whole vector would waste most of the work. Rows of `out` need no padding.
pub fn dots(out: ViewMut, onto: Onto, pairs: &[(View, View)]) {
    #[inline(always)]
    fn kernel<S: Simd>(simd: S, out: ViewMut, onto: Onto, pairs: &[(View, View)]) {
        const ROWS: usize = 4;
        for first in (0..out.rows).step_by(ROWS) {
            for column in 0..out.columns {
                let mut sums = [simd.splat_f32s(0.0); ROWS];
                for (left, right) in pairs {
                    let factors = vectors::<S>(&right.values[column * right.stride..][..padded(right.columns)]);
                    let mut lines = [factors; ROWS];
                    for (i, line) in lines.iter_mut().enumerate() {
                        *line =
                            &vectors::<S>(&left.values[(first + i).min(out.rows - 1) * left.stride..])[..factors.len()];
                    }
                    for (k, &factor) in factors.iter().enumerate() {
                        for i in 0..ROWS {
                            sums[i] = simd.mul_add_e_f32s(lines[i][k], factor, sums[i]);
                        }
                    }
                }
                for (row, sum) in (first..out.rows).zip(sums) {
                    let cell = &mut out.values[row * out.stride + column];
                    *cell = simd.reduce_sum_f32s(sum)
                        + match onto {
                            Onto::Zero => 0.0,
                            Onto::Itself => *cell,
                            Onto::Row(bias) => bias[column],
                        };
                }
            }
        }
    }
    dispatch!(kernel(out, onto, pairs));
}
