use rand::RngExt;

use super::*;
use crate::linalg::{Cholesky, Matrix, dot, symmetric_eigen};
use crate::seed::stream;

#[track_caller]
fn close(actual: f64, expected: f64, tolerance: f64) {
    assert!((actual - expected).abs() <= tolerance * expected.abs().max(1.0), "{actual} is not {expected}");
}

/// Correlated terms with a rare indicator last, and logistic targets.
fn sample(rows: usize, columns: usize) -> (Matrix<f64>, Vec<f64>) {
    let mut rng = stream(1, 0);
    let mut shared = 0.0;
    let x = Matrix::from_fn(rows, columns, |row, column| {
        if column == 0 {
            shared = rng.random_range(-1.0..1.0);
        }
        if column + 1 == columns { f64::from(row % 997 == 0) } else { shared + rng.random_range(-1.0..1.0) }
    });
    let y = (0..rows).map(|row| f64::from(rng.random_bool(sigmoid(2.0 * x[(row, 0)] - x[(row, 1)])))).collect();
    (x, y)
}

#[test]
fn weighted_fits_and_clustered_errors_match_statsmodels() {
    let x = Matrix::from_fn(60, 2, |i, column| if column == 0 { (2000 + i % 7) as f64 } else { (i as f64).sin() });
    let y: Vec<f64> = (0..60).map(|i| f64::from(f64::from(3 * i).cos() + f64::from(i).sin() > 0.2)).collect();
    let weights: Vec<f64> = (0..60).map(|i| f64::from(1 + i % 3)).collect();
    let clusters: Vec<u32> = (0..60).map(|i| i % 12).collect();
    let expected = [
        (
            Family::Logistic,
            [51.931_426_861_194, -0.026_306_644_261_672, 2.322_264_241_305],
            [514.018_232_66, 0.256_581_118_1, 0.477_869_411_77],
        ),
        (
            Family::Linear,
            [4.944_817_228_539, -0.002_276_866_481_883, 0.418_147_874_401],
            [76.945_987_905, 0.038_411_850_8, 0.038_844_671_996],
        ),
    ];
    for (family, coefficients, errors) in expected {
        let glm = Glm::fit(family, &x, &y, Some(&weights), 0.0).unwrap();
        let covariance = glm.clustered_covariance(&x, &y, Some(&weights), &clusters);
        for (term, fitted) in [glm.intercept, glm.slopes[0], glm.slopes[1]].into_iter().enumerate() {
            close(fitted, coefficients[term], 1e-9);
            close(covariance[(term, term)].sqrt(), errors[term], 1e-7);
        }
    }
}

#[test]
fn a_large_wide_fit_solves_its_score_equations_on_any_thread_count() {
    let (x, y) = sample(20_000, 30);
    let fit = |threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| Glm::fit(Family::Logistic, &x, &y, None, 0.0).unwrap())
    };
    let glm = fit(1);
    assert_eq!(glm, fit(3));
    let residuals: Vec<f64> = glm.predict_all(&x).iter().zip(&y).map(|(p, y)| y - p).collect();
    for column in 0..30 {
        close(dot(&x.column(column).collect::<Vec<_>>(), &residuals), 0.0, 1e-4);
    }
}

#[test]
fn constant_and_collinear_terms_get_no_slope_and_skipped_rows_are_not_read() {
    let (x, mut y) = sample(500, 3);
    let mut weights = vec![1.0; 500];
    (y[7], weights[7]) = (f64::NAN, 0.0);
    let plain = design(500, 2, |row, out| out.copy_from_slice(&x.row(row)[..2]));
    let padded = design(500, 4, |row, out| {
        out.copy_from_slice(&[0.1, x[(row, 0)], x[(row, 1)], 3.0 * x[(row, 0)] - x[(row, 1)] + 5.0]);
    });
    for family in [Family::Linear, Family::Logistic] {
        let expected = Glm::fit(family, &plain, &y, Some(&weights), 0.0).unwrap();
        let glm = Glm::fit(family, &padded, &y, Some(&weights), 0.0).unwrap();
        assert_eq!([glm.slopes[0], glm.slopes[3]], [0.0, 0.0]);
        close(glm.slopes[1], expected.slopes[0], 1e-9);
        assert!(Glm::fit(family, &plain, &y, None, 0.0).is_err());
    }
}

#[test]
fn separation_gives_finite_coefficients_and_the_right_side() {
    for columns in [3, 30] {
        let (x, _) = sample(400, columns);
        let separated: Vec<f64> = x.column(0).map(|x| f64::from(x > 0.2)).collect();
        for y in [separated, vec![0.0; 400], vec![1.0; 400]] {
            let fitted = Glm::fit(Family::Logistic, &x, &y, None, 0.0).unwrap().predict_all(&x);
            fitted.iter().zip(&y).for_each(|(&p, &y)| close(p, y, 1e-4));
        }
    }
}

#[test]
fn a_ridge_shrinks_each_target_by_the_closed_form() {
    let x = Matrix::from_values(4, 1, vec![-1.0, -1.0, 1.0, 1.0]);
    let fits =
        [[0.0, 0.0, 4.0, 4.0], [7.0, 7.0, 1.0, 1.0]].map(|y| Glm::fit(Family::Linear, &x, &y, None, 4.0).unwrap());
    close(fits[0].slopes[0], 1.0, 1e-12);
    close(fits[1].slopes[0], -1.5, 1e-12);
    close(fits[1].intercept, 4.0, 1e-12);
}

#[test]
fn summaries_and_tails_match_textbook_values() {
    close(quantile(&[4.0, 1.0, 3.0, 2.0], 0.25), 1.75, 1e-12);
    close(quantile_of_sorted(&[1.0, 2.0, 3.0, 4.0], 1.0), 4.0, 1e-12);
    close(effective_sample_size(&[1.0, 1.0, 2.0, 0.0]), 16.0 / 6.0, 1e-12);
    close(clustered_standard_error(&[1.0, 1.0, 3.0, 3.0], &[0, 0, 5, 5]), 1.0, 1e-12);
    close(normal_quantile(0.975), Z_95, 1e-9);
    close(two_sided_p(-Z_95), 0.05, 1e-9);
    close(normal_cdf(1.0), 0.841_344_746, 1e-8);
    close(chi_square_tail(11.070_497_693_5, 5.0), 0.05, 1e-9);
}

#[test]
fn a_symmetric_matrix_is_inverted_and_decomposed() {
    let matrix = Matrix::from_values(2, 2, vec![2.0, 1.0, 1.0, 2.0]);
    close(Cholesky::new(&matrix).inverse()[(0, 1)], -1.0 / 3.0, 1e-12);
    let (values, vectors) = symmetric_eigen(&matrix).unwrap();
    close(values[0], 3.0, 1e-12);
    close(vectors[(0, 0)] * vectors[(0, 1)], 0.5, 1e-12);
}

#[test]
fn a_wide_factor_leaves_out_repeated_columns_and_inverts_the_rest() {
    // Columns 20 and 50 repeat the one before. The rest are an autoregression, whose inverse is known.
    let place = |at: usize| at - usize::from(at >= 20) - usize::from(at >= 50);
    let matrix = Matrix::from_fn(70, 70, |i, j| 0.9_f64.powi(place(i).abs_diff(place(j)) as i32));
    let factor = Cholesky::new(&matrix);
    let (inverse, diagonal) = (factor.inverse(), factor.inverse_diagonal());
    assert!(factor.rank() == 68 && factor.is_aliased(20) && factor.is_aliased(50));
    for at in 0..70 {
        let expected = match at {
            20 | 50 => 0.0,
            0 | 69 => 1.0 / 0.19,
            _ => 1.81 / 0.19,
        };
        close(inverse[(at, at)], expected, 1e-10);
        close(diagonal[at], expected, 1e-10);
    }
    close(inverse[(19, 21)], -0.9 / 0.19, 1e-10);
    assert_eq!(Cholesky::with_ridge(&matrix, |_| 0.1).rank(), 70);
}
