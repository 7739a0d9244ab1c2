//! The one training loop: Adam on sharded batches, with clipping, weight averaging and early stopping.

use std::sync::{Mutex, PoisonError};

use pulp::Simd;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::loss::Loss;
use super::parameters::{Parameters, TensorLayout};
use crate::error::{Error, Result};
use crate::linalg::Buffer;
use crate::linalg::simd::{Lanes, dispatch, vectors, vectors_mut};
use crate::progress::Progress;
use crate::seed;

/// The sequences that one thread takes at a time.
pub const SHARD: usize = 32;

/// What a training pass gets beyond an evaluation.
pub struct Backward<'a> {
    /// Add the gradient of the loss's `sum` here.
    pub gradient: &'a mut [f32],
    /// For dropout and sampling.
    pub rng: &'a mut ChaCha8Rng,
}

/// A loss over items, such as units or rows.
pub trait Objective: Sync {
    /// Working memory, one per thread.
    type Scratch: Default + Send;

    /// The items that one thread takes at a time. Gradients are added shard by shard in a fixed order, so the result
    /// does not depend on the number of threads.
    const SHARD: usize = SHARD;

    fn loss(&self, parameters: &[f32], items: &[u32], backward: Option<Backward>, scratch: &mut Self::Scratch) -> Loss;
}

/// How a network is trained.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Schedule {
    /// The most passes over the training items.
    pub epochs: usize,
    /// Items per update.
    pub batch: usize,
    /// Adam's first step size.
    pub learning_rate: f32,
    /// Lowers the step size along a cosine to a fiftieth, and judges and keeps a running average of the parameters.
    pub anneal: bool,
    /// The largest norm of a gradient.
    pub clip: f32,
    /// Shrinks each parameter by this share of the step size at each update.
    pub weight_decay: f32,
    /// Stops after this many epochs without a better validation loss. 0 runs every epoch and keeps the last.
    pub patience: usize,
}

/// The mean loss by epoch.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Curve {
    /// The network's name.
    pub network: String,
    /// On the training items, as they were trained on.
    pub training: Vec<f64>,
    /// On the validation items after each epoch; empty if there were none.
    pub validation: Vec<f64>,
    /// The epoch whose parameters were kept, from 1; 0 if none beat the untrained network.
    pub kept_epoch: usize,
}

impl Curve {
    /// The validation loss of the parameters that were kept, if they were trained and validated.
    pub(crate) fn kept_loss(&self) -> Option<f64> {
        self.validation.get(self.kept_epoch.checked_sub(1)?).copied()
    }
}

/// One training run.
#[derive(Clone, Copy)]
pub struct Training<'a> {
    /// The network's name, for messages.
    pub network: &'a str,
    pub items: &'a [u32],
    /// With none, every epoch runs and the last is kept.
    pub validation: &'a [u32],
    pub schedule: Schedule,
    pub seed: u64,
    /// Advanced by `schedule.epochs` in all.
    pub progress: &'a dyn Progress,
}

/// Minimises the objective's mean loss from the layout's starting values.
pub fn train<O: Objective>(objective: &O, layout: TensorLayout, training: Training) -> Result<(Parameters, Curve)> {
    let scratch: Vec<Mutex<O::Scratch>> = (0..=rayon::current_num_threads()).map(|_| Mutex::default()).collect();
    let loss = |parameters: &[f32], items: &[u32], backward: Option<Backward>| {
        let thread = rayon::current_thread_index().map_or(0, |index| index + 1);
        objective.loss(parameters, items, backward, &mut scratch[thread].lock().unwrap_or_else(PoisonError::into_inner))
    };
    // Inside the pool, handing a shard to another thread needs no wake-up through the operating system.
    rayon::scope(|_| run(&loss, O::SHARD, layout, training))
}

type ShardLoss<'a> = &'a (dyn Fn(&[f32], &[u32], Option<Backward>) -> Loss + Sync);

fn run(loss: ShardLoss, shard: usize, layout: TensorLayout, training: Training) -> Result<(Parameters, Curve)> {
    let Training { network, validation, schedule, progress, .. } = training;
    let mut items = training.items.to_vec();
    let batch = schedule.batch.clamp(1, items.len().max(1));
    let mut adam = Adam::new(&layout, schedule, schedule.epochs * items.len().div_ceil(batch));
    let mut gradients = vec![Buffer::zeros(layout.values.len()); batch.div_ceil(shard)];
    let validate = |parameters: &[f32]| {
        total(validation.par_chunks(shard).map(|items| loss(parameters, items, None)).collect()).mean()
    };
    let stops_early = schedule.patience > 0 && !validation.is_empty();
    let mut kept = adam.average.clone();
    let mut kept_score = if stops_early { validate(&kept) } else { f64::INFINITY };
    let mut curve = Curve { network: network.to_owned(), ..Curve::default() };
    let (mut shuffler, noise) = (seed::stream(training.seed, 1), seed::derive(training.seed, "noise"));

    for epoch in 1..=schedule.epochs {
        items.shuffle(&mut shuffler);
        let mut epoch_loss = Loss::default();
        for items in items.chunks(batch) {
            progress.check()?;
            let first_stream = adam.updates * gradients.len();
            let shards = &mut gradients[..items.len().div_ceil(shard)];
            let losses =
                shards.par_iter_mut().zip(items.par_chunks(shard)).enumerate().map(|(index, (gradient, items))| {
                    gradient.fill(0.0);
                    let rng = &mut seed::stream(noise, (first_stream + index) as u64);
                    loss(&adam.parameters, items, Some(Backward { gradient, rng }))
                });
            let batch_loss = total(losses.collect());
            let norm = adam.update(shards, batch_loss.weight);
            if !(batch_loss.sum.is_finite() && norm.is_finite()) {
                return Err(Error::failed(format!(
                    "training of the {network} diverged in epoch {epoch}: its loss or gradient is not finite. \
                     Lower its `learning_rate` (now {}), and look for extreme values in the panel",
                    schedule.learning_rate
                )));
            }
            epoch_loss += batch_loss;
        }
        curve.training.push(epoch_loss.mean());
        let score = validate(&adam.average);
        if !validation.is_empty() {
            curve.validation.push(score);
        }
        progress.advance(1);
        if !stops_early || score < kept_score {
            kept_score = score;
            kept.copy_from_slice(&adam.average);
            curve.kept_epoch = epoch;
        } else if epoch - curve.kept_epoch >= schedule.patience {
            progress.advance((schedule.epochs - epoch) as u64);
            break;
        }
    }
    Ok((kept, curve))
}

/// Adds in the shards' order, which a parallel sum would not keep.
fn total(losses: Vec<Loss>) -> Loss {
    let mut total = Loss::default();
    losses.into_iter().for_each(|loss| total += loss);
    total
}

struct Adam {
    parameters: Buffer,
    /// The running average of the parameters, or a copy of them.
    average: Buffer,
    trainable: Buffer,
    momentum: Buffer,
    variance: Buffer,
    schedule: Schedule,
    updates: usize,
    planned_updates: usize,
}

const MOMENTUM_DECAY: f32 = 0.9;
const VARIANCE_DECAY: f32 = 0.999;

impl Adam {
    fn new(layout: &TensorLayout, schedule: Schedule, planned_updates: usize) -> Self {
        let (parameters, trainable) = (Buffer::from_slice(&layout.values), Buffer::from_slice(&layout.trainable));
        let (momentum, variance) = (Buffer::zeros(layout.length), Buffer::zeros(layout.length));
        let average = parameters.clone();
        Self { parameters, average, trainable, momentum, variance, schedule, updates: 0, planned_updates }
    }

    /// One step along the shards' mean gradient, whose norm it returns.
    fn update(&mut self, shards: &mut [Buffer], weight: f64) -> f32 {
        self.updates += 1;
        let Some((gradient, others)) = shards.split_first_mut().filter(|_| weight > 0.0) else { return 0.0 };
        let norm = dispatch!(gather(gradient, others, &self.trainable)).sqrt() / weight as f32;
        let scale = (self.schedule.clip / norm).min(1.0) / weight as f32;
        dispatch!(step(self, gradient, scale));
        norm
    }
}

/// Adds the other shards to the first, and returns the squared norm.
#[inline(always)]
fn gather<S: Simd>(simd: S, gradient: &mut [f32], others: &[Buffer], trainable: &[f32]) -> f32 {
    let gradient = vectors_mut::<S>(gradient);
    for other in others {
        for (sum, &term) in gradient.iter_mut().zip(vectors::<S>(other)) {
            *sum = simd.add_f32s(*sum, term);
        }
    }
    let mut squares = Lanes::splat(simd, 0.0);
    for (slot, &trainable) in gradient.iter_mut().zip(vectors::<S>(trainable)) {
        let value = Lanes(simd, *slot) * Lanes(simd, trainable);
        squares = value.mul_add(value, squares);
        *slot = value.1;
    }
    squares.sum()
}

#[inline(always)]
fn step<S: Simd>(simd: S, adam: &mut Adam, gradient: &[f32], scale: f32) {
    let (updates, schedule) = (adam.updates as f32, adam.schedule);
    let (mut rate, mut newest_share) = (schedule.learning_rate, 1.0);
    if schedule.anneal {
        rate *= 0.51 + 0.49 * (std::f32::consts::PI * updates / adam.planned_updates as f32).cos();
        // The average spans about the last twentieth of the updates so far.
        newest_share = (20.0 / (updates + 19.0)).max(0.002);
    }
    let size = rate * (1.0 - VARIANCE_DECAY.powf(updates)).sqrt() / (1.0 - MOMENTUM_DECAY.powf(updates));
    let (parameters, average) = (vectors_mut::<S>(&mut adam.parameters), vectors_mut::<S>(&mut adam.average));
    let (momentum, variance) = (vectors_mut::<S>(&mut adam.momentum), vectors_mut::<S>(&mut adam.variance));
    for (index, &gradient) in vectors::<S>(gradient).iter().enumerate() {
        let gradient = Lanes(simd, gradient) * scale;
        let mean = Lanes(simd, momentum[index]) * MOMENTUM_DECAY + gradient * (1.0 - MOMENTUM_DECAY);
        let square = Lanes(simd, variance[index]) * VARIANCE_DECAY + gradient * gradient * (1.0 - VARIANCE_DECAY);
        let shrunk = Lanes(simd, parameters[index]) * (1.0 - rate * schedule.weight_decay);
        let value = shrunk - mean * size / (square.sqrt() + 1e-8);
        (momentum[index], variance[index], parameters[index]) = (mean.1, square.1, value.1);
        average[index] = (Lanes(simd, average[index]) * (1.0 - newest_share) + value * newest_share).1;
    }
}
