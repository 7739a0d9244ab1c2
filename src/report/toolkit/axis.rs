//! An axis as the caller describes it, and its scale once the data are known.

use std::ops::Range;

use itertools::Itertools;
use plotters::coord::ranged1d::{KeyPointHint, NoDefaultFormatting, Ranged, ValueFormatter};

use super::format;
use crate::panel::describe_seconds;

/// An axis. Its range covers the data unless it is fixed.
#[derive(Debug, Clone, Default)]
pub struct Axis {
    pub(super) label: String,
    pub(super) rules: Vec<f64>,
    fixed: Option<(f64, f64)>,
    included: Vec<f64>,
    categories: Vec<String>,
    is_log: bool,
    is_percent: bool,
    is_whole: bool,
}

impl Axis {
    /// The label should name the unit: `pressure (mmHg)`.
    pub fn new(label: impl Into<String>) -> Self {
        Self { label: label.into(), ..Self::default() }
    }

    /// An axis of whole steps, labelled as in `steps of 6 h ahead` if their length is known.
    pub fn steps(seconds: Option<f64>, since: &str) -> Self {
        let length = seconds.map_or(String::new(), |seconds| format!(" of {}", describe_seconds(seconds)));
        Self::new(format!("steps{length} {since}")).whole()
    }

    /// An axis with a name at each of 0, 1, 2 and so on.
    pub fn categories(names: impl IntoIterator<Item = String>) -> Self {
        let categories = names.into_iter().map(|name| format::shorten(&name, 16)).collect_vec();
        Self { fixed: Some((-0.5, categories.len() as f64 - 0.5)), categories, ..Self::default() }
    }

    /// Fixes the range. What lies outside is drawn at the edge.
    pub fn range(self, low: f64, high: f64) -> Self {
        Self { fixed: Some((low, high)), ..self }
    }

    /// Widens the range to hold a value, such as zero.
    pub fn including(mut self, value: f64) -> Self {
        self.included.push(value);
        self
    }

    /// Draws a dashed reference line at a value, such as no effect.
    pub fn rule(mut self, value: f64) -> Self {
        self.rules.push(value);
        self.including(value)
    }

    /// A logarithmic scale, for ratios.
    pub fn log(self) -> Self {
        Self { is_log: true, ..self }
    }

    /// Shows shares from 0 to 1 as percentages.
    pub fn percent(self) -> Self {
        Self { is_percent: true, ..self }
    }

    /// Ticks at whole numbers only, for steps and counts.
    pub fn whole(self) -> Self {
        Self { is_whole: true, ..self }
    }

    /// The scale for these values, with at most about `ticks` ticks.
    pub(super) fn scale(&self, values: impl Iterator<Item = f64>, ticks: usize) -> AxisScale {
        let place = |value: f64| if self.is_log { value.ln() } else { value };
        let values = match self.fixed {
            Some((low, high)) => vec![low, high],
            None => values.chain(self.included.iter().copied()).collect(),
        };
        let places = values.into_iter().map(place).filter(|place| place.is_finite());
        let (low, high) = places.minmax().into_option().unwrap_or((0.0, 1.0));
        let margin = if high - low > 1e-9 * high.abs() { 0.03 * (high - low) } else { (0.1 * high.abs()).max(0.5) };
        let (low, high) = (low - margin, high + margin);
        let ticks = match self.categories.len() {
            0 if self.is_log => log_ticks(low.exp(), high.exp(), ticks),
            0 => even_ticks(low, high, ticks),
            count => (0..count).map(|index| index as f64).collect(),
        };
        let ticks = ticks.into_iter().filter(|tick| !self.is_whole || (tick - tick.round()).abs() < 1e-9).collect();
        AxisScale { axis: self.clone(), low, high, ticks }
    }
}

/// Multiples of 1, 2 or 5 times a power of ten.
fn even_ticks(low: f64, high: f64, most: usize) -> Vec<f64> {
    let least_gap = (high - low) / (most as f64 + 0.35);
    let power = 10f64.powf(least_gap.log10().floor());
    let gap = power * [1.0, 2.0, 5.0].into_iter().find(|factor| factor * power >= least_gap).unwrap_or(10.0);
    ((low / gap).ceil() as i64..=(high / gap).floor() as i64).take(most + 1).map(|index| index as f64 * gap).collect()
}

fn log_ticks(low: f64, high: f64, most: usize) -> Vec<f64> {
    if high < 6.0 * low {
        return even_ticks(low, high, most);
    }
    let within = |factors: &[f64]| -> Vec<f64> {
        let powers = low.log10().floor().max(-300.0) as i32..=high.log10().ceil().min(300.0) as i32;
        let ticks = powers.cartesian_product(factors).map(|(power, factor)| factor * 10f64.powi(power));
        ticks.filter(|tick| (low..=high).contains(tick)).collect()
    };
    let fine = [within(&[1.0, 2.0, 5.0]), within(&[1.0, 3.0])].into_iter().find(|ticks| ticks.len() <= most + 1);
    let decades = within(&[1.0]);
    fine.unwrap_or_else(|| decades.iter().copied().step_by(decades.len().div_ceil(most).max(1)).collect())
}

/// Maps values to places along an axis.
pub(super) struct AxisScale {
    axis: Axis,
    low: f64,
    high: f64,
    pub ticks: Vec<f64>,
}

impl AxisScale {
    /// From 0 at the low end to 1 at the high end.
    pub fn fraction(&self, value: f64) -> f64 {
        let place = if self.axis.is_log { value.max(0.0).ln() } else { value };
        ((place - self.low) / (self.high - self.low)).clamp(0.0, 1.0)
    }

    pub fn tick_label(&self, tick: f64) -> String {
        if let Some(name) = self.axis.categories.get(tick as usize) {
            return name.clone();
        }
        let (factor, sign) = if self.axis.is_percent { (100.0, "%") } else { (1.0, "") };
        let is_exact = |tick: f64, decimals: usize| {
            let scaled = tick * factor * 10f64.powi(decimals as i32);
            (scaled - scaled.round()).abs() <= 1e-9 * scaled.abs()
        };
        let peers = if self.axis.is_log { &[tick] } else { self.ticks.as_slice() };
        match (0..=5).find(|&decimals| peers.iter().all(|&peer| is_exact(peer, decimals))) {
            Some(decimals) if tick.abs() < 1e7 => format::fixed(tick * factor, decimals) + sign,
            _ => format::number(tick * factor) + sign,
        }
    }
}

impl Ranged for AxisScale {
    type FormatOption = NoDefaultFormatting;
    type ValueType = f64;

    fn map(&self, value: &f64, (start, end): (i32, i32)) -> i32 {
        start + (self.fraction(*value) * f64::from(end - start)).round() as i32
    }

    fn key_points<Hint: KeyPointHint>(&self, hint: Hint) -> Vec<f64> {
        if hint.weight().allow_light_points() { Vec::new() } else { self.ticks.clone() }
    }

    fn range(&self) -> Range<f64> {
        if self.axis.is_log { self.low.exp()..self.high.exp() } else { self.low..self.high }
    }
}

impl ValueFormatter<f64> for AxisScale {
    fn format_ext(&self, value: &f64) -> String {
        self.tick_label(*value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(axis: Axis, values: &[f64]) -> Vec<String> {
        let scale = axis.scale(values.iter().copied(), 6);
        scale.ticks.iter().map(|&tick| scale.tick_label(tick)).collect()
    }

    #[test]
    fn ticks_are_round() {
        assert_eq!(labels(Axis::new(""), &[-0.1, 0.3]), ["-0.1", "0.0", "0.1", "0.2", "0.3"]);
        assert_eq!(labels(Axis::new("").percent(), &[0.0, 0.04]), ["0%", "1%", "2%", "3%", "4%"]);
        assert_eq!(labels(Axis::new("").log(), &[0.2, 5.0]), ["0.2", "0.5", "1", "2", "5"]);
        assert_eq!(labels(Axis::new("").whole(), &[1.0, 2.0]), ["1", "2"]);
    }

    #[test]
    fn one_value_or_none_still_gives_a_scale() {
        assert_eq!(labels(Axis::new("").whole(), &[3.0, f64::NAN, f64::INFINITY]), ["3"]);
        assert!(!labels(Axis::new("").log(), &[0.0]).is_empty());
    }
}
