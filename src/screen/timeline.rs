//! The sampled units laid end to end, with a gap after each, so that a delay is a shift and no window spans two units.

use std::ops::Range;

use itertools::Itertools;
use rand::RngExt;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::settings::{DEFAULT_ROWS, Method, ScreenSettings};
use crate::linalg::Buffer;
use crate::linalg::simd::{LANES, padded};
use crate::panel::Units;
use crate::seed;

/// The parts that folds and resamples are made of.
pub(super) const BLOCKS: usize = 20;
const DEFAULT_CELLS: usize = 50 * DEFAULT_ROWS;
/// Where a few long units exceed the rows allowed, this many share them.
const LEAST_UNITS: usize = 32;

/// A unit's place.
pub(super) struct UnitSpan {
    pub positions: Range<usize>,
    first_row: usize,
    patient: u32,
}

pub(super) struct UnitTimeline {
    /// In random order by patient, so that any beginning of the timeline is a random sample too.
    pub spans: Vec<UnitSpan>,
    /// The number of positions, a multiple of [`LANES`].
    pub length: usize,
    /// The longest delay that can be seen.
    pub max_delay: usize,
    /// The rows that there were to sample from.
    pub rows_offered: usize,
    margin: usize,
}

/// A number for each position, with zeros before the first and after the last.
#[derive(Clone)]
pub(super) struct PaddedColumn {
    values: Buffer,
    margin: usize,
}

impl PaddedColumn {
    /// At each position, the value of `delay` positions earlier.
    #[inline]
    pub fn delayed(&self, delay: usize) -> &[f32] {
        &self.values[self.margin - delay..]
    }

    #[inline]
    pub fn values(&self) -> &[f32] {
        self.delayed(0)
    }

    pub fn values_mut(&mut self) -> &mut [f32] {
        &mut self.values[self.margin..]
    }
}

impl UnitTimeline {
    pub fn new(all: &Units, units: &[u32], settings: &ScreenSettings, series: usize, seed: u64) -> Self {
        let rows_offered: usize = units.iter().map(|&unit| all.rows(unit as usize).len()).sum();
        let most_rows = settings.max_rows.unwrap_or(match settings.method {
            Method::Regression => DEFAULT_ROWS.min(DEFAULT_CELLS / series.max(1)),
            Method::Attention => rows_offered,
        });
        let is_sampled = rows_offered > most_rows;
        let most_steps = if is_sampled { most_rows / units.len().min(LEAST_UNITS) } else { usize::MAX };
        let steps = |unit: u32| all.rows(unit as usize).len().min(most_steps);
        let longest = units.iter().map(|&unit| steps(unit)).max().unwrap_or(1);
        let max_delay = match settings.method {
            Method::Regression => settings.max_delay.min(longest - 1).min((rows_offered / 10).max(1)),
            Method::Attention => settings.attention.receptive_field(),
        };

        let order = seed::derive(seed, "screen sample");
        let rank = |unit: &&u32| {
            xxh3_64_with_seed(&all.patient_keys[all.patient[**unit as usize] as usize].to_le_bytes(), order)
        };
        let (mut spans, mut end, mut rows) = (Vec::new(), 0, 0);
        for &unit in units.iter().sorted_by_cached_key(rank) {
            // Gaps cost as much as rows, and can outnumber them where most units are short.
            if is_sampled && (rows >= most_rows || end >= 3 * most_rows) {
                break;
            }
            let (first_row, patient) = (all.starts[unit as usize], all.patient[unit as usize]);
            spans.push(UnitSpan { positions: end..end + steps(unit), first_row, patient });
            rows += steps(unit);
            end += steps(unit) + max_delay;
        }
        Self { spans, length: padded(end), max_delay, rows_offered, margin: 2 * padded(max_delay + 1) }
    }

    pub fn rows(&self) -> usize {
        self.spans.iter().map(|span| span.positions.len()).sum()
    }

    /// Each position that holds a row, with that row of the panel.
    pub fn cells(&self) -> impl Iterator<Item = (usize, usize)> {
        self.spans.iter().flat_map(|span| span.positions.clone().zip(span.first_row..))
    }

    pub fn zeros(&self) -> PaddedColumn {
        PaddedColumn { values: Buffer::zeros(self.margin + self.length + LANES), margin: self.margin }
    }

    /// A column with these values at these positions, and 0 elsewhere.
    pub fn column(&self, cells: impl Iterator<Item = (usize, f32)>) -> PaddedColumn {
        let mut column = self.zeros();
        let slots = column.values_mut();
        cells.for_each(|(position, value)| slots[position] = value);
        column
    }

    /// A column whose value follows from the step within the unit and the unit's length. It is 0 in the gaps.
    pub fn by_step(&self, value: impl Fn(usize, usize) -> f32 + Copy) -> PaddedColumn {
        self.column(self.spans.iter().flat_map(|UnitSpan { positions, .. }| {
            positions.clone().enumerate().map(move |(step, position)| (position, value(step, positions.len())))
        }))
    }

    /// The first `extent` positions in [`BLOCKS`] runs: of whole patients if there are enough, or else of steps.
    pub fn blocks(&self, extent: usize) -> Vec<Range<usize>> {
        let patients = self.spans.iter().dedup_by(|a, b| a.patient == b.patient);
        let starts = patients.map(|first| first.positions.start).take_while(|&start| start < extent).collect_vec();
        let cut = |block: usize| match block {
            BLOCKS => extent,
            _ if starts.len() >= BLOCKS => starts[block * starts.len() / BLOCKS],
            _ => block * extent / BLOCKS,
        };
        (0..BLOCKS).map(|block| cut(block)..cut(block + 1)).collect()
    }
}

/// How often each block is drawn in a bootstrap resample.
pub(super) fn resample(seed: u64, index: usize) -> [f64; BLOCKS] {
    let mut rng = seed::stream(seed::derive(seed, "screen resample"), index as u64);
    let mut counts = [0.0; BLOCKS];
    (0..BLOCKS).for_each(|_| counts[rng.random_range(0..BLOCKS)] += 1.0);
    counts
}
