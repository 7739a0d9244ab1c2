use rand::RngExt;
use rand_distr::StandardNormal;

use super::*;
use crate::linalg::Matrix;
use crate::progress::Silent;
use crate::seed;
use crate::stats::{Family, design, mean, sigmoid};

/// Learns `truth` of two signals beside `noise` idle terms: the error of the index, and the network's share.
fn learn(family: Family, rows: usize, noise: usize, truth: fn(f32, f32) -> f32) -> (f64, f32) {
    let mut rng = seed::stream(7, 0);
    let x = Matrix::from_fn(rows, 3 + noise, |_, term| if term == 0 { 1.0 } else { rng.sample(StandardNormal) });
    let index: Vec<f32> = (0..rows).map(|row| truth(x[(row, 1)], x[(row, 2)])).collect();
    let mut draw = |&index: &f32| match family {
        Family::Linear => index + rng.sample::<f32, _>(StandardNormal),
        Family::Logistic => f32::from(rng.random_bool(sigmoid(index.into()))),
    };
    let y: Vec<f32> = index.iter().map(&mut draw).collect();
    let mut penalties = vec![Penalty::Barely, Penalty::With(0), Penalty::With(0)];
    penalties.resize(3 + noise, Penalty::With(1));
    let table =
        FoldTable::new(design(rows, x.columns(), |row, out| out.copy_from_slice(x.row(row))), 5, |row| 5 * row / rows)
            .keeping(1 << 18);
    let targets = &Matrix::from_values(rows, 1, y);
    let set = TrainingSet { table: &table, family, targets, stopping: None, seed: 1, progress: &Silent };
    let stack = Stack::fit(&set, &StackSettings { penalties: &penalties, present: 3, network: true }).unwrap();
    let found =
        table.map(0..5, 1, &|tile, terms| Matrix::from_values(terms.rows, 1, stack.predict(tile.fold, terms).total));
    let squares: Vec<f64> = (0..rows).map(|row| f64::from(found[(row, 0)] - index[row]).powi(2)).collect();
    (mean(&squares).sqrt(), stack.weights().map(|(_, weight)| weight).sum())
}

#[test]
fn idle_terms_cost_next_to_nothing() {
    // Without shrinkage, 103 terms would give errors of about 0.21 and 0.53.
    for (family, most) in [(Family::Linear, 0.08), (Family::Logistic, 0.27)] {
        let (error, _) = learn(family, 3000, 100, |a, b| a - b - 1.0);
        assert!(error < most, "{family:?}: {error}");
    }
}

#[test]
fn the_network_learns_an_interaction_that_the_glm_cannot() {
    for (family, most) in [(Family::Linear, 0.3), (Family::Logistic, 0.45)] {
        let (error, share) = learn(family, 6000, 2, |a, b| a + a * b);
        assert!(error < most && share >= 0.75, "{family:?}: {error}, {share}");
    }
}
