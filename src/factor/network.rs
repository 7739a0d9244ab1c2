//! The multitask factor model: an LSTM infers Z(t) from the past, and a head per treatment reads Z(t) and L(t).

use serde::{Deserialize, Serialize};

use super::settings::{FactorSettings, Memory};
use crate::error::Result;
use crate::matrix::{Matrix, concatenate};
use crate::nn::{
    Backward, Curve, Dropout, Layout, Loss, LstmShape, MlpShape, Network, Objective, Parameters, Pass, Recurrent, Slot,
    Span, softplus, train,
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
    pub curve: Curve,
    memory: Memory,
    heads_see_last_treatments: bool,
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
    /// ln P(A(t) = 1 | L(t), Z(t)).
    pub log_treated: Matrix,
    /// ln P(A(t) = 0 | L(t), Z(t)).
    pub log_untreated: Matrix,
}

struct Likelihood<'a> {
    model: &'a FactorModel,
    data: &'a Encoded,
    steps: Vec<u32>,
}

impl Likelihood<'_> {
    fn load(&self, pass: &mut Pass, units: &mut dyn Iterator<Item = Span>) {
        let Self { model, data, steps } = self;
        // The weights of the first-step flag are the learned vector that every patient starts from.
        let inputs = |slot: Slot, out: &mut [f32]| match steps[slot.row] {
            0 => concatenate(out, &[&[1.0]]),
            _ => concatenate(out, &[&[0.0], data.inputs.row(slot.row - 1), data.treatments.row(slot.row - 1)]),
        };
        let extras = |slot: Slot, out: &mut [f32]| {
            let last = if model.heads_see_last_treatments && steps[slot.row] > 0 {
                data.treatments.row(slot.row - 1)
            } else {
                &[]
            };
            concatenate(out, &[data.inputs.row(slot.row), last]);
        };
        match model.memory {
            Memory::Lstm => model.layers.load(pass, units, &inputs, &extras),
            Memory::Mlp => {
                let mut rows = units
                    .flat_map(|unit| (unit.first_row..).take(unit.length))
                    .map(|first_row| Span { first_row, length: 1 });
                model.layers.load(pass, &mut rows, &inputs, &extras);
            }
        }
    }
}

impl Objective for Likelihood<'_> {
    type Scratch = Pass;

    fn loss(&self, parameters: &[f32], units: &[u32], backward: Option<Backward>, pass: &mut Pass) -> Loss {
        let (gradient, dropout) = Backward::split(backward, self.model.network.dropout);
        self.load(pass, &mut self.data.spans(units));
        self.model.layers.forward(parameters, pass, dropout);
        self.model
            .layers
            .classify(parameters, pass, gradient, &|slot, out| out.copy_from_slice(self.data.treatments.row(slot.row)))
    }
}

impl FactorModel {
    /// Trains on the training patients, and stops early by the validation patients.
    pub fn fit(data: &Encoded, settings: &FactorSettings, seed: u64, progress: &dyn Progress) -> Result<Self> {
        let (cohort, seed) = (Cohort::new(data, progress), seed::derive(seed, "factor model"));
        let (inputs, treatments) = (data.inputs.columns(), data.treatments.columns());
        let network = settings.network_for(&cohort);
        let extras = inputs + if settings.heads_see_last_treatments { treatments } else { 0 };
        let heads = MlpShape {
            inputs: extras,
            hidden_inputs: extras,
            units: network.head_units,
            outputs: treatments,
            separate: !settings.shared_head,
            direct: &|_, _| settings.linear_path,
        };
        let layer = LstmShape { inputs: 1 + inputs + treatments, units: network.units, feedback: settings.substitutes };
        let mut layout = Layout::new(seed);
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
            memory: settings.memory,
            heads_see_last_treatments: settings.heads_see_last_treatments,
            draws: settings.draws,
            seed,
        };
        progress.start("factor model", network.schedule.epochs as u64);
        let training = cohort.training("factor model", network.schedule, seed);
        (model.parameters, model.curve) =
            train(&Likelihood { model: &model, data, steps: data.steps() }, layout, training)?;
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

    /// Sums over `draws` what `add` makes of each slot's substitute and, `with_heads`, its logits.
    fn sum_over(
        &self,
        data: &Encoded,
        draws: std::ops::Range<usize>,
        columns: usize,
        with_heads: bool,
        add: Add,
    ) -> Matrix {
        let likelihood = Likelihood { model: self, data, steps: data.steps() };
        let masks = seed::derive(self.seed, "draws");
        data.by_row(columns, |(pass, logits, surprise): &mut (Pass, Vec<f32>, Vec<f32>), units, out| {
            let first_row = data.units.starts[units.start];
            likelihood.load(pass, &mut units.map(|unit| data.units.rows(unit).into()));
            let heads = if with_heads { self.layers.outputs() } else { 0 };
            for draw in draws.clone() {
                // A mask depends on the seed and the draw alone, never on who else is in the file.
                let rng = &mut seed::stream(masks, draw as u64);
                self.layers.forward(&self.parameters, pass, Dropout::Shared { rate: self.network.dropout, rng });
                logits.clear();
                if with_heads {
                    self.layers
                        .score(&self.parameters, pass, None, &mut |_, outputs| logits.extend_from_slice(outputs));
                }
                softplus(logits, surprise);
                for (position, slot) in pass.packing.slots.iter().enumerate() {
                    let (substitute, own) =
                        (&pass.head_input(position)[..self.size()], position * heads..(position + 1) * heads);
                    add(
                        substitute,
                        &logits[own.clone()],
                        &surprise[own],
                        &mut out[(slot.row - first_row) * columns..][..columns],
                    );
                }
            }
        })
    }

    /// The mean substitute over some of the draws.
    pub fn substitutes(&self, data: &Encoded, draws: std::ops::Range<usize>) -> Matrix {
        let share = 1.0 / draws.len() as f32;
        self.sum_over(data, draws, self.size(), false, &|substitute, _, _, sums| {
            sums.iter_mut().zip(substitute).for_each(|(sum, value)| *sum += share * value);
        })
    }

    /// The substitutes and the treatment probabilities of every row.
    pub fn infer(&self, data: &Encoded) -> Inference {
        let (size, treatments, share) = (self.size(), self.layers.outputs(), 1.0 / self.draws as f32);
        let sums = self.sum_over(
            data,
            0..self.draws,
            2 * size + 3 * treatments,
            true,
            &|substitute, logits, surprise, sums| {
                let (moments, heads) = sums.split_at_mut(2 * size);
                for (index, value) in substitute.iter().enumerate() {
                    moments[index] += share * value;
                    moments[size + index] += share * value * value;
                }
                for (index, (logit, surprise)) in logits.iter().zip(surprise).enumerate() {
                    heads[index] += share * (logit - surprise).exp();
                    heads[treatments + index] += share * (logit - surprise);
                    heads[2 * treatments + index] -= share * surprise;
                }
            },
        );
        let part =
            |first: usize, columns| Matrix::from_fn(data.rows(), columns, |row, column| sums[(row, first + column)]);
        let spread = |row, column| (sums[(row, size + column)] - sums[(row, column)].powi(2)).max(0.0).sqrt();
        Inference {
            substitutes: part(0, size),
            substitute_sd: Matrix::from_fn(data.rows(), size, spread),
            propensities: part(2 * size, treatments),
            log_treated: part(2 * size + treatments, treatments),
            log_untreated: part(2 * size + 2 * treatments, treatments),
        }
    }
}

/// Adds to a row's sums from one draw's substitute, logits and their softplus.
type Add<'a> = &'a (dyn Fn(&[f32], &[f32], &[f32], &mut [f32]) + Sync);
