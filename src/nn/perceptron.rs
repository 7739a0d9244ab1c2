//! A small network for tables.

use rayon::prelude::*;

use super::loss::{Loss, cross_entropy};
use super::mlp::{Mlp, MlpPass, MlpShape};
use super::parameters::{Parameters, TensorLayout};
use super::train::{Backward, Objective, Schedule, Training, train};
use crate::error::Result;
use crate::linalg::Matrix;
use crate::progress::Silent;

/// Writes a row's inputs, which should be of order 1 in size.
pub type RowInputs<'a> = &'a (dyn Fn(usize, &mut [f32]) + Sync);

/// The size and training of a [`Perceptron`].
#[derive(Debug, Clone, Copy)]
pub struct PerceptronSettings {
    pub units: usize,
    pub schedule: Schedule,
}

impl Default for PerceptronSettings {
    fn default() -> Self {
        let schedule = Schedule {
            epochs: 20,
            batch: 256,
            learning_rate: 0.01,
            anneal: true,
            clip: 5.0,
            weight_decay: 0.01,
            patience: 3,
        };
        Self { units: 32, schedule }
    }
}

/// What a [`Perceptron`] learns.
#[derive(Clone, Copy)]
pub struct Targets<'a> {
    /// A column per output; NaN where a row has no target.
    pub values: &'a Matrix,
    /// Cross-entropy on targets in 0 to 1, with logits as outputs. Otherwise squared error: standardise the targets.
    pub logistic: bool,
    /// Added to the outputs in training, so that the network learns what another model left. Not added by `predict`.
    pub offsets: Option<&'a Matrix>,
}

/// One leaky-ReLU layer beside a linear path. Its outputs start at zero, and stay there unless validation improves.
#[derive(Debug, Clone)]
pub struct Perceptron {
    layers: Mlp,
    parameters: Parameters,
}

struct Table<'a> {
    layers: &'a Mlp,
    inputs: RowInputs<'a>,
    targets: Targets<'a>,
}

impl Objective for Table<'_> {
    type Scratch = (MlpPass, Vec<f32>);
    const SHARD: usize = 384;

    fn loss(
        &self,
        parameters: &[f32],
        rows: &[u32],
        backward: Option<Backward>,
        (pass, wanted): &mut Self::Scratch,
    ) -> Loss {
        let Targets { values, logistic, offsets } = self.targets;
        let width = values.columns();
        pass.input.resize(rows.len(), self.layers.inputs());
        rows.iter().enumerate().for_each(|(at, &row)| (self.inputs)(row as usize, pass.input.row_mut(at)));
        let mut loss = Loss::default();
        let gradient = backward.map(|backward| backward.gradient);
        self.layers.run(parameters, pass, rows.len(), 0, gradient, &mut |span, outputs| {
            wanted.clear();
            for (&row, outputs) in rows[span].iter().zip(outputs.chunks_exact_mut(width)) {
                wanted.extend(values.row(row as usize).iter().copied());
                let offsets = offsets.map_or(&[][..], |offsets| offsets.row(row as usize));
                outputs.iter_mut().zip(offsets).for_each(|(output, offset)| *output += offset);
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
    /// Trains on `rows`, and stops early by `validation`.
    pub fn fit(
        width: usize,
        inputs: RowInputs,
        targets: Targets,
        rows: &[u32],
        validation: &[u32],
        settings: PerceptronSettings,
        seed: u64,
    ) -> Result<Self> {
        let mut layout = TensorLayout::new(seed);
        let outputs = targets.values.columns();
        let shape = MlpShape {
            inputs: width,
            hidden_inputs: width,
            units: settings.units,
            outputs,
            separate: false,
            direct: &|_, _| true,
        };
        let layers = Mlp::new(&mut layout, shape);
        let training = Training {
            network: "small network",
            items: rows,
            validation,
            schedule: settings.schedule,
            seed,
            progress: &Silent,
        };
        let (parameters, _) = train(&Table { layers: &layers, inputs, targets }, layout, training)?;
        Ok(Self { layers, parameters })
    }

    /// The outputs for rows `0..rows`.
    pub fn predict(&self, rows: usize, inputs: RowInputs) -> Matrix {
        const CHUNK: usize = 960;
        let chunks = (0..rows.div_ceil(CHUNK)).into_par_iter().map_init(MlpPass::default, |pass, chunk| {
            let (first, mut out) = (chunk * CHUNK, Vec::new());
            self.layers.predict(
                &self.parameters,
                pass,
                CHUNK.min(rows - first),
                &|row, out| inputs(first + row, out),
                &mut out,
            );
            out
        });
        Matrix::from_values(rows, self.layers.outputs(), chunks.collect::<Vec<_>>().concat())
    }
}
