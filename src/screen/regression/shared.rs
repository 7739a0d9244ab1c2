//! What the regressions on the past leave unexplained, and a factor that many series have in common.

use itertools::Itertools;

use super::products::{gram, scan};
use super::{Explanation, Study};
use crate::error::Result;
use crate::linalg::{Matrix, symmetric_eigen};
use crate::screen::series::SeriesRole;
use crate::screen::timeline::Column;
use crate::stats::chi_square_tail;

/// A factor must carry the variance of this many series. Fewer could as well be causes of each other.
const LEAST_EIGENVALUE: f64 = 5.0;
/// A series shares the factor if it correlates with it this much.
const LEAST_LOADING: f64 = 0.5;

/// Each series' standardised residuals.
#[derive(Default)]
pub struct Surprises {
    columns: Vec<Option<Column>>,
    /// Over the rows where both series are explained; 0 for a series that is not.
    correlations: Matrix<f64>,
    /// The pairs that arise at the same moment of a row and are correlated.
    pub pairs: Vec<(usize, usize)>,
    /// The p-value up to which they count as correlated, by Benjamini and Hochberg's rule.
    pub level: f64,
}

impl Surprises {
    pub(super) fn new(study: &Study, explanations: &[Option<Explanation>]) -> Self {
        let (extent, nothing) = (study.covariate_extent, study.sample.timeline.zeros());
        let masks = explanations.iter().map(|explanation| {
            let weights = explanation.iter().flat_map(|explanation| &explanation.fit.weights[..extent]);
            let mut mask = nothing.clone();
            mask.values_mut().iter_mut().zip(weights).for_each(|(slot, &weight)| *slot = f32::from(weight > 0.0));
            mask
        });
        let (masks, all) = (masks.collect_vec(), study.controls[0].values());
        let counts = gram(&masks.iter().map(Column::values).collect_vec(), all, 0..extent);
        let columns = explanations.iter().enumerate().map(|(index, explanation)| {
            let residuals = &explanation.as_ref()?.fit.residuals[..extent];
            let spread = (scan(residuals, &[residuals])[0] / counts[(index, index)]).sqrt() as f32;
            let mut column = nothing.clone();
            column.values_mut().iter_mut().zip(residuals).for_each(|(slot, residual)| *slot = residual / spread);
            (spread > 0.0).then_some(column)
        });
        let columns = columns.collect_vec();
        let views = columns.iter().map(|column| column.as_ref().unwrap_or(&nothing).values()).collect_vec();
        let products = gram(&views, all, 0..extent);
        let correlations = Matrix::from_fn(views.len(), views.len(), |i, j| products[(i, j)] / counts[(i, j)].max(1.0));

        let pairs = (0..columns.len()).array_combinations().filter(|&[a, b]| study.are_peers(a, b));
        let tests = pairs
            .filter(|&[a, b]| counts[(a, b)] > 0.0)
            .map(|[a, b]| (chi_square_tail(counts[(a, b)] * correlations[(a, b)].powi(2), 1.0), (a, b)));
        let tests = tests.sorted_by(|a, b| a.0.total_cmp(&b.0)).collect_vec();
        let level_at = |rank: usize| study.settings.alpha * rank.max(1) as f64 / tests.len().max(1) as f64;
        let count = (1..=tests.len()).rfind(|&rank| tests[rank - 1].0 <= level_at(rank)).unwrap_or(0);
        Self {
            pairs: tests[..count].iter().map(|test| test.1).collect(),
            level: level_at(count),
            columns,
            correlations,
        }
    }

    pub fn of(&self, series: usize) -> &[Column] {
        self.columns[series].as_slice()
    }
}

/// A hidden cause of many covariates, as far as their mean shows it.
pub struct Factor {
    pub members: Vec<usize>,
    pub values: Column,
}

impl Factor {
    /// The first principal component of the continuous covariates' surprises, if it is large.
    pub(super) fn find(study: &Study) -> Result<Option<Self>> {
        let is_open = |&index: &usize| {
            study.sample.role(index) == SeriesRole::Covariate && !study.sample.features[index].is_binary
        };
        let open = study.effects.iter().copied().filter(is_open).collect_vec();
        let among = Matrix::from_fn(open.len(), open.len(), |i, j| study.surprises.correlations[(open[i], open[j])]);
        let (eigenvalues, vectors) = symmetric_eigen(&among)?;
        let Some(largest) = eigenvalues.first() else { return Ok(None) };
        let loadings = open.into_iter().zip(vectors.row(0).iter().map(|entry| entry * largest.sqrt()));
        let loadings = loadings.filter(|(_, loading)| loading.abs() >= LEAST_LOADING).collect_vec();
        let carried: f64 = loadings.iter().map(|(_, loading)| loading * loading).sum();
        if carried < LEAST_EIGENVALUE {
            return Ok(None);
        }
        let mut values = study.sample.timeline.zeros();
        for (position, _) in study.sample.timeline.cells() {
            // Least squares on the members that are measured, shrunk as if one more had shown 0.
            let (mut sum, mut squares) = (0.0, 1.0);
            for &(member, loading) in &loadings {
                let weight = loading as f32 * study.sample.features[member].known.values()[position];
                sum += weight * study.sample.features[member].line[0].values()[position];
                squares += weight * weight;
            }
            values.values_mut()[position] = sum / squares;
        }
        Ok(Some(Self { members: loadings.into_iter().map(|(member, _)| member).collect(), values }))
    }
}

impl Study<'_> {
    /// Whether two series arise at the same moment of a row, so that either may act on the other at delay 0.
    pub(super) fn are_peers(&self, a: usize, b: usize) -> bool {
        let sample = self.sample;
        a != b
            && sample.is_cause(a)
            && sample.is_cause(b)
            && sample.series[a].moment == sample.series[b].moment
            && !(self.is_sharing(a) && self.is_sharing(b))
    }
}
