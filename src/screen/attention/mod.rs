//! TCDF as published: a network per effect, a cut of its attention scores, a shuffle of each candidate, and delays
//! read from the kernels.

mod network;
#[cfg(test)]
mod tests;

use itertools::Itertools;
use rand::seq::SliceRandom;
use rayon::prelude::*;

use super::discovery::{Discovery, IndexedEdge};
use super::features::SeriesColumns;
use super::sample::ScreenSample;
use super::series::SeriesRole;
use super::settings::AttentionSettings;
use super::timeline::{PaddedColumn, resample};
use crate::error::Result;
use crate::nn::{Objective, Schedule, Training, train};
use crate::seed;
use crate::stats::logit;
use network::{Architecture, Channel, Convolutions};

/// With at most this many series, every score above its starting value is a candidate.
const FEW_SERIES: usize = 5;

pub(super) fn run(sample: &ScreenSample) -> Result<Discovery> {
    let ScreenSample { settings, progress, .. } = sample;
    let causes = sample.all().filter(|&index| sample.is_cause(index)).collect();
    let inside = sample.timeline.by_step(|_, _| 1.0);
    let tcdf = Tcdf { sample, causes, inside, settings: settings.attention };
    let (effects, resamples) = (sample.effects(), settings.resample_count());
    // As published, every network starts from the same values.
    let seed = seed::derive(sample.seed, "screen networks");
    progress.start("screen", (effects.len() * (1 + resamples) * settings.attention.epochs) as u64);
    let explain = |&effect: &usize| {
        let known = &sample.features[effect].known;
        let mut links = tcdf.explain(effect, known, seed)?;
        let mut again = Vec::new();
        for index in 0..resamples {
            let weights = tcdf.resampled(known, seed, index);
            again.extend(tcdf.explain(effect, &weights, seed::derive(seed, &index.to_string()))?);
        }
        for link in &mut links {
            let found = again.iter().filter(|other| other.cause == link.cause).count();
            link.stability = (resamples > 0).then(|| found as f64 / resamples as f64);
        }
        Ok(links)
    };
    let links: Vec<_> = effects.par_iter().with_max_len(1).map(explain).collect::<Result<_>>()?;
    Ok(Discovery { links: links.concat(), ..Discovery::default() })
}

struct Tcdf<'a> {
    sample: &'a ScreenSample<'a>,
    /// The series of each attention score.
    causes: Vec<usize>,
    inside: PaddedColumn,
    settings: AttentionSettings,
}

impl Tcdf<'_> {
    /// Trains an effect's network, and returns the candidates that the shuffle validates.
    fn explain(&self, effect: usize, weights: &PaddedColumn, seed: u64) -> Result<Vec<IndexedEdge>> {
        if self.causes.is_empty() {
            return Ok(Vec::new());
        }
        let channels = self.channels(effect);
        let (shape, mut layout) = Architecture::new(&self.settings, self.causes.len(), channels.len(), seed);
        let SeriesColumns { response, is_binary, count, .. } = &self.sample.features[effect];
        if *is_binary {
            // Otherwise learning a rare effect's rate would be most of what training gains, and no shuffle undoes that.
            let rate = response.values().iter().map(|&value| f64::from(value)).sum::<f64>() / *count as f64;
            layout.set(shape.output, 0, channels.len(), logit(rate) as f32);
        }
        let (inside, length) = (&self.inside, self.sample.timeline.length);
        let network =
            Convolutions { shape: &shape, channels, response, weights, inside, is_binary: *is_binary, length };

        let (name, tiles) = (format!("screen's network for {}", self.sample.name(effect)), network.tiles());
        let AttentionSettings { epochs, learning_rate, .. } = self.settings;
        // Plain Adam on all rows at once.
        let (batch, clip, progress) = (tiles.len(), f32::INFINITY, self.sample.progress);
        let schedule = Schedule { epochs, batch, learning_rate, anneal: false, clip, weight_decay: 0.0, patience: 0 };
        let training = Training { network: &name, items: &tiles, validation: &[], schedule, seed, progress };
        let (parameters, curve) = train(&network, layout, training)?;
        let gain = |network: &Convolutions| {
            curve.training[0] - network.loss(&parameters, &tiles, None, &mut Default::default()).mean()
        };
        let (scores, trained) = (shape.scores(&parameters), gain(&network));
        let links = candidates(scores).into_iter().filter_map(|score| {
            let inputs = network.channels.iter().positions(|channel| channel.score == score).collect_vec();
            let columns = inputs.iter().map(|&index| self.shuffled(network.channels[index].column, seed)).collect_vec();
            let mut shuffled = network.clone();
            inputs.iter().zip(&columns).for_each(|(&index, column)| shuffled.channels[index].column = column);
            let kept = gain(&shuffled) / trained;
            let cause = self.causes[score];
            let is_static = self.sample.role(cause) == SeriesRole::Static;
            (trained > 0.0 && kept <= self.settings.significance).then(|| IndexedEdge {
                cause,
                effect,
                delays: vec![if is_static { 0 } else { delay(&network, &parameters, &inputs) }],
                score: scores[score].into(),
                validation: 1.0 - kept,
                stability: None,
            })
        });
        Ok(links.collect())
    }

    /// The effect itself, and whatever comes later in a row, enters one step late.
    fn channels(&self, effect: usize) -> Vec<Channel<'_>> {
        let ScreenSample { series, features, .. } = self.sample;
        let channels = self.causes.iter().enumerate().flat_map(|(score, &cause)| {
            let shift = usize::from(cause == effect || series[cause].moment > series[effect].moment);
            features[cause].line.iter().map(move |column| Channel { column, score, shift })
        });
        channels.collect()
    }

    fn shuffled(&self, column: &PaddedColumn, seed: u64) -> PaddedColumn {
        let positions = self.sample.timeline.cells().map(|(position, _)| position).collect_vec();
        let mut values = positions.iter().map(|&position| column.values()[position]).collect_vec();
        values.shuffle(&mut seed::stream(seed, 3));
        self.sample.timeline.column(positions.into_iter().zip(values))
    }

    fn resampled(&self, known: &PaddedColumn, seed: u64, index: usize) -> PaddedColumn {
        let (timeline, mut weights) = (&self.sample.timeline, known.clone());
        for (block, count) in timeline.blocks(timeline.length).into_iter().zip(resample(seed, index)) {
            weights.values_mut()[block].iter_mut().for_each(|weight| *weight *= count as f32);
        }
        weights
    }
}

/// The scores above the largest gap that starts at 1 or more, lies in the first half, and is not the first.
fn candidates(scores: &[f32]) -> Vec<usize> {
    let mut ranked = (0..scores.len()).sorted_by(|&a, &b| scores[b].total_cmp(&scores[a])).collect_vec();
    if scores.len() <= FEW_SERIES {
        ranked.retain(|&index| scores[index] > 1.0);
        return ranked;
    }
    let gap = |&rank: &usize| scores[ranked[rank]] - scores[ranked[rank + 1]];
    let ranks = (1..scores.len() / 2).filter(|&rank| scores[ranked[rank]] >= 1.0);
    let last = ranks.max_by(|a, b| gap(a).total_cmp(&gap(b))).unwrap_or(0);
    ranked.truncate(last + 1);
    ranked
}

/// The path through the largest weight of each layer, in the strongest of a cause's channels.
fn delay(network: &Convolutions, parameters: &[f32], channels: &[usize]) -> usize {
    let shape = network.shape;
    let largest = |weights: &[f32]| weights.iter().position_max_by(|a, b| a.abs().total_cmp(&b.abs())).unwrap_or(0);
    let outputs = channels.iter().map(|&channel| parameters[shape.output.index(0, channel)]).collect_vec();
    let channel = channels[largest(&outputs)];
    let taps = |layer| &parameters[shape.kernel(channel, layer)..][..shape.taps];
    let by_layer = shape.spacings.iter().enumerate().map(|(layer, spacing)| spacing * largest(taps(layer)));
    network.channels[channel].shift + by_layer.sum::<usize>()
}
