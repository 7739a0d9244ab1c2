//! Which rules want each row of a table.

use rustc_hash::{FxHashMap, FxHashSet};
use xxhash_rust::xxh3::xxh3_64;

use super::counts::DropReason;
use super::dictionary::EventTable;
use super::engine::{Engine, Extracted};
use super::event::{EventKind, RowKey};
use super::interpret::{BoundRule, EventFields};
use super::length::end_of_day;
use super::raw_table::{Advance, Field, RawRow, RawTable, in_column};
use crate::error::Result;
use crate::io::{Cell, RowFilter};

/// Enough that threads seldom meet at the engine's lock, and few enough to stay in the cache.
const PENDING_ROWS: usize = 1 << 12;

/// Turns the rows of one table into events for the engine.
pub(super) struct Extractor<'e, 'a> {
    engine: &'e Engine<'a>,
    name: &'a str,
    spec: &'a EventTable,
    pub fields: EventFields,
    rules: Vec<BoundRule<'a>>,
    wanted: Vec<WantedCode>,
    /// The codes met so far, each with its place in `wanted` if it has one.
    numbered_codes: FxHashMap<i64, Option<usize>>,
    named_codes: FxHashMap<String, Option<usize>>,
    last_time: LastTime,
    pending: Vec<Extracted>,
    /// `None` until the table has a row.
    seen_keys: Option<FxHashSet<RowKey>>,
}

struct WantedCode {
    /// The same in every part of a table.
    hash: u32,
    rules: Vec<usize>,
}

impl<'e, 'a> Extractor<'e, 'a> {
    /// For a table whose rows are as the dictionary describes them.
    pub fn for_table(engine: &'e Engine<'a>, name: &str, table: &mut RawTable) -> Result<Self> {
        Self::new(engine, name, EventFields::new(&engine.recipe.tables[name], table)?, table)
    }

    /// `table` has the columns that rules name in place of those of `fields`.
    pub fn new(engine: &'e Engine<'a>, name: &str, fields: EventFields, table: &mut RawTable) -> Result<Self> {
        let recipe = engine.recipe;
        let (name, spec) = recipe.tables.get_key_value(name).expect("a source opens only the recipe's tables");
        let rules = (0..recipe.rules.len()).filter(|&index| recipe.rules[index].source.table == *name);
        Ok(Self {
            engine,
            name,
            spec,
            rules: rules.map(|index| BoundRule::new(recipe, index, &fields, table)).collect::<Result<_>>()?,
            fields,
            wanted: Vec::new(),
            numbered_codes: FxHashMap::default(),
            named_codes: FxHashMap::default(),
            last_time: LastTime::default(),
            pending: Vec::new(),
            seen_keys: None,
        })
    }

    /// Takes all the rows of its table.
    pub fn scan(mut self, table: &RawTable, advance: &Advance) -> Result<()> {
        let rules: Vec<_> = self.rules.iter().map(|bound| bound.rule).collect();
        let is_wanted = &|code: &str| rules.iter().any(|rule| rule.takes(code));
        let column = self.fields.code.lone_column().filter(|_| !self.spec.covers_every_stay);
        let filter = column.map(|column| RowFilter { column, is_wanted, answers: FxHashMap::default() });
        if table.scan(filter, advance, |row| self.take(row, self.fields.code.code(row)))? > 0 {
            self.cover(None);
        }
        self.finish();
        Ok(())
    }

    /// Most rows are not wanted, so nothing but the code is parsed before that is known.
    #[inline]
    pub fn take(&mut self, row: &RawRow, code: Cell) -> Result<()> {
        self.cover(if self.spec.covers_every_stay { self.fields.key(row)? } else { None });
        self.find(code).map_or(Ok(()), |wanted| self.extract(row, wanted, self.fields.skips(row)))
    }

    /// Notes that the table has a row, with this key.
    #[inline]
    pub fn cover(&mut self, key: Option<RowKey>) {
        let seen = self.seen_keys.get_or_insert_default();
        if let Some(key) = key.filter(|_| self.spec.covers_every_stay) {
            seen.insert(key);
        }
    }

    /// A number for the code, if any rule wants it.
    #[inline]
    pub fn find(&mut self, code: Cell) -> Option<usize> {
        let known = match code {
            Cell::Integer(number) => self.numbered_codes.get(&number),
            _ => self.named_codes.get(&*code.text()),
        };
        known.copied().unwrap_or_else(|| self.meet(code))
    }

    #[cold]
    fn meet(&mut self, code: Cell) -> Option<usize> {
        let text = code.text().to_lowercase();
        let plain = text.strip_suffix(".0").unwrap_or(&text);
        let rules: Vec<_> = (0..self.rules.len()).filter(|&index| self.rules[index].rule.takes(&text)).collect();
        let place = (!rules.is_empty()).then_some(self.wanted.len());
        self.wanted.extend(place.map(|_| WantedCode { hash: xxh3_64(plain.as_bytes()) as u32, rules }));
        match code {
            Cell::Integer(number) => self.numbered_codes.insert(number, place),
            _ => self.named_codes.insert(code.text().into_owned(), place),
        };
        place
    }

    /// Applies each rule that wants the code for which [`find`](Self::find) gave `wanted`.
    pub fn extract(&mut self, row: &RawRow, wanted: usize, is_skipped: bool) -> Result<()> {
        let (key, code) = (self.fields.key(row)?, &self.wanted[wanted]);
        let time = self.last_time.read(&self.fields.time, row, self.spec)?;
        let end = self.last_time.read(&self.fields.end, row, self.spec)?;
        for bound in code.rules.iter().map(|&index| &self.rules[index]) {
            let said = if is_skipped { Err(DropReason::Skipped) } else { bound.read(row)? };
            let event = said.and_then(|said| bound.event(said, time.ok_or(DropReason::NoTime)?, end, code.hash));
            let is_span = event.is_ok_and(|event| event.kind == EventKind::Span);
            let is_open = is_span && end.is_none() && bound.rule.source.hold.is_none();
            self.pending.push(Extracted { concept: bound.rule.concept, key, event, is_open });
        }
        if self.pending.len() >= PENDING_ROWS {
            self.engine.add(self.pending.drain(..));
        }
        Ok(())
    }

    pub fn finish(self) {
        self.engine.add(self.pending.into_iter());
        if let Some(keys) = self.seen_keys {
            self.engine.totals().coverage.entry(self.name.to_owned()).or_default().extend(keys);
        }
    }
}

/// Rows in a run often share their time, which is then parsed once.
#[derive(Default)]
struct LastTime {
    text: String,
    seconds: i64,
}

impl LastTime {
    #[inline]
    fn read(&mut self, field: &Field, row: &RawRow, spec: &EventTable) -> Result<Option<i64>> {
        let Some((cell, name)) = field.find(row) else { return Ok(None) };
        if cell != Cell::Text(&self.text) {
            self.seconds = cell.time().map_err(in_column(name))?;
            (if let Cell::Text(text) = cell { text } else { "" }).clone_into(&mut self.text);
        }
        let is_date = spec.end_of_day.iter().any(|column| column == name);
        Ok(Some(if is_date { end_of_day(self.seconds) } else { self.seconds }))
    }
}
