//! Lengths of time, as people write them.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::io::parse_duration;
use crate::panel::describe_seconds;

pub(super) const HOUR: i64 = 3_600;
pub(super) const DAY: i64 = 24 * HOUR;
/// Longer than any record, and short enough to add to any time.
pub(super) const FOREVER: i64 = 1_000 * 365 * DAY;

/// The last second of the day.
pub(super) fn end_of_day(time: i64) -> i64 {
    time - time.rem_euclid(DAY) + DAY - 1
}

/// A whole number of seconds, written like `90min`, `6h` or `28d`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub struct Length(pub(super) i64);

impl Length {
    /// The length in seconds.
    pub fn seconds(self) -> i64 {
        self.0
    }
}

impl FromStr for Length {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_usable = |seconds: &f64| seconds.fract() == 0.0 && (0.0..FOREVER as f64).contains(seconds);
        let seconds = parse_duration(text).filter(is_usable).map(|seconds| seconds as i64);
        seconds.map(Self).ok_or_else(|| format!("`{text}` is not a length of time; write it like 90min, 6h or 28d"))
    }
}

impl fmt::Display for Length {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&describe_seconds(self.0 as f64))
    }
}

impl TryFrom<String> for Length {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Length> for String {
    fn from(length: Length) -> Self {
        humantime::format_duration(std::time::Duration::from_secs(length.0.unsigned_abs())).to_string()
    }
}
