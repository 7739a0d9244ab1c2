//! The questions put to an outcome model: from this row, under these treatments.

use std::ops::Range;

use super::frame::Frame;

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

    /// Runs of queries that are worth a thread's while, each with its share of an answer of `width` numbers per line.
    pub fn shards<'a>(&self, frame: &Frame, answer: &'a mut [f32], width: usize) -> Vec<(Range<usize>, &'a mut [f32])> {
        const MOST_QUERIES: usize = 2048;
        let (mut shards, mut rest, mut start, mut units) = (Vec::new(), answer, 0, 0);
        for end in 1..=self.count() {
            let unit = |query: usize| self.origins.get(query).map(|&origin| frame.data.unit_of[origin]);
            units += usize::from(unit(end) != unit(end - 1));
            if end == self.count() || units == crate::nn::SHARD || end - start == MOST_QUERIES {
                let (own, later) = rest.split_at_mut((self.first_lines[end] - self.first_lines[start]) * width);
                shards.push((start..end, own));
                (rest, start, units) = (later, end, 0);
            }
        }
        shards
    }
}
