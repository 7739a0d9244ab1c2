//! Rows of comma-separated text (RFC 4180): quoted fields may hold line breaks, and a backslash is plain data.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use flate2::read::MultiGzDecoder;
use simd_csv::{ErrorKind, ZeroCopyReaderBuilder};

use super::inflate::read_ahead;
use super::{Advance, RawTable, Visit, damaged};
use crate::convert::cell::Cell;
use crate::error::{Error, Result};

const BUFFER_BYTES: usize = 1 << 16;
const MAX_HEADER_BYTES: u64 = 1 << 20;

pub(super) fn names(path: &Path, gzipped: bool) -> Result<Vec<String>> {
    let text = open(path, gzipped, &|_| true)?.take(MAX_HEADER_BYTES);
    let mut reader = ZeroCopyReaderBuilder::new().from_reader(text);
    let header = reader.byte_headers().map_err(|cause| damaged(path, cause))?;
    if header.is_empty() {
        return Err(damaged(path, "it is empty"));
    }
    Ok(header.iter().map(|name| String::from_utf8_lossy(name).trim().to_owned()).collect())
}

pub(super) fn scan(table: &RawTable, path: &Path, gzipped: bool, advance: &Advance, visit: &mut Visit) -> Result<()> {
    let mut text = open(path, gzipped, advance)?;
    if gzipped && rayon::current_num_threads() > 1 {
        read_ahead(&mut text, &mut |text| parse(table, path, text, visit))
    } else {
        parse(table, path, &mut text, visit)
    }
}

fn parse(table: &RawTable, path: &Path, text: &mut dyn Read, visit: &mut Visit) -> Result<()> {
    let mut reader = ZeroCopyReaderBuilder::with_capacity(BUFFER_BYTES).from_reader(text);
    for row in 0.. {
        let malformed = |problem: String| table.row_error(row, format!("{problem}; the file is cut short or damaged"));
        let record = match reader.read_byte_record() {
            Ok(Some(record)) => record,
            Ok(None) => break,
            Err(error) => {
                return Err(match error.kind() {
                    ErrorKind::UnequalLengths { expected_len, len, .. } => {
                        malformed(format!("it has {len} cells, but the header has {expected_len}"))
                    }
                    _ => damaged(path, error),
                });
            }
        };
        // Left open in the last column, a quote would swallow the rest of the file and keep the count of cells right.
        if let [b'"', rest @ ..] = &record[record.len() - 1]
            && rest.last() != Some(&b'"')
        {
            return Err(malformed("a quote is never closed".into()));
        }
        let cell = |column| Cell::from_bytes(record.unquote(column).unwrap_or_default());
        visit(&cell).map_err(|fault| table.row_error(row, fault))?;
    }
    Ok(())
}

fn open<'a>(path: &Path, gzipped: bool, advance: &'a Advance) -> Result<Box<dyn Read + Send + 'a>> {
    let file = Metered { file: File::open(path).map_err(Error::io(path))?, advance };
    Ok(if gzipped { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) })
}

struct Metered<'a> {
    file: File,
    advance: &'a Advance<'a>,
}

impl Read for Metered<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read(buffer)?;
        if (self.advance)(count as u64) { Ok(count) } else { Err(io::Error::other("the scan was stopped")) }
    }
}
