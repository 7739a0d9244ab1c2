//! Links at delay 0 between series that arise at the same moment, where time cannot tell cause from effect.

use itertools::Itertools;
use rayon::prelude::*;

use super::effect::Effect;
use super::pool::{Pool, Selection};
use super::search::strengths;
use super::terms::{Source, Term, times};
use super::{Explanation, Study, confirm};
use crate::screen::findings::Link;

/// All links, delayed and not, and each (cause, effect) with a sign of a same-step link.
pub(super) fn add(study: &Study, explanations: &[Option<Explanation>]) -> (Vec<Link>, Vec<(usize, usize)>) {
    let peers: Vec<_> = (explanations.par_iter().enumerate())
        .map(|(index, explanation)| {
            let effect = Effect::new(study, index, study.covariate_extent)?;
            Some(Peer { effect, past: explanation.as_ref()? })
        })
        .collect();
    let found: Vec<Candidate> = peers.par_iter().with_max_len(1).flatten().flat_map_iter(Peer::candidates).collect();
    let hints = found.iter().map(|Candidate { link, .. }| (link.cause, link.effect)).collect();
    let has_reverse = |link: &Link| found.iter().any(|other| other.link.is_reverse_of(link));
    let is_kept = |Candidate { link, is_curved }: &&Candidate| match (&peers[link.cause], &peers[link.effect]) {
        (Some(cause), Some(effect)) if has_reverse(link) => !effect.is_clearly_cause_of(cause),
        _ => *is_curved,
    };
    let same_step: Vec<Link> = found.par_iter().filter(is_kept).map(|found| found.link.clone()).collect();

    let by_effect = explanations.par_iter().zip(&peers).enumerate().flat_map_iter(|(index, (past, peer))| {
        let own = same_step.iter().filter(|link| link.effect == index).cloned().collect_vec();
        let delayed = match peer {
            Some(peer) => peer.direct_links(&own),
            None => past.iter().flat_map(|past| past.links.clone()).collect(),
        };
        merged(delayed, own)
    });
    (by_effect.collect(), hints)
}

/// One link for each cause: the stronger, with the delays of both.
fn merged(delayed: Vec<Link>, same_step: Vec<Link>) -> Vec<Link> {
    let all = delayed.into_iter().chain(same_step);
    let mut joined: Vec<Link> = Vec::new();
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
    link: Link,
    /// A curve, such as a square, may show from this side alone.
    is_curved: bool,
}

struct Peer<'a> {
    effect: Effect<'a>,
    past: &'a Explanation,
}

fn now(series: usize) -> Source {
    Source { series, delay: 0 }
}

impl Peer<'_> {
    fn select(&self, held: &[Term], free: &[Term], weights: &[f32]) -> Selection<'_> {
        Pool::new(&self.effect, &self.past.fit, held, free).select(&self.effect, &self.past.fit, weights, &[])
    }

    /// The peers that predict this series both alone and given each other.
    fn candidates(&self) -> Vec<Candidate> {
        let (Effect { study, index, .. }, fit) = (&self.effect, &self.past.fit);
        let pairs = study.surprises.pairs.iter().flat_map(|&(a, b)| [(a, b), (b, a)]);
        let surprises = pairs.filter(|(own, _)| own == index).map(|(_, other)| Term::Surprise(other));
        let peers = study.effects.iter().filter(|&&other| study.are_peers(*index, other));
        let curves =
            strengths(&self.effect, &fit.residuals, &peers.map(|&other| Term::Curve(now(other))).collect_vec());
        let curves = curves.into_iter().filter(|&(strength, _)| strength > 1.0).map(|(_, term)| term);
        let free = surprises.chain(curves).collect_vec();
        if free.is_empty() {
            return Vec::new();
        }
        let selection = self.select(&self.past.terms, &free, &fit.weights);
        let (links, terms) =
            (confirm::links(&self.effect, &selection, fit, study.settings.resample_count()), selection.terms());
        links
            .into_iter()
            .map(|link| Candidate { is_curved: terms.contains(&Term::Curve(now(link.cause))), link })
            .collect()
    }

    /// If x acts on y, all of x reaches y, so its value explains y with no more terms than its surprise. In the other
    /// direction, and under a hidden cause, only the surprise is shared: more terms are needed to undo the rest.
    fn is_clearly_cause_of(&self, other: &Peer) -> bool {
        if self.effect.is_binary || other.effect.is_binary {
            return false;
        }
        let one_term = self.effect.critical(Term::Line(now(other.effect.index)), 1);
        let forward = other.cost_of_value(self);
        forward < 0.5 * one_term && self.cost_of_value(other) - forward > 1.5 * one_term
    }

    /// How much worse this series' penalised likelihood is with a peer's value than with the peer's surprise.
    fn cost_of_value(&self, peer: &Peer) -> f64 {
        let (source, extent) = (now(peer.effect.index), self.effect.extent);
        let weights = times(&self.past.fit.weights[..extent], &peer.effect.mask);
        let rows: f64 = weights.iter().map(|&weight| f64::from(weight)).sum();
        let free = [&self.past.terms[..], &peer.past.terms, &[Term::Curve(source)]].concat();
        let [value, surprise] = [Term::Line(source), Term::Surprise(source.series)].map(|term| {
            let selection = self.select(&[term], &free, &weights);
            rows * selection.sweep.squares().ln() + selection.chosen().map(|entry| entry.critical).sum::<f64>()
        });
        value - surprise
    }

    /// The delayed links, less those that act only through a peer's value in this step.
    fn direct_links(&self, same_step: &[Link]) -> Vec<Link> {
        let (study, Explanation { terms, fit, links, .. }) = (self.effect.study, self.past);
        let peers = same_step.iter().map(|link| link.cause).filter(|&cause| !study.sample.features[cause].is_binary);
        let held = peers.flat_map(|cause| [Term::Line(now(cause)), Term::Curve(now(cause))]).collect_vec();
        // A peer explained on fewer rows than this series is no fair test of its weaker causes.
        if held.is_empty() || self.effect.is_binary || fit.weights.len() > self.effect.extent {
            return links.clone();
        }
        let direct = confirm::links(&self.effect, &self.select(&held, terms, &fit.weights), fit, 0);
        let is_direct =
            |link: &&Link| link.cause == link.effect || direct.iter().any(|other| other.cause == link.cause);
        links.iter().filter(is_direct).cloned().collect()
    }
}
