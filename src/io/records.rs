//! Delimited text in memory as records and cells.

use std::borrow::Cow;
use std::ops::Range;

use simd_csv::{ZeroCopyByteRecord, ZeroCopyReader, ZeroCopyReaderBuilder};

/// A byte that UTF-8 never uses.
const NO_QUOTE: u8 = 0xff;

pub(super) struct Records<'a> {
    text: &'a [u8],
    reader: ZeroCopyReader<&'a [u8]>,
    /// Where the last record ended.
    end: usize,
    /// Whether any cell begins with a quotation mark. If none does, as in a database's export, `5'11"` is plain text.
    pub is_quoted: bool,
}

impl<'a> Records<'a> {
    pub fn new(text: &'a str, delimiter: u8) -> Self {
        let begins_cell = |at: usize| {
            let before = text[..at].trim_end_matches(|blank| blank == ' ' && delimiter != b' ');
            before.bytes().next_back().is_none_or(|byte| byte == delimiter || byte == b'\n')
        };
        let is_quoted = text.match_indices('"').any(|(at, _)| begins_cell(at));
        let reader = ZeroCopyReaderBuilder::new()
            .delimiter(delimiter)
            .quote(if is_quoted { b'"' } else { NO_QUOTE })
            .has_headers(false)
            .flexible(true)
            .from_reader(text.as_bytes());
        Self { text: text.as_bytes(), reader, end: 0, is_quoted }
    }

    /// The next line that is not empty, and its place in the text.
    #[inline]
    pub fn next(&mut self) -> Option<(Range<usize>, ZeroCopyByteRecord<'_>)> {
        let record = self.reader.read_byte_record().expect("the text is in memory")?;
        let start = self.end + self.text[self.end..].iter().take_while(|byte| matches!(byte, b'\n' | b'\r')).count();
        self.end = self.text.len().min(start + record.as_slice().len());
        Some((start..self.end, record))
    }
}

/// A cell's trimmed text, or `None` if a stray quotation mark has run it into the cells that follow.
pub(crate) fn unquote(cell: &[u8], delimiter: u8) -> Option<Cow<'_, [u8]>> {
    let cell = cell.trim_ascii();
    let is_balanced = || cell.iter().filter(|&&byte| byte == b'"').count() % 2 == 0;
    match cell {
        [b'"', ..] if !is_balanced() => None,
        [b'"', inner @ .., b'"'] => Some(simd_csv::unescape(inner.trim_ascii(), b'"')),
        _ if cell.iter().any(|&byte| byte == delimiter || byte == b'\n') => None,
        _ => Some(cell.into()),
    }
}
