//! A recurrent layer under a set of heads: the network that every sequence model here is a configuration of.

use std::ops::Range;

use super::loss::{Loss, cross_entropy};
use super::lstm::{Dropout, Lstm, LstmShape, Tape};
use super::mlp::{Mlp, MlpPass, MlpShape};
use super::packing::{PackedStep, Packing};
use super::parameters::{NamedTensor, TensorLayout};
use crate::linalg::{Block, copy_short};

/// Writes one slot's numbers.
pub type WriteSlot<'a> = &'a mut dyn FnMut(PackedStep, &mut [f32]);

/// The heads read the layer's output, then extra inputs of the same slot.
#[derive(Debug, Clone)]
pub struct Recurrent {
    pub lstm: Lstm,
    pub heads: Mlp,
}

/// The working memory of one pass over some sequences.
#[derive(Debug, Default)]
pub struct RecurrentPass {
    pub packing: Packing,
    pub(super) tape: Tape,
    /// Its rows are the packing's slots. Between `score` and `backward`, their gradients may be added to.
    pub heads: MlpPass,
    targets: Vec<f32>,
}

impl RecurrentPass {
    /// A row per sequence: its state and cell before the first step. After `backward`, their gradients.
    pub fn initial(&mut self) -> &mut Block {
        &mut self.tape.initial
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

    /// Its tensors, with names that begin with `prefix`.
    pub fn tensors(&self, prefix: &str) -> Vec<NamedTensor> {
        let (Self { lstm, heads }, reads_state) = (self, usize::from(self.lstm.readout.is_none()));
        let named = |name, tensor, blocks| lstm.named(format!("{prefix}.{name}"), tensor, blocks);
        let mut tensors = vec![
            named("lstm.gates.weights", lstm.gates.weights, [1, 4]),
            named("lstm.gates.bias", lstm.gates.bias, [0, 4]),
            named("heads.hidden.weights", heads.hidden.weights, [reads_state, 0]),
            named("heads.hidden.bias", heads.hidden.bias, [0, 0]),
            named("heads.output.weights", heads.output.weights, [0, 0]),
            named("heads.output.bias", heads.output.bias, [0, 0]),
            named("heads.direct", heads.direct, [0, reads_state]),
        ];
        tensors.extend(lstm.readout.map(|readout| named("lstm.readout.weights", readout.weights, [0, 1])));
        tensors.extend(lstm.readout.map(|readout| named("lstm.readout.bias", readout.bias, [0, 0])));
        tensors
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
    pub fn load(&self, pass: &mut RecurrentPass, spans: &[Range<usize>], inputs: WriteSlot, extras: WriteSlot) {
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
            copy_short(pass.heads.input.row_mut(position), output);
        }
    }

    /// Runs the heads. `score` gets each slot's outputs and, if there is a `gradient`, leaves theirs in their place.
    pub fn score(&self, parameters: &[f32], pass: &mut RecurrentPass, gradient: Option<&mut [f32]>, score: WriteSlot) {
        let (slots, width) = (&pass.packing.slots, self.heads.outputs());
        let score_each = &mut |positions: Range<usize>, outputs: &mut [f32]| {
            slots[positions].iter().zip(outputs.chunks_exact_mut(width)).for_each(|(&slot, row)| score(slot, row));
        };
        self.heads.run(parameters, &mut pass.heads, slots.len(), self.lstm.outputs(), gradient, score_each);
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
        let score = &mut |positions: Range<usize>, logits: &mut [f32]| {
            pass.targets.clear();
            pass.targets.resize(logits.len(), f32::NAN);
            for (&slot, out) in slots[positions].iter().zip(pass.targets.chunks_exact_mut(self.heads.outputs())) {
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
