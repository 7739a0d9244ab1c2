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

impl Dropped {
    pub(super) fn count(&mut self, reason: DropReason) {
        *match reason {
            DropReason::Skipped => &mut self.skipped,
            DropReason::NoValue => &mut self.no_value,
            DropReason::OtherText => &mut self.other_text,
            DropReason::UnknownUnit => &mut self.unknown_unit,
            DropReason::OutOfRange => &mut self.out_of_range,
            DropReason::NoTime => &mut self.no_time,
            DropReason::Reversed => &mut self.reversed,
        } += 1;
    }
}

const BIN_SHIFT: u32 = 13;
const LOWEST_BIN: u32 = (127 - 14) << 10;
const BINS_PER_SIGN: usize = 40 << 10;

/// Values counted in bins a thousandth wide, from 2^-14 to 2^26 on each side of zero.
#[derive(Debug, Clone, Default)]
pub(super) struct Histogram(Vec<u32>);

impl Histogram {
    #[inline]
    pub fn add(&mut self, value: f64) {
        self.0.resize(2 * BINS_PER_SIGN, 0);
        let nearest = ((value.abs() as f32).to_bits() + (1 << (BIN_SHIFT - 1))) >> BIN_SHIFT;
        let size = (nearest.saturating_sub(LOWEST_BIN) as usize).min(BINS_PER_SIGN - 1);
        let bin = &mut self.0[if value < 0.0 { BINS_PER_SIGN - size } else { BINS_PER_SIGN + size }];
        *bin = bin.saturating_add(1);
    }

    /// To three digits.
    pub fn median(&self) -> Option<f64> {
        let total: u64 = self.0.iter().copied().map(u64::from).sum();
        let value_at = |rank: u64| {
            let mut seen = 0;
            let bin = self.0.iter().position(|&count| {
                seen += u64::from(count);
                seen > rank
            })?;
            let size = f64::from(f32::from_bits((bin.abs_diff(BINS_PER_SIGN) as u32 + LOWEST_BIN) << BIN_SHIFT));
            Some(size * (bin as f64 - BINS_PER_SIGN as f64).clamp(-1.0, 1.0))
        };
        Some(round_to_digits((value_at(total.checked_sub(1)? / 2)? + value_at(total / 2)?) / 2.0, 3))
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
            let mut counts = Histogram::default();
            values.iter().for_each(|&value| counts.add(value));
            assert_eq!(counts.median(), Some(median));
        }
        assert_eq!(Histogram::default().median(), None);
    }
}
