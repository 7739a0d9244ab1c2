//! The events of a MEDS shard, shown to the extractors as rows of the dictionary's tables.

use itertools::Itertools;

use crate::convert::dictionary::MedsTable;
use crate::convert::engine::Engine;
use crate::convert::event::RowKey;
use crate::convert::extract::Extractor;
use crate::convert::interpret::{EventFields, skip_patterns};
use crate::convert::raw_table::{Advance, Field, RawRow, RawTable};
use crate::error::Result;
use crate::io::Cell;

/// Columns that a shard does not have, because they come from a code or from a second row, are numbered from here,
/// beyond any real one.
const MADE: usize = 1 << 30;

/// The rows of a shard that stand for one of the dictionary's tables.
struct ShardTable<'e, 'a> {
    prefixes: &'a MedsTable,
    extractor: Extractor<'e, 'a>,
    starts: Vec<Half>,
    ends: Vec<Half>,
}

/// The start or the end of an interval. A start's value is its rate, and an end's its amount.
struct Half {
    order: OrderKey,
    stay: Option<i64>,
    time: i64,
    value: Option<f64>,
    unit: String,
    is_skipped: bool,
}

/// What the two halves of an interval share.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct OrderKey {
    subject: i64,
    /// The extractor's number for the item.
    item: usize,
    /// Empty if there is no column for it.
    id: String,
}

pub(in crate::convert) fn scan_shard(mut shard: RawTable, engine: &Engine, advance: &Advance) -> Result<()> {
    let standard = EventFields {
        patient: shard.field(&["subject_id"])?,
        stay: shard.optional(&[&engine.recipe.meds.stay])?,
        time: shard.field(&["time"])?,
        code: shard.field(&["code"])?,
        value: shard.optional(&["numeric_value"])?,
        unit: shard.optional(&["unit"])?,
        ..EventFields::default()
    };
    let order = shard.optional(&engine.recipe.meds.order)?;
    let mut tables = Vec::new();
    for (name, spec) in engine.recipe.used_tables() {
        let Some(prefixes) = &spec.meds else { continue };
        let skip = skip_patterns(spec, |column| shard.optional(&[column]))?;
        let fields = if prefixes.end.is_some() {
            // In the order of the cells in `take_intervals`.
            let [stay, patient, time, end, value, unit, rate, rate_unit] =
                std::array::from_fn(|index| Field::default().or(MADE + index, ""));
            EventFields { stay, patient, time, end, value, unit, rate, rate_unit, skip, ..EventFields::default() }
        } else {
            // A row's text is left out where it is only the number.
            let text = shard.optional(&["text_value", "numeric_value"])?;
            EventFields { unit: standard.unit.clone().or(MADE, "code"), text, skip, ..standard.clone() }
        };
        let extractor = Extractor::new(engine, name, fields, &mut shard)?;
        tables.push(ShardTable { prefixes, extractor, starts: Vec::new(), ends: Vec::new() });
    }
    shard.scan(None, advance, |row| {
        let code = standard.code.code(row).text();
        tables.iter_mut().try_for_each(|table| table.take(row, &code, &standard, &order))
    })?;
    tables.into_iter().try_for_each(ShardTable::take_intervals)
}

impl ShardTable<'_, '_> {
    fn take(&mut self, row: &RawRow, code: &str, standard: &EventFields, order: &Field) -> Result<()> {
        let as_end = self.prefixes.end.as_ref().and_then(|prefix| code.strip_prefix(prefix.as_str()));
        let Some(rest) = as_end.or_else(|| code.strip_prefix(self.prefixes.start.as_str())) else { return Ok(()) };
        // After a prefix comes `item//unit`, and a unit may hold a single slash.
        let split =
            rest.as_bytes().windows(2).position(|pair| pair == b"//").filter(|_| !self.prefixes.start.is_empty());
        let (item, unit) = split.map_or((rest, ""), |at| (&rest[..at], &rest[at + 2..]));
        let (item, unit) = (Cell::from_text(item), Cell::from_text(unit));
        if self.prefixes.end.is_none() {
            return self.extractor.take(&|column| if column == MADE { unit } else { row(column) }, item);
        }
        let subject = standard.patient.required_id(row)?;
        self.extractor.cover(Some(RowKey::Patient(subject)));
        let Some((time, item)) = standard.time.time(row)?.zip(self.extractor.find(item)) else { return Ok(()) };
        (if as_end.is_some() { &mut self.ends } else { &mut self.starts }).push(Half {
            order: OrderKey { subject, item, id: order.cell(row).text().into_owned() },
            stay: standard.stay.id(row)?,
            time,
            value: standard.value.number(row)?,
            unit: standard.unit.find(row).map_or(unit, |(cell, _)| cell).text().into_owned(),
            is_skipped: self.extractor.fields.skips(row),
        });
        Ok(())
    }

    fn take_intervals(self) -> Result<()> {
        let Self { mut extractor, mut starts, mut ends, .. } = self;
        for halves in [&mut starts, &mut ends] {
            halves.sort_by(|a, b| (&a.order, a.time).cmp(&(&b.order, b.time)));
        }
        let [start_keys, end_keys] =
            [&starts, &ends].map(|all| all.iter().map(|half| (&half.order, half.time)).collect_vec());
        for (start, end) in starts.iter().zip(pair(&start_keys, &end_keys)) {
            // An order that has one start and one end, in the wrong order, is reversed and not open.
            let of_order = |all: &[Half]| {
                all.partition_point(|half| half.order < start.order)
                    ..all.partition_point(|half| half.order <= start.order)
            };
            let is_only = || !start.order.id.is_empty() && of_order(&starts).len() == 1;
            let end = end.or_else(|| of_order(&ends).exactly_one().ok().filter(|_| is_only())).map(|end| &ends[end]);
            let cells = [
                start.stay.map(Cell::Integer),
                Some(Cell::Integer(start.order.subject)),
                Some(Cell::Time(start.time)),
                end.map(|end| Cell::Time(end.time)),
                end.and_then(|end| end.value).map(Cell::Number),
                end.map(|end| Cell::from_text(&end.unit)),
                start.value.map(Cell::Number),
                Some(Cell::from_text(&start.unit)),
            ];
            let row = |column: usize| column.checked_sub(MADE).and_then(|index| cells[index]).unwrap_or(Cell::Empty);
            extractor.extract(&row, start.order.item, start.is_skipped || end.is_some_and(|end| end.is_skipped))?;
        }
        extractor.finish();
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
