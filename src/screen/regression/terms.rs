//! The terms that a regression can have.

/// A series, some steps back.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Lagged {
    pub series: usize,
    pub delay: usize,
}

/// Columns that enter and leave a regression together.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Term {
    Line(Lagged),
    Curve(Lagged),
    FineCurve(Lagged),
    /// Whether it was measured: that a test was ordered can matter as much as its result.
    Measured(Lagged),
    Product(Lagged, Lagged),
    /// A series' mean in the unit so far. Patients differ in their levels, and without this term any old value would
    /// seem a cause for telling of them. It makes no edge itself.
    Level(usize),
    /// What a series' own regression left unexplained in this step.
    Residual(usize),
}

impl Term {
    pub fn sources(self) -> impl Iterator<Item = Lagged> + Clone {
        let (first, second) = match self {
            Self::Line(only) | Self::Curve(only) | Self::FineCurve(only) | Self::Measured(only) => (only, None),
            Self::Product(first, second) => (first, Some(second)),
            Self::Level(series) => (Lagged { series, delay: 1 }, None),
            Self::Residual(series) => (Lagged { series, delay: 0 }, None),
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
