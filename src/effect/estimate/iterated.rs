//! G-computation by iterated regressions (Bang and Robins 2005), from the horizon back to the origin.
//!
//! Let H(t) be the history before the treatments A(t), d the plan, and V the trajectory's value at the step that is
//! estimated. With Q(T + 1) = V, going back:
//!
//! ```text
//! m(t)(a, h) = E[Q(t + 1) | A(t) = a, H(t) = h, no event in step t, still observed]
//! Q(t)       = Σₖ λₖ(d, H(t)) vₖ + (1 - Σₖ λₖ(d, H(t))) m(t)(d, H(t))
//! ```
//!
//! λₖ is the chance of event k in the step, and vₖ the value of a unit that leaves by it. The hazards and the last m
//! are nuisance models; each earlier m is a regression here. The plan's mean is that of Q at the origin. All plans,
//! trajectories and horizons share each step's design and cross products; a plan only adds its changes to a few terms.

use std::sync::Arc;

use itertools::Itertools;
use rayon::prelude::*;

use super::calibration::{bounded_logit, calibrate};
use super::followers::{AtRisk, ByEvents};
use super::nuisance::Nuisance;
use super::regression::Predictions;
use super::terms::ModelTerms;
use crate::decisions::{Fate, Stage};
use crate::effect::question::{Arm, OBSERVED, Survivor, Trajectory};
use crate::error::Result;
use crate::history::Group;
use crate::learn::{FoldSums, FoldTable, Penalty, Ridge, fit_linear};
use crate::linalg::Matrix;
use crate::stats::{Family, Glm, design};

/// A step's terms are read twice for each plan and trajectory, and one step's are kept at a time.
const KEPT_BYTES: usize = 64 << 20;

/// One trajectory under one plan.
pub struct Iterated {
    /// Q at each origin, with a column for each of the trajectory's steps.
    pub values: Matrix,
    /// What each origin adds to the error of their mean through the regressions, if that was asked for.
    pub influence: Option<Matrix>,
    /// By offset, m under the plan: a column for each origin at risk, and a row for each of the trajectory's steps
    /// after the next.
    pub onward: Vec<Matrix>,
}

/// A term that is a nuisance model's prediction, since no linear term could mimic that.
enum ModelTerm<'a> {
    LearnedPart(&'a Predictions),
    Hazard(&'a Predictions),
}

impl ModelTerm<'_> {
    #[inline]
    fn at(&self, intervention: usize, slot: usize) -> f32 {
        match self {
            Self::LearnedPart(model) => model.under[intervention].learned[slot],
            Self::Hazard(model) => 10.0 * model.at(intervention, slot),
        }
    }
}

/// The regressions of a population.
pub struct Iteration<'a> {
    nuisance: &'a Nuisance<'a>,
    /// By offset, the positions of the origins that have a row there.
    present: Vec<Vec<u32>>,
    /// Their slots.
    slots: Vec<Vec<u32>>,
    terms: ModelTerms<'a>,
    model_terms: Vec<ModelTerm<'a>>,
    penalties: Vec<Penalty>,
    /// The places of the terms that a plan can change.
    changing: Vec<usize>,
}

/// One step's design.
struct StepTables<'a> {
    observed: &'a FoldTable<'a>,
    /// The cross products of those who have a next row.
    grams: &'a FoldSums,
    /// What the plan adds to the terms that it can change.
    changes: FoldTable<'a>,
}

/// m in one step: a row for each origin present, and a column for each later step.
#[derive(Default)]
struct Onward {
    observed: Matrix,
    planned: Matrix,
}

impl<'a> Iteration<'a> {
    pub fn new(nuisance: &'a Nuisance<'a>, origins: &[u32]) -> Self {
        let terms = nuisance.fitter.terms_after_treatment(&nuisance.fitter.question.given.outcome);
        let hazards = nuisance.hazards.iter().map(|&model| &nuisance.models[model]);
        let models = nuisance.measured.iter().map(|outcome| &nuisance.models[outcome.mean]).chain(hazards.clone());
        let learned = models.filter(|model| !model.under[OBSERVED].learned.is_empty()).map(ModelTerm::LearnedPart);
        let hazards = hazards.filter(|_| terms.regressors.is_learned()).map(ModelTerm::Hazard);
        let (model_terms, mut penalties) = (learned.chain(hazards).collect_vec(), terms.penalties());
        let changing =
            terms.changing().into_iter().chain(penalties.len()..penalties.len() + model_terms.len()).collect();
        penalties.extend(model_terms.iter().map(|_| Penalty::from(Group::Extra)));
        let present = nuisance.window.still_observed(origins);
        let slots = present
            .iter()
            .zip(0..)
            .map(|(places, offset)| places.iter().map(|&at| origins[at as usize] + offset).collect());
        Self { nuisance, slots: slots.collect(), present, terms, model_terms, penalties, changing }
    }

    /// By arm, then trajectory. `at_risk` has each arm's steps.
    pub fn run(&self, arms: &[&'a Arm], at_risk: &[Vec<AtRisk>], with_influence: bool) -> Result<Vec<Vec<Iterated>>> {
        let (trajectories, horizon) = (&self.nuisance.outcomes.trajectories, self.nuisance.window.horizon);
        let leverages = with_influence.then(|| self.leverages(arms)).transpose()?;
        let blank = |trajectory: &Trajectory| {
            let zeros = || Matrix::filled(self.present[0].len(), trajectory.steps.len(), 0.0);
            Iterated {
                values: zeros(),
                influence: with_influence.then(zeros),
                onward: vec![Matrix::default(); horizon],
            }
        };
        let mut results: Vec<Vec<Iterated>> = arms.iter().map(|_| trajectories.iter().map(blank).collect()).collect();
        for offset in (0..horizon).rev().filter(|&offset| !self.present[offset].is_empty()) {
            let observed = self.observed(offset);
            let grams = (offset + 1 < horizon).then(|| observed.grams(&|at| f32::from(self.continues(offset, at))));
            for (index, &arm) in arms.iter().enumerate() {
                self.nuisance.fitter.progress.check()?;
                let with_changes =
                    |grams| StepTables { observed: &observed, grams, changes: self.changes(offset, arm, &observed) };
                let tables = grams.as_ref().map(with_changes);

                let mut places = self.present[offset].iter().enumerate();
                let place = |origin| places.find(|(_, present)| *present == origin).map(|(place, _)| place);
                let followers =
                    at_risk[index][offset].origins.iter().filter(|_| tables.is_some()).filter_map(place).collect_vec();
                results[index].par_iter_mut().zip(trajectories).try_for_each(|(result, trajectory)| {
                    let later = trajectory.steps_before(offset + 1);
                    let onward = match &tables {
                        Some(tables) if later < trajectory.steps.len() => {
                            self.regress(offset, tables, trajectory.family, &result.values, later)?
                        }
                        _ => Onward::default(),
                    };
                    if let Some(leverages) = &leverages {
                        self.add_influence(
                            offset,
                            trajectory,
                            &onward.observed,
                            leverages[index][offset].of(trajectory),
                            result,
                        );
                    }
                    self.step_back(offset, arm, trajectory, &onward.planned, &mut result.values);
                    result.onward[offset] = Matrix::from_fn(onward.planned.columns(), followers.len(), |step, at| {
                        onward.planned[(followers[at], step)]
                    });
                    Ok(())
                })?;
            }
        }
        Ok(results)
    }

    #[inline]
    fn slot(&self, offset: usize, at: usize) -> usize {
        self.slots[offset][at] as usize
    }

    #[inline]
    fn continues(&self, offset: usize, at: usize) -> bool {
        self.nuisance.window.slots[self.slot(offset, at)].fate == Fate::Continues
    }

    /// A row for each origin that is present.
    fn table<'b>(
        &self,
        offset: usize,
        width: usize,
        write: impl FnMut(usize, &mut [f32]) + Clone + Sync + 'b,
    ) -> FoldTable<'b> {
        let (window, slots) = (self.nuisance.window, &self.slots[offset]);
        FoldTable::new(design(slots.len(), width, write), window.folds, |at| {
            window.slots[slots[at] as usize].fold.into()
        })
    }

    fn observed(&self, offset: usize) -> FoldTable<'_> {
        let mut write = self.terms.writer();
        let write = move |at: usize, out: &mut [f32]| {
            let slot = self.slot(offset, at);
            write(slot, out);
            for (out, term) in out.iter_mut().rev().zip(self.model_terms.iter().rev()) {
                *out = term.at(OBSERVED, slot);
            }
        };
        self.table(offset, self.penalties.len(), write).keeping(KEPT_BYTES)
    }

    /// What an arm adds to the terms that a plan can change.
    fn changes(&self, offset: usize, arm: &Arm, observed: &FoldTable) -> FoldTable<'static> {
        let changes = observed.map(0..observed.folds(), self.changing.len(), &|tile, terms| {
            let mut changes = Matrix::filled(terms.rows, self.changing.len(), 0.0);
            for (at, slot) in tile.rows.clone().map(|at| self.slot(offset, at)).enumerate() {
                let (intervention, out) = (arm.intervention(offset, slot), changes.row_mut(at));
                self.terms.fill_changes(slot, terms.row(at), &self.nuisance.interventions[intervention], out);
                for (out, term) in out.iter_mut().rev().zip(self.model_terms.iter().rev()) {
                    *out = term.at(intervention, slot) - term.at(OBSERVED, slot);
                }
            }
            changes
        });
        let changes = Arc::new(changes);
        self.table(offset, changes.columns(), move |at, out| out.copy_from_slice(changes.row(at)))
    }

    /// How much each row's residual moves the estimate, if the regressions are taken as linear: the delta method. With
    /// X the observed terms, Xᵈ the planned ones and w the last step's leverages over the chances of staying, that is
    /// X (XᵀX)⁻¹ Xᵈᵀ w. By arm, offset and origin present.
    fn leverages(&self, arms: &[&'a Arm]) -> Result<Vec<Vec<ByEvents<Vec<f32>>>>> {
        let (nuisance, ridge) = (self.nuisance, Ridge::new(&self.penalties));
        let mut leverages: Vec<Vec<ByEvents<Vec<f32>>>> = vec![vec![]; arms.len()];
        for offset in 0..self.present.len() {
            self.nuisance.fitter.progress.check()?;
            let observed = self.observed(offset);

            let stayers = offset
                .checked_sub(1)
                .map(|last| (0..self.present[last].len()).filter(|&at| self.continues(last, at)).collect_vec());
            let carried = |arm: usize, at: usize, out: &mut [f32]| {
                let Some(stayers) = &stayers else { return out.fill(1.0) };
                let (last, at) = (&leverages[arm][offset - 1], stayers[at]);
                let reaching = |stage| nuisance.reaching(stage, self.slot(offset - 1, at));
                let stayed = reaching(Stage::Treated) * reaching(Stage::Stayed);
                out[0] = last.counted[at] / stayed;
                out[1] = last.as_drop_out[at] / reaching(Stage::Survived) / stayed;
            };
            let of_all =
                |at, out: &mut [f32]| out.chunks_mut(2).enumerate().for_each(|(arm, out)| carried(arm, at, out));
            let [gram, crosses] = observed.sums(Some(&|_| 1.0), 2 * arms.len(), &of_all).map(|sums| sums.all);
            let mut coefficients = vec![];
            for (index, arm) in arms.iter().enumerate() {
                let mut planned =
                    Matrix::from_fn(observed.width(), 2, |term, column| crosses[(term, 2 * index + column)]);
                let changes = self.changes(offset, arm, &observed).cross(2, &|at, out| carried(index, at, out)).all;
                for ((at, &term), column) in self.changing.iter().enumerate().cartesian_product(0..2) {
                    planned[(term, column)] += changes[(at, column)];
                }
                coefficients.extend(ridge.solve(&gram, &planned).into_values());
            }
            let all = observed.predict(&[Matrix::from_values(2 * arms.len(), observed.width(), coefficients)]);
            for (index, leverages) in leverages.iter_mut().enumerate() {
                let [counted, as_drop_out] = [0, 1].map(|column| all.column(2 * index + column).collect());
                leverages.push(ByEvents { counted, as_drop_out });
            }
        }
        Ok(leverages)
    }

    /// Regresses the columns of `values` from `first` on.
    fn regress(
        &self,
        offset: usize,
        tables: &StepTables,
        family: Family,
        values: &Matrix,
        first: usize,
    ) -> Result<Onward> {
        let (rows, columns) = (tables.observed.rows(), values.columns() - first);
        let next = |at: usize| &values.row(self.present[offset][at] as usize)[first..];
        let training = (0..rows).filter(|&at| self.continues(offset, at)).collect_vec();
        let is_learned = self.terms.regressors.is_learned();
        let fits = if is_learned {
            let mut targets = Matrix::filled(rows, columns, 0.0);
            for &at in &training {
                let link = |value: f32| if family == Family::Logistic { bounded_logit(value) } else { value };
                targets.row_mut(at).iter_mut().zip(next(at)).for_each(|(out, &value)| *out = link(value));
            }
            let write = |at: usize, out: &mut [f32]| out.copy_from_slice(targets.row(at));
            fit_linear(tables.observed, tables.grams, &self.penalties, columns, &write)
        } else {
            let mut fit = Matrix::filled(columns, self.penalties.len(), 0.0);

            let weights = (0..rows).map(|at| f64::from(self.continues(offset, at))).collect_vec();
            for column in (0..columns).filter(|_| !training.is_empty()) {
                let y = (0..rows).map(|at| f64::from(next(at)[column])).collect_vec();
                let glm = Glm::fit(family, &self.terms.exact_design(&self.slots[offset]), &y, Some(&weights), 0.0)?;
                fit.row_mut(column).copy_from_slice(&[&[glm.intercept], &glm.slopes[..]].concat());
            }
            vec![fit]
        };
        let of_changing = |fit: &Matrix<f64>| {
            Matrix::from_fn(columns, self.changing.len(), |column, at| fit[(column, self.changing[at])])
        };
        let mut observed = tables.observed.predict(&fits);
        let mut planned = tables.changes.predict(&fits.iter().map(of_changing).collect_vec());
        planned.values_mut().iter_mut().zip(observed.values()).for_each(|(planned, observed)| *planned += observed);
        if family == Family::Logistic {
            // With no rows, the lines stay as they start: the plain inverse of the link.
            let lines = calibrate(&observed, if is_learned { &training } else { &[] }, &next);
            let both = [&mut observed, &mut planned].map(|indices| indices.values_mut().chunks_exact_mut(columns));
            for row in both.into_iter().flatten() {
                row.iter_mut().zip(&lines).for_each(|(index, line)| *index = line.probability(*index));
            }
        }
        Ok(Onward { observed, planned })
    }

    /// Turns Q(t + 1) into Q(t), given m under the plan.
    fn step_back(&self, offset: usize, arm: &Arm, trajectory: &Trajectory, onward: &Matrix, values: &mut Matrix) {
        let (nuisance, first, later) =
            (self.nuisance, trajectory.steps_before(offset), trajectory.steps_before(offset + 1));
        for (at, &origin) in self.present[offset].iter().enumerate() {
            let (slot, values) = (self.slot(offset, at), values.row_mut(origin as usize));
            let intervention = arm.intervention(offset, slot);
            for (column, step) in trajectory.steps.iter().enumerate().skip(first) {
                let next = || nuisance.next_value(trajectory, intervention, slot);
                let planned = column.checked_sub(later).map_or_else(next, |column| onward[(at, column)]);
                values[column] = nuisance.before_events(trajectory, intervention, slot, step - offset, planned);
            }
        }
    }

    /// Adds the step's residuals, times their leverage, given Q(t + 1) and m under the observed treatments.
    fn add_influence(
        &self,
        offset: usize,
        trajectory: &Trajectory,
        onward: &Matrix,
        leverage: &[f32],
        result: &mut Iterated,
    ) {
        let Iterated { values, influence: Some(influence), .. } = result else { return };
        let (nuisance, first, later) =
            (self.nuisance, trajectory.steps_before(offset), trajectory.steps_before(offset + 1));
        for (at, &origin) in self.present[offset].iter().enumerate() {
            let (origin, slot) = (origin as usize, self.slot(offset, at));
            let (fate, reaching) = (nuisance.window.slots[slot].fate, |stage| nuisance.reaching(stage, slot));
            let treated = f32::from(fate.reaches(Stage::Treated)) * leverage[at] / reaching(Stage::Treated);
            let survived = treated / if trajectory.ends.is_none() { reaching(Stage::Survived) } else { 1.0 };
            let stayed = f32::from(fate.reaches(Stage::Stayed)) * survived / reaching(Stage::Stayed);
            for column in first..trajectory.steps.len() {
                let (influence, next) =
                    (&mut influence[(origin, column)], || nuisance.next_value(trajectory, OBSERVED, slot));
                let observed = column.checked_sub(later).map_or_else(next, |column| onward[(at, column)]);
                match trajectory.survivor {
                    _ if column >= later => *influence += stayed * (values[(origin, column)] - observed),
                    Survivor::Outcome(index) if fate.reaches(nuisance.outcomes.measured[index].stage) => {
                        let (outcome, imputed) = (&nuisance.outcomes.measured[index], nuisance.imputed(index, slot));
                        let drawn = outcome.values[slot];
                        let residual =
                            if drawn.is_nan() { 0.0 } else { (drawn - imputed) / nuisance.measurement(index, slot) };
                        *influence +=
                            [treated, survived, stayed][outcome.stage as usize] * (imputed + residual - observed);
                    }
                    _ => {}
                }
                let steps = trajectory.steps[column] - offset;
                let realised = nuisance.realised_end(trajectory, slot, steps).unwrap_or(observed);
                *influence +=
                    treated * (realised - nuisance.before_events(trajectory, OBSERVED, slot, steps, observed));
            }
        }
    }
}
