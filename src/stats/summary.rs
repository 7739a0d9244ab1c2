//! Summaries of samples. Those of an empty sample are NaN unless stated.

use crate::linalg::Matrix;

/// The arithmetic mean.
pub fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

/// The sample variance, with divisor n - 1; 0 for fewer than two values.
pub fn variance(values: &[f64]) -> f64 {
    if values.len() < 2 {
        return 0.0;
    }
    let centre = mean(values);
    values.iter().map(|value| (value - centre).powi(2)).sum::<f64>() / (values.len() - 1) as f64
}

/// The quantile at `level` in 0 to 1, interpolated as R and NumPy do by default. Takes linear time.
pub fn quantile(values: &[f64], level: f64) -> f64 {
    let mut values = values.to_vec();
    interpolate(values.len(), level, |rank| *values.select_nth_unstable_by(rank, f64::total_cmp).1)
}

/// [`quantile`] of values in ascending order.
pub fn quantile_of_sorted(sorted: &[f64], level: f64) -> f64 {
    interpolate(sorted.len(), level, |rank| sorted[rank])
}

fn interpolate(count: usize, level: f64, mut of_rank: impl FnMut(usize) -> f64) -> f64 {
    let Some(last) = count.checked_sub(1) else { return f64::NAN };
    let position = level.clamp(0.0, 1.0) * last as f64;
    let (low, fraction) = (of_rank(position as usize), position.fract());
    let high = if fraction == 0.0 { low } else { of_rank(position as usize + 1) };
    if low == high { low } else { low * (1.0 - fraction) + high * fraction }
}

/// Kish's (Σw)² / Σw²; 0 if there is no weight.
pub fn effective_sample_size(weights: &[f64]) -> f64 {
    let largest = weights.iter().copied().fold(0.0, f64::max);
    if largest == 0.0 {
        return 0.0;
    }
    let scaled = || weights.iter().map(|weight| weight / largest);
    scaled().sum::<f64>().powi(2) / scaled().map(|weight| weight * weight).sum::<f64>()
}

/// The standard error of the mean of `values`, which may be dependent within a cluster. Clusters are small indices,
/// such as patient numbers. Includes the factor G / (G - 1); infinite with fewer than two clusters.
pub fn clustered_standard_error(values: &[f64], clusters: &[u32]) -> f64 {
    let centre = mean(values);
    let mut totals: Vec<Option<f64>> = vec![None; clusters.iter().max().map_or(0, |&last| last as usize + 1)];
    for (value, &cluster) in values.iter().zip(clusters) {
        *totals[cluster as usize].get_or_insert(0.0) += value - centre;
    }
    let count = totals.iter().flatten().count() as f64;
    if count < 2.0 {
        return f64::INFINITY;
    }
    let squares: f64 = totals.iter().flatten().map(|total| total * total).sum();
    (squares * count / (count - 1.0)).sqrt() / values.len() as f64
}

/// Each column less its mean over some rows, and over its deviation there if that is not next to 0. NaN becomes 0.
pub fn standardised<T: Copy + Into<f64>>(matrix: &Matrix<T>, rows: impl Iterator<Item = usize> + Clone) -> Matrix {
    let moments = |column: usize| {
        let values: Vec<f64> = rows.clone().map(|row| matrix[(row, column)].into()).filter(|x| !x.is_nan()).collect();
        let (centre, spread) = (mean(&values), variance(&values).sqrt());
        (centre, if spread > 1e-7 * centre.abs() { spread } else { 1.0 })
    };
    let moments: Vec<_> = (0..matrix.columns()).map(moments).collect();
    Matrix::from_fn(matrix.rows(), matrix.columns(), |row, column| {
        let (centre, spread) = moments[column];
        Some((matrix[(row, column)].into() - centre) / spread).filter(|x| !x.is_nan()).unwrap_or(0.0) as f32
    })
}
