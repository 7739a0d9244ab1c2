//! The history before each row's treatment, as the terms of a regression.

use itertools::Itertools;
use rayon::prelude::*;

use super::learner::Shrink;
use super::window::{Slot, Window};
use crate::linalg::Matrix;
use crate::panel::{Encoded, InputKind, InputRole};
use crate::propensity::{Lag, LongLags};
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
    LongLags,
    RunningMeans,
    Squares,
    RawOutcomes,
    Substitutes,
    Extra,
    Interactions,
    Bumps,
    Pairs,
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
pub const ROW_NUMBER_COLUMNS: [usize; 3] = [0, 2, 4];

/// Some of the step's treatments, as bits, times a column.
pub type Product = (u64, Option<usize>);

/// How a model is fitted.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fitting {
    /// Cross-fitted, with terms and penalties that the data choose.
    Learned,
    /// To all patients, with the user's terms.
    Given,
    /// The same, with a model for each step.
    GivenByStep,
}

/// One column of a model: `values` by slot, times the step's treatments in `treatments`.
pub struct TermColumn {
    pub values: Vec<f64>,
    pub treatments: u64,
}

/// A row of numbers for each slot.
pub struct Features {
    pub values: Matrix,
    /// One for each leading column. The columns after them only enter products.
    pub shrink: Vec<Shrink>,
    /// The leading columns that describe the present, which are all that a network reads.
    pub recent: usize,
    pub products: Vec<Product>,
    /// The columns of the inputs that take over two values.
    pub curved: Vec<usize>,
    pub fitting: Fitting,
}

impl Features {
    /// The inputs, their last values, running means and squares, the longer `lags`, earlier treatments and time. The
    /// `planned` treatments also interact with the inputs.
    pub fn learned(encoded: &Encoded, lags: &[Lag], window: &Window, planned: u64) -> Self {
        let columns = LearnedColumns::new(encoded, lags);
        let groups = columns.groups();
        let mut values = Matrix::filled(window.slots.len(), groups.len(), 0.0);
        let mut rest = values.values_mut();
        let units = window.slots.chunk_by(|a, b| a.unit == b.unit);
        let units = units.filter_map(|slots| Some((slots, rest.split_off_mut(..slots.len() * groups.len())?)));
        units.collect_vec().into_par_iter().for_each(|(slots, out)| columns.fill_unit(slots, window.longest, out));
        Self {
            values,
            shrink: groups.into_iter().map_into().collect(),
            recent: columns.position(encoded.inputs.columns()),
            products: columns.products(planned),
            curved: columns.curved.iter().map(|&input| columns.position(input)).collect(),
            fitting: Fitting::Learned,
        }
    }

    /// Exactly these columns, rescaled, which changes no fit.
    pub fn given(mut columns: Vec<TermColumn>, slots: usize, per_step: bool) -> Self {
        columns.sort_by_key(|column| column.treatments != 0);
        let plain = columns.iter().filter(|column| column.treatments == 0).count();
        Self {
            shrink: vec![Shrink::Barely; plain],
            recent: plain,
            products: columns.iter().enumerate().skip(plain).map(|(at, own)| (own.treatments, Some(at))).collect(),
            values: standardised(slots, &columns.into_iter().map(|column| column.values).collect_vec(), plain),
            curved: vec![],
            fitting: if per_step { Fitting::GivenByStep } else { Fitting::Given },
        }
    }

    pub fn is_learned(&self) -> bool {
        self.fitting == Fitting::Learned
    }
}

/// Which inputs give which columns of the learned features.
struct LearnedColumns<'a> {
    encoded: &'a Encoded,
    /// The inputs that are numbers.
    numeric: Vec<usize>,
    /// Those of them that change over time.
    moving: Vec<usize>,
    /// Those that take over two values.
    curved: Vec<usize>,
    /// A skewed outcome enters the inputs as its logarithm, but its mean follows its own last value.
    raw: Vec<(usize, f64, f64)>,
    long: LongLags<'a>,
}

impl<'a> LearnedColumns<'a> {
    fn new(encoded: &'a Encoded, lags: &[Lag]) -> Self {
        let info = &encoded.input_info;
        let numeric = info.iter().positions(|input| input.kind == InputKind::Value).collect_vec();
        let moving = numeric.iter().copied().filter(|&input| info[input].role != InputRole::Static).collect();
        let has_range = |&input: &usize| encoded.inputs.column(input).map(f32::to_bits).unique().nth(2).is_some();
        let curved = numeric.iter().copied().filter(has_range).collect();
        Self {
            encoded,
            numeric,
            moving,
            curved,
            raw: standardised_history(encoded),
            long: LongLags::new(encoded, lags),
        }
    }

    /// The column of an input.
    fn position(&self, input: usize) -> usize {
        TIME_COLUMNS + self.encoded.treatments.columns() + input
    }

    /// Each column's group, in the order in which [`Self::fill_unit`] writes them.
    fn groups(&self) -> Vec<Group> {
        let treatments = self.encoded.treatments.columns();
        let mut groups = [vec![Group::Time; TIME_COLUMNS], vec![Group::LastTreatments; treatments]].concat();
        groups.extend(self.encoded.input_info.iter().map(|input| match (input.kind, input.role) {
            (InputKind::Value, InputRole::Outcome) => Group::LastOutcomes,
            (InputKind::Value | InputKind::Level, _) => Group::Values,
            (InputKind::Measured | InputKind::Since, _) => Group::Flags,
        }));
        groups.extend((0..3 * treatments).map(|_| Group::EarlierTreatments));
        groups.extend(self.moving.iter().flat_map(|_| [Group::Lags, Group::RunningMeans]));
        groups.extend(self.curved.iter().map(|_| Group::Squares));
        groups.extend(self.raw.iter().map(|_| Group::RawOutcomes));
        groups.extend(vec![Group::LongLags; self.long.width()]);
        groups
    }

    fn fill_unit(&self, slots: &[Slot], longest: usize, out: &mut [f32]) {
        let Self { encoded, moving, curved, raw, long, .. } = self;
        let (inputs, treatments, first) = (&encoded.inputs, encoded.treatments.columns(), slots[0].place().first);
        // Over the rows before `passed`: each input's sum, and each treatment's count and current run.
        let (mut sums, mut given, mut runs) = (vec![0.0; moving.len()], vec![0.0; treatments], vec![0.0; treatments]);
        let mut passed = first;
        let mut out = out.iter_mut();
        let mut put = |value: f32| *out.next().expect("a column for each group") = value;
        for slot in slots {
            let (row, count) = (slot.row as usize, slot.index as f32);
            for row in std::mem::replace(&mut passed, row)..row {
                sums.iter_mut().zip(moving).for_each(|(sum, &input)| *sum += inputs[(row, input)]);
                for (treatment, &on) in encoded.treatments.row(row).iter().enumerate() {
                    given[treatment] += on;
                    runs[treatment] = on * (runs[treatment] + 1.0);
                }
            }
            let time: [f32; TIME_COLUMNS] = [
                f32::from(slot.index == 0),
                f32::from(slot.offset == 0),
                count.ln_1p() - 1.5,
                (slot.offset as f32).ln_1p() - 1.0,
                2.0 * count / longest as f32 - 1.0,
            ];
            time.into_iter().for_each(&mut put);
            (0..treatments).for_each(|treatment| put(slot.was_given(treatment).into()));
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
            for &(outcome, centre, scale) in raw {
                let value = (encoded.last_outcomes[(row, outcome)] - centre) / scale;
                put(if value.is_nan() { 0.0 } else { value.clamp(-WIDEST_OUTCOME, WIDEST_OUTCOME) as f32 });
            }
            long.fill(row, row - first, &mut put);
        }
    }

    /// Each `planned` treatment times the inputs, its own last value, and a few of the other planned ones.
    fn products(&self, planned: u64) -> Vec<Product> {
        let planned = bits(planned).collect_vec();
        let is_few = planned.len() * self.numeric.len() <= MOST_INTERACTIONS;
        let modifies = |&&input: &&usize| is_few || self.encoded.input_info[input].role == InputRole::Outcome;
        let mut products = vec![];
        for (at, &treatment) in planned.iter().enumerate() {
            let inputs = self.numeric.iter().filter(modifies).map(|&input| self.position(input));
            products.extend(inputs.chain([TIME_COLUMNS + treatment]).map(|column| (1 << treatment, Some(column))));
            products.extend(planned[..at].iter().take(4).map(|other| (1 << treatment | 1 << other, None)));
        }
        products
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

/// Columns scaled to a deviation of 1. The first `centred` of them also get the mean 0.
pub fn standardised(rows: usize, columns: &[Vec<f64>], centred: usize) -> Matrix {
    let moments = |(at, values): (usize, &Vec<f64>)| {
        let spread = variance(values).sqrt();
        (if at < centred { mean(values) } else { 0.0 }, if spread > 0.0 { spread } else { 1.0 })
    };
    let moments = columns.iter().enumerate().map(moments).collect_vec();
    Matrix::from_fn(rows, columns.len(), |row, at| ((columns[at][row] - moments[at].0) / moments[at].1) as f32)
}

/// The positions of the set bits.
pub fn bits(set: u64) -> impl Iterator<Item = usize> {
    (0..64).filter(move |bit| set >> bit & 1 == 1)
}
