//! A small network for tables.

use super::loss::{Loss, cross_entropy};
use super::mlp::{Mlp, MlpPass, MlpShape};
use super::parameters::{Parameters, TensorLayout};
use super::train::{Backward, Objective, Training, train};
use crate::error::Result;
use crate::linalg::Matrix;

/// What a [`Perceptron`] learns.
#[derive(Clone, Copy)]
pub struct PerceptronTargets<'a> {
    /// A column per output; NaN where a row has no target.
    pub values: &'a Matrix,
    /// Cross-entropy on targets in 0 to 1, with logits as outputs. Otherwise squared error: standardise the targets.
    pub logistic: bool,
    /// Added to the outputs in training, so that the network learns what another model left. Not added by `predict`.
    pub offsets: &'a Matrix,
}

/// One leaky-ReLU layer beside a linear path. Its outputs start at zero, and stay there unless validation improves.
#[derive(Debug, Clone)]
pub struct Perceptron {
    layers: Mlp,
    parameters: Parameters,
}

struct TableLoss<'a> {
    layers: &'a Mlp,
    inputs: &'a Matrix,
    targets: PerceptronTargets<'a>,
}

impl Objective for TableLoss<'_> {
    type Scratch = (MlpPass, Vec<f32>);
    const SHARD: usize = 384;

    fn loss(&self, parameters: &[f32], rows: &[u32], backward: Option<Backward>, scratch: &mut Self::Scratch) -> Loss {
        let (pass, wanted) = scratch;
        let PerceptronTargets { values, logistic, offsets } = self.targets;
        let width = values.columns();
        pass.input.resize(rows.len(), self.layers.inputs());
        for (at, &row) in rows.iter().enumerate() {
            pass.input.row_mut(at).copy_from_slice(self.inputs.row(row as usize));
        }
        let mut loss = Loss::default();
        let gradient = backward.map(|backward| backward.gradient);
        self.layers.run(parameters, pass, rows.len(), 0, gradient, &mut |span, outputs| {
            wanted.clear();
            for (&row, outputs) in rows[span].iter().zip(outputs.chunks_exact_mut(width)) {
                wanted.extend(values.row(row as usize).iter().copied());
                outputs.iter_mut().zip(offsets.row(row as usize)).for_each(|(output, offset)| *output += offset);
            }
            if logistic {
                wanted.resize(outputs.len(), f32::NAN);
                loss += cross_entropy(outputs, wanted);
            } else {
                for (output, &target) in outputs.iter_mut().zip(wanted.iter()) {
                    *output = loss.add_squared(*output, target, 1.0);
                }
            }
        });
        loss
    }
}

impl Perceptron {
    /// The training's items are rows of `inputs`, which should be of order 1 in size.
    pub fn fit(inputs: &Matrix, targets: PerceptronTargets, units: usize, training: Training) -> Result<Self> {
        let mut layout = TensorLayout::new(training.seed);
        let layers = Mlp::new(&mut layout, MlpShape::full(inputs.columns(), units, targets.values.columns()));
        let (parameters, _) = train(&TableLoss { layers: &layers, inputs, targets }, layout, training)?;
        Ok(Self { layers, parameters })
    }

    /// The outputs for some rows, which `inputs` writes.
    pub fn predict(&self, rows: usize, inputs: &dyn Fn(usize, &mut [f32])) -> Matrix {
        let mut outputs = Vec::new();
        self.layers.predict(&self.parameters, &mut MlpPass::default(), rows, inputs, &mut outputs);
        Matrix::from_values(rows, self.layers.outputs(), outputs)
    }
}
