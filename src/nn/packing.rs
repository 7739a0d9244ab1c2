//! Sequences of unequal length, laid out step by step with no padding.

use std::ops::Range;

/// A sequence: consecutive rows of the caller's data.
#[derive(Debug, Clone, Copy)]
pub struct Span {
    pub first_row: usize,
    pub length: usize,
}

impl From<Range<usize>> for Span {
    fn from(rows: Range<usize>) -> Self {
        Self { first_row: rows.start, length: rows.len() }
    }
}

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
    ranked: Vec<(usize, Span)>,
    rank: Vec<usize>,
}

impl Packing {
    pub fn pack(&mut self, spans: &[Span]) {
        self.ranked.clear();
        self.ranked.extend(spans.iter().copied().enumerate());
        self.ranked.sort_by_key(|(_, span)| std::cmp::Reverse(span.length));
        self.rank.resize(self.ranked.len(), 0);
        for (rank, (sequence, _)) in self.ranked.iter().enumerate() {
            self.rank[*sequence] = rank;
        }
        self.slots.clear();
        self.steps.clear();
        for step in 0..self.ranked.first().map_or(0, |(_, span)| span.length) {
            let start = self.slots.len();
            let running = self.ranked.iter().take_while(|(_, span)| span.length > step);
            self.slots.extend(running.map(|&(sequence, span)| PackedStep {
                sequence,
                step,
                row: span.first_row + step,
            }));
            self.steps.push(start..self.slots.len());
        }
    }

    pub fn sequences(&self) -> usize {
        self.ranked.len()
    }

    /// Each slot with its position, a sequence at a time, which reads the caller's rows in their order.
    pub fn by_sequence(&self) -> impl Iterator<Item = (usize, PackedStep)> {
        self.ranked.iter().enumerate().flat_map(move |(rank, &(sequence, span))| {
            let steps = self.steps[..span.length].iter().enumerate();
            steps.map(move |(step, slots)| {
                (slots.start + rank, PackedStep { sequence, step, row: span.first_row + step })
            })
        })
    }

    /// The index in `slots` of a sequence's step.
    pub fn position(&self, sequence: usize, step: usize) -> usize {
        self.steps[step].start + self.rank[sequence]
    }
}
