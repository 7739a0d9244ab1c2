//! Computing features, a stretch of neighbours at a time.

use std::ops::Range;

use super::feature::Statistic;
use crate::linalg::Matrix;
use crate::panel::Encoded;

/// Squares stop growing here, so that one wild value cannot decide a prediction.
const WIDEST_SQUARE: f32 = 16.0;
/// The weight of the newest row in a fading mean.
const FADE: f32 = 0.25;
/// Fewer neighbours than this are quicker to write one by one.
const LONG: usize = 8;

/// How a table gives the values of a panel's row.
#[derive(Clone, Copy)]
pub enum SeriesTable<'a> {
    ByRow(&'a Matrix),
    /// Through the table's row for each of the panel's.
    Indexed(&'a Matrix, &'a [u32]),
    LastTreatments(&'a Encoded),
}

impl<'a> SeriesTable<'a> {
    #[inline(always)]
    fn row(self, row: usize) -> &'a [f32] {
        match self {
            Self::ByRow(table) => table.row(row),
            Self::Indexed(table, rows) => table.row(rows[row] as usize),
            Self::LastTreatments(data) => data.last_treatments(row),
        }
    }

    fn address(self) -> Option<*const Matrix> {
        match self {
            Self::ByRow(table) | Self::Indexed(table, _) => Some(table),
            Self::LastTreatments(_) => None,
        }
    }
}

/// Neighbouring features that take one statistic of one table.
#[derive(Clone)]
pub struct Stretch<'a> {
    pub statistic: Statistic,
    table: SeriesTable<'a>,
    /// The place of its first feature.
    first: usize,
    columns: Vec<usize>,
    /// Whether the columns are neighbours too.
    is_solid: bool,
    /// For a running statistic, a total over the rows that the reader has passed. Every column of the table has one, as
    /// whole rows are quicker to add than chosen columns.
    totals: Vec<f32>,
}

impl<'a> Stretch<'a> {
    pub fn new(first: usize, statistic: &Statistic, table: SeriesTable<'a>, column: usize) -> Self {
        let totals = vec![0.0; table.row(0).len()];
        Self { statistic: statistic.clone(), table, first, columns: vec![column], is_solid: true, totals }
    }

    pub fn is_continued_by(&self, place: usize, statistic: &Statistic, table: SeriesTable) -> bool {
        let is_alike = self.statistic == *statistic && self.table.address() == table.address();
        is_alike && self.first + self.columns.len() == place
    }

    pub fn push(&mut self, column: usize) {
        self.is_solid &= column == self.columns[0] + self.columns.len();
        self.columns.push(column);
    }

    /// Adds some of a unit's rows to the totals.
    #[inline(always)]
    pub fn pass(&mut self, first_row: usize, rows: Range<usize>) {
        if rows.start == first_row {
            self.totals.fill(0.0);
        }
        for row in rows {
            let totals = self.totals.iter_mut().zip(self.table.row(row));
            match self.statistic {
                Statistic::FadingMean => totals.for_each(|(mean, x)| *mean += FADE * (x - *mean)),
                Statistic::Run => {
                    let before = self.table.row(row.max(first_row + 1) - 1);
                    totals.zip(before).for_each(|((run, x), before)| *run = *run * f32::from(x == before) + 1.0);
                }
                _ => totals.for_each(|(sum, x)| *sum += x),
            }
        }
    }

    /// Sets its features in `out`, each from its column's value in a row and its total.
    #[inline(always)]
    fn set<T: From<f32>>(&self, row: usize, out: &mut [T], feature: impl Fn(f32, f32) -> f32) {
        let (values, out) = (self.table.row(row), &mut out[self.first..][..self.columns.len()]);
        let totals = &self.totals[..values.len()];
        if self.is_solid && self.columns.len() >= LONG {
            let pairs = values[self.columns[0]..].iter().zip(&totals[self.columns[0]..]);
            out.iter_mut().zip(pairs).for_each(|(out, (&x, &total))| *out = feature(x, total).into());
        } else {
            out.iter_mut().zip(&self.columns).for_each(|(out, &at)| *out = feature(values[at], totals[at]).into());
        }
    }

    #[inline(always)]
    pub fn write<T: From<f32>>(&self, row: usize, step: usize, log_steps: &[f32], out: &mut [T]) {
        let (rows, row_before) = (step as f32 + 1.0, row - step.min(1));
        match self.statistic {
            Statistic::Lag(lag) if lag > step => self.set(row, out, |_, _| 0.0),
            Statistic::InFirstRow if step > 0 => self.set(row, out, |_, _| 0.0),
            Statistic::Now | Statistic::InFirstRow => self.set(row, out, |x, _| x),
            Statistic::Lag(lag) => self.set(row - lag, out, |x, _| x),
            Statistic::Last => self.set(row_before, out, |x, _| x),
            Statistic::StandIn(ref lags) => {
                let unseen = lags.iter().filter(|&&lag| lag > step).count() as f32 / lags.len() as f32;
                self.set(row - step, out, |x, _| unseen * x);
            }
            Statistic::Square => self.set(row, out, |x, _| 0.5 * ((x * x).min(WIDEST_SQUARE) - 1.0)),
            Statistic::Mean => self.set(row, out, |x, sum| (sum + x) / rows),
            Statistic::Sum | Statistic::FadingMean => self.set(row, out, |_, total| total),
            Statistic::Share => self.set(row, out, |_, sum| 2.0 * sum / rows),
            Statistic::Run if step == 0 => self.set(row, out, |_, _| 0.0),
            Statistic::Run => self.set(row_before, out, |x, run| x * log_steps[run as usize]),
        }
    }
}

/// A feature that is a series' value some rows back, and 0 before the unit's first.
#[derive(Clone)]
pub struct SingleLag<'a> {
    pub place: usize,
    /// The series is every `stride`th of these.
    values: &'a [f32],
    stride: usize,
    lag: usize,
}

impl SingleLag<'_> {
    #[inline(always)]
    pub fn value<T: From<f32>>(&self, row: usize, step: usize) -> T {
        if self.lag <= step { self.values[(row - self.lag) * self.stride].into() } else { 0.0.into() }
    }
}

/// Breaks up the short stretches of present or lagged values, as starting one costs more than its copies do.
pub fn split_short(mut stretches: Vec<Stretch>) -> (Vec<SingleLag>, Vec<Stretch>) {
    let mut singles = Vec::new();
    stretches.retain(|stretch| {
        let (table, lag) = match (stretch.table, &stretch.statistic, stretch.columns.len()) {
            (SeriesTable::ByRow(table), Statistic::Now, ..LONG) => (table, 0),
            (SeriesTable::ByRow(table), Statistic::Lag(lag), ..LONG) => (table, *lag),
            _ => return true,
        };
        for (&column, place) in stretch.columns.iter().zip(stretch.first..) {
            singles.push(SingleLag { place, values: &table.values()[column..], stride: table.columns(), lag });
        }
        false
    });
    (singles, stretches)
}
