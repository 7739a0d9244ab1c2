//! A design whose rows are in the order of their folds, made a tile at a time.
//!
//! Each fold's cross products are kept apart, so the fit without a fold is a subtraction and a small solve.

use std::ops::Range;
use std::sync::OnceLock;

use itertools::Itertools;
use rayon::prelude::*;

use crate::linalg::{Block, Gram, Matrix, Onto, View, ViewMut, add_transposed_product, dots, multiply, stride_for};
use crate::stats::Design;

/// Rows summed in single precision before the sum moves to double precision.
const TILE_ROWS: usize = 1024;
/// A fold's sums are split into at most this many parts, whatever the number of threads.
const PARTS_PER_FOLD: usize = 2;

/// Writes the targets of a row.
pub type WriteTargets<'a> = &'a (dyn Fn(usize, &mut [f32]) + Sync);

/// The weight of a row.
type Weight<'a> = &'a (dyn Fn(usize) -> f32 + Sync);

pub struct FoldTable<'a> {
    design: Box<dyn Design<f32> + 'a>,
    /// Fold `k` has the rows `starts[k]..starts[k + 1]`.
    starts: Vec<usize>,
    tiles: Vec<Tile>,
}

/// Some neighbouring rows of one fold.
pub struct Tile {
    pub fold: usize,
    pub rows: Range<usize>,
    kept: Option<OnceLock<Block>>,
}

impl<'a> FoldTable<'a> {
    /// `fold` gives each row's fold, in ascending order.
    pub fn new(design: impl Design<f32> + 'a, folds: usize, fold: impl Fn(usize) -> usize) -> Self {
        let mut starts = vec![0; folds + 1];
        (0..design.rows()).for_each(|row| starts[fold(row) + 1..].iter_mut().for_each(|start| *start += 1));
        let tile = |(fold, first): (usize, usize)| Tile {
            fold,
            rows: first..starts[fold + 1].min(first + TILE_ROWS),
            kept: None,
        };
        let firsts = |fold: usize| (starts[fold]..starts[fold + 1]).step_by(TILE_ROWS).map(move |first| (fold, first));
        Self { tiles: (0..folds).flat_map(firsts).map(tile).collect(), design: Box::new(design), starts }
    }

    /// Keeps tiles for the next pass until they hold this many bytes. The rest are made again each time.
    pub fn keeping(mut self, bytes: usize) -> Self {
        let rows = bytes / (size_of::<f32>() * stride_for(self.width()));
        self.tiles.iter_mut().for_each(|tile| tile.kept = (tile.rows.end <= rows).then(OnceLock::new));
        self
    }

    pub fn rows(&self) -> usize {
        self.design.rows()
    }

    pub fn width(&self) -> usize {
        self.design.columns()
    }

    pub fn folds(&self) -> usize {
        self.starts.len() - 1
    }

    pub fn rows_of(&self, fold: usize) -> Range<usize> {
        self.starts[fold]..self.starts[fold + 1]
    }

    /// Some terms of some rows.
    pub fn gather(&self, rows: &[usize], terms: Range<usize>) -> Matrix {
        let (mut write, mut made) = (self.design.writer(), vec![0.0; self.width()]);
        let mut gathered = Vec::with_capacity(rows.len() * terms.len());
        for &row in rows {
            let tile = &self.tiles[self.tiles.partition_point(|tile| tile.rows.end <= row)];
            let kept = tile.kept.as_ref().and_then(OnceLock::get).map(|block| block.row(row - tile.rows.start));
            if kept.is_none() {
                write(row, &mut made);
            }
            gathered.extend(&kept.unwrap_or(&made)[terms.clone()]);
        }
        Matrix::from_values(rows.len(), terms.len(), gathered)
    }

    fn terms<'b>(&'b self, tile: &'b Tile, scratch: &'b mut Block) -> View<'b> {
        let fill = |block: &mut Block| {
            let mut write = self.design.writer();
            tile.rows.clone().enumerate().for_each(|(at, row)| write(row, block.row_mut(at)));
        };
        let Some(kept) = &tile.kept else {
            scratch.resize(tile.rows.len(), self.width());
            fill(scratch);
            return scratch.view(0..tile.rows.len());
        };
        let make = || {
            let mut block = Block::zeros(tile.rows.len(), self.width());
            fill(&mut block);
            block
        };
        kept.get_or_init(make).view(0..tile.rows.len())
    }

    /// The rows that `make` gives for each tile of some folds, one after another. It gets the tile and its terms.
    pub fn map(&self, folds: Range<usize>, columns: usize, make: &(dyn Fn(&Tile, View) -> Matrix + Sync)) -> Matrix {
        let mut result = Matrix::filled(self.starts[folds.end] - self.starts[folds.start], columns, 0.0);
        let (mut rest, tiles) = (result.values_mut(), self.tiles.iter().filter(|tile| folds.contains(&tile.fold)));
        let parts =
            tiles.filter_map(|tile| Some((tile, rest.split_off_mut(..tile.rows.len() * columns)?))).collect_vec();
        parts.into_par_iter().for_each_init(Block::default, |scratch, (tile, out)| {
            out.copy_from_slice(make(tile, self.terms(tile, scratch)).values());
        });
        result
    }

    /// Each row times its own fold's coefficients, which have a row per target. One set serves every fold.
    pub fn predict(&self, coefficients: &[Matrix<f64>]) -> Matrix {
        let linear = coefficients.iter().map(Coefficients::new).collect_vec();
        self.map(0..self.folds(), coefficients[0].rows(), &|tile, terms| linear[tile.fold % linear.len()].times(terms))
    }

    /// XᵀWX, which is empty without weights, and XᵀY, in one pass. The order of additions is fixed.
    pub fn sums(&self, weight: Option<Weight>, columns: usize, targets: WriteTargets) -> [FoldSums; 2] {
        let size = if weight.is_some() { self.width() } else { 0 };
        let sum_part = |tiles: &[Tile]| {
            let [mut scratch, mut right, mut product] = <[Block; 3]>::default();
            let mut gram = Gram::new(size);
            let mut cross = Matrix::filled(self.width(), columns, 0.0);
            for tile in tiles {
                let terms = self.terms(tile, &mut scratch);
                if let Some(weight) = weight {
                    gram.add_rows(
                        (0..terms.rows).map(|row| terms.row(row)),
                        &tile.rows.clone().map(weight).collect_vec(),
                    );
                }
                if columns > 0 {
                    right.resize(terms.rows, columns);
                    tile.rows.clone().enumerate().for_each(|(at, row)| targets(row, right.row_mut(at)));
                    product.resize_zeroed(columns, self.width());
                    add_transposed_product(product.view_mut(0..columns), right.view(0..terms.rows), terms);
                }
                for (column, term) in (0..columns).cartesian_product(0..self.width()) {
                    cross[(term, column)] += f64::from(product.row(column)[term]);
                }
            }
            (tiles[0].fold, [gram.finish(), cross])
        };
        let folds = self.tiles.chunk_by(|a, b| a.fold == b.fold);
        let parts = folds.flat_map(|tiles| tiles.chunks(tiles.len().div_ceil(PARTS_PER_FOLD))).collect_vec();
        let parts: Vec<_> = parts.into_par_iter().map(sum_part).collect();
        [(0, size, size), (1, self.width(), columns)].map(|(kind, rows, columns)| {
            let mut all = Matrix::filled(rows, columns, 0.0);
            parts.iter().for_each(|(_, sums)| all.add(&sums[kind], 1.0));
            let mut without = vec![all.clone(); self.folds()];
            parts.iter().for_each(|(fold, sums)| without[*fold].add(&sums[kind], -1.0));
            FoldSums { all, without }
        })
    }

    /// XᵀY alone.
    pub fn cross(&self, columns: usize, targets: WriteTargets) -> FoldSums {
        let [_, cross] = self.sums(None, columns, targets);
        cross
    }

    /// XᵀWX alone.
    pub fn grams(&self, weight: Weight) -> FoldSums {
        let [grams, _] = self.sums(Some(weight), 0, &|_, _| {});
        grams
    }
}

/// A sum over rows.
pub struct FoldSums {
    pub all: Matrix<f64>,
    /// For each fold, over the rows of the others.
    pub without: Vec<Matrix<f64>>,
}

/// Linear predictors, laid out for quick products.
pub struct Coefficients {
    values: Block,
    terms: usize,
    targets: usize,
}

impl Coefficients {
    /// With this few targets, inner products waste less than a product of matrices does.
    const FEW: usize = 4;

    /// `by_target` has a row per target.
    pub fn new(by_target: &Matrix<f64>) -> Self {
        let (targets, terms) = (by_target.rows(), by_target.columns());
        let is_few = targets <= Self::FEW;
        let mut values = if is_few { Block::zeros(targets, terms) } else { Block::zeros(terms, targets) };
        for (target, term) in (0..targets).cartesian_product(0..terms) {
            let (row, column) = if is_few { (target, term) } else { (term, target) };
            values.row_mut(row)[column] = by_target[(target, term)] as f32;
        }
        Self { values, terms, targets }
    }

    /// A row for each row of terms, and a column for each target.
    pub fn times(&self, terms: View) -> Matrix {
        if self.targets <= Self::FEW {
            let mut result = Matrix::filled(terms.rows, self.targets, 0.0);
            let out =
                ViewMut { values: result.values_mut(), rows: terms.rows, columns: self.targets, stride: self.targets };
            dots(out, Onto::Zero, &[(terms, self.values.view(0..self.targets))]);
            return result;
        }
        let mut product = Block::zeros(terms.rows, self.targets);
        multiply(product.view_mut(0..terms.rows), Onto::Zero, terms, self.values.view(0..self.terms));
        let rows = (0..terms.rows).map(|row| product.row(row)).collect_vec();
        Matrix::from_values(terms.rows, self.targets, rows.concat())
    }
}
