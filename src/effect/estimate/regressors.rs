//! What a model knows of each slot's past: the learned features, or the user's terms.

use itertools::Itertools;

use crate::effect::question::{GivenModels, GivenTerms, TreatmentProduct, Window};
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

/// A row of numbers for each slot.
pub struct Regressors<'a> {
    window: &'a Window<'a>,
    /// The user's terms, if there are any; then there are no features.
    pub given: Option<&'a GivenTerms>,
    pub features: Features,
    last_outcomes: Matrix,
    /// One for each leading column. The columns after them only enter products.
    pub penalties: Vec<Penalty>,
    /// The leading columns that describe the present, which are all that a network reads.
    pub present: usize,
    pub products: Vec<TreatmentProduct>,
    /// The columns of the inputs that take over two values.
    pub curved: Vec<usize>,
}

impl<'a> Regressors<'a> {
    /// Time, the last treatments and the inputs; then earlier treatments, the inputs' last values, running means and
    /// squares, and the longer `lags`. The `planned` treatments also interact with the inputs.
    pub fn learned(window: &'a Window, lags: &[Lag], planned: &[usize]) -> Self {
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
        Self { window, given: None, features, last_outcomes, penalties, present, products, curved }
    }

    pub fn given(window: &'a Window, terms: &'a GivenTerms) -> Self {
        let present = terms.values.columns() - terms.products.len();
        let (features, last_outcomes, products) = (Features::default(), Matrix::default(), terms.products.clone());
        let penalties = vec![Penalty::Barely; present];
        Self { window, given: Some(terms), features, last_outcomes, penalties, present, products, curved: vec![] }
    }

    pub fn is_learned(&self) -> bool {
        self.given.is_none()
    }

    pub fn columns(&self) -> usize {
        self.given.map_or(self.features.len(), |terms| terms.values.columns())
    }

    /// Writes a slot's row. With `whole` false it may stop after the columns that enter products, which are quick to make.
    pub fn writer(&self, whole: bool) -> impl FnMut(usize, &mut [f32]) + Clone + Sync {
        let history = History::new(self.window.data).with_origins(&self.window.first_steps);
        let features = if whole || !self.is_learned() { &self.features } else { &self.features[..self.present] };
        let mut reader = history.with(Source::LastOutcome, Some(&self.last_outcomes)).reader(features);
        move |slot, out| match self.given {
            Some(terms) => out.copy_from_slice(terms.values.row(slot)),
            None => reader.write(self.window.row(slot), out),
        }
    }
}

/// Kinds of model, each of which may have terms of its own.
pub enum ModelKind {
    Treatment,
    Censoring,
    Measurement,
    Outcome,
}

/// The regressors of each kind of model. Learned models share theirs.
pub struct ModelRegressors<'a> {
    learned: Regressors<'a>,
    given: [Option<Regressors<'a>>; 4],
}

impl<'a> ModelRegressors<'a> {
    pub fn new(window: &'a Window, models: &'a GivenModels, lags: &[Lag], planned: &[usize]) -> Self {
        let given = [&models.treatment, &models.censoring, &models.measurement, &models.outcome];
        let given = given.map(|terms| terms.as_ref().map(|terms| Regressors::given(window, terms)));
        Self { learned: Regressors::learned(window, lags, planned), given }
    }

    pub fn of(&self, kind: ModelKind) -> &Regressors<'a> {
        self.given[kind as usize].as_ref().unwrap_or(&self.learned)
    }
}
