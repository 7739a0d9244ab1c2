//! Delimited text, in batches of text or whole with a block per thread.

use std::fs::File;
use std::io::BufReader;
use std::path::Path;
use std::sync::mpsc::sync_channel;

use arrow::array::{Array, ArrayRef, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema};
use itertools::Itertools;
use rayon::prelude::*;

use super::Table;
use super::blocks::{MAX_TEXT_BYTES, OPENING_BYTES, TextBlock, TextBlocks};
use super::infer::{ColumnBuilder, join, read_decimal_commas};
use super::input::{Container, damaged};
use super::records::{CsvParser, Dialect};
use super::stream::{RowFilter, TableReader, Visit};
use super::table::check_size;
use crate::error::Result;
use crate::progress::Progress;

/// A block has this much text for each column: little enough to stay in the cache, and enough to be worth an array.
const BYTES_PER_COLUMN: usize = 1 << 15;
const MAX_BLOCK_BYTES: usize = 1 << 25;
/// Blocks that are all held at once are larger, which lowers the peak of memory.
const HELD_BLOCK_BYTES: usize = 1 << 22;
const BLOCKS_AHEAD: usize = 8;

pub(super) struct CsvReader {
    header: Table,
    parser: CsvParser,
    opening: TextBlock,
    later: TextBlocks,
}

impl CsvReader {
    pub fn new(path: &Path, container: Container, file: BufReader<File>, dialect: Dialect) -> Result<Self> {
        let source = path.display().to_string();
        let mut text = TextBlocks::new(container, file).map_err(damaged(&source))?;
        let mut opening = text.next(OPENING_BYTES).map_err(damaged(&source))?;
        let parser = CsvParser::new(&mut opening, source.clone(), dialect)?;
        let fields = parser.names.iter().map(|name| Field::new(name, DataType::Utf8, true)).collect_vec();

        let header = Table::new(&source, RecordBatch::new_empty(Schema::new(fields).into()));
        Ok(Self { header, parser, opening, later: text })
    }

    /// Its parts, and its text in blocks of at least `least` bytes.
    fn into_blocks(self, least: usize) -> (Table, CsvParser, impl Iterator<Item = Result<TextBlock>> + Send) {
        let Self { header, parser, opening, mut later } = self;
        let (bytes, source) =
            ((BYTES_PER_COLUMN * parser.names.len()).clamp(least, MAX_BLOCK_BYTES), parser.source.clone());
        let later = std::iter::repeat_with(move || later.next(bytes).map_err(damaged(&source)));
        let later = later.take_while(|block| !block.as_ref().is_ok_and(|block| block.text.is_empty()));
        (header, parser, std::iter::once(Ok(opening)).chain(later))
    }
}

impl TableReader for CsvReader {
    fn header(&self) -> &Table {
        &self.header
    }

    fn stream(self: Box<Self>, columns: &[usize], mut filter: Option<RowFilter>, visit: &mut Visit) -> Result<()> {
        let (_, parser, mut blocks) = self.into_blocks(0);
        let take = |block: Result<TextBlock>| visit(parser.parse(&block?, columns, filter.as_mut())?);
        if rayon::current_num_threads() == 1 {
            return blocks.try_for_each(take);
        }
        // Another thread reads and inflates meanwhile. It stops when the receiver is dropped.
        std::thread::scope(|scope| {
            let (sender, receiver) = sync_channel(BLOCKS_AHEAD);
            scope.spawn(move || blocks.try_for_each(|block| sender.send(block).ok()));
            receiver.into_iter().try_for_each(take)
        })
    }

    fn collect(self: Box<Self>, progress: &dyn Progress) -> Result<Table> {
        let (header, parser, blocks) = self.into_blocks(HELD_BLOCK_BYTES);
        let (mut all, mut lines, mut bytes) = (Vec::new(), 0, 0);
        for block in blocks {
            let block = progress.check().and(block)?;
            lines += block.lines;
            bytes += block.text.len();
            check_size(&header.source, lines, parser.names.len())?;
            if bytes > MAX_TEXT_BYTES {
                return Err(header.error("text files may hold at most 4 GB; save the table as Parquet"));
            }
            all.push(block);
        }
        let too_long = || header.error("a column holds more than 2 GB of text; keep only the columns that you need");
        let pieces = typed_pieces(&parser, all, progress)?.into_par_iter();
        let mut arrays: Vec<_> = pieces.map(|pieces| join(&pieces).ok_or_else(too_long)).collect::<Result<_>>()?;
        read_decimal_commas(&mut arrays, parser.delimiter);
        let columns = header.names().zip(arrays).enumerate().filter_map(|(index, (name, array))| match name {
            "" => (array.null_count() < array.len()).then(|| (format!("column {}", index + 1), array)),
            _ => Some((name.to_owned(), array)),
        });
        header.with_columns(columns)
    }
}

/// For each column, a piece from each block. The pieces of one column are all of text or all of numbers.
fn typed_pieces(parser: &CsvParser, blocks: Vec<TextBlock>, progress: &dyn Progress) -> Result<Vec<Vec<ArrayRef>>> {
    let all = (0..parser.names.len()).collect_vec();
    let parse = |block: &TextBlock, is_text: &[bool]| -> Result<Vec<Option<ArrayRef>>> {
        progress.check()?;
        let mut builders = is_text.iter().map(|&is_text| ColumnBuilder::new(is_text, block.lines + 1)).collect_vec();
        parser.visit_cells(block, &all, None, |column, cell| builders[column].push(cell))?;
        Ok(builders.into_iter().map(ColumnBuilder::finish).collect())
    };
    // The first block nearly always shows which columns are of text. If a later one shows more, all are read again.
    let mut is_text = parse(&blocks[0], &vec![false; all.len()])?.iter().map(Option::is_none).collect_vec();
    loop {
        // All are parsed before any error is looked at, so that the first in the file is the one reported.
        let batches: Vec<Result<_>> = blocks.par_iter().map(|block| parse(block, &is_text)).collect();
        let batches: Vec<_> = batches.into_iter().try_collect()?;
        let pieces = |&column: &usize| batches.iter().map(|batch| batch[column].clone()).collect();
        let columns: Vec<Option<Vec<_>>> = all.iter().map(pieces).collect();
        if columns.iter().all(Option::is_some) {
            return Ok(columns.into_iter().flatten().collect());
        }
        columns.iter().positions(Option::is_none).for_each(|column| is_text[column] = true);
    }
}
