//! Whether the weights can do their job: overlap, spread, and the balance that they bring.

use itertools::Itertools;
use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::weights::{Ratios, StepWeights};
use crate::linalg::Matrix;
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

/// How far treated and untreated rows with the same earlier treatments differ in one input, in standard deviations.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Balance {
    /// The input, or a substitute.
    pub input: String,
    /// Unweighted.
    pub before: f64,
    /// With the truncated, stabilised weight of the row's treatments.
    pub after: f64,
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
    pub(crate) fn cautions(&self) -> Vec<String> {
        let unbalanced = self.treatments.iter().filter_map(|treatment| {
            let worst = treatment.balance.first().filter(|worst| worst.after.abs() > FAR_FROM_BALANCED)?;
            Some(format!("`{}` (by {:.2} standard deviations in `{}`)", treatment.name, worst.after.abs(), worst.input))
        });
        let unbalanced = unbalanced.collect_vec();
        let unbalanced = (!unbalanced.is_empty()).then(|| {
            format!(
                "After weighting, treated and untreated rows still differ for {}. Such effects rest on the outcome \
             model's extrapolation: ask `deconf effect` only about patients who could get either, with `--eligible`.",
                unbalanced.join(", ")
            )
        });
        let is_thin = |of: &&WeightSummary| of.effective_sample_size < LEAST_EFFECTIVE_SHARE * of.origins as f64;
        let thin = self.steps.iter().filter(is_thin).min_by_key(|of| of.step).map(|of| {
        format!(
            "At step {}, the weights leave an effective sample of only {:.1}% of the origins of `{}`. Prefer a shorter \
             horizon.",
            of.step,
            100.0 * of.effective_sample_size / of.origins as f64,
            of.outcome
        )
    });
        unbalanced.into_iter().chain(thin).collect()
    }

    /// `steps` are the weights made from `ratios`, truncated at the quantile `upper` and its mirror.
    pub(crate) fn new(
        cohort: &Cohort,
        ratios: &Ratios,
        steps: &[StepWeights],
        substitutes: Option<&Matrix>,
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
            TreatmentDiagnostics::new(ratios, treatment, &at_risk.collect_vec(), substitutes)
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
    fn new(ratios: &Ratios, treatment: usize, rows: &[(usize, f64)], substitutes: Option<&Matrix>) -> Self {
        let data = ratios.data;
        let (mut counts, mut extreme) = ([vec![0; BINS], vec![0; BINS]], 0);
        let mut contrasts = Vec::with_capacity(rows.len());
        for &(row, weight) in rows {
            let (given, propensity) = (data.treatments[(row, treatment)], ratios.propensity(row, treatment));
            counts[given as usize][((propensity * BINS as f64) as usize).min(BINS - 1)] += 1;
            extreme += usize::from(propensity.min(1.0 - propensity) < EXTREME_PROPENSITY);
            let expected = sigmoid(ratios.numerator.at(row, treatment, data.treatments.row(row)));
            contrasts.push(Contrast { row, weight, surprise: f64::from(given) - expected });
        }
        let inputs = data.input_info.iter().map(|input| input.name.clone()).zip(differences(&data.inputs, &contrasts));
        let of_substitutes = substitutes.map(|substitutes| differences(substitutes, &contrasts)).unwrap_or_default();
        let balance = inputs
            .chain((1..).map(|index| format!("substitute z{index}")).zip(of_substitutes))
            .filter_map(|(input, differences)| differences.map(|[before, after]| Balance { input, before, after }))
            .sorted_by(|first, second| second.after.abs().total_cmp(&first.after.abs()));
        let [untreated, treated] = counts;
        Self {
            name: data.treatment_names[treatment].clone(),
            treated,
            untreated,
            extreme_share: extreme as f64 / rows.len().max(1) as f64,
            balance: balance.collect(),
        }
    }
}

struct Contrast {
    row: usize,
    weight: f64,
    /// The treatment less its probability given the earlier treatments.
    surprise: f64,
}

/// Each column's standardised difference, unweighted and weighted; `None` for a constant column.
///
/// Stabilised weights balance inputs only among rows with the same earlier treatments. The slope of an input on the
/// surprise makes that comparison, and is the plain difference of means where earlier treatments say nothing.
fn differences(values: &Matrix, contrasts: &[Contrast]) -> Vec<Option<[f64; 2]>> {
    let sum_over = |factor: &dyn Fn(&Contrast) -> f64, power: i32| {
        let mut sums = vec![0.0; values.columns()];
        for contrast in contrasts {
            let factor = factor(contrast);
            for (sum, &value) in sums.iter_mut().zip(values.row(contrast.row)) {
                let value = f64::from(value);
                *sum += factor * if power == 2 { value * value } else { value };
            }
        }
        sums
    };
    let slopes = |weight: &dyn Fn(&Contrast) -> f64| {
        let total =
            |term: &dyn Fn(f64) -> f64| contrasts.iter().map(|row| weight(row) * term(row.surprise)).sum::<f64>();
        let centre = total(&|surprise| surprise) / total(&|_| 1.0);
        let spread = total(&|surprise| (surprise - centre).powi(2));
        sum_over(&|row| weight(row) * (row.surprise - centre) / spread, 1)
    };
    let share = 1.0 / contrasts.len() as f64;
    let (means, squares) = (sum_over(&|_| share, 1), sum_over(&|_| share, 2));
    let (before, after) = (slopes(&|_| 1.0), slopes(&|row| row.weight));
    let difference = |column: usize| {
        let variance = squares[column] - means[column].powi(2);
        let differences = [before[column], after[column]].map(|slope| slope / variance.sqrt());
        (variance > 1e-9 && differences.iter().all(|difference| difference.is_finite())).then_some(differences)
    };
    (0..values.columns()).map(difference).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn true_weights_remove_a_known_imbalance() {
        // Where the input is 1, three rows in four are treated; where it is 0, one in four.
        let rows = [(1, 1), (1, 1), (1, 1), (1, 0), (0, 1), (0, 0), (0, 0), (0, 0)];
        let values = Matrix::from_fn(8, 2, |row, column| if column == 0 { rows[row].0 as f32 } else { 3.0 });
        let contrasts = rows.iter().enumerate().map(|(row, &(input, given))| Contrast {
            row,
            weight: 0.5 / if input == given { 0.75 } else { 0.25 },
            surprise: f64::from(given) - 0.5,
        });
        let found = differences(&values, &contrasts.collect_vec());
        let [before, after] = found[0].unwrap();
        assert!((before - (0.75 - 0.25) / 0.5).abs() < 1e-12 && after.abs() < 1e-12, "{before} {after}");
        assert_eq!(found[1], None);
    }
}
