//! Times as people and programs write them: numbers, durations, dates and timestamps.

use std::sync::LazyLock;

use arrow::array::{Array, ArrayRef, AsArray, StringArray};
use arrow::compute::cast;
use arrow::compute::kernels::cast_utils::string_to_datetime;
use arrow::datatypes::{DataType, Int64Type, IntervalMonthDayNanoType, IntervalUnit, TimeUnit};
use chrono::{NaiveDate, NaiveDateTime, NaiveTime, Utc};
use itertools::Itertools;
use regex::Regex;

use super::column::{BadCell, is_text, labels, numbers};
use super::names::shorten;

pub(crate) const HOUR: f64 = 3_600.0;
pub(crate) const DAY: f64 = 24.0 * HOUR;
pub(crate) const MONTH: f64 = 30.44 * DAY;

/// A column of times.
pub(crate) struct Times {
    /// NaN where a time is missing.
    pub values: Vec<f64>,
    /// If not, they are the column's own plain numbers.
    pub are_seconds: bool,
}

pub(crate) fn times(array: &ArrayRef) -> Result<Times, BadCell> {
    let values = match numbers(array) {
        Ok(values) => return Ok(Times { values, are_seconds: false }),
        Err(bad) if is_text(array.data_type()) => parse_text(&labels(array)?, bad)?,
        Err(bad) => temporal_seconds(array).ok_or(bad)?,
    };
    Ok(Times { values, are_seconds: true })
}

pub(super) fn temporal_seconds(array: &ArrayRef) -> Option<Vec<f64>> {
    let rate: i64 = match array.data_type() {
        DataType::Date32 => return temporal_seconds(&cast(array, &DataType::Date64).ok()?),
        DataType::Date64 => 1_000,
        DataType::Timestamp(unit, _) | DataType::Duration(unit) | DataType::Time32(unit) | DataType::Time64(unit) => {
            match unit {
                TimeUnit::Second => 1,
                TimeUnit::Millisecond => 1_000,
                TimeUnit::Microsecond => 1_000_000,
                TimeUnit::Nanosecond => 1_000_000_000,
            }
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
    parse_timestamp,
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
    let cell = |row| shorten(text.value(row));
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

/// Seconds, from a date or a timestamp that begins with its year.
pub(crate) fn parse_timestamp(cell: &str) -> Option<f64> {
    let iso = string_to_datetime(&Utc, cell).ok().map(|time| time.timestamp_micros() as f64 / 1e6);
    iso.or_else(|| calendar_time(cell, &["%Y/%m/%d"]))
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
