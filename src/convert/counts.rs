//! Counting what became of each concept's rows.

use super::Dropped;
use crate::io::round_to_digits;

/// Why a wanted row made no event.
#[derive(Debug, Clone, Copy)]
pub(super) enum DropReason {
    Skipped,
    NoValue,
    OtherText,
    UnknownUnit,
    OutOfRange,
    NoTime,
    Reversed,
}

/// Values are counted in bins a thousandth wide, from 2^-14 to 2^26 on each side of zero.
const BIN_SHIFT: u32 = 13;
const LOWEST_BIN: u32 = (127 - 14) << 10;
const BINS_PER_SIGN: usize = 40 << 10;

#[derive(Debug, Clone, Default)]
pub(super) struct RowCounts {
    pub valid: u64,
    /// Valid rows that fell in some stay's windows.
    pub kept: u64,
    pub open_ended: u64,
    /// `outside` is left for the end.
    pub dropped: Dropped,
    histogram: Vec<u32>,
}

impl RowCounts {
    pub fn drop(&mut self, reason: DropReason) {
        let dropped = &mut self.dropped;
        *match reason {
            DropReason::Skipped => &mut dropped.skipped,
            DropReason::NoValue => &mut dropped.no_value,
            DropReason::OtherText => &mut dropped.other_text,
            DropReason::UnknownUnit => &mut dropped.unknown_unit,
            DropReason::OutOfRange => &mut dropped.out_of_range,
            DropReason::NoTime => &mut dropped.no_time,
            DropReason::Reversed => &mut dropped.reversed,
        } += 1;
    }

    /// Counts a valid row, and its value if it is a measurement.
    #[inline]
    pub fn accept(&mut self, measured: Option<f64>) {
        self.valid += 1;
        let Some(value) = measured else { return };
        if self.histogram.is_empty() {
            self.histogram = vec![0; 2 * BINS_PER_SIGN];
        }
        let nearest = ((value.abs() as f32).to_bits() + (1 << (BIN_SHIFT - 1))) >> BIN_SHIFT;
        let size = (nearest.saturating_sub(LOWEST_BIN) as usize).min(BINS_PER_SIGN - 1);
        let bin = &mut self.histogram[if value < 0.0 { BINS_PER_SIGN - size } else { BINS_PER_SIGN + size }];
        *bin = bin.saturating_add(1);
    }

    /// The median of the valid measurements, to three digits.
    pub fn median(&self) -> Option<f64> {
        let value_at = |rank: u64| {
            let mut seen = 0;
            let bin = self.histogram.iter().position(|&count| {
                seen += u64::from(count);
                seen > rank
            })?;
            let size = f64::from(f32::from_bits((bin.abs_diff(BINS_PER_SIGN) as u32 + LOWEST_BIN) << BIN_SHIFT));
            Some(size * (bin as f64 - BINS_PER_SIGN as f64).clamp(-1.0, 1.0))
        };
        Some(round_to_digits((value_at(self.valid.checked_sub(1)? / 2)? + value_at(self.valid / 2)?) / 2.0, 3))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_median_has_three_right_digits() {
        let cases: [(&[f64], f64); 4] =
            [(&[36.9, 35.0, 41.0], 36.9), (&[-3.0, -2.0, 0.0, -7.5], -2.5), (&[0.0, 0.0, 9.0], 0.0), (&[999.0], 999.0)];
        for (values, median) in cases {
            let mut counts = RowCounts::default();
            values.iter().for_each(|&value| counts.accept(Some(value)));
            assert_eq!(counts.median(), Some(median));
        }
        assert_eq!(RowCounts::default().median(), None);
    }
}
