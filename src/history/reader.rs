//! The series that features are computed from, and the reader that writes them row by row.

use std::ops::Range;

use super::feature::{Clock, Feature, Source, Statistic};
use super::stretch::{SeriesTable, SingleLag, Stretch, split_short};
use crate::linalg::Matrix;
use crate::panel::Encoded;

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
        let (mut clocks, mut stretches) = (vec![], Vec::<Stretch>::new());
        for (place, feature) in features.iter().enumerate() {
            match feature {
                Feature::Time(clock) => clocks.push((place, *clock)),
                Feature::Of(statistic, source, column) => {
                    let (table, column) = self.locate(*source, *column);
                    match stretches.last_mut().filter(|last| last.is_continued_by(place, statistic, table)) {
                        Some(last) => last.push(column),
                        None => stretches.push(Stretch::new(place, statistic, table, column)),
                    }
                }
            }
        }
        let (singles, stretches) = split_short(stretches);
        Reader { history: *self, width: features.len(), clocks, singles, stretches, passed: 0..0 }
    }

    /// The table that holds a series, and its column there.
    fn locate(&self, source: Source, column: usize) -> (SeriesTable<'a>, usize) {
        match source {
            Source::Input => match self.data.inputs.locate(column) {
                (table, None, column) => (SeriesTable::ByRow(table), column),
                (table, Some(rows), column) => (SeriesTable::Indexed(table, rows), column),
            },
            Source::LastTreatment => (SeriesTable::LastTreatments(self.data), column),
            _ => (SeriesTable::ByRow(self.tables[source as usize].expect("a feature's source is present")), column),
        }
    }

    #[inline(always)]
    fn time(&self, clock: Clock, row: usize) -> f32 {
        let step = self.data.steps[row];
        let since_origin = || step - self.origins.get(self.data.unit_of[row] as usize).unwrap_or(&0);
        match clock {
            Clock::Step(flagged) => f32::from(step as usize == flagged),
            Clock::LogStep => self.data.log_steps[step as usize] - 1.5,
            Clock::LinearStep => 2.0 * step as f32 / self.data.longest() as f32 - 1.0,
            Clock::LevelledStep => 3.0 * step as f32 / (step as f32 + 10.0) - 1.0,
            Clock::Origin => f32::from(since_origin() == 0),
            Clock::LogSinceOrigin => self.data.log_steps[since_origin() as usize] - 1.0,
        }
    }
}

/// Writes the features of any row. It is quickest if a unit's rows come in order, as running totals then carry on.
#[derive(Clone)]
pub struct Reader<'a> {
    history: History<'a>,
    width: usize,
    clocks: Vec<(usize, Clock)>,
    singles: Vec<SingleLag<'a>>,
    stretches: Vec<Stretch<'a>>,
    /// The rows in the totals, which start at a unit's first.
    passed: Range<usize>,
}

impl Reader<'_> {
    /// Fills the start of `out`, with an entry for each feature.
    pub fn write<T: From<f32>>(&mut self, row: usize, out: &mut [T]) {
        let data = self.history.data;
        let step = data.steps[row] as usize;
        let carries_on = self.passed.start == row - step && self.passed.end <= row;
        let unpassed = if carries_on { self.passed.end..row } else { row - step..row };
        self.passed = row - step..row;
        self.clocks.iter().for_each(|&(place, clock)| out[place] = self.history.time(clock, row).into());
        self.singles.iter().for_each(|single| out[single.place] = single.value(row, step));
        for stretch in &mut self.stretches {
            if stretch.statistic.is_running() {
                stretch.pass(row - step, unpassed.clone());
            }
            stretch.write(row, step, &data.log_steps, out);
        }
    }

    /// The same in double precision. Returns what is left of `out`.
    #[inline]
    pub fn write_wide<'b>(&mut self, row: usize, out: &'b mut [f64]) -> &'b mut [f64] {
        self.write(row, out);
        &mut out[self.width..]
    }
}
