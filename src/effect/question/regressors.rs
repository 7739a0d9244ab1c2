//! What a model knows of each slot's past: the learned features, or the user's terms.

use itertools::Itertools;

use super::window::Window;
use crate::history::{Clock, Feature, Features, Group, History, Lag, Source, Statistic, long_lags};
use crate::learn::Penalty;
use crate::linalg::Matrix;
use crate::panel::{InputKind, InputRole};
use crate::stats::standardised;

/// Above this many products of treatments and inputs, only past outcomes interact with treatment.
const MOST_INTERACTIONS: usize = 40;
/// In standard deviations.
const WIDEST_OUTCOME: f32 = 20.0;

impl From<Group> for Penalty {
    fn from(group: Group) -> Self {
        Self::With(group as u8)
    }
}

/// Some of the step's treatments, times a column if there is one.
pub struct TreatmentProduct {
    pub treatments: Vec<usize>,
    pub column: Option<usize>,
}

/// A row of numbers for each slot.
#[derive(Default)]
pub struct Regressors {
    /// By slot, the user's terms, if there are any; then there are no features.
    pub given: Option<Matrix>,
    /// Whether each step gets a separate model.
    pub per_step: bool,
    pub features: Features,
    pub(super) last_outcomes: Matrix,
    /// One for each leading column. The columns after them only enter products.
    pub penalties: Vec<Penalty>,
    /// The leading columns that describe the present, which are all that a network reads.
    pub present: usize,
    pub products: Vec<TreatmentProduct>,
    /// The columns of the inputs that take over two values.
    pub curved: Vec<usize>,
}

impl Regressors {
    /// Time, the last treatments and the inputs; then earlier treatments, the inputs' last values, running means and
    /// squares, and the longer `lags`. The `planned` treatments also interact with the inputs.
    pub fn learned(window: &Window, lags: &[Lag], planned: &[usize]) -> Self {
        let (data, history, info) = (window.data, History::new(window.data), &window.data.input_info);
        let numeric = info.iter().positions(|input| input.kind == InputKind::Value).collect_vec();
        let moving = numeric.iter().copied().filter(|&input| info[input].role != InputRole::Static);
        let has_range = |&input: &usize| data.inputs.column(input).map(f32::to_bits).unique().nth(2).is_some();
        let curved = numeric.iter().copied().filter(has_range).collect_vec();
        // A skewed outcome enters the inputs as its logarithm, but its mean follows its own last value.
        let continuous = data.outcome_is_binary.iter().positions(|&is_binary| data.outcome_history && !is_binary);
        let mut last_outcomes = standardised(&data.last_outcomes, 0..data.rows());
        last_outcomes.values_mut().iter_mut().for_each(|value| *value = value.clamp(-WIDEST_OUTCOME, WIDEST_OUTCOME));

        let time = [Clock::Step(0), Clock::Origin, Clock::LogStep, Clock::LogSinceOrigin, Clock::LinearStep];
        let now = Features::of_time(time).then(history.now(&[Source::LastTreatment, Source::Input]));
        let (present, treatments) = (now.len(), history.columns(Source::Treatment));
        let features = now
            .and(Statistic::Lag(2), Source::Treatment, treatments.clone())
            .and(Statistic::Share, Source::Treatment, treatments.clone())
            .and(Statistic::Run, Source::Treatment, treatments)
            .and(Statistic::Last, Source::Input, moving.clone())
            .and(Statistic::Mean, Source::Input, moving)
            .and(Statistic::Square, Source::Input, curved.clone())
            .and(Statistic::Now, Source::LastOutcome, continuous);
        let mut penalties = features.iter().map(|feature| feature.group(data).into()).collect_vec();
        let features = features.then(long_lags(history, lags));
        penalties.resize(features.len(), Group::LongLags.into());
        let place = |source, column| {
            features.iter().position(|feature| *feature == Feature::Of(Statistic::Now, source, column))
        };

        let is_few = planned.len() * numeric.len() <= MOST_INTERACTIONS;
        let modifiers = numeric.iter().filter(|&&input| is_few || info[input].role == InputRole::Outcome);
        let mut products = vec![];
        for (at, &treatment) in planned.iter().enumerate() {
            let inputs = modifiers.clone().map(|&input| place(Source::Input, input));
            let columns = inputs.chain([place(Source::LastTreatment, treatment)]);
            products.extend(columns.map(|column| TreatmentProduct { treatments: vec![treatment], column }));
            let pair = |&other: &usize| TreatmentProduct { treatments: vec![treatment, other], column: None };
            products.extend(planned[..at].iter().take(4).map(pair));
        }
        let curved = curved.iter().filter_map(|&input| place(Source::Input, input)).collect();
        Self { given: None, per_step: false, features, last_outcomes, penalties, present, products, curved }
    }

    pub fn is_learned(&self) -> bool {
        self.given.is_none()
    }

    pub fn columns(&self) -> usize {
        self.given.as_ref().map_or(self.features.len(), Matrix::columns)
    }

    /// Writes a slot's row.
    pub fn writer<'a>(&'a self, window: &'a Window) -> impl FnMut(usize, &mut [f32]) + Clone + Sync {
        let history = History::new(window.data).with_origins(&window.first_steps);
        let mut reader = history.with(Source::LastOutcome, Some(&self.last_outcomes)).reader(&self.features);
        move |slot, out| match &self.given {
            Some(values) => out.copy_from_slice(values.row(slot)),
            None => reader.write(window.row(slot), out),
        }
    }
}
