//! From rows to events: which rules want a row, and what it says by each.

use std::collections::{BTreeMap, HashMap, HashSet};

use regex::bytes::Regex;
use xxhash_rust::xxh3::xxh3_64;

use super::cell::{Cell, Fault, Field, Row, in_column};
use super::dictionary::{EventTable, Kind, Names, OpenEnd};
use super::engine::Feed;
use super::event::{Action, Event, Link};
use super::grid::USUAL_WEIGHT;
use super::length::{DAY, FOREVER};
use super::recipe::{Chosen, Recipe, Rule, compile};
use super::scan::RawTable;
use super::tally::Reason;
use crate::error::{Error, Result};
use crate::io::truth_value;

/// Item ids below this are looked up by index.
const DENSE_CODES: i64 = 1 << 20;

/// Where a table's fields are in its rows.
#[derive(Debug, Clone, Default)]
pub(super) struct Layout {
    pub keys: Vec<(Link, Field)>,
    pub code: Field,
    pub time: Field,
    pub end: Field,
    pub value: Field,
    pub unit: Field,
    pub rate: Field,
    pub rate_unit: Field,
    pub text: Field,
    pub skip: Vec<(Field, Regex)>,
}

impl Layout {
    pub fn new(spec: &EventTable, table: &mut RawTable) -> Result<Self> {
        let keys = [(Link::Stay, &spec.stay), (Link::Admission, &spec.admission), (Link::Patient, &spec.patient)];
        let keys = keys.into_iter().filter(|(_, names)| !names.is_empty());
        Ok(Self {
            keys: keys.map(|(link, names)| Ok((link, table.field(names)?))).collect::<Result<_>>()?,
            code: table.field(&spec.code)?,
            time: table.field(&spec.time)?,
            end: table.field(&spec.end)?,
            value: table.field(&spec.value)?,
            unit: table.field(&spec.unit)?,
            rate: table.field(&spec.rate)?,
            rate_unit: table.field(&spec.rate_unit)?,
            text: table.field(&spec.text)?,
            skip: spec
                .skip
                .iter()
                .map(|(name, text)| Ok((table.field(&[name])?, whole(text)?)))
                .collect::<Result<_>>()?,
        })
    }

    pub fn skips(&self, row: &Row) -> bool {
        self.skip.iter().any(|(field, pattern)| match field.cell(row) {
            Cell::Empty => false,
            Cell::Text(text) => pattern.is_match(text),
            number => pattern.is_match(number.to_string().as_bytes()),
        })
    }

    fn key(&self, row: &Row) -> std::result::Result<Option<(Link, i64)>, Fault> {
        for (link, field) in &self.keys {
            if let Some(id) = field.id(row)? {
                return Ok(Some((*link, id)));
            }
        }
        Ok(None)
    }
}

/// A pattern that must match a cell's whole text.
pub(super) fn whole(pattern: &str) -> Result<Regex> {
    compile(&format!("^(?:{pattern})$")).map_err(|problem| Error::usage(format!("`skip`: {problem}")))
}

/// What a scan saw of a table, wanted or not.
#[derive(Debug, Default)]
pub(super) struct Coverage {
    pub has_rows: bool,
    /// Only for a table that covers every stay.
    pub keys: HashSet<(Link, i64)>,
}

/// Turns the rows of one table into events.
pub(super) struct Extractor<'r> {
    pub name: &'r str,
    pub coverage: Coverage,
    spec: &'r EventTable,
    layout: Layout,
    readers: Vec<Reader<'r>>,
    /// For each code met so far: its hash, which is the same in every part of a table, and the readers that want it.
    wanted_by: Vec<(u32, Vec<usize>)>,
    /// Each code's place in `wanted_by`, plus 1.
    dense_codes: Vec<u32>,
    other_codes: HashMap<Vec<u8>, u32>,
    /// Rows in a run often share their time.
    last_time: (Vec<u8>, i64),
}

/// A rule with its own columns.
struct Reader<'r> {
    index: u16,
    rule: &'r Rule,
    concept: &'r Chosen,
    value: Field,
    rate: Field,
    text: Field,
}

/// What a row says, apart from who and when.
struct Reading {
    action: Action,
    value: f64,
    by_weight: bool,
}

type Verdict<T> = std::result::Result<T, Reason>;

impl<'r> Extractor<'r> {
    /// `table` has the columns that rules name in place of the layout's.
    pub fn new(recipe: &'r Recipe, name: &'r str, layout: Layout, table: &mut RawTable) -> Result<Self> {
        let mut readers = Vec::new();
        for (index, rule) in recipe.rules.iter().enumerate().filter(|(_, rule)| rule.source.table == name) {
            let mut own =
                |names: &Names, usual: &Field| if names.is_empty() { Ok(usual.clone()) } else { table.field(names) };
            readers.push(Reader {
                index: index.try_into().map_err(|_| Error::usage("the concepts have too many sources"))?,
                rule,
                concept: &recipe.concepts[rule.concept],
                value: own(&rule.source.value, &layout.value)?,
                rate: own(&rule.source.rate, &layout.rate)?,
                text: own(&rule.source.text, &layout.text)?,
            });
        }
        Ok(Self {
            name,
            coverage: Coverage::default(),
            spec: &recipe.tables[name],
            layout,
            readers,
            wanted_by: Vec::new(),
            dense_codes: Vec::new(),
            other_codes: HashMap::new(),
            last_time: (Vec::new(), 0),
        })
    }

    /// Whether intervals start and end on whole days.
    pub fn has_only_dates(&self) -> bool {
        self.layout.end.0.iter().any(|(_, name)| self.spec.end_of_day.contains(name))
    }

    /// Notes that the table has a row, with this key.
    #[inline]
    pub fn cover(&mut self, key: Option<(Link, i64)>) {
        self.coverage.has_rows = true;
        if let Some(key) = key.filter(|_| self.spec.covers_every_stay) {
            self.coverage.keys.insert(key);
        }
    }

    pub fn wants(&mut self, code: Cell) -> bool {
        let slot = self.slot(code);
        !self.wanted_by[slot].1.is_empty()
    }

    /// Most rows are not wanted, so nothing but the code is parsed before that is known.
    #[inline]
    pub fn take(&mut self, row: &Row, feed: &mut Feed) -> std::result::Result<(), Fault> {
        self.cover(if self.spec.covers_every_stay { self.layout.key(row)? } else { None });
        let slot = self.slot(match self.layout.code.0[..] {
            [(column, _)] => row(column),
            _ => self.layout.code.cell(row),
        });
        if self.wanted_by[slot].1.is_empty() { Ok(()) } else { self.take_wanted(row, slot, feed) }
    }

    #[inline]
    fn slot(&mut self, code: Cell) -> usize {
        let dense = code.plain_integer().filter(|code| (0..DENSE_CODES).contains(code)).map(|code| code as usize);
        match dense.and_then(|code| self.dense_codes.get(code)) {
            Some(&known) if known > 0 => known as usize - 1,
            _ => self.slot_slowly(code, dense),
        }
    }

    fn slot_slowly(&mut self, code: Cell, dense: Option<usize>) -> usize {
        let known = match (dense, code) {
            (Some(index), _) => {
                self.dense_codes.resize(self.dense_codes.len().max(index + 1), 0);
                &mut self.dense_codes[index]
            }
            (None, Cell::Number(_)) if let Ok(id) = code.id() => return self.slot(Cell::Integer(id)),
            (None, Cell::Text(text)) if let Some(known) = self.other_codes.get(text) => return *known as usize - 1,
            (None, Cell::Text(text)) => self.other_codes.entry(text.to_vec()).or_default(),
            (None, _) => self.other_codes.entry(code.to_string().into_bytes()).or_default(),
        };
        if *known == 0 {
            let text = code.to_string().to_lowercase();
            let spellings = [text.as_str(), text.strip_suffix(".0").unwrap_or(&text)];
            let wants = |reader: &usize| spellings.iter().any(|code| self.readers[*reader].rule.takes(code));
            let hash = xxh3_64(spellings[1].as_bytes()) as u32;
            self.wanted_by.push((hash, (0..self.readers.len()).filter(wants).collect()));
            *known = self.wanted_by.len() as u32;
        }
        *known as usize - 1
    }

    fn take_wanted(&mut self, row: &Row, slot: usize, feed: &mut Feed) -> std::result::Result<(), Fault> {
        let is_skipped = self.layout.skips(row);
        let key = self.layout.key(row)?;
        let time = read_time(&self.layout.time, row, self.spec, &mut self.last_time)?;
        let end = read_time(&self.layout.end, row, self.spec, &mut self.last_time)?;
        for reader in self.wanted_by[slot].1.iter().map(|&reader| &self.readers[reader]) {
            let tally = feed.tally(reader.rule.concept);
            let reading = if is_skipped { Err(Reason::Skipped) } else { reader.read(row, &self.layout)? };
            let timed = reading.and_then(|reading| {
                let time = time.ok_or(Reason::NoTime)?;
                Ok((self.interval(reader, &reading, time, end)?, reading))
            });
            let ((time, until), Reading { action, value, by_weight }) = match timed {
                Ok(timed) => timed,
                Err(reason) => {
                    tally.drop(reason);
                    continue;
                }
            };
            tally.accept((reader.concept.kind == Kind::Value).then_some(value));
            tally.open_ended += u64::from(action == Action::Span && end.is_none() && reader.rule.source.hold.is_none());
            if let Some((link, key)) = key {
                let channel = reader.channel(self.wanted_by[slot].0);
                feed.push(link, Event { key, time, end: until, value, channel, rule: reader.index, action, by_weight });
            }
        }
        Ok(())
    }

    fn interval(&self, reader: &Reader, reading: &Reading, time: i64, end: Option<i64>) -> Verdict<(i64, i64)> {
        let hold = reader.rule.source.hold.map(|hold| hold.0);
        match (reading.action, hold, end) {
            (Action::Stop, ..) => Ok((time, time + FOREVER)),
            (Action::Point, ..) if reader.concept.kind == Kind::Value => Ok((time, time)),
            (Action::Span | Action::Start | Action::Renew, Some(hold), _) => Ok((time, time + hold)),
            (.., Some(end)) if end < time => Err(Reason::Reversed),
            // An amount given over an interval is known when that ends.
            (Action::Point, _, Some(end)) => Ok((end, end)),
            (Action::Point, ..) if self.layout.end.exists() => Err(Reason::NoTime),
            (Action::Point, ..) => Ok((time, time)),
            (.., Some(end)) => Ok((time, end)),
            (.., None) => Ok((time, if self.spec.open_end == OpenEnd::Stay { time + FOREVER } else { time })),
        }
    }
}

fn read_time(
    field: &Field,
    row: &Row,
    spec: &EventTable,
    last: &mut (Vec<u8>, i64),
) -> std::result::Result<Option<i64>, Fault> {
    let Some((cell, name)) = field.find(row) else { return Ok(None) };
    if last.0.is_empty() || cell.bytes() != last.0 {
        last.1 = cell.time().map_err(in_column(name))?;
        cell.bytes().clone_into(&mut last.0);
    }
    let is_date = spec.end_of_day.iter().any(|column| column == name);
    Ok(Some(if is_date { end_of_day(last.1) } else { last.1 }))
}

pub(super) fn end_of_day(time: i64) -> i64 {
    time - time.rem_euclid(DAY) + DAY - 1
}

impl Reader<'_> {
    /// A later row replaces an earlier one of its channel: each drug has its own, and so has each rate column.
    fn channel(&self, code_hash: u32) -> u32 {
        let source = &self.rule.source;
        let column = if source.rate.is_empty() { 0 } else { u32::from(self.index) + 1 };
        if self.rate.exists() || source.per_code == Some(true) { code_hash ^ column } else { 0 }
    }

    fn read(&self, row: &Row, layout: &Layout) -> std::result::Result<Verdict<Reading>, Fault> {
        let Rule { on, off, unless, source, .. } = self.rule;
        let says = |pattern: &Option<Regex>| {
            pattern.as_ref().is_some_and(|pattern| match self.text.cell(row) {
                cell @ (Cell::Empty | Cell::Text(_)) => pattern.is_match(cell.bytes()),
                number => pattern.is_match(number.to_string().as_bytes()),
            })
        };
        let plain = |action, value| Reading { action, value, by_weight: false };
        let (kind, is_interval) = (self.concept.kind, layout.end.exists());
        // What nothing can switch off is a span, so that a dose with a short hold does not cut a longer one short.
        let can_switch = self.rate.exists() || self.concept.entry.from.iter().any(|source| source.off.is_some());
        let begin = if is_interval || !can_switch { Action::Span } else { Action::Start };
        if says(unless) {
            return Ok(Err(Reason::OtherText));
        }
        if kind != Kind::Value && !says(on) && says(off) {
            return Ok(Ok(plain(Action::Stop, 0.0)));
        }
        if on.is_some() && !says(on) {
            return Ok(Err(Reason::OtherText));
        }
        let uses_rate = self.rate.exists() && kind != Kind::Value && (is_interval || source.hold.is_some());
        if kind == Kind::State && !uses_rate && (on.is_some() || off.is_some()) {
            return Ok(if on.is_some() { Ok(plain(begin, 0.0)) } else { Err(Reason::OtherText) });
        }
        let rate = if uses_rate { self.rate.number(row)? } else { None };
        let value = self.value.number(row)?;
        Ok(match (kind, rate) {
            (_, Some(rate)) if rate <= 0.0 && !is_interval => Ok(plain(Action::Stop, 0.0)),
            (_, Some(rate)) if rate <= 0.0 => Err(Reason::NoValue),
            (Kind::State, Some(_)) => Ok(plain(begin, 0.0)),
            (_, Some(rate)) => self.convert_rate(rate, layout.rate_unit.cell(row), begin),
            // In an infusion chart, an amount between two rates shows that the drug still runs.
            _ if uses_rate && !is_interval => {
                value.filter(|&amount| amount > 0.0).map(|_| plain(Action::Renew, 0.0)).ok_or(Reason::NoValue)
            }
            (Kind::State, None) => {
                // An empty dose was still given, but an empty cell in the concept's own column says nothing.
                let value = value.or_else(|| truth_value(&self.value.cell(row).to_string()));
                let is_given = value.map_or(source.value.is_empty(), |dose| dose > 0.0);
                is_given.then(|| plain(begin, 0.0)).ok_or(Reason::NoValue)
            }
            _ => (value.ok_or(Reason::NoValue))
                .and_then(|value| self.convert_value(value, || layout.unit.cell(row)))
                .map(|value| plain(Action::Point, value)),
        })
    }

    fn scale(&self, value: f64) -> f64 {
        let source = &self.rule.source;
        let value = (value - source.subtract.unwrap_or(0.0)) * source.multiply.unwrap_or(1.0);
        let value = source.divide.map_or(value, |divisor| value / divisor);
        if source.fraction_to_percent && value <= 1.0 { value * 100.0 } else { value }
    }

    fn convert_value<'a>(&self, value: f64, unit: impl FnOnce() -> Cell<'a>) -> Verdict<f64> {
        let Chosen { entry, range, .. } = self.concept;
        let factor = if entry.units.is_empty() { Some(1.0) } else { factor(&entry.units, unit()) };
        let value = self.scale(value * factor.ok_or(if value == 0.0 { Reason::NoValue } else { Reason::UnknownUnit })?);
        let is_valid = (range[0]..=range[1]).contains(&value) && !(entry.drop_zero && value == 0.0);
        if is_valid { Ok(value) } else { Err(Reason::OutOfRange) }
    }

    fn convert_rate(&self, rate: f64, unit: Cell, action: Action) -> Verdict<Reading> {
        let entry = &self.concept.entry;
        let (factor, by_weight) = match factor(&entry.rate_units, unit) {
            Some(factor) => (factor, false),
            None => (factor(&entry.rate_units_by_weight, unit).ok_or(Reason::UnknownUnit)?, true),
        };
        let value = self.scale(rate * factor);
        let for_usual_weight = if by_weight { value / USUAL_WEIGHT } else { value };
        let is_valid = for_usual_weight <= entry.max_rate.unwrap_or(f64::MAX);
        if is_valid { Ok(Reading { action, value, by_weight }) } else { Err(Reason::OutOfRange) }
    }
}

fn factor(units: &BTreeMap<String, f64>, unit: Cell) -> Option<f64> {
    units.iter().find(|(name, _)| name.as_bytes().eq_ignore_ascii_case(unit.bytes())).map(|(_, factor)| *factor)
}
