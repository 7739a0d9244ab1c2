//! Links at delay 0 between series that arise at the same moment, where time cannot tell cause from effect.

use itertools::Itertools;
use rayon::prelude::*;

use super::confirm;
use super::effect::Effect;
use super::equation::Equation;
use super::pool::{Pool, Selection};
use super::search::strengths;
use super::system::System;
use super::terms::{Lagged, Term};
use crate::error::Result;
use crate::screen::discovery::{CauseAndEffect, IndexedEdge};
use crate::screen::products::times;

/// All links, delayed and not, and each pair with a sign of a same-step link.
pub(super) fn add(system: &System, equations: &[Option<Equation>]) -> Result<(Vec<IndexedEdge>, Vec<CauseAndEffect>)> {
    let peers = equations.par_iter().enumerate().map(|(index, equation)| {
        Some(Peer { past: equation.as_ref()?, effect: Effect::new(system, index, system.covariate_extent)? })
    });
    let peers: Vec<_> = peers.collect();
    // A cancel skips what is left of each pass, and is reported at the end.
    let goes_on = || !system.sample.progress.is_cancelled();
    let searched = peers.par_iter().with_max_len(1).flatten().filter(|_| goes_on());
    let found: Vec<Candidate> = searched.flat_map_iter(Peer::candidates).collect();
    let faint = found.iter().map(|Candidate { link, .. }| (link.cause, link.effect)).collect();
    let has_reverse = |link: &IndexedEdge| found.iter().any(|other| other.link.is_reverse_of(link));
    let is_kept = |Candidate { link, is_curved }: &&Candidate| match (&peers[link.cause], &peers[link.effect]) {
        (Some(cause), Some(effect)) if has_reverse(link) => goes_on() && !effect.is_clearly_cause_of(cause),
        _ => *is_curved,
    };
    let same_step: Vec<IndexedEdge> = found.par_iter().filter(is_kept).map(|found| found.link.clone()).collect();

    let by_effect = equations.par_iter().zip(&peers).enumerate().filter(|_| goes_on());
    let links = by_effect.flat_map_iter(|(index, (past, peer))| {
        let instant = same_step.iter().filter(|link| link.effect == index).cloned().collect_vec();
        let delayed = match peer {
            Some(peer) => peer.direct_links(&instant),
            None => past.iter().flat_map(|past| past.links.clone()).collect(),
        };
        merged(delayed, instant)
    });
    let links = links.collect();
    system.sample.progress.check()?;
    Ok((links, faint))
}

/// One link for each cause: the stronger, with the delays of both.
fn merged(delayed: Vec<IndexedEdge>, same_step: Vec<IndexedEdge>) -> Vec<IndexedEdge> {
    let all = delayed.into_iter().chain(same_step);
    let mut joined: Vec<IndexedEdge> = Vec::new();
    for link in all.sorted_by(|a, b| b.score.total_cmp(&a.score)) {
        match joined.iter_mut().find(|stronger| stronger.cause == link.cause) {
            Some(stronger) => stronger.delays.extend(link.delays),
            None => joined.push(link),
        }
    }
    joined
}

/// A link as seen from its effect's side.
struct Candidate {
    link: IndexedEdge,
    /// A curve, such as a square, may show from this side alone.
    is_curved: bool,
}

struct Peer<'a> {
    effect: Effect<'a>,
    past: &'a Equation,
}

fn now(series: usize) -> Lagged {
    Lagged { series, delay: 0 }
}

impl Peer<'_> {
    fn select(&self, held: &[Term], free: &[Term], weights: &[f32]) -> Selection<'_> {
        Pool::new(&self.effect, &self.past.fit, held, free).select(&self.past.fit, weights, &[])
    }

    /// The peers that predict this series both alone and given each other.
    fn candidates(&self) -> Vec<Candidate> {
        let (Effect { system, index, .. }, fit) = (&self.effect, &self.past.fit);
        let pairs = system.residuals.pairs.iter().flat_map(|&(a, b)| [(a, b), (b, a)]);
        let residuals = pairs.filter(|(first, _)| first == index).map(|(_, other)| Term::Residual(other));
        let peers = system.effects.iter().filter(|&&other| system.are_peers(*index, other));
        let curves =
            strengths(&self.effect, &fit.residuals, &peers.map(|&other| Term::Curve(now(other))).collect_vec());
        let curves = curves.into_iter().filter(|&(strength, _)| strength > 1.0).map(|(_, term)| term);
        let free = residuals.chain(curves).collect_vec();
        if free.is_empty() {
            return Vec::new();
        }
        let selection = self.select(&self.past.terms, &free, &fit.weights);
        let (terms, resamples) = (selection.terms(), system.sample.settings.resample_count());
        let links = confirm::links(&selection, fit, resamples).into_iter();
        links.map(|link| Candidate { is_curved: terms.contains(&Term::Curve(now(link.cause))), link }).collect()
    }

    /// If x acts on y, all of x reaches y, so its value explains y with no more terms than its residual. In the other
    /// direction, and under a hidden cause, only the residual is shared: more terms are needed to undo the rest.
    fn is_clearly_cause_of(&self, other: &Peer) -> bool {
        if self.effect.is_binary || other.effect.is_binary {
            return false;
        }
        let one_term = self.effect.critical(Term::Line(now(other.effect.index)), 1);
        let forward = other.cost_of_value(self);
        forward < 0.5 * one_term && self.cost_of_value(other) - forward > 1.5 * one_term
    }

    /// How much worse this series' penalised likelihood is with a peer's value than with the peer's residual.
    fn cost_of_value(&self, peer: &Peer) -> f64 {
        let (source, extent) = (now(peer.effect.index), self.effect.extent);
        let weights = times(&self.past.fit.weights[..extent], &peer.effect.mask);
        let rows: f64 = weights.iter().map(|&weight| f64::from(weight)).sum();
        let free = [&self.past.terms[..], &peer.past.terms, &[Term::Curve(source)]].concat();
        let [value, residual] = [Term::Line(source), Term::Residual(source.series)].map(|term| {
            let selection = self.select(&[term], &free, &weights);
            rows * selection.sweep.squares().ln() + selection.chosen().map(|entry| entry.critical).sum::<f64>()
        });
        value - residual
    }

    /// The delayed links, less those that act only through a peer's value in this step.
    fn direct_links(&self, same_step: &[IndexedEdge]) -> Vec<IndexedEdge> {
        let (system, Equation { terms, fit, links, .. }) = (self.effect.system, self.past);
        let peers = same_step.iter().map(|link| link.cause).filter(|&cause| !system.sample.features[cause].is_binary);
        let held = peers.flat_map(|cause| [Term::Line(now(cause)), Term::Curve(now(cause))]).collect_vec();
        // A peer explained on fewer rows than this series is no fair test of its weaker causes.
        if held.is_empty() || self.effect.is_binary || fit.weights.len() > self.effect.extent {
            return links.clone();
        }
        let direct = confirm::links(&self.select(&held, terms, &fit.weights), fit, 0);
        let is_direct =
            |link: &&IndexedEdge| link.cause == link.effect || direct.iter().any(|other| other.cause == link.cause);
        links.iter().filter(is_direct).cloned().collect()
    }
}
