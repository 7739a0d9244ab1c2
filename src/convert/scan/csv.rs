//! Rows of comma-separated text (RFC 4180): quoted fields may hold line breaks, and a backslash is plain data.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;

use simd_csv::{ErrorKind, ZeroCopyReaderBuilder};

use super::inflate::read_ahead;
use super::{Advance, RawTable, Visit};
use crate::convert::cell::Cell;
use crate::error::{Error, Result};
use crate::io::{Container, damaged, unquote};

const BUFFER_BYTES: usize = 1 << 16;
const MAX_HEADER_BYTES: u64 = 1 << 20;

pub(super) fn names(text: impl Read, source: &str) -> Result<Vec<String>> {
    let mut reader = ZeroCopyReaderBuilder::new().from_reader(text.take(MAX_HEADER_BYTES));
    let header = reader.byte_headers().map_err(damaged(source))?;
    if header.is_empty() {
        return Err(damaged(source)("it is empty"));
    }
    Ok(header.iter().map(|name| String::from_utf8_lossy(name).trim().to_owned()).collect())
}

pub(super) fn scan(table: &RawTable, path: &Path, advance: &Advance, visit: &mut Visit) -> Result<()> {
    let (container, file) = Container::open(path).map_err(Error::io(path))?;
    let mut text = container.unpack(Metered { file, advance });
    if container == Container::Gzip && rayon::current_num_threads() > 1 {
        read_ahead(&mut text, &mut |text| parse(table, text, visit))
    } else {
        parse(table, &mut text, visit)
    }
}

fn parse(table: &RawTable, text: &mut dyn Read, visit: &mut Visit) -> Result<()> {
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
                    _ => damaged(&table.source)(error),
                });
            }
        };
        // Left open in the last column, a quote would swallow the rest of the file and keep the count of cells right.
        if unquote(&record[record.len() - 1], b',').is_none() {
            return Err(malformed("a quote is never closed".into()));
        }
        let cell = |column| Cell::from_bytes(record.unquote(column).unwrap_or_default());
        visit(&cell).map_err(|fault| table.row_error(row, fault))?;
    }
    Ok(())
}

struct Metered<'a> {
    file: BufReader<File>,
    advance: &'a Advance<'a>,
}

impl Read for Metered<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read(buffer)?;
        if (self.advance)(count as u64) { Ok(count) } else { Err(io::Error::other("the scan was stopped")) }
    }
}
