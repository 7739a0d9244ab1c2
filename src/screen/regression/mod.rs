//! The default method. Each effect is regressed on earlier values of all series, as a sum of lines and curves.
//!
//! 1. `search` finds the terms, and `confirm` keeps the causes that hold up.
//! 2. If what is left unexplained has a `shared` factor, its series are searched again with the factor held fixed.
//! 3. `same_step` links the series that still move together within a step.

mod confirm;
mod effect;
mod equation;
mod pool;
mod same_step;
mod search;
mod shared;
mod sweep;
mod system;
mod terms;

use rayon::prelude::*;

use super::discovery::Discovery;
use super::sample::ScreenSample;
use crate::error::Result;
use effect::Effect;
use equation::Equation;
use shared::{ResidualSeries, SharedFactor};
use system::System;
use terms::Term;

pub(super) fn run(sample: &ScreenSample) -> Result<Discovery> {
    let mut system = System::new(sample);
    let mut equations: Vec<_> = sample.all().map(|_| None).collect();
    fit_each(&mut system, &sample.effects(), &mut equations, "screen")?;
    system.factor = SharedFactor::find(sample, &system.residuals)?;
    let sharing = system.factor.as_ref().map(|factor| factor.members.clone()).unwrap_or_default();
    if !sharing.is_empty() {
        fit_each(&mut system, &sharing, &mut equations, "screen, given a shared factor")?;
    }
    let (links, mut faint) = same_step::add(&system, &equations)?;
    faint.retain(|&(_, effect)| sample.role(effect).is_in_question());
    faint.extend(equations.iter().flatten().flat_map(|equation| &equation.faint));
    let levels = equations.iter().flatten().flat_map(|equation| equation.levels.clone()).collect();
    let is_complete = sample.all().all(|index| equations[index].is_some() || !sample.role(index).is_in_question());
    Ok(Discovery { links, levels, faint: is_complete.then_some(faint), sharing })
}

/// Fits some series, each from the terms of its earlier equation, if it has one. A search from nothing would take an
/// effect of most members of a factor for one of the factor, less the other members.
fn fit_each(system: &mut System, effects: &[usize], equations: &mut [Option<Equation>], stage: &str) -> Result<()> {
    system.sample.progress.start(stage, effects.len() as u64);
    let slots = equations.par_iter_mut().enumerate().with_max_len(1);
    slots.filter(|(index, _)| effects.contains(index)).try_for_each(|(index, slot)| {
        *slot = fit_equation(system, index, slot.take().map(|earlier| earlier.terms).unwrap_or_default())?;
        system.sample.progress.step(1)
    })?;
    let are_peers = |a, b| system.are_peers(a, b);
    system.residuals = ResidualSeries::new(system.sample, equations, system.covariate_extent, are_peers);
    Ok(())
}

fn fit_equation(system: &System, index: usize, start: Vec<Term>) -> Result<Option<Equation>> {
    let is_in_question = system.sample.role(index).is_in_question();
    let extent = if is_in_question { system.sample.timeline.length } else { system.covariate_extent };
    let Some(effect) = Effect::new(system, index, extent) else { return Ok(None) };
    let (selection, fit) = search::run(&effect, start)?;
    let links = confirm::links(&selection, &fit, system.sample.settings.resample_count());
    let (terms, mut levels, mut faint) = (selection.terms(), Vec::new(), Vec::new());
    if is_in_question {
        levels.extend(confirm::levels(&selection, &fit).into_iter().map(|cause| (cause, index)));
        let chosen = terms.iter().flat_map(|term| term.sources()).map(|source| source.series);
        faint.extend(search::faint_causes(&effect, &fit).into_iter().chain(chosen).map(|cause| (cause, index)));
    }
    Ok(Some(Equation { terms, fit, links, levels, faint }))
}
