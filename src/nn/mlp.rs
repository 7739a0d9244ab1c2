//! Fused heads: one leaky-ReLU layer and a linear path, run forward and backward while their rows are in cache.

use std::ops::Range;

use pulp::Simd;

use super::dense::{Dense, Narrow};
use super::parameters::{Tensor, TensorLayout};
use crate::linalg::simd::{LANES, Lanes, dispatch, padded, vectors, vectors_mut};
use crate::linalg::{Block, Onto, View, ViewMut, add_transposed_product, dots, multiply};

pub(super) const LEAK: f32 = 0.2;
const ROWS_AT_ONCE: usize = 48;

/// The size and wiring of a set of heads.
#[derive(Clone, Copy)]
pub struct MlpShape<'a> {
    pub inputs: usize,
    /// The hidden layer sees only this many of the first inputs.
    pub hidden_inputs: usize,
    /// Hidden units in all, or for each output if `separate`.
    pub units: usize,
    pub outputs: usize,
    /// Gives each output hidden units of its own.
    pub separate: bool,
    /// Whether an input (first) also reaches an output (second) directly.
    pub direct: &'a dyn Fn(usize, usize) -> bool,
}

impl MlpShape<'_> {
    /// Heads in which every input reaches every hidden unit and every output.
    pub fn full(inputs: usize, units: usize, outputs: usize) -> Self {
        Self { inputs, hidden_inputs: inputs, units, outputs, separate: false, direct: &|_, _| true }
    }
}

/// Turns the outputs of some rows (row by row, then padding) into their gradients.
pub type ScoreRows<'a> = &'a mut dyn FnMut(Range<usize>, &mut [f32]);

#[derive(Debug, Clone)]
pub struct Mlp {
    pub(super) hidden: Dense,
    pub(super) output: Narrow,
    /// A row per output.
    pub(super) direct: Tensor,
}

/// The working memory of [`Mlp::run`].
#[derive(Debug, Default)]
pub struct MlpPass {
    pub input: Block,
    /// The gradient of the leading inputs.
    pub input_gradient: Block,
    hidden: Block,
    hidden_gradient: Block,
    scores: Vec<f32>,
    transposed: Block,
}

impl Mlp {
    /// The outputs start at zero, so that an untrained network changes nothing.
    pub fn new(layout: &mut TensorLayout, shape: MlpShape) -> Self {
        let units = if shape.separate { shape.units * shape.outputs } else { shape.units };
        let spread = (3.0 / shape.hidden_inputs.max(1) as f32).sqrt();
        let reads = |unit: usize, output| !shape.separate || unit / shape.units == output;
        Self {
            hidden: Dense::new(layout, shape.hidden_inputs, units, &|_, _| Some(spread)),
            output: Narrow::new(layout, units, shape.outputs, &|unit, output| reads(unit, output).then_some(0.0)),
            direct: layout
                .tensor(shape.outputs, shape.inputs, &|output, input| (shape.direct)(input, output).then_some(0.0)),
        }
    }

    pub fn inputs(&self) -> usize {
        self.direct.columns
    }

    pub fn outputs(&self) -> usize {
        self.output.outputs()
    }

    /// Appends to `out` the outputs of `rows` rows, whose inputs `fill` writes.
    pub fn predict(
        &self,
        parameters: &[f32],
        pass: &mut MlpPass,
        rows: usize,
        fill: &dyn Fn(usize, &mut [f32]),
        out: &mut Vec<f32>,
    ) {
        pass.input.resize(rows, self.inputs());
        (0..rows).for_each(|row| fill(row, pass.input.row_mut(row)));
        self.run(parameters, pass, rows, 0, None, &mut |rows, outputs| {
            out.extend_from_slice(&outputs[..rows.len() * self.outputs()]);
        });
    }

    /// Scores the first `rows` of `pass.input`. With a gradient, also goes backward, as far as the `leading` inputs.
    pub fn run(
        &self,
        parameters: &[f32],
        pass: &mut MlpPass,
        rows: usize,
        leading: usize,
        mut gradient: Option<&mut [f32]>,
        score: ScoreRows,
    ) {
        let MlpPass { input, input_gradient, hidden, hidden_gradient, scores, transposed } = pass;
        let (units, outputs, direct) = (self.hidden.outputs(), self.outputs(), self.direct.view(parameters));
        hidden.resize(ROWS_AT_ONCE, units);
        hidden_gradient.resize(ROWS_AT_ONCE, units);
        let mut to_inputs = None;
        if gradient.is_some() {
            input_gradient.resize(rows, leading);
            to_inputs = (leading >= LANES).then(|| self.hidden.transposed(parameters, leading, transposed));
        }
        for start in (0..rows).step_by(ROWS_AT_ONCE) {
            let span = start..rows.min(start + ROWS_AT_ONCE);
            let (input, rows) = (input.view(span.clone()), span.len());
            self.hidden.forward(parameters, input, hidden.view_mut(0..rows));
            dispatch!(leak(hidden.view_mut(0..rows).values));
            let hidden = hidden.view(0..rows);
            scores.resize(padded(rows * outputs), 0.0);
            let output = ViewMut { values: scores, rows, columns: outputs, stride: outputs };
            let paths = [(hidden, self.output.weights.view(parameters)), (input, direct)];
            dots(output, Onto::Row(self.output.bias.view(parameters).values), &paths);
            score(span.clone(), scores);

            let Some(gradient) = gradient.as_deref_mut() else { continue };
            let from_output = View { values: scores, rows, columns: outputs, stride: outputs };
            self.output.backward(gradient, hidden, from_output);
            multiply(hidden_gradient.view_mut(0..rows), Onto::Zero, from_output, self.output.weights.view(parameters));
            add_transposed_product(self.direct.view_mut(gradient), from_output, input);
            dispatch!(leak_backward(hidden_gradient.view_mut(0..rows).values, hidden.values));
            let from_hidden = hidden_gradient.view(0..rows);
            self.hidden.backward(gradient, input, from_hidden);
            multiply(input_gradient.view_mut(span.clone()), Onto::Zero, from_output, direct);
            let totals = input_gradient.view_mut(span);
            match to_inputs {
                Some(weights) => multiply(totals, Onto::Itself, from_hidden, weights),
                None => dots(totals, Onto::Itself, &[(from_hidden, self.hidden.weights.view(parameters))]),
            }
        }
    }
}

#[inline(always)]
fn leak<S: Simd>(simd: S, values: &mut [f32]) {
    for slot in vectors_mut::<S>(values) {
        let value = Lanes(simd, *slot);
        *slot = value.if_positive(value, value * LEAK).1;
    }
}

#[inline(always)]
fn leak_backward<S: Simd>(simd: S, gradients: &mut [f32], activations: &[f32]) {
    for (slot, &activation) in vectors_mut::<S>(gradients).iter_mut().zip(vectors::<S>(activations)) {
        let gradient = Lanes(simd, *slot);
        *slot = Lanes(simd, activation).if_positive(gradient, gradient * LEAK).1;
    }
}
