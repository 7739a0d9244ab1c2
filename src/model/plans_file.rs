//! A table of plans: columns `id`, `origin`, `plan`, `step`, and one per treatment.

use std::collections::{HashMap, HashSet};

use arrow::array::StringArray;
use itertools::Itertools;
use rayon::prelude::*;

use super::questions::{ForecastRequest, QueryBatch};
use crate::error::Result;
use crate::io::{Table, list_names, plain_name};
use crate::message::{Message, message, setting};
use crate::panel::{Encoded, Panel};

/// One row of the table, in the order in which rows are answered.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct PlanRow {
    /// A row of the panel.
    origin: usize,
    /// The table's first row for this origin and plan, so that the plan that stands first is the reference.
    first_row: usize,
    plan: usize,
    step: usize,
    row: usize,
}

fn same_query(a: &PlanRow, b: &PlanRow) -> bool {
    (a.origin, a.plan) == (b.origin, b.plan)
}

fn texts(table: &Table, column: &str) -> Result<StringArray> {
    let texts = table.labels(column)?;
    match texts.iter().position(|text| text.is_none()) {
        Some(row) => Err(table.cell_error(column, row, "it is empty; fill it in")),
        None => Ok(texts),
    }
}

/// A column of whole numbers from `least` to `most`.
fn whole_numbers(table: &Table, column: &str, least: f64, most: f64, advice: Message) -> Result<Vec<f64>> {
    let values = table.numbers(column)?;
    let is_refused = |value: &f64| !(least..=most).contains(value) || value.fract() != 0.0;
    let Some(row) = values.iter().position(is_refused) else { return Ok(values) };
    let fault = if values[row].is_nan() { "it is empty".into() } else { format!("{} is not allowed", values[row]) };
    Err(table.cell_error(column, row, message!("{fault}; ", advice)))
}

pub(super) fn read_plans(table: &Table, panel: &Panel, data: &Encoded, horizon: usize) -> Result<ForecastRequest> {
    let panel_id = panel.roles().id.as_deref().unwrap_or("id");
    let id = if table.find("id")?.is_none() && table.find(panel_id)?.is_some() { panel_id } else { "id" };
    let (ids, plans) = (texts(table, id)?, texts(table, "plan")?);
    let origins =
        whole_numbers(table, "origin", 0.0, u32::MAX.into(), "give a row of the unit, counted from 0".into())?;
    let advice = message!("give a step from 1 to the horizon, {horizon}, or fit with a longer ", setting("horizon"));
    let steps = whole_numbers(table, "step", 1.0, horizon as f64, advice)?;
    let treatment = |name: &String| {
        table.find(name)?.map(|_| whole_numbers(table, name, 0.0, 1.0, "give 0 or 1".into())).transpose()
    };
    let treatments: Vec<_> = data.treatment_names.iter().map(treatment).collect::<Result<_>>()?;
    let absent = treatments.iter().positions(Option::is_none);
    let left_out = absent.map(|treatment| data.treatment_names[treatment].clone()).collect_vec();
    check_columns(table, id, &data.treatment_names, &left_out)?;

    let unit_ids = panel.id_labels()?;
    let units: HashMap<&str, usize> = unit_ids.iter().flatten().zip(0..).collect();
    let (mut plan_numbers, mut plan_names) = (HashMap::new(), Vec::new());
    let (mut lines, mut too_late) = (Vec::with_capacity(steps.len()), HashSet::new());
    for row in 0..steps.len() {
        let unknown = || table.cell_error(id, row, format!("unit {} is not in {}", ids.value(row), panel.source));
        let rows = data.units.rows(*units.get(ids.value(row)).ok_or_else(unknown)?);
        let plan = *plan_numbers.entry(plans.value(row)).or_insert_with(|| {
            plan_names.push(plans.value(row).to_owned());
            plan_names.len() - 1
        });
        let (origin, step) = (rows.start + origins[row] as usize, steps[row] as usize);
        if rows.contains(&origin) {
            lines.push(PlanRow { origin, first_row: 0, plan, step, row });
        } else {
            too_late.insert((rows.start, origin));
        }
    }
    lines.par_sort_unstable();
    for query in lines.chunk_by_mut(same_query) {
        let first_row = query.iter().map(|line| line.row).min().unwrap_or_default();
        for (expected, line) in (1..).zip(query) {
            line.first_row = first_row;
            if line.step != expected {
                let (step, row) = (line.step, line.row);
                let fault = if step < expected { format!("step {step} twice") } else { format!("no step {expected}") };
                let (plan, unit, origin) = (&plan_names[line.plan], ids.value(row), origins[row]);
                let query = format!("plan `{plan}` of unit {unit} from origin {origin}");
                return Err(table.cell_error(
                    "step",
                    row,
                    format!("{query} has {fault}; give each step once, from 1 on"),
                ));
            }
        }
    }
    lines.par_sort_unstable();
    let origins = lines.iter().map(|line| line.origin).dedup().collect();
    let add_queries = move |origin, batch: &mut QueryBatch| {
        let (first, reference) = (lines.partition_point(|line| line.origin < origin), batch.queries.count());
        for lines in lines[first..].chunk_by(same_query).take_while(|lines| lines[0].origin == origin) {
            let planned = |step: usize, at: usize| treatments[at].as_ref().map(|values| values[lines[step].row] as f32);
            batch.push(origin, lines[0].plan, reference, lines.len(), &planned);
        }
    };
    Ok(ForecastRequest { plan_names, left_out, origins, skipped: too_late.len(), add_queries: Box::new(add_queries) })
}

/// A treatment may be left out, but not beside a column that could be it under a wrong name.
fn check_columns(table: &Table, id: &str, names: &[String], absent: &[String]) -> Result<()> {
    let known: Vec<String> =
        [id, "origin", "plan", "step"].into_iter().chain(names.iter().map(String::as_str)).map(plain_name).collect();
    let unknown: Vec<&str> = table.names().filter(|name| !known.contains(&plain_name(name))).collect();
    let problem = if absent.len() == names.len() {
        format!("any treatment; the treatments are {}", list_names(names))
    } else if !absent.is_empty() && !unknown.is_empty() {
        format!("{}, but has {}, unknown to the model; rename or remove that", list_names(absent), list_names(unknown))
    } else {
        return Ok(());
    };
    Err(table.error(format!("it has no column for {problem}")))
}
