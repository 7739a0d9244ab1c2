//! Evaluating a bound expression. Every value is a number: 1 or 0 for a rule, an index for a category, and NaN for
//! what is not known.

/// One unit's records, by column and step.
pub trait Chart {
    /// The value in that very row; NaN if there is none.
    fn recorded(&self, column: usize, step: usize) -> f64;

    /// The last value up to that row.
    fn last_known(&self, column: usize, step: usize) -> f64 {
        (0..=step).rev().map(|step| self.recorded(column, step)).find(|value| !value.is_nan()).unwrap_or(f64::NAN)
    }

    /// A treatment in the step before the first row.
    fn before_first_row(&self, _column: usize) -> f64 {
        0.0
    }
}

/// A reading of one of a chart's columns.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct BoundReading {
    pub column: usize,
    pub lag: usize,
    pub measured: bool,
    pub is_treatment: bool,
}

/// An expression whose names are resolved.
pub struct Bound(Box<Evaluate>);

type Evaluate = dyn Fn(&dyn Chart, usize) -> f64 + Send + Sync;

impl BoundReading {
    pub fn at(self, chart: &dyn Chart, step: usize) -> f64 {
        match step.checked_sub(self.lag) {
            Some(step) if self.measured => f64::from(!chart.recorded(self.column, step).is_nan()),
            Some(step) => chart.last_known(self.column, step),
            None if self.is_treatment && !self.measured && step + 1 == self.lag => chart.before_first_row(self.column),
            None if self.is_treatment || self.measured => 0.0,
            None => f64::NAN,
        }
    }

    /// The known values over a unit's rows so far.
    pub fn so_far(self, chart: &dyn Chart, step: usize) -> impl Iterator<Item = f64> {
        (self.lag..=step).map(move |step| self.at(chart, step)).filter(|value| !value.is_nan())
    }
}

impl Bound {
    pub(super) fn new(value: impl Fn(&dyn Chart, usize) -> f64 + Send + Sync + 'static) -> Self {
        Self(Box::new(value))
    }

    pub(super) fn map(self, function: impl Fn(f64) -> f64 + Send + Sync + 'static) -> Self {
        Self::new(move |chart, step| function(self.value(chart, step)))
    }

    /// `decisive` if any of the rules is that; otherwise unknown if any of them is, or else the opposite.
    pub(super) fn settled(rules: Vec<Self>, decisive: f64) -> Self {
        Self::new(move |chart, step| {
            let doubt =
                |so_far: f64, value: f64| (value != decisive).then_some(if value.is_nan() { value } else { so_far });
            rules.iter().map(|rule| rule.value(chart, step)).try_fold(1.0 - decisive, doubt).unwrap_or(decisive)
        })
    }

    /// The value before the treatment of a step. Logic has three values, as in SQL: a comparison with something that
    /// was never measured is unknown, and so is its negation.
    pub fn value(&self, chart: &dyn Chart, step: usize) -> f64 {
        (self.0)(chart, step)
    }
}
