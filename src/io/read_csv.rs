//! Delimited text, in batches of text or whole with a block per thread.

use std::fs::File;
use std::io::BufReader;
use std::path::Path;
use std::sync::mpsc::sync_channel;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema};
use itertools::Itertools;
use rayon::prelude::*;

use super::Table;
use super::blocks::{MAX_TEXT_BYTES, OPENING_BYTES, TextBlock, TextBlocks};
use super::infer::{join, read_decimal_commas, text_column, typed_column};
use super::input::{Container, damaged};
use super::records::{CsvParser, Dialect};
use super::stream::{RowFilter, TableReader, Visit};
use super::table::check_size;
use crate::error::Result;
use crate::progress::Progress;

/// A block has this much text for each column: little enough to stay in the cache, and enough to be worth an array.
const BYTES_PER_COLUMN: usize = 1 << 15;
const MAX_BLOCK_BYTES: usize = 1 << 25;
const BLOCKS_AHEAD: usize = 8;

pub(super) struct CsvReader {
    header: Table,
    parser: CsvParser,
    blocks: Box<dyn Iterator<Item = Result<TextBlock>> + Send>,
}

impl CsvReader {
    pub fn new(path: &Path, container: Container, file: BufReader<File>, dialect: Dialect) -> Result<Self> {
        let source = path.display().to_string();
        let mut text = TextBlocks::new(container, file).map_err(damaged(&source))?;
        let mut opening = text.next(OPENING_BYTES).map_err(damaged(&source))?;
        let parser = CsvParser::new(&mut opening, source.clone(), dialect)?;
        let fields = parser.names.iter().map(|name| Field::new(name, DataType::Utf8, true)).collect_vec();
        let bytes = (BYTES_PER_COLUMN * fields.len()).min(MAX_BLOCK_BYTES);
        let header = Table::new(&source, RecordBatch::new_empty(Schema::new(fields).into()));
        let later = std::iter::repeat_with(move || text.next(bytes).map_err(damaged(&source)));
        let later = later.take_while(|block| !block.as_ref().is_ok_and(|block| block.text.is_empty()));
        Ok(Self { header, parser, blocks: Box::new(std::iter::once(Ok(opening)).chain(later)) })
    }
}

impl TableReader for CsvReader {
    fn header(&self) -> &Table {
        &self.header
    }

    fn stream(self: Box<Self>, columns: &[usize], mut filter: Option<RowFilter>, visit: &mut Visit) -> Result<()> {
        let Self { parser, mut blocks, .. } = *self;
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
        let Self { header, parser, blocks } = *self;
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
    let parse = |block, columns: &[usize]| progress.check().and_then(|()| parser.parse(block, columns, None));
    let all = (0..parser.names.len()).collect_vec();
    let typed = |block| Ok(parse(block, &all)?.columns.iter().map(|text| typed_column(text.as_string())).collect_vec());
    // All are parsed before any error is looked at, so that the first in the file is the one reported.
    let batches: Vec<Result<_>> = blocks.par_iter().map(typed).collect();
    let mut batches: Vec<_> = batches.into_iter().try_collect()?;

    // Where another block has shown a column to be of text, its numbers are read again as they were written.
    let is_text = |piece: &ArrayRef| piece.data_type().is_string();
    let texts = all.iter().copied().filter(|&column| batches.iter().any(|batch| is_text(&batch[column]))).collect_vec();
    batches.par_iter_mut().zip(&blocks).try_for_each(|(batch, block)| -> Result<()> {
        let has_numbers = |piece: &ArrayRef| !is_text(piece) && piece.null_count() < piece.len();
        if texts.iter().any(|&column| has_numbers(&batch[column])) {
            for (&column, text) in texts.iter().zip(parse(block, &texts)?.columns) {
                batch[column] = text_column(text.as_string());
            }
        }
        Ok(())
    })?;
    Ok(all.iter().map(|&column| batches.iter().map(|batch| batch[column].clone()).collect()).collect())
}
