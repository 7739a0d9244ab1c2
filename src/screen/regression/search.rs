//! Finding an effect's terms without ever forming the cross products of all of them: scan the residuals for
//! promising terms, choose among those and the present ones, and repeat.

use itertools::Itertools;

use super::effect::{Effect, critical_chi_square};
use super::equation::WorkingFit;
use super::pool::{Pool, Selection};
use super::terms::{Lagged, Term};
use crate::error::Result;
use crate::screen::products::{scan, times};

const MOST_ROUNDS: usize = 8;
/// New terms tried in a round, and how many of them one series may have.
const PROPOSALS: usize = 12;
const PROPOSALS_PER_SERIES: usize = 3;
/// The strongest sources, and as many that change the residuals' spread, are tried in products with all others.
const PIVOTS: usize = 2;

/// Each round goes on from the terms of the last, and the first from `terms`.
pub fn run<'a>(effect: &'a Effect, mut terms: Vec<Term>) -> Result<(Selection<'a>, WorkingFit)> {
    // A series' own past is always on offer: once its last value is in, a scan underrates the earlier ones.
    let past = effect.sources.iter().filter(|source| source.series == effect.index);
    let past = past.map(|&source| Term::Line(source)).collect_vec();
    let (mut fit, mut proposals) = (effect.start(), Vec::new());
    let mut has_tried_products = false;
    let mut round = 0;
    loop {
        effect.system.sample.progress.check()?;
        round += 1;
        let pool = Pool::new(effect, &fit, &[], &[&terms[..], &past, &proposals].concat());
        let selection = pool.select(&fit, &fit.weights, &terms);
        let chosen = selection.terms();
        let is_settled = round > 1 && chosen.iter().sorted().eq(terms.iter().sorted());
        terms = chosen;
        if !is_settled {
            fit = selection.refit()?;
        }
        if round >= MOST_ROUNDS {
            return Ok((selection, fit));
        } else if !is_settled {
            proposals = [promising(effect, &fit, &terms), neighbours(effect, &terms)].concat();
        } else {
            let products = if has_tried_products { Vec::new() } else { products(effect, &fit, &terms) };
            if products.is_empty() {
                return Ok((selection, fit));
            }
            has_tried_products = true;
            proposals.extend(products);
        }
    }
}

/// Each term's chi-square against `vector`, as if the term had nothing in common with the others, over its critical
/// value. The strongest come first.
pub fn strengths(effect: &Effect, vector: &[f32], terms: &[Term]) -> Vec<(f64, Term)> {
    let (system, vector) = (effect.system, &vector[..effect.extent]);
    let variance = scan(vector, &[vector])[0].max(f64::MIN_POSITIVE);
    // Delays of one column lie side by side, so that it is fetched from memory once.
    let columns =
        terms.iter().enumerate().flat_map(|(index, &term)| system.stored(term).map(move |column| (column, index)));
    let (columns, owners): (Vec<_>, Vec<_>) = columns.sorted_by_key(|(column, _)| column.as_ptr()).unzip();
    let mut totals = vec![(0.0, 0); terms.len()];
    for (product, owner) in scan(vector, &columns).into_iter().zip(owners) {
        totals[owner] = (totals[owner].0 + product * product / variance, totals[owner].1 + 1);
    }
    let strengths = totals.into_iter().zip(terms).filter(|((_, columns), _)| *columns > 0);
    let strengths = strengths.map(|((statistic, columns), &term)| {
        let share = system.sample.features[term.series()].count as f64 / system.rows as f64;
        let share = if matches!(term, Term::Measured(_)) { 1.0 } else { share };
        (statistic / share / effect.critical(term, columns), term)
    });
    strengths.sorted_by(|a, b| b.0.total_cmp(&a.0)).collect()
}

fn promising(effect: &Effect, fit: &WorkingFit, chosen: &[Term]) -> Vec<Term> {
    let mut counts = vec![0; effect.system.sample.series.len()];
    let ranked = strengths(effect, &fit.residuals, &effect.terms).into_iter().map(|(_, term)| term);
    let varied = ranked.filter(|term| !chosen.contains(term)).filter(|term| {
        counts[term.series()] += 1;
        counts[term.series()] <= PROPOSALS_PER_SERIES
    });
    varied.take(PROPOSALS).collect()
}

/// Terms that a scan underrates because they resemble chosen ones: those a step earlier and later, which in a smooth
/// series may be the true ones, finer curves, and levels.
fn neighbours(effect: &Effect, chosen: &[Term]) -> Vec<Term> {
    let mut terms = Vec::new();
    for &term in chosen {
        let (Term::Line(source) | Term::Curve(source)) = term else { continue };
        let delays = source.delay.saturating_sub(1)..=source.delay + 1;
        terms.extend(delays.map(|delay| Term::Line(Lagged { delay, ..source })));
        terms.push(Term::Level(source.series));
    }
    terms.retain(|term| effect.terms.contains(term));
    let finer = |term: &Term| if let Term::Curve(source) = *term { Some(Term::FineCurve(source)) } else { None };
    terms.extend(chosen.iter().filter_map(finer));
    terms
}

/// The series whose latest value tells something of the residuals, by a test too lenient to make an edge of. A series
/// that is unrelated to all treatments, outcomes and events is named for one of them about once in a hundred times.
pub fn faint_causes(effect: &Effect, fit: &WorkingFit) -> Vec<usize> {
    let effects = effect.system.sample.series.iter().filter(|series| series.role.is_in_question()).count();
    let latest = effect.sources.iter().dedup_by(|a, b| a.series == b.series).map(|&source| Term::Line(source));
    let is_faint = |&(strength, term): &(f64, Term)| {
        let columns = effect.system.stored(term).count();
        strength * effect.critical(term, columns) > critical_chi_square(0.01 / effects as f64, columns)
    };
    let faint = strengths(effect, &fit.residuals, &latest.collect_vec()).into_iter().filter(is_faint);
    faint.map(|(_, term)| term.series()).collect()
}

/// Products worth trying. Two causes that act only together leave no trace in the mean, but each widens the spread.
fn products(effect: &Effect, fit: &WorkingFit, chosen: &[Term]) -> Vec<Term> {
    let system = effect.system;
    let is_plain = |source: &Lagged| system.sample.features[source.series].line.len() == 1;
    let plain = || effect.sources.iter().copied().filter(is_plain);
    let mut pivots = chosen.iter().flat_map(|term| term.sources()).filter(is_plain).unique().take(PIVOTS).collect_vec();
    if !effect.is_binary {
        let excess =
            fit.residuals.iter().zip(&fit.weights).map(|(error, weight)| error * error - weight * fit.loss as f32);
        let ranked = strengths(effect, &excess.collect_vec(), &plain().map(Term::Curve).collect_vec());
        let widening = ranked.into_iter().take(PIVOTS).filter(|&(strength, _)| strength > 1.0);
        pivots.extend(widening.flat_map(|(_, term)| term.sources()));
    }
    let lines = plain().map(Term::Line).collect_vec();
    let by_pivot = pivots.into_iter().unique().flat_map(|pivot| {
        let ranked = strengths(effect, &times(&fit.residuals, system.value(pivot)), &lines);
        let partners = ranked.into_iter().filter(|&(strength, _)| strength > 1.0).flat_map(|(_, term)| term.sources());
        let partners = partners.filter(move |partner| *partner != pivot).take(PIVOTS);
        partners.map(move |partner| Term::Product(pivot.min(partner), pivot.max(partner)))
    });
    by_pivot.collect()
}
