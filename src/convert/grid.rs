//! The running sums of every concept in every step. Their size is the panel's, whatever the raw tables hold.

use super::cohort::StayWindows;
use super::dictionary::{Aggregate, ConceptKind, Role};
use super::event::{Event, EventKind};
use super::recipe::{Chosen, Recipe};
use super::switches::Switches;
use crate::io::round_to_digits;

/// In kg, for a dose that must be per kg while the patient's weight is not known.
pub(super) const USUAL_WEIGHT: f64 = 80.0;

pub(super) struct Grid<'a> {
    recipe: &'a Recipe,
    windows: &'a StayWindows,
    pub cells: Vec<RunningSums>,
    switches: Vec<Switches>,
    /// Spans that wait for the weights, each with its stay.
    by_weight: Vec<(usize, Event)>,
}

/// One concept's cells, one per row of the panel. What its summaries do not need is empty.
#[derive(Debug, Default)]
pub(super) struct RunningSums {
    sum: Vec<f64>,
    count: Vec<u32>,
    min: Vec<f64>,
    max: Vec<f64>,
    /// A time and a value. Between two at one time the higher is the later, so the order of rows never matters.
    first: Vec<(i64, f64)>,
    last: Vec<(i64, f64)>,
    /// One per window: see [`StayWindows::of_stay`].
    pub on: Vec<bool>,
}

impl<'a> Grid<'a> {
    pub fn new(recipe: &'a Recipe, windows: &'a StayWindows) -> Self {
        let cells = recipe.concepts.iter().map(|concept| RunningSums::new(concept, windows)).collect();
        let switches = recipe.concepts.iter().map(|_| Switches::default()).collect();
        Self { recipe, windows, cells, switches, by_weight: Vec::new() }
    }

    /// Adds an event that begins in `window` of `stay`, and says whether it counts there.
    #[inline]
    pub fn add(&mut self, event: &Event, stay: usize, window: usize) -> bool {
        let rule = &self.recipe.rules[usize::from(event.rule)];
        if !self.windows.stays[stay].has_system(rule.source.system.as_deref()) {
            return false;
        }
        let rows = self.windows.rows(stay);
        match event.kind {
            EventKind::Point if window < rows.len() => self.cells[rule.concept].add(rows.start + window, event),
            _ if window > rows.len() || event.kind == EventKind::Point => return false,
            EventKind::Span if event.by_weight => self.by_weight.push((stay, *event)),
            EventKind::Span => self.add_span(stay, event),
            _ => self.switches[rule.concept].push(stay, *event),
        }
        true
    }

    /// Adds what had to wait until every table was read.
    pub fn finish(&mut self) {
        let switched = std::mem::take(&mut self.switches).into_iter().flat_map(Switches::into_spans);
        for (stay, span) in switched.chain(std::mem::take(&mut self.by_weight)) {
            let weight = if span.by_weight { self.weight(stay, span.time) } else { 1.0 };
            self.add_span(stay, &Event { value: span.value / weight, ..span });
        }
    }

    /// The stay's first weight, if it was known by then.
    fn weight(&self, stay: usize, time: i64) -> f64 {
        let weights = self.recipe.position("body_weight").map(|concept| &self.cells[concept].first);
        let firsts = weights.and_then(|weights| weights.get(self.windows.rows(stay)));
        let known = firsts.into_iter().flatten().find(|(measured, weight)| *measured <= time && *weight > 0.0);
        known.map_or(USUAL_WEIGHT, |(_, weight)| *weight)
    }

    fn add_span(&mut self, stay: usize, span: &Event) {
        let (windows, concept) = (self.windows, self.recipe.rules[usize::from(span.rule)].concept);
        let (rows, from, until) = (windows.rows(stay), windows.looks_back_to(stay), windows.stays[stay].end);
        // A stay that ends just where a window begins has that window, in which whatever ran to the end is on.
        let last_instant = if span.end >= until { until } else { span.time.max(span.end - 1) };
        if last_instant < from {
            return;
        }
        let cells = &mut self.cells[concept];
        for window in windows.window_at(stay, span.time)..=windows.window_at(stay, last_instant).min(rows.len()) {
            if self.recipe.concepts[concept].kind == ConceptKind::State {
                cells.on[windows.of_stay(stay).start + window] = true;
            } else if window < rows.len() {
                let closes = windows.zero(stay) + window as i64 * windows.step;
                let opens = if window == 0 { from } else { closes - windows.step };
                let minutes = (span.end.min(closes) - span.time.max(opens)).max(0) as f64 / 60.0;
                cells.add(rows.start + window, &Event { value: span.value * minutes, ..*span });
            }
        }
    }
}

impl RunningSums {
    fn new(concept: &Chosen, windows: &StayWindows) -> Self {
        if concept.kind == ConceptKind::State {
            return Self { on: vec![false; windows.row_count() + windows.stays.len()], ..Self::default() };
        }
        let rows = windows.row_count();
        let rows_for = |summary| if concept.summaries.contains(&summary) { rows } else { 0 };
        Self {
            sum: vec![0.0; rows],
            count: vec![0; rows],
            min: vec![f64::INFINITY; rows_for(Aggregate::Min)],
            max: vec![f64::NEG_INFINITY; rows_for(Aggregate::Max)],
            first: vec![(i64::MAX, f64::NAN); rows_for(Aggregate::First)],
            last: vec![(i64::MIN, f64::NAN); rows_for(Aggregate::Last)],
            on: Vec::new(),
        }
    }

    #[inline]
    fn add(&mut self, row: usize, event: &Event) {
        // With 38 bits of each value kept, sums of like values are exact and so the same in any order.
        let value = f64::from_bits((event.value.to_bits() + (1 << 13)) & !((1 << 14) - 1));
        self.sum[row] += value;
        self.count[row] += 1;
        self.min.get_mut(row).into_iter().for_each(|min| *min = min.min(value));
        self.max.get_mut(row).into_iter().for_each(|max| *max = max.max(value));
        let timed = (event.time, value);
        self.first.get_mut(row).into_iter().filter(|first| timed < **first).for_each(|first| *first = timed);
        self.last.get_mut(row).into_iter().filter(|last| timed > **last).for_each(|last| *last = timed);
    }

    /// A summary for each row of `stays`, with NaN where it is missing.
    pub fn summarise(&self, summary: Aggregate, concept: &Chosen, windows: &StayWindows, stays: &[usize]) -> Vec<f64> {
        let empty = if concept.entry.zero_if_empty || summary == Aggregate::Count { 0.0 } else { f64::NAN };
        let mut values = Vec::with_capacity(windows.row_count());
        for &stay in stays {
            let (mut value, mut total) = (empty, 0.0);
            for row in windows.rows(stay) {
                let (sum, count) = (self.sum[row], f64::from(self.count[row]));
                total += sum;
                let is_carried = summary == Aggregate::Total || concept.role == Role::Static;
                let exact = || match summary {
                    Aggregate::Mean => sum / count,
                    Aggregate::First => self.first[row].1,
                    Aggregate::Last => self.last[row].1,
                    Aggregate::Min => self.min[row],
                    Aggregate::Max => self.max[row],
                    Aggregate::Count => count,
                    Aggregate::Sum => sum,
                    Aggregate::Total => total,
                };
                if count == 0.0 && !is_carried {
                    value = empty;
                } else if count > 0.0 && (concept.role != Role::Static || value.is_nan()) {
                    value = round_to_digits(exact(), 10);
                }
                values.push(value);
            }
        }
        values
    }
}
