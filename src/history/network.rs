//! Recurrent networks that read named features.

use std::ops::Range;

use itertools::Itertools;

use super::feature::{Feature, Source, Statistic};
use super::features::Features;
use super::reader::History;
use crate::error::Result;
use crate::linalg::Matrix;
use crate::nn::{
    Backward, Curve, Dropout, Loss, Objective, PackedStep, Parameters, Recurrent, RecurrentPass, TensorLayout,
    Training, train,
};

/// What a recurrent network reads of each row.
#[derive(Debug, Clone)]
pub struct NetworkFeatures {
    pub layer: Features,
    /// The heads read these after the layer's output.
    pub heads: Features,
}

impl NetworkFeatures {
    /// Packs sequences of rows, with their features.
    pub fn load(&self, history: History, layers: &Recurrent, pass: &mut RecurrentPass, spans: &[Range<usize>]) {
        let writer = |features: &Features| {
            let mut reader = history.reader(features);
            let residuals = features.of_source(Source::Residual).collect_vec();
            move |slot: PackedStep, out: &mut [f32]| {
                reader.write(slot.row, out);
                // A sequence that starts late starts like any other, with no residual.
                if slot.step == 0 {
                    residuals.iter().for_each(|&place| out[place] = 0.0);
                }
            }
        };
        layers.load(pass, spans, &mut writer(&self.layer), &mut writer(&self.heads));
    }

    /// For each treatment, the place among `heads` of its value in the row itself, which a plan replaces.
    pub fn treatment_places(&self, history: History) -> Vec<Option<usize>> {
        let present = |treatment| Feature::Of(Statistic::Now, Source::Treatment, treatment);
        history.columns(Source::Treatment).map(|at| self.heads.iter().position(|read| *read == present(at))).collect()
    }
}

/// A network that gives each row's log-odds of some yes-or-no answers.
#[derive(Debug, Clone)]
pub struct SequenceClassifier {
    pub features: NetworkFeatures,
    pub layers: Recurrent,
    pub parameters: Parameters,
    /// Without it, each row is a sequence by itself.
    pub has_memory: bool,
}

impl SequenceClassifier {
    /// Learns its parameters from a column of `answers` per output, NaN where there is none.
    pub fn train(
        &mut self,
        mut layout: TensorLayout,
        history: History,
        answers: &Matrix,
        dropout: f32,
        training: Training,
    ) -> Result<Curve> {
        for output in 0..answers.columns() {
            let observed = history.data.rows_of(training.items).map(|row| answers[(row, output)]);
            self.layers.start_at_rate(&mut layout, output, observed);
        }
        let (parameters, curve) = train(&CrossEntropy { model: self, history, answers, dropout }, layout, training)?;
        self.parameters = parameters;
        Ok(curve)
    }

    /// Packs the rows of some units.
    pub fn load(&self, history: History, pass: &mut RecurrentPass, units: impl Iterator<Item = usize>) {
        let rows = units.map(|unit| history.data.units.rows(unit));
        let spans = if self.has_memory { rows.collect_vec() } else { rows.flatten().map(|row| row..row + 1).collect() };
        self.features.load(history, &self.layers, pass, &spans);
    }
}

struct CrossEntropy<'a> {
    model: &'a SequenceClassifier,
    history: History<'a>,
    answers: &'a Matrix,
    dropout: f32,
}

impl Objective for CrossEntropy<'_> {
    type Scratch = RecurrentPass;

    fn loss(&self, parameters: &[f32], units: &[u32], backward: Option<Backward>, pass: &mut RecurrentPass) -> Loss {
        let (gradient, rng) = backward.map(|Backward { gradient, rng }| (gradient, rng)).unzip();
        self.model.load(self.history, pass, units.iter().map(|&unit| unit as usize));
        self.model.layers.forward(parameters, pass, Dropout::in_training(self.dropout, rng));
        let answers = &mut |slot: PackedStep, out: &mut [f32]| out.copy_from_slice(self.answers.row(slot.row));
        self.model.layers.classify(parameters, pass, gradient, answers)
    }
}
