//! The events of a MEDS shard, shown to the extractors as rows of the dictionary's tables.

use itertools::Itertools;

use super::Job;
use crate::convert::cell::{Cell, Fault, Field, Row};
use crate::convert::dictionary::MedsTable;
use crate::convert::engine::Feed;
use crate::convert::event::Link;
use crate::convert::extract::{Coverage, Extractor, Layout, whole};
use crate::convert::recipe::Recipe;
use crate::convert::scan::{Advance, RawTable};
use crate::error::Result;

/// Columns that a shard does not have, because they come from its codes or from a second row. They are numbered from
/// here, beyond any real one.
const MADE: usize = 1 << 30;
const MADE_NAMES: [&str; 10] =
    ["stay", "subject_id", "code", "time", "end", "value", "unit", "rate", "rate_unit", "skipped"];

fn made(name: &str) -> Field {
    Field(Vec::from_iter(MADE_NAMES.iter().position(|own| *own == name).map(|index| (MADE + index, name.into()))))
}

pub(super) struct ShardJob<'r> {
    shard: RawTable,
    columns: Columns,
    tables: Vec<Table<'r>>,
}

struct Columns {
    subject: Field,
    stay: Field,
    time: Field,
    code: Field,
    value: Field,
    unit: Field,
    order: Field,
}

struct Table<'r> {
    prefixes: &'r MedsTable,
    /// Only its `skip`, over the shard's own columns.
    skip: Layout,
    extractor: Extractor<'r>,
    starts: Vec<Half>,
    ends: Vec<Half>,
}

/// The start or the end of an interval. A start's value is its rate, and an end's its amount.
struct Half {
    /// What the two halves share: the subject, the item, and the order if there is a column for it.
    key: (i64, String, String),
    stay: Option<i64>,
    time: i64,
    value: Option<f64>,
    unit: Vec<u8>,
    is_skipped: bool,
}

impl<'r> ShardJob<'r> {
    pub fn new(recipe: &'r Recipe, mut shard: RawTable, stay: Option<&str>, order: &[String]) -> Result<Self> {
        let columns = Columns {
            subject: shard.field(&["subject_id"])?,
            stay: shard.optional(stay.as_slice()),
            time: shard.field(&["time"])?,
            code: shard.field(&["code"])?,
            value: shard.optional(&["numeric_value"]),
            unit: shard.optional(&["unit"]),
            order: shard.optional(order),
        };
        let mut tables = Vec::new();
        for (name, spec) in recipe.used_tables() {
            let Some(prefixes) = &spec.meds else { continue };
            let skip = spec.skip.iter().map(|(column, text)| Ok((shard.optional(&[column]), whole(text)?)));
            let skip = Layout { skip: skip.collect::<Result<_>>()?, ..Layout::default() };
            let layout = if prefixes.end.is_some() {
                Layout {
                    keys: vec![(Link::Stay, made("stay")), (Link::Patient, made("subject_id"))],
                    code: made("code"),
                    time: made("time"),
                    end: made("end"),
                    value: made("value"),
                    unit: made("unit"),
                    rate: made("rate"),
                    rate_unit: made("rate_unit"),
                    text: Field::default(),
                    skip: vec![(made("skipped"), whole("yes")?)],
                }
            } else {
                Layout {
                    keys: vec![(Link::Stay, columns.stay.clone()), (Link::Patient, columns.subject.clone())],
                    code: made("code"),
                    time: columns.time.clone(),
                    value: columns.value.clone(),
                    unit: Field([columns.unit.0.clone(), made("unit").0].concat()),
                    // A row's text is left out where it is only the number.
                    text: shard.optional(&["text_value", "numeric_value"]),
                    ..skip.clone()
                }
            };
            let extractor = Extractor::new(recipe, name, layout, &mut shard)?;
            tables.push(Table { prefixes, skip, extractor, starts: Vec::new(), ends: Vec::new() });
        }
        Ok(Self { shard, columns, tables })
    }
}

impl Job for ShardJob<'_> {
    fn size(&self) -> u64 {
        self.shard.size
    }

    fn run(&mut self, feed: &mut Feed, advance: &Advance) -> Result<()> {
        self.shard.scan(advance, &mut |row| {
            let code = self.columns.code.cell(row).bytes();
            self.tables.iter_mut().try_for_each(|table| table.take(row, code, &self.columns, feed))
        })?;
        self.tables.iter_mut().try_for_each(|table| table.take_intervals(feed)).map_err(|fault| self.shard.error(fault))
    }

    fn into_coverage(self: Box<Self>) -> Vec<(String, Coverage)> {
        self.tables.into_iter().map(|table| (table.extractor.name.to_owned(), table.extractor.coverage)).collect()
    }
}

impl Table<'_> {
    fn take(&mut self, row: &Row, code: &[u8], columns: &Columns, feed: &mut Feed) -> std::result::Result<(), Fault> {
        let after = |prefix: &String| code.strip_prefix(prefix.as_bytes());
        let as_end = self.prefixes.end.as_ref().and_then(after);
        let Some(rest) = as_end.or_else(|| after(&self.prefixes.start)) else { return Ok(()) };
        // After a prefix comes `item//unit`, and a unit may hold a single slash.
        let split = rest.windows(2).position(|pair| pair == b"//").filter(|_| !self.prefixes.start.is_empty());
        let (item, unit) = split.map_or((rest, &[][..]), |at| (&rest[..at], &rest[at + 2..]));
        let (item, unit) = (Cell::from_bytes(item), Cell::from_bytes(unit));
        if self.prefixes.end.is_none() {
            let cell = |column: usize| match column.checked_sub(MADE).map(|index| MADE_NAMES[index]) {
                None => row(column),
                Some("code") => item,
                Some(_) => unit,
            };
            return self.extractor.take(&cell, feed);
        }
        let subject = columns.subject.id(row)?.ok_or_else(|| columns.subject.empty())?;
        self.extractor.cover(Some((Link::Patient, subject)));
        let Some(time) = columns.time.time(row)?.filter(|_| self.extractor.wants(item)) else { return Ok(()) };
        (if as_end.is_some() { &mut self.ends } else { &mut self.starts }).push(Half {
            key: (subject, item.to_string(), columns.order.cell(row).to_string()),
            stay: columns.stay.id(row)?,
            time,
            value: columns.value.number(row)?,
            unit: columns.unit.find(row).map_or(unit, |(cell, _)| cell).bytes().to_vec(),
            is_skipped: self.skip.skips(row),
        });
        Ok(())
    }

    fn take_intervals(&mut self, feed: &mut Feed) -> std::result::Result<(), Fault> {
        let [starts, ends] = [&mut self.starts, &mut self.ends].map(|halves| {
            halves.sort_by(|a, b| (&a.key, a.time).cmp(&(&b.key, b.time)));
            std::mem::take(halves)
        });
        let [start_keys, end_keys] =
            [&starts, &ends].map(|all| all.iter().map(|half| (&half.key, half.time)).collect_vec());
        for (start, end) in starts.iter().zip(pair(&start_keys, &end_keys)) {
            // An order that has one start and one end, in the wrong order, is reversed and not open.
            let of_order = |keys: &[(&_, i64)]| {
                keys.partition_point(|(key, _)| *key < &start.key)..keys.partition_point(|(key, _)| *key <= &start.key)
            };
            let is_only = || !start.key.2.is_empty() && of_order(&start_keys).len() == 1;
            let end =
                end.or_else(|| of_order(&end_keys).exactly_one().ok().filter(|_| is_only())).map(|end| &ends[end]);
            let number = |value: Option<f64>| value.map_or(Cell::Empty, Cell::Number);
            let is_skipped = start.is_skipped || end.is_some_and(|end| end.is_skipped);
            let cell = |column: usize| match column.checked_sub(MADE).map(|index| MADE_NAMES[index]) {
                Some("stay") => start.stay.map_or(Cell::Empty, Cell::Integer),
                Some("subject_id") => Cell::Integer(start.key.0),
                Some("code") => Cell::from_bytes(start.key.1.as_bytes()),
                Some("time") => Cell::Time(start.time),
                Some("end") => end.map_or(Cell::Empty, |end| Cell::Time(end.time)),
                Some("value") => number(end.and_then(|end| end.value)),
                Some("unit") => end.map_or(Cell::Empty, |end| Cell::from_bytes(&end.unit)),
                Some("rate") => number(start.value),
                Some("rate_unit") => Cell::from_bytes(&start.unit),
                Some("skipped") if is_skipped => Cell::Text(b"yes"),
                _ => Cell::Empty,
            };
            self.extractor.take(&cell, feed)?;
        }
        Ok(())
    }
}

/// For each start, the first unused end with its key that is not earlier. Both lists are sorted by key and time.
pub(super) fn pair<K: Ord>(starts: &[(K, i64)], ends: &[(K, i64)]) -> Vec<Option<usize>> {
    let mut next = 0;
    let find = |start: &(K, i64)| {
        next += ends[next..].partition_point(|end| end < start);
        let found = ends.get(next).filter(|end| end.0 == start.0).map(|_| next);
        next += usize::from(found.is_some());
        found
    };
    starts.iter().map(find).collect()
}
