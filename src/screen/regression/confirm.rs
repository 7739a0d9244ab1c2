//! From chosen terms to edges. A term may be in a regression only to stand in for something else.

use itertools::Itertools;

use super::effect::Effect;
use super::equation::WorkingFit;
use super::pool::{Entry, Pool, Selection};
use super::sweep::{Sweep, pooled, squares_of};
use super::terms::Term;
use crate::linalg::dot;
use crate::screen::discovery::IndexedEdge;
use crate::screen::products::{scan, times};
use crate::screen::timeline::resample;
use crate::stats::variance;

const FOLDS: usize = 5;
/// The strongest sources that are each required to be measured in turn.
const MOST_RIVALS: usize = 10;
/// Requiring all of them at once stops at this share of the rows.
const LEAST_SHARE: f64 = 0.15;
/// Standard errors that settle a second look at one term.
const CLEAR_Z: f64 = 2.5;

/// The causes among the chosen terms that are not held in.
pub fn links(selection: &Selection, fit: &WorkingFit, resamples: usize) -> Vec<IndexedEdge> {
    let effect = selection.pool.effect;
    let doubted = [proxies(effect, selection, fit), suppressors(effect, selection)].concat();
    let tests = CauseTests::new(selection, fit, |term| !doubted.contains(&term) && !matches!(term, Term::Level(_)));
    let causes = tests.causes();
    if causes.is_empty() {
        return Vec::new();
    }
    let mut found = vec![0; causes.len()];
    for counts in (0..resamples).map(|index| resample(effect.system.sample.seed, index)) {
        let mut sweep = selection.again(pooled(&selection.blocks, |block| counts[block]));
        selection.pool.step_through(&mut sweep);
        found.iter_mut().zip(&causes).for_each(|(found, &cause)| *found += usize::from(tests.is_strong(&sweep, cause)));
    }
    let links = itertools::izip!(&causes, tests.held_out_gains(&causes), found);
    let links = links.filter(|&(_, validation, _)| validation > 0.0).map(|(&cause, validation, found)| IndexedEdge {
        cause,
        effect: effect.index,
        delays: tests.delays(cause),
        score: tests.gain(&selection.sweep, |term| term.involves(cause)),
        validation,
        stability: (resamples > 0).then(|| found as f64 / resamples as f64),
    });
    links.collect()
}

/// The series whose mean in the unit so far passes the tests of a cause.
pub fn levels(selection: &Selection, fit: &WorkingFit) -> Vec<usize> {
    CauseTests::new(selection, fit, |term| matches!(term, Term::Level(_))).causes()
}

struct CauseTests<'a> {
    effect: &'a Effect<'a>,
    selection: &'a Selection<'a>,
    /// The entries that may count for an edge.
    free: Vec<&'a Entry>,
    loss: f64,
}

impl<'a> CauseTests<'a> {
    fn new(selection: &'a Selection, fit: &WorkingFit, counts: impl Fn(Term) -> bool) -> Self {
        let Pool { effect, entries, .. } = &selection.pool;
        let free = entries.iter().filter(|entry| !entry.is_held && counts(entry.term));
        Self { effect, selection, free: free.collect(), loss: fit.loss * effect.rows }
    }

    fn causes(&self) -> Vec<usize> {
        let series = self.free.iter().flat_map(|entry| entry.term.sources()).map(|source| source.series).unique();
        series.filter(|&cause| self.is_strong(&self.selection.sweep, cause) && self.is_consistent(cause)).collect()
    }

    fn columns(&self, sweep: &Sweep, counts: impl Fn(Term) -> bool) -> Vec<usize> {
        let entries = self.free.iter().filter(|entry| sweep.includes(&entry.columns) && counts(entry.term));
        entries.flat_map(|entry| entry.columns.clone()).collect()
    }

    /// The share of the loss that some terms remove, given the others.
    fn gain(&self, sweep: &Sweep, counts: impl Fn(Term) -> bool) -> f64 {
        let columns = self.columns(sweep, counts);
        let drop = if columns.is_empty() { 0.0 } else { sweep.drop_by(&columns) };
        drop / (drop + if self.effect.is_binary { self.loss } else { sweep.squares() })
    }

    fn is_strong(&self, sweep: &Sweep, cause: usize) -> bool {
        self.gain(sweep, |term| term.involves(cause)) > self.effect.least_gain(cause)
    }

    fn slopes_without(&self, sweep: &Sweep, cause: usize) -> Vec<f64> {
        let mut without = sweep.clone();
        without.toggle(self.columns(sweep, |term| term.involves(cause)));
        without.slopes()
    }

    /// Whether the blocks of patients agree. The chi-squares take rows as independent, which they are not if patients
    /// differ in ways that the regression misses. Twenty blocks give a rough variance, so half the chi-square will do.
    fn is_consistent(&self, cause: usize) -> bool {
        let Selection { sweep, blocks, .. } = self.selection;
        let slopes = sweep.slopes();
        let change = slopes.iter().zip(self.slopes_without(sweep, cause)).map(|(with, without)| with - without);
        let change = change.collect_vec();
        let scores = blocks.iter().map(|gram| {
            let gradient = (0..slopes.len()).map(|row| gram[(row, slopes.len())] - dot(&slopes, gram.row(row)));
            dot(&change, &gradient.collect_vec())
        });
        let variance = blocks.len() as f64 * variance(&scores.collect_vec());
        let entries = self.free.iter().filter(|entry| sweep.includes(&entry.columns) && entry.term.involves(cause));
        let critical = entries.map(|entry| self.effect.critical(entry.term, 1)).fold(f64::INFINITY, f64::min);
        sweep.drop_by(&self.columns(sweep, |term| term.involves(cause))).powi(2) >= variance * critical / 2.0
    }

    /// Each cause's gain on blocks that the slopes were not fitted to.
    fn held_out_gains(&self, causes: &[usize]) -> Vec<f64> {
        let blocks = &self.selection.blocks;
        let (mut drops, mut squares) = (vec![0.0; causes.len()], 0.0);
        for fold in 0..FOLDS {
            let is_held_out = |block: usize| block * FOLDS / blocks.len() == fold;
            let sweep = self.selection.again(pooled(blocks, |block| f64::from(!is_held_out(block))));
            let held_out = pooled(blocks, |block| f64::from(is_held_out(block)));
            let with_all = squares_of(&sweep.slopes(), &held_out);
            squares += with_all.max(0.0);
            for (drop, &cause) in drops.iter_mut().zip(causes) {
                *drop += squares_of(&self.slopes_without(&sweep, cause), &held_out) - with_all;
            }
        }
        let loss = if self.effect.is_binary { self.loss } else { squares };
        drops.into_iter().map(|drop| drop / (drop.abs() + loss)).collect()
    }

    /// The strongest delay, then the others that would make an edge by themselves.
    fn delays(&self, cause: usize) -> Vec<usize> {
        let sources = self.free.iter().flat_map(|entry| entry.term.sources()).filter(|source| source.series == cause);
        let gains = sources
            .unique()
            .map(|source| (self.gain(&self.selection.sweep, |term| term.sources().contains(&source)), source.delay));
        let ranked = gains.sorted_by(|a, b| b.0.total_cmp(&a.0)).enumerate();
        let kept = ranked.filter(|&(rank, (gain, _))| rank == 0 || gain > self.effect.least_gain(cause));
        kept.map(|(_, (_, delay))| delay).collect()
    }
}

/// Where a true cause is missing, its own causes and effects predict in its place. These are the terms that stop
/// predicting on the rows where their rivals are measured.
fn proxies(effect: &Effect, selection: &Selection, fit: &WorkingFit) -> Vec<Term> {
    let (terms, weights) = (selection.terms(), &fit.weights[..effect.extent]);
    let share = |subset: &[f32]| scan(subset, &[&effect.mask])[0] / scan(weights, &[&effect.mask])[0];
    let rivals = terms.iter().flat_map(|term| term.sources()).unique().map(|source| effect.system.known(source));
    let rivals = rivals.map(|known| (times(weights, known), known)).filter(|(subset, _)| share(subset) < 0.97);
    let (mut subsets, knowns): (Vec<_>, Vec<_>) = rivals.take(MOST_RIVALS).unzip();
    if terms.len() < 2 || subsets.is_empty() {
        return Vec::new();
    }
    subsets.push(knowns.into_iter().fold(weights.to_vec(), |all, known| {
        Some(times(&all, known)).filter(|fewer| share(fewer) >= LEAST_SHARE).unwrap_or(all)
    }));
    let pool = Pool::new(effect, fit, &terms, &[]);
    let regress = |weights: &[f32]| Sweep::new(pool.gram(fit, weights, 0..effect.extent), pool.columns.len());
    let (slopes, mut doubted) = (regress(weights).slopes(), Vec::new());
    for subset in subsets {
        let (sweep, share) = (regress(&subset), share(&subset));
        let loss = if effect.is_binary { fit.loss * effect.rows * share } else { sweep.squares() };
        let dispersion =
            if effect.is_binary { 1.0 } else { loss / (effect.rows * share - slopes.len() as f64).max(0.0) };
        for entry in &pool.entries {
            let (information, kept) = sweep.along(&entry.columns, &slopes);
            let precision = (information / dispersion).sqrt();
            let has_shrunk = kept < 0.5 && (1.0 - kept) * precision > CLEAR_Z;
            let is_gone =
                kept * precision < CLEAR_Z || kept * kept * information < effect.system.sample.settings.min_gain * loss;
            doubted.extend((has_shrunk && is_gone).then_some(entry.term));
        }
    }
    doubted
}

/// Where series share a factor, each is a noisy view of what it passes on, and others enter the regression only to
/// cancel that noise. These are the terms that predict nothing by themselves.
fn suppressors(effect: &Effect, selection: &Selection) -> Vec<Term> {
    let pool = &selection.pool;
    let mut alone = Sweep::new(pooled(&selection.blocks, |_| 1.0), effect.controls.len());
    // At a delay where most members are chosen, the factor is mostly their own sum, and holding it fixed hides them.
    let chosen = selection.chosen().flat_map(|entry| entry.term.sources()).unique();
    let by_delay = chosen.filter(|source| effect.shares_factor_with(source.series)).counts_by(|source| source.delay);
    let members = effect.system.factor.as_ref().map_or(0, |factor| factor.members.len());
    let crowded = by_delay.into_iter().filter(|&(_, count)| 2 * count > members).map(|(delay, _)| delay);
    alone.toggle(crowded.sorted().map(|delay| effect.factor_column(delay)));
    let is_sharing = |entry: &&Entry| entry.term.sources().any(|source| effect.shares_factor_with(source.series));
    let entries = pool.entries.iter().filter(is_sharing).filter(|entry| pool.statistic(&alone, entry) < entry.critical);
    entries.map(|entry| entry.term).collect()
}
