//! Small networks, cross-fitted by patient, that try to predict the treatments better than the factor model does.

use std::ops::Range;

use itertools::Itertools;
use rayon::prelude::*;

use super::Gain;
use super::sample::{Sample, row_means};
use crate::error::Result;
use crate::linalg::Matrix;
use crate::nn::{Perceptron, PerceptronSettings, Schedule, Targets};
use crate::seed;
use crate::stats::{mean, sigmoid, variance};

const FOLDS: u32 = 2;
/// One in this many of a fold's patients decides when its training stops.
const VALIDATION_SHARE: u32 = 5;
/// The weight of the newest row in a fading mean.
const FADE: f32 = 0.25;
/// The summaries of each treatment's history.
const SUMMARIES: usize = 5;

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
pub(super) fn logits_from_scratch(sample: &Sample, seed: u64) -> Result<Matrix> {
    let terms = Terms::new(sample);
    terms.cross_fit(sample, 0..terms.values.columns(), None, seed)
}

impl Probes {
    pub fn fit(sample: &Sample, seed: u64) -> Result<Self> {
        let (terms, model) = (Terms::new(sample), Some(&sample.logits));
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
    pub fn best(&self, sample: &Sample) -> &Matrix {
        let loss = |logits| mean(sample.losses(logits, sample.held_out()).values());
        if loss(&self.of_inputs) < loss(&self.of_history) { &self.of_inputs } else { &self.of_history }
    }

    /// Each treatment's gains, and what the substitute saves on all together.
    pub fn gains(&self, sample: &Sample) -> (Vec<Gains>, Gain) {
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
struct Terms {
    values: Matrix,
    treated: Matrix,
    inputs: Range<usize>,
    logits: Range<usize>,
}

impl Terms {
    fn new(sample: &Sample) -> Self {
        let (data, treatments, rows) = (sample.data, sample.treatments(), sample.rows.len());
        let treated = Matrix::from_fn(rows, treatments, |row, treatment| sample.treated(row, treatment) as f32);
        let substitutes = standardised_substitutes(sample);
        let mut history = History::new(treatments, data.varying_inputs());
        let inputs = treatments..treatments + 1 + data.inputs.columns();
        let logits = inputs.end + substitutes.len()..inputs.end + substitutes.len() + treatments;
        let width = logits.end + history.summaries.len();
        let mut values = Vec::with_capacity(rows * width);
        for row in 0..rows {
            let (step, current) = (sample.steps[row], data.inputs.row(sample.rows[row]));
            if step == 0 {
                history.reset();
            }
            values.extend(&history.last_treatments);
            values.push(f32::from(step == 0));
            values.extend(current);
            values.extend(substitutes.iter().map(|substitute| substitute[row]));
            values.extend(sample.logits.row(row).iter().map(|logit| logit.clamp(-8.0, 8.0) / 3.0));
            values.extend(&history.summaries);
            history.add(step, treated.row(row), sample.logits.row(row), current);
        }
        Self { values: Matrix::from_values(rows, width, values), treated, inputs, logits }
    }

    /// Each row's log-odds from a network that saw none of its patient's rows.
    fn cross_fit(&self, sample: &Sample, columns: Range<usize>, offsets: Option<&Matrix>, seed: u64) -> Result<Matrix> {
        let (rows, treatments) = (self.treated.rows(), self.treated.columns());
        let read = |row: usize, out: &mut [f32]| out.copy_from_slice(&self.values.row(row)[columns.clone()]);
        let fold_of = |row: usize| sample.patients[row] % FOLDS;
        let fit_fold = |fold: u32| -> Result<Matrix> {
            let (own, others): (Vec<u32>, Vec<u32>) = (0..rows as u32).partition(|&row| fold_of(row as usize) == fold);
            let rates: Vec<f32> = (0..treatments).map(|treatment| self.log_odds(&others, treatment)).collect();
            let constant = Matrix::from_fn(rows, treatments, |_, treatment| rates[treatment]);
            let offsets = offsets.unwrap_or(&constant);
            let (validation, training): (Vec<u32>, Vec<u32>) = others
                .iter()
                .partition(|&&row| (sample.patients[row as usize] / FOLDS).is_multiple_of(VALIDATION_SHARE));
            let targets = Targets { values: &self.treated, logistic: true, offsets: Some(offsets) };
            let (settings, seed) = (settings_for(training.len()), seed::derive(seed, &format!("probe {fold}")));
            let network = Perceptron::fit(columns.len(), &read, targets, &training, &validation, settings, seed)?;
            let added = network.predict(own.len(), &|index, out| read(own[index] as usize, out));
            Ok(Matrix::from_fn(own.len(), treatments, |index, treatment| {
                offsets[(own[index] as usize, treatment)] + added[(index, treatment)]
            }))
        };
        let folds: Vec<Matrix> = (0..FOLDS).into_par_iter().map(fit_fold).collect::<Result<_>>()?;
        let mut folds = folds.iter().map(|logits| logits.values().chunks(treatments)).collect_vec();
        let values = (0..rows).filter_map(|row| folds[fold_of(row) as usize].next()).flatten().copied().collect();
        Ok(Matrix::from_values(rows, treatments, values))
    }

    fn log_odds(&self, rows: &[u32], treatment: usize) -> f32 {
        let treated = rows.iter().filter(|&&row| self.treated[(row as usize, treatment)] == 1.0).count();
        ((treated as f32 + 0.5) / ((rows.len() - treated) as f32 + 0.5)).ln()
    }
}

fn settings_for(rows: usize) -> PerceptronSettings {
    let defaults = PerceptronSettings::default();
    let batch = (rows / 50).clamp(32, 384);
    PerceptronSettings { units: 16, schedule: Schedule { epochs: 10, batch, patience: 10, ..defaults.schedule } }
}

fn standardised_substitutes(sample: &Sample) -> Vec<Vec<f32>> {
    let Some(inference) = sample.inference else { return Vec::new() };
    let standardise = |column| {
        let values = sample.rows.iter().map(|&row| f64::from(inference.substitutes[(row, column)])).collect_vec();
        let (centre, spread) = (mean(&values), variance(&values).sqrt().max(1e-4));
        values.iter().map(|value| ((value - centre) / spread) as f32).collect()
    };
    (0..inference.substitutes.columns()).map(standardise).collect()
}

/// Running summaries of a unit's earlier rows. All are 0 at its first row.
struct History {
    /// The inputs that change over time.
    varying: Vec<usize>,
    /// -0.5 or 0.5.
    last_treatments: Vec<f32>,
    /// Steps since each treatment last changed.
    runs: Vec<f32>,
    summaries: Vec<f32>,
}

impl History {
    fn new(treatments: usize, varying: Vec<usize>) -> Self {
        let summaries = vec![0.0; SUMMARIES * treatments + 2 * varying.len()];
        Self { varying, last_treatments: vec![0.0; treatments], runs: vec![0.0; treatments], summaries }
    }

    fn reset(&mut self) {
        [&mut self.last_treatments, &mut self.runs, &mut self.summaries]
            .into_iter()
            .for_each(|values| values.fill(0.0));
    }

    fn add(&mut self, step: usize, treated: &[f32], logits: &[f32], inputs: &[f32]) {
        let (of_treatments, of_inputs) = self.summaries.split_at_mut(SUMMARIES * treated.len());
        // A mean that starts from a few rows of zeros, so that one early row does not swing it.
        let share = 1.0 / (step + 3) as f32;
        for (treatment, summaries) in of_treatments.as_chunks_mut::<SUMMARIES>().0.iter_mut().enumerate() {
            let [second_last, run, usual, usual_residual, recent_residual] = summaries;
            let (now, last) = (treated[treatment] - 0.5, self.last_treatments[treatment]);
            let residual = 3.0 * (treated[treatment] - sigmoid(logits[treatment].into()) as f32);
            self.runs[treatment] = if now == last { self.runs[treatment] + 1.0 } else { 1.0 };
            self.last_treatments[treatment] = now;
            *second_last = last;
            *run = now * self.runs[treatment].ln_1p();
            *usual += share * (2.0 * now - *usual);
            *usual_residual += share * (residual - *usual_residual);
            *recent_residual += FADE * (residual - *recent_residual);
        }
        for ([last, recent], &input) in of_inputs.as_chunks_mut::<2>().0.iter_mut().zip(&self.varying) {
            *last = inputs[input];
            *recent += FADE * (inputs[input] - *recent);
        }
    }
}
