//! Sorting a table into units, and checking that each unit's steps are even and complete.

use arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use arrow::compute::take;
use itertools::Itertools;
use rayon::prelude::*;

use super::ids::Ids;
use super::time::read_times;
use super::{Ending, Roles, Step, Units};
use crate::error::{Error, Result};
use crate::io::{Table, Times, cell_text};
use crate::message::{Message, message, setting};

pub(super) const MAX_STEPS: usize = 10_000;

/// Sorts a table by unit and time, and gives its units, whose endings are not read yet, and its step.
pub(super) fn order_rows(table: Table, roles: &Roles, most_steps: usize) -> Result<(RecordBatch, Units, Option<Step>)> {
    let id = roles.id.as_deref().expect("the roles are complete");
    let ids = table.read(id, Ids::read)?;
    let times = roles.time.as_ref().map(|time| table.read(time, read_times)).transpose()?;
    let time_of = |row: u32| times.as_ref().map_or(0.0, |times| times.values[row as usize]);
    let mut order = (0..ids.ranks.len() as u32).collect_vec();
    let by_unit_and_time = |&a: &u32, &b: &u32| {
        let by_unit = ids.ranks[a as usize].cmp(&ids.ranks[b as usize]);
        by_unit.then_with(|| time_of(a).total_cmp(&time_of(b))).then(a.cmp(&b))
    };
    let was_sorted = order.is_sorted_by(|a, b| by_unit_and_time(a, b).is_le());
    if !was_sorted {
        order.par_sort_unstable_by(by_unit_and_time);
    }
    let spans = order.chunk_by(|&a, &b| ids.ranks[a as usize] == ids.ranks[b as usize]).collect_vec();
    let rows = UnitRows { table: &table, ids: table.column(id)?, spans: &spans, most_steps };
    let step = match (&roles.time, &times) {
        (Some(name), Some(times)) => rows.check_steps(table.column(name)?, times)?,
        _ => rows.check_single().map(|()| None)?,
    };
    let (patient, patient_keys) = match &roles.group {
        Some(group) => rows.patients(group)?,
        None => ((0..spans.len() as u32).collect(), ids.keys),
    };
    let mut starts = vec![0];
    spans.iter().for_each(|span| starts.push(starts[starts.len() - 1] + span.len()));
    let units = Units { starts, patient, patient_keys, endings: vec![Ending::Censored; spans.len()] };
    Ok((if was_sorted { table.batch } else { reorder(table.batch, order) }, units, step))
}

/// Each column is freed as soon as it is copied.
fn reorder(batch: RecordBatch, order: Vec<u32>) -> RecordBatch {
    let (schema, columns, _) = batch.into_parts();
    let order = UInt32Array::from(order);
    let columns = columns.into_par_iter().map(|column| take(&column, &order, None).expect("the rows exist"));
    RecordBatch::try_new(schema, columns.collect()).expect("only the order has changed")
}

/// The table's rows, by unit and in time order.
struct UnitRows<'a> {
    table: &'a Table,
    ids: &'a ArrayRef,
    spans: &'a [&'a [u32]],
    most_steps: usize,
}

impl UnitRows<'_> {
    /// Every two successive rows of a unit.
    fn pairs(&self) -> impl Iterator<Item = (usize, usize)> {
        self.spans.iter().flat_map(|span| span.windows(2)).map(|pair| (pair[0] as usize, pair[1] as usize))
    }

    fn error(&self, row: usize, problem: impl Into<Message>) -> Error {
        self.table.error(message!(format!("unit {} ", cell_text(self.ids, row)), problem))
    }

    fn check_single(&self) -> Result<()> {
        let Some((row, _)) = self.pairs().next() else { return Ok(()) };
        let unit = cell_text(self.ids, row);
        let problem = message!("unit {unit} has several rows; give ", setting("time"), " to put them in order");
        Err(Error::Usage(problem.in_source(&self.table.source)))
    }

    /// The step is the median distance, so that an error points at the odd rows and not at the regular ones.
    fn check_steps(&self, column: &ArrayRef, Times { values: times, are_seconds }: &Times) -> Result<Option<Step>> {
        let time = |row| cell_text(column, row);
        if let Some((a, b)) = self.pairs().find(|&(a, b)| times[a] == times[b]) {
            let rows = format!("has duplicate rows for time {} (data rows {} and {})", time(a), a + 1, b + 1);
            let advice =
                message!("merge them, remove one, or give as ", setting("id"), " a column that tells them apart");
            return Err(self.error(a, message!("{rows}; ", advice)));
        }
        if let Some(span) = self.spans.iter().find(|span| span.len() > self.most_steps) {
            let problem = format!("has {} rows, past the limit of {}; use longer steps", span.len(), self.most_steps);
            return Err(self.error(span[0] as usize, problem));
        }
        let mut distances = self.pairs().map(|(a, b)| times[b] - times[a]).collect_vec();
        let Some(last) = distances.len().checked_sub(1) else { return Ok(None) };
        let median = *distances.select_nth_unstable_by(last / 2, f64::total_cmp).1;
        let step = if *are_seconds { Step::Seconds(median) } else { Step::Number(median) };
        let Some((a, b)) = self.pairs().find(|&(a, b)| !step.spans(times[b] - times[a])) else { return Ok(Some(step)) };
        let steps = ((times[b] - times[a]) / step.size()).round();
        let between = format!("between time {} and time {}, where the step is {step}", time(a), time(b));
        let problem = if steps >= 2.0 && step.spans((times[b] - times[a]) / steps) {
            format!(
                "has a gap {between}; add a row for each missing step (its measurements may be empty), or end the unit \
                 before the gap"
            )
        } else {
            format!(
                "has an uneven step {between}; if these are planned visits or the clocks changed, give the steps' \
                 numbers as the time, and otherwise bin the records into equal steps, as `deconf convert events` does"
            )
        };
        Err(self.error(a, problem))
    }

    /// Each unit's patient, and each patient's key.
    fn patients(&self, group: &str) -> Result<(Vec<u32>, Vec<u64>)> {
        let Ids { ranks, keys } = self.table.read(group, Ids::read)?;
        if let Some((a, b)) = self.pairs().find(|&(a, b)| ranks[a] != ranks[b]) {
            let column = self.table.column(group)?;
            let both = format!("{} and {}", cell_text(column, a), cell_text(column, b));
            return Err(self.error(a, format!("has two values of `{group}`, {both}; a unit belongs to one patient")));
        }
        Ok((self.spans.iter().map(|span| ranks[span[0] as usize]).collect(), keys))
    }
}
