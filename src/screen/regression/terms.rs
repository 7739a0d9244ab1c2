//! The terms that a regression can have.

use std::borrow::Cow;

use super::Study;
use crate::linalg::simd::LANES;
use crate::screen::sample::Sample;
use crate::screen::timeline::Column;

/// A series, some steps back.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Source {
    pub series: usize,
    pub delay: usize,
}

/// Columns that enter and leave a regression together.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Term {
    Line(Source),
    Curve(Source),
    FineCurve(Source),
    /// Whether it was measured: that a test was ordered can matter as much as its result.
    Measured(Source),
    Product(Source, Source),
    /// A series' mean in the unit so far. Patients differ in their levels, and without this term any old value would
    /// seem a cause for telling of them. It makes no edge itself.
    Level(usize),
    /// What a series' own regression left unexplained in this step.
    Surprise(usize),
}

impl Term {
    pub fn sources(self) -> impl Iterator<Item = Source> + Clone {
        let (first, second) = match self {
            Self::Line(source) | Self::Curve(source) | Self::FineCurve(source) | Self::Measured(source) => {
                (source, None)
            }
            Self::Product(first, second) => (first, Some(second)),
            Self::Level(series) => (Source { series, delay: 1 }, None),
            Self::Surprise(series) => (Source { series, delay: 0 }, None),
        };
        std::iter::once(first).chain(second)
    }

    /// The series of the first source.
    pub fn series(self) -> usize {
        self.sources().next().expect("every term has a source").series
    }

    pub fn involves(self, series: usize) -> bool {
        self.sources().any(|source| source.series == series)
    }
}

impl Study<'_> {
    /// A term's columns, if they are stored; a product's are not.
    pub(super) fn stored(&self, term: Term) -> impl Iterator<Item = &[f32]> {
        let Sample { features, timeline, .. } = self.sample;
        let (columns, delay): (&[Column], usize) = match term {
            Term::Line(Source { series, delay }) => (&features[series].line, delay),
            Term::Curve(Source { series, delay }) => (&features[series].curve, delay),
            Term::Measured(Source { series, delay }) => (features[series].measured.as_slice(), delay),
            Term::FineCurve(Source { series, delay }) => (features[series].fine_curve(timeline), delay),
            Term::Level(series) => (features[series].level.as_slice(), 1),
            Term::Surprise(series) => (self.surprises.of(series), 0),
            Term::Product(..) => (&[], 0),
        };
        columns.iter().map(move |column| column.delayed(delay))
    }

    /// The first column of a source's line.
    pub(super) fn value(&self, source: Source) -> &[f32] {
        self.sample.features[source.series].line[0].delayed(source.delay)
    }

    pub(super) fn columns(&self, term: Term, extent: usize) -> Vec<Cow<'_, [f32]>> {
        match term {
            Term::Product(a, b) => vec![times(&self.value(a)[..extent + LANES], self.value(b)).into()],
            _ => self.stored(term).map(Cow::Borrowed).collect(),
        }
    }

    /// 1 where a source was measured, and is not from before the unit's first row.
    pub(super) fn known(&self, source: Source) -> &[f32] {
        self.sample.features[source.series].known.delayed(source.delay)
    }
}

/// The product at each position, as far as the shorter goes.
pub fn times(a: &[f32], b: &[f32]) -> Vec<f32> {
    a.iter().zip(b).map(|(a, b)| a * b).collect()
}
