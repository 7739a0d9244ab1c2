//! The terms of one regression.

use itertools::Itertools;

use crate::effect::question::{Regressors, TreatmentProduct, Window};
use crate::history::{Clock, Feature, Group};
use crate::learn::Penalty;
use crate::linalg::Matrix;
use crate::plan::Intervention;
use crate::stats::{Design, design, put};

/// Where an input's bumps are, and how far each reaches, in standard deviations.
const KNOTS: [f32; 4] = [-1.5, -0.5, 0.5, 1.5];
const BUMP_REACH: f32 = 1.75;
/// With more inputs than these, their bumps and their pairs are left to the networks.
const MOST_WITH_BUMPS: usize = 30;
const MOST_IN_PAIRS: usize = 10;

/// In order: 1, some of the step's treatments, blocks of further columns, the regressors, their products with
/// treatments, their bumps, and their products in pairs.
#[derive(Clone)]
pub struct ModelTerms<'a> {
    window: &'a Window<'a>,
    pub regressors: &'a Regressors,
    pub treatments: Vec<usize>,
    blocks: Vec<(&'a Matrix, Group)>,
    products: Vec<&'a TreatmentProduct>,
    /// The regressors that get bumps.
    bumps: &'a [usize],
    /// The regressors that are multiplied.
    pairs: Vec<[usize; 2]>,
    /// Regressors that are written as 0.
    hidden: Vec<usize>,
}

impl<'a> ModelTerms<'a> {
    /// For a model that may read the step's `treatments`.
    pub fn new(window: &'a Window, regressors: &'a Regressors, treatments: Vec<usize>) -> Self {
        let is_known =
            |product: &&TreatmentProduct| product.treatments.iter().all(|treatment| treatments.contains(treatment));
        let products = regressors.products.iter().filter(is_known).collect();
        Self { window, regressors, treatments, blocks: vec![], products, bumps: &[], pairs: vec![], hidden: vec![] }
    }

    /// Adds columns that have a row for each slot.
    pub fn with(mut self, block: Option<&'a Matrix>, group: Group) -> Self {
        self.blocks.extend(block.map(|block| (block, group)));
        self
    }

    /// The same, unless the terms are given.
    pub fn with_if_learned(self, block: Option<&'a Matrix>) -> Self {
        let is_learned = self.regressors.is_learned();
        self.with(block.filter(|_| is_learned), Group::Extra)
    }

    /// Drops the interactions of a learned model. Given terms stay.
    pub fn additive(mut self) -> Self {
        self.products.retain(|_| !self.regressors.is_learned());
        self
    }

    /// Lets a learned model bend freely in each input and in each pair of them, if they are few.
    pub fn flexible(self) -> Self {
        let curved = &self.regressors.curved[..];
        let up_to = |most: usize| if curved.len() <= most { curved } else { &[] };
        let pairs = up_to(MOST_IN_PAIRS).iter().copied().array_combinations().collect();
        Self { bumps: up_to(MOST_WITH_BUMPS), pairs, ..self }
    }

    /// Keeps the row's number from a learned model.
    pub fn without_row_number(self) -> Self {
        let tells_it =
            |feature: &Feature| matches!(feature, Feature::Time(Clock::Step(_) | Clock::LogStep | Clock::LinearStep));
        Self { hidden: self.regressors.features.iter().positions(tells_it).collect(), ..self }
    }

    fn leading(&self) -> usize {
        1 + self.treatments.len() + self.blocks.iter().map(|(block, _)| block.columns()).sum::<usize>()
    }

    /// The number of leading terms that describe the present.
    pub fn present(&self) -> usize {
        self.leading() + self.regressors.present
    }

    /// One for each term.
    pub fn penalties(&self) -> Vec<Penalty> {
        let mut penalties = vec![Penalty::Barely; 1 + self.treatments.len()];
        penalties.extend(self.blocks.iter().flat_map(|&(block, group)| vec![Penalty::from(group); block.columns()]));
        penalties.extend(&self.regressors.penalties);
        let derived = [
            (self.products.len(), Group::Interactions),
            (KNOTS.len() * self.bumps.len(), Group::Bumps),
            (self.pairs.len(), Group::Pairs),
        ];
        penalties.extend(derived.into_iter().flat_map(|(count, group)| vec![Penalty::from(group); count]));
        penalties
    }

    /// Writes a slot's terms under an intervention, from its row of the regressors.
    #[inline]
    pub fn fill(&self, slot: usize, regressors: &[f32], intervention: &Intervention, out: &mut [f32]) {
        let natural = self.window.treatments(slot);
        let given = |&treatment: &usize| intervention.value(treatment, natural[treatment]);
        out[0] = 1.0;
        out[1..].iter_mut().zip(&self.treatments).for_each(|(out, treatment)| *out = given(treatment));
        let (mut at, plain) = (1 + self.treatments.len(), &regressors[..self.regressors.penalties.len()]);
        for part in self.blocks.iter().map(|(block, _)| block.row(slot)).chain([plain]) {
            out[at..at + part.len()].copy_from_slice(part);
            at += part.len();
        }
        self.hidden.iter().for_each(|column| out[at - plain.len() + column] = 0.0);
        for (out, product) in out[at..].iter_mut().zip(&self.products) {
            *out = product.treatments.iter().map(given).product::<f32>()
                * product.column.map_or(1.0, |column| regressors[column]);
        }
        let (bumps, pairs) = out[at + self.products.len()..].split_at_mut(KNOTS.len() * self.bumps.len());
        for (out, &column) in bumps.as_chunks_mut().0.iter_mut().zip(self.bumps) {
            *out = KNOTS.map(|knot| bump((regressors[column] - knot) / BUMP_REACH));
        }
        for (out, &[first, second]) in pairs.iter_mut().zip(&self.pairs) {
            *out = levelled(regressors[first]) * levelled(regressors[second]);
        }
    }

    /// Writes the terms of one slot after another, as they were observed.
    pub fn writer(&self) -> impl FnMut(usize, &mut [f32]) + Clone + Sync {
        let (mut write, mut regressors) = (self.regressors.writer(self.window), vec![0.0; self.regressors.columns()]);
        let natural = Intervention::natural(self.window.data.treatments.columns());
        move |slot, out| {
            write(slot, &mut regressors);
            self.fill(slot, &regressors, &natural, out);
        }
    }

    /// Those of some slots.
    pub fn design(&self, slots: &'a [u32]) -> impl Design<f32> {
        let mut write = self.writer();
        design(slots.len(), self.penalties().len(), move |at, out| write(slots[at] as usize, out))
    }

    /// The same as an exact regression takes them: in double precision, and without the leading 1.
    pub fn exact_design(&self, slots: &'a [u32]) -> impl Design {
        let (mut write, mut narrow) = (self.writer(), vec![0.0; self.penalties().len()]);
        design(slots.len(), narrow.len() - 1, move |at, out| {
            write(slots[at] as usize, &mut narrow);
            put(out, narrow[1..].iter().copied());
        })
    }

    /// The places of the terms that an intervention can change: the treatments, and the products.
    pub fn changing(&self) -> Vec<usize> {
        let first_product = self.leading() + self.regressors.penalties.len();
        (1..=self.treatments.len()).chain(first_product..first_product + self.products.len()).collect()
    }

    /// Writes what an intervention adds to each of those, from a slot's `observed` terms, which have every treatment.
    #[inline]
    pub fn fill_changes(&self, slot: usize, observed: &[f32], intervention: &Intervention, out: &mut [f32]) {
        let natural = &observed[1..];
        let regressors = self.regressors.given.as_ref().map_or(&observed[self.leading()..], |given| given.row(slot));
        let change = |treatments: &[usize]| {
            let planned: f32 = treatments.iter().map(|&at| intervention.value(at, natural[at])).product();
            planned - treatments.iter().map(|&at| natural[at]).product::<f32>()
        };
        out.iter_mut().zip(&self.treatments).for_each(|(out, &treatment)| *out = change(&[treatment]));
        for (out, product) in out[self.treatments.len()..].iter_mut().zip(&self.products) {
            *out = change(&product.treatments) * product.column.map_or(1.0, |column| regressors[column]);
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
