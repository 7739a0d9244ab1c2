//! What the regressions on the past leave unexplained, and a factor that many series have in common.

use itertools::Itertools;

use super::equation::Equation;
use crate::error::Result;
use crate::linalg::{Matrix, symmetric_eigen};
use crate::screen::products::{gram, scan};
use crate::screen::sample::ScreenSample;
use crate::screen::series::SeriesRole;
use crate::screen::timeline::PaddedColumn;
use crate::stats::chi_square_tail;

/// A factor must carry the variance of this many series. Fewer could as well be causes of each other.
const LEAST_EIGENVALUE: f64 = 5.0;
/// A series shares the factor if it correlates with it this much.
const LEAST_LOADING: f64 = 0.5;

/// Each series' standardised residuals.
#[derive(Default)]
pub struct ResidualSeries {
    pub columns: Vec<Option<PaddedColumn>>,
    /// Over the rows where both series are explained; 0 for a series that is not.
    correlations: Matrix<f64>,
    /// The pairs that arise at the same moment of a row and are correlated.
    pub pairs: Vec<(usize, usize)>,
    /// The p-value up to which they count as correlated, by Benjamini and Hochberg's rule.
    pub level: f64,
}

impl ResidualSeries {
    /// Over the first `extent` positions, with pairs tested at a false discovery rate of `alpha`.
    pub fn new(
        ScreenSample { timeline, settings, .. }: &ScreenSample,
        equations: &[Option<Equation>],
        extent: usize,
        are_peers: impl Fn(usize, usize) -> bool,
    ) -> Self {
        let masks = equations.iter().map(|equation| {
            let weights = equation.iter().flat_map(|equation| &equation.fit.weights[..extent]);
            timeline.column(weights.map(|&weight| f32::from(weight > 0.0)).enumerate())
        });
        let (masks, nothing, all) = (masks.collect_vec(), timeline.zeros(), &vec![1.0; extent]);
        let counts = gram(&masks.iter().map(PaddedColumn::values).collect_vec(), all, 0..extent);
        let columns = equations.iter().enumerate().map(|(index, equation)| {
            let residuals = &equation.as_ref()?.fit.residuals[..extent];
            let spread = (scan(residuals, &[residuals])[0] / counts[(index, index)]).sqrt() as f32;
            (spread > 0.0).then(|| timeline.column(residuals.iter().map(|residual| residual / spread).enumerate()))
        });
        let columns = columns.collect_vec();
        let views = columns.iter().map(|column| column.as_ref().unwrap_or(&nothing).values()).collect_vec();
        let products = gram(&views, all, 0..extent);
        let correlations = Matrix::from_fn(views.len(), views.len(), |i, j| products[(i, j)] / counts[(i, j)].max(1.0));

        let pairs = (0..columns.len()).array_combinations().filter(|&[a, b]| are_peers(a, b));
        let tests = pairs
            .filter(|&[a, b]| counts[(a, b)] > 0.0)
            .map(|[a, b]| (chi_square_tail(counts[(a, b)] * correlations[(a, b)].powi(2), 1.0), (a, b)));
        let tests = tests.sorted_by(|a, b| a.0.total_cmp(&b.0)).collect_vec();
        let level_at = |rank: usize| settings.alpha * rank.max(1) as f64 / tests.len().max(1) as f64;
        let count = (1..=tests.len()).rfind(|&rank| tests[rank - 1].0 <= level_at(rank)).unwrap_or(0);
        let pairs = tests[..count].iter().map(|&(_, pair)| pair).collect();
        Self { columns, correlations, pairs, level: level_at(count) }
    }
}

/// A hidden cause of many covariates, as far as their mean shows it.
pub struct SharedFactor {
    pub members: Vec<usize>,
    pub values: PaddedColumn,
}

impl SharedFactor {
    /// The first principal component of the continuous covariates' residuals, if it is large.
    pub fn find(sample: &ScreenSample, residuals: &ResidualSeries) -> Result<Option<Self>> {
        let is_open = |&index: &usize| sample.role(index) == SeriesRole::Covariate && !sample.features[index].is_binary;
        let open = sample.effects().into_iter().filter(is_open).collect_vec();
        let among = Matrix::from_fn(open.len(), open.len(), |i, j| residuals.correlations[(open[i], open[j])]);
        let (eigenvalues, vectors) = symmetric_eigen(&among)?;
        let Some(largest) = eigenvalues.first() else { return Ok(None) };
        let loadings = open.into_iter().zip(vectors.row(0).iter().map(|entry| entry * largest.sqrt()));
        let loadings = loadings.filter(|(_, loading)| loading.abs() >= LEAST_LOADING).collect_vec();
        let carried: f64 = loadings.iter().map(|(_, loading)| loading * loading).sum();
        if carried < LEAST_EIGENVALUE {
            return Ok(None);
        }
        let values = sample.timeline.column(sample.timeline.cells().map(|(position, _)| {
            // Least squares on the members that are measured, shrunk as if one more had shown 0.
            let (mut sum, mut squares) = (0.0, 1.0);
            for &(member, loading) in &loadings {
                let weight = loading as f32 * sample.features[member].known.values()[position];
                sum += weight * sample.features[member].line[0].values()[position];
                squares += weight * weight;
            }
            (position, sum / squares)
        }));
        Ok(Some(Self { members: loadings.into_iter().map(|(member, _)| member).collect(), values }))
    }
}
