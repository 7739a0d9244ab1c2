//! What all the regressions share: their controls, and the columns of every term.

use std::borrow::Cow;

use super::shared::{ResidualSeries, SharedFactor};
use super::terms::{Lagged, Term};
use crate::linalg::simd::{LANES, padded};
use crate::screen::products::times;
use crate::screen::sample::ScreenSample;
use crate::screen::timeline::{BLOCKS, PaddedColumn, UnitTimeline};

/// With this many units, what they have in common at each step is held fixed.
pub const MANY_UNITS: usize = 10;
/// Covariates are explained on as many positions as this, over the square of the number of series, allows.
const COVARIATE_WORK: usize = 32_000_000;
const LEAST_COVARIATE_POSITIONS: usize = 6_000;

pub struct System<'a> {
    pub sample: &'a ScreenSample<'a>,
    pub rows: usize,
    /// The series to explain.
    pub effects: Vec<usize>,
    /// In every regression, the intercept first.
    pub controls: Vec<PaddedColumn>,
    /// The positions that covariates are explained on. Treatments and outcomes get all.
    pub covariate_extent: usize,
    pub factor: Option<SharedFactor>,
    pub residuals: ResidualSeries,
}

impl<'a> System<'a> {
    pub fn new(sample: &'a ScreenSample) -> Self {
        let timeline = &sample.timeline;
        let allowed = match sample.settings.max_rows {
            Some(_) => usize::MAX,
            None => padded((COVARIATE_WORK / sample.series.len().max(1).pow(2)).max(LEAST_COVARIATE_POSITIONS)),
        };
        let (rows, effects, covariate_extent) = (timeline.rows(), sample.effects(), timeline.length.min(allowed));
        let (controls, residuals) = (controls(timeline), ResidualSeries::default());
        Self { sample, rows, effects, controls, covariate_extent, factor: None, residuals }
    }

    pub fn is_sharing(&self, series: usize) -> bool {
        self.factor.as_ref().is_some_and(|factor| factor.members.contains(&series))
    }

    /// Whether two series arise at the same moment of a row, so that either may act on the other at delay 0.
    pub fn are_peers(&self, a: usize, b: usize) -> bool {
        let sample = self.sample;
        a != b
            && sample.is_cause(a)
            && sample.is_cause(b)
            && sample.series[a].moment == sample.series[b].moment
            && !(self.is_sharing(a) && self.is_sharing(b))
    }

    /// A term's columns, if they are stored; a product's are not.
    pub fn stored(&self, term: Term) -> impl Iterator<Item = &[f32]> {
        let ScreenSample { features, timeline, .. } = self.sample;
        let (columns, delay): (&[PaddedColumn], usize) = match term {
            Term::Line(Lagged { series, delay }) => (&features[series].line, delay),
            Term::Curve(Lagged { series, delay }) => (&features[series].curve, delay),
            Term::Measured(Lagged { series, delay }) => (features[series].measured.as_slice(), delay),
            Term::FineCurve(Lagged { series, delay }) => (features[series].fine_curve(timeline), delay),
            Term::Level(series) => (features[series].level.as_slice(), 1),
            Term::Residual(series) => (self.residuals.columns[series].as_slice(), 0),
            Term::Product(..) => (&[], 0),
        };
        columns.iter().map(move |column| column.delayed(delay))
    }

    /// The first column of a source's line.
    pub fn value(&self, source: Lagged) -> &[f32] {
        self.sample.features[source.series].line[0].delayed(source.delay)
    }

    pub fn columns(&self, term: Term, extent: usize) -> Vec<Cow<'_, [f32]>> {
        match term {
            Term::Product(a, b) => vec![times(&self.value(a)[..extent + LANES], self.value(b)).into()],
            _ => self.stored(term).map(Cow::Borrowed).collect(),
        }
    }

    /// 1 where a source was measured, and is not from before the unit's first row.
    pub fn known(&self, source: Lagged) -> &[f32] {
        self.sample.features[source.series].known.delayed(source.delay)
    }
}

/// Series that only drift alike, or whose levels differ alike between a few units, are not causes of each other.
fn controls(timeline: &UnitTimeline) -> Vec<PaddedColumn> {
    let units = timeline.spans.len();
    let longest = timeline.spans.iter().map(|span| span.positions.len()).max().unwrap_or(1) as f32;
    let mut controls =
        vec![timeline.by_step(|_, _| 1.0), timeline.by_step(|step, _| 4.0 * step as f32 / longest - 2.0)];
    if units >= MANY_UNITS {
        controls.push(timeline.by_step(|step, _| (step as f32).ln_1p() - longest.ln() / 2.0));
        controls.extend((0..2).map(|first| timeline.by_step(|step, _| f32::from(step == first))));
    }
    if units < BLOCKS && timeline.rows() >= 20 * units {
        let units = timeline.spans.iter().skip(1).map(|span| span.positions.clone());
        controls.extend(units.map(|positions| timeline.column(positions.map(|position| (position, 1.0)))));
    }
    controls
}
