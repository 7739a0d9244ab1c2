//! A few terms with their cross products, and the stepwise choice among them.

use std::borrow::Cow;
use std::ops::Range;

use itertools::Itertools;

use super::effect::Effect;
use super::equation::WorkingFit;
use super::sweep::{Sweep, pooled};
use super::terms::Term;
use crate::error::Result;
use crate::linalg::Matrix;
use crate::screen::products::{gram, scan, times};
use crate::stats::{Family, Glm, design};

/// A product can mimic part of a curve that the knots miss, so it must remove this share of the loss.
const LEAST_PRODUCT_GAIN: f64 = 0.02;

pub struct Entry {
    pub term: Term,
    /// Its places among the pool's columns.
    pub columns: Vec<usize>,
    /// Whether it stays in whatever it adds.
    pub is_held: bool,
    /// The statistic that it needs to be chosen.
    pub critical: f64,
    /// How much larger the squared residuals are where the term is large; at least 1.
    inflation: f64,
}

pub struct Pool<'a> {
    pub effect: &'a Effect<'a>,
    pub entries: Vec<Entry>,
    /// The controls, then the entries' columns.
    pub columns: Vec<Cow<'a, [f32]>>,
}

/// The terms chosen from a pool.
pub struct Selection<'a> {
    pub pool: Pool<'a>,
    /// The cross products of each block.
    pub blocks: Vec<Matrix<f64>>,
    pub sweep: Sweep,
}

impl<'a> Pool<'a> {
    pub fn new(effect: &'a Effect, fit: &WorkingFit, held: &[Term], free: &[Term]) -> Self {
        let mut columns = effect.controls.iter().map(|&control| Cow::Borrowed(control)).collect_vec();
        let mut entries = Vec::new();
        let squared = times(&fit.residuals[..effect.extent], &fit.residuals);
        for &term in held.iter().chain(free).unique() {
            let added = effect.system.columns(term, effect.extent);
            if added.is_empty() {
                continue;
            }
            let is_held = held.contains(&term);
            let critical = match term {
                _ if is_held => 0.0,
                Term::Product(..) => {
                    effect.critical(term, 1).max(LEAST_PRODUCT_GAIN * effect.rows * fit.loss / effect.dispersion(fit))
                }
                _ => effect.critical(term, added.len()),
            };
            let inflation = if is_held { 1.0 } else { inflation(effect, fit, &squared, &added) };
            let places = (columns.len()..columns.len() + added.len()).collect();
            entries.push(Entry { term, columns: places, is_held, critical, inflation });
            columns.extend(added);
        }
        Self { effect, entries, columns }
    }

    /// The cross products of the columns and the response.
    pub fn gram(&self, fit: &WorkingFit, weights: &[f32], positions: Range<usize>) -> Matrix<f64> {
        let columns = self.columns.iter().map(|column| &**column).chain([&*fit.response]).collect_vec();
        gram(&columns, weights, positions)
    }

    /// Chooses terms on the rows that have a weight, beginning with those in `start`.
    pub fn select(self, fit: &WorkingFit, weights: &[f32], start: &[Term]) -> Selection<'a> {
        let blocks = self.effect.blocks.iter().map(|block| self.gram(fit, weights, block.clone())).collect_vec();
        let mut sweep = Sweep::new(pooled(&blocks, |_| 1.0), self.effect.controls.len());
        let first = self.entries.iter().filter(|entry| entry.is_held || start.contains(&entry.term));
        sweep.toggle(first.flat_map(|entry| entry.columns.clone()));
        self.step_through(&mut sweep);
        Selection { pool: self, blocks, sweep }
    }

    /// The likelihood-ratio statistic of an entry, given the others in the regression.
    pub fn statistic(&self, sweep: &Sweep, entry: &Entry) -> f64 {
        let drop = sweep.drop_by(&entry.columns);
        if self.effect.is_binary {
            return drop / entry.inflation;
        }
        let (squares, size) = match sweep.includes(&entry.columns) {
            true => (sweep.squares(), sweep.size()),
            false => ((sweep.squares() - drop).max(1e-12), sweep.size() + entry.columns.len()),
        };
        (self.effect.rows - size as f64).max(0.0) * (drop / squares).ln_1p() / entry.inflation
    }

    /// Takes out the entry that falls furthest short, or else puts in the best one, until neither is due.
    pub fn step_through(&self, sweep: &mut Sweep) {
        for _ in 0..4 * self.entries.len() {
            let margins = |is_in: bool| {
                let (sweep, entries) = (&*sweep, self.entries.iter().filter(|entry| !entry.is_held));
                let entries = entries.filter(move |entry| sweep.includes(&entry.columns) == is_in);
                entries.map(move |entry| (self.statistic(sweep, entry) - entry.critical, entry))
            };
            let worst = margins(true).filter(|(margin, _)| *margin < 0.0).min_by(|a, b| a.0.total_cmp(&b.0));
            let best = || margins(false).filter(|(margin, _)| *margin > 0.0).max_by(|a, b| a.0.total_cmp(&b.0));
            let Some((_, entry)) = worst.or_else(best) else { return };
            sweep.toggle(entry.columns.clone());
        }
    }
}

impl Selection<'_> {
    pub fn chosen(&self) -> impl Iterator<Item = &Entry> + Clone {
        self.pool.entries.iter().filter(|entry| self.sweep.includes(&entry.columns))
    }

    /// The chosen terms, strongest first.
    pub fn terms(&self) -> Vec<Term> {
        let drops = self.chosen().map(|entry| (self.sweep.drop_by(&entry.columns), entry.term));
        drops.sorted_by(|a, b| b.0.total_cmp(&a.0)).map(|(_, term)| term).collect()
    }

    /// The fit of the chosen terms.
    pub fn refit(&self) -> Result<WorkingFit> {
        let effect = self.pool.effect;
        let used = self.sweep.slopes().into_iter().zip(&self.pool.columns).enumerate();
        let used = used.filter(|&(index, (slope, _))| index == 0 || slope != 0.0);
        let (mut slopes, columns): (Vec<f64>, Vec<&[f32]>) =
            used.map(|(_, (slope, column))| (slope, &**column)).unzip();
        if effect.is_binary {
            let rows = (0..effect.extent).filter(|&position| effect.mask[position] > 0.0).collect_vec();
            let terms = design(rows.len(), columns.len() - 1, |row, out| {
                out.iter_mut().zip(&columns[1..]).for_each(|(slot, column)| *slot = column[rows[row]].into());
            });
            let observed = effect.observed();
            let observed = rows.iter().map(|&position| f64::from(observed[position])).collect_vec();
            let glm = Glm::fit(Family::Logistic, &terms, &observed, None, 1.0)?;
            slopes = [vec![glm.intercept], glm.slopes].concat();
        }
        let mut linear = vec![0.0; effect.extent];
        for (slope, column) in slopes.into_iter().map(|slope| slope as f32).zip(columns) {
            linear.iter_mut().zip(column).for_each(|(sum, value)| *sum += slope * value);
        }
        Ok(effect.fit_at(&linear))
    }

    /// A regression on the chosen terms, from other cross products.
    pub fn again(&self, gram: Matrix<f64>) -> Sweep {
        let mut sweep = Sweep::new(gram, self.pool.effect.controls.len());
        sweep.toggle(self.chosen().flat_map(|entry| entry.columns.clone()));
        sweep
    }
}

/// The ratio of the sandwich variance to the nominal one, less what chance would explain. Without it, series whose
/// spread changes together, or two rare events that coincide once, would seem linked.
fn inflation(effect: &Effect, fit: &WorkingFit, squared_residuals: &[f32], columns: &[Cow<[f32]>]) -> f64 {
    let mut leverage = vec![0.0; effect.extent];
    for column in columns {
        leverage.iter_mut().zip(column.iter()).for_each(|(sum, value)| *sum += value * value);
    }
    let sums = scan(&leverage, &[squared_residuals, &fit.weights]);
    (sums[0] / (sums[1] * effect.dispersion(fit)) - 4.0 / effect.rows.sqrt()).max(1.0)
}
