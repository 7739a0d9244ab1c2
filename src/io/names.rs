//! Matching and listing names as people type them.

use itertools::Itertools;

/// A name without its letter case, and with `_` for each run of spaces, dots, hyphens and underscores.
pub fn plain_name(name: &str) -> String {
    let is_separator = |c: char| c.is_whitespace() || matches!(c, '_' | '.' | '-');
    name.split(is_separator).filter(|word| !word.is_empty()).join("_").to_lowercase()
}

/// "; did you mean `x`?" for the candidate nearest to a mistyped name, if one is near.
pub fn did_you_mean<S: AsRef<str>>(name: &str, candidates: impl IntoIterator<Item = S>) -> Option<String> {
    let name = plain_name(name);
    let scored = candidates.into_iter().map(|other| (strsim::jaro_winkler(&name, &plain_name(other.as_ref())), other));
    let (_, nearest) = scored.filter(|(score, _)| *score > 0.8).min_by(|a, b| b.0.total_cmp(&a.0))?;
    Some(format!("; did you mean `{}`?", nearest.as_ref()))
}

/// What follows the refusal of a name: the nearest of those that there are, or else all, as in "; the columns are …".
pub(crate) fn hint<S: AsRef<str>>(name: &str, what: &str, known: impl Iterator<Item = S> + Clone) -> String {
    did_you_mean(name, known.clone()).unwrap_or_else(|| format!("; the {what} are {}", list_names(known)))
}

/// Names for a message, in backticks. A long list is cut short.
pub fn list_names<S: AsRef<str>>(names: impl IntoIterator<Item = S>) -> String {
    const SHOWN: usize = 40;
    let mut names = names.into_iter();
    let shown = names.by_ref().take(SHOWN).map(|name| format!("`{}`", shorten(name.as_ref()))).join(", ");
    match names.count() {
        0 => shown,
        rest => format!("{shown} and {rest} more"),
    }
}

/// The start of a text that may be too long for a message.
pub(super) fn shorten(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// The place of a name in a list. An exact match wins over one that differs in letter case or separators.
pub fn find_name<'a>(names: impl IntoIterator<Item = &'a String> + Clone, name: &str) -> Option<usize> {
    let plain = plain_name(name);
    let exact = names.clone().into_iter().position(|known| known == name);
    exact.or_else(|| names.into_iter().position(|known| plain_name(known) == plain))
}
