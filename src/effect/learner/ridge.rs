//! Ridge regressions that leave out one fold at a time, from one pass over the rows.
//!
//! Each fold's cross products are kept apart, so the fit without a fold is a subtraction and a small solve.

use std::ops::Range;

use rayon::prelude::*;

use crate::linalg::{Block, Cholesky, Matrix, Onto, add_transposed_product, dot, multiply};

/// Rows summed in single precision before the sum moves to double precision.
const ROWS_PER_TASK: usize = 4096;
const ROWS_IN_CACHE: usize = 48;
/// Added to the diagonal, relative to it: above the rounding error of the cross products.
const JITTER: f64 = 1e-5;

/// Writes a row's terms.
pub type Fill<'a> = &'a (dyn Fn(usize, &mut [f32]) + Sync);

/// Terms that share a penalty. Column 0 must be the intercept, and has none.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Shrink {
    /// Only enough to keep the coefficient finite.
    Barely,
    /// With the other terms of this group, by as much as the data suggest.
    With(u8),
}

/// A design matrix whose rows are in the order of their folds.
pub struct FoldTable {
    values: Block,
    width: usize,
    /// Fold `k` has the rows `starts[k]..starts[k + 1]`.
    starts: Vec<usize>,
}

impl FoldTable {
    /// `folds` gives each row's fold, in ascending order.
    pub fn new(folds: &[u8], fold_count: usize, width: usize, fill: Fill) -> Self {
        let starts = (0..=fold_count).map(|fold| folds.partition_point(|&own| usize::from(own) < fold)).collect();
        Self { values: filled(folds.len(), width, fill), width, starts }
    }

    pub fn rows(&self) -> usize {
        self.starts[self.folds()]
    }

    pub fn folds(&self) -> usize {
        self.starts.len() - 1
    }

    pub fn width(&self) -> usize {
        self.width
    }

    pub fn rows_of(&self, fold: usize) -> Range<usize> {
        self.starts[fold]..self.starts[fold + 1]
    }

    #[inline]
    pub fn row(&self, row: usize) -> &[f32] {
        self.values.row(row)
    }

    /// XᵀY, where `fill` writes a row of Y.
    pub fn cross(&self, columns: usize, fill: Fill) -> FoldSums {
        let sum = |rows: Range<usize>| {
            let (mut sum, mut right) = (Block::default(), Block::default());
            sum.resize(self.width, columns);
            right.resize(ROWS_IN_CACHE, columns);
            for tile in spans(rows, ROWS_IN_CACHE) {
                tile.clone().enumerate().for_each(|(at, row)| fill(row, right.row_mut(at)));
                let right = right.view(0..tile.len());
                add_transposed_product(sum.view_mut(0..self.width), self.values.view(tile), right);
            }
            sum
        };
        let fold_total = |fold| {
            let tasks: Vec<_> = spans(self.rows_of(fold), ROWS_PER_TASK).collect();
            let mut total = Matrix::filled(self.width, columns, 0.0);
            for part in tasks.into_par_iter().map(sum).collect::<Vec<_>>() {
                for term in 0..self.width {
                    total.row_mut(term).iter_mut().zip(part.row(term)).for_each(|(sum, &x)| *sum += f64::from(x));
                }
            }
            total
        };
        FoldSums::new((0..self.folds()).into_par_iter().map(fold_total).collect())
    }

    /// XᵀWX.
    pub fn grams(&self, weight: &(dyn Fn(usize) -> f32 + Sync)) -> FoldSums {
        self.cross(self.width, &|row, out| {
            let weight = weight(row);
            out.iter_mut().zip(self.row(row)).for_each(|(out, term)| *out = weight * term);
        })
    }

    /// Each row times its own fold's coefficients, which have a row per target. One set serves every fold.
    pub fn predict(&self, coefficients: &[Matrix<f64>]) -> Matrix {
        let targets = coefficients[0].rows();
        let mut result = Matrix::filled(self.rows(), targets, 0.0);
        let mut rest = result.values_mut();
        for fold in 0..self.folds() {
            let own = &coefficients[fold % coefficients.len()];
            let right = filled(self.width, targets, &|term, out| {
                out.iter_mut().zip(own.column(term)).for_each(|(out, value)| *out = value as f32);
            });
            let rows = self.rows_of(fold);
            let part;
            (part, rest) = rest.split_at_mut(rows.len() * targets);
            let tiles = part.par_chunks_mut(ROWS_IN_CACHE * targets).enumerate().with_min_len(32);
            tiles.for_each_init(Block::default, |product, (tile, out)| {
                let (first, count) = (rows.start + tile * ROWS_IN_CACHE, out.len() / targets);
                product.resize(count, targets);
                let left = self.values.view(first..first + count);
                multiply(product.view_mut(0..count), Onto::Zero, left, right.view(0..self.width));
                if targets == 1 {
                    out.iter_mut().enumerate().for_each(|(at, out)| *out = product.row(at)[0]);
                } else {
                    out.chunks_exact_mut(targets)
                        .enumerate()
                        .for_each(|(at, out)| out.copy_from_slice(product.row(at)));
                }
            });
        }
        result
    }
}

fn filled(rows: usize, columns: usize, fill: Fill) -> Block {
    let mut block = Block::default();
    block.resize(rows, columns);
    let view = block.view_mut(0..rows);
    let lines = view.values.par_chunks_mut(view.stride).enumerate().with_min_len(1024);
    lines.for_each(|(row, line)| fill(row, &mut line[..columns]));
    block
}

fn spans(rows: Range<usize>, length: usize) -> impl Iterator<Item = Range<usize>> {
    rows.clone().step_by(length).map(move |start| start..rows.end.min(start + length))
}

/// A sum over rows.
pub struct FoldSums {
    pub all: Matrix<f64>,
    /// For each fold, over the rows of the others.
    without: Vec<Matrix<f64>>,
}

impl FoldSums {
    fn new(mut folds: Vec<Matrix<f64>>) -> Self {
        let mut all = Matrix::filled(folds[0].rows(), folds[0].columns(), 0.0);
        for fold in &folds {
            all.values_mut().iter_mut().zip(fold.values()).for_each(|(sum, value)| *sum += value);
        }
        for fold in &mut folds {
            fold.values_mut().iter_mut().zip(all.values()).for_each(|(value, sum)| *value = sum - *value);
        }
        Self { all, without: folds }
    }
}

/// The noise in the targets, against which the coefficients' sizes are judged.
#[derive(Debug, Clone, Copy)]
pub enum Noise {
    /// Variance 1 after weighting, as in a logistic regression.
    Unit,
    /// To be estimated, from the sum of all squared targets.
    FromSquares(f64),
}

/// A penalty for each term.
#[derive(Debug, Clone)]
pub struct Ridge<'a> {
    shrink: &'a [Shrink],
    penalties: Vec<f64>,
}

impl<'a> Ridge<'a> {
    /// A prior standard deviation of about 3 for a term of order 1.
    const LEAST: f64 = 0.1;
    const FIRST: f64 = 5.0;

    pub fn new(shrink: &'a [Shrink]) -> Self {
        let first = |shrink: &Shrink| if *shrink == Shrink::Barely { Self::LEAST } else { Self::FIRST };
        let mut penalties: Vec<f64> = shrink.iter().map(first).collect();
        penalties[0] = 0.0;
        Self { shrink, penalties }
    }

    /// Half the penalised sum of squared coefficients.
    pub fn cost(&self, coefficients: &[f64]) -> f64 {
        self.penalties.iter().zip(coefficients).map(|(penalty, value)| 0.5 * penalty * value * value).sum()
    }

    /// Widens the jitter until it covers the rounding error.
    fn factor(&self, gram: &Matrix<f64>) -> Cholesky {
        let attempt = |power: i32| {
            let jitter = |term: usize| if term == 0 && power == 0 { 0.0 } else { JITTER * 10_f64.powi(power) };
            Cholesky::with_ridge(gram, |term| self.penalties[term] + jitter(term) * (gram[(term, term)] + 1.0))
        };
        (0..12)
            .map(attempt)
            .find(|factor| factor.rank() == gram.rows())
            .expect("the terms are finite, so a large enough diagonal dominates")
    }

    /// The coefficients, a row per target.
    pub fn solve(&self, gram: &Matrix<f64>, cross: &Matrix<f64>) -> Matrix<f64> {
        self.factor(gram).solve_each(cross)
    }

    /// For each fold, the coefficients from the other folds.
    pub fn solve_without_each(&self, grams: &FoldSums, crosses: &FoldSums) -> Vec<Matrix<f64>> {
        grams.without.iter().zip(&crosses.without).map(|(gram, cross)| self.solve(gram, cross)).collect()
    }

    /// Moves each group's penalty towards its marginal-likelihood optimum (MacKay's fixed point): groups that
    /// explain nothing are shrunk away, and cost next to no precision.
    pub fn tune(&mut self, gram: &Matrix<f64>, cross: &Matrix<f64>, noise: Noise) {
        let factor = self.factor(gram);
        let (fit, inverse, targets) = (factor.solve_each(cross), factor.inverse_diagonal(), cross.columns() as f64);
        let freedom = |term: usize| (1.0 - self.penalties[term] * inverse[term]).max(0.0);
        let (terms, rows) = (0..self.shrink.len(), gram[(0, 0)]);
        let variance = match noise {
            Noise::Unit => 1.0,
            Noise::FromSquares(squares) => {
                let explained = |target: usize| {
                    let own = fit.row(target);
                    let part = |term: usize| own[term] * (2.0 * cross[(term, target)] - dot(gram.row(term), own));
                    terms.clone().map(part).sum::<f64>()
                };
                let residual = (squares - (0..fit.rows()).map(explained).sum::<f64>()).max(JITTER * squares);
                residual / targets / (rows - terms.clone().map(freedom).sum::<f64>()).max(1.0)
            }
        };
        let mut groups = [(0.0, 0.0); 256];
        for (term, shrink) in self.shrink.iter().enumerate() {
            if let Shrink::With(group) = *shrink {
                let size = fit.column(term).map(|value| value * value).sum::<f64>() / targets;
                groups[usize::from(group)].0 += freedom(term);
                groups[usize::from(group)].1 += size;
            }
        }
        for (penalty, shrink) in self.penalties.iter_mut().zip(self.shrink) {
            if let Shrink::With(group) = *shrink {
                let (freedom, size) = groups[usize::from(group)];
                *penalty = (variance * freedom / size.max(1e-30)).clamp(Self::LEAST, 100.0 * (rows + 10.0));
            }
        }
    }
}
