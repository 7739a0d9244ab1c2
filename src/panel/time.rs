//! The time column: numbers, durations, dates or timestamps.

use std::sync::LazyLock;

use arrow::array::{Array, ArrayRef, AsArray, StringArray};
use arrow::compute::cast;
use arrow::compute::kernels::cast_utils::string_to_datetime;
use arrow::datatypes::{DataType, Int64Type, IntervalMonthDayNanoType, IntervalUnit};
use chrono::{NaiveDate, NaiveDateTime, NaiveTime, Utc};
use itertools::Itertools;
use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::io::{BadCell, cell_text, is_text, labels, numbers, ticks_per_second};

const HOUR: f64 = 3_600.0;
const DAY: f64 = 24.0 * HOUR;
const MONTH: f64 = 30.44 * DAY;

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

    pub(super) fn with_size(self, size: f64) -> Self {
        if self.seconds().is_some() { Self::Seconds(size) } else { Self::Number(size) }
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

/// Each row's time, and one of the unit that they are in.
pub(super) fn read_times(array: &ArrayRef) -> Result<(Vec<f64>, Step), BadCell> {
    let (times, unit) = read_times_or_missing(array).or_else(|bad| read_months(array).ok_or(bad))?;
    match times.iter().position(|time| time.is_nan()) {
        Some(row) => Err(BadCell { row, problem: "the time is missing; fill it in or remove the row".into() }),
        None => Ok((times, unit)),
    }
}

/// `2024-01` can number a panel's steps, though it is too vague to time an event.
fn read_months(array: &ArrayRef) -> Option<(Vec<f64>, Step)> {
    let first_day = |month: &str| iso_timestamp(&format!("{month}-01")).filter(|_| month.len() == "2024-01".len());
    let times = labels(array).ok()?.iter().map(|cell| cell.map_or(Some(f64::NAN), first_day)).collect::<Option<_>>()?;
    Some((times, Step::Seconds(1.0)))
}

/// Like [`read_times`], with NaN where a time is missing.
pub(crate) fn read_times_or_missing(array: &ArrayRef) -> Result<(Vec<f64>, Step), BadCell> {
    Ok(match (numbers(array), array.data_type()) {
        (Ok(times), _) => (times, Step::Number(1.0)),
        (Err(bad), text) if is_text(text) => (parse_text(&labels(array)?, bad)?, Step::Seconds(1.0)),
        (Err(bad), _) => (temporal_seconds(array).ok_or(bad)?, Step::Seconds(1.0)),
    })
}

fn temporal_seconds(array: &ArrayRef) -> Option<Vec<f64>> {
    let rate: i64 = match array.data_type() {
        DataType::Date32 => return temporal_seconds(&cast(array, &DataType::Date64).ok()?),
        DataType::Date64 => 1_000,
        DataType::Timestamp(unit, _) | DataType::Duration(unit) | DataType::Time32(unit) | DataType::Time64(unit) => {
            ticks_per_second(*unit)
        }
        DataType::Interval(_) => {
            let spans = cast(array, &DataType::Interval(IntervalUnit::MonthDayNano)).ok()?;
            let spans = spans.as_primitive::<IntervalMonthDayNanoType>().iter();
            let parts = spans.map(|span| span.map(|span| (span.months, span.days, span.nanoseconds)));
            let seconds =
                |(months, days, nanos)| f64::from(months) * MONTH + f64::from(days) * DAY + nanos as f64 / 1e9;
            return Some(parts.map(|parts: Option<(i32, i32, i64)>| parts.map_or(f64::NAN, seconds)).collect());
        }
        _ => return None,
    };
    let ticks = cast(array, &DataType::Int64).ok()?;
    let seconds = |ticks: i64| (ticks / rate) as f64 + (ticks % rate) as f64 / rate as f64;
    Some(ticks.as_primitive::<Int64Type>().iter().map(|ticks| ticks.map_or(f64::NAN, seconds)).collect())
}

/// The ways in which a time may be written. All of a column is written in one.
const SPELLINGS: [fn(&str) -> Option<f64>; 4] = [
    |cell| iso_timestamp(cell).or_else(|| calendar_time(cell, &["%Y/%m/%d"])),
    parse_duration,
    |cell| calendar_time(cell, &["%d/%m/%y", "%d/%m/%Y"]),
    |cell| calendar_time(cell, &["%m/%d/%y", "%m/%d/%Y"]),
];

/// `not_a_number` is why the column is not of plain numbers.
fn parse_text(text: &StringArray, not_a_number: BadCell) -> Result<Vec<f64>, BadCell> {
    let parse_all = |parse: &fn(&str) -> Option<f64>| -> Result<Vec<f64>, usize> {
        text.iter().enumerate().map(|(row, cell)| cell.map_or(Some(f64::NAN), parse).ok_or(row)).collect()
    };
    let (mut readings, failed_at): (Vec<_>, Vec<_>) = SPELLINGS.iter().map(parse_all).partition_result();
    let cell = |row| cell_text(&(std::sync::Arc::new(text.clone()) as ArrayRef), row);
    let Some(times) = readings.pop() else {
        let row = failed_at.into_iter().fold(not_a_number.row, usize::max);
        let forms = "as numbers, as `2024-01-31 18:00:00` or as durations like `6h`";
        return Err(BadCell { row, problem: format!("`{}` is not a time; write all times {forms}", cell(row)) });
    };
    let differs = |other: &Vec<f64>| (0..text.len()).find(|&row| text.is_valid(row) && other[row] != times[row]);
    match readings.iter().find_map(differs) {
        Some(row) => {
            let problem = format!("`{}` may have the day or the month first; write dates as `2024-01-31`", cell(row));
            Err(BadCell { row, problem })
        }
        None => Ok(times),
    }
}

fn iso_timestamp(cell: &str) -> Option<f64> {
    Some(string_to_datetime(&Utc, cell).ok()?.timestamp_micros() as f64 / 1e6)
}

/// A date in one of `formats`, with `/`, `.` or `-`, and perhaps a time of day.
fn calendar_time(cell: &str, formats: &[&str]) -> Option<f64> {
    let (date, time) = cell.split_once([' ', 'T']).unwrap_or((cell, "0:00"));
    // chrono would take any number of digits for `%Y`, and so read 01/02/24 as the year 1.
    let year_comes_first = date.bytes().take_while(u8::is_ascii_digit).count() == 4;
    let date = date.replace(['.', '-'], "/");
    let mut formats = formats.iter().filter(|format| format.starts_with("%Y") == year_comes_first);
    let date = formats.find_map(|format| NaiveDate::parse_from_str(&date, format).ok())?;
    let clocks = ["%H:%M", "%H:%M:%S%.f", "%I:%M %p", "%I:%M:%S %p"];
    let time = clocks.iter().find_map(|format| NaiveTime::parse_from_str(time, format).ok())?;
    Some(NaiveDateTime::new(date, time).and_utc().timestamp_micros() as f64 / 1e6)
}

/// Seconds, from `1 days 06:00:00` (pandas, databases), `30:00` (hours and minutes), `PT6H` (ISO 8601) or `1d 6h`.
pub(crate) fn parse_duration(cell: &str) -> Option<f64> {
    static CLOCK: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^(?:(-?[0-9]+) days?,? ?)?(?:([+-])?([0-9]+):([0-9]{2})(?::([0-9.]+))?)?$").expect("it is valid")
    });
    let Some(parts) = CLOCK.captures(cell).filter(|_| !cell.is_empty()) else {
        let (sign, length) = cell.strip_prefix('-').map_or((1.0, cell), |length| (-1.0, length));
        // With no months in it, an ISO duration differs from the short form only by its `P` and `T`.
        let iso = length.strip_prefix('P').filter(|rest| !rest.split('T').next().unwrap_or("").contains('M'));
        let length = iso.map_or(length.to_owned(), |rest| rest.replace('T', "").to_lowercase());
        return humantime::parse_duration(&length).ok().map(|length| sign * length.as_secs_f64());
    };
    let number = |index| parts.get(index).map_or(Some(0.0), |part| part.as_str().parse::<f64>().ok());
    let sign = if parts.get(2).is_some_and(|sign| sign.as_str() == "-") { -1.0 } else { 1.0 };
    Some(number(1)? * DAY + sign * (number(3)? * HOUR + number(4)? * 60.0 + number(5)?))
}
