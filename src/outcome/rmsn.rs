//! The recurrent marginal structural network: an encoder reads the history and forecasts one step, and an adapter
//! hands its state to a decoder that reads the planned treatments of the later steps.

use itertools::Itertools;
use rand::RngExt;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::frame::Frame;
use super::queries::Queries;
use super::settings::Networks;
use crate::decisions::StabilisedWeights;
use crate::error::Result;
use crate::history::{Features, History, Source, Statistic};
use crate::linalg::{Block, Matrix, concatenate};
use crate::nn::{
    Backward, Curve, Dense, Dropout, Loss, LstmShape, MlpShape, Objective, PackedStep, Parameters, Recurrent,
    RecurrentPass, Span, TensorLayout, Training, train,
};
use crate::panel::Cohort;

/// The weight of learning each error's size, small so that it takes little from learning the mean.
const SPREAD_WEIGHT: f32 = 0.02;

/// Each head gives every target's standardised value or logit, then the log of its error's size.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct Layers {
    /// Its heads read its state, the origin's treatments, and the origin's inputs.
    encoder: Recurrent,
    /// From what the encoder's heads read to the decoder's first state and cell.
    adapter: Dense,
    decoder: Recurrent,
    additive_substitutes: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Rmsn {
    layers: Layers,
    #[serde(skip)]
    pub parameters: Parameters,
    #[serde(skip)]
    pub curve: Curve,
}

#[derive(Default)]
struct RmsnPass {
    encoder: RecurrentPass,
    decoder: RecurrentPass,
    handed: Block,
    handed_gradient: Block,
    transposed: Block,
    /// For each decoded sequence, its origin's position in the encoder's packing and its planned rows.
    decoded: Vec<(usize, Span)>,
}

/// What the encoder reads. It never reads a row's own treatments: only its heads do. Nor is it told the time, so that
/// what it learns of a treatment carries over to rows, such as the first, in which nobody is given it.
struct EncoderInputs<'a> {
    history: History<'a>,
    layer: Features,
    heads: Features,
}

impl<'a> EncoderInputs<'a> {
    fn new(history: History<'a>, additive_substitutes: bool) -> Self {
        let known = [Source::Input, Source::Residual, Source::Substitute];
        let present = Features::from_iter(history.now(if additive_substitutes { &known[..2] } else { &known }));
        let layer = present.and(Statistic::Lag(1), Source::Treatment, history.columns(Source::Treatment));
        Self { history, layer, heads: Features::from_iter(history.now(&[Source::Treatment])).then(history.now(&known)) }
    }

    fn writer(&self, features: &Features) -> impl FnMut(PackedStep, &mut [f32]) + use<'a> {
        let (mut reader, residuals) =
            (self.history.reader(features), features.of_source(Source::Residual).collect_vec());
        move |slot, out| {
            reader.write(slot.row, out);
            // A sequence that starts late starts like any other, with no residual.
            if slot.step == 0 {
                residuals.iter().for_each(|&place| out[place] = 0.0);
            }
        }
    }
}

impl Layers {
    fn new(layout: &mut TensorLayout, frame: &Frame, inputs: &EncoderInputs, networks: Networks) -> Self {
        let Networks { outcome: network, additive_substitutes, .. } = networks;
        let additive = if additive_substitutes { inputs.heads.of_source(Source::Substitute).count() } else { 0 };
        let treatments = frame.data.treatments.columns();
        let mut recurrent = |inputs, extras: usize, additive| {
            let outputs = 2 * frame.targets.count();
            let heads = MlpShape {
                inputs: extras,
                hidden_inputs: extras - additive,
                units: network.head_units,
                outputs,
                separate: false,
                direct: &|_, _| true,
            };
            Recurrent::new(layout, LstmShape { inputs, units: network.units, feedback: 0 }, heads, true)
        };
        let encoder = recurrent(inputs.layer.len(), inputs.heads.len(), additive);
        let decoder = recurrent(1 + treatments, 1 + treatments, 0);
        let (width, spread) = (decoder.layer_outputs(), (1.0 / encoder.head_inputs() as f32).sqrt());
        let adapter = Dense::new(layout, encoder.head_inputs(), 2 * width, &|_, to| {
            (to % width < network.units).then_some(spread)
        });
        Self { encoder, adapter, decoder, additive_substitutes }
    }

    fn encode(
        &self,
        parameters: &[f32],
        pass: &mut RecurrentPass,
        inputs: &EncoderInputs,
        spans: &mut dyn Iterator<Item = Span>,
        dropout: Dropout,
    ) {
        self.encoder.load(pass, spans, &mut inputs.writer(&inputs.layer), &mut inputs.writer(&inputs.heads));
        self.encoder.forward(parameters, pass, dropout);
    }

    /// Runs the decoder from `scratch.handed` over `scratch.decoded`, whose spans are rows of `planned`.
    fn decode(&self, parameters: &[f32], scratch: &mut RmsnPass, planned: &[f32], treatments: usize, dropout: Dropout) {
        let inputs = |slot: PackedStep, out: &mut [f32]| {
            concatenate(out, &[&[2.0 / (slot.step + 1) as f32 - 1.0], &planned[slot.row * treatments..][..treatments]]);
        };
        let sequences = 0..scratch.decoded.len();
        self.decoder.load(
            &mut scratch.decoder,
            &mut scratch.decoded.iter().map(|&(_, span)| span),
            &mut { inputs },
            &mut { inputs },
        );
        self.adapter.forward(
            parameters,
            scratch.handed.view(sequences.clone()),
            scratch.decoder.initial().view_mut(sequences),
        );
        self.decoder.forward(parameters, &mut scratch.decoder, dropout);
    }
}

/// What the networks learn from: for each step, a row per origin with each target's value, then its weight.
pub struct WeightedTargets(Vec<Matrix>);

impl WeightedTargets {
    pub fn new(cohort: &Cohort, frame: &Frame, weights: Vec<StabilisedWeights>, emphasis: f32) -> Self {
        let count = frame.targets.count();
        let emphasised = Matrix::from_fn(frame.data.rows(), count, |origin, target| {
            frame.anchor(origin, 0, target).map_or(1.0, |anchor| anchor.unit.powf(emphasis.into()))
        });
        let mean = |target| {
            cohort.training_rows().map(|row| emphasised[(row, target)]).sum::<f64>() / cohort.workload().rows as f64
        };
        let means: Vec<f64> = (0..count).map(mean).collect();
        let step = |(ahead, weights): (usize, StabilisedWeights)| {
            frame.data.by_row(2 * count, |(): &mut (), units, out| {
                for (origin, out) in (frame.data.units.starts[units.start]..).zip(out.chunks_exact_mut(2 * count)) {
                    for target in 0..count {
                        out[target] = frame.standardised(origin, ahead, target);
                        out[count + target] = weights.values[(origin, frame.weight_column(target))]
                            * (emphasised[(origin, target)] / means[target]) as f32;
                    }
                }
            })
        };
        Self(weights.into_iter().enumerate().map(step).collect())
    }
}

struct WeightedLoss<'a> {
    layers: &'a Layers,
    frame: &'a Frame<'a>,
    inputs: EncoderInputs<'a>,
    examples: &'a WeightedTargets,
    dropout: f32,
    /// One origin in this many is decoded in a pass, so that the cost does not grow with the horizon.
    stride: usize,
    /// If nobody is treated in a first row, nothing shows the network what treatment does with no history. Half of the
    /// sequences then start at the second row, before which nothing was given either.
    starts_late: bool,
}

impl WeightedLoss<'_> {
    /// Adds one forecast to the loss, and leaves its gradient in `outputs`.
    fn score(&self, loss: &mut Loss, origin: usize, ahead: usize, share: f32, outputs: &mut [f32]) {
        let (values, weights) = self.examples.0[ahead].row(origin).split_at(outputs.len() / 2);
        let (means, log_spreads) = outputs.split_at_mut(values.len());
        for (index, target) in self.frame.targets.list.iter().enumerate() {
            let (mean, value, weight) = (means[index], values[index], share * weights[index]);
            if target.baseline().is_some() && !value.is_nan() {
                // The gradient of a Laplace likelihood in its log scale, bounded against outliers.
                let relative_error = (value - mean).abs() * (-log_spreads[index].clamp(-12.0, 12.0)).exp();
                log_spreads[index] = share * SPREAD_WEIGHT * (1.0 - relative_error).max(-8.0);
                means[index] = loss.add_squared(mean, value, weight);
            } else {
                log_spreads[index] = 0.0;
                means[index] = loss.add_logistic(mean, value, weight);
            }
        }
    }
}

impl Objective for WeightedLoss<'_> {
    type Scratch = Box<RmsnPass>;

    fn loss(&self, parameters: &[f32], units: &[u32], backward: Option<Backward>, scratch: &mut Self::Scratch) -> Loss {
        let (Layers { encoder, adapter, decoder, .. }, frame) = (self.layers, self.frame);
        let (mut gradient, mut rng) = backward.map(|Backward { gradient, rng }| (gradient, rng)).unzip();
        let phase = rng.as_mut().map_or(0, |rng| rng.random_range(0..self.stride));
        let half = rng.as_mut().filter(|_| self.starts_late).map_or(0, |rng| rng.random_range(0..2));
        let mut spans = units.iter().map(|&unit| {
            let rows = frame.data.units.rows(unit as usize);
            Span::from(rows.start + usize::from(self.starts_late && unit % 2 == half && rows.len() > 1)..rows.end)
        });
        let mut loss = Loss::default();

        let dropout = Dropout::in_training(self.dropout, rng.as_deref_mut());
        self.layers.encode(parameters, &mut scratch.encoder, &self.inputs, &mut spans, dropout);
        encoder.score(parameters, &mut scratch.encoder, gradient.as_deref_mut(), &mut |slot, outputs| {
            self.score(&mut loss, slot.row, 0, 1.0, outputs)
        });

        let later_steps = frame.targets.horizon - 1;
        scratch.decoded.clear();
        for (position, slot) in scratch.encoder.packing.slots.iter().enumerate() {
            let length = later_steps.min(frame.remaining(slot.row) - 1);
            if length > 0 && (slot.row + phase).is_multiple_of(self.stride) {
                scratch.decoded.push((position, Span { first_row: slot.row + 1, length }));
            }
        }
        let sequences = 0..scratch.decoded.len();
        if !sequences.is_empty() {
            scratch.handed.resize(sequences.len(), adapter.inputs());
            for (sequence, &(position, _)) in scratch.decoded.iter().enumerate() {
                scratch.handed.row_mut(sequence).copy_from_slice(scratch.encoder.head_input(position));
            }
            let treatments = &frame.data.treatments;
            self.layers.decode(
                parameters,
                scratch,
                treatments.values(),
                treatments.columns(),
                Dropout::in_training(self.dropout, rng),
            );
            // The later steps together count as much as the first.
            let share = self.stride as f32 / later_steps as f32;
            decoder.score(parameters, &mut scratch.decoder, gradient.as_deref_mut(), &mut |slot, outputs| {
                self.score(&mut loss, slot.row - slot.step - 1, slot.step + 1, share, outputs);
            });
        }

        let Some(gradient) = gradient else { return loss };
        if !sequences.is_empty() {
            decoder.backward(parameters, &mut scratch.decoder, gradient);
            let from_decoder = scratch.decoder.initial().view(sequences.clone());
            adapter.backward(gradient, scratch.handed.view(sequences), from_decoder);
            adapter.input_gradient(
                parameters,
                from_decoder,
                encoder.layer_outputs(),
                &mut scratch.transposed,
                &mut scratch.handed_gradient,
            );
            for (sequence, &(position, _)) in scratch.decoded.iter().enumerate() {
                let totals = scratch.encoder.output_gradient(position);
                totals.iter_mut().zip(scratch.handed_gradient.row(sequence)).for_each(|(total, term)| *total += term);
            }
        }
        encoder.backward(parameters, &mut scratch.encoder, gradient);
        loss
    }
}

impl Rmsn {
    /// Trains the encoder, the adapter and the decoder together.
    pub fn fit(
        frame: &Frame,
        history: History,
        examples: &WeightedTargets,
        networks: Networks,
        training: Training,
    ) -> Result<Self> {
        let mut layout = TensorLayout::new(training.seed);
        let inputs = EncoderInputs::new(history, networks.additive_substitutes);
        let layers = Layers::new(&mut layout, frame, &inputs, networks);
        for target in (0..frame.targets.count()).filter(|&target| frame.targets.list[target].baseline().is_none()) {
            for recurrent in [&layers.encoder, &layers.decoder] {
                recurrent.start_at_rate(
                    &mut layout,
                    target,
                    frame.data.rows_of(training.items).map(|row| examples.0[0][(row, target)]),
                );
            }
        }
        let stride = (frame.targets.horizon - 1).max(1);
        let mut first_rows = frame.data.spans(training.items).map(|span| frame.data.treatments.row(span.first_row));
        let starts_late = first_rows.all(|given| !given.contains(&1.0));
        let objective = WeightedLoss {
            layers: &layers,
            frame,
            inputs,
            examples,
            dropout: networks.outcome.dropout,
            stride,
            starts_late,
        };
        let (parameters, curve) = train(&objective, layout, training)?;
        Ok(Self { layers, parameters, curve })
    }

    /// A line per planned step: each target's standardised value or logit, then the log of each one's spread.
    pub fn answer(&self, frame: &Frame, history: History, queries: &Queries) -> Matrix {
        let (width, inputs) =
            (self.layers.encoder.outputs(), EncoderInputs::new(history, self.layers.additive_substitutes));
        let mut answer = Matrix::filled(queries.line_count(), width, 0.0);
        let shards = queries.shards(frame, answer.values_mut(), width).into_par_iter();
        shards.for_each_init(Box::<RmsnPass>::default, |scratch, (shard, out)| {
            self.answer_shard(scratch, frame, &inputs, queries, shard, out)
        });
        answer
    }

    fn answer_shard(
        &self,
        scratch: &mut RmsnPass,
        frame: &Frame,
        inputs: &EncoderInputs,
        queries: &Queries,
        shard: std::ops::Range<usize>,
        out: &mut [f32],
    ) {
        let (Layers { encoder, adapter, decoder, .. }, parameters) = (&self.layers, &self.parameters[..]);
        let (width, first_line) = (encoder.outputs(), queries.lines(shard.start).start);
        // Each unit is read up to its latest origin and no further.
        let (mut spans, mut sequences) = (Vec::new(), Vec::new());
        for (_, origins) in
            &shard.clone().map(|query| queries.origin(query)).chunk_by(|&origin| frame.data.unit_of[origin])
        {
            let latest = origins.inspect(|_| sequences.push(spans.len())).max().unwrap_or_default();
            spans.push(Span::from(latest - frame.data.steps[latest] as usize..latest + 1));
        }
        self.layers.encode(parameters, &mut scratch.encoder, inputs, &mut spans.into_iter(), Dropout::Off);

        let hand_over = |at: usize, row: &mut [f32]| {
            let (query, line) = (shard.start + at, queries.lines(shard.start + at).start);
            let position =
                scratch.encoder.packing.position(sequences[at], frame.data.steps[queries.origin(query)] as usize);
            let planned = queries.planned(line..line + 1);
            row.copy_from_slice(scratch.encoder.head_input(position));
            row[encoder.layer_outputs()..][..planned.len()].copy_from_slice(planned);
        };
        let mut first_steps = Vec::new();
        encoder.score_rows(parameters, &mut scratch.decoder, shard.len(), &hand_over, &mut first_steps);
        scratch.decoded.clear();
        scratch.handed.resize(shard.len(), adapter.inputs());
        for (at, first_step) in first_steps.chunks_exact(width).enumerate() {
            let lines = queries.lines(shard.start + at);
            out[(lines.start - first_line) * width..][..width].copy_from_slice(first_step);
            if lines.len() > 1 {
                hand_over(at, scratch.handed.row_mut(scratch.decoded.len()));
                scratch.decoded.push((at, Span::from(lines.start + 1..lines.end)));
            }
        }
        self.layers.decode(
            parameters,
            scratch,
            queries.planned(0..queries.line_count()),
            frame.data.treatments.columns(),
            Dropout::Off,
        );
        decoder.score(parameters, &mut scratch.decoder, None, &mut |slot, outputs| {
            out[(slot.row - first_line) * width..][..width].copy_from_slice(outputs);
        });
    }
}
