//! The time column: numbers, durations, dates or timestamps.

use arrow::array::ArrayRef;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::io::{BadCell, DAY, HOUR, MONTH, Times, labels, parse_timestamp, times};

/// The distance between a unit's rows.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    /// In the time column's own numbers.
    Number(f64),
    /// In seconds, for durations, dates and timestamps.
    Seconds(f64),
}

impl Step {
    /// The length in the time column's numbers, or in seconds.
    pub fn size(self) -> f64 {
        let (Self::Number(size) | Self::Seconds(size)) = self;
        size
    }

    pub(super) fn seconds(self) -> Option<f64> {
        matches!(self, Self::Seconds(_)).then_some(self.size())
    }

    /// Whether `distance` is one step, but for rounding, a change of the clocks, or the lengths of months.
    pub(super) fn spans(self, distance: f64) -> bool {
        let calendar_slack = match self {
            Self::Seconds(size) if size != 28.0 * DAY && is_whole_months(size) => 3.0 * DAY + HOUR,
            Self::Seconds(size) if size >= DAY - HOUR => HOUR,
            _ => 0.0,
        };
        (distance - self.size()).abs() <= f64::max(calendar_slack, 0.015 * self.size().min(30.0 * DAY))
    }
}

fn is_whole_months(seconds: f64) -> bool {
    seconds > MONTH / 2.0 && (seconds - (seconds / MONTH).round() * MONTH).abs() <= 2.5 * DAY
}

impl std::fmt::Display for Step {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        match *self {
            Self::Number(size) => write!(formatter, "{}", size as f32),
            Self::Seconds(size) => formatter.write_str(&describe_seconds(size)),
        }
    }
}

/// A length of time in the largest unit that it is a whole number of: "6 h", "2 d", "90 min".
pub fn describe_seconds(seconds: f64) -> String {
    let units = [(DAY, "d"), (HOUR, "h"), (60.0, "min")];
    let (size, unit) = units.into_iter().find(|(size, _)| seconds % size == 0.0).unwrap_or((1.0, "s"));
    format!("{} {unit}", (seconds / size) as f32)
}

/// Each row's time, of which none is missing.
pub(super) fn read_times(array: &ArrayRef) -> Result<Times, BadCell> {
    let times = times(array).or_else(|bad| read_months(array).ok_or(bad))?;
    let missing = |row| BadCell { row, problem: "the time is missing; fill it in or remove the row".into() };
    times.values.iter().position(|time| time.is_nan()).map_or(Ok(times), |row| Err(missing(row)))
}

/// `2024-01` can number a panel's steps, though it is too vague to time an event.
fn read_months(array: &ArrayRef) -> Option<Times> {
    let first_day = |month: &str| parse_timestamp(&format!("{month}-01")).filter(|_| month.len() == "2024-01".len());
    let values: Option<_> = labels(array).ok()?.iter().map(|cell| cell.map_or(Some(f64::NAN), first_day)).collect();
    Some(Times { values: values?, are_seconds: true })
}
