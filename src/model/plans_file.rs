//! A table of plans: columns `id`, `origin`, `plan`, `step`, and one per treatment.

use std::collections::HashMap;

use arrow::array::StringArray;
use rayon::prelude::*;

use super::questions::{LINES_AT_ONCE, Questions, Source};
use crate::error::{Error, Result};
use crate::io::{Table, list_names, plain_name};
use crate::message::{Message, Place, message, setting};
use crate::outcome::Frame;
use crate::panel::Panel;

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

pub(super) struct PlansFile<'a> {
    frame: &'a Frame<'a>,
    lines: Vec<PlanRow>,
    plan_names: Vec<String>,
    /// Each treatment's column, unless the table leaves it out.
    treatments: Vec<Option<Vec<f64>>>,
    skipped: usize,
}

fn same_query(a: &PlanRow, b: &PlanRow) -> bool {
    (a.origin, a.plan) == (b.origin, b.plan)
}

fn at(table: &Table, column: &str, row: usize, problem: impl Into<Message>) -> Error {
    table.error(problem.into().at(Place { column: Some(column.to_owned()), row: Some(row + 1), ..Place::default() }))
}

fn texts(table: &Table, column: &str) -> Result<StringArray> {
    let texts = table.labels(column)?;
    match texts.iter().position(|text| text.is_none()) {
        Some(row) => Err(at(table, column, row, "it is empty; fill it in")),
        None => Ok(texts),
    }
}

/// A column of whole numbers from `least` to `most`.
fn whole_numbers(table: &Table, column: &str, least: f64, most: f64, advice: Message) -> Result<Vec<f64>> {
    let values = table.numbers(column)?;
    match values.iter().position(|value| !(least..=most).contains(value) || value.fract() != 0.0) {
        Some(row) if values[row].is_nan() => Err(at(table, column, row, message!("it is empty; ", advice))),
        Some(row) => Err(at(table, column, row, message!(values[row].to_string(), " is not allowed; ", advice))),
        None => Ok(values),
    }
}

impl<'a> PlansFile<'a> {
    pub fn read(table: &Table, panel: &Panel, frame: &'a Frame, horizon: usize) -> Result<Self> {
        let panel_id = panel.roles().id.as_deref().unwrap_or("id");
        let id = if table.find("id")?.is_none() && table.find(panel_id)?.is_some() { panel_id } else { "id" };
        let (ids, plans) = (texts(table, id)?, texts(table, "plan")?);
        let origins =
            whole_numbers(table, "origin", 0.0, u32::MAX.into(), "give a row of the unit, counted from 0".into())?;
        let advice =
            message!("give a step from 1 to the horizon, {horizon}, or fit with a longer ", setting("horizon"));
        let steps = whole_numbers(table, "step", 1.0, horizon as f64, advice)?;
        let treatment = |name: &String| {
            table.find(name)?.map(|_| whole_numbers(table, name, 0.0, 1.0, "give 0 or 1".into())).transpose()
        };
        let treatments: Vec<_> = frame.data.treatment_names.iter().map(treatment).collect::<Result<_>>()?;
        check_columns(table, id, &frame.data.treatment_names, &treatments)?;

        let unit_ids = panel.id_labels()?;
        let units: HashMap<&str, usize> = unit_ids.iter().flatten().zip(0..).collect();
        let (mut plan_numbers, mut plan_names) = (HashMap::new(), Vec::new());
        let (mut lines, mut too_late) = (Vec::with_capacity(steps.len()), Vec::new());
        for row in 0..steps.len() {
            let unknown = || at(table, id, row, format!("unit {} is not in {}", ids.value(row), panel.source));
            let rows = frame.data.units.rows(*units.get(ids.value(row)).ok_or_else(unknown)?);
            let plan = *plan_numbers.entry(plans.value(row)).or_insert_with(|| {
                plan_names.push(plans.value(row).to_owned());
                plan_names.len() - 1
            });
            match origins[row] as usize {
                origin if origin < rows.len() => lines.push(PlanRow {
                    origin: rows.start + origin,
                    first_row: 0,
                    plan,
                    step: steps[row] as usize,
                    row,
                }),
                origin => too_late.push((rows.start, origin)),
            }
        }
        lines.par_sort_unstable();
        for query in lines.chunk_by_mut(same_query) {
            let first_row = query.iter().map(|line| line.row).min().unwrap_or_default();
            for (expected, line) in (1..).zip(query) {
                line.first_row = first_row;
                if line.step != expected {
                    let (step, row) = (line.step, line.row);
                    let fault =
                        if step < expected { format!("step {step} twice") } else { format!("no step {expected}") };
                    let (plan, unit, origin) = (&plan_names[line.plan], ids.value(row), origins[row]);
                    let query = format!("plan `{plan}` of unit {unit} from origin {origin}");
                    return Err(at(table, "step", row, format!("{query} has {fault}; give each step once, from 1 on")));
                }
            }
        }
        lines.par_sort_unstable();
        too_late.sort_unstable();
        too_late.dedup();
        Ok(Self { frame, lines, plan_names, treatments, skipped: too_late.len() })
    }
}

/// A treatment may be left out, but not beside a column that could be it under a wrong name.
fn check_columns(table: &Table, id: &str, names: &[String], treatments: &[Option<Vec<f64>>]) -> Result<()> {
    let known: Vec<String> =
        [id, "origin", "plan", "step"].into_iter().chain(names.iter().map(String::as_str)).map(plain_name).collect();
    let unknown: Vec<&str> = table.names().filter(|name| !known.contains(&plain_name(name))).collect();
    let absent: Vec<&String> =
        names.iter().zip(treatments).filter(|(_, values)| values.is_none()).map(|(name, _)| name).collect();
    if absent.len() == names.len() {
        return Err(
            table.error(format!("it has no column for any treatment; the treatments are {}", list_names(names)))
        );
    }
    if !absent.is_empty() && !unknown.is_empty() {
        let (absent, unknown) = (list_names(absent), list_names(unknown));
        return Err(table.error(format!(
            "it has no column for {absent}, but has {unknown}, unknown to the model; rename or remove that"
        )));
    }
    Ok(())
}

impl Source for PlansFile<'_> {
    fn plan_names(&self) -> Vec<String> {
        self.plan_names.clone()
    }

    fn left_out(&self) -> Vec<String> {
        let columns = self.frame.data.treatment_names.iter().zip(&self.treatments);
        columns.filter(|(_, values)| values.is_none()).map(|(name, _)| name.clone()).collect()
    }

    fn count(&self) -> usize {
        self.lines.chunk_by(same_query).count()
    }

    fn skipped(&self) -> usize {
        self.skipped
    }

    fn ask(&self, answer: &mut dyn FnMut(&Questions) -> Result<()>) -> Result<()> {
        let mut questions = Questions::new(self.frame);
        for from_origin in self.lines.chunk_by(|a, b| a.origin == b.origin) {
            if questions.queries.line_count() >= LINES_AT_ONCE {
                answer(&std::mem::replace(&mut questions, Questions::new(self.frame)))?;
            }
            let reference = questions.queries.count();
            for lines in from_origin.chunk_by(same_query) {
                let planned = |step: usize, treatment: usize| {
                    self.treatments[treatment].as_ref().map(|values| values[lines[step].row] == 1.0)
                };
                questions.push(self.frame, lines[0].origin, lines[0].plan, reference, lines.len(), &planned);
            }
        }
        answer(&questions)
    }
}
