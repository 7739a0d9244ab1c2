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

use super::findings::{Findings, Link};
use super::sample::Sample;
use super::settings::ScreenSettings;
use super::timeline::{BLOCKS, Column, Timeline};
use crate::error::Result;
use crate::linalg::simd::padded;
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
    sample: &'a Sample<'a>,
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
    /// Of a treatment, outcome or event: the series whose mean so far predicts it, and those with any sign of a link.
    levels: Vec<usize>,
    hints: Vec<usize>,
}

pub(super) fn run(sample: &Sample, settings: &ScreenSettings, seed: u64, progress: &dyn Progress) -> Result<Findings> {
    let mut study = Study::new(sample, settings, seed);
    let mut explanations: Vec<_> = sample.all().map(|_| None).collect();
    study.explain_each(&study.effects, &mut explanations, "screen", progress)?;
    study.surprises = Surprises::new(&study, &explanations);
    study.factor = Factor::find(&study)?;
    let sharing = study.factor.as_ref().map(|factor| factor.members.clone()).unwrap_or_default();
    if !sharing.is_empty() {
        study.explain_each(&sharing, &mut explanations, "screen, given a shared factor", progress)?;
        study.surprises = Surprises::new(&study, &explanations);
    }
    let (links, mut hints) = same_step::add(&study, &explanations);
    hints.retain(|&(_, effect)| sample.role(effect).is_in_question());
    let (mut levels, mut is_complete) = (Vec::new(), true);
    for effect in sample.all().filter(|&effect| sample.role(effect).is_in_question()) {
        match &explanations[effect] {
            Some(explanation) => {
                levels.extend(explanation.levels.iter().map(|&cause| (cause, effect)));
                hints.extend(explanation.hints.iter().map(|&cause| (cause, effect)));
            }
            None => is_complete = false,
        }
    }
    Ok(Findings { links, levels, hints: is_complete.then_some(hints), sharing })
}

impl<'a> Study<'a> {
    fn new(sample: &'a Sample, settings: &'a ScreenSettings, seed: u64) -> Self {
        let timeline = &sample.timeline;
        let allowed = match settings.max_rows {
            Some(_) => usize::MAX,
            None => padded((COVARIATE_WORK / sample.series.len().max(1).pow(2)).max(LEAST_COVARIATE_POSITIONS)),
        };
        Self {
            sample,
            settings,
            seed,
            rows: timeline.rows(),
            effects: sample.effects(),
            controls: controls(timeline),
            covariate_extent: timeline.length.min(allowed),
            factor: None,
            surprises: Surprises::default(),
        }
    }

    /// Explains some series, each from the terms of its earlier explanation, if it has one. A search from nothing
    /// would take an effect of most members of a factor for one of the factor, less the other members.
    fn explain_each(
        &self,
        effects: &[usize],
        explanations: &mut [Option<Explanation>],
        stage: &str,
        progress: &dyn Progress,
    ) -> Result<()> {
        progress.start(stage, effects.len() as u64);
        let slots = explanations.par_iter_mut().enumerate().with_max_len(1);
        slots.filter(|(index, _)| effects.contains(index)).try_for_each(|(index, slot)| {
            *slot = self.explain(index, slot.take().map(|earlier| earlier.terms).unwrap_or_default())?;
            progress.advance(1);
            Ok(())
        })
    }

    fn explain(&self, index: usize, start: Vec<Term>) -> Result<Option<Explanation>> {
        let is_in_question = self.sample.role(index).is_in_question();
        let extent = if is_in_question { self.sample.timeline.length } else { self.covariate_extent };
        let Some(effect) = Effect::new(self, index, extent) else { return Ok(None) };
        let (selection, fit) = search::run(&effect, start)?;
        let links = confirm::links(&effect, &selection, &fit, self.settings.resample_count());
        let (terms, mut levels, mut hints) = (selection.terms(), Vec::new(), Vec::new());
        if is_in_question {
            levels = confirm::levels(&effect, &selection, &fit);
            hints = search::faint_causes(&effect, &fit);
            hints.extend(terms.iter().flat_map(|term| term.sources()).map(|source| source.series));
        }
        Ok(Some(Explanation { terms, fit, links, levels, hints }))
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
