//! Small networks, cross-fitted by patient, that try to predict the treatments better than the factor model does.

use std::ops::Range;

use itertools::Itertools;

use super::Gain;
use super::sample::{CheckSample, row_means};
use crate::error::Result;
use crate::history::Statistic::{FadingMean, Lag, Run, Share};
use crate::history::{Clock, Feature, Features, History, Source};
use crate::learn::{FoldTable, SmallNetwork, TrainingSet, cross_fit};
use crate::linalg::Matrix;
use crate::progress::Progress;
use crate::stats::{Family, design, mean, sigmoid, standardised};

const FOLDS: u32 = 2;
/// One in this many of a fold's patients decides when its training stops.
const VALIDATION_SHARE: u32 = 5;

/// What each probe saves on one treatment's held-out log-loss.
pub(super) struct Gains {
    pub inputs: Gain,
    pub memory: Option<Gain>,
    pub substitute: Gain,
}

/// The log-odds of each probe.
pub(super) struct Probes {
    /// The model's, corrected by the row's inputs and the substitute.
    pub of_inputs: Matrix,
    /// The model's, corrected by all that is known before the row's treatment.
    of_history: Matrix,
    /// Those of fresh heads on the row's inputs and the last treatments.
    without_substitute: Matrix,
    with_substitute: Matrix,
}

/// Without a factor model: log-odds from all that is known before the row's treatment.
pub(super) fn logits_from_scratch(sample: &CheckSample, seed: u64, progress: &dyn Progress) -> Result<Matrix> {
    let terms = ProbeTerms::new(sample);
    terms.cross_fit(0..terms.values.columns(), None, seed, progress)
}

impl Probes {
    pub fn fit(sample: &CheckSample, seed: u64, progress: &dyn Progress) -> Result<Self> {
        let (terms, model) = (ProbeTerms::new(sample), Some(&sample.logits));
        let probe = |columns, offsets| terms.cross_fit(columns, offsets, seed, progress);
        let both = |first, second, offsets| rayon::join(|| probe(first, offsets), || probe(second, offsets));
        let ((inputs, history), (without, with)) = rayon::join(
            || both(terms.inputs.start..terms.logits.end, 0..terms.values.columns(), model),
            || both(0..terms.inputs.end, 0..terms.logits.start, None),
        );
        Ok(Self { of_inputs: inputs?, of_history: history?, without_substitute: without?, with_substitute: with? })
    }

    /// The better of the two corrections. With many useless terms, that of the history can be the worse.
    pub fn best(&self, sample: &CheckSample) -> &Matrix {
        let loss = |logits| mean(sample.losses(logits, sample.held_out()).values());
        if loss(&self.of_inputs) < loss(&self.of_history) { &self.of_inputs } else { &self.of_history }
    }

    /// Each treatment's gains, and what the substitute saves on all together.
    pub fn gains(&self, sample: &CheckSample) -> (Vec<Gains>, Gain) {
        let [model, inputs, history, without, with] =
            [&sample.logits, &self.of_inputs, &self.of_history, &self.without_substitute, &self.with_substitute]
                .map(|logits| sample.losses(logits, sample.held_out()));
        let patients = &sample.patients[sample.held_out()];
        let has_history = sample.steps[sample.held_out()].iter().any(|&step| step > 0);
        let gains = (0..sample.treatments()).map(|treatment| {
            let [model, history, inputs, without, with] =
                [&model, &history, &inputs, &without, &with].map(|losses| losses.column(treatment).collect_vec());
            let best_without_history = if mean(&inputs) < mean(&model) { &inputs } else { &model };
            Gains {
                inputs: Gain::between(&model, &inputs, patients),
                memory: has_history.then(|| Gain::between(best_without_history, &history, patients)),
                substitute: Gain::between(&without, &with, patients),
            }
        });
        (gains.collect(), Gain::between(&row_means(&without), &row_means(&with), patients))
    }
}

/// Per row: the last treatments, a flag for the first row, the inputs, the substitutes, the model's log-odds, then
/// summaries of the history. In this order, each probe reads one run of columns.
struct ProbeTerms<'a> {
    sample: &'a CheckSample<'a>,
    /// The sample's rows in the order of their folds, which `values` follows.
    order: Vec<usize>,
    values: Matrix,
    inputs: Range<usize>,
    logits: Range<usize>,
}

impl<'a> ProbeTerms<'a> {
    fn new(sample: &'a CheckSample) -> Self {
        let (data, treatments, rows) = (sample.data, sample.treatments(), sample.rows.len());
        let by_treatment = |value: &dyn Fn(f32, f32) -> f32| {
            let mut table = Matrix::filled(data.rows(), treatments, 0.0);
            for ((at, &row), treatment) in sample.rows.iter().enumerate().cartesian_product(0..treatments) {
                table[(row, treatment)] = value(data.treatments[(row, treatment)], sample.logits[(at, treatment)]);
            }
            table
        };
        // Each is scaled to be of order 1.
        let centred = by_treatment(&|given, _| given - 0.5);
        let log_odds = by_treatment(&|_, logit| logit.clamp(-8.0, 8.0) / 3.0);
        let residuals = by_treatment(&|given, logit| 2.0 * (given - sigmoid(logit.into()) as f32));
        let substitutes = sample.inference.map(|of| standardised(&of.substitutes, sample.rows.iter().copied()));
        let history = History::new(data)
            .with(Source::CentredTreatment, Some(&centred))
            .with(Source::LogOdds, Some(&log_odds))
            .with(Source::TreatmentResidual, Some(&residuals))
            .with(Source::Substitute, substitutes.as_ref());

        let of_treatments = [Lag(2), Run, Share].map(|statistic| (statistic, Source::CentredTreatment));
        let of_residuals = [Share, FadingMean].map(|statistic| (statistic, Source::TreatmentResidual));
        let of_inputs = [Lag(1), FadingMean].map(|statistic| (statistic, Source::Input));
        let features = Features::default()
            .and(Lag(1), Source::CentredTreatment, 0..treatments)
            .then([Feature::Time(Clock::Step(0))])
            .then(history.now(&[Source::Input, Source::Substitute, Source::LogOdds]))
            .and_each(&[&of_treatments[..], &of_residuals].concat(), 0..treatments)
            .and_each(&of_inputs, data.varying_inputs());
        let (mut values, mut reader) = (Matrix::filled(rows, features.len(), 0.0), history.reader(&features));
        let order = (0..rows).sorted_by_key(|&row| sample.patients[row] % FOLDS).collect_vec();
        order.iter().enumerate().for_each(|(at, &row)| reader.write(sample.rows[row], values.row_mut(at)));
        let inputs = treatments..treatments + 1 + data.inputs.columns();
        let first_logit = inputs.end + history.columns(Source::Substitute).len();
        Self { sample, order, values, inputs, logits: first_logit..first_logit + treatments }
    }

    /// Each row's log-odds from a network that saw none of its patient's rows. It corrects the `model`, if any.
    fn cross_fit(
        &self,
        terms: Range<usize>,
        model: Option<&Matrix>,
        seed: u64,
        progress: &dyn Progress,
    ) -> Result<Matrix> {
        let Self { sample, order, values, .. } = self;
        let (rows, treatments, patient) = (order.len(), sample.treatments(), |at: usize| sample.patients[order[at]]);
        let design = design(rows, terms.len(), |at, out| out.copy_from_slice(&values.row(at)[terms.clone()]));
        let table = &FoldTable::new(design, FOLDS as usize, |at| (patient(at) % FOLDS) as usize);
        let targets = &Matrix::from_fn(rows, treatments, |at, treatment| sample.treated(order[at], treatment) as f32);
        let stops = (0..rows).map(|at| (patient(at) / FOLDS).is_multiple_of(VALIDATION_SHARE)).collect_vec();
        let set = TrainingSet { table, family: Family::Logistic, targets, stopping: Some(&stops), seed, progress };
        let offsets = |fold: usize| {
            let others = (0..rows).filter(|at| !table.rows_of(fold).contains(at)).collect_vec();
            let treated = (0..treatments).map(|column| others.iter().map(|&at| targets[(at, column)]).sum::<f32>());
            let rates = treated.map(|count| ((count + 0.5) / (others.len() as f32 - count + 0.5)).ln()).collect_vec();
            Matrix::from_fn(rows, treatments, |at, of| model.map_or(rates[of], |logits| logits[(order[at], of)]))
        };
        let (name, terms) = ("probe", 0..terms.len());
        let probe = SmallNetwork { name, terms, units: 16, epochs: 10, patience: 10, updates: 50, largest_batch: 384 };
        let fits = cross_fit(&probe, &set, 0..table.folds(), &offsets)?;
        let parts = fits.iter().flat_map(|fit| fit.offsets.values().iter().zip(fit.additions.values()));
        let mut logits = Matrix::filled(rows, treatments, 0.0);
        for ((&row, treatment), (offset, addition)) in order.iter().cartesian_product(0..treatments).zip(parts) {
            logits[(row, treatment)] = offset + addition;
        }
        Ok(logits)
    }
}
