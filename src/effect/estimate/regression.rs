//! Nuisance regressions: learned and cross-fitted, or with given terms.

use std::cell::LazyCell;
use std::ops::Range;
use std::sync::Arc;

use itertools::Itertools;
use rayon::prelude::*;

use super::results::ModelSummary;
use super::terms::ModelTerms;
use crate::decisions::Adjustment;
use crate::effect::question::{OBSERVED, Question, Regressors, Window};
use crate::error::Result;
use crate::history::Group;
use crate::learn::{FoldTable, Indices, Stack, StackSettings, TrainingSet};
use crate::linalg::{Block, Matrix, View};
use crate::progress::Progress;
use crate::seed;
use crate::stats::{Family, Glm, sample};

/// Past this many rows a nuisance model's error is far below what a doubly robust estimate can feel.
const MOST_ROWS: usize = 130_000;
/// Each thread fits a model at a time. Between passes it keeps this many bytes of its terms for each of the window's
/// slots, or the least, so that memory follows the size of the question and not the number of terms.
const KEPT_PER_SLOT: usize = 64;
const LEAST_KEPT: usize = 28 << 20;
/// Slots are predicted this many at a time, and this many tiles are handed to the threads at once.
const TILE_SLOTS: usize = 480;
const TILES_AT_ONCE: usize = 64;

/// A regression on the window's rows.
pub struct Regression<'a> {
    /// What it predicts. Its seed follows from this.
    pub name: String,
    pub family: Family,
    pub terms: ModelTerms<'a>,
    /// By slot. NaN leaves the slot out of the fit.
    pub response: Box<dyn Fn(usize) -> f32 + Send + Sync + 'a>,
    /// Slots with and without this treatment in the step before get separate models.
    pub split_by: Option<usize>,
    /// The interventions to predict under, besides the observed treatments.
    pub under: Vec<usize>,
}

impl<'a> Regression<'a> {
    pub fn new(
        name: impl Into<String>,
        family: Family,
        terms: ModelTerms<'a>,
        response: impl Fn(usize) -> f32 + Send + Sync + 'a,
    ) -> Self {
        Self { name: name.into(), family, terms, response: Box::new(response), split_by: None, under: vec![] }
    }

    /// The probability of a treatment. Starting and continuing are separate decisions, so they get separate models;
    /// with given terms only if the treatment never stops, when continuing has probability 1.
    pub fn propensity(window: &'a Window, treatment: usize, terms: ModelTerms<'a>) -> Self {
        let stops = |slot: usize| window.last_treatments(slot)[treatment] > window.treatments(slot)[treatment];
        let is_split = terms.regressors.is_learned() || !(0..window.slots.len()).any(stops);
        let (name, given) = (&window.data.treatment_names[treatment], move |slot| window.treatments(slot)[treatment]);
        Self { split_by: is_split.then_some(treatment), ..Self::new(name, Family::Logistic, terms.additive(), given) }
    }

    /// Which of its separate models serves a slot.
    fn stratum(&self, window: &Window, slot: usize) -> usize {
        let step = if self.terms.regressors.per_step { usize::from(window.slots[slot].offset) } else { 0 };
        2 * step + self.split_by.map_or(0, |treatment| usize::from(window.last_treatments(slot)[treatment] != 0.0))
    }
}

/// A model's value in some slots.
#[derive(Debug, Clone, Default)]
pub struct Prediction {
    /// One entry serves every slot, if the model is a constant.
    mean: Vec<f32>,
    /// The part of the index that is not linear in the terms; empty if there is none.
    pub learned: Vec<f32>,
}

impl Prediction {
    #[inline]
    pub fn mean(&self, slot: usize) -> f32 {
        *self.mean.get(slot).unwrap_or(&self.mean[0])
    }
}

/// A model's predictions for every slot, under each intervention.
#[derive(Debug, Clone)]
pub struct Predictions {
    /// Those for the observed treatments stand in where no others were asked for.
    pub under: Vec<Arc<Prediction>>,
    /// None if there was nothing to learn.
    pub summary: Option<ModelSummary>,
}

impl Predictions {
    #[inline]
    pub fn at(&self, intervention: usize, slot: usize) -> f32 {
        self.under[intervention].mean(slot)
    }
}

enum StratumFit {
    Constant(f32),
    Given(Glm),
    Learned(Stack),
}

struct FittedRegression<'a> {
    regression: Regression<'a>,
    by_stratum: Vec<StratumFit>,
    rows: usize,
    /// The observed treatments, then the interventions that change its terms.
    under: Vec<usize>,
    width: usize,
}

/// Fits regressions on a window's rows under one adjustment.
#[derive(Clone, Copy)]
pub struct Fitter<'a> {
    pub question: &'a Question<'a>,
    /// The regressors of every model whose terms are not given.
    pub learned: &'a Regressors,
    /// By slot, if they are adjusted for.
    pub substitutes: Option<&'a Matrix>,
    pub progress: &'a dyn Progress,
}

impl<'a> Fitter<'a> {
    pub fn adjustment(&self) -> Adjustment {
        if self.substitutes.is_some() { Adjustment::Substitute } else { Adjustment::Observed }
    }

    /// The `given` regressors or else the learned ones, any substitutes, and the step's `treatments`.
    pub fn terms(&self, given: &'a Option<Regressors>, treatments: Vec<usize>) -> ModelTerms<'a> {
        let terms = ModelTerms::new(&self.question.window, given.as_ref().unwrap_or(self.learned), treatments);
        terms.with(self.substitutes, Group::Substitutes)
    }

    /// The same with all of the step's treatments.
    pub fn terms_after_treatment(&self, given: &'a Option<Regressors>) -> ModelTerms<'a> {
        self.terms(given, (0..self.question.window.data.treatments.columns()).collect())
    }

    /// Fits each, and then predicts every slot by all of them, so that the slots' features are made only once.
    pub fn fit_all(&self, regressions: Vec<Regression>) -> Result<Vec<Predictions>> {
        let fitted: Vec<_> =
            regressions.into_par_iter().map(|regression| self.fit(regression)).collect::<Result<_>>()?;
        let varying = fitted.iter().filter(|model| model.constant().is_none()).collect_vec();
        let mut predictions = self.predict(&varying)?.into_iter();
        let gather = |model: &FittedRegression| {
            let parts = match model.constant() {
                Some(mean) => vec![Prediction { mean: vec![mean], learned: vec![] }],
                None => predictions.by_ref().take(model.under.len()).collect(),
            };
            let parts = parts.into_iter().map(Arc::new).collect_vec();
            let part = |index| parts.get(model.under.binary_search(&index).unwrap_or(0)).unwrap_or(&parts[0]).clone();
            let (target, adjustment, rows) = (model.regression.name.clone(), self.adjustment(), model.rows);
            let summary = model.learner().map(|learner| ModelSummary { target, adjustment, rows, learner });
            Predictions { under: (0..self.question.arms.interventions.len()).map(part).collect(), summary }
        };
        Ok(fitted.iter().map(gather).collect())
    }

    /// The same, for a list with gaps.
    pub fn fit_some(&self, regressions: Vec<Option<Regression>>) -> Result<Vec<Option<Predictions>>> {
        let is_there = regressions.iter().map(Option::is_some).collect_vec();
        let mut fitted = self.fit_all(regressions.into_iter().flatten().collect())?.into_iter();
        Ok(is_there.into_iter().map(|is_there| if is_there { fitted.next() } else { None }).collect())
    }

    fn fit<'b>(&self, regression: Regression<'b>) -> Result<FittedRegression<'b>> {
        let Question { window, arms, settings, .. } = self.question;
        let (mut strata, mut total): (Vec<Vec<u32>>, f64) = (vec![], 0.0);
        for slot in 0..window.slots.len() {
            let (stratum, y) = (regression.stratum(window, slot), (regression.response)(slot));
            strata.resize(strata.len().max(stratum + 1), vec![]);
            if !y.is_nan() {
                strata[stratum].push(slot as u32);
                total += f64::from(y);
            }
        }
        let rows = strata.iter().map(Vec::len).sum();
        // A probability with no rows to learn from is that of staying or being measured, where nobody was lost.
        let overall = if rows == 0 { 1.0 } else { (total / rows as f64) as f32 };
        let fit = |(stratum, slots): (usize, Vec<u32>)| {
            let seed = seed::derive(settings.seed, &format!("{} {stratum}", regression.name));
            match slots.iter().map(|&slot| (regression.response)(slot as usize)).all_equal_value() {
                Ok(value) => Ok(StratumFit::Constant(value)),
                Err(None) => Ok(StratumFit::Constant(overall)),
                Err(Some(_)) => self.fit_stratum(&regression, slots, seed),
            }
        };
        let by_stratum = strata.into_iter().enumerate().map(fit).try_collect()?;
        let changes_terms = |&index: &usize| {
            regression.terms.treatments.iter().any(|&treatment| arms.interventions[index].sets(treatment))
        };
        let under = std::iter::once(OBSERVED).chain(regression.under.iter().copied().filter(changes_terms)).collect();
        Ok(FittedRegression { width: regression.terms.penalties().len(), regression, by_stratum, rows, under })
    }

    fn fit_stratum(&self, regression: &Regression, slots: Vec<u32>, seed: u64) -> Result<StratumFit> {
        let Regression { terms, family, response, .. } = regression;
        let Question { window, settings, .. } = self.question;
        if !terms.regressors.is_learned() {
            let y = slots.iter().map(|&slot| f64::from(response(slot as usize))).collect_vec();
            return Ok(StratumFit::Given(Glm::fit(*family, &terms.exact_design(&slots), &y, None, 0.0)?));
        }
        let slots = sample(slots, MOST_ROWS);
        let fold = |at: usize| window.slots[slots[at] as usize].fold.into();
        let kept = LEAST_KEPT.max(KEPT_PER_SLOT * window.slots.len());
        let table = FoldTable::new(terms.design(&slots), window.folds, fold).keeping(kept);
        let targets = &Matrix::from_fn(slots.len(), 1, |at, _| response(slots[at] as usize));
        let set =
            TrainingSet { table: &table, family: *family, targets, stopping: None, seed, progress: self.progress };
        let settings =
            StackSettings { penalties: &terms.penalties(), present: terms.present(), network: settings.network };
        Ok(StratumFit::Learned(Stack::fit(&set, &settings)?))
    }

    /// For each model in turn, one prediction under each of its interventions.
    fn predict(&self, models: &[&FittedRegression]) -> Result<Vec<Prediction>> {
        let slots = &self.question.window.slots;
        let tiles = slots.chunk_by(|a, b| a.fold == b.fold).flat_map(|fold| fold.chunks(TILE_SLOTS));
        let tiles = tiles.scan(0, |end, tile| Some(std::mem::replace(end, *end + tile.len())..*end)).collect_vec();
        let mut all = vec![Prediction::default(); models.iter().map(|model| model.under.len()).sum()];
        for tiles in tiles.chunks(TILES_AT_ONCE) {
            self.progress.check()?;
            let predict = |terms: &mut Block, tile: &Range<usize>| self.predict_tile(models, tile.clone(), terms);
            for parts in tiles.par_iter().map_init(Block::default, predict).collect::<Vec<_>>() {
                for (all, part) in all.iter_mut().zip(parts) {
                    for (all, part) in [(&mut all.mean, part.mean), (&mut all.learned, part.learned)] {
                        all.reserve_exact(if part.is_empty() { 0 } else { slots.len() - all.len() });
                        all.extend(part);
                    }
                }
            }
        }
        Ok(all)
    }

    fn predict_tile(&self, models: &[&FittedRegression], tile: Range<usize>, terms: &mut Block) -> Vec<Prediction> {
        let Question { window, arms, .. } = self.question;
        let features = LazyCell::new(|| {
            let mut rows = Matrix::filled(tile.len(), self.learned.columns(), 0.0);
            let mut write = self.learned.writer(window);
            tile.clone().for_each(|slot| write(slot, rows.row_mut(slot - tile.start)));
            rows
        });
        let (fold, mut predictions) = (window.slots[tile.start].fold.into(), vec![]);
        for model @ FittedRegression { regression, .. } in models {
            let regressors = |row: usize| match &regression.terms.regressors.given {
                Some(values) => values.row(tile.start + row),
                None => features.row(row),
            };
            let learned = vec![0.0; if model.weights().is_empty() { 0 } else { tile.len() }];
            let (blank, first) = (Prediction { mean: vec![0.0; tile.len()], learned }, predictions.len());
            for &index in &model.under {
                // Where an intervention agrees with what was given, the prediction stands.
                let mut prediction = predictions.get(first).unwrap_or(&blank).clone();
                let intervention = &arms.interventions[index];
                let is_new = |&slot: &usize| index == OBSERVED || !intervention.agrees_with(window.treatments(slot));
                let mut by_stratum = vec![vec![]; model.by_stratum.len()];
                for slot in tile.clone().filter(is_new) {
                    by_stratum[regression.stratum(window, slot)].push(slot - tile.start);
                }
                for (fit, rows) in model.by_stratum.iter().zip(by_stratum).filter(|(_, rows)| !rows.is_empty()) {
                    terms.resize(rows.len(), model.width);
                    for (at, &row) in rows.iter().enumerate() {
                        regression.terms.fill(tile.start + row, regressors(row), intervention, terms.row_mut(at));
                    }
                    let found = fit.predict(regression.family, fold, terms.view(0..rows.len()));
                    rows.iter().zip(found.mean).for_each(|(&row, mean)| prediction.mean[row] = mean);
                    rows.iter().zip(found.learned).for_each(|(&row, learned)| prediction.learned[row] = learned);
                }
                predictions.push(prediction);
            }
        }
        predictions
    }
}

impl StratumFit {
    fn predict(&self, family: Family, fold: usize, terms: View) -> Prediction {
        let wide = |row: usize| terms.row(row)[1..].iter().map(|&term| f64::from(term)).collect_vec();
        let (mean, learned) = match self {
            Self::Constant(value) => (vec![*value; terms.rows], vec![]),
            Self::Given(glm) => ((0..terms.rows).map(|row| glm.predict(&wide(row)) as f32).collect(), vec![]),
            Self::Learned(stack) => {
                let Indices { total, learned } = stack.predict(fold, terms);
                (total.iter().map(|&index| family.mean(index.into()) as f32).collect(), learned)
            }
        };
        Prediction { mean, learned }
    }
}

impl FittedRegression<'_> {
    fn constant(&self) -> Option<f32> {
        let constant = |fit: &StratumFit| if let StratumFit::Constant(value) = fit { Some(*value) } else { None };
        self.by_stratum.iter().map(constant).all_equal_value().ok()?
    }

    /// Each learner that joined the GLM, with its largest weight in any stratum.
    fn weights(&self) -> Vec<(&'static str, f32)> {
        let stacks = self.by_stratum.iter().filter_map(|fit| match fit {
            StratumFit::Learned(stack) => Some(stack),
            _ => None,
        });
        stacks.flat_map(Stack::weights).sorted_by(|a, b| b.1.total_cmp(&a.1)).unique_by(|&(name, _)| name).collect()
    }

    fn learner(&self) -> Option<String> {
        let members = self.weights().iter().map(|(name, weight)| format!(" and {name} (weight {weight})")).join("");
        let name = match self.regression.terms.regressors.given {
            Some(_) if self.regression.terms.regressors.per_step => "GLM with the given terms, by step".into(),
            Some(_) => "GLM with the given terms".into(),
            None => format!("ridge GLM{members}"),
        };
        self.by_stratum.iter().any(|fit| !matches!(fit, StratumFit::Constant(_))).then_some(name)
    }
}
