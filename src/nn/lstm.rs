//! The recurrent layer: an LSTM with variational dropout and optional feedback of its readout.

use std::ops::Range;

use pulp::Simd;
use rand::RngExt;
use rand_chacha::ChaCha8Rng;

use super::dense::{Dense, Narrow};
use super::packing::Packing;
use super::parameters::{NamedTensor, Tensor, TensorLayout};
use crate::linalg::simd::{Lanes, dispatch, padded, vectors, vectors_mut};
use crate::linalg::{Block, Onto, copy_short, dots, multiply};

/// Masks are drawn for a multiple of this many units, whatever the padding: a stored model's draws depend on it.
const MASK_BLOCK: usize = 16;

/// The size of a recurrent layer.
#[derive(Debug, Clone, Copy)]
pub struct LstmShape {
    pub inputs: usize,
    pub units: usize,
    /// If not zero, the layer's output is a tanh readout of this size, which the next step reads too.
    pub feedback: usize,
}

/// Variational dropout: a mask on the output and one on the recurrent state, kept over all steps.
pub enum Dropout<'a> {
    Off,
    /// Fresh masks for each sequence, for training.
    PerSequence {
        rate: f32,
        rng: &'a mut ChaCha8Rng,
    },
    /// The same masks for every sequence: one draw of the weights.
    Shared {
        rate: f32,
        rng: &'a mut ChaCha8Rng,
    },
}

impl<'a> Dropout<'a> {
    /// Dropout at `rate` in a training pass, which is one that has a generator.
    pub fn in_training(rate: f32, rng: Option<&'a mut ChaCha8Rng>) -> Self {
        rng.map_or(Self::Off, |rng| Self::PerSequence { rate, rng })
    }
}

#[derive(Debug, Clone)]
pub struct Lstm {
    /// From [state, feedback, inputs] to the input, forget, candidate and output gates.
    pub(super) gates: Dense,
    pub(super) readout: Option<Narrow>,
    /// The units that are not padding.
    units: usize,
}

/// What the forward pass keeps for the backward pass. Rows are the packing's slots unless they say otherwise.
#[derive(Debug, Default)]
pub struct Tape {
    joined: Block,
    gates: Block,
    cell_before: Block,
    squashed_cell: Block,
    dropped_state: Block,
    readout: Block,
    /// A row per sequence: the output mask, then the recurrent one.
    pub(super) masks: Block,
    /// A row per sequence: the state, then the cell, before the first step. After `backward`, their gradients.
    pub initial: Block,
    // A row per running sequence, for one step.
    gate_gradient: Block,
    carried_gradient: Block,
    fed_back_gradient: Block,
    cell_gradient: Block,
    state_gradient: Block,
    transposed: Block,
}

impl Lstm {
    pub fn new(layout: &mut TensorLayout, shape: LstmShape) -> Self {
        let (units, width) = (shape.units, padded(shape.units));
        let state_spread = (1.0 / units as f32).sqrt();
        let input_spread = (1.0 / (shape.inputs + shape.feedback).max(4) as f32).sqrt();
        let gates = Dense::new(layout, width + shape.feedback + shape.inputs, 4 * width, &|from, to| {
            let connected = to % width < units && !(units..width).contains(&from);
            connected.then_some(if from < width { state_spread } else { input_spread })
        });
        (0..units).for_each(|unit| layout.set(gates.bias, 0, width + unit, 1.0));
        let readout = (shape.feedback > 0)
            .then(|| Narrow::new(layout, width, shape.feedback, &|from, _| (from < units).then_some(state_spread)));
        // The units that fill the last vector have no inputs, and a readout ignores them. Without a readout they reach
        // the heads, so training moves their biases and they count as units.
        Self { gates, readout, units: if readout.is_none() && layout.rng.is_some() { width } else { units } }
    }

    /// Names a tensor whose rows and columns begin with so many `blocks` of this layer's units.
    pub fn named(&self, name: String, tensor: Tensor, blocks: [usize; 2]) -> NamedTensor {
        NamedTensor::new(name, tensor, blocks, self.units, self.width())
    }

    /// The padded number of units.
    pub fn width(&self) -> usize {
        self.gates.outputs() / 4
    }

    fn feedback(&self) -> usize {
        self.readout.map_or(0, |readout| readout.outputs())
    }

    /// The size of [`Self::output`].
    pub fn outputs(&self) -> usize {
        self.readout.map_or(self.width(), |readout| readout.outputs())
    }

    /// Sizes the tape and zeroes the initial state.
    pub fn prepare(&self, tape: &mut Tape, packing: &Packing) {
        let (slots, sequences, width) = (packing.slots.len(), packing.sequences(), self.width());
        tape.joined.resize(slots, self.gates.inputs());
        tape.gates.resize(slots, 4 * width);
        tape.readout.resize(slots, padded(self.feedback()));
        for block in [&mut tape.cell_before, &mut tape.squashed_cell, &mut tape.dropped_state] {
            block.resize(slots, width);
        }
        tape.initial.resize_zeroed(sequences, 2 * width);
    }

    fn draw_masks(&self, tape: &mut Tape, sequences: usize, dropout: Dropout) {
        let width = self.width();
        tape.masks.resize(sequences, 2 * width);
        let draw = |mask: &mut [f32], rate: f32, rng: &mut ChaCha8Rng| {
            let mut keep = || f32::from(rng.random::<f32>() >= rate) / (1.0 - rate);
            mask.chunks_mut(width)
                .for_each(|half| half[..self.units.next_multiple_of(MASK_BLOCK)].fill_with(&mut keep));
        };
        match dropout {
            Dropout::PerSequence { rate, rng } if rate > 0.0 => {
                (0..sequences).for_each(|sequence| draw(tape.masks.row_mut(sequence), rate, rng));
            }
            Dropout::Shared { rate, rng } => {
                let mut mask = vec![0.0; 2 * width];
                draw(&mut mask, rate, rng);
                (0..sequences).for_each(|sequence| tape.masks.row_mut(sequence).copy_from_slice(&mask));
            }
            _ => tape.masks.view_mut(0..sequences).values.fill(1.0),
        }
    }

    /// Where a slot's inputs go, between `prepare` and `forward`.
    pub fn input<'a>(&self, tape: &'a mut Tape, slot: usize) -> &'a mut [f32] {
        &mut tape.joined.row_mut(slot)[self.width() + self.feedback()..]
    }

    /// A slot's readout, or its state after dropout if the layer has no feedback.
    pub fn output<'a>(&self, tape: &'a Tape, slot: usize) -> &'a [f32] {
        match self.readout {
            Some(readout) => &tape.readout.row(slot)[..readout.outputs()],
            None => tape.dropped_state.row(slot),
        }
    }

    pub fn forward(&self, parameters: &[f32], tape: &mut Tape, packing: &Packing, dropout: Dropout) {
        let (width, feedback) = (self.width(), self.feedback());
        self.draw_masks(tape, packing.sequences(), dropout);
        for slot in packing.steps.first().cloned().unwrap_or_default() {
            let (state, cell) = tape.initial.row(packing.slots[slot].sequence).split_at(width);
            tape.joined.row_mut(slot)[..width].copy_from_slice(state);
            tape.joined.row_mut(slot)[width..][..feedback].fill(0.0);
            tape.cell_before.row_mut(slot).copy_from_slice(cell);
        }
        for (step, slots) in packing.steps.iter().enumerate() {
            let next = packing.steps.get(step + 1).cloned().unwrap_or_default();
            self.gates.forward(parameters, tape.joined.view(slots.clone()), tape.gates.view_mut(slots.clone()));
            dispatch!(cells_forward(tape, packing, slots.clone(), next.clone()));
            if let Some(readout) = self.readout {
                let state = tape.dropped_state.view(slots.clone());
                readout.forward(parameters, state, tape.readout.view_mut(slots.clone()));
                dispatch!(squash(tape.readout.view_mut(slots.clone()).values));
                for (slot, next) in slots.clone().zip(next) {
                    copy_short(&mut tape.joined.row_mut(next)[width..], &tape.readout.row(slot)[..feedback]);
                }
            }
        }
    }

    /// Back-propagates through time from the gradient of each slot's output, which it uses up.
    pub fn backward(
        &self,
        parameters: &[f32],
        gradient: &mut [f32],
        tape: &mut Tape,
        packing: &Packing,
        output_gradient: &mut Block,
    ) {
        let (width, feedback, sequences) = (self.width(), self.feedback(), packing.sequences());
        tape.gate_gradient.resize(sequences, 4 * width);
        tape.state_gradient.resize(sequences, width);
        // A sequence's row is first written at its last step, so until then it holds the zero that it should.
        tape.carried_gradient.resize_zeroed(sequences, width);
        tape.fed_back_gradient.resize_zeroed(sequences, feedback);
        tape.cell_gradient.resize_zeroed(sequences, width);
        self.gates.transposed(parameters, width, &mut tape.transposed);
        let feedback_weights = self.gates.weights.view(parameters).part(width..width + feedback);
        for (step, slots) in packing.steps.iter().enumerate().rev() {
            let running = || 0..slots.len();
            let state_gradient = tape.state_gradient.view_mut(running());
            if let Some(readout) = self.readout {
                for (rank, slot) in slots.clone().enumerate() {
                    let (fed_back, values) = (tape.fed_back_gradient.row(rank), tape.readout.row(slot));
                    for (total, fed_back, value) in itertools::izip!(output_gradient.row_mut(slot), fed_back, values) {
                        *total = (*total + fed_back) * (1.0 - value * value);
                    }
                }
                let from_readout = output_gradient.view(slots.clone());
                readout.backward(gradient, tape.dropped_state.view(slots.clone()), from_readout);
                multiply(state_gradient, Onto::Zero, from_readout, readout.weights.view(parameters));
            } else {
                state_gradient.values.copy_from_slice(output_gradient.view(slots.clone()).values);
            }
            dispatch!(cells_backward(tape, packing, step));
            let from_gates = tape.gate_gradient.view(running());
            self.gates.backward(gradient, tape.joined.view(slots.clone()), from_gates);
            let state_weights = tape.transposed.view(0..4 * width);
            multiply(tape.carried_gradient.view_mut(running()), Onto::Zero, from_gates, state_weights);
            dots(tape.fed_back_gradient.view_mut(running()), Onto::Zero, &[(from_gates, feedback_weights)]);
        }
        for rank in packing.steps.first().cloned().unwrap_or_default() {
            let (state, cell) = tape.initial.row_mut(packing.slots[rank].sequence).split_at_mut(width);
            state.copy_from_slice(tape.carried_gradient.row(rank));
            cell.copy_from_slice(tape.cell_gradient.row(rank));
        }
    }
}

#[inline(always)]
fn squash<S: Simd>(simd: S, values: &mut [f32]) {
    for slot in vectors_mut::<S>(values) {
        *slot = Lanes(simd, *slot).tanh().1;
    }
}

/// Activates one step's gates, and hands the state and the cell to the `next` slots.
#[inline(always)]
fn cells_forward<S: Simd>(simd: S, tape: &mut Tape, packing: &Packing, slots: Range<usize>, next: Range<usize>) {
    for (rank, slot) in slots.enumerate() {
        let gates = vectors_mut::<S>(tape.gates.row_mut(slot));
        let width = gates.len() / 4;
        let (opening, rest) = gates.split_at_mut(2 * width);
        let (candidate, output) = rest.split_at_mut(width);
        for gate in opening.iter_mut() {
            *gate = Lanes(simd, *gate).sigmoid().1;
        }
        for unit in 0..width {
            candidate[unit] = Lanes(simd, candidate[unit]).tanh().1;
            output[unit] = Lanes(simd, output[unit]).sigmoid().1;
        }
        let before = vectors::<S>(tape.cell_before.row(slot));
        let cell = vectors_mut::<S>(tape.squashed_cell.row_mut(slot));
        for unit in 0..width {
            let written = Lanes(simd, opening[unit]) * Lanes(simd, candidate[unit]);
            cell[unit] = Lanes(simd, opening[width + unit]).mul_add(Lanes(simd, before[unit]), written).1;
        }
        let masks = vectors::<S>(tape.masks.row(packing.slots[slot].sequence));
        let dropped = vectors_mut::<S>(tape.dropped_state.row_mut(slot));
        let mut carried = None;
        if rank < next.len() {
            let next_cell = vectors_mut::<S>(tape.cell_before.row_mut(next.start + rank));
            carried = Some((next_cell, vectors_mut::<S>(tape.joined.row_mut(next.start + rank))));
        }
        for unit in 0..width {
            let squashed = Lanes(simd, cell[unit]).tanh();
            let state = squashed * Lanes(simd, output[unit]);
            dropped[unit] = (state * Lanes(simd, masks[unit])).1;
            if let Some((next_cell, next_state)) = &mut carried {
                next_cell[unit] = cell[unit];
                next_state[unit] = (state * Lanes(simd, masks[width + unit])).1;
            }
            cell[unit] = squashed.1;
        }
    }
}

/// From the gradients of one step's output, of the next step's state and of its cell, to those of the gates.
#[inline(always)]
fn cells_backward<S: Simd>(simd: S, tape: &mut Tape, packing: &Packing, step: usize) {
    for (rank, slot) in packing.steps[step].clone().enumerate() {
        let gates = vectors::<S>(tape.gates.row(slot));
        let width = gates.len() / 4;
        let masks = vectors::<S>(tape.masks.row(packing.slots[slot].sequence));
        let (before, squashed) = (vectors::<S>(tape.cell_before.row(slot)), vectors::<S>(tape.squashed_cell.row(slot)));
        let from_output = vectors::<S>(tape.state_gradient.row(rank));
        let from_next = vectors::<S>(tape.carried_gradient.row(rank));
        let cell_gradient = vectors_mut::<S>(tape.cell_gradient.row_mut(rank));
        let out = vectors_mut::<S>(tape.gate_gradient.row_mut(rank));
        for unit in 0..width {
            let (input, forget) = (Lanes(simd, gates[unit]), Lanes(simd, gates[width + unit]));
            let (candidate, output) = (Lanes(simd, gates[2 * width + unit]), Lanes(simd, gates[3 * width + unit]));
            let squashed = Lanes(simd, squashed[unit]);
            let state = Lanes(simd, from_output[unit]) * Lanes(simd, masks[unit])
                + Lanes(simd, from_next[unit]) * Lanes(simd, masks[width + unit]);
            let cell = (state * output).mul_add(1.0 - squashed * squashed, Lanes(simd, cell_gradient[unit]));
            out[unit] = (cell * candidate * input * (1.0 - input)).1;
            out[width + unit] = (cell * Lanes(simd, before[unit]) * forget * (1.0 - forget)).1;
            out[2 * width + unit] = (cell * input * (1.0 - candidate * candidate)).1;
            out[3 * width + unit] = (state * squashed * output * (1.0 - output)).1;
            cell_gradient[unit] = (cell * forget).1;
        }
    }
}
