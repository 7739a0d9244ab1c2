//! Training the R-MSN: its encoder, adapter and decoder together, on one weighted loss.

use itertools::Itertools;
use rand::RngExt;
use rayon::prelude::*;

use super::frame::Frame;
use super::rmsn::{Rmsn, RmsnLayers};
use super::settings::Networks;
use crate::decisions::StabilisedWeights;
use crate::error::Result;
use crate::history::{Features, History, NetworkFeatures, Source, Statistic};
use crate::linalg::{Block, Matrix, Onto, multiply};
use crate::nn::{Backward, Curve, Dropout, Loss, LstmShape, MlpShape, Objective, RecurrentPass, TensorLayout, train};
use crate::panel::Cohort;
use crate::seed;

/// The weight of learning each error's size, small so that it takes little from learning the mean.
const SPREAD_WEIGHT: f32 = 0.02;

/// What the networks learn from.
pub struct RmsnTrainingSet<'a> {
    cohort: &'a Cohort<'a>,
    frame: &'a Frame<'a>,
    history: History<'a>,
    features: NetworkFeatures,
    /// For each step, a row per origin with each target's value, then its weight.
    by_step: Vec<Matrix>,
    /// One origin in this many is decoded in a pass, so that the cost does not grow with the horizon.
    stride: usize,
    /// If nobody is treated in a first row, nothing shows the network what treatment does with no history. Half of the
    /// sequences then start at the second row, before which nothing was given either.
    starts_late: bool,
}

/// The encoder never reads a row's own treatments: only its heads do. Nor is it told the time, so that what it learns
/// of a treatment carries over to rows, such as the first, in which nobody is given it.
fn encoder_features(history: History, additive_substitutes: bool) -> NetworkFeatures {
    let known = [Source::Input, Source::Residual, Source::Substitute];
    let present = Features::from_iter(history.now(if additive_substitutes { &known[..2] } else { &known }));
    let layer = present.and(Statistic::Lag(1), Source::Treatment, history.columns(Source::Treatment));
    NetworkFeatures { layer, heads: Features::from_iter(history.now(&[Source::Treatment])).then(history.now(&known)) }
}

impl<'a> RmsnTrainingSet<'a> {
    pub fn new(
        cohort: &'a Cohort,
        frame: &'a Frame,
        history: History<'a>,
        weights: Vec<StabilisedWeights>,
        networks: Networks,
    ) -> Result<Self> {
        let (data, count) = (frame.data, frame.targets.count());
        let emphasised = Matrix::from_fn(data.rows(), count, |origin, target| {
            frame.baseline(origin, 0, target).map_or(1.0, |baseline| baseline.unit.powf(networks.emphasis.into()))
        });
        let means = (0..count).map(|target| cohort.mean(|row| emphasised[(row, target)])).collect_vec();
        let step = |(ahead, weights): (usize, StabilisedWeights)| {
            data.by_row(2 * count, cohort.progress, |(): &mut (), shard| {
                for (origin, target) in shard.rows.clone().cartesian_product(0..count) {
                    let (out, emphasis) = (shard.row(origin), (emphasised[(origin, target)] / means[target]) as f32);
                    out[target] = frame.standardised(origin, ahead, target);
                    out[count + target] = weights.values[(origin, frame.weight_column(target))] * emphasis;
                }
            })
        };
        let by_step = weights.into_iter().enumerate().map(step).try_collect()?;
        let starts_late =
            !cohort.training_rows().any(|row| data.steps[row] == 0 && data.treatments.row(row).contains(&1.0));
        let (features, stride) =
            (encoder_features(history, networks.additive_substitutes), (frame.targets.horizon - 1).max(1));
        Ok(Self { cohort, frame, history, features, by_step, stride, starts_late })
    }

    fn layers(&self, layout: &mut TensorLayout, networks: Networks) -> RmsnLayers {
        let (NetworkFeatures { layer, heads }, targets) = (&self.features, &self.frame.targets.list);
        let additive = if networks.additive_substitutes { heads.of_source(Source::Substitute).count() } else { 0 };
        let full = MlpShape::full(heads.len(), networks.outcome.head_units, 2 * targets.len());
        let lstm = LstmShape { inputs: layer.len(), units: networks.outcome.units, feedback: 0 };
        let heads = MlpShape { hidden_inputs: heads.len() - additive, ..full };
        let layers = RmsnLayers::new(layout, lstm, heads, self.frame.data.treatments.columns());
        for target in targets.iter().positions(|target| target.baseline.is_none()) {
            let observed = self.cohort.training_rows().map(|row| self.by_step[0][(row, target)]);
            layers.encoder.start_at_rate(layout, target, observed.clone());
            layers.decoder.start_at_rate(layout, target, observed);
        }
        layers
    }

    /// Trains the members, and gives the first one's learning curve.
    pub fn fit(&self, networks: Networks, name: &str, seed: u64) -> Result<(Rmsn, Curve)> {
        let member = |index| {
            let seed = seed::derive(seed, &format!("member {index}"));
            let (mut layout, training) =
                (TensorLayout::new(seed), self.cohort.training(name, networks.outcome.schedule, seed));
            let layers = self.layers(&mut layout, networks);
            train(&WeightedLoss { set: self, layers: &layers, dropout: networks.outcome.dropout }, layout, training)
        };
        let (members, mut curves): (_, Vec<_>) =
            (0..networks.members).into_par_iter().map(member).collect::<Result<_>>()?;
        let layers = self.layers(&mut TensorLayout::new(seed), networks);
        Ok((Rmsn { features: self.features.clone(), layers, members }, curves.swap_remove(0)))
    }

    /// Adds one forecast to the loss, and leaves its gradient in `outputs`.
    fn score(&self, loss: &mut Loss, origin: usize, ahead: usize, share: f32, outputs: &mut [f32]) {
        let (values, weights) = self.by_step[ahead].row(origin).split_at(outputs.len() / 2);
        let (means, log_spreads) = outputs.split_at_mut(values.len());
        for (index, target) in self.frame.targets.list.iter().enumerate() {
            let (mean, value, weight) = (means[index], values[index], share * weights[index]);
            if target.baseline.is_some() && !value.is_nan() {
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

struct WeightedLoss<'a> {
    set: &'a RmsnTrainingSet<'a>,
    layers: &'a RmsnLayers,
    dropout: f32,
}

#[derive(Default)]
struct TrainingPass {
    encoder: RecurrentPass,
    decoder: RecurrentPass,
    /// For each decoded sequence, what the encoder's heads read at its origin.
    origins: Block,
    origin_gradient: Block,
    transposed: Block,
}

impl Objective for WeightedLoss<'_> {
    type Scratch = Box<TrainingPass>;

    fn loss(&self, parameters: &[f32], units: &[u32], backward: Option<Backward>, pass: &mut Self::Scratch) -> Loss {
        let (RmsnLayers { encoder, adapter, decoder }, set, frame) = (self.layers, self.set, self.set.frame);
        let (mut gradient, mut rng) = backward.map(|Backward { gradient, rng }| (gradient, rng)).unzip();
        let phase = rng.as_mut().map_or(0, |rng| rng.random_range(0..set.stride));
        let half = rng.as_mut().filter(|_| set.starts_late).map_or(0, |rng| rng.random_range(0..2));
        let histories = units.iter().map(|&unit| {
            let rows = frame.data.units.rows(unit as usize);
            rows.start + usize::from(set.starts_late && unit % 2 == half && rows.len() > 1)..rows.end
        });
        let mut loss = Loss::default();

        set.features.load(set.history, encoder, &mut pass.encoder, &histories.collect_vec());
        encoder.forward(parameters, &mut pass.encoder, Dropout::in_training(self.dropout, rng.as_deref_mut()));
        encoder.score(parameters, &mut pass.encoder, gradient.as_deref_mut(), &mut |slot, outputs| {
            set.score(&mut loss, slot.row, 0, 1.0, outputs)
        });

        let (later_steps, mut positions, mut spans) = (frame.targets.horizon - 1, Vec::new(), Vec::new());
        for (position, slot) in pass.encoder.packing.slots.iter().enumerate() {
            let length = later_steps.min(frame.remaining(slot.row) - 1);
            if length > 0 && (slot.row + phase).is_multiple_of(set.stride) {
                positions.push(position);
                spans.push(slot.row + 1..slot.row + 1 + length);
            }
        }
        if !spans.is_empty() {
            pass.origins.resize(spans.len(), adapter.inputs());
            for (sequence, &position) in positions.iter().enumerate() {
                pass.origins.row_mut(sequence).copy_from_slice(pass.encoder.heads.input.row(position));
            }
            let origins = pass.origins.view(0..spans.len());
            self.layers.load_decoder(&mut pass.decoder, &spans, frame.data.treatments.values());
            self.layers.decode(parameters, &mut pass.decoder, origins, Dropout::in_training(self.dropout, rng));
            // The later steps together count as much as the first.
            let share = set.stride as f32 / later_steps as f32;
            decoder.score(parameters, &mut pass.decoder, gradient.as_deref_mut(), &mut |slot, outputs| {
                set.score(&mut loss, slot.row - slot.step - 1, slot.step + 1, share, outputs);
            });
        }

        let Some(gradient) = gradient else { return loss };
        if !spans.is_empty() {
            decoder.backward(parameters, &mut pass.decoder, gradient);
            let (from_decoder, state) = (pass.decoder.initial().view(0..spans.len()), encoder.lstm.outputs());
            adapter.backward(gradient, pass.origins.view(0..spans.len()), from_decoder);
            let weights = adapter.transposed(parameters, state, &mut pass.transposed);
            pass.origin_gradient.resize(spans.len(), state);
            multiply(pass.origin_gradient.view_mut(0..spans.len()), Onto::Zero, from_decoder, weights);
            for (sequence, &position) in positions.iter().enumerate() {
                let totals = pass.encoder.heads.input_gradient.row_mut(position);
                totals.iter_mut().zip(pass.origin_gradient.row(sequence)).for_each(|(total, term)| *total += term);
            }
        }
        encoder.backward(parameters, &mut pass.encoder, gradient);
        loss
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::nn::Parameters;
    use crate::outcome::{ForecastTargets, Queries, RmsnSettings};
    use crate::panel::Encoder;
    use crate::{Silent, SimulateSettings, Simulator};

    /// The loss is written out on the outputs that `predict` uses, and differenced along each tensor in turn.
    #[test]
    fn the_gradient_through_encoder_adapter_and_decoder_is_that_of_the_plain_loss() -> Result<()> {
        let panel = crate::simulate(Simulator::Icu, &SimulateSettings { patients: 60, ..Default::default() })?.panel;
        let data = Encoder::fit(&panel, &Default::default(), 0)?.encode(&panel)?;
        let (cohort, rng) = (Cohort::new(&data, &Silent), &mut seed::stream(1, 0));
        let targets = ForecastTargets::fit(&cohort, &panel, 3, None)?;
        let (frame, count) = (Frame::new(&data, &targets, &Silent), targets.count());
        let (history, networks) = (frame.history(None), RmsnSettings::default().resolve(&cohort));
        let mut weights = || Matrix::from_fn(data.rows(), count, |_, _| rng.random_range(0.5..1.5));
        let weights = (0..3).map(|_| StabilisedWeights { values: weights(), truncated: vec![] }).collect();
        let set = RmsnTrainingSet::new(&cohort, &frame, history, weights, networks)?;
        let (set, mut layout) = (RmsnTrainingSet { stride: 1, starts_late: false, ..set }, TensorLayout::new(0));
        let (layers, units) = (set.layers(&mut layout, networks), &cohort.training[..8]);
        let mut random = Parameters::zeros(layout.length);
        for at in layers.tensors("").iter().flat_map(|tensor| tensor.places()) {
            random[at] = rng.random_range(-0.2..0.2);
        }
        // Beside that from the encoder's heads, the gradient through the adapter is too small to be missed.
        let mut without_heads = random.clone();
        for tensor in layers.tensors("").iter().filter(|tensor| tensor.name.starts_with(".encoder.heads")) {
            tensor.places().for_each(|at| without_heads[at] = 0.0);
        }

        let queries = Queries::as_observed(&frame, units);
        let outputs = |member| {
            let model = Rmsn { features: set.features.clone(), layers: layers.clone(), members: vec![member] };
            model.outputs(&frame, history, &queries).unwrap()
        };
        let plain_loss = |at_start: &Matrix<f64>, outputs: Matrix<f64>| {
            let terms = queries.each_line().enumerate().flat_map(|line| (0..count).map(move |target| (line, target)));
            let term = |((line, (origin, ahead)), target): ((usize, (usize, usize)), usize)| {
                let [y, weight] = [target, count + target].map(|at| f64::from(set.by_step[ahead][(origin, at)]));
                let (mean, log_spread) = (outputs[(line, target)], outputs[(line, count + target)]);
                // The spread is fitted to errors that are held fixed.
                let laplace = log_spread + (y - at_start[(line, target)]).abs() / log_spread.exp();
                let loss = match targets.list[target].baseline {
                    Some(_) => weight * (y - mean).powi(2) / 2.0 + f64::from(SPREAD_WEIGHT) * laplace,
                    None => weight * (mean.exp().ln_1p() - y * mean),
                };
                if ahead == 0 { loss } else { loss / 2.0 }
            };
            terms.map(term).filter(|loss| !loss.is_nan()).sum::<f64>()
        };
        let objective = WeightedLoss { set: &set, layers: &layers, dropout: 0.0 };
        for (start, checked, step) in [(random, "", 0.003), (without_heads, ".encoder.lstm", 0.03)] {
            let (mut gradient, at_start) = (Parameters::zeros(layout.length), outputs(start.clone()));
            objective.loss(&start, units, Some(Backward { gradient: &mut gradient, rng }), &mut Box::default());
            for tensor in layers.tensors("").iter().filter(|tensor| tensor.name.starts_with(checked)) {
                let norm = tensor.places().map(|at| gradient[at].powi(2)).sum::<f32>().sqrt();
                let [up, down] = [step, -step].map(|step| {
                    let mut moved = start.clone();
                    tensor.places().for_each(|at| moved[at] += step * gradient[at] / norm);
                    plain_loss(&at_start, outputs(moved))
                });
                let slope = (up - down) as f32 / (2.0 * step);
                assert!((slope / norm - 1.0).abs() < 0.005, "{}: {norm}, not {slope}", tensor.name);
            }
        }
        Ok(())
    }
}
