//! One hidden factor, read from the dependence between the treatments' residuals.
//!
//! A factor that shifts a treatment's log-odds by λ moves its probability by λ·w, where w = p(1 - p). So two residuals
//! have the mean product λᵢ λⱼ E[wᵢ wⱼ]. Taking the w apart matters where treatments are in play for the same patients.

use itertools::Itertools;

use super::jackknife::{Groups, Replicates};
use super::residuals::TreatmentResiduals;
use super::{Factors, Leftover, Loading, TreatmentPair};
use crate::linalg::{Cholesky, Matrix, symmetric_eigen};
use crate::stats::chi_square_tail;

pub const SIGNIFICANT: f64 = 0.01;
/// One factor is only ever an approximation, so a large cohort is not failed for a misfit below this share.
const TOLERATED_MISFIT: f64 = 0.08;
/// The standard errors from 0 at which a treatment counts as loading on the factor.
const LOADS: f64 = 2.5;
/// A treatment whose residuals have a smaller mean square is fixed by the history.
const LEAST_VARIANCE: f64 = 1e-4;

/// Means over rows.
struct Moments {
    rows: f64,
    /// Of rᵢ rⱼ.
    products: Matrix<f64>,
    /// Of wᵢ wⱼ.
    overlap: Matrix<f64>,
    /// Of w.
    slopes: Vec<f64>,
}

/// A pair of treatments in the fit.
#[derive(Clone, Copy)]
struct Pairing {
    ends: [usize; 2],
    /// One over the variance of its mean product.
    precision: f64,
}

/// The dependence between the treatments, and the factor behind it.
pub struct LeftoverFactor {
    /// What is reported of it, as yet without the outcomes.
    pub leftover: Leftover,
    /// Whether each treatment varies given the history.
    pub varies: Vec<bool>,
    /// λ, for a factor with a residual deviation of 1; none if its direction is unknown.
    pub coefficients: Option<Replicates<Vec<f64>>>,
}

impl Moments {
    fn gather(treatments: &TreatmentResiduals, groups: &Groups) -> Replicates<Self> {
        let count = treatments.columns();
        let square = count * count;
        let sums = groups.sums(2 * square + count + 1, |row, sums| {
            for (i, [residual, slope]) in treatments.row(row).iter().enumerate() {
                for (j, [other_residual, other_slope]) in treatments.row(row)[..=i].iter().enumerate() {
                    sums[i * count + j] += f64::from(residual * other_residual);
                    sums[square + i * count + j] += f64::from(slope * other_slope);
                }
                sums[2 * square + i] += f64::from(*slope);
            }
            sums[2 * square + count] += 1.0;
        });
        sums.map(|sums| {
            let rows = sums[2 * square + count];
            let [products, overlap] = [0, square].map(|start| symmetric(&sums[start..], count, rows));
            Self { rows, products, overlap, slopes: sums[2 * square..][..count].iter().map(|sum| sum / rows).collect() }
        })
    }

    /// The correlation of a treatment's residual with the factor, per unit of λ.
    fn per_coefficient(&self, treatment: usize) -> f64 {
        self.slopes[treatment] / self.products[(treatment, treatment)].sqrt().max(f64::MIN_POSITIVE)
    }

    fn as_correlation(&self, product: f64, [i, j]: [usize; 2]) -> f64 {
        product / (self.products[(i, i)] * self.products[(j, j)]).sqrt()
    }

    fn fitted(&self, coefficients: &[f64], [i, j]: [usize; 2]) -> f64 {
        coefficients[i] * coefficients[j] * self.overlap[(i, j)]
    }

    fn dependence(&self, links: &[Pairing]) -> f64 {
        self.chi_square(links, &vec![0.0; self.slopes.len()])
    }

    fn chi_square(&self, links: &[Pairing], coefficients: &[f64]) -> f64 {
        let error = |[i, j]: [usize; 2]| self.products[(i, j)] - self.fitted(coefficients, [i, j]);
        links.iter().map(|link| link.precision * error(link.ends).powi(2)).sum()
    }

    /// Weighted least squares, one coefficient at a time. No correlation with the factor may pass 1.
    fn fit(&self, links: &[Pairing], start: &[f64]) -> Vec<f64> {
        const MOST_SWEEPS: usize = 500;
        let mut weights = Matrix::filled(start.len(), start.len(), 0.0);
        for &Pairing { ends: [i, j], precision } in links {
            (weights[(i, j)], weights[(j, i)]) = (precision, precision);
        }
        let mut coefficients = start.to_vec();
        for _ in 0..MOST_SWEEPS {
            let mut change: f64 = 0.0;
            for i in 0..start.len() {
                let (mut cross, mut square) = (0.0, f64::MIN_POSITIVE);
                for (j, coefficient) in coefficients.iter().enumerate() {
                    let slope = coefficient * self.overlap[(i, j)];
                    cross += weights[(i, j)] * slope * self.products[(i, j)];
                    square += weights[(i, j)] * slope * slope;
                }
                let most = self.per_coefficient(i).recip();
                let next = (cross / square).max(-most).min(most);
                change = change.max((next - coefficients[i]).abs());
                coefficients[i] = next;
            }
            if change < 1e-9 {
                break;
            }
        }
        coefficients
    }

    /// The fit from the leading eigenvector of the correlations, signed so that it raises treatment on the whole.
    fn first_fit(&self, links: &[Pairing]) -> Option<Vec<f64>> {
        let count = self.slopes.len();
        let mut correlations = Matrix::filled(count, count, 0.0);
        for &Pairing { ends: [i, j], .. } in links {
            let correlation = self.as_correlation(self.products[(i, j)], [i, j]);
            (correlations[(i, j)], correlations[(j, i)]) = (correlation, correlation);
        }
        let (values, vectors) = symmetric_eigen(&correlations).ok()?;
        let start = |i: usize| vectors[(0, i)] * values[0].max(0.0).sqrt() / self.per_coefficient(i).max(1e-6);
        let fit = self.fit(links, &(0..count).map(start).collect_vec());
        let sign =
            fit.iter().enumerate().map(|(i, coefficient)| coefficient * self.per_coefficient(i)).sum::<f64>().signum();
        Some(fit.iter().map(|coefficient| sign * coefficient).collect())
    }
}

/// How well one factor fits.
struct Misfit {
    /// The pairs less the treatments.
    spare: usize,
    p_value: f64,
    /// What is left unexplained beyond sampling error, as a share of the dependence.
    share: f64,
}

impl Misfit {
    fn new(moments: &Moments, links: &[Pairing], coefficients: &[f64]) -> Self {
        let spare = links.len().saturating_sub(links.iter().flat_map(|link| link.ends).unique().count());
        let (left, whole) = (moments.chi_square(links, coefficients), moments.dependence(links));
        // Three correlations whose product is negative fit no single factor, although no freedom is to spare.
        let p_value = chi_square_tail(left, spare.max(1) as f64);
        Self { spare, p_value, share: ((left - spare as f64).max(0.0) / whole).sqrt() }
    }

    fn rejects(&self) -> bool {
        self.p_value < SIGNIFICANT && self.share > TOLERATED_MISFIT
    }
}

/// The pairs without which one factor would pass its test.
fn suspects(moments: &Moments, links: &[Pairing]) -> Vec<[usize; 2]> {
    const MOST_TRIED: usize = 50;
    let size = |link: &&Pairing| moments.dependence(std::slice::from_ref(link));
    let mends = |suspect: &[usize; 2]| {
        let rest = links.iter().copied().filter(|link| link.ends != *suspect).collect_vec();
        let misfit = moments.first_fit(&rest).map(|fit| Misfit::new(moments, &rest, &fit));
        misfit.is_some_and(|misfit| misfit.spare > 0 && !misfit.rejects())
    };
    let largest = links.iter().sorted_by(|a, b| size(b).total_cmp(&size(a))).take(MOST_TRIED);
    largest.map(|link| link.ends).filter(mends).collect()
}

/// A symmetric matrix from the sums in its lower triangle.
pub fn symmetric(sums: &[f64], size: usize, total: f64) -> Matrix<f64> {
    Matrix::from_fn(size, size, |i, j| sums[i.max(j) * size + i.min(j)] / total)
}

/// Whether products over these pairs fix each treatment's own coefficient, which takes a cycle of odd length.
fn identifies(links: &[Pairing], treatments: &[usize], count: usize) -> bool {
    let mut information = Matrix::filled(count, count, 0.0);
    for link in links {
        link.ends.iter().cartesian_product(&link.ends).for_each(|(&i, &j)| information[(i, j)] += 1.0);
    }
    treatments.len() >= 3 && Cholesky::new(&information).rank() == treatments.len()
}

impl LeftoverFactor {
    pub fn new(residuals: &TreatmentResiduals, groups: &Groups, names: &[String], prompts: &[[usize; 2]]) -> Self {
        let (count, moments) = (residuals.columns(), Moments::gather(residuals, groups));
        let varies = (0..count).map(|i| moments.all.products[(i, i)] > LEAST_VARIANCE).collect_vec();
        let link = |[i, j]: [usize; 2]| {
            // Two rare treatments that never met would otherwise seem to have next to no sampling error.
            let if_independent = moments.all.overlap[(i, j)] / moments.all.rows;
            let variance = moments.variance(&|moments| moments.products[(i, j)]).max(if_independent);
            Pairing { ends: [i, j], precision: variance.max(f64::MIN_POSITIVE).recip() }
        };
        let varying = varies.iter().positions(|&varies| varies);
        let is_named = |[i, j]: [usize; 2]| prompts.contains(&[i, j]) || prompts.contains(&[j, i]);
        let links = varying.clone().array_combinations().filter(|&pair| !is_named(pair)).map(link).collect_vec();
        let (all, linked) = (&moments.all, links.iter().flat_map(|link| link.ends).unique().collect_vec());
        let dependence_p_value = chi_square_tail(all.dependence(&links), links.len() as f64);
        let has_enough = identifies(&links, &linked, count);
        let is_independent = has_enough && dependence_p_value >= SIGNIFICANT;

        let first = if has_enough && !is_independent { all.first_fit(&links) } else { None };
        let misfit = first.as_ref().map(|first| Misfit::new(all, &links, first));
        let is_rejected = misfit.as_ref().is_some_and(Misfit::rejects);
        let tested = misfit.filter(|misfit| misfit.spare > 0 || is_rejected);
        let (fit_p_value, misfit) = tested.map(|misfit| (misfit.p_value, misfit.share)).unzip();
        let suspects = if is_rejected { suspects(all, &links) } else { vec![] };

        let fits = first.map(|first| moments.map(|moments| moments.fit(&links, &first)));
        let loads = |&i: &usize| fits.as_ref().is_some_and(|fits| fits.interval(&|fit| fit[i]).distance() > LOADS);
        let loading = linked.into_iter().filter(loads).collect_vec();
        let among =
            links.iter().copied().filter(|link| link.ends.iter().all(|end| loading.contains(end))).collect_vec();
        let coefficients = fits.filter(|_| identifies(&among, &loading, count));
        let factors = match coefficients {
            _ if is_independent => Factors::NoDependence,
            _ if is_rejected => Factors::Several,
            None => Factors::TooFewTreatments,
            Some(_) if among.len() > loading.len() => Factors::One,
            Some(_) => Factors::OneUntested,
        };

        let pair = |[i, j]: [usize; 2]| TreatmentPair {
            treatments: [i, j].map(|treatment| names[treatment].clone()),
            correlation: all.as_correlation(all.products[(i, j)], [i, j]),
            fitted: coefficients.as_ref().map(|fit| all.as_correlation(all.fitted(&fit.all, [i, j]), [i, j])),
            prompts: is_named([i, j]),
            suspect: suspects.contains(&[i, j]),
        };
        let loading = |i: usize| {
            let correlation = coefficients.as_ref()?.zip(&moments).interval(&|fit| fit.0[i] * fit.1.per_coefficient(i));
            Some(Loading { treatment: names[i].clone(), correlation })
        };
        let pairs = varying.clone().array_combinations().map(pair).collect();
        let (loadings, summary, outcomes) = (varying.filter_map(loading).collect(), String::new(), vec![]);
        let leftover =
            Leftover { factors, summary, dependence_p_value, fit_p_value, misfit, pairs, loadings, outcomes };
        Self { leftover, varies, coefficients }
    }
}
