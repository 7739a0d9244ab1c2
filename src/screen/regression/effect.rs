//! One series as the effect: its rows, what may explain it, and its residuals.

use std::ops::Range;

use itertools::Itertools;

use super::equation::WorkingFit;
use super::system::{MANY_UNITS, System};
use super::terms::{Lagged, Term};
use crate::linalg::simd::LANES;
use crate::screen::products::{scan, times};
use crate::screen::sample::ScreenSample;
use crate::screen::series::{Moment, SeriesRole};
use crate::stats::{logit, normal_quantile, sigmoid, softplus};

const LEAST_ROWS: f64 = 20.0;
/// One of a few units, with this many times the longest delay, can spare the first rows, whose past is unknown.
/// A cohort cannot: treatments are decided in those rows, and a stay's length depends on what happened in them.
const LONG_UNIT: usize = 10;
/// The least weight of a row, as a share of a binary effect's variance. It keeps the evidence for a cause that
/// decides the effect outright from vanishing with the weights.
const LEAST_WEIGHT: f64 = 0.02;

pub struct Effect<'a> {
    pub system: &'a System<'a>,
    pub index: usize,
    /// The positions used, a multiple of the vector width.
    pub extent: usize,
    /// 1 at each position that is explained, and their number.
    pub mask: Vec<f32>,
    pub rows: f64,
    pub blocks: Vec<Range<usize>>,
    pub controls: Vec<&'a [f32]>,
    pub is_binary: bool,
    /// Everything that comes before the effect, and the terms made of it.
    pub sources: Vec<Lagged>,
    pub terms: Vec<Term>,
}

impl<'a> Effect<'a> {
    /// `None` if there is too little to explain.
    pub fn new(system: &'a System, index: usize, extent: usize) -> Option<Self> {
        let (timeline, series) = (&system.sample.timeline, &system.sample.features[index]);
        let is_cohort = timeline.spans.len() >= MANY_UNITS;
        let first_step = usize::from(system.sample.series[index].moment == Moment::BeforeTreatment);
        let with_past = timeline.by_step(|step, steps| {
            let is_spared = !is_cohort && steps >= LONG_UNIT * timeline.max_delay && step < timeline.max_delay;
            f32::from(step >= first_step && !is_spared)
        });
        let mask = times(&with_past.values()[..extent], series.known.values());
        let [rows, total] = scan(&mask, &[&mask, series.response.values()])[..] else { return None };
        if rows < LEAST_ROWS || (series.is_binary && (total == 0.0 || total == rows)) {
            return None;
        }
        let mut controls = system.controls.iter().map(|control| control.values()).collect_vec();
        if let Some(factor) = system.factor.as_ref().filter(|_| system.is_sharing(index)) {
            controls.extend((0..=timeline.max_delay).map(|delay| factor.values.delayed(delay)));
        }
        let sources = sources_of(system.sample, index);
        let kinds = [Term::Line, Term::Curve, Term::Measured];
        let terms = kinds.iter().flat_map(|kind| sources.iter().copied().map(kind));
        let levels = sources.iter().filter(|source| source.delay == 1 && is_cohort);
        let terms = terms.chain(levels.map(|source| Term::Level(source.series)));
        let terms = terms.filter(|&term| system.stored(term).next().is_some()).collect();
        let (blocks, is_binary) = (timeline.blocks(extent), series.is_binary);
        Some(Self { system, index, extent, mask, rows, blocks, controls, is_binary, sources, terms })
    }

    /// The chi-square that a term must reach. The chance of a false edge is shared among all terms of all effects,
    /// but a series' own last values, which are expected to matter, need less.
    pub fn critical(&self, term: Term, columns: usize) -> f64 {
        let system = self.system;
        let per_effect = system.sample.settings.alpha / system.effects.len() as f64;
        let level = match term {
            Term::Residual(_) => system.residuals.level,
            Term::Line(Lagged { series, delay }) if series == self.index => per_effect / delay.pow(2) as f64,
            _ => per_effect / self.terms.len().max(1) as f64,
        };
        critical_chi_square(level, columns)
    }

    /// The share of the loss that an edge from `cause` must remove.
    pub fn least_gain(&self, cause: usize) -> f64 {
        let settings = self.system.sample.settings;
        let least = if self.is_binary { settings.min_gain / 3.0 } else { settings.min_gain };
        if self.shares_factor_with(cause) { least.max(settings.min_gain_shared) } else { least }
    }

    /// Which of the controls is the shared factor at a delay.
    pub fn factor_column(&self, delay: usize) -> usize {
        self.system.controls.len() + delay
    }

    pub fn shares_factor_with(&self, cause: usize) -> bool {
        self.system.is_sharing(self.index) && self.system.is_sharing(cause)
    }

    /// What a drop in the squares is divided by to give a chi-square.
    pub fn dispersion(&self, fit: &WorkingFit) -> f64 {
        if self.is_binary { 1.0 } else { fit.loss.max(1e-12) }
    }

    pub fn observed(&self) -> &[f32] {
        &self.system.sample.features[self.index].response.values()[..self.extent + LANES]
    }

    fn mean(&self) -> f64 {
        scan(&self.mask, &[self.observed()])[0] / self.rows
    }

    /// The fit of the mean alone.
    pub fn start(&self) -> WorkingFit {
        let level = if self.is_binary { logit(self.mean()) } else { self.mean() };
        self.fit_at(&vec![level as f32; self.extent])
    }

    pub fn fit_at(&self, linear: &[f32]) -> WorkingFit {
        let (observed, mut weights) = (self.observed(), self.mask.clone());
        let mut response = observed.to_vec();
        if !self.is_binary {
            let errors = observed.iter().zip(linear).map(|(observed, expected)| observed - expected);
            let residuals = errors.zip(&weights).map(|(error, weight)| error * weight).collect_vec();
            return WorkingFit { loss: scan(&residuals, &[&residuals])[0] / self.rows, weights, response, residuals };
        }
        let (rate, mut residuals, mut deviance) = (self.mean(), vec![0.0; self.extent], 0.0);
        for position in (0..self.extent).filter(|&position| self.mask[position] > 0.0) {
            let (linear, observed) = (f64::from(linear[position]), f64::from(observed[position]));
            let expected = sigmoid(linear);
            let weight = (expected * (1.0 - expected)).max(LEAST_WEIGHT * rate * (1.0 - rate));
            weights[position] = weight as f32;
            residuals[position] = (observed - expected) as f32;
            response[position] = (linear + (observed - expected) / weight) as f32;
            deviance += 2.0 * (softplus(linear) - observed * linear);
        }
        WorkingFit { weights, response, residuals, loss: deviance / self.rows }
    }
}

/// Every series at every delay at which it comes before an effect.
fn sources_of(sample: &ScreenSample, effect: usize) -> Vec<Lagged> {
    let sources = sample.all().filter(|&series| sample.is_cause(series)).flat_map(|series| {
        let first = usize::from(sample.series[series].moment >= sample.series[effect].moment);
        let last = if sample.role(series) == SeriesRole::Static { 0 } else { sample.timeline.max_delay };
        (first..=last).map(move |delay| Lagged { series, delay })
    });
    sources.collect()
}

/// The chi-square that is exceeded with probability `level`; for several degrees, by Wilson and Hilferty's cube.
pub fn critical_chi_square(level: f64, degrees: usize) -> f64 {
    if degrees == 1 {
        return normal_quantile(level / 2.0).powi(2);
    }
    let variance = 2.0 / (9.0 * degrees as f64);
    degrees as f64 * (1.0 - variance - normal_quantile(level) * variance.sqrt()).powi(3)
}
