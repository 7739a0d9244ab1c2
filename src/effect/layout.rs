//! The terms of one regression.

use itertools::Itertools;

use super::features::{Features, Group, Product, ROW_NUMBER_COLUMNS, bits};
use super::learner::Shrink;
use crate::linalg::Matrix;

/// Where an input's bumps are, and how far each reaches, in standard deviations.
const KNOTS: [f32; 4] = [-1.5, -0.5, 0.5, 1.5];
const BUMP_REACH: f32 = 1.75;
/// With more inputs than these, their bumps and their pairs are left to the networks.
const MOST_WITH_BUMPS: usize = 30;
const MOST_IN_PAIRS: usize = 10;

/// In order: 1, some of the step's treatments, blocks of further columns, the features, their products with
/// treatments, their bumps, and their products in pairs.
#[derive(Clone)]
pub struct Layout<'a> {
    pub features: &'a Features,
    treatments: Vec<usize>,
    blocks: Vec<(&'a Matrix, Group)>,
    products: Vec<Product>,
    /// The features that get bumps.
    bumps: &'a [usize],
    /// The features that are multiplied.
    pairs: Vec<[usize; 2]>,
    /// Features that are written as 0.
    hidden: &'static [usize],
}

impl<'a> Layout<'a> {
    /// A model that may read the step's `treatments`.
    pub fn new(features: &'a Features, treatments: u64) -> Self {
        let products = features.products.iter().filter(|product| product.0 & !treatments == 0).copied().collect();
        Self {
            features,
            treatments: bits(treatments).collect(),
            blocks: vec![],
            products,
            bumps: &[],
            pairs: vec![],
            hidden: &[],
        }
    }

    /// Adds columns that have a row for each slot.
    pub fn with(mut self, block: Option<&'a Matrix>, group: Group) -> Self {
        self.blocks.extend(block.map(|block| (block, group)));
        self
    }

    /// Drops the interactions of a learned model. Given terms stay.
    pub fn additive(mut self) -> Self {
        self.products.retain(|_| !self.features.is_learned());
        self
    }

    /// Lets a learned model bend freely in each input and in each pair of them, if they are few.
    pub fn flexible(self) -> Self {
        let curved = &self.features.curved[..];
        let up_to = |most: usize| if curved.len() <= most { curved } else { &[] };
        Self {
            bumps: up_to(MOST_WITH_BUMPS),
            pairs: up_to(MOST_IN_PAIRS).iter().copied().array_combinations().collect(),
            ..self
        }
    }

    /// Keeps the row's number from a learned model.
    pub fn without_row_number(self) -> Self {
        Self { hidden: if self.features.is_learned() { &ROW_NUMBER_COLUMNS } else { &[] }, ..self }
    }

    /// The step's treatments that it reads, as bits.
    pub fn reads(&self) -> u64 {
        self.treatments.iter().map(|treatment| 1 << treatment).sum()
    }

    fn leading(&self) -> usize {
        1 + self.treatments.len() + self.blocks.iter().map(|(block, _)| block.columns()).sum::<usize>()
    }

    pub fn width(&self) -> usize {
        self.leading()
            + self.features.shrink.len()
            + self.products.len()
            + KNOTS.len() * self.bumps.len()
            + self.pairs.len()
    }

    pub fn network_width(&self) -> usize {
        self.leading() + self.features.recent
    }

    pub fn shrink(&self) -> Vec<Shrink> {
        let mut shrink = vec![Shrink::Barely; 1 + self.treatments.len()];
        shrink.extend(self.blocks.iter().flat_map(|&(block, group)| vec![Shrink::from(group); block.columns()]));
        shrink.extend(&self.features.shrink);
        shrink.extend(self.products.iter().map(|_| Shrink::from(Group::Interactions)));
        shrink.resize(self.width() - self.pairs.len(), Group::Bumps.into());
        shrink.resize(self.width(), Group::Pairs.into());
        shrink
    }

    /// Writes the first [`width`](Self::width) entries of `out`, as if the slot's treatments were `given`.
    #[inline]
    pub fn fill(&self, slot: usize, given: u64, out: &mut [f32]) {
        out[0] = 1.0;
        let mut at = 1;
        for treatment in &self.treatments {
            out[at] = (given >> treatment & 1) as f32;
            at += 1;
        }
        let features = self.features.values.row(slot);
        for part in
            self.blocks.iter().map(|(block, _)| block.row(slot)).chain([&features[..self.features.shrink.len()]])
        {
            out[at..at + part.len()].copy_from_slice(part);
            at += part.len();
        }
        self.hidden.iter().for_each(|column| out[at - self.features.shrink.len() + column] = 0.0);
        for (out, &(treatments, column)) in out[at..].iter_mut().zip(&self.products) {
            *out = f32::from(given & treatments == treatments) * column.map_or(1.0, |column| features[column]);
        }
        let (bumps, pairs) = out[at + self.products.len()..].split_at_mut(KNOTS.len() * self.bumps.len());
        for (out, &column) in bumps.as_chunks_mut().0.iter_mut().zip(self.bumps) {
            *out = KNOTS.map(|knot| bump((features[column] - knot) / BUMP_REACH));
        }
        for (out, &[first, second]) in pairs.iter_mut().zip(&self.pairs) {
            *out = levelled(features[first]) * levelled(features[second]);
        }
    }
}

/// A smooth hill that is 1 at 0, and 0 from ±1 on.
#[inline]
fn bump(x: f32) -> f32 {
    (1.0 - x * x).max(0.0).powi(2)
}

/// About `x` near 0, and never past ±2, so that one wild row cannot decide a prediction.
#[inline]
fn levelled(x: f32) -> f32 {
    x / (1.0 + 0.25 * x * x).sqrt()
}
