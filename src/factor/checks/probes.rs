//! Small networks, cross-fitted by patient, that try to predict the treatments better than the factor model does.

use std::ops::Range;

use itertools::Itertools;

use super::Gain;
use super::sample::{CheckSample, row_means};
use crate::error::Result;
use crate::history::{Clock, Feature, Features, History, Source, Statistic};
use crate::learn::{FoldTable, SmallNetwork, TrainingSet, cross_fit};
use crate::linalg::Matrix;
use crate::progress::Silent;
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
pub(super) fn logits_from_scratch(sample: &CheckSample, seed: u64) -> Result<Matrix> {
    let terms = ProbeTerms::new(sample);
    terms.cross_fit(sample, 0..terms.values.columns(), None, seed)
}

impl Probes {
    pub fn fit(sample: &CheckSample, seed: u64) -> Result<Self> {
        let (terms, model) = (ProbeTerms::new(sample), Some(&sample.logits));
        let probe = |columns, offsets| terms.cross_fit(sample, columns, offsets, seed);
        let both = |first, second, offsets| rayon::join(|| probe(first, offsets), || probe(second, offsets));
        let ((of_inputs, of_history), (without, with)) = rayon::join(
            || both(terms.inputs.start..terms.logits.end, 0..terms.values.columns(), model),
            || both(0..terms.inputs.end, 0..terms.logits.start, None),
        );
        Ok(Self {
            of_inputs: of_inputs?,
            of_history: of_history?,
            without_substitute: without?,
            with_substitute: with?,
        })
    }

    /// The better of the two corrections. With many useless terms, that of the history can be the worse.
    pub fn best(&self, sample: &CheckSample) -> &Matrix {
        let loss = |logits| mean(sample.losses(logits, sample.held_out()).values());
        if loss(&self.of_inputs) < loss(&self.of_history) { &self.of_inputs } else { &self.of_history }
    }

    /// Each treatment's gains, and what the substitute saves on all together.
    pub fn gains(&self, sample: &CheckSample) -> (Vec<Gains>, Gain) {
        let [own, inputs, history, without, with] =
            [&sample.logits, &self.of_inputs, &self.of_history, &self.without_substitute, &self.with_substitute]
                .map(|logits| sample.losses(logits, sample.held_out()));
        let patients = &sample.patients[sample.held_out()];
        let has_history = sample.steps[sample.held_out()].iter().any(|&step| step > 0);
        let gains = (0..sample.treatments()).map(|treatment| {
            let [own, history, inputs, without, with] =
                [&own, &history, &inputs, &without, &with].map(|losses| losses.column(treatment).collect_vec());
            let best_without_history = if mean(&inputs) < mean(&own) { &inputs } else { &own };
            Gains {
                inputs: Gain::between(&own, &inputs, patients),
                memory: has_history.then(|| Gain::between(best_without_history, &history, patients)),
                substitute: Gain::between(&without, &with, patients),
            }
        });
        (gains.collect(), Gain::between(&row_means(&without), &row_means(&with), patients))
    }
}

/// Per row: the last treatments, a flag for the first row, the inputs, the substitutes, the model's log-odds, then
/// summaries of the history. In this order, each probe reads one run of columns.
struct ProbeTerms {
    values: Matrix,
    treated: Matrix,
    inputs: Range<usize>,
    logits: Range<usize>,
}

impl ProbeTerms {
    fn new(sample: &CheckSample) -> Self {
        let (data, treatments, rows) = (sample.data, sample.treatments(), sample.rows.len());
        let treated = Matrix::from_fn(rows, treatments, |row, treatment| sample.treated(row, treatment) as f32);
        let by_treatment = |value: &dyn Fn(f32, f32) -> f32| {
            let mut table = Matrix::filled(data.rows(), treatments, 0.0);
            for ((at, &row), treatment) in sample.rows.iter().enumerate().cartesian_product(0..treatments) {
                table[(row, treatment)] = value(treated[(at, treatment)], sample.logits[(at, treatment)]);
            }
            table
        };
        // Each is scaled to be of order 1.
        let centred = by_treatment(&|given, _| given - 0.5);
        let log_odds = by_treatment(&|_, logit| logit.clamp(-8.0, 8.0) / 3.0);
        let residuals = by_treatment(&|given, logit| 2.0 * (given - sigmoid(logit.into()) as f32));
        let substitutes = sample.inference.map(|own| standardised(&own.substitutes, sample.rows.iter().copied()));
        let history = History::new(data)
            .with(Source::CentredTreatment, Some(&centred))
            .with(Source::LogOdds, Some(&log_odds))
            .with(Source::TreatmentResidual, Some(&residuals))
            .with(Source::Substitute, substitutes.as_ref());

        let of_treatments =
            [Statistic::Lag(2), Statistic::Run, Statistic::Share].map(|own| (own, Source::CentredTreatment));
        let of_residuals = [Statistic::Share, Statistic::FadingMean].map(|own| (own, Source::TreatmentResidual));
        let of_inputs = [Statistic::Lag(1), Statistic::FadingMean].map(|own| (own, Source::Input));
        let features = Features::default()
            .and(Statistic::Lag(1), Source::CentredTreatment, 0..treatments)
            .then([Feature::Time(Clock::Step(0))])
            .then(history.now(&[Source::Input, Source::Substitute, Source::LogOdds]))
            .and_each(&[&of_treatments[..], &of_residuals].concat(), 0..treatments)
            .and_each(&of_inputs, data.varying_inputs());
        let (mut values, mut reader) = (Matrix::filled(rows, features.len(), 0.0), history.reader(&features));
        sample.rows.iter().enumerate().for_each(|(at, &row)| reader.write(row, values.row_mut(at)));
        let inputs = treatments..treatments + 1 + data.inputs.columns();
        let first_logit = inputs.end + history.columns(Source::Substitute).len();
        Self { values, treated, inputs, logits: first_logit..first_logit + treatments }
    }

    /// Each row's log-odds from a network that saw none of its patient's rows.
    fn cross_fit(
        &self,
        sample: &CheckSample,
        columns: Range<usize>,
        offsets: Option<&Matrix>,
        seed: u64,
    ) -> Result<Matrix> {
        let (rows, treatments) = (self.treated.rows(), self.treated.columns());
        let fold_of = |row: usize| (sample.patients[row] % FOLDS) as usize;
        let order = (0..rows).sorted_by_key(|&row| fold_of(row)).collect_vec();
        let terms =
            design(rows, columns.len(), |at, out| out.copy_from_slice(&self.values.row(order[at])[columns.clone()]));
        let table = FoldTable::new(terms, FOLDS as usize, |at| fold_of(order[at])).once();
        let in_order =
            |matrix: &Matrix| Matrix::from_fn(rows, treatments, |at, treatment| matrix[(order[at], treatment)]);
        let stops =
            order.iter().map(|&row| (sample.patients[row] / FOLDS).is_multiple_of(VALIDATION_SHARE)).collect_vec();
        let (targets, stopping) = (&in_order(&self.treated), Some(&stops[..]));
        let set = TrainingSet { table: &table, family: Family::Logistic, targets, stopping, seed, progress: &Silent };
        let start = |fold: usize| {
            let others = (0..rows as u32).filter(|&row| fold_of(row as usize) != fold).collect_vec();
            let rates = (0..treatments).map(|treatment| self.log_odds(&others, treatment)).collect_vec();
            offsets.map_or_else(|| Matrix::from_fn(rows, treatments, |_, treatment| rates[treatment]), in_order)
        };
        let probe = SmallNetwork {
            terms: 0..columns.len(),
            units: 16,
            epochs: 10,
            patience: 10,
            updates: 50,
            largest_batch: 384,
        };
        let fits = cross_fit(&probe, &set, 0..table.folds(), &start)?;
        let sums =
            fits.iter().flat_map(|fit| fit.offsets.values().iter().zip(fit.additions.values()).map(|(a, b)| a + b));
        let mut logits = Matrix::filled(rows, treatments, 0.0);
        order
            .iter()
            .cartesian_product(0..treatments)
            .zip(sums)
            .for_each(|((&row, treatment), sum)| logits[(row, treatment)] = sum);
        Ok(logits)
    }

    fn log_odds(&self, rows: &[u32], treatment: usize) -> f32 {
        let treated = rows.iter().filter(|&&row| self.treated[(row as usize, treatment)] == 1.0).count();
        ((treated as f32 + 0.5) / ((rows.len() - treated) as f32 + 0.5)).ln()
    }
}
