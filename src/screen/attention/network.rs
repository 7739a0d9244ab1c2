//! One effect's network: attention, dilated depthwise convolutions with PReLU, and a sum over channels.
//!
//! It runs a tile of positions at a time, forward and then backward while the tile is in cache.

use pulp::Simd;
use rand_distr::{Distribution, Normal};

use crate::linalg::Buffer;
use crate::linalg::simd::{LANES, Lanes, dispatch, padded, vectors, vectors_mut};
use crate::nn::{Backward, Loss, Objective, Tensor, TensorLayout};
use crate::screen::AttentionSettings;
use crate::screen::products::inner_products;
use crate::screen::timeline::PaddedColumn;
use crate::seed;

/// Positions per item of training.
pub const TILE: usize = 1024;
/// Vectors worked on together, to keep the processor's pipelines full.
const GROUP: usize = 4;

/// An input: a series, or one category of it.
#[derive(Clone, Copy)]
pub struct Channel<'a> {
    pub column: &'a PaddedColumn,
    /// Which attention score scales it.
    pub score: usize,
    /// The least delay at which it may act: 0 or 1.
    pub shift: usize,
}

/// Where the parameters lie.
#[derive(Clone)]
pub struct Architecture {
    pub attention: Tensor,
    /// A row per channel and layer: the weight of each tap, nearest first, then the bias and the PReLU's slope.
    pub kernels: Tensor,
    /// A weight per channel, then the bias.
    pub output: Tensor,
    pub taps: usize,
    pub spacings: Vec<usize>,
}

impl Architecture {
    pub fn new(settings: &AttentionSettings, scores: usize, channels: usize, seed: u64) -> (Self, TensorLayout) {
        let (taps, spacings) = (settings.kernel_size, settings.spacings().collect::<Vec<_>>());
        let mut layout = TensorLayout::new(seed);
        let attention = layout.tensor(1, scores, &|_, _| Some(0.0));
        let kernels = layout.tensor(channels * spacings.len(), taps + 2, &|_, _| Some((taps as f32).powf(-0.5)));
        let output = layout.tensor(1, channels + 1, &|_, _| Some((channels as f32).powf(-0.5)));
        (0..scores).for_each(|score| layout.set(attention, 0, score, 1.0));
        let (normal, mut rng) = (Normal::new(0.0, 0.1).expect("the deviation is positive"), seed::stream(seed, 2));
        for row in 0..kernels.rows {
            (0..taps).for_each(|tap| layout.set(kernels, row, tap, normal.sample(&mut rng)));
            layout.set(kernels, row, taps + 1, 0.25);
        }
        (Self { attention, kernels, output, taps, spacings }, layout)
    }

    pub fn scores<'a>(&self, parameters: &'a [f32]) -> &'a [f32] {
        &parameters[self.attention.offset..][..self.attention.columns]
    }

    /// Where a channel's row of `kernels` starts in a layer.
    #[inline]
    pub fn kernel(&self, channel: usize, layer: usize) -> usize {
        self.kernels.index(channel * self.spacings.len() + layer, 0)
    }

    /// The positions before a tile that the hidden layers need.
    fn halo(&self) -> usize {
        padded((self.taps - 1) * self.spacings[1..].iter().sum::<usize>())
    }
}

#[derive(Clone)]
pub struct Convolutions<'a> {
    pub shape: &'a Architecture,
    pub channels: Vec<Channel<'a>>,
    pub response: &'a PaddedColumn,
    /// Each position's weight in the loss.
    pub weights: &'a PaddedColumn,
    /// 1 where a position holds a row. Hidden layers see zeros elsewhere, and so never another unit.
    pub inside: &'a PaddedColumn,
    pub is_binary: bool,
    pub length: usize,
}

impl Convolutions<'_> {
    pub fn tiles(&self) -> Vec<u32> {
        (0..self.length.div_ceil(TILE) as u32).collect()
    }
}

/// Each run holds a tile with its halo, between two more halos of zeros.
#[derive(Default)]
pub struct TileBuffers {
    /// Each channel's and layer's value before the PReLU, and, but for the last layer, after it.
    before: Vec<Buffer>,
    after: Vec<Buffer>,
    /// The network's output, and then the gradient of the loss by it.
    output: Buffer,
    /// The gradient by a layer's value after the PReLU, and before it.
    upstream: Buffer,
    local: Buffer,
    shares: Vec<f32>,
    share_gradients: Vec<f32>,
}

impl Objective for Convolutions<'_> {
    type Scratch = TileBuffers;
    const SHARD: usize = 16;

    fn loss(&self, parameters: &[f32], tiles: &[u32], backward: Option<Backward>, scratch: &mut TileBuffers) -> Loss {
        let shape = self.shape;
        if scratch.before.is_empty() {
            let run = Buffer::zeros(TILE + 3 * shape.halo() + GROUP * LANES);
            scratch.before = vec![run.clone(); shape.kernels.rows];
            scratch.after = vec![run.clone(); shape.kernels.rows];
            (scratch.output, scratch.upstream, scratch.local) = (run.clone(), run.clone(), run);
        }
        scratch.shares = softmax(shape.scores(parameters));
        scratch.share_gradients = vec![0.0; scratch.shares.len()];
        let (mut gradient, mut loss) = (backward.map(|backward| backward.gradient), Loss::default());
        for start in tiles.iter().map(|&tile| tile as usize * TILE) {
            let counted = TILE.min(self.length - start);
            let tile = TileView { network: self, parameters, start, halo: shape.halo(), counted };
            loss += dispatch!(forward(&tile, scratch));
            if let Some(gradient) = gradient.as_deref_mut() {
                dispatch!(propagate(&tile, scratch, gradient));
            }
        }
        if let Some(gradient) = gradient {
            let pairs = scratch.shares.iter().zip(&scratch.share_gradients);
            let mean: f32 = pairs.clone().map(|(share, gradient)| share * gradient).sum();
            for (slot, (share, by_share)) in gradient[shape.attention.offset..].iter_mut().zip(pairs) {
                *slot += share * (by_share - mean);
            }
        }
        loss
    }
}

fn softmax(scores: &[f32]) -> Vec<f32> {
    let largest = scores.iter().copied().fold(f32::MIN, f32::max);
    let powers = scores.iter().map(|score| (score - largest).exp());
    let total: f32 = powers.clone().sum();
    powers.map(|power| power / total).collect()
}

struct TileView<'a> {
    network: &'a Convolutions<'a>,
    parameters: &'a [f32],
    start: usize,
    halo: usize,
    /// The positions whose loss counts.
    counted: usize,
}

impl TileView<'_> {
    /// The part of a run that holds the halo and the tile.
    #[inline(always)]
    fn span(&self) -> std::ops::Range<usize> {
        self.halo..2 * self.halo + self.counted
    }

    /// A column over the halo and the tile, `delay` positions late.
    #[inline(always)]
    fn of<'a>(&self, column: &'a PaddedColumn, delay: usize) -> &'a [f32] {
        &column.delayed(delay + self.halo)[self.start..][..self.halo + self.counted]
    }

    /// What a tap of a channel's layer reads, over the halo and the tile.
    #[inline(always)]
    fn input<'a>(&'a self, after: &'a [Buffer], channel: usize, layer: usize, tap: usize) -> &'a [f32] {
        let (spacings, Channel { column, shift, .. }) = (&self.network.shape.spacings, self.network.channels[channel]);
        match layer {
            0 => self.of(column, shift + tap),
            _ => &after[channel * spacings.len() + layer - 1][self.halo - tap * spacings[layer]..][..self.span().len()],
        }
    }
}

#[inline(always)]
fn forward<S: Simd>(simd: S, tile: &TileView, scratch: &mut TileBuffers) -> Loss {
    let TileView { network, parameters, .. } = *tile;
    let (shape, layers) = (network.shape, network.shape.spacings.len());
    scratch.output[tile.span()].fill(parameters[shape.output.index(0, network.channels.len())]);
    for (index, channel) in network.channels.iter().enumerate() {
        for layer in 0..layers {
            let (run, kernel) = (index * layers + layer, &parameters[shape.kernel(index, layer)..][..shape.taps + 2]);
            let before = &mut scratch.before[run][tile.span()];
            for first in (0..shape.taps).step_by(GROUP) {
                let mut taps = [(0.0, tile.input(&scratch.after, index, layer, first)); GROUP];
                for tap in first..shape.taps.min(first + GROUP) {
                    let weight = effective_weight(kernel, layer, tap, scratch.shares[channel.score]);
                    taps[tap - first] = (weight, tile.input(&scratch.after, index, layer, tap));
                }
                add_taps(simd, before, (first == 0).then_some(kernel[shape.taps]), taps);
            }
            let (before, slope) = (vectors::<S>(before), Lanes::splat(simd, kernel[shape.taps + 1]));
            if layer + 1 < layers {
                let (after, inside) = (&mut scratch.after[run][tile.span()], vectors::<S>(tile.of(network.inside, 0)));
                for ((slot, &value), &inside) in vectors_mut::<S>(after).iter_mut().zip(before).zip(inside) {
                    let value = Lanes(simd, value);
                    *slot = (value.if_positive(value, value * slope) * Lanes(simd, inside)).1;
                }
            } else {
                let weight = Lanes::splat(simd, parameters[shape.output.index(0, index)]);
                let shrunk = weight * slope;
                for (slot, &value) in vectors_mut::<S>(&mut scratch.output[tile.span()]).iter_mut().zip(before) {
                    let value = Lanes(simd, value);
                    *slot = value.mul_add(value.if_positive(weight, shrunk), Lanes(simd, *slot)).1;
                }
            }
        }
    }
    output_loss(simd, tile, &mut scratch.output[tile.span()])
}

/// The first layer's weights take in the channel's attention, and a later layer's its residual connection.
#[inline(always)]
fn effective_weight(kernel: &[f32], layer: usize, tap: usize, share: f32) -> f32 {
    if layer == 0 { kernel[tap] * share } else { kernel[tap] + f32::from(tap == 0) }
}

/// Adds weighted inputs to `bias`, or else to what `out` holds.
#[inline(always)]
fn add_taps<S: Simd>(simd: S, out: &mut [f32], bias: Option<f32>, taps: [(f32, &[f32]); GROUP]) {
    let out = vectors_mut::<S>(out);
    let (mut weights, mut inputs) = ([Lanes::splat(simd, 0.0); GROUP], [&[][..]; GROUP]);
    for tap in 0..GROUP {
        (weights[tap], inputs[tap]) = (Lanes::splat(simd, taps[tap].0), &vectors::<S>(taps[tap].1)[..out.len()]);
    }
    let (is_fresh, bias) = (bias.is_some(), Lanes::splat(simd, bias.unwrap_or(0.0)));
    for index in 0..out.len() {
        let mut sum = if is_fresh { bias } else { Lanes(simd, out[index]) };
        for tap in 0..GROUP {
            sum = Lanes(simd, inputs[tap][index]).mul_add(weights[tap], sum);
        }
        out[index] = sum.1;
    }
}

/// The tile's loss. Its outputs become their gradients.
#[inline(always)]
fn output_loss<S: Simd>(simd: S, tile: &TileView, output: &mut [f32]) -> Loss {
    let (halo, counted) = output.split_at_mut(tile.halo);
    halo.fill(0.0);
    let response = vectors::<S>(&tile.network.response.values()[tile.start..]);
    let weights = vectors::<S>(&tile.network.weights.values()[tile.start..]);
    let (mut sum, mut total) = (Lanes::splat(simd, 0.0), Lanes::splat(simd, 0.0));
    for ((slot, &response), &weight) in vectors_mut::<S>(counted).iter_mut().zip(response).zip(weights) {
        let (value, response, weight) = (Lanes(simd, *slot), Lanes(simd, response), Lanes(simd, weight));
        let (loss, error) = if tile.network.is_binary {
            (value.softplus() - response * value, value.sigmoid() - response)
        } else {
            (0.5 * (value - response) * (value - response), value - response)
        };
        (sum, total, *slot) = (loss.mul_add(weight, sum), total + weight, (error * weight).1);
    }
    Loss { sum: sum.sum().into(), weight: total.sum().into() }
}

#[inline(always)]
fn propagate<S: Simd>(simd: S, tile: &TileView, scratch: &mut TileBuffers, gradient: &mut [f32]) {
    let TileView { network, parameters, .. } = *tile;
    let (shape, layers, zero) = (network.shape, network.shape.spacings.len(), Lanes::splat(simd, 0.0));
    let TileBuffers { before, after, output, upstream, local, shares, share_gradients } = scratch;
    let mut total = zero;
    for &error in vectors::<S>(&output[tile.span()]) {
        total = total + Lanes(simd, error);
    }
    gradient[shape.output.index(0, network.channels.len())] += total.sum();
    local[tile.span().end..][..tile.halo].fill(0.0);
    for (index, channel) in network.channels.iter().enumerate() {
        // The output weight scales all of the channel's gradients, so it is applied to their sums.
        let (scale, share) = (parameters[shape.output.index(0, index)], shares[channel.score]);
        for layer in (0..layers).rev() {
            let at = shape.kernel(index, layer);
            let (kernel, slots) = (&parameters[at..][..shape.taps + 2], &mut gradient[at..][..shape.taps + 2]);
            let above = if layer + 1 == layers { &output[tile.span()] } else { &upstream[tile.span()] };
            let (before, slope) = (&before[index * layers + layer][tile.span()], kernel[shape.taps + 1]);
            let [by_bias, by_slope] = through_prelu(simd, above, before, slope, &mut local[tile.span()]);
            slots[shape.taps] += scale * by_bias;
            slots[shape.taps + 1] += scale * by_slope;
            // A PReLU is its slope times its input, so this is also the sum of gradient times value after it.
            let mut by_output = kernel[shape.taps] * by_bias;
            for first in (0..shape.taps).step_by(GROUP) {
                let mut inputs = [tile.input(after, index, layer, first); GROUP];
                for tap in first..shape.taps.min(first + GROUP) {
                    inputs[tap - first] = tile.input(after, index, layer, tap);
                }
                for (tap, by_tap) in (first..shape.taps).zip(inner_products(simd, &local[tile.span()], inputs)) {
                    by_output += effective_weight(kernel, layer, tap, share) * by_tap;
                    slots[tap] += scale * by_tap * if layer == 0 { share } else { 1.0 };
                    if layer == 0 {
                        share_gradients[channel.score] += scale * by_tap * kernel[tap];
                    }
                }
            }
            if layer + 1 == layers {
                gradient[shape.output.index(0, index)] += by_output;
            }
            if layer > 0 {
                through_kernel(simd, tile, kernel, layer, local, &mut upstream[tile.span()]);
            }
        }
    }
}

/// Writes the gradient before a PReLU. Returns its sum, and the gradient by the slope.
#[inline(always)]
fn through_prelu<S: Simd>(simd: S, above: &[f32], before: &[f32], slope: f32, local: &mut [f32]) -> [f32; 2] {
    let zero = Lanes::splat(simd, 0.0);
    let (mut by_bias, mut by_slope) = (zero, zero);
    let (above, before) = (vectors::<S>(above), vectors::<S>(before));
    for ((slot, &above), &value) in vectors_mut::<S>(local).iter_mut().zip(above).zip(before) {
        let (above, value) = (Lanes(simd, above), Lanes(simd, value));
        let local = value.if_positive(above, above * slope);
        (by_bias, by_slope, *slot) = (by_bias + local, by_slope + value.if_positive(zero, above * value), local.1);
    }
    [by_bias.sum(), by_slope.sum()]
}

/// Writes the gradient by a hidden layer's input, from that by its value before the PReLU.
#[inline(always)]
fn through_kernel<S: Simd>(
    simd: S,
    tile: &TileView,
    kernel: &[f32],
    layer: usize,
    local: &[f32],
    upstream: &mut [f32],
) {
    let shape = tile.network.shape;
    for first in (0..shape.taps).step_by(GROUP) {
        let mut taps = [(0.0, &local[tile.halo..]); GROUP];
        for tap in first..shape.taps.min(first + GROUP) {
            let weight = effective_weight(kernel, layer, tap, 1.0);
            taps[tap - first] = (weight, &local[tile.halo + tap * shape.spacings[layer]..]);
        }
        add_taps(simd, upstream, (first == 0).then_some(0.0), taps);
    }
    for (slot, &inside) in vectors_mut::<S>(upstream).iter_mut().zip(vectors::<S>(tile.of(tile.network.inside, 0))) {
        *slot = simd.mul_f32s(*slot, inside);
    }
}
