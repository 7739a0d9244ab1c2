//! The multitask factor model: an LSTM infers Z(t) from the past, and a head per treatment reads Z(t) and L(t).

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::heads::{HeadInputs, overlooked_inputs};
use super::settings::{FactorSettings, Memory};
use crate::error::Result;
use crate::history::{Clock, Features, History, Source, Statistic};
use crate::linalg::Matrix;
use crate::nn::{
    Backward, Curve, Dropout, Loss, LstmShape, MlpShape, Network, Objective, PackedStep, Parameters, Recurrent,
    RecurrentPass, Span, TensorLayout, softplus, train,
};
use crate::panel::{Cohort, Encoded};
use crate::progress::Progress;
use crate::seed;

/// A fitted factor model.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct FactorModel {
    layers: Recurrent,
    #[serde(skip)]
    pub(crate) parameters: Parameters,
    /// The network's size and training, as chosen.
    pub network: Network,
    /// The loss by epoch.
    #[serde(skip)]
    pub curve: Curve,
    /// The names of the inputs whose earlier values the heads read.
    pub lagged_inputs: Vec<String>,
    memory: Memory,
    head_inputs: HeadInputs,
    draws: usize,
    seed: u64,
}

/// What the factor model says of each row, as means over the dropout draws.
#[derive(Debug, Clone)]
pub struct Inference {
    /// Z(t), a function of the rows before t.
    pub substitutes: Matrix,
    /// The standard deviation of Z(t) over the draws.
    pub substitute_sd: Matrix,
    /// P(A(t) = 1 | L(t), Z(t)), a column per treatment.
    pub propensities: Matrix,
    /// Their log-odds.
    pub log_odds: Matrix,
}

struct Likelihood<'a> {
    model: &'a FactorModel,
    data: &'a Encoded,
    layer: Features,
    heads: Features,
}

/// The row before. The weights of the first-step flag are the learned vector that every patient starts from.
fn layer_features(history: History) -> Features {
    let lagged = |features: Features, source| features.and(Statistic::Lag(1), source, history.columns(source));
    [Source::Input, Source::Treatment].into_iter().fold(Features::of_time([Clock::Step(0)]), lagged)
}

impl<'a> Likelihood<'a> {
    fn new(model: &'a FactorModel, data: &'a Encoded) -> Self {
        let history = History::new(data);
        Self { model, data, layer: layer_features(history), heads: model.head_inputs.features(history) }
    }

    fn load(&self, pass: &mut RecurrentPass, units: &mut dyn Iterator<Item = Span>) {
        let (model, history) = (self.model, History::new(self.data));
        let (mut layer, mut heads) = (history.reader(&self.layer), history.reader(&self.heads));
        let inputs = &mut |slot: PackedStep, out: &mut [f32]| layer.write(slot.row, out);
        let extras = &mut |slot: PackedStep, out: &mut [f32]| heads.write(slot.row, out);
        match model.memory {
            Memory::Lstm => model.layers.load(pass, units, inputs, extras),
            Memory::Mlp => {
                let mut rows = units
                    .flat_map(|unit| (unit.first_row..).take(unit.length))
                    .map(|first_row| Span { first_row, length: 1 });
                model.layers.load(pass, &mut rows, inputs, extras);
            }
        }
    }
}

impl Objective for Likelihood<'_> {
    type Scratch = RecurrentPass;

    fn loss(&self, parameters: &[f32], units: &[u32], backward: Option<Backward>, pass: &mut RecurrentPass) -> Loss {
        let (gradient, dropout) = Backward::split(backward, self.model.network.dropout);
        self.load(pass, &mut self.data.spans(units));
        self.model.layers.forward(parameters, pass, dropout);
        self.model.layers.classify(parameters, pass, gradient, &mut |slot, out| {
            out.copy_from_slice(self.data.treatments.row(slot.row))
        })
    }
}

impl FactorModel {
    /// Trains on the training patients, and stops early by the validation patients.
    pub fn fit(data: &Encoded, settings: &FactorSettings, seed: u64, progress: &dyn Progress) -> Result<Self> {
        let (cohort, seed) = (Cohort::new(data, progress), seed::derive(seed, "factor model"));
        let plain = HeadInputs::new(&cohort, settings);
        let first = Self::train(&cohort, settings, plain.clone(), seed)?;
        if settings.lags == 0 || settings.memory == Memory::Mlp {
            return Ok(first);
        }
        // The substitute has first pick of the history. Given lags from the start, the heads would take from it.
        let lagged = overlooked_inputs(&cohort, &first.over_draws(data, 0..1).propensities, settings.lags);
        if lagged.is_empty() {
            return Ok(first);
        }
        let second = Self::train(&cohort, settings, HeadInputs { lagged, lags: settings.lags, ..plain }, seed)?;
        let loss = |model: &Self| model.curve.kept_loss().unwrap_or(f64::INFINITY);
        Ok(if loss(&second) < loss(&first) { second } else { first })
    }

    fn train(cohort: &Cohort, settings: &FactorSettings, head_inputs: HeadInputs, seed: u64) -> Result<Self> {
        let (data, network) = (cohort.data, settings.network_for(cohort));
        let history = History::new(data);
        let (treatments, extras) = (data.treatments.columns(), head_inputs.features(history).len());
        let heads = MlpShape {
            inputs: extras,
            hidden_inputs: extras - head_inputs.first_row.len(),
            units: network.head_units,
            outputs: treatments,
            separate: !settings.shared_head,
            direct: &|_, _| settings.linear_path,
        };
        let layer =
            LstmShape { inputs: layer_features(history).len(), units: network.units, feedback: settings.substitutes };
        let mut layout = TensorLayout::new(seed);
        let layers = Recurrent::new(&mut layout, layer, heads, settings.linear_path);
        for treatment in 0..treatments {
            layers.start_at_rate(
                &mut layout,
                treatment,
                cohort.training_rows().map(|row| data.treatments[(row, treatment)]),
            );
        }
        let mut model = Self {
            layers,
            parameters: Parameters::default(),
            network,
            curve: Curve::default(),
            lagged_inputs: head_inputs.lagged.iter().map(|&input| data.input_info[input].name.clone()).collect(),
            memory: settings.memory,
            head_inputs,
            draws: settings.draws,
            seed,
        };
        cohort.progress.start("factor model", network.schedule.epochs as u64);
        let training = cohort.training("factor model", network.schedule, seed);
        (model.parameters, model.curve) = train(&Likelihood::new(&model, data), layout, training)?;
        Ok(model)
    }

    /// The size of the substitute.
    pub fn size(&self) -> usize {
        self.layers.layer_outputs()
    }

    /// The number of dropout draws.
    pub fn draws(&self) -> usize {
        self.draws
    }

    /// For each draw and a few units at a time, runs the recurrent layer and lets `add` add to the units' rows.
    fn sum_over<S: Default>(
        &self,
        data: &Encoded,
        draws: Range<usize>,
        columns: usize,
        add: impl Fn(&mut RecurrentPass, &mut S, &mut Sums) + Sync,
    ) -> Matrix {
        let likelihood = Likelihood::new(self, data);
        let masks = seed::derive(self.seed, "draws");
        data.by_row(columns, |(pass, scratch): &mut (RecurrentPass, S), units, values| {
            let mut sums = Sums { first_row: data.units.starts[units.start], columns, values };
            likelihood.load(pass, &mut units.map(|unit| data.units.rows(unit).into()));
            for draw in draws.clone() {
                // A mask depends on the seed and the draw alone, never on who else is in the file.
                let rng = &mut seed::stream(masks, draw as u64);
                self.layers.forward(&self.parameters, pass, Dropout::Shared { rate: self.network.dropout, rng });
                add(pass, scratch, &mut sums);
            }
        })
    }

    /// The mean substitute over some of the draws.
    pub fn substitutes(&self, data: &Encoded, draws: Range<usize>) -> Matrix {
        let share = 1.0 / draws.len() as f32;
        self.sum_over(data, draws, self.size(), |pass, (): &mut (), sums| {
            for (position, slot) in pass.packing.slots.iter().enumerate() {
                sums.of(slot).iter_mut().zip(pass.head_input(position)).for_each(|(sum, value)| *sum += share * value);
            }
        })
    }

    /// The substitutes and the treatment probabilities of every row.
    pub fn infer(&self, data: &Encoded) -> Inference {
        self.over_draws(data, 0..self.draws)
    }

    fn over_draws(&self, data: &Encoded, draws: Range<usize>) -> Inference {
        let (size, treatments, share) = (self.size(), self.layers.outputs(), 1.0 / draws.len() as f32);
        let add = |pass: &mut RecurrentPass, (logits, softs): &mut (Vec<f32>, Vec<f32>), sums: &mut Sums| {
            logits.clear();
            self.layers.score(&self.parameters, pass, None, &mut |_, outputs| logits.extend_from_slice(outputs));
            softplus(logits, softs);
            let heads = logits.chunks(treatments).zip(softs.chunks(treatments));
            for (position, (slot, (logits, softs))) in pass.packing.slots.iter().zip(heads).enumerate() {
                let (moments, heads) = sums.of(slot).split_at_mut(2 * size);
                for (index, value) in pass.head_input(position)[..size].iter().enumerate() {
                    moments[index] += share * value;
                    moments[size + index] += share * value * value;
                }
                for (index, (logit, soft)) in logits.iter().zip(softs).enumerate() {
                    heads[index] += share * (logit - soft).exp();
                    heads[treatments + index] += share * logit;
                }
            }
        };
        let sums = self.sum_over(data, draws, 2 * (size + treatments), add);
        let part =
            |first: usize, columns| Matrix::from_fn(data.rows(), columns, |row, column| sums[(row, first + column)]);
        let spread = |row, column| (sums[(row, size + column)] - sums[(row, column)].powi(2)).max(0.0).sqrt();
        Inference {
            substitutes: part(0, size),
            substitute_sd: Matrix::from_fn(data.rows(), size, spread),
            propensities: part(2 * size, treatments),
            log_odds: part(2 * size + treatments, treatments),
        }
    }
}

/// The sums of some consecutive rows.
struct Sums<'a> {
    first_row: usize,
    columns: usize,
    values: &'a mut [f32],
}

impl Sums<'_> {
    fn of(&mut self, slot: &PackedStep) -> &mut [f32] {
        &mut self.values[(slot.row - self.first_row) * self.columns..][..self.columns]
    }
}
