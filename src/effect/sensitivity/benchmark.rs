//! The strongest measured covariate, as a yardstick for a hidden one.

use itertools::Itertools;
use rayon::prelude::*;

use super::Benchmark;
use super::residuals::NextValues;
use crate::effect::question::Window;
use crate::error::Result;
use crate::linalg::{Cholesky, Matrix, dot};
use crate::panel::InputKind;
use crate::stats::{Design, Family, Glm, cross_products, design, sample};

/// A yardstick needs two digits, not more.
const MOST_ROWS: usize = 30_000;
/// With fewer rows for each term, the strongest covariate is mostly noise.
const ROWS_PER_TERM: usize = 5;

/// By outcome and treatment. Only the `wanted` treatments get one.
pub fn benchmarks(window: &Window, outcomes: &[NextValues], wanted: &[usize]) -> Result<Vec<Vec<Option<Benchmark>>>> {
    let (encoded, slots) = (window.data, &window.slots);
    let (inputs, count) = (encoded.input_info.len(), encoded.treatment_names.len());
    let covariates = encoded.input_info.iter().map(|input| &input.column).unique();
    let covariates =
        covariates.map(|name| (name, encoded.input_info.iter().positions(|input| input.column == *name).collect_vec()));
    let covariates = covariates.collect_vec();
    let rows = sample((0..slots.len()).collect(), MOST_ROWS);
    let odds = |treatment: usize| {
        let given = rows.iter().map(|&at| f64::from(window.treatments(at)[treatment])).collect_vec();
        let fit = || Glm::fit(Family::Logistic, &terms(window, &rows, inputs + count, None), &given, None, 1.0);
        wanted.contains(&treatment).then(fit).transpose()
    };
    let odds: Vec<Option<Glm>> = (0..count).into_par_iter().map(odds).collect::<Result<_>>()?;
    let width = inputs + 2 * count + 1;
    let of_treatments = precision(&terms(window, &rows, width, None));

    let for_outcome = |next: &NextValues| {
        let rows = sample(next.values.iter().positions(|value| !value.is_nan()).collect(), MOST_ROWS);
        let of_outcome = precision(&terms(window, &rows, width + 1, Some(next)));
        let strongest = |(treatment, odds): (usize, &Option<Glm>)| {
            let odds = odds.as_ref().filter(|_| rows.len() >= ROWS_PER_TERM * width)?;
            let benchmark = |(name, columns): &(&String, Vec<usize>)| {
                let is_value =
                    |&&at: &&usize| matches!(encoded.input_info[at].kind, InputKind::Value | InputKind::Level);
                let slope = columns.iter().filter(is_value).map(|&at| odds.slopes[at].abs()).fold(0.0, f64::max);
                Some(Benchmark {
                    covariate: (*name).clone(),
                    treatment: encoded.treatment_names[treatment].clone(),
                    treatment_share: partial_share(&of_treatments, inputs + count + 1 + treatment, columns)?,
                    outcome_share: partial_share(&of_outcome, width, columns)?,
                    odds_ratio: slope.exp(),
                })
            };
            covariates.iter().filter_map(benchmark).max_by(Benchmark::compare)
        };
        odds.iter().enumerate().map(strongest).collect()
    };
    Ok(outcomes.par_iter().map(for_outcome).collect())
}

impl Benchmark {
    /// By how much bias each could give.
    pub(super) fn compare(&self, other: &Self) -> std::cmp::Ordering {
        (self.treatment_share * self.outcome_share).total_cmp(&(other.treatment_share * other.outcome_share))
    }
}

/// The first `width` of: the inputs, the last treatments, 1, the step's treatments, and the next value.
fn terms<'a>(window: &'a Window, rows: &'a [usize], width: usize, next: Option<&'a NextValues>) -> impl Design + 'a {
    design(rows.len(), width, move |at, out| {
        let (slot, inputs) = (rows[at], &window.data.inputs);
        let inputs = (0..inputs.columns()).map(|input| &inputs[(window.row(slot), input)]);
        let values = inputs.chain(window.last_treatments(slot)).chain([&1.0]).chain(window.treatments(slot));
        let values = values.chain(next.map(|next| &next.values[slot])).copied();
        out.iter_mut().zip(values).for_each(|(out, value)| *out = value.into());
    })
}

fn precision(terms: &dyn Design) -> Matrix<f64> {
    Cholesky::new(&cross_products(terms, None)).inverse()
}

/// The partial R² of a target with some columns, given all the others, from the inverse of their cross products.
fn partial_share(precision: &Matrix<f64>, target: usize, columns: &[usize]) -> Option<f64> {
    let among = Matrix::from_fn(columns.len(), columns.len(), |i, j| precision[(columns[i], columns[j])]);
    let across = columns.iter().map(|&column| precision[(target, column)]).collect_vec();
    let share = dot(&across, &Cholesky::new(&among).solve(&across)) / precision[(target, target)];
    (0.0..1.0).contains(&share).then_some(share)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_partial_share_is_the_squared_partial_correlation() {
        let correlations = Matrix::from_values(3, 3, vec![1.0, 0.3, 0.5, 0.3, 1.0, 0.4, 0.5, 0.4, 1.0]);
        let precision = Cholesky::new(&correlations).inverse();
        let expected = (0.5_f64 - 0.3 * 0.4).powi(2) / ((1.0 - 0.09) * (1.0 - 0.16));
        assert!((partial_share(&precision, 2, &[0]).unwrap() - expected).abs() < 1e-12);
    }
}
