//! The recurrent marginal structural network: an encoder reads the history and forecasts one step, and an adapter
//! hands its state to a decoder that reads the planned treatments of the later steps.

use std::ops::Range;

use itertools::Itertools;

use super::frame::Frame;
use super::queries::Queries;
use crate::error::Result;
use crate::history::{History, NetworkFeatures};
use crate::linalg::{Matrix, View, copy_short};
use crate::nn::{
    Dense, Dropout, LstmShape, MlpPass, MlpShape, NamedTensor, PackedStep, Parameters, Recurrent, RecurrentPass,
    TensorLayout,
};

/// Each head gives every target's standardised value or logit, then the log of its error's size.
#[derive(Debug, Clone)]
pub struct RmsnLayers {
    /// Its heads read its state, the origin's treatments, and the origin's inputs.
    pub(super) encoder: Recurrent,
    /// From what the encoder's heads read to the decoder's first state and cell.
    pub(super) adapter: Dense,
    pub(super) decoder: Recurrent,
}

/// Networks of one shape, whose outputs are averaged.
#[derive(Debug, Clone)]
pub struct Rmsn {
    /// What the encoder reads.
    pub features: NetworkFeatures,
    pub layers: RmsnLayers,
    pub members: Vec<Parameters>,
}

impl RmsnLayers {
    /// From the encoder's shape. The decoder is as large, and reads the step and the treatments.
    pub fn new(layout: &mut TensorLayout, lstm: LstmShape, heads: MlpShape, treatments: usize) -> Self {
        let (encoder, inputs) = (Recurrent::new(layout, lstm, heads, true), 1 + treatments);
        let heads = MlpShape::full(inputs, heads.units, heads.outputs);
        let decoder = Recurrent::new(layout, LstmShape { inputs, ..lstm }, heads, true);
        let (width, spread) = (decoder.lstm.outputs(), (1.0 / encoder.heads.inputs() as f32).sqrt());
        let spread = &|_, to| (to % width < lstm.units).then_some(spread);
        Self { adapter: Dense::new(layout, encoder.heads.inputs(), 2 * width, spread), encoder, decoder }
    }

    /// Its tensors, with names that begin with `prefix`.
    pub fn tensors(&self, prefix: &str) -> Vec<NamedTensor> {
        let mut tensors = self.encoder.tensors(&format!("{prefix}.encoder"));
        tensors.push(self.encoder.lstm.named(format!("{prefix}.adapter.weights"), self.adapter.weights, [1, 2]));
        tensors.push(self.encoder.lstm.named(format!("{prefix}.adapter.bias"), self.adapter.bias, [0, 2]));
        tensors.extend(self.decoder.tensors(&format!("{prefix}.decoder")));
        tensors
    }

    /// Packs the decoder's sequences, whose `spans` are rows of the `planned` treatments.
    pub(super) fn load_decoder(&self, pass: &mut RecurrentPass, spans: &[Range<usize>], planned: &[f32]) {
        let inputs = |slot: PackedStep, out: &mut [f32]| {
            let treatments = out.len() - 1;
            out[0] = 2.0 / (slot.step + 1) as f32 - 1.0;
            copy_short(&mut out[1..], &planned[slot.row * treatments..][..treatments]);
        };
        self.decoder.load(pass, spans, &mut { inputs }, &mut { inputs });
    }

    /// Runs the loaded decoder. `origins` has, for each sequence, what the encoder's heads read at its origin.
    pub(super) fn decode(&self, parameters: &[f32], pass: &mut RecurrentPass, origins: View, dropout: Dropout) {
        self.adapter.forward(parameters, origins, pass.initial().view_mut(0..origins.rows));
        self.decoder.forward(parameters, pass, dropout);
    }
}

#[derive(Default)]
struct ForecastPass {
    encoder: RecurrentPass,
    /// The encoder's heads, with a row per query.
    first_steps: MlpPass,
    decoder: RecurrentPass,
}

impl Rmsn {
    /// A line per planned step: each target's standardised value or logit, then the log of each one's spread.
    pub(super) fn outputs(&self, frame: &Frame, history: History, queries: &Queries) -> Result<Matrix<f64>> {
        let (RmsnLayers { encoder, decoder, .. }, data) = (&self.layers, frame.data);
        let places = self.features.treatment_places(history);
        let mut outputs = queries.by_line(frame, |pass: &mut ForecastPass, shard| {
            // Each unit is read up to its latest origin and no further.
            let (mut histories, mut sequences) = (Vec::new(), Vec::new());
            let origins = shard.sequences.clone().map(|query| queries.origin(query)).collect_vec();
            for of_unit in origins.chunk_by(|&a, &b| data.unit_of[a] == data.unit_of[b]) {
                let latest = of_unit.iter().copied().max().unwrap_or_default();
                sequences.extend(of_unit.iter().map(|_| histories.len()));
                histories.push(latest - data.steps[latest] as usize..latest + 1);
            }
            self.features.load(history, encoder, &mut pass.encoder, &histories);
            let lines = shard.sequences.clone().map(|query| queries.lines(query)).collect_vec();
            let later_lines = lines.iter().map(|lines| lines.start + 1..lines.end).collect_vec();
            self.layers.load_decoder(&mut pass.decoder, &later_lines, queries.planned(0..queries.line_count()));

            let mut add = |line: usize, outputs: &[f32]| {
                shard.row(line).iter_mut().zip(outputs).for_each(|(sum, &output)| *sum += f64::from(output));
            };
            for parameters in &self.members {
                encoder.forward(parameters, &mut pass.encoder, Dropout::Off);
                let under_plan = |at: usize, row: &mut [f32]| {
                    let position = pass.encoder.packing.position(sequences[at], data.steps[origins[at]] as usize);
                    row.copy_from_slice(pass.encoder.heads.input.row(position));
                    for (place, &given) in places.iter().zip(queries.planned(lines[at].clone())) {
                        place.iter().for_each(|place| row[encoder.lstm.outputs() + place] = given);
                    }
                };
                let mut first_steps = Vec::new();
                encoder.heads.predict(parameters, &mut pass.first_steps, lines.len(), &under_plan, &mut first_steps);
                for (lines, outputs) in lines.iter().zip(first_steps.chunks(encoder.heads.outputs())) {
                    add(lines.start, outputs);
                }
                if !pass.decoder.packing.slots.is_empty() {
                    let origins = pass.first_steps.input.view(0..lines.len());
                    self.layers.decode(parameters, &mut pass.decoder, origins, Dropout::Off);
                    decoder.score(parameters, &mut pass.decoder, None, &mut |slot, row| add(slot.row, row));
                }
            }
        })?;
        outputs.values_mut().iter_mut().for_each(|sum| *sum /= self.members.len() as f64);
        Ok(outputs)
    }
}
