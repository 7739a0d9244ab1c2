//! A block of delimited text as records, and their cells as columns of trimmed text. A backslash is plain data.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryBuilder, StringArray};
use itertools::Itertools;
use memchr::{memchr, memchr_iter};
use simd_csv::{ZeroCopyReader, ZeroCopyReaderBuilder};

use super::blocks::{TextBlock, count};
use super::input::{damaged, unusable};
use super::stream::{RowBatch, RowFilter};
use crate::error::{Error, Result};

/// The header is looked for in this many lines.
const OPENING_LINES: usize = 30;
/// A byte that UTF-8 never uses.
const NO_QUOTE: u8 = 0xff;
const STRAY_QUOTE: &str = "has a quotation mark that is never closed, or that stands inside a cell; remove it";

/// What is known of a text before it is read.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Dialect {
    /// Nothing. The delimiter is found, and where no cell begins with a quotation mark, `5'11"` is plain text.
    Unknown,
    /// RFC 4180: commas part the cells, and a quotation mark always quotes.
    Standard,
}

pub(super) struct CsvParser {
    pub source: String,
    pub delimiter: u8,
    dialect: Dialect,
    /// The header's cells.
    pub names: Vec<String>,
}

impl CsvParser {
    /// Learns the delimiter and the names from a text's first block, of which it leaves only the rows.
    pub fn new(opening: &mut TextBlock, source: String, dialect: Dialect) -> Result<Self> {
        let delimiter = find_delimiter(&String::from_utf8_lossy(&opening.text), &source, dialect)?;
        let parser = Self { source, delimiter, dialect, names: Vec::new() };
        let (names, end) = parser.find_header(&opening.text)?;
        let lines = opening.text.drain(..end).filter(|&byte| byte == b'\n').count();
        opening.first_line += lines;
        opening.lines -= lines;
        Ok(Self { names, ..parser })
    }

    /// The columns' names, and where the header ends.
    fn find_header(&self, opening: &[u8]) -> Result<(Vec<String>, usize)> {
        let (mut records, mut lines) = (self.records(opening, self.is_quoted(opening)), Vec::new());
        while let Some(record) = records.read_byte_record().expect("it is in memory")
            && lines.len() < OPENING_LINES
        {
            let name = |cell| self.unquote(cell).map(|text| String::from_utf8_lossy(&text).trim().to_owned());
            lines.push((record.iter().map(name).collect_vec(), records.position() as usize));
        }
        // Titles and export details above the header fill few of its columns.
        let filled = |cells: &[Option<String>]| cells.iter().filter(|cell| cell.as_deref() != Some("")).count();
        // A line that a stray quotation mark has run into the next ones is no guide.
        let sound = lines.iter().filter(|(cells, _)| !cells.contains(&None));
        let widest = sound.map(|(cells, _)| filled(cells)).max().unwrap_or(0);
        let header = lines.into_iter().find(|(cells, _)| 2 * filled(cells) > widest);
        let (names, end) = header.ok_or_else(|| unusable(&self.source, "the file has no header"))?;
        let names: Option<_> = names.into_iter().collect();
        Ok((names.ok_or_else(|| unusable(&self.source, format!("the header {STRAY_QUOTE}")))?, end))
    }

    /// Some columns, as text.
    pub fn parse(&self, block: &TextBlock, columns: &[usize], filter: Option<&mut RowFilter>) -> Result<RowBatch> {
        // A builder of strings would check each cell for UTF-8 apart, which takes longer than to parse it.
        let builder = |_| BinaryBuilder::with_capacity(block.lines + 1, block.text.len() / self.names.len());
        let mut texts = columns.iter().map(builder).collect_vec();
        let left_out = self.visit_cells(block, columns, filter, |at, cell| texts[at].append_value(cell))?;
        let columns = texts.iter_mut().map(|text| Arc::new(StringArray::from(text.finish())) as ArrayRef).collect();
        Ok(RowBatch { columns, left_out, bytes: block.bytes })
    }

    /// Shows `visit` each cell of some columns, with its place among them. Returns where the filter left rows out.
    pub fn visit_cells(
        &self,
        block: &TextBlock,
        columns: &[usize],
        mut filter: Option<&mut RowFilter>,
        mut visit: impl FnMut(usize, &[u8]),
    ) -> Result<Vec<usize>> {
        let (is_quoted, width) = (self.is_quoted(&block.text), self.names.len());
        let mut records = self.records(&block.text, is_quoted);
        let (mut rows, mut left_out) = (0, Vec::new());
        let find_quote = |from| memchr(b'"', &block.text[from..]).map(|at| from + at);
        let mut next_quote = find_quote(0).filter(|_| is_quoted);
        loop {
            let mut start = records.position() as usize;
            while matches!(block.text.get(start), Some(b'\n' | b'\r')) {
                start += 1;
            }
            let Some(record) = records.read_byte_record().expect("it is in memory") else { break };
            let stray_quote = || self.error(block, start, STRAY_QUOTE);
            if next_quote.is_some_and(|at| at < start) {
                next_quote = find_quote(start);
            }
            // The library skips a byte-order mark, so a record may end three bytes later than it seems to.
            let has_quotes = next_quote.is_some_and(|at| at < start + record.as_slice().len() + 3);
            // A stray quotation mark in any column may swallow cells, lines or, from the last, the rest of the file.
            if has_quotes {
                let is_suspect = record.len() != width || memchr(b'\n', record.as_slice()).is_some();
                for column in (if is_suspect { 0 } else { width - 1 })..record.len() {
                    self.unquote(&record[column]).ok_or_else(stray_quote)?;
                }
            }
            let is_padding = |byte: &u8| *byte == self.delimiter || *byte == b'"' || byte.is_ascii_whitespace();
            if record.as_slice().iter().all(is_padding) {
                continue;
            }
            if record.len() != width {
                return Err(self.error(block, start, &self.wrong_width(record.len())));
            }
            if filter.as_mut().is_some_and(|filter| !filter.keeps(&record[columns[filter.column]])) {
                left_out.push(rows);
                continue;
            }
            for (at, &column) in columns.iter().enumerate() {
                match has_quotes {
                    true => visit(at, &self.unquote(&record[column]).ok_or_else(stray_quote)?),
                    false => visit(at, record[column].trim_ascii()),
                }
            }
            rows += 1;
        }
        Ok(left_out)
    }

    fn is_quoted(&self, text: &[u8]) -> bool {
        let begins_cell = |at: usize| {
            let before = text[..at].iter().rfind(|&&byte| byte != b' ' || self.delimiter == b' ');
            before.is_none_or(|&byte| byte == self.delimiter || byte == b'\n')
        };
        self.dialect == Dialect::Standard || memchr_iter(b'"', text).any(begins_cell)
    }

    fn records<'a>(&self, text: &'a [u8], is_quoted: bool) -> ZeroCopyReader<&'a [u8]> {
        let quote = if is_quoted { b'"' } else { NO_QUOTE };
        let mut builder = ZeroCopyReaderBuilder::new();
        builder.delimiter(self.delimiter).quote(quote).has_headers(false).flexible(true).from_reader(text)
    }

    /// A cell's trimmed text, or `None` if a stray quotation mark has run it into the cells that follow.
    #[inline]
    fn unquote<'a>(&self, cell: &'a [u8]) -> Option<Cow<'a, [u8]>> {
        let cell = cell.trim_ascii();
        match cell {
            [b'"', inner @ .., b'"'] if inner.iter().all(|&byte| byte != b'"') => Some(inner.trim_ascii().into()),
            [b'"', ..] if count(b'"', cell) % 2 == 1 => None,
            [b'"', inner @ .., b'"'] => Some(simd_csv::unescape(inner.trim_ascii(), b'"')),
            _ if cell.iter().any(|&byte| byte == self.delimiter || byte == b'\n') => None,
            _ => Some(cell.into()),
        }
    }

    fn wrong_width(&self, cells: usize) -> String {
        format!(
            "has {cells} cells, but the header has {}; look for a missing header cell (as over R's row names), a `{}` \
             inside an unquoted value, a note below the table, or a file that was cut short",
            self.names.len(),
            char::from(self.delimiter).escape_default()
        )
    }

    /// An error about the record that begins at the byte `start`.
    fn error(&self, block: &TextBlock, start: usize, problem: &str) -> Error {
        let line = block.first_line + count(b'\n', &block.text[..start]);
        unusable(&self.source, format!("line {line} {problem}"))
    }
}

fn find_delimiter(opening: &str, source: &str, dialect: Dialect) -> Result<u8> {
    let sample = opening.split(['\n', '\r']).filter(|line| !line.trim().is_empty()).take(OPENING_LINES).join("\n");
    let problem = if opening.contains('\0') {
        "this is neither Parquet nor text; save a workbook or any other format as CSV or Parquet"
    } else if sample.trim_start_matches(|c: char| c == '[' || c.is_whitespace()).starts_with('{') {
        "this is JSON, not a table; save it as CSV or Parquet"
    } else if sample.is_empty() {
        "the file is empty"
    } else if dialect == Dialect::Standard {
        return Ok(b',');
    } else {
        let sniffed = csv_nose::Sniffer::new().quote(csv_nose::Quote::Some(b'"')).sniff_bytes(sample.as_bytes());
        return Ok(Some(sniffed.map_err(damaged(source))?.dialect.delimiter).filter(u8::is_ascii).unwrap_or(b','));
    };
    Err(unusable(source, problem))
}
