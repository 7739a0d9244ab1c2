//! Numbers and text as people read them. What is not a number becomes a dash.

use askama::filters::{Html, escape};
use itertools::Itertools;

/// What stands in for a value that does not exist.
pub const ABSENT: &str = "–";

/// Three significant digits: `0.0123`, `65.4`, `12,345`, `1.2e-7`.
pub fn number(value: f64) -> String {
    let size = value.abs();
    if size == 0.0 {
        "0".into()
    } else if value.is_finite() && !(1e-4..1e9).contains(&size) {
        format!("{value:.1e}")
    } else {
        fixed(value, (2.0 - size.log10().floor()).max(0.0) as usize)
    }
}

/// A fixed number of decimals, with thousands apart and no negative zero.
pub fn fixed(value: f64, decimals: usize) -> String {
    if value.is_nan() {
        return ABSENT.into();
    }
    if value.is_infinite() {
        return if value > 0.0 { "∞" } else { "-∞" }.into();
    }
    let digits = format!("{:.decimals$}", value.abs());
    let (whole, fraction) = digits.split_at(digits.find('.').unwrap_or(digits.len()));
    let whole = whole.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).join(",");
    let is_negative = value < 0.0 && digits.contains(|digit| ('1'..='9').contains(&digit));
    format!("{}{whole}{fraction}", if is_negative { "-" } else { "" })
}

/// `12,345`.
pub fn count(value: usize) -> String {
    fixed(value as f64, 0)
}

/// `1 step` or `3 steps`.
pub fn plural(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// A share from 0 to 1 as `12.3%`.
pub fn percent(share: f64) -> String {
    if share.is_finite() { format!("{}%", fixed(100.0 * share, 1)) } else { ABSENT.into() }
}

/// `0.042` or `<0.001`.
pub fn p_value(p: f64) -> String {
    if p < 0.001 { "<0.001".into() } else { fixed(p, 3) }
}

/// `1.23 (0.98 to 1.48)`: three digits of the largest, and enough to tell the ends apart.
pub fn interval(estimate: f64, lower: f64, upper: f64) -> String {
    let largest = estimate.abs().max(lower.abs()).max(upper.abs());
    let needed = |size: f64, digits: f64| if size > 0.0 { digits - 1.0 - size.log10().floor() } else { 0.0 };
    let decimals = needed(largest, 3.0).max(needed(upper - lower, 2.0)).max(0.0) as usize;
    let shown = |value| if decimals <= 6 && largest < 1e9 { fixed(value, decimals) } else { number(value) };
    format!("{} ({} to {})", shown(estimate), shown(lower), shown(upper))
}

/// At most `length` characters. The middle goes, since long column names often differ only at the end.
pub fn shorten(text: &str, length: usize) -> String {
    let letters: Vec<char> = text.chars().collect();
    if letters.len() <= length {
        return text.into();
    }
    let tail = length / 3;
    let head = length.saturating_sub(tail + 1);
    letters[..head].iter().chain(&['…']).chain(&letters[letters.len() - tail..]).collect()
}

/// `a`, `a and b`, `a, b and c`.
pub fn and_list(items: impl IntoIterator<Item = impl ToString>) -> String {
    match items.into_iter().map(|item| item.to_string()).collect_vec().as_slice() {
        [earlier @ .., last] if !earlier.is_empty() => format!("{} and {last}", earlier.join(", ")),
        items => items.concat(),
    }
}

/// Running text as HTML: escaped, with `backticks` as code.
pub(super) fn prose(text: &str) -> String {
    let Ok(escaped) = escape(text, Html).map(|escaped| escaped.to_string());
    let ticks = text.matches('`').count();
    if !ticks.is_multiple_of(2) {
        return escaped;
    }
    escaped.split('`').interleave_shortest(["<code>", "</code>"].into_iter().cycle().take(ticks)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_keep_three_digits() {
        let shown = [0.012345, -65.44, 12345.6, 1.23e-7, 0.0, f64::NAN, f64::INFINITY].map(number);
        assert_eq!(shown, ["0.0123", "-65.4", "12,346", "1.2e-7", "0", "–", "∞"]);
        assert_eq!(interval(-0.00971, -0.209, 0.19), "-0.010 (-0.209 to 0.190)");
        assert_eq!(interval(65.02, 65.011, 65.034), "65.020 (65.011 to 65.034)");
        assert_eq!(fixed(-0.001, 2), "0.00");
    }

    #[test]
    fn long_names_keep_both_ends() {
        assert_eq!(shorten("température_du_patient_max", 12), "tempéra…_max");
    }
}
