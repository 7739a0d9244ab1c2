//! Least squares on cross products, with columns put in and taken out by the sweep operator.

use crate::linalg::{Cholesky, Matrix, dot};

/// Every column counts as measured with noise of this variance, well above the rounding of its cross products. So
/// no column is determined by the others, and no fit is perfect.
const NOISE: f64 = 1e-5;

/// A regression of the last column on some of the others. The first column is the intercept.
#[derive(Clone)]
pub struct Sweep {
    matrix: Matrix<f64>,
    included: Vec<bool>,
}

impl Sweep {
    /// A regression on the first `controls` columns.
    pub fn new(mut gram: Matrix<f64>, controls: usize) -> Self {
        let weight = gram[(0, 0)].max(1e-9);
        for index in 0..gram.rows() {
            gram[(index, index)] += NOISE * (weight + gram[(index, index)]);
        }
        let mut sweep = Self { included: vec![false; gram.rows()], matrix: gram };
        sweep.toggle(0..controls);
        sweep
    }

    fn response(&self) -> usize {
        self.included.len() - 1
    }

    pub fn includes(&self, columns: &[usize]) -> bool {
        self.included[columns[0]]
    }

    /// The number of columns in the regression.
    pub fn size(&self) -> usize {
        self.included.iter().filter(|&&is_in| is_in).count()
    }

    /// Puts columns in, or takes them out.
    pub fn toggle(&mut self, columns: impl IntoIterator<Item = usize>) {
        for pivot in columns {
            let line = self.matrix.row(pivot).to_vec();
            let (inverse, sign) = (line[pivot].recip(), if self.included[pivot] { -1.0 } else { 1.0 });
            for (row, entry) in line.iter().enumerate() {
                let factor = entry * inverse;
                self.matrix.row_mut(row).iter_mut().zip(&line).for_each(|(entry, other)| *entry -= factor * other);
            }
            for (other, entry) in line.iter().enumerate() {
                self.matrix[(pivot, other)] = sign * entry * inverse;
                self.matrix[(other, pivot)] = sign * entry * inverse;
            }
            self.matrix[(pivot, pivot)] = -inverse;
            self.included[pivot] ^= true;
        }
    }

    /// The residual sum of squares.
    pub fn squares(&self) -> f64 {
        self.matrix[(self.response(), self.response())].max(f64::MIN_POSITIVE)
    }

    /// A slope for every column but the response; 0 for those that are out.
    pub fn slopes(&self) -> Vec<f64> {
        let line = self.matrix.row(self.response());
        (0..self.response()).map(|column| if self.included[column] { line[column] } else { 0.0 }).collect()
    }

    /// How much lower the squares are with these columns than without. They must be all in, or all out.
    pub fn drop_by(&self, columns: &[usize]) -> f64 {
        let line = self.matrix.row(self.response());
        if let [only] = *columns {
            return line[only].powi(2) / self.matrix[(only, only)].abs();
        }
        let right: Vec<f64> = columns.iter().map(|&column| line[column]).collect();
        dot(&right, &self.block(columns).solve(&right))
    }

    /// For included columns: the information about `slopes` times a factor, and the estimate of that factor.
    pub fn along(&self, columns: &[usize], slopes: &[f64]) -> (f64, f64) {
        let pick = |all: &[f64]| columns.iter().map(|&column| all[column]).collect::<Vec<_>>();
        let weighted = self.block(columns).solve(&pick(slopes));
        let information = dot(&weighted, &pick(slopes));
        (information, dot(&weighted, &pick(self.matrix.row(self.response()))) / information)
    }

    fn block(&self, columns: &[usize]) -> Cholesky {
        let sign = if self.included[columns[0]] { -1.0 } else { 1.0 };
        Cholesky::new(&Matrix::from_fn(columns.len(), columns.len(), |i, j| {
            sign * self.matrix[(columns[i], columns[j])]
        }))
    }
}

/// The sum of squared errors of `slopes` on the rows behind `gram`.
pub fn squares_of(slopes: &[f64], gram: &Matrix<f64>) -> f64 {
    let response = slopes.len();
    let used = slopes.iter().enumerate().filter(|&(_, &slope)| slope != 0.0);
    let terms = used.map(|(row, slope)| slope * (dot(slopes, gram.row(row)) - 2.0 * gram[(row, response)]));
    gram[(response, response)] + terms.sum::<f64>()
}

/// The weighted sum of the blocks' cross products.
pub fn pooled(blocks: &[Matrix<f64>], weight: impl Fn(usize) -> f64) -> Matrix<f64> {
    let mut total = Matrix::filled(blocks[0].rows(), blocks[0].rows(), 0.0);
    for (block, weight) in blocks.iter().zip((0..).map(weight)).filter(|&(_, weight)| weight != 0.0) {
        total.add(block, weight);
    }
    total
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stats::{Family, Glm, cross_products, design};

    #[test]
    fn sweeping_in_and_out_gives_the_least_squares_fit() {
        let value = |row: usize, column: usize| if column == 0 { 1.0 } else { ((row * row * column) as f64).sin() };
        let y: Vec<f64> = (0..200).map(|row| 2.0 * value(row, 1) - value(row, 3) + value(row, 9)).collect();
        let table = Matrix::from_fn(200, 5, |row, column| if column == 4 { y[row] } else { value(row, column) });
        let gram = cross_products(&table, None);
        let mut sweep = Sweep::new(gram.clone(), 1);
        let (before, promised) = (sweep.squares(), sweep.drop_by(&[1, 3]));
        sweep.toggle([2, 1, 3, 2]);
        let kept = design(200, 2, |row, out| out.copy_from_slice(&[value(row, 1), value(row, 3)]));
        let (reference, slopes) = (Glm::fit(Family::Linear, &kept, &y, None, 0.0).unwrap(), sweep.slopes());
        assert!((slopes[1] - reference.slopes[0]).abs() < 1e-3 && (slopes[3] - reference.slopes[1]).abs() < 1e-3);
        assert_eq!(slopes[2], 0.0);
        assert!((before - sweep.squares() - promised).abs() < 1e-6 && (sweep.drop_by(&[1, 3]) - promised).abs() < 1e-6);
        assert!((squares_of(&slopes, &gram) / sweep.squares() - 1.0).abs() < 1e-3);
    }
}
