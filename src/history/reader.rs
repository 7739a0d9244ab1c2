//! Computing features.

use std::ops::Range;

use super::feature::{Clock, Feature, Source, Statistic};

use crate::linalg::{Matrix, concatenate};
use crate::panel::Encoded;
use crate::stats::put;

/// Squares stop growing here, so that one wild value cannot decide a prediction.
const WIDEST_SQUARE: f32 = 16.0;
/// The weight of the newest row in a fading mean.
const FADE: f32 = 0.25;
const SOURCES: usize = Source::TreatmentResidual as usize + 1;

/// The series that features are computed from: a panel's inputs and treatments, and what models have made of them.
#[derive(Clone, Copy)]
pub struct History<'a> {
    pub data: &'a Encoded,
    tables: [Option<&'a Matrix>; SOURCES],
    /// Each unit's origin, as a step; empty if that is its first row.
    origins: &'a [u32],
    sees_inputs: bool,
}

impl<'a> History<'a> {
    pub fn new(data: &'a Encoded) -> Self {
        Self { data, tables: [None; SOURCES], origins: &[], sees_inputs: true }
            .with(Source::Treatment, Some(&data.treatments))
    }

    pub fn with(mut self, source: Source, table: Option<&'a Matrix>) -> Self {
        self.tables[source as usize] = table;
        self
    }

    /// The same rows with only the time and the treatments, as the numerator of a weight sees them.
    pub fn treatments_only(self) -> Self {
        Self { sees_inputs: false, ..Self::new(self.data) }
    }

    /// The inputs that are measurements over time.
    pub fn varying_inputs(&self) -> Vec<usize> {
        if self.sees_inputs { self.data.varying_inputs() } else { vec![] }
    }

    pub fn with_origins(self, origins: &'a [u32]) -> Self {
        Self { origins, ..self }
    }

    /// The columns of a source; none if it is absent.
    pub fn columns(&self, source: Source) -> Range<usize> {
        0..match source {
            Source::Input if self.sees_inputs => self.data.inputs.columns(),
            Source::LastTreatment => self.data.treatments.columns(),
            _ => self.tables[source as usize].map_or(0, Matrix::columns),
        }
    }

    /// The present value of every column of these sources.
    pub fn now(&self, sources: &[Source]) -> Vec<Feature> {
        let of = |&source: &Source| self.columns(source).map(move |column| Feature::Of(Statistic::Now, source, column));
        sources.iter().flat_map(of).collect()
    }

    pub fn reader(&self, features: &[Feature]) -> Reader<'a> {
        let mut reader = Reader {
            history: *self,
            width: features.len(),
            clocks: vec![],
            stretches: vec![],
            passed: 0..0,
            narrow: vec![],
        };
        for (place, feature) in features.iter().enumerate() {
            match feature {
                Feature::Time(clock) => reader.clocks.push((place, *clock)),
                Feature::Of(statistic, source, column) => reader.add(place, statistic, self.locate(*source, *column)),
            }
        }
        reader
    }

    /// Where a series is held.
    fn locate(&self, source: Source, column: usize) -> (Rows<'a>, usize) {
        match source {
            Source::Input => match self.data.inputs.locate(column) {
                (table, None, column) => (Rows::Own(table), column),
                (table, Some(rows), column) => (Rows::Shared(table, rows), column),
            },
            Source::LastTreatment => (Rows::LastTreatments(self.data), column),
            _ => (Rows::Own(self.tables[source as usize].expect("a feature's source is present")), column),
        }
    }

    fn time(&self, clock: Clock, row: usize) -> f32 {
        let step = self.data.steps[row];
        let since_origin = || step - self.origins.get(self.data.unit_of[row] as usize).unwrap_or(&0);
        match clock {
            Clock::Step(own) => f32::from(step as usize == own),
            Clock::LogStep => self.data.log_steps[step as usize] - 1.5,
            Clock::LinearStep => 2.0 * step as f32 / self.data.longest() as f32 - 1.0,
            Clock::LevelledStep => 3.0 * step as f32 / (step as f32 + 10.0) - 1.0,
            Clock::Origin => f32::from(since_origin() == 0),
            Clock::LogSinceOrigin => self.data.log_steps[since_origin() as usize] - 1.0,
        }
    }
}

/// How a table gives the values of a panel's row.
#[derive(Clone, Copy)]
enum Rows<'a> {
    Own(&'a Matrix),
    /// Through the table's row for each of the panel's.
    Shared(&'a Matrix, &'a [u32]),
    LastTreatments(&'a Encoded),
}

impl<'a> Rows<'a> {
    #[inline]
    fn at(self, row: usize) -> &'a [f32] {
        match self {
            Self::Own(table) => table.row(row),
            Self::Shared(table, rows) => table.row(rows[row] as usize),
            Self::LastTreatments(data) => data.last_treatments(row),
        }
    }
}

/// Neighbouring features that take one statistic of one table, and so are computed together.
#[derive(Clone)]
struct Stretch<'a> {
    statistic: Statistic,
    rows: Rows<'a>,
    /// The place of its first feature.
    first: usize,
    columns: Vec<usize>,
    /// Whether the columns are neighbours too.
    is_solid: bool,
    /// For a running statistic, each column's total over the rows that the reader has passed.
    totals: Vec<f32>,
}

impl Stretch<'_> {
    /// Sets each entry of `out` from its column's value in a row, and its own present value.
    #[inline(always)]
    fn update(&self, row: usize, out: &mut [f32], new: impl Fn(f32, f32) -> f32) {
        let values = self.rows.at(row);
        if self.is_solid {
            out.iter_mut().zip(&values[self.columns[0]..]).for_each(|(out, &x)| *out = new(x, *out));
        } else {
            out.iter_mut().zip(&self.columns).for_each(|(out, &column)| *out = new(values[column], *out));
        }
    }

    /// Adds some of a unit's rows to the totals.
    fn pass(&mut self, first_row: usize, rows: Range<usize>) {
        let mut totals = std::mem::take(&mut self.totals);
        if rows.start == first_row {
            totals.fill(0.0);
        }
        for row in rows {
            match self.statistic {
                Statistic::FadingMean => self.update(row, &mut totals, |x, mean| mean + FADE * (x - mean)),
                Statistic::Run => {
                    let (now, before) = (self.rows.at(row), self.rows.at(row.max(first_row + 1) - 1));
                    for (run, &column) in totals.iter_mut().zip(&self.columns) {
                        *run = if now[column] == before[column] { *run + 1.0 } else { 1.0 };
                    }
                }
                _ => self.update(row, &mut totals, |x, sum| sum + x),
            }
        }
        self.totals = totals;
    }

    #[inline]
    fn write(&self, row: usize, step: usize, log_steps: &[f32], out: &mut [f32]) {
        let rows = step as f32 + 1.0;
        if !self.totals.is_empty() {
            concatenate(out, &[&self.totals]);
        }
        match self.statistic {
            Statistic::Lag(lag) if lag > step => concatenate(out, &[]),
            Statistic::InFirstRow if step > 0 => concatenate(out, &[]),
            Statistic::Now | Statistic::InFirstRow => self.update(row, out, |x, _| x),
            Statistic::Lag(lag) => self.update(row - lag, out, |x, _| x),
            Statistic::Last => self.update(row - step.min(1), out, |x, _| x),
            Statistic::StandIn(ref lags) => {
                let unseen = lags.iter().filter(|&&lag| lag > step).count() as f32 / lags.len() as f32;
                self.update(row - step, out, |x, _| unseen * x);
            }
            Statistic::Square => self.update(row, out, |x, _| 0.5 * ((x * x).min(WIDEST_SQUARE) - 1.0)),
            Statistic::Mean => self.update(row, out, |x, sum| (sum + x) / rows),
            Statistic::Sum | Statistic::FadingMean => {}
            Statistic::Share => out.iter_mut().for_each(|sum| *sum = 2.0 * *sum / rows),
            Statistic::Run if step == 0 => {}
            Statistic::Run => self.update(row - 1, out, |x, run| x * log_steps[run as usize]),
        }
    }
}

/// Writes the features of any row. It is quickest if a unit's rows come in order, as running totals then carry on.
#[derive(Clone)]
pub struct Reader<'a> {
    history: History<'a>,
    width: usize,
    clocks: Vec<(usize, Clock)>,
    stretches: Vec<Stretch<'a>>,
    /// The rows in the totals, which start at a unit's first.
    passed: Range<usize>,
    narrow: Vec<f32>,
}

impl<'a> Reader<'a> {
    fn add(&mut self, place: usize, statistic: &Statistic, (rows, column): (Rows<'a>, usize)) {
        let is_same_table = |last: &Stretch| match (last.rows, rows) {
            (Rows::Own(a), Rows::Own(b)) | (Rows::Shared(a, _), Rows::Shared(b, _)) => std::ptr::eq(a, b),
            (Rows::LastTreatments(_), Rows::LastTreatments(_)) => true,
            _ => false,
        };
        let goes_on = |last: &Stretch| {
            last.first + last.columns.len() == place && last.statistic == *statistic && is_same_table(last)
        };
        if !self.stretches.last().is_some_and(goes_on) {
            self.stretches.push(Stretch {
                statistic: statistic.clone(),
                rows,
                first: place,
                columns: vec![],
                is_solid: true,
                totals: vec![],
            });
        }
        let stretch = self.stretches.last_mut().expect("there is one");
        stretch.is_solid &= stretch.columns.last().is_none_or(|last| last + 1 == column);
        stretch.columns.push(column);
        stretch.totals.extend(statistic.is_running().then_some(0.0));
    }

    /// Fills the start of `out`, with an entry for each feature.
    pub fn write(&mut self, row: usize, out: &mut [f32]) {
        let data = self.history.data;
        let step = data.steps[row] as usize;
        let carries_on = self.passed.start == row - step && self.passed.end <= row;
        let unpassed = if carries_on { self.passed.end..row } else { row - step..row };
        self.passed = row - step..row;
        self.clocks.iter().for_each(|&(place, clock)| out[place] = self.history.time(clock, row));
        for stretch in &mut self.stretches {
            if !stretch.totals.is_empty() {
                stretch.pass(row - step, unpassed.clone());
            }
            stretch.write(row, step, &data.log_steps, &mut out[stretch.first..][..stretch.columns.len()]);
        }
    }

    /// The same in double precision. Returns what is left of `out`.
    #[inline]
    pub fn write_wide<'b>(&mut self, row: usize, out: &'b mut [f64]) -> &'b mut [f64] {
        let mut narrow = std::mem::take(&mut self.narrow);
        narrow.resize(self.width, 0.0);
        self.write(row, &mut narrow);
        self.narrow = narrow;
        put(out, self.narrow.iter().copied())
    }
}
