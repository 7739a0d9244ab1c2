//! The history before each row's treatment, as the terms of a regression.

use itertools::Itertools;
use rayon::prelude::*;

use super::learner::Shrink;
use super::terms::TermColumn;
use super::window::{Slot, Window};
use crate::matrix::Matrix;
use crate::panel::{Encoded, InputKind, InputRole};
use crate::stats::{mean, variance};

/// Kinds of terms. Those of a kind are shrunk together.
#[derive(Clone, Copy)]
pub enum Group {
    Time,
    LastTreatments,
    LastOutcomes,
    Values,
    Flags,
    EarlierTreatments,
    Lags,
    RunningMeans,
    Squares,
    RawOutcomes,
    Substitutes,
    Extra,
    Interactions,
}

impl From<Group> for Shrink {
    fn from(group: Group) -> Self {
        Self::With(group as u8)
    }
}

/// Above this many products of treatments and inputs, only past outcomes interact with treatment.
const MOST_INTERACTIONS: usize = 40;
/// Squares stop growing here, so that one wild value cannot decide a prediction.
const WIDEST_SQUARE: f32 = 16.0;
const WIDEST_OUTCOME: f64 = 20.0;
const TIME_COLUMNS: usize = 5;
/// The time columns that tell a row's number within its unit.
const ROW_NUMBER_COLUMNS: [usize; 3] = [0, 2, 4];

/// Some of the step's treatments, as bits, times a column.
type Product = (u64, Option<usize>);

/// A row of numbers for each slot.
pub struct Features {
    values: Matrix,
    /// One for each leading column. The columns after them only enter products.
    shrink: Vec<Shrink>,
    /// The leading columns that describe the present, which are all that a network reads.
    recent: usize,
    products: Vec<Product>,
    /// For given terms, whether each step has a model of its own. None if the model is learned.
    pub per_step: Option<bool>,
}

impl Features {
    /// The inputs, their last values, running means and squares, earlier treatments and time. The `planned`
    /// treatments also interact with the inputs.
    pub fn learned(encoded: &Encoded, window: &Window, planned: u64) -> Self {
        let (inputs, info, treatments) = (&encoded.inputs, &encoded.input_info, encoded.treatments.columns());
        let values = info.iter().positions(|input| input.kind == InputKind::Value).collect_vec();
        let moving = values.iter().copied().filter(|&input| info[input].role != InputRole::Static).collect_vec();
        let has_range = |&input: &usize| inputs.column(input).map(f32::to_bits).unique().nth(2).is_some();
        let curved = values.iter().copied().filter(has_range).collect_vec();

        let mut groups = [vec![Group::Time; TIME_COLUMNS], vec![Group::LastTreatments; treatments]].concat();
        let first_input = groups.len();
        groups.extend(info.iter().map(|input| match (input.kind, input.role) {
            (InputKind::Value, InputRole::Outcome) => Group::LastOutcomes,
            (InputKind::Value | InputKind::Level, _) => Group::Values,
            (InputKind::Measured | InputKind::Since, _) => Group::Flags,
        }));
        let recent = groups.len();
        groups.extend((0..3 * treatments).map(|_| Group::EarlierTreatments));
        groups.extend(moving.iter().flat_map(|_| [Group::Lags, Group::RunningMeans]));
        groups.extend(curved.iter().map(|_| Group::Squares));
        // A skewed outcome enters the inputs as its logarithm, but its mean follows its own last value.
        let raw = standardised_history(encoded);
        groups.extend(raw.iter().map(|_| Group::RawOutcomes));

        let fill_unit = |(slots, out): (&[Slot], &mut [f32])| {
            let first = slots[0].place().first;
            let (mut sums, mut given, mut runs) =
                (vec![0.0; moving.len()], vec![0.0; treatments], vec![0.0; treatments]);
            let mut passed = first;
            for (slot, out) in slots.iter().zip(out.chunks_exact_mut(groups.len())) {
                let (row, count) = (slot.row as usize, slot.index as f32);
                for row in std::mem::replace(&mut passed, row)..row {
                    sums.iter_mut().zip(&moving).for_each(|(sum, &input)| *sum += inputs[(row, input)]);
                    for (treatment, &on) in encoded.treatments.row(row).iter().enumerate() {
                        given[treatment] += on;
                        runs[treatment] = on * (runs[treatment] + 1.0);
                    }
                }
                let mut out = out.iter_mut();
                let mut put = |value: f32| *out.next().expect("a column for each group") = value;
                let (is_first, is_origin) = (f32::from(slot.index == 0), f32::from(slot.offset == 0));
                let share = 2.0 * count / window.longest as f32 - 1.0;
                [is_first, is_origin, count.ln_1p() - 1.5, (slot.offset as f32).ln_1p() - 1.0, share]
                    .into_iter()
                    .for_each(&mut put);
                (0..treatments).for_each(|treatment| put((slot.before >> treatment & 1) as f32));
                inputs.row(row).iter().for_each(|&value| put(value));
                for treatment in 0..treatments {
                    put(if slot.index >= 2 { encoded.treatments[(row - 2, treatment)] } else { 0.0 });
                    put(2.0 * given[treatment] / (count + 1.0));
                    put(f32::ln_1p(runs[treatment]));
                }
                for (&input, sum) in moving.iter().zip(&sums) {
                    put(inputs[(row.max(first + 1) - 1, input)]);
                    put((sum + inputs[(row, input)]) / (count + 1.0));
                }
                curved.iter().for_each(|&input| put(0.5 * (inputs[(row, input)].powi(2).min(WIDEST_SQUARE) - 1.0)));
                for &(outcome, centre, scale) in &raw {
                    let value = (encoded.last_outcomes[(row, outcome)] - centre) / scale;
                    put(if value.is_nan() { 0.0 } else { value.clamp(-WIDEST_OUTCOME, WIDEST_OUTCOME) as f32 });
                }
            }
        };
        let mut matrix = Matrix::filled(window.slots.len(), groups.len(), 0.0);
        let mut rest = matrix.values_mut();
        let units = window.slots.chunk_by(|a, b| a.unit == b.unit);
        let units = units.filter_map(|slots| Some((slots, rest.split_off_mut(..slots.len() * groups.len())?)));
        units.collect_vec().into_par_iter().for_each(fill_unit);

        let planned = bits(planned).collect_vec();
        let is_few = planned.len() * values.len() <= MOST_INTERACTIONS;
        let modifiers = values.iter().filter(|&&input| is_few || info[input].role == InputRole::Outcome);
        let mut products: Vec<Product> = vec![];
        for (at, &treatment) in planned.iter().enumerate() {
            let columns = modifiers.clone().map(|input| first_input + input).chain([TIME_COLUMNS + treatment]);
            products.extend(columns.map(|column| (1 << treatment, Some(column))));
            products.extend(planned[..at].iter().take(4).map(|other| (1 << treatment | 1 << other, None)));
        }
        Self { values: matrix, shrink: groups.into_iter().map_into().collect(), recent, products, per_step: None }
    }

    /// Exactly these columns, rescaled, which changes no fit.
    pub fn given(mut columns: Vec<TermColumn>, slots: usize, per_step: bool) -> Self {
        columns.sort_by_key(|column| column.treatments != 0);
        let plain = columns.iter().filter(|column| column.treatments == 0).count();
        let products = columns.iter().enumerate().skip(plain).map(|(at, own)| (own.treatments, Some(at))).collect();
        let values = standardised(slots, columns.len(), |column| (&columns[column].values, column < plain));
        Self { values, shrink: vec![Shrink::Barely; plain], recent: plain, products, per_step: Some(per_step) }
    }
}

/// The continuous outcomes whose past is an input, each with its mean and deviation.
fn standardised_history(encoded: &Encoded) -> Vec<(usize, f64, f64)> {
    let moments = |outcome: usize| {
        let known = encoded.last_outcomes.column(outcome).filter(|value| !value.is_nan()).collect_vec();
        (outcome, mean(&known), variance(&known).sqrt())
    };
    let outcomes = encoded.outcome_is_binary.iter().positions(|&is_binary| encoded.outcome_history && !is_binary);
    outcomes.map(moments).filter(|moments| moments.2 > 0.0).collect()
}

/// Columns scaled to a deviation of 1, each centred if asked.
pub fn standardised<'a>(rows: usize, columns: usize, column: impl Fn(usize) -> (&'a Vec<f64>, bool)) -> Matrix {
    let scaled = |at: usize| {
        let ((values, centred), spread) = (column(at), variance(column(at).0).sqrt());
        (values, if centred { mean(values) } else { 0.0 }, if spread > 0.0 { spread } else { 1.0 })
    };
    let scaled = (0..columns).map(scaled).collect_vec();
    Matrix::from_fn(rows, columns, |row, at| ((scaled[at].0[row] - scaled[at].1) / scaled[at].2) as f32)
}

/// The positions of the set bits.
pub fn bits(set: u64) -> impl Iterator<Item = usize> {
    (0..64).filter(move |bit| set >> bit & 1 == 1)
}

/// The terms of one regression: 1, some of the step's treatments, blocks of further columns, and the features.
#[derive(Clone)]
pub struct Layout<'a> {
    pub features: &'a Features,
    treatments: Vec<usize>,
    blocks: Vec<(&'a Matrix, Group)>,
    products: Vec<Product>,
    /// Features that are written as 0.
    hidden: &'static [usize],
}

impl<'a> Layout<'a> {
    /// A model that may read the step's `treatments`.
    pub fn new(features: &'a Features, treatments: u64) -> Self {
        let products = features.products.iter().filter(|product| product.0 & !treatments == 0).copied().collect();
        Self { features, treatments: bits(treatments).collect(), blocks: vec![], products, hidden: &[] }
    }

    /// Adds columns that have a row for each slot.
    pub fn with(mut self, block: Option<&'a Matrix>, group: Group) -> Self {
        self.blocks.extend(block.map(|block| (block, group)));
        self
    }

    /// Drops the interactions of a learned model. Given terms stay.
    pub fn additive(mut self) -> Self {
        self.products.retain(|_| self.features.per_step.is_some());
        self
    }

    /// Keeps the row's number from a learned model.
    pub fn without_row_number(self) -> Self {
        Self { hidden: if self.features.per_step.is_none() { &ROW_NUMBER_COLUMNS } else { &[] }, ..self }
    }

    /// The step's treatments that it reads, as bits.
    pub fn reads(&self) -> u64 {
        self.treatments.iter().map(|treatment| 1 << treatment).sum()
    }

    fn leading(&self) -> usize {
        1 + self.treatments.len() + self.blocks.iter().map(|(block, _)| block.columns()).sum::<usize>()
    }

    pub fn width(&self) -> usize {
        self.leading() + self.features.shrink.len() + self.products.len()
    }

    pub fn network_width(&self) -> usize {
        self.leading() + self.features.recent
    }

    pub fn shrink(&self) -> Vec<Shrink> {
        let mut shrink = vec![Shrink::Barely; 1 + self.treatments.len()];
        shrink.extend(self.blocks.iter().flat_map(|&(block, group)| vec![Shrink::from(group); block.columns()]));
        shrink.extend(&self.features.shrink);
        shrink.resize(self.width(), Group::Interactions.into());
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
    }
}
