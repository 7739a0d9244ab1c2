//! TCDF as published: a network per effect, a cut of its attention scores, a shuffle of each candidate, and delays
//! read from the kernels.

mod network;
#[cfg(test)]
mod tests;

use itertools::Itertools;
use rand::seq::SliceRandom;
use rayon::prelude::*;

use super::features::{Features, effects};
use super::graph::{Findings, Link};
use super::series::{Series, SeriesRole};
use super::timeline::{Column, Timeline, resample};
use super::{AttentionSettings, Method, ScreenSettings};
use crate::error::Result;
use crate::nn::{Objective, Schedule, Training, train};
use crate::progress::{Progress, Silent};
use crate::seed;
use crate::stats::logit;
use network::{Channel, Network, Shape};

/// With at most this many series, every score above its starting value is a candidate.
const FEW_SERIES: usize = 5;

pub(super) fn run(
    series: &[Series],
    timeline: &Timeline,
    settings: &ScreenSettings,
    seed: u64,
    progress: &dyn Progress,
) -> Result<Findings> {
    let features: Vec<_> = series.par_iter().map(|series| Features::new(series, timeline, Method::Attention)).collect();
    let inside = timeline.by_step(|_, _| 1.0);
    let study = Study { series, features: &features, timeline, inside, settings: settings.attention };
    let (effects, resamples) = (effects(series, &features), settings.resample_count());
    progress.start("screen", (effects.len() * (1 + resamples)) as u64);
    let explain = |&effect: &usize| {
        // As published, every network starts from the same values.
        let seed = seed::derive(seed, "screen networks");
        let (mut links, candidates) = study.explain(effect, &features[effect].known, seed)?;
        progress.advance(1);
        let mut again = Vec::new();
        for index in 0..resamples {
            let weights = study.resampled(&features[effect].known, seed, index);
            again.extend(study.explain(effect, &weights, seed::derive(seed, &index.to_string()))?.0);
            progress.advance(1);
        }
        for link in links.iter_mut().filter(|_| resamples > 0) {
            let found = again.iter().filter(|other| other.cause == link.cause).count();
            link.stability = Some(found as f64 / resamples as f64);
        }
        Ok((links, candidates.into_iter().map(|cause| (cause, effect)).collect_vec()))
    };
    let found: Vec<_> = effects.par_iter().with_max_len(1).map(explain).collect::<Result<_>>()?;
    let (links, hints): (Vec<_>, Vec<_>) = found.into_iter().unzip();
    Ok(Findings { links: links.concat(), hints: hints.concat(), sharing: Vec::new(), features })
}

struct Study<'a> {
    series: &'a [Series<'a>],
    features: &'a [Features],
    timeline: &'a Timeline,
    inside: Column,
    settings: AttentionSettings,
}

impl Study<'_> {
    /// An effect's validated causes, and its candidates.
    fn explain(&self, effect: usize, weights: &Column, seed: u64) -> Result<(Vec<Link>, Vec<usize>)> {
        let is_cause = |&cause: &usize| self.series[cause].is_cause && self.features[cause].is_usable();
        let causes = (0..self.series.len()).filter(is_cause).collect_vec();
        if causes.is_empty() {
            return Ok(Default::default());
        }
        let channels = causes.iter().enumerate().flat_map(|(score, &cause)| {
            let shift = usize::from(cause == effect || self.series[cause].moment > self.series[effect].moment);
            self.features[cause].line.iter().map(move |column| Channel { column, score, shift })
        });
        let channels = channels.collect_vec();
        let (shape, mut layout) = Shape::new(&self.settings, causes.len(), channels.len(), seed);
        let Features { response, is_binary, count, .. } = &self.features[effect];
        if *is_binary {
            // Otherwise learning a rare effect's rate would be most of what training gains, and no shuffle undoes that.
            let rate = response.values().iter().map(|&value| f64::from(value)).sum::<f64>() / *count as f64;
            layout.set(shape.output, 0, channels.len(), logit(rate) as f32);
        }
        let (inside, length) = (&self.inside, self.timeline.length);
        let network = Network { shape: &shape, channels, response, weights, inside, is_binary: *is_binary, length };

        let (name, tiles) = (format!("screen's network for {}", self.series[effect].name()), network.tiles());
        let schedule = Schedule {
            epochs: self.settings.epochs,
            batch: tiles.len(),
            learning_rate: self.settings.learning_rate,
            anneal: false,
            clip: f32::INFINITY,
            weight_decay: 0.0,
            patience: 0,
        };
        let training = Training { network: &name, items: &tiles, validation: &[], schedule, seed, progress: &Silent };
        let (parameters, curve) = train(&network, layout, training)?;
        let gain = |network: &Network| {
            curve.training[0] - network.loss(&parameters, &tiles, None, &mut Default::default()).mean()
        };
        let (scores, trained) = (shape.scores(&parameters), gain(&network));
        let candidates = candidates(scores);
        let links = candidates.iter().filter_map(|&score| {
            let own = network.channels.iter().positions(|channel| channel.score == score).collect_vec();
            let columns = own.iter().map(|&index| self.shuffled(network.channels[index].column, seed)).collect_vec();
            let mut shuffled = network.clone();
            own.iter().zip(&columns).for_each(|(&index, column)| shuffled.channels[index].column = column);
            let kept = gain(&shuffled) / trained;
            let weight = |&index: &usize| parameters[shape.output.index(0, index)].abs();
            let strongest = own.iter().copied().max_by(|a, b| weight(a).total_cmp(&weight(b)))?;
            let delay = match self.series[causes[score]].role {
                SeriesRole::Static => 0,
                _ => network.channels[strongest].shift + delay(&shape, &parameters, strongest),
            };
            (trained > 0.0 && kept <= self.settings.significance).then(|| Link {
                cause: causes[score],
                effect,
                delays: vec![delay],
                score: scores[score].into(),
                validation: 1.0 - kept,
                stability: None,
            })
        });
        Ok((links.collect(), candidates.iter().map(|&score| causes[score]).collect()))
    }

    fn shuffled(&self, column: &Column, seed: u64) -> Column {
        let positions = self.timeline.cells().map(|(position, _)| position).collect_vec();
        let mut values = positions.iter().map(|&position| column.values()[position]).collect_vec();
        values.shuffle(&mut seed::stream(seed, 3));
        self.timeline.placed(&positions, &mut values.into_iter().map(f64::from))
    }

    fn resampled(&self, known: &Column, seed: u64, index: usize) -> Column {
        let mut weights = known.clone();
        for (block, count) in self.timeline.blocks(self.timeline.length).into_iter().zip(resample(seed, index)) {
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

/// The path through the largest weight of each layer.
fn delay(shape: &Shape, parameters: &[f32], channel: usize) -> usize {
    let by_layer = shape.spacings.iter().enumerate().map(|(layer, spacing)| {
        let taps = &parameters[shape.kernel(channel, layer)..][..shape.taps];
        spacing * taps.iter().position_max_by(|a, b| a.abs().total_cmp(&b.abs())).unwrap_or(0)
    });
    by_layer.sum()
}
