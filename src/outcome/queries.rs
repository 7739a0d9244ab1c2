//! The questions put to an outcome model: from this row, under these treatments.

use std::ops::Range;

use itertools::Itertools;

use super::frame::Frame;
use crate::error::Result;
use crate::linalg::Matrix;
use crate::nn::{SHARD, Shard, fill_shards};

/// Origins with planned treatments. Each planned step is a line, and a model answers line by line.
/// Queries of one unit should be neighbours, so that its history is read once.
#[derive(Debug, Clone)]
pub struct Queries {
    treatments: usize,
    origins: Vec<usize>,
    first_lines: Vec<usize>,
    planned: Vec<f32>,
}

impl Queries {
    pub fn new(treatments: usize) -> Self {
        Self { treatments, origins: Vec::new(), first_lines: vec![0], planned: Vec::new() }
    }

    /// Every row of these units, under the treatments that it went on to get.
    pub fn as_observed(frame: &Frame, units: &[u32]) -> Self {
        let treatments = &frame.data.treatments;
        let mut queries = Self::new(treatments.columns());
        for origin in frame.data.rows_of(units) {
            let steps = frame.remaining(origin).min(frame.targets.horizon);
            queries.push(origin, (origin..origin + steps).flat_map(|row| treatments.row(row).iter().copied()));
        }
        queries
    }

    /// Adds a query from a row, with each step's treatments one after another.
    pub fn push(&mut self, origin: usize, planned: impl Iterator<Item = f32>) {
        self.origins.push(origin);
        self.planned.extend(planned);
        self.first_lines.push(self.planned.len() / self.treatments);
    }

    pub fn count(&self) -> usize {
        self.origins.len()
    }

    pub fn line_count(&self) -> usize {
        self.first_lines[self.count()]
    }

    #[inline]
    pub fn origin(&self, query: usize) -> usize {
        self.origins[query]
    }

    #[inline]
    pub fn lines(&self, query: usize) -> Range<usize> {
        self.first_lines[query]..self.first_lines[query + 1]
    }

    /// The treatments of some lines, one after another.
    #[inline]
    pub fn planned(&self, lines: Range<usize>) -> &[f32] {
        &self.planned[lines.start * self.treatments..lines.end * self.treatments]
    }

    /// Each line's origin and the rows ahead of it.
    pub fn each_line(&self) -> impl Iterator<Item = (usize, usize)> + '_ {
        (0..self.count())
            .flat_map(move |query| (0..self.lines(query).len()).map(move |ahead| (self.origins[query], ahead)))
    }

    /// For each step, the lines for which a target was observed.
    pub fn observations(&self, frame: &Frame, target: usize) -> Vec<Vec<ObservedLine>> {
        let mut by_step = vec![Vec::new(); frame.targets.horizon];
        for (line, (origin, ahead)) in self.each_line().enumerate() {
            let value = frame.observed(origin, ahead, target);
            by_step[ahead].extend((!value.is_nan()).then_some(ObservedLine { line, origin, value }));
        }
        by_step
    }

    /// A model's outputs, two per target for each line, computed in parallel for the queries of a few units at a time.
    pub fn by_line<S: Default>(
        &self,
        frame: &Frame,
        fill: impl Fn(&mut S, &mut Shard<f64>) + Sync,
    ) -> Result<Matrix<f64>> {
        const MOST_QUERIES: usize = 2048;
        let unit = |query: usize| frame.data.unit_of[self.origins[query]];
        let unit_starts = (0..self.count()).filter(|&query| query == 0 || unit(query) != unit(query - 1));
        let runs = unit_starts.step_by(SHARD).chain([self.count()]).tuple_windows();
        let firsts = runs.flat_map(|(start, end)| (start..end).step_by(MOST_QUERIES));
        fill_shards(&self.first_lines, firsts, 2 * frame.targets.count(), frame.progress, fill)
    }
}

/// A line of the queries, with what followed in fact.
#[derive(Clone, Copy)]
pub struct ObservedLine {
    pub line: usize,
    pub origin: usize,
    pub value: f64,
}
