//! A recurrent layer under a set of heads: the network that every sequence model here is a configuration of.

use serde::{Deserialize, Serialize};

use super::loss::{Loss, cross_entropy};
use super::lstm::{Dropout, Lstm, LstmShape, Tape};
use super::mlp::{Mlp, MlpPass, MlpShape};
use super::packing::{PackedStep, Packing, Span};
use super::parameters::TensorLayout;
use crate::linalg::{Block, concatenate};

/// Writes one slot's numbers.
pub type WriteSlot<'a> = &'a mut dyn FnMut(PackedStep, &mut [f32]);

/// The heads read the layer's output, then extra inputs of the same slot.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Recurrent {
    pub(super) lstm: Lstm,
    pub(super) heads: Mlp,
}

/// The working memory of one pass over some sequences.
#[derive(Debug, Default)]
pub struct RecurrentPass {
    pub packing: Packing,
    pub(super) tape: Tape,
    heads: MlpPass,
    targets: Vec<f32>,
}

impl RecurrentPass {
    /// A row per sequence: its state and cell before the first step. After `backward`, their gradients.
    pub fn initial(&mut self) -> &mut Block {
        &mut self.tape.initial
    }

    /// What the heads read at a position of the packing.
    pub fn head_input(&self, position: usize) -> &[f32] {
        self.heads.input.row(position)
    }

    /// The gradient of the layer's output at a position, to add to between `score` and `backward`.
    pub fn output_gradient(&mut self, position: usize) -> &mut [f32] {
        self.heads.input_gradient.row_mut(position)
    }
}

impl Recurrent {
    /// `heads` counts and numbers only the extra inputs. The layer's output reaches each head directly if `direct`.
    pub fn new(layout: &mut TensorLayout, layer: LstmShape, heads: MlpShape, direct: bool) -> Self {
        let lstm = Lstm::new(layout, layer);
        let lead = lstm.outputs();
        let wiring = |input: usize, output| if input < lead { direct } else { (heads.direct)(input - lead, output) };
        let shape = MlpShape {
            inputs: lead + heads.inputs,
            hidden_inputs: lead + heads.hidden_inputs,
            direct: &wiring,
            ..heads
        };
        Self { heads: Mlp::new(layout, shape), lstm }
    }

    /// The size of the layer's output.
    pub fn layer_outputs(&self) -> usize {
        self.lstm.outputs()
    }

    pub fn head_inputs(&self) -> usize {
        self.heads.inputs()
    }

    pub fn outputs(&self) -> usize {
        self.heads.outputs()
    }

    /// The weight with which an extra input reaches an output directly.
    pub fn direct_weight(&self, parameters: &[f32], extra: usize, output: usize) -> f32 {
        parameters[self.heads.direct.index(output, self.lstm.outputs() + extra)]
    }

    /// Starts a logit at the rate of its binary `targets`, NaN for none.
    pub fn start_at_rate(&self, layout: &mut TensorLayout, output: usize, targets: impl Iterator<Item = f32>) {
        let mut counts = [0.5f64; 2];
        targets.filter(|target| !target.is_nan()).for_each(|target| counts[usize::from(target > 0.5)] += 1.0);
        layout.set(self.heads.output.bias, 0, output, (counts[1] / counts[0]).ln() as f32);
    }

    /// Packs sequences and gathers their inputs.
    pub fn load(
        &self,
        pass: &mut RecurrentPass,
        spans: &mut dyn Iterator<Item = Span>,
        inputs: WriteSlot,
        extras: WriteSlot,
    ) {
        pass.packing.pack(spans);
        self.lstm.prepare(&mut pass.tape, &pass.packing);
        pass.heads.input.resize(pass.packing.slots.len(), self.heads.inputs());
        for (position, slot) in pass.packing.by_sequence() {
            inputs(slot, self.lstm.input(&mut pass.tape, position));
            extras(slot, &mut pass.heads.input.row_mut(position)[self.lstm.outputs()..]);
        }
    }

    /// Runs the recurrent layer over what is loaded.
    pub fn forward(&self, parameters: &[f32], pass: &mut RecurrentPass, dropout: Dropout) {
        self.lstm.forward(parameters, &mut pass.tape, &pass.packing, dropout);
        for position in 0..pass.packing.slots.len() {
            let output = self.lstm.output(&pass.tape, position);
            concatenate(&mut pass.heads.input.row_mut(position)[..output.len()], &[output]);
        }
    }

    /// Runs the heads. `score` gets each slot's outputs and, if there is a `gradient`, leaves theirs in their place.
    pub fn score(
        &self,
        parameters: &[f32],
        pass: &mut RecurrentPass,
        gradient: Option<&mut [f32]>,
        score: &mut dyn FnMut(PackedStep, &mut [f32]),
    ) {
        let slots = &pass.packing.slots;
        self.heads.run(
            parameters,
            &mut pass.heads,
            slots.len(),
            self.lstm.outputs(),
            gradient,
            &mut |positions, outputs| {
                for (&slot, outputs) in slots[positions].iter().zip(outputs.chunks_exact_mut(self.outputs())) {
                    score(slot, outputs);
                }
            },
        );
    }

    /// Runs the heads on rows made by the caller instead of on slots: `fill` writes a row of head inputs.
    pub fn score_rows(
        &self,
        parameters: &[f32],
        pass: &mut RecurrentPass,
        rows: usize,
        fill: &dyn Fn(usize, &mut [f32]),
        out: &mut Vec<f32>,
    ) {
        self.heads.predict(parameters, &mut pass.heads, rows, fill, out);
    }

    /// The cross-entropy of the heads' logits against `targets` (NaN for none), and its gradient if asked.
    pub fn classify(
        &self,
        parameters: &[f32],
        pass: &mut RecurrentPass,
        mut gradient: Option<&mut [f32]>,
        targets: WriteSlot,
    ) -> Loss {
        let (slots, mut loss) = (&pass.packing.slots, Loss::default());
        let score = &mut |positions: std::ops::Range<usize>, logits: &mut [f32]| {
            pass.targets.clear();
            pass.targets.resize(logits.len(), f32::NAN);
            for (&slot, out) in slots[positions].iter().zip(pass.targets.chunks_exact_mut(self.outputs())) {
                targets(slot, out);
            }
            loss += cross_entropy(logits, &pass.targets);
        };
        self.heads.run(parameters, &mut pass.heads, slots.len(), self.lstm.outputs(), gradient.as_deref_mut(), score);
        if let Some(gradient) = gradient {
            self.backward(parameters, pass, gradient);
        }
        loss
    }

    /// Back-propagates through time, after `score` with a gradient.
    pub fn backward(&self, parameters: &[f32], pass: &mut RecurrentPass, gradient: &mut [f32]) {
        self.lstm.backward(parameters, gradient, &mut pass.tape, &pass.packing, &mut pass.heads.input_gradient);
    }
}
