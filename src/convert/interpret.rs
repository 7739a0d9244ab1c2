//! What a wanted row says by one rule.

use std::collections::BTreeMap;

use regex::Regex;

use super::counts::DropReason;
use super::dictionary::{ConceptKind, EventTable, Names, OpenEnd};
use super::event::{Event, EventKind, RowKey};
use super::grid::USUAL_WEIGHT;
use super::length::FOREVER;
use super::raw_table::{Field, RawRow, RawTable};
use super::recipe::{Chosen, Recipe, SourceRule, compile};
use crate::error::{Error, Result};
use crate::io::Cell;

/// Where a table's fields are in its rows.
#[derive(Debug, Clone, Default)]
pub(super) struct EventFields {
    pub stay: Field,
    pub admission: Field,
    pub patient: Field,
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

impl EventFields {
    pub fn new(spec: &EventTable, table: &mut RawTable) -> Result<Self> {
        Ok(Self {
            stay: table.field(&spec.stay)?,
            admission: table.field(&spec.admission)?,
            patient: table.field(&spec.patient)?,
            code: table.field(&spec.code)?,
            time: table.field(&spec.time)?,
            end: table.field(&spec.end)?,
            value: table.field(&spec.value)?,
            unit: table.field(&spec.unit)?,
            rate: table.field(&spec.rate)?,
            rate_unit: table.field(&spec.rate_unit)?,
            text: table.field(&spec.text)?,
            skip: skip_patterns(spec, |name| table.field(&[name]))?,
        })
    }

    #[inline]
    pub fn skips(&self, row: &RawRow) -> bool {
        self.skip.iter().any(|(field, pattern)| field.find(row).is_some_and(|(cell, _)| pattern.is_match(&cell.text())))
    }

    #[inline]
    pub fn key(&self, row: &RawRow) -> Result<Option<RowKey>> {
        if let Some(id) = self.stay.id(row)? {
            return Ok(Some(RowKey::Stay(id)));
        }
        if let Some(id) = self.admission.id(row)? {
            return Ok(Some(RowKey::Admission(id)));
        }
        Ok(self.patient.id(row)?.map(RowKey::Patient))
    }
}

/// The columns of a table's `skip`, each with a pattern that must match a cell's whole text.
pub(super) fn skip_patterns(
    spec: &EventTable,
    mut field: impl FnMut(&str) -> Result<Field>,
) -> Result<Vec<(Field, Regex)>> {
    let whole = |text| compile(&format!("^(?:{text})$")).map_err(|problem| Error::usage(format!("`skip`: {problem}")));
    spec.skip.iter().map(|(name, text)| Ok((field(name)?, whole(text)?))).collect()
}

/// A rule with its own columns.
pub(super) struct BoundRule<'r> {
    index: u16,
    pub rule: &'r SourceRule,
    concept: &'r Chosen,
    open_end: OpenEnd,
    /// The table's, but for those that the rule names.
    fields: EventFields,
}

/// What a row says, apart from who and when.
pub(super) struct RowMeaning {
    kind: EventKind,
    value: f64,
    by_weight: bool,
}

type Usable<T> = std::result::Result<T, DropReason>;

impl<'r> BoundRule<'r> {
    pub fn new(recipe: &'r Recipe, index: usize, usual: &EventFields, table: &mut RawTable) -> Result<Self> {
        let rule = &recipe.rules[index];
        let mut pick =
            |names: &Names, usual: &Field| if names.is_empty() { Ok(usual.clone()) } else { table.field(names) };
        let (value, rate) = (pick(&rule.source.value, &usual.value)?, pick(&rule.source.rate, &usual.rate)?);
        Ok(Self {
            index: index.try_into().map_err(|_| Error::usage("the concepts have too many sources"))?,
            rule,
            concept: &recipe.concepts[rule.concept],
            open_end: recipe.tables[&rule.source.table].open_end,
            fields: EventFields { value, rate, text: pick(&rule.source.text, &usual.text)?, ..usual.clone() },
        })
    }

    /// Puts what a row says in time.
    #[inline]
    pub fn event(&self, said: RowMeaning, time: i64, end: Option<i64>, code_hash: u32) -> Usable<Event> {
        let (RowMeaning { kind, value, by_weight }, source) = (said, &self.rule.source);
        let (time, end) = match (kind, source.hold, end) {
            (EventKind::Stop, ..) => (time, time + FOREVER),
            (EventKind::Point, ..) if self.concept.kind == ConceptKind::Value => (time, time),
            (EventKind::Span | EventKind::Start | EventKind::Renew, Some(hold), _) => (time, time + hold.0),
            (.., Some(end)) if end < time => return Err(DropReason::Reversed),
            // An amount given over an interval is known when that ends.
            (EventKind::Point, _, Some(end)) => (end, end),
            (EventKind::Point, ..) if self.fields.end.exists() => return Err(DropReason::NoTime),
            (EventKind::Point, ..) => (time, time),
            (.., Some(end)) => (time, end),
            (.., None) => (time, if self.open_end == OpenEnd::Stay { time + FOREVER } else { time }),
        };
        // A later row replaces an earlier one of its channel: each drug has its own, and so has each rate column.
        let column = if source.rate.is_empty() { 0 } else { u32::from(self.index) + 1 };
        let channel = if self.fields.rate.exists() || source.per_code == Some(true) { code_hash ^ column } else { 0 };
        Ok(Event { time, end, value, channel, rule: self.index, kind, by_weight })
    }

    #[inline]
    pub fn read(&self, row: &RawRow) -> Result<Usable<RowMeaning>> {
        let (SourceRule { on, off, unless, source, .. }, fields) = (self.rule, &self.fields);
        let says = |pattern: &Option<Regex>| {
            pattern.as_ref().is_some_and(|regex| regex.is_match(&fields.text.cell(row).text()))
        };
        let plain = |kind, value| RowMeaning { kind, value, by_weight: false };
        let (concept, is_interval) = (self.concept.kind, fields.end.exists());
        // What nothing can switch off is a span, so that a dose with a short hold does not cut a longer one short.
        let can_switch = fields.rate.exists() || self.concept.entry.from.iter().any(|source| source.off.is_some());
        let begin = if is_interval || !can_switch { EventKind::Span } else { EventKind::Start };
        if says(unless) {
            return Ok(Err(DropReason::OtherText));
        }
        if concept != ConceptKind::Value && !says(on) && says(off) {
            return Ok(Ok(plain(EventKind::Stop, 0.0)));
        }
        if on.is_some() && !says(on) {
            return Ok(Err(DropReason::OtherText));
        }
        let uses_rate = fields.rate.exists() && concept != ConceptKind::Value && (is_interval || source.hold.is_some());
        if concept == ConceptKind::State && !uses_rate && (on.is_some() || off.is_some()) {
            return Ok(if on.is_some() { Ok(plain(begin, 0.0)) } else { Err(DropReason::OtherText) });
        }
        let rate = if uses_rate { fields.rate.number(row)? } else { None };
        let value = fields.value.number(row)?;
        Ok(match (concept, rate) {
            (_, Some(rate)) if rate <= 0.0 && !is_interval => Ok(plain(EventKind::Stop, 0.0)),
            (_, Some(rate)) if rate <= 0.0 => Err(DropReason::NoValue),
            (ConceptKind::State, Some(_)) => Ok(plain(begin, 0.0)),
            (_, Some(rate)) => self.convert_rate(rate, fields.rate_unit.cell(row), begin),
            // In an infusion chart, an amount between two rates shows that the drug still runs.
            _ if uses_rate && !is_interval => {
                value.filter(|&amount| amount > 0.0).map(|_| plain(EventKind::Renew, 0.0)).ok_or(DropReason::NoValue)
            }
            (ConceptKind::State, None) => {
                // An empty dose was still given, but an empty cell in the concept's own column says nothing.
                let value = value.or_else(|| fields.value.cell(row).truth_value());
                let is_given = value.map_or(source.value.is_empty(), |dose| dose > 0.0);
                is_given.then(|| plain(begin, 0.0)).ok_or(DropReason::NoValue)
            }
            _ => (value.ok_or(DropReason::NoValue))
                .and_then(|value| self.convert_value(value, || fields.unit.cell(row)))
                .map(|value| plain(EventKind::Point, value)),
        })
    }

    fn scale(&self, value: f64) -> f64 {
        let source = &self.rule.source;
        let value = (value - source.subtract.unwrap_or(0.0)) * source.multiply.unwrap_or(1.0);
        let value = source.divide.map_or(value, |divisor| value / divisor);
        if source.fraction_to_percent && value <= 1.0 { value * 100.0 } else { value }
    }

    fn convert_value<'a>(&self, value: f64, unit: impl FnOnce() -> Cell<'a>) -> Usable<f64> {
        let Chosen { entry, range, .. } = self.concept;
        let factor = if entry.units.is_empty() { Some(1.0) } else { factor(&entry.units, unit()) };
        let value =
            self.scale(value * factor.ok_or(if value == 0.0 { DropReason::NoValue } else { DropReason::UnknownUnit })?);
        let is_valid = (range[0]..=range[1]).contains(&value) && !(entry.drop_zero && value == 0.0);
        if is_valid { Ok(value) } else { Err(DropReason::OutOfRange) }
    }

    fn convert_rate(&self, rate: f64, unit: Cell, kind: EventKind) -> Usable<RowMeaning> {
        let entry = &self.concept.entry;
        let (factor, by_weight) = match factor(&entry.rate_units, unit) {
            Some(factor) => (factor, false),
            None => (factor(&entry.rate_units_by_weight, unit).ok_or(DropReason::UnknownUnit)?, true),
        };
        let value = self.scale(rate * factor);
        let for_usual_weight = if by_weight { value / USUAL_WEIGHT } else { value };
        let is_valid = for_usual_weight <= entry.max_rate.unwrap_or(f64::MAX);
        if is_valid { Ok(RowMeaning { kind, value, by_weight }) } else { Err(DropReason::OutOfRange) }
    }
}

fn factor(units: &BTreeMap<String, f64>, unit: Cell) -> Option<f64> {
    let unit = unit.text();
    units.iter().find(|(name, _)| name.eq_ignore_ascii_case(&unit)).map(|(_, factor)| *factor)
}
