//! Text in any encoding as blocks of UTF-8, each of which ends where a record does.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read, Seek};

use encoding_rs::{Encoding, UTF_8};

use super::input::Container;

/// The most text that is held in memory.
pub(super) const MAX_TEXT_BYTES: usize = 4_000_000_000;
pub(super) const OPENING_BYTES: usize = 1 << 20;
const MAX_RECORD_BYTES: usize = 1 << 26;

pub(super) struct TextBlock {
    pub text: Vec<u8>,
    /// From 1.
    pub first_line: usize,
    pub lines: usize,
    /// How much of the file it stands for.
    pub bytes: u64,
}

pub(super) struct TextBlocks {
    input: Box<dyn BufRead + Send>,
    /// Told once, by the first block that is not ASCII, so that a label is spelled alike in every block.
    encoding: Option<&'static Encoding>,
    lines_read: usize,
    /// A second handle, whose position shows how far `input` has come.
    file: File,
    position: u64,
}

impl TextBlocks {
    pub fn new(container: Container, file: BufReader<File>) -> io::Result<Self> {
        let (file, mut input, mut text) = (file.get_ref().try_clone()?, container.unpack(file), Vec::new());
        input.by_ref().take(OPENING_BYTES as u64).read_to_end(&mut text)?;
        let marked = Encoding::for_bom(&text).map(|(encoding, _)| encoding);
        let utf16 = marked.filter(|&encoding| encoding != UTF_8);
        // In these two rare forms no byte stands for the end of a line, so they are rewritten whole.
        if utf16.is_some() || ends_lines_with_returns(&text) {
            if input.by_ref().take(MAX_TEXT_BYTES as u64).read_to_end(&mut text)? == MAX_TEXT_BYTES {
                return Err(io::Error::other("it holds more than 4 GB of text"));
            }
            if let Some(encoding) = utf16 {
                text = encoding.decode(&text).0.into_owned().into();
            }
            if ends_lines_with_returns(&text) {
                text.iter_mut().filter(|byte| **byte == b'\r').for_each(|byte| *byte = b'\n');
            }
        }
        let input = Box::new(Cursor::new(text).chain(BufReader::new(input)));
        Ok(Self { input, encoding: marked.map(|_| UTF_8), lines_read: 0, file, position: 0 })
    }

    /// About `bytes` more of the text. It is empty at the end.
    pub fn next(&mut self, bytes: usize) -> io::Result<TextBlock> {
        let (mut block, mut filled) = (vec![0; bytes], 0);
        // What is left over has room for the rest of a usual line.
        while let length @ 1.. = self.input.read(&mut block[filled..bytes - bytes / 64])? {
            filled += length;
        }
        block.truncate(filled);
        // After an odd number of quotation marks, a line break lies inside a cell. If the mark is a stray one, the
        // search is given up in time, and the parser finds it.
        let (mut quotes, mut counted) = (0, 0);
        loop {
            let length = self.input.by_ref().take(MAX_RECORD_BYTES as u64).read_until(b'\n', &mut block)?;
            if length == MAX_RECORD_BYTES {
                return Err(io::Error::other("a line is longer than 64 MB"));
            }
            quotes += count(b'"', &block[counted..]);
            counted = block.len();
            if quotes % 2 == 0 || length == 0 || block.len() > bytes + MAX_RECORD_BYTES {
                break;
            }
        }
        if !block.is_ascii() {
            let detect = || Encoding::for_label(csv_nose::detect_encoding(&block).name.as_bytes()).unwrap_or(UTF_8);
            let (text, is_malformed) = self.encoding.get_or_insert_with(detect).decode_with_bom_removal(&block);
            // Replacement characters would make two labels one.
            if is_malformed {
                let line =
                    self.lines_read + 1 + text.split('\u{fffd}').next().unwrap_or_default().matches('\n').count();
                return Err(io::Error::other(format!("line {line} is in another encoding than the text before it")));
            }
            block = text.into_owned().into();
        }
        let (first_line, lines) = (self.lines_read + 1, count(b'\n', &block));
        // A pipe has no position.
        let bytes = self.file.stream_position().map_or(0, |now| now - self.position);
        self.lines_read += lines;
        self.position += bytes;
        Ok(TextBlock { text: block, first_line, lines, bytes })
    }
}

/// Excel for the Mac may end lines with a carriage return alone.
fn ends_lines_with_returns(text: &[u8]) -> bool {
    let first_end = memchr::memchr2(b'\r', b'\n', text);
    first_end.is_some_and(|end| text[end..].iter().find(|&&byte| byte != b'\r') != Some(&b'\n'))
}

pub(super) fn count(byte: u8, text: &[u8]) -> usize {
    memchr::memchr_iter(byte, text).count()
}
