//! Reading delimited text, a chunk of lines per thread.
//!
//! A column is of integers if all its cells are, else of floats if all are numbers, else of text. Whatever a number
//! would not keep exactly (leading zeros, more than 15 digits) stays text, so that ids come back as they were.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use arrow::array::{Array, ArrayRef, AsArray, Float64Array, Int64Array, StringArray, StringBuilder};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::concat;
use arrow::datatypes::Float64Type;
use encoding_rs::{Encoding, UTF_8};
use itertools::Itertools;
use rayon::prelude::*;

use super::records::{Records, unquote};
use super::table::check_size;
use super::{Table, damaged, is_missing, parse_number};
use crate::error::{Error, Result};

const CHUNK_BYTES: usize = 1 << 20;
/// The header is looked for in this many lines.
const OPENING_LINES: usize = 30;
const STRAY_QUOTE: &str = "has a quotation mark that is never closed, or that stands inside a cell; remove it";

pub(super) fn read_csv(bytes: Vec<u8>, source: &str) -> Result<Table> {
    let encoding = Encoding::for_label(csv_nose::detect_encoding(&bytes).name.as_bytes()).unwrap_or(UTF_8);
    let (mut text, ..) = encoding.decode(&bytes);
    // Excel for the Mac may end lines with a carriage return alone.
    if text.find(['\r', '\n']).is_some_and(|end| !text[end..].trim_start_matches('\r').starts_with('\n')) {
        text = text.replace('\r', "\n").into();
    }
    let file = CsvFile::open(&text, source)?;
    let chunks = file.parse_body()?;
    let CsvFile { names, delimiter, .. } = file;
    drop(text);
    drop(bytes);

    let mut pieces: Vec<Vec<Cells>> = names.iter().map(|_| Vec::new()).collect();
    for chunk in chunks {
        pieces.iter_mut().zip(chunk).for_each(|(column, cells)| column.push(cells));
    }
    let mut arrays: Vec<ArrayRef> = pieces.into_par_iter().map(join).collect::<Option<_>>().ok_or_else(|| {
        Error::data(format!("{source}: a column holds more than 2 GB of text; keep only the columns that you need"))
    })?;
    read_decimal_commas(&mut arrays, delimiter);
    let columns =
        names.into_iter().zip(arrays).enumerate().filter_map(|(index, (name, array))| match name.is_empty() {
            false => Some((name, array)),
            true => (array.null_count() < array.len()).then(|| (format!("column {}", index + 1), array)),
        });
    Table::from_columns(source, columns.collect())
}

/// A column that repeats one cell, typed as it would be in a file.
pub(super) fn typed_column(cell: &str, rows: usize) -> ArrayRef {
    match exact_number(cell.as_bytes()) {
        Some((value, whole)) => number_array(vec![value; rows], whole),
        None => Arc::new(StringArray::new_repeated(cell, rows)),
    }
}

struct CsvFile<'a> {
    source: &'a str,
    text: &'a str,
    delimiter: u8,
    names: Vec<String>,
    /// Where the rows begin in `text`.
    body: usize,
    /// The columns in which any thread has met text so far.
    is_text: Vec<AtomicBool>,
}

/// One chunk of one column.
enum Cells {
    Numbers { values: Vec<f64>, whole: bool },
    Text(StringBuilder),
}

/// Why a chunk could not be parsed, and at which byte of the text.
enum Fault {
    Quote(usize),
    Width(usize, usize),
}

impl<'a> CsvFile<'a> {
    fn open(text: &'a str, source: &'a str) -> Result<Self> {
        let refuse = |reason: &str| Err(Error::data(format!("{source}: {reason}")));
        let opening = &text[..text.floor_char_boundary(CHUNK_BYTES)];
        if opening.contains('\0') {
            return refuse("this is neither Parquet nor text; save a workbook or any other format as CSV or Parquet");
        }
        if opening.trim_start_matches(|c: char| c == '[' || c.is_whitespace()).starts_with('{') {
            return refuse("this is JSON, not a table; save it as CSV or Parquet");
        }
        let lines = opening.split(['\n', '\r']).filter(|line| !line.trim().is_empty());
        let sample = lines.take(OPENING_LINES).join("\n");
        if sample.is_empty() {
            return refuse("the file is empty");
        }
        let sniffed = csv_nose::Sniffer::new().quote(csv_nose::Quote::Some(b'"')).sniff_bytes(sample.as_bytes());
        let delimiter = Some(sniffed.map_err(damaged(source))?.dialect.delimiter).filter(u8::is_ascii).unwrap_or(b',');

        // Titles and export details above the header fill few of its columns.
        let (mut records, mut lines) = (Records::new(opening, delimiter), Vec::new());
        while let Some((place, record)) = records.next().filter(|_| lines.len() < OPENING_LINES) {
            let text = |cell| unquote(cell, delimiter).map(|text| String::from_utf8_lossy(&text).trim().to_owned());
            let cells = record.iter().map(text).collect_vec();
            lines.push((cells.iter().filter(|cell| cell.as_deref() != Some("")).count(), cells, place.end));
        }
        let widest = lines.iter().map(|(filled, ..)| *filled).max().unwrap_or(0);
        let Some((_, header, body)) = lines.into_iter().find(|(filled, ..)| 2 * filled > widest) else {
            return refuse("the file has no header");
        };
        let Some(names) = header.into_iter().collect::<Option<Vec<_>>>() else {
            return refuse(&format!("the header {STRAY_QUOTE}"));
        };
        let is_text = names.iter().map(|_| AtomicBool::new(false)).collect();
        Ok(Self { source, text, delimiter, names, body, is_text })
    }

    fn parse_body(&self) -> Result<Vec<Vec<Cells>>> {
        let mut ranges = self.chunk_ranges();
        check_size(self.source, ranges.par_iter().map(|range| self.count_lines(range)).sum(), self.names.len())?;

        let mut parsed: Vec<_> = ranges.par_iter().map(|range| self.parse_chunk(range)).collect();
        if ranges.len() > 1 && matches!(parsed.iter().find(|chunk| chunk.is_err()), Some(Err(Fault::Quote(_)))) {
            // A cut fell on a line break inside a cell, so the later chunks cannot be trusted.
            self.is_text.iter().for_each(|flag| flag.store(false, Ordering::Relaxed));
            ranges.truncate(1);
            ranges[0].end = self.text.len();
            parsed = vec![self.parse_chunk(&ranges[0])];
        }
        let chunks: Vec<_> = parsed.into_iter().try_collect().map_err(|fault| self.explain(fault))?;
        // Text may have turned up in a column after a chunk had begun to read it as numbers.
        let settle = |(chunk, range): (Vec<Cells>, _)| {
            let is_stale = |(cells, is_text): (&Cells, &AtomicBool)| {
                matches!(cells, Cells::Numbers { .. }) && is_text.load(Ordering::Relaxed)
            };
            if chunk.iter().zip(&self.is_text).any(is_stale) { self.parse_chunk(range) } else { Ok(chunk) }
        };
        chunks.into_par_iter().zip(&ranges).map(|chunk| settle(chunk).map_err(|fault| self.explain(fault))).collect()
    }

    fn count_lines(&self, range: &Range<usize>) -> usize {
        // Counting in bytes lets the compiler compare many at once.
        let count = |bytes: &[u8]| usize::from(bytes.iter().map(|&byte| u8::from(byte == b'\n')).sum::<u8>());
        self.text.as_bytes()[range.clone()].chunks(128).map(count).sum()
    }

    fn chunk_ranges(&self) -> Vec<Range<usize>> {
        let next_cut = |&start: &usize| {
            let earliest = self.text.ceil_char_boundary(start + CHUNK_BYTES);
            Some(earliest + self.text[earliest..].find('\n')?)
        };
        let cuts =
            std::iter::successors(Some(self.text.ceil_char_boundary(self.body)), next_cut).chain([self.text.len()]);
        cuts.tuple_windows().map(|(start, end)| start..end).collect()
    }

    fn parse_chunk(&self, range: &Range<usize>) -> std::result::Result<Vec<Cells>, Fault> {
        let lines = self.count_lines(range) + 1;
        let empty_cells = |is_text: &AtomicBool| match is_text.load(Ordering::Relaxed) {
            true => Cells::Text(StringBuilder::new()),
            false => Cells::Numbers { values: Vec::with_capacity(lines), whole: true },
        };
        let mut columns = self.is_text.iter().map(empty_cells).collect_vec();
        let mut records = Records::new(&self.text[range.clone()], self.delimiter);
        let is_quoted = records.is_quoted;
        while let Some((place, record)) = records.next() {
            let start = range.start + place.start;
            let text = |cell| match is_quoted {
                true => unquote(cell, self.delimiter).ok_or(Fault::Quote(start)),
                false => Ok(cell.trim_ascii().into()),
            };
            if record.iter().all(|cell| text(cell).is_ok_and(|cell| cell.is_empty())) {
                continue;
            }
            if record.len() != columns.len() {
                record.iter().try_for_each(|cell| text(cell).map(drop))?;
                return Err(Fault::Width(start, record.len()));
            }
            for ((cell, cells), is_text) in record.iter().zip(&mut columns).zip(&self.is_text) {
                let cell = text(cell)?;
                match cells {
                    Cells::Text(text) => {
                        text.append_option(str::from_utf8(&cell).ok().filter(|cell| !is_missing(cell)))
                    }
                    Cells::Numbers { values, whole } => match exact_number(&cell) {
                        Some((value, is_whole)) => {
                            values.push(value);
                            *whole &= is_whole;
                        }
                        None => is_text.store(true, Ordering::Relaxed),
                    },
                }
            }
        }
        Ok(columns)
    }

    fn explain(&self, fault: Fault) -> Error {
        let (start, problem) = match fault {
            Fault::Quote(start) => (start, STRAY_QUOTE.to_owned()),
            Fault::Width(start, cells) => (
                start,
                format!(
                    "has {cells} cells, but the header has {}; look for a missing header cell (as over R's row \
                     names), a `{}` inside an unquoted value, a note below the table, or a file that was cut short",
                    self.names.len(),
                    char::from(self.delimiter).escape_default()
                ),
            ),
        };
        let line = 1 + self.count_lines(&(0..start));
        Error::data(format!("{}: line {line} {problem}", self.source))
    }
}

/// A cell's value (NaN if missing) and whether it was written as an integer, or `None` if it has to stay text.
#[inline]
fn exact_number(cell: &[u8]) -> Option<(f64, bool)> {
    const MISSING: (f64, bool) = (f64::NAN, true);
    if cell.is_empty() {
        return Some(MISSING);
    }
    let digits = if let [b'-', rest @ ..] = cell { rest } else { cell };
    match parse_number(cell) {
        Some((_, true)) if digits.len() > 15 || matches!(digits, [b'0', _, ..]) => None,
        Some((value, is_integer)) => Some((value, is_integer || value.is_nan())),
        None => str::from_utf8(cell).is_ok_and(is_missing).then_some(MISSING),
    }
}

fn number_array(values: Vec<f64>, whole: bool) -> ArrayRef {
    let nulls = NullBuffer::new(BooleanBuffer::collect_bool(values.len(), |row| !values[row].is_nan()));
    let nulls = Some(nulls).filter(|nulls| nulls.null_count() > 0);
    if whole {
        Arc::new(Int64Array::new(values.into_iter().map(|value| value as i64).collect_vec().into(), nulls))
    } else {
        Arc::new(Float64Array::new(values.into(), nulls))
    }
}

fn join(pieces: Vec<Cells>) -> Option<ArrayRef> {
    let (mut numbers, mut texts, mut all_whole) = (Vec::new(), Vec::new(), true);
    for piece in pieces {
        match piece {
            Cells::Numbers { values, whole } => {
                numbers.push(values);
                all_whole &= whole;
            }
            Cells::Text(mut text) => texts.push(text.finish()),
        }
    }
    if texts.is_empty() {
        return Some(number_array(numbers.concat(), all_whole));
    }
    concat(&texts.iter().map(|text| text as &dyn Array).collect_vec()).ok()
}

/// Turns columns like `12,5` into numbers, if the file shows that its commas mark decimals: some cell cannot be a
/// count of thousands, and no column has decimal points. Otherwise they stay text, and using them is an error.
fn read_decimal_commas(arrays: &mut [ArrayRef], delimiter: u8) {
    let has_points = |array: &ArrayRef| {
        let floats = array.as_primitive_opt::<Float64Type>();
        floats.is_some_and(|floats| floats.values().iter().any(|value| value.fract().abs() > 0.0))
    };
    if arrays.iter().any(has_points) {
        return;
    }
    let read: Vec<_> = arrays.par_iter().map(|array| array.as_string_opt().and_then(comma_numbers)).collect();
    // Where commas also part the cells, decimal commas are unusual, and one column does not speak for another.
    let all_are_certain = delimiter != b',' && read.iter().flatten().any(|(_, is_certain)| *is_certain);
    for (array, read) in arrays.iter_mut().zip(read) {
        if let Some((values, _)) = read.filter(|(_, is_certain)| *is_certain || all_are_certain) {
            *array = number_array(values, false);
        }
    }
}

/// The values of a column of numbers with decimal commas, and whether any of them rules out thousands.
fn comma_numbers(text: &StringArray) -> Option<(Vec<f64>, bool)> {
    let (mut has_comma, mut is_certain, mut respelled) = (false, false, String::new());
    let mut parse = |cell: &str| match cell.split_once(',') {
        None => exact_number(cell.as_bytes()).filter(|_| !cell.contains('.')).map(|(value, _)| value),
        Some((whole, fraction)) => {
            let digits = whole.trim_start_matches('-');
            has_comma = true;
            is_certain |= fraction.len() != 3 || digits.len() > 3 || digits.starts_with('0');
            respelled.clear();
            respelled.extend([whole, ".", fraction]);
            respelled.parse().ok()
        }
    };
    let values = text.iter().map(|cell| cell.map_or(Some(f64::NAN), &mut parse)).collect::<Option<_>>()?;
    has_comma.then_some((values, is_certain))
}
