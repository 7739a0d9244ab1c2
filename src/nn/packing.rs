//! Sequences of unequal length, laid out step by step with no padding.

use std::ops::Range;

/// One step of one sequence.
#[derive(Debug, Clone, Copy)]
pub struct PackedStep {
    /// The sequence's place in the list that was packed.
    pub sequence: usize,
    pub step: usize,
    /// The row of the caller's data.
    pub row: usize,
}

/// Sequences are ranked longest first, so those still running at a step are the first of the step before.
#[derive(Debug, Default)]
pub struct Packing {
    pub slots: Vec<PackedStep>,
    /// The slots of each step.
    pub steps: Vec<Range<usize>>,
    ranked: Vec<(usize, Range<usize>)>,
    rank: Vec<usize>,
}

impl Packing {
    /// Each sequence is a span of the caller's rows.
    pub fn pack(&mut self, spans: &[Range<usize>]) {
        self.ranked.clear();
        self.ranked.extend(spans.iter().cloned().enumerate());
        self.ranked.sort_by_key(|(_, span)| std::cmp::Reverse(span.len()));
        self.rank.resize(self.ranked.len(), 0);
        for (rank, (sequence, _)) in self.ranked.iter().enumerate() {
            self.rank[*sequence] = rank;
        }
        self.slots.clear();
        self.steps.clear();
        for step in 0..self.ranked.first().map_or(0, |(_, span)| span.len()) {
            let start = self.slots.len();
            let running = self.ranked.iter().take_while(|(_, span)| span.len() > step);
            let slot = |&(sequence, Range { start, .. })| PackedStep { sequence, step, row: start + step };
            self.slots.extend(running.map(slot));
            self.steps.push(start..self.slots.len());
        }
    }

    pub fn sequences(&self) -> usize {
        self.ranked.len()
    }

    /// Each slot with its position, a sequence at a time, which reads the caller's rows in their order.
    pub fn by_sequence(&self) -> impl Iterator<Item = (usize, PackedStep)> {
        self.ranked.iter().enumerate().flat_map(move |(rank, &(sequence, ref span))| {
            let steps = span.clone().zip(&self.steps).enumerate();
            steps.map(move |(step, (row, slots))| (slots.start + rank, PackedStep { sequence, step, row }))
        })
    }

    /// The index in `slots` of a sequence's step.
    pub fn position(&self, sequence: usize, step: usize) -> usize {
        self.steps[step].start + self.rank[sequence]
    }
}
