//! G-computation by iterated regressions, from the horizon back to the origin.
//!
//! A unit's expected value at a step splits into the events of that step, whose hazards have models of their own, and
//! what is expected of it if it has none. That second part is the regression of the next step's expected values on
//! the history. All plans, outcomes and horizons share each step's design matrix and cross products.

use itertools::Itertools;
use rayon::prelude::*;

use super::course::{Course, OBSERVED};
use super::features::Group;
use super::layout::Layout;
use super::learner::{FoldSums, FoldTable, Ridge, Shrink, fit_linear};
use super::nuisance::Nuisance;
use super::regression::Predictions;
use super::targets::{Series, Survivor};
use super::weights::Arrivals;
use super::window::Fate;
use crate::error::Result;
use crate::linalg::Matrix;
use crate::stats::{Family, Glm, design};

/// One series under one plan.
pub struct Iterated {
    /// Each origin's expected value, with a column for each of the series' steps.
    pub values: Matrix,
    /// What each origin adds to the error of their mean through the regressions.
    pub influence: Matrix,
    /// By offset: what is expected of each arrival (a column) if it has no event in that step, at each of the
    /// series' steps after the next (a row).
    pub onward: Vec<Matrix>,
}

/// The regressions of a population.
pub struct Iteration<'a> {
    nuisance: &'a Nuisance<'a>,
    origins: &'a [u32],
    at_risk: Vec<Vec<u32>>,
    layout: Layout<'a>,
    /// Models whose predictions are further terms, because no linear term could mimic them; true for a probability.
    summaries: Vec<(&'a Predictions, bool)>,
    shrink: Vec<Shrink>,
}

/// One step's origins at risk.
struct Step<'a> {
    offset: usize,
    observed: &'a FoldTable,
    /// The cross products of those who have a next row.
    grams: &'a FoldSums,
    planned: &'a FoldTable,
}

impl<'a> Iteration<'a> {
    pub fn new(nuisance: &'a Nuisance<'a>, origins: &'a [u32]) -> Self {
        let study = nuisance.study;
        let layout = nuisance.fitter().layout(&study.features.outcome, study.all_treatments());
        let models = nuisance.outcomes.iter().map(|outcome| &outcome.mean).chain(&nuisance.hazards);
        let networks = models.filter(|model| !model.under(OBSERVED).network.is_empty()).map(|model| (model, false));
        let hazards = nuisance.hazards.iter().filter(|_| layout.features.is_learned()).map(|model| (model, true));
        let summaries = networks.chain(hazards).collect_vec();
        let mut shrink = layout.shrink();
        shrink.extend(summaries.iter().map(|_| Shrink::from(Group::Extra)));
        Self { nuisance, origins, at_risk: study.window.at_risk(origins), layout, summaries, shrink }
    }

    /// By plan, then series.
    pub fn run(&self, plans: &[(&Course, &[Arrivals])]) -> Result<Vec<Vec<Iterated>>> {
        let study = self.nuisance.study;
        let leverage = self.leverage(plans);
        let blank = |series: &Series| Iterated {
            values: Matrix::filled(self.origins.len(), series.steps.len(), 0.0),
            influence: Matrix::filled(self.origins.len(), series.steps.len(), 0.0),
            onward: vec![Matrix::default(); study.window.horizon],
        };
        let mut results: Vec<Vec<Iterated>> = plans.iter().map(|_| study.series.iter().map(blank).collect()).collect();
        for offset in (0..study.window.horizon).rev().filter(|&offset| !self.at_risk[offset].is_empty()) {
            let observed = (offset + 1 < study.window.horizon).then(|| self.table(offset, None));
            let grams = observed.as_ref().map(|table| table.grams(&|at| f32::from(self.continues(offset, at))));
            for (plan, &(course, arrivals)) in plans.iter().enumerate() {
                let planned = observed.as_ref().map(|_| self.table(offset, Some(course)));
                let step = itertools::izip!(&observed, &grams, &planned).next();
                let step = step.map(|(observed, grams, planned)| Step { offset, observed, grams, planned });
                results[plan].par_iter_mut().zip(&study.series).try_for_each(|(result, series)| {
                    let later = series.steps.partition_point(|&step| step <= offset + 1);
                    let onward = match &step {
                        Some(step) if later < series.steps.len() => {
                            self.regress(step, series.family, &result.values, later)?
                        }
                        _ => Default::default(),
                    };
                    let leverage = &leverage[plan][usize::from(series.ends.is_none())][offset];
                    self.step_back(offset, course, series, &onward, leverage, result);
                    let rows = arrivals[offset].origins.iter().scan(0, |row, origin| {
                        *row += self.at_risk[offset][*row..].iter().position(|own| own == origin)?;
                        Some(*row)
                    });
                    let (rows, [_, planned]) = (rows.collect_vec(), onward);
                    result.onward[offset] =
                        Matrix::from_fn(planned.columns(), rows.len(), |step, at| planned[(rows[at], step)]);
                    Ok(())
                })?;
            }
        }
        Ok(results)
    }

    #[inline]
    fn slot(&self, offset: usize, at: usize) -> usize {
        self.origins[self.at_risk[offset][at] as usize] as usize + offset
    }

    #[inline]
    fn continues(&self, offset: usize, at: usize) -> bool {
        self.nuisance.study.window.slots[self.slot(offset, at)].fate == Fate::Continues
    }

    /// The terms of those at risk, with their treatments as observed or as planned.
    fn table(&self, offset: usize, course: Option<&Course>) -> FoldTable {
        let (study, width) = (self.nuisance.study, self.layout.width());
        let folds = (0..self.at_risk[offset].len()).map(|at| study.window.folds[self.slot(offset, at)]).collect_vec();
        FoldTable::new(&folds, study.window.fold_count, self.shrink.len(), &|at, out| {
            let slot = self.slot(offset, at);
            let intervention = course.map_or(OBSERVED, |course| course.at(offset, slot));
            self.layout.fill(slot, study.interventions[intervention].apply(study.window.slots[slot].given), out);
            for (out, &(model, is_probability)) in out[width..].iter_mut().zip(&self.summaries) {
                let prediction = model.under(intervention);
                *out = if is_probability { 10.0 * prediction.mean[slot] } else { prediction.network[slot] };
            }
        })
    }

    /// How much each row's residual moves the estimate, if the regressions are taken as linear: the delta method.
    /// By plan, whether events count as drop-out, offset and origin at risk.
    fn leverage(&self, plans: &[(&Course, &[Arrivals])]) -> Vec<[Vec<Vec<f32>>; 2]> {
        let (nuisance, ridge) = (self.nuisance, Ridge::new(&self.shrink));
        let mut leverage: Vec<[Vec<Vec<f32>>; 2]> = vec![Default::default(); plans.len()];
        let mut masses = vec![vec![[1.0; 2]; self.origins.len()]; plans.len()];
        for offset in 0..self.at_risk.len() {
            let observed = self.table(offset, None);
            let gram = observed.grams(&|_| 1.0).all;
            for (((course, _), leverage), mass) in plans.iter().zip(&mut leverage).zip(&mut masses) {
                let planned = self.table(offset, Some(course)).cross(2, &|at, out| out.copy_from_slice(&mass[at]));
                let weights = observed.predict(&[ridge.solve(&gram, &planned.all)]);
                let onward = |at: usize| {
                    let (slot, own) = (self.slot(offset, at), weights.row(at));
                    [own[0], own[1] / nuisance.survival(slot)]
                        .map(|weight| weight / (nuisance.seen(slot) * nuisance.stay(slot)))
                };
                *mass = (0..weights.rows()).filter(|&at| self.continues(offset, at)).map(onward).collect();
                (0..2).for_each(|column| leverage[column].push(weights.column(column).collect()));
            }
        }
        leverage
    }

    /// Regresses the columns of `values` from `first` on. Predicts under the observed and the planned treatments.
    fn regress(&self, step: &Step, family: Family, values: &Matrix, first: usize) -> Result<[Matrix; 2]> {
        let (offset, rows, columns) = (step.offset, step.observed.rows(), values.columns() - first);
        let next = |at: usize| &values.row(self.at_risk[offset][at] as usize)[first..];
        let tables = [step.observed, step.planned];
        if !self.layout.features.is_learned() {
            let weights = (0..rows).map(|at| f64::from(self.continues(offset, at))).collect_vec();
            return regress_on_given_terms(
                tables,
                family,
                &Matrix::from_fn(rows, columns, |at, column| next(at)[column]),
                &weights,
            );
        }
        let mut targets = Matrix::filled(rows, columns, 0.0);
        let training = (0..rows).filter(|&at| self.continues(offset, at)).collect_vec();
        for &at in &training {
            let link = |value: f32| if family == Family::Logistic { bounded_logit(value) } else { value };
            targets.row_mut(at).iter_mut().zip(next(at)).for_each(|(out, &value)| *out = link(value));
        }
        let fits = fit_linear(step.observed, step.grams, &self.shrink, columns, &|at, out| {
            out.copy_from_slice(targets.row(at))
        });
        let mut predictions = tables.map(|table| table.predict(&fits));
        if family == Family::Logistic {
            let lines = calibrate(&predictions[0], &training, &next);
            for row in predictions.iter_mut().flat_map(|matrix| matrix.values_mut().chunks_exact_mut(columns)) {
                row.iter_mut().zip(&lines).for_each(|(index, line)| *index = line.probability(*index));
            }
        }
        Ok(predictions)
    }

    /// Turns the next step's expected values into this step's.
    fn step_back(
        &self,
        offset: usize,
        course: &Course,
        series: &Series,
        onward: &[Matrix; 2],
        leverage: &[f32],
        result: &mut Iterated,
    ) {
        let (nuisance, study) = (self.nuisance, self.nuisance.study);
        let first = series.steps.partition_point(|&step| step <= offset);
        let later = series.steps.partition_point(|&step| step <= offset + 1);
        for (at, &origin) in self.at_risk[offset].iter().enumerate() {
            let (origin, slot) = (origin as usize, self.slot(offset, at));
            let (own, intervention) = (&study.window.slots[slot], course.at(offset, slot));
            let seen = f32::from(own.fate != Fate::Lost) * leverage[at] / nuisance.seen(slot);
            let survived = seen / if series.ends.is_none() { nuisance.survival(slot) } else { 1.0 };
            let stayed = f32::from(own.fate == Fate::Continues) * survived / nuisance.stay(slot);
            for column in first..series.steps.len() {
                let (value, influence) =
                    (&mut result.values[(origin, column)], &mut result.influence[(origin, column)]);
                let [observed, planned] = if column < later {
                    [OBSERVED, intervention].map(|intervention| series.last_expectation(nuisance, intervention, slot))
                } else {
                    onward.each_ref().map(|onward| onward[(at, column - later)])
                };
                match series.survivor {
                    _ if column >= later => *influence += stayed * (*value - observed),
                    Survivor::Outcome(outcome) if study.outcome_exists(own) => {
                        let (imputed, drawn) = (nuisance.imputed(outcome, slot), study.outcomes[outcome].values[slot]);
                        let surprise =
                            if drawn.is_nan() { 0.0 } else { (drawn - imputed) / nuisance.measurement(outcome, slot) };
                        let weight = if study.encoded.outcome_in_next_row {
                            stayed
                        } else if study.sees_leavers {
                            seen
                        } else {
                            survived
                        };
                        *influence += weight * (imputed + surprise - observed);
                    }
                    _ => {}
                }
                let steps = series.steps[column] - offset;
                let realised = series.end(nuisance, slot, steps).unwrap_or(observed);
                *influence += seen * (realised - series.mix(nuisance, OBSERVED, slot, steps, observed));
                *value = series.mix(nuisance, intervention, slot, steps, planned);
            }
        }
    }
}

/// Fits each column of `targets` to the first table with no penalty, and predicts both tables.
fn regress_on_given_terms(
    tables: [&FoldTable; 2],
    family: Family,
    targets: &Matrix,
    weights: &[f64],
) -> Result<[Matrix; 2]> {
    let terms = tables.map(|table| {
        design(table.rows(), table.width() - 1, |at, out| {
            out.iter_mut().zip(&table.row(at)[1..]).for_each(|(out, &term)| *out = term.into())
        })
    });
    let mut predictions = tables.map(|_| Matrix::filled(targets.rows(), targets.columns(), 0.0));
    for column in (0..targets.columns()).filter(|_| weights.contains(&1.0)) {
        let y = targets.column(column).map(f64::from).collect_vec();
        let glm = Glm::fit(family, &terms[0], &y, Some(weights), 0.0)?;
        for (out, terms) in predictions.iter_mut().zip(&terms) {
            glm.predict_all(terms).iter().enumerate().for_each(|(at, &mean)| out[(at, column)] = mean as f32);
        }
    }
    Ok(predictions)
}

fn bounded_logit(probability: f32) -> f32 {
    let probability = probability.clamp(1e-5, 1.0 - 1e-5);
    (probability / (1.0 - probability)).ln()
}

/// A logistic regression on one index.
#[derive(Clone, Copy)]
struct Line {
    intercept: f32,
    slope: f32,
}

impl Line {
    #[inline]
    fn probability(self, index: f32) -> f32 {
        1.0 / (1.0 + (-self.intercept - self.slope * index).exp())
    }
}

/// Expected values are smooth, so least squares on their log-odds finds a logistic regression's index at a fraction
/// of the cost. But the mean of the log-odds is not the log-odds of the mean: this refits each column's intercept and
/// slope to the values themselves, by Newton's method.
fn calibrate<'a>(indices: &Matrix, rows: &[usize], values: &dyn Fn(usize) -> &'a [f32]) -> Vec<Line> {
    const MOST_STEPS: usize = 12;
    /// Holds the slope at 1 where the index does not vary.
    const SLOPE_PENALTY: f64 = 0.1;
    let mut lines = vec![Line { intercept: 0.0, slope: 1.0 }; indices.columns()];
    for _ in 0..MOST_STEPS {
        let mut sums = vec![[0.0_f64; 5]; lines.len()];
        for &row in rows {
            for (sums, line, &index, &value) in itertools::izip!(&mut sums, &lines, indices.row(row), values(row)) {
                let p = line.probability(index);
                let (error, weight) = (value - p, p * (1.0 - p));
                let terms = [error, error * index, weight, weight * index, weight * index * index];
                sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += f64::from(term));
            }
        }
        let mut largest: f64 = 0.0;
        for (line, [score, tilt, weight, moment, square]) in lines.iter_mut().zip(sums) {
            let (weight, centre) = (weight + 1e-9, moment / (weight + 1e-9));
            let pull = tilt - centre * score - SLOPE_PENALTY * f64::from(line.slope - 1.0);
            let slope = (pull / ((square - centre * moment).max(0.0) + SLOPE_PENALTY)).clamp(-0.3, 0.3);
            let level = (score / weight).clamp(-1.0, 1.0);
            line.slope += slope as f32;
            line.intercept += (level - centre * slope) as f32;
            largest = largest.max(slope.abs()).max(level.abs());
        }
        // The error after a step is about the square of the step.
        if largest < 0.02 {
            break;
        }
    }
    lines
}
