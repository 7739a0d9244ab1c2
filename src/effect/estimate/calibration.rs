//! From a least-squares fit to log-odds back to probabilities.

use crate::linalg::Matrix;

pub fn bounded_logit(probability: f32) -> f32 {
    let probability = probability.clamp(1e-5, 1.0 - 1e-5);
    (probability / (1.0 - probability)).ln()
}

/// A logistic regression on one index.
#[derive(Clone, Copy)]
pub struct LogisticLine {
    intercept: f32,
    slope: f32,
}

impl LogisticLine {
    #[inline]
    pub fn probability(self, index: f32) -> f32 {
        1.0 / (1.0 + (-self.intercept - self.slope * index).exp())
    }
}

/// Expected values are smooth, so least squares on their log-odds finds a logistic regression's index at a fraction
/// of the cost. But the mean of the log-odds is not the log-odds of the mean: this refits each column's intercept and
/// slope to the values themselves, by Newton's method.
pub fn calibrate<'a>(indices: &Matrix, rows: &[usize], values: &dyn Fn(usize) -> &'a [f32]) -> Vec<LogisticLine> {
    const MOST_STEPS: usize = 12;
    /// Holds the slope at 1 where the index does not vary.
    const SLOPE_PENALTY: f64 = 0.1;
    let mut lines = vec![LogisticLine { intercept: 0.0, slope: 1.0 }; indices.columns()];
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
