//! Whether the weights can do their job: overlap, spread, and the balance that they bring.

use itertools::Itertools;
use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::balance::{Balance, WeightedRow, balance};
use super::weights::{Ratios, StabilisedWeights};
use crate::caveat::Concern;
use crate::history::{History, Source};
use crate::panel::{Cohort, Ending};
use crate::stats::{effective_sample_size, quantile, sigmoid};

const BINS: usize = 20;
/// A propensity this close to 0 or 1 leaves next to no comparable rows.
pub const EXTREME_PROPENSITY: f64 = 0.01;
/// Beyond these, the fit gets a note.
const FAR_FROM_BALANCED: f64 = 0.25;
const LEAST_EFFECTIVE_SHARE: f64 = 0.2;

/// The diagnostics of one model's weights, on the training patients, whose rows they weight.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct WeightDiagnostics {
    /// Overlap and balance of each treatment.
    pub treatments: Vec<TreatmentDiagnostics>,
    /// The weights of each outcome, by step.
    pub steps: Vec<WeightSummary>,
}

/// Overlap and balance of one treatment, over the rows in which it could be given or withheld.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TreatmentDiagnostics {
    /// The treatment.
    pub name: String,
    /// Treated rows in each of 20 equal bins of the propensity.
    pub treated: Vec<usize>,
    /// Untreated rows in the same bins.
    pub untreated: Vec<usize>,
    /// The share of rows with a propensity below 0.01 or above 0.99.
    pub extreme_share: f64,
    /// Each input that varies, the least balanced after weighting first.
    pub balance: Vec<Balance>,
}

/// The weights with which one outcome is learned at one step.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct WeightSummary {
    /// The outcome, or `event`.
    pub outcome: String,
    /// Steps after the origin, from 1.
    pub step: usize,
    /// Origins with something to learn from.
    pub origins: usize,
    /// The number of equally weighted origins that would be as informative.
    pub effective_sample_size: f64,
    /// The share of weights that truncation changed.
    pub truncated: f64,
    /// The least weight, the quartiles and the greatest, after truncation and scaling to a mean of 1.
    pub quartiles: [f64; 5],
}

impl WeightDiagnostics {
    /// What the reader of the verdict should know of the weights.
    pub(crate) fn concerns(&self) -> Vec<Concern> {
        let unbalanced = self.treatments.iter().filter_map(|treatment| {
            let worst = treatment.balance.first().filter(|worst| worst.after.abs() > FAR_FROM_BALANCED)?;
            let (treatment, input) = (treatment.name.clone(), worst.input.clone());
            Some(Concern::Unbalanced { treatment, input, difference: worst.after.abs() })
        });
        let share = |of: &WeightSummary| of.effective_sample_size / of.origins as f64;
        let thin = self.steps.iter().filter(|of| share(of) < LEAST_EFFECTIVE_SHARE).min_by_key(|of| of.step);
        unbalanced
            .chain(thin.map(|of| Concern::ThinWeights { outcome: of.outcome.clone(), step: of.step, share: share(of) }))
            .collect()
    }

    /// `steps` are the weights made from `ratios`, truncated at the quantile `upper` and its mirror.
    pub(crate) fn new(
        cohort: &Cohort,
        ratios: &Ratios,
        steps: &[StabilisedWeights],
        history: History,
        upper: f64,
    ) -> Self {
        let data = cohort.data;
        let rows = cohort.training_rows().collect_vec();
        let weights: Vec<f64> = rows.par_iter().map(|&row| ratios.treatment_weight(row)).collect();
        let (rows, weights): (Vec<_>, Vec<_>) = rows.into_iter().zip(weights).filter(|row| !row.1.is_nan()).unzip();
        let [low, high] = [1.0 - upper, upper].map(|level| quantile(&weights, level));
        let weighted = rows.iter().zip(&weights).map(|(&row, weight)| (row, weight.max(low).min(high))).collect_vec();
        let treatments = (0..data.treatments.columns()).into_par_iter().map(|treatment| {
            let at_risk = weighted.iter().copied().filter(|&(row, _)| !ratios.answers[(row, treatment)].is_nan());
            TreatmentDiagnostics::new(ratios, treatment, &at_risk.collect_vec(), history)
        });

        let has_events = data.units.endings.iter().any(|&ending| ending != Ending::Censored);
        let outcomes = data.outcome_names.iter().map(String::as_str).chain(has_events.then_some("event"));
        let cells = outcomes.enumerate().cartesian_product(steps.iter().enumerate()).collect_vec();
        let summaries = cells.into_par_iter().filter_map(|((column, outcome), (ahead, weights))| {
            let values = rows.iter().map(|&row| f64::from(weights.values[(row, column)]));
            let values = values.filter(|&weight| weight > 0.0).collect_vec();
            (!values.is_empty()).then(|| WeightSummary {
                outcome: outcome.into(),
                step: ahead + 1,
                origins: values.len(),
                effective_sample_size: effective_sample_size(&values),
                truncated: weights.truncated[column],
                quartiles: [0.0, 0.25, 0.5, 0.75, 1.0].map(|level| quantile(&values, level)),
            })
        });
        Self { treatments: treatments.collect(), steps: summaries.collect() }
    }
}

impl TreatmentDiagnostics {
    fn new(ratios: &Ratios, treatment: usize, rows: &[(usize, f64)], history: History) -> Self {
        let data = ratios.data;
        let (mut counts, mut extreme) = ([vec![0; BINS], vec![0; BINS]], 0);
        let mut weighted = Vec::with_capacity(rows.len());
        for &(row, weight) in rows {
            let (given, propensity) = (data.treatments[(row, treatment)], ratios.propensity(row, treatment));
            counts[given as usize][((propensity * BINS as f64) as usize).min(BINS - 1)] += 1;
            extreme += usize::from(propensity.min(1.0 - propensity) < EXTREME_PROPENSITY);
            let expected = sigmoid(ratios.numerator.at(row, treatment, data.treatments.row(row)));
            weighted.push(WeightedRow { row, weight, residual: f64::from(given) - expected });
        }
        let features = history.now(&[Source::Input, Source::Substitute]);
        let ([untreated, treated], name) = (counts, data.treatment_names[treatment].clone());
        let extreme_share = extreme as f64 / rows.len().max(1) as f64;
        Self { name, treated, untreated, extreme_share, balance: balance(history, &features, &weighted) }
    }
}
