//! How far treated and untreated rows differ in each feature, before and after weighting.

use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::history::{Feature, History};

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

/// A row that is at risk of a treatment.
pub struct WeightedRow {
    pub row: usize,
    pub weight: f64,
    /// The treatment less its probability given the earlier treatments.
    pub residual: f64,
}

/// The balance of each feature that varies, the least balanced after weighting first.
pub fn balance(history: History, features: &[Feature], rows: &[WeightedRow]) -> Vec<Balance> {
    let mut reader = history.reader(features);
    let differences = differences(features.len(), &mut |row, out| reader.write(row, out), rows);
    let named = features.iter().zip(differences).filter_map(|(feature, differences)| {
        differences.map(|[before, after]| Balance { input: feature.name(history.data), before, after })
    });
    named.sorted_by(|first, second| second.after.abs().total_cmp(&first.after.abs())).collect()
}

/// Each column's standardised difference, unweighted and weighted; `None` for a constant column.
///
/// Stabilised weights balance inputs only among rows with the same earlier treatments. The slope of an input on the
/// residual makes that comparison, and is the plain difference of means where earlier treatments say nothing.
fn differences(
    columns: usize,
    write: &mut dyn FnMut(usize, &mut [f32]),
    rows: &[WeightedRow],
) -> Vec<Option<[f64; 2]>> {
    // A slope is the sum of the values times these factors.
    let slope_factors = |weight: fn(&WeightedRow) -> f64| {
        let total = |term: &dyn Fn(f64) -> f64| rows.iter().map(|row| weight(row) * term(row.residual)).sum::<f64>();
        let centre = total(&|residual| residual) / total(&|_| 1.0);
        let spread = total(&|residual| (residual - centre).powi(2));
        rows.iter().map(move |row| weight(row) * (row.residual - centre) / spread)
    };
    let (mut values, mut sums) = (vec![0.0; columns], vec![[0.0; 4]; columns]);
    let share = 1.0 / rows.len() as f64;
    for (row, before, after) in itertools::izip!(rows, slope_factors(|_| 1.0), slope_factors(|row| row.weight)) {
        write(row.row, &mut values);
        for ([mean, square, plain, weighted], &value) in sums.iter_mut().zip(&values) {
            let value = f64::from(value);
            (*mean, *square) = (*mean + share * value, *square + share * value * value);
            (*plain, *weighted) = (*plain + before * value, *weighted + after * value);
        }
    }
    let difference = |[mean, square, plain, weighted]: [f64; 4]| {
        let variance = square - mean * mean;
        let differences = [plain, weighted].map(|slope| slope / variance.sqrt());
        (variance > 1e-9 && differences.iter().all(|difference| difference.is_finite())).then_some(differences)
    };
    sums.into_iter().map(difference).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn true_weights_remove_a_known_imbalance() {
        // Where the input is 1, three rows in four are treated; where it is 0, one in four.
        let rows = [(1, 1), (1, 1), (1, 1), (1, 0), (0, 1), (0, 0), (0, 0), (0, 0)];
        let weighted = rows.iter().enumerate().map(|(row, &(input, given))| WeightedRow {
            row,
            weight: 0.5 / if input == given { 0.75 } else { 0.25 },
            residual: f64::from(given) - 0.5,
        });
        let found =
            differences(2, &mut |row, out| out.copy_from_slice(&[rows[row].0 as f32, 3.0]), &weighted.collect_vec());
        let [before, after] = found[0].unwrap();
        assert!((before - (0.75 - 0.25) / 0.5).abs() < 1e-12 && after.abs() < 1e-12, "{before} {after}");
        assert_eq!(found[1], None);
    }
}
