//! The default method. Each effect is regressed on earlier values of all series, as a sum of lines and curves.
//!
//! 1. `search` finds the terms, and `confirm` keeps the causes that hold up.
//! 2. If what is left unexplained has a `shared` factor, its series are searched again with the factor held fixed.
//! 3. `same_step` links the series that still move together within a step.

mod confirm;
mod effect;
mod pool;
mod products;
mod same_step;
mod search;
mod shared;
mod sweep;
mod terms;

use rayon::prelude::*;

use super::features::{Features, effects};
use super::graph::{Findings, Link};
use super::series::Series;
use super::timeline::{BLOCKS, Column, Timeline};
use super::{Method, ScreenSettings};
use crate::error::Result;
use crate::nn::simd::padded;
use crate::progress::Progress;
use effect::{Effect, Fit};
use shared::{Factor, Surprises};
use terms::Term;

/// With this many units, what they have in common at each step is held fixed.
const MANY_UNITS: usize = 10;
/// Covariates are explained on as many positions as this, over the square of the number of series, allows.
const COVARIATE_WORK: usize = 32_000_000;
const LEAST_COVARIATE_POSITIONS: usize = 6_000;

/// What all the regressions share.
struct Study<'a> {
    series: &'a [Series<'a>],
    features: &'a [Features],
    timeline: &'a Timeline,
    settings: &'a ScreenSettings,
    seed: u64,
    rows: usize,
    /// The series to explain.
    effects: Vec<usize>,
    /// In every regression, the intercept first.
    controls: Vec<Column>,
    /// The positions that covariates are explained on. Treatments and outcomes get all.
    covariate_extent: usize,
    factor: Option<Factor>,
    surprises: Surprises,
}

/// An effect's regression on the past.
struct Explanation {
    terms: Vec<Term>,
    fit: Fit,
    links: Vec<Link>,
    /// The series with any sign of being a cause.
    hints: Vec<usize>,
}

pub(super) fn run(
    series: &[Series],
    timeline: &Timeline,
    settings: &ScreenSettings,
    seed: u64,
    progress: &dyn Progress,
) -> Result<Findings> {
    let features: Vec<_> =
        series.par_iter().map(|series| Features::new(series, timeline, Method::Regression)).collect();
    let allowed = (COVARIATE_WORK / series.len().max(1).pow(2)).max(LEAST_COVARIATE_POSITIONS);
    let mut study = Study {
        series,
        features: &features,
        timeline,
        settings,
        seed,
        rows: timeline.rows(),
        effects: effects(series, &features),
        controls: controls(timeline),
        covariate_extent: timeline.length.min(if settings.max_rows.is_some() { usize::MAX } else { padded(allowed) }),
        factor: None,
        surprises: Surprises::default(),
    };
    let mut explanations: Vec<_> = series.iter().map(|_| None).collect();
    study.explain(&study.effects, &mut explanations, "screen", progress)?;
    study.surprises = Surprises::new(&study, &explanations);
    study.factor = Factor::find(&study)?;
    let sharing = study.factor.as_ref().map(|factor| factor.members.clone()).unwrap_or_default();
    if !sharing.is_empty() {
        study.explain(&sharing, &mut explanations, "screen, given a shared factor", progress)?;
        study.surprises = Surprises::new(&study, &explanations);
    }
    let (links, mut hints) = same_step::add(&study, &explanations);
    for (effect, explanation) in explanations.iter().enumerate() {
        hints.extend(explanation.iter().flat_map(|explanation| &explanation.hints).map(|&cause| (cause, effect)));
    }
    hints.retain(|&(_, effect)| series[effect].role.is_in_question());
    Ok(Findings { links, hints, sharing, features })
}

impl Study<'_> {
    fn explain(
        &self,
        effects: &[usize],
        explanations: &mut [Option<Explanation>],
        stage: &str,
        progress: &dyn Progress,
    ) -> Result<()> {
        progress.start(stage, effects.len() as u64);
        let chosen = explanations.par_iter_mut().enumerate().with_max_len(1);
        chosen.filter(|(index, _)| effects.contains(index)).try_for_each(|(index, slot)| {
            let is_in_question = self.series[index].role.is_in_question();
            let extent = if is_in_question { self.timeline.length } else { self.covariate_extent };
            if let Some(effect) = Effect::new(self, index, extent) {
                let (selection, fit) = search::run(&effect)?;
                let links = confirm::links(&effect, &selection, &fit, self.settings.resample_count());
                let terms = selection.terms();
                let in_question = self.series.iter().filter(|series| series.role.is_in_question()).count();
                let mut hints =
                    if is_in_question { search::faint_causes(&effect, &fit, in_question) } else { Vec::new() };
                hints.extend(terms.iter().flat_map(|term| term.sources()).map(|source| source.series));
                *slot = Some(Explanation { terms, fit, links, hints });
            }
            progress.advance(1);
            Ok(())
        })
    }

    fn is_sharing(&self, series: usize) -> bool {
        self.factor.as_ref().is_some_and(|factor| factor.members.contains(&series))
    }
}

/// Series that only drift alike, or whose levels differ alike between a few units, are not causes of each other.
fn controls(timeline: &Timeline) -> Vec<Column> {
    let units = timeline.stretches.len();
    let longest = timeline.stretches.iter().map(|stretch| stretch.positions.len()).max().unwrap_or(1) as f32;
    let mut controls =
        vec![timeline.by_step(|_, _| 1.0), timeline.by_step(|step, _| 4.0 * step as f32 / longest - 2.0)];
    if units >= MANY_UNITS {
        controls.push(timeline.by_step(|step, _| (step as f32).ln_1p() - longest.ln() / 2.0));
        controls.extend((0..2).map(|first| timeline.by_step(|step, _| f32::from(step == first))));
    }
    if units < BLOCKS && timeline.rows() >= 20 * units {
        controls.extend(timeline.stretches.iter().skip(1).map(|stretch| {
            let mut own = timeline.zeros();
            own.values_mut()[stretch.positions.clone()].fill(1.0);
            own
        }));
    }
    controls
}
