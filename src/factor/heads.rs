//! What the heads read beside the substitute. Whatever they cannot read for themselves, the substitute is spent on.

use itertools::Itertools;
use rayon::prelude::*;

use super::settings::FactorSettings;
use crate::history::{Clock, Features, History, Source, Statistic};
use crate::linalg::Matrix;
use crate::panel::{Cohort, Encoded};
use crate::stats::sample;

/// The search for lags reads about this many rows.
const SEARCHED_ROWS: usize = 30_000;
/// A score statistic of four standard errors, which chance seldom reaches among a thousand lags.
const CLEAR_SCORE: f64 = 16.0;
/// The share of a treatment's log-loss that one lag must promise to save, to be worth a second fit.
const WORTH_A_FIT: f64 = 0.005;
const MOST_LAGGED_INPUTS: usize = 8;
/// With fewer training units for each of them, slopes for first rows are mostly noise.
const UNITS_PER_SLOPE: usize = 100;

/// The row's inputs, the `lagged` inputs of earlier rows, and what the settings add.
pub(super) fn head_features(cohort: &Cohort, settings: &FactorSettings, lagged: &[usize]) -> Features {
    let (history, sees_last) = (History::new(cohort.data), settings.heads_see_last_treatments);
    let lags = if lagged.is_empty() { 0 } else { settings.lags };
    // Each step that lacks some of the earlier rows has a flag: "no row before" is not "untreated in the row before".
    let mut features = Features::of_time((0..lags.max(sees_last.into())).map(Clock::Step));
    for lag in 1..=lags {
        features = features.and(Statistic::Lag(lag), Source::Input, lagged.iter().copied());
    }
    // Later measurements carry the marks of earlier treatments and of their causes. First ones do not, so they get
    // slopes of their own. Only the linear path reads those, which come last.
    let varying = cohort.data.varying_inputs();
    let has_slopes = settings.linear_path && cohort.training.len() >= UNITS_PER_SLOPE * varying.len();
    features
        .then(history.now(&[Source::Input]))
        .and(Statistic::Lag(1), Source::Treatment, history.columns(Source::Treatment).filter(|_| sees_last))
        .and(Statistic::InFirstRow, Source::Input, varying.into_iter().rev().filter(|_| has_slopes))
}

/// The inputs whose last `lags` values predict the errors of a model with these propensities, in its training
/// patients. None, unless a second fit promises to be worth its time.
pub(super) fn overlooked_inputs(cohort: &Cohort, propensities: &Matrix, lags: usize) -> Vec<usize> {
    let data = cohort.data;
    let stride = cohort.workload().rows.div_ceil(SEARCHED_ROWS).max(1);
    let units = sample(cohort.training.clone(), cohort.training.len().div_ceil(stride));
    let rows = units.iter().flat_map(|&unit| data.units.rows(unit as usize).enumerate());
    let rows = rows.filter(|&(_, row)| data.treatments.row(row).iter().all(|given| !given.is_nan())).collect_vec();
    let loss = |cell| -f64::from((1.0 - f32::abs(data.treatments[cell] - propensities[cell])).max(f32::EPSILON).ln());
    let summed_loss = |treatment| rows.iter().map(|&(_, row)| loss((row, treatment))).sum::<f64>();
    let losses = (0..propensities.columns()).map(summed_loss).collect_vec();

    let score = |input| (input, lag_scores(data, propensities, &rows, input, lags));
    let scores: Vec<_> = data.varying_inputs().into_par_iter().map(score).collect();
    // Half a score statistic is about the log-loss that the term would save.
    let is_worth_a_fit = |(score, loss): (&f64, &f64)| *score >= CLEAR_SCORE && score / 2.0 >= WORTH_A_FIT * loss;
    if !scores.iter().any(|(_, scores)| scores.iter().zip(&losses).any(is_worth_a_fit)) {
        return Vec::new();
    }
    let best = scores.into_iter().map(|(input, scores)| (input, scores.into_iter().fold(0.0, f64::max)));
    let clear = best.filter(|(_, score)| *score >= CLEAR_SCORE);
    let clearest = clear.k_largest_by(MOST_LAGGED_INPUTS, |first, second| first.1.total_cmp(&second.1));
    clearest.map(|(input, _)| input).sorted().collect()
}

/// For each treatment, the largest score statistic of the input's change since one of the last `lags` rows. Each of
/// `rows` is (step, row).
fn lag_scores(data: &Encoded, propensities: &Matrix, rows: &[(usize, usize)], input: usize, lags: usize) -> Vec<f64> {
    let mut sums = Matrix::filled(propensities.columns(), lags, (0.0, 0.0));
    let mut changes = Vec::new();
    for &(step, row) in rows {
        changes.clear();
        changes.extend((1..=lags.min(step)).map(|lag| data.inputs[(row, input)] - data.inputs[(row - lag, input)]));
        for (treatment, (given, chance)) in data.treatments.row(row).iter().zip(propensities.row(row)).enumerate() {
            for ((slope, information), change) in sums.row_mut(treatment).iter_mut().zip(&changes) {
                *slope += (given - chance) * change;
                *information += chance * (1.0 - chance) * change * change;
            }
        }
    }
    // The 1 keeps a single error, where the model was all but sure, from counting as evidence.
    let score = |&(slope, information): &(f32, f32)| f64::from(slope * slope / (information + 1.0));
    (0..sums.rows()).map(|treatment| sums.row(treatment).iter().map(score).fold(0.0, f64::max)).collect()
}
