//! The history before each row's treatment, as the terms of a regression.

use itertools::Itertools;
use rayon::prelude::*;

use super::learner::Shrink;
use super::window::Window;
use crate::history::{Clock, History, Lag, Source, Statistic, long_lags};
use crate::linalg::Matrix;
use crate::panel::{Encoded, InputKind, InputRole};
use crate::stats::{mean, variance};

pub use crate::history::Group;

impl From<Group> for Shrink {
    fn from(group: Group) -> Self {
        Self::With(group as u8)
    }
}

/// Above this many products of treatments and inputs, only past outcomes interact with treatment.
const MOST_INTERACTIONS: usize = 40;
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
        let columns = LearnedColumns::new(encoded);
        let mut origins = vec![0; encoded.units.count()];
        window.slots.iter().for_each(|slot| origins[slot.unit as usize] = slot.index - slot.offset);
        let raw = Matrix::from_fn(encoded.rows(), columns.raw.len(), |row, at| {
            let (outcome, centre, scale) = columns.raw[at];
            let value = (encoded.last_outcomes[(row, outcome)] - centre) / scale;
            if value.is_nan() { 0.0 } else { value.clamp(-WIDEST_OUTCOME, WIDEST_OUTCOME) as f32 }
        });
        let history = History::new(encoded).with_origins(&origins).with(Source::LastOutcome, Some(&raw));
        let time = [Clock::Step(0), Clock::Origin, Clock::LogStep, Clock::LogSinceOrigin, Clock::LinearStep];
        let mut features =
            crate::history::Features::of_time(time).then(history.now(&[Source::LastTreatment, Source::Input]));
        for statistic in [Statistic::Lag(2), Statistic::Share, Statistic::Run] {
            features = features.and(statistic, Source::Treatment, history.columns(Source::Treatment));
        }
        let features = features
            .and(Statistic::Last, Source::Input, columns.moving.clone())
            .and(Statistic::Mean, Source::Input, columns.moving.clone())
            .and(Statistic::Square, Source::Input, columns.curved.clone())
            .then(history.now(&[Source::LastOutcome]));
        let mut groups = features.iter().map(|feature| feature.group(encoded)).collect_vec();
        let features = features.then(long_lags(history, lags));
        groups.resize(features.len(), Group::LongLags);
        let mut values = Matrix::filled(window.slots.len(), groups.len(), 0.0);
        let rows = values.values_mut().par_chunks_mut(groups.len()).zip(&window.slots);
        rows.for_each_init(|| history.reader(&features), |reader, (out, slot)| reader.write(slot.row as usize, out));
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
}

impl<'a> LearnedColumns<'a> {
    fn new(encoded: &'a Encoded) -> Self {
        let info = &encoded.input_info;
        let numeric = info.iter().positions(|input| input.kind == InputKind::Value).collect_vec();
        let moving = numeric.iter().copied().filter(|&input| info[input].role != InputRole::Static).collect();
        let has_range = |&input: &usize| encoded.inputs.column(input).map(f32::to_bits).unique().nth(2).is_some();
        let curved = numeric.iter().copied().filter(has_range).collect();
        Self { encoded, numeric, moving, curved, raw: standardised_history(encoded) }
    }

    /// The column of an input.
    fn position(&self, input: usize) -> usize {
        TIME_COLUMNS + self.encoded.treatments.columns() + input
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
