//! A series as columns of the timeline: standardised, with its missing values filled from its own past.

use std::sync::OnceLock;

use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::series::{PanelSeries, SeriesRole};
use super::settings::Method;
use super::timeline::{PaddedColumn, UnitTimeline};
use crate::linalg::dot;
use crate::stats::{mean, quantile, quantile_of_sorted};

/// The quantiles at which a curve may bend.
const KNOTS: [f64; 5] = [0.08, 0.28, 0.5, 0.72, 0.92];
const FINE_KNOTS: [f64; 6] = [0.02, 0.17, 0.39, 0.61, 0.83, 0.98];
/// Rarer categories of a series that changes are merged, since each costs a column at every delay.
const MOST_CATEGORIES: usize = 8;
/// A series needs this many measurements to be screened.
const LEAST_MEASURED: usize = 20;
/// Longer waits between measurements count as this long.
const LONGEST_WAIT: usize = 64;

/// Why a series could not be screened.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "code", rename_all = "snake_case")]
#[non_exhaustive]
pub enum SkipReason {
    /// It has fewer than 20 measurements.
    TooFewMeasurements,
    /// It never varies.
    Constant,
}

pub(super) struct SeriesColumns {
    /// The value, or one column per category but one. Empty if the series cannot be screened.
    pub line: Vec<PaddedColumn>,
    /// Bends, uncorrelated with the line.
    pub curve: Vec<PaddedColumn>,
    fine_curve: OnceLock<Vec<PaddedColumn>>,
    /// The mean of the unit's measurements so far, shrunk to 0, if the series is a single line that changes.
    pub level: Option<PaddedColumn>,
    /// Whether the row has a measurement, standardised, unless all have.
    pub measured: Option<PaddedColumn>,
    /// 1 where there is a measurement.
    pub known: PaddedColumn,
    /// The series as an effect: standardised, or 0 and 1. Of categories, it is whether the row has the commonest.
    pub response: PaddedColumn,
    pub is_binary: bool,
    /// Whether some categories cannot be told apart.
    pub is_merged: bool,
    /// The number of measurements.
    pub count: usize,
}

impl SeriesColumns {
    pub fn new(series: &PanelSeries, timeline: &UnitTimeline, method: Method) -> Self {
        let recorded = series.variable.values();
        let cells = timeline.cells().map(|(position, row)| (position, recorded[row]));
        let (positions, mut values): (Vec<_>, Vec<_>) = cells.filter(|(_, value)| !value.is_nan()).unzip();
        let known = placed(timeline, &positions, std::iter::repeat(1.0));
        let (count, is_static) = (values.len(), series.role == SeriesRole::Static);
        let is_binary =
            !series.variable.levels.is_empty() || values.iter().unique_by(|v| (*v + 0.0).to_bits()).nth(2).is_none();
        let (mut basis, mut is_merged) = (Basis::default(), false);
        let response = if count < LEAST_MEASURED {
            timeline.zeros()
        } else if is_binary {
            let categories = commonest_first(&values);
            let kept = if is_static { categories.len() } else { MOST_CATEGORIES };
            is_merged = categories.len() > kept + 1;
            let is = |category: f64| values.iter().map(move |&value| f64::from(value == category));
            categories.iter().take(kept).for_each(|&category| basis.add(is(category).collect()));
            placed(timeline, &positions, is(categories[0]))
        } else {
            if method == Method::Regression {
                pull_in_outliers(&mut values);
            }
            basis.add(values);
            placed(timeline, &positions, basis.columns.iter().flatten().copied())
        };
        let lines = basis.columns.len();
        if method == Method::Regression && !is_binary && lines == 1 {
            basis.add_bends(&KNOTS);
        }
        let mut line = basis.columns.into_iter().map(|values| placed(timeline, &positions, values)).collect_vec();
        let mut measured = None;
        if lines > 0 && count < timeline.rows() {
            line.iter_mut().for_each(|column| fill_from_past(column, &known, timeline));
            let share = count as f32 / timeline.rows() as f32;
            let flag = |position: usize| (known.values()[position] - share) / (share * (1.0 - share)).sqrt();
            measured = Some(timeline.column(timeline.cells().map(|(position, _)| (position, flag(position)))));
        }
        let curve = line.split_off(lines);
        let has_level = method == Method::Regression && lines == 1 && !is_static;
        let level = has_level.then(|| running_mean(&line[0], &known, timeline));
        Self { line, curve, fine_curve: OnceLock::new(), level, measured, known, response, is_binary, is_merged, count }
    }

    /// Further bends, between those of `curve`. Few series need them, so they are made on first use.
    pub fn fine_curve(&self, timeline: &UnitTimeline) -> &[PaddedColumn] {
        self.fine_curve.get_or_init(|| {
            let positions = self.known.values().iter().positions(|&known| known > 0.0).collect_vec();
            let measured = |column: &PaddedColumn| positions.iter().map(|&at| f64::from(column.values()[at])).collect();
            let mut basis = Basis { columns: self.line.iter().chain(&self.curve).map(measured).collect() };
            basis.add_bends(&FINE_KNOTS);
            let columns = basis.columns.into_iter().skip(self.line.len() + self.curve.len());
            let columns = columns.map(|values| placed(timeline, &positions, values));
            columns.update(|column| fill_from_past(column, &self.known, timeline)).collect()
        })
    }

    /// Whether the series was measured often enough, and varies.
    pub fn is_usable(&self) -> bool {
        !self.line.is_empty()
    }

    pub fn skip_reason(&self) -> Option<SkipReason> {
        let reason = if self.count < LEAST_MEASURED { SkipReason::TooFewMeasurements } else { SkipReason::Constant };
        (!self.is_usable()).then_some(reason)
    }
}

fn commonest_first(values: &[f64]) -> Vec<f64> {
    let runs = values.iter().copied().sorted_by(f64::total_cmp).dedup_with_count();
    runs.sorted_by_key(|&(count, _)| std::cmp::Reverse(count)).map(|(_, category)| category).collect()
}

fn placed(timeline: &UnitTimeline, positions: &[usize], values: impl IntoIterator<Item = f64>) -> PaddedColumn {
    timeline.column(positions.iter().zip(values).map(|(&position, value)| (position, value as f32)))
}

/// Keeps a few wild values, such as typing errors, from deciding a fit.
fn pull_in_outliers(values: &mut [f64]) {
    let tail = (2.0 / values.len() as f64).max(0.005);
    let (low, high) = (quantile(values, tail), quantile(values, 1.0 - tail));
    let slack = (high - low) / 2.0;
    if slack > 0.0 {
        values.iter_mut().for_each(|value| *value = value.clamp(low - slack, high + slack));
    }
}

/// Uncorrelated columns of mean 0 and variance 1.
#[derive(Default)]
struct Basis {
    columns: Vec<Vec<f64>>,
}

impl Basis {
    /// Adds what is new in `values`, if anything.
    fn add(&mut self, mut values: Vec<f64>) {
        let size = values.iter().fold(f64::MIN_POSITIVE, |size, value| value.abs().max(size));
        let (count, first) = (values.len() as f64, values[0] / size);
        // Scaled and shifted first, so that squares cannot overflow and a constant becomes exactly 0.
        values.iter_mut().for_each(|value| *value = *value / size - first);
        let centre = mean(&values);
        values.iter_mut().for_each(|value| *value -= centre);
        let whole = dot(&values, &values);
        for column in &self.columns {
            let slope = dot(&values, column) / count;
            values.iter_mut().zip(column).for_each(|(value, earlier)| *value -= slope * earlier);
        }
        let left = dot(&values, &values);
        if left > 1e-6 * whole {
            let scale = (count / left).sqrt();
            self.columns.push(values.into_iter().map(|value| value * scale).collect());
        }
    }

    fn add_bends(&mut self, knots: &[f64]) {
        let sorted = self.columns[0].iter().copied().sorted_unstable_by(f64::total_cmp).collect_vec();
        for knot in knots.iter().map(|&level| quantile_of_sorted(&sorted, level)) {
            self.add(self.columns[0].iter().map(|value| (value - knot).max(0.0)).collect());
        }
    }
}

fn running_mean(column: &PaddedColumn, known: &PaddedColumn, timeline: &UnitTimeline) -> PaddedColumn {
    let mut means = timeline.zeros();
    for span in &timeline.spans {
        let (mut sum, mut count) = (0.0, 2.0);
        for position in span.positions.clone() {
            sum += known.values()[position] * column.values()[position];
            count += known.values()[position];
            means.values_mut()[position] = sum / count;
        }
    }
    means
}

/// Carries each measurement forward within its unit, fading to the mean as fast as best predicts the next one.
fn fill_from_past(column: &mut PaddedColumn, known: &PaddedColumn, timeline: &UnitTimeline) {
    let (values, known) = (column.values_mut(), known.values());
    let mut by_wait = [(0.0, 0.0); LONGEST_WAIT + 1];
    for span in &timeline.spans {
        for (last, next) in span.positions.clone().filter(|&position| known[position] > 0.0).tuple_windows() {
            let (squares, products) = &mut by_wait[(next - last).min(LONGEST_WAIT)];
            *squares += f64::from(values[last] * values[last]);
            *products += f64::from(values[last] * values[next]);
        }
    }
    let error = |kept: f64| -> f64 {
        let shares = std::iter::successors(Some(1.0), |share| Some(share * kept));
        shares.zip(by_wait).map(|(share, (squares, products))| share * (share * squares - 2.0 * products)).sum()
    };
    // A tie keeps the value: a series that is never measured twice in a unit shows no sign of fading.
    let choices = (0..=200).rev().map(|step| f64::from(step) / 200.0);
    let kept = choices.min_by(|&a, &b| error(a).total_cmp(&error(b))).unwrap_or(1.0) as f32;
    for span in &timeline.spans {
        for position in span.positions.clone().skip(1).filter(|&position| known[position] == 0.0) {
            // Subnormal numbers would slow every product with this column.
            values[position] = if values[position - 1].abs() > 1e-6 { kept * values[position - 1] } else { 0.0 };
        }
    }
}
