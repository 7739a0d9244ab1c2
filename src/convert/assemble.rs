//! From the grid to the panel's columns, roles and account.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Float64Array, Int8Array, Int32Array, RecordBatch, UInt64Array, new_empty_array};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::take;
use arrow::datatypes::{DataType, SchemaRef};
use itertools::Itertools;
use rayon::prelude::*;

use super::cohort::{Flow, Stays, Timeline};
use super::dictionary::{Kind, Role, Summary};
use super::engine::Totals;
use super::grid::Cells;
use super::recipe::{Chosen, Recipe};
use super::tally::Tally;
use super::{ConceptCounts, Conversion, ConvertSettings, Converted, Dropped, TreatmentCounts};
use crate::error::{Error, Result};
use crate::io::{list_names, plain_name};
use crate::panel::{Ending, FollowUp, OutcomeTiming, PANEL_FORMAT_VERSION, PanelMetadata, Roles, with_metadata};
use crate::progress::Progress;

const GROUP: &str = "subject_id";
const ID: &str = "stay_id";
const TIME: &str = "time";

/// What is known of every converted panel before the work: its first columns' names, and that it has metadata.
pub(crate) fn opening_schema() -> SchemaRef {
    let columns = [GROUP, ID, TIME].map(|name| (name, new_empty_array(&DataType::Int32)));
    let batch = RecordBatch::try_from_iter(columns).expect("the columns have one length");
    with_metadata(batch, &PanelMetadata::default()).schema()
}

pub(super) struct Assembly<'a> {
    pub recipe: &'a Recipe,
    pub stays: &'a Stays,
    pub timeline: &'a Timeline,
    /// The timeline's stays that are in the panel.
    pub kept: Vec<usize>,
    /// For each concept and each of the timeline's stays, whether the records could show it.
    pub recorded: Vec<Vec<bool>>,
    pub settings: &'a ConvertSettings,
    pub progress: &'a dyn Progress,
}

struct Column {
    name: String,
    role: Role,
    unit: Option<String>,
    array: ArrayRef,
}

impl Column {
    fn new(name: impl Into<String>, role: Role, array: ArrayRef) -> Self {
        Self { name: name.into(), role, unit: None, array }
    }
}

impl Assembly<'_> {
    pub fn finish(&self, source: String, totals: Totals, flow: Flow) -> Result<Converted> {
        let Totals { grid, tallies, .. } = totals;
        let concepts = &self.recipe.concepts;
        let treatments = concepts.iter().zip(&grid.cells).filter(|(concept, _)| concept.role == Role::Treatment);
        let treatments = treatments.map(|(concept, cells)| self.count_starts(concept, cells)).collect();
        // Each concept's cells are freed as its columns are made, so the two are never whole together.
        let of_concepts =
            grid.cells.into_par_iter().enumerate().flat_map_iter(|(index, cells)| self.columns(index, &cells));
        let mut columns = self.stay_columns()?;
        columns.par_extend(of_concepts);
        columns.extend(self.ending_columns());
        if let Some(column) = columns.iter().duplicates_by(|column| plain_name(&column.name)).next() {
            return Err(Error::usage(format!("two columns would be called `{}`; rename one", column.name)));
        }
        self.warn(&tallies);
        let units = columns.iter().filter_map(|column| Some((column.name.clone(), column.unit.clone()?)));
        let later_filters = flow.0.iter().filter(|step| step.later_facts);
        let metadata = PanelMetadata {
            format_version: PANEL_FORMAT_VERSION,
            roles: self.roles(&columns),
            step_seconds: Some(self.timeline.step as f64),
            units: units.collect(),
            later_filters: later_filters.map(|step| format!("the stay {}", step.filter)).collect(),
            follow_up: (self.settings.follow_up_steps())
                .map(|steps| FollowUp { event_step: "death_step".into(), steps: steps as usize }),
            provenance: self.provenance(&source, &flow),
        };
        let batch =
            RecordBatch::try_from_iter_with_nullable(columns.into_iter().map(|each| (each.name, each.array, true)));
        let batch = with_metadata(batch.expect("the columns have one length"), &metadata);
        let kept = || self.kept.iter().map(|&stay| &self.timeline.stays[stay]);
        let summary = Conversion {
            source,
            rows: batch.num_rows(),
            units: self.kept.len(),
            patients: kept().map(|stay| stay.patient).unique().count(),
            deaths: kept().filter(|stay| stay.ending == Ending::Event).count(),
            cohort: flow.0,
            treatments,
            concepts: concepts.iter().zip(&tallies).map(|(concept, tally)| count_rows(concept, tally)).collect(),
            metadata,
        };
        Ok(Converted { batch, summary })
    }

    /// Each row of the panel as its stay and its time.
    fn rows(&self) -> impl Iterator<Item = (usize, usize)> {
        self.kept.iter().flat_map(|&stay| (0..self.timeline.rows(stay).len()).map(move |time| (stay, time)))
    }

    fn stay_columns(&self) -> Result<Vec<Column>> {
        let of_row = UInt64Array::from_iter_values(self.rows().map(|(stay, _)| self.timeline.stays[stay].index as u64));
        let spread = |name: &str, role, array: &ArrayRef| match take(array, &of_row, None) {
            Ok(array) => Ok(Column::new(name, role, array)),
            Err(cause) => Err(Error::failed(format!("column `{name}`: {cause}"))),
        };
        let mut columns = vec![
            spread(GROUP, Role::None, &self.stays.patient_ids)?,
            spread(ID, Role::None, &self.stays.stay_ids)?,
            Column::new(
                TIME,
                Role::None,
                Arc::new(Int32Array::from_iter_values(self.rows().map(|(_, time)| time as i32))),
            ),
        ];
        if self.timeline.stays.iter().any(|stay| stay.age.is_some()) {
            let ages = Float64Array::from_iter(self.rows().map(|(stay, _)| self.timeline.stays[stay].age));
            columns.push(Column { unit: Some("years".into()), ..Column::new("age", Role::Static, Arc::new(ages)) });
        }
        for (name, array) in &self.stays.statics {
            columns.push(spread(name, Role::Static, array)?);
        }
        Ok(columns)
    }

    fn columns(&self, index: usize, cells: &Cells) -> Vec<Column> {
        let (concept, recorded) = (&self.recipe.concepts[index], &self.recorded[index]);
        let name = &concept.name;
        let flags = |window: fn(usize) -> usize| -> ArrayRef {
            let flag = |(stay, time)| i8::from(cells.on[self.timeline.windows(stay).start + window(time)]);
            let known = NullBuffer::from_iter(self.rows().map(|(stay, _)| recorded[stay]));
            Arc::new(Int8Array::new(self.rows().map(flag).collect(), Some(known)))
        };
        match concept.kind {
            Kind::State if concept.role == Role::Treatment => vec![
                Column::new(name, Role::Treatment, flags(|time| time + 1)),
                Column::new(format!("{name}_before"), Role::Static, flags(|_| 0)),
            ],
            // Under its plain name it would mean one window in this panel and the next in another.
            Kind::State if concept.is_other_treatment() => {
                vec![Column::new(format!("{name}_previous"), concept.role, flags(|time| time))]
            }
            Kind::State => vec![Column::new(name, concept.role, flags(|time| time))],
            Kind::Value | Kind::Amount => (concept.summaries.iter().enumerate())
                .map(|(position, &summary)| {
                    let mut values = cells.summarise(summary, concept, self.timeline, &self.kept);
                    if recorded.contains(&false) {
                        let unknown = values.iter_mut().zip(self.rows()).filter(|(_, (stay, _))| !recorded[*stay]);
                        unknown.for_each(|(value, _)| *value = f64::NAN);
                    }
                    let known = BooleanBuffer::collect_bool(values.len(), |row| !values[row].is_nan());
                    Column {
                        name: if position == 0 { name.clone() } else { format!("{name}_{}", summary.name()) },
                        role: if position > 0 && concept.role == Role::Outcome {
                            Role::Covariate
                        } else {
                            concept.role
                        },
                        unit: concept.entry.unit.clone().filter(|_| summary != Summary::Count),
                        array: Arc::new(Float64Array::new(values.into(), Some(known.into()))),
                    }
                })
                .collect(),
        }
    }

    fn ending_columns(&self) -> Vec<Column> {
        let timeline = self.timeline;
        let column = |name, ending| {
            let is_it = |(stay, time)| time + 1 == timeline.rows(stay).len() && timeline.stays[stay].ending == ending;
            Column::new(name, Role::None, Arc::new(Int8Array::from_iter_values(self.rows().map(is_it).map(i8::from))))
        };
        if !self.stays.has_deaths {
            return Vec::new();
        }
        let mut columns = vec![column("death", Ending::Event), column("discharge", Ending::Competing)];
        if let Some(steps) = self.settings.follow_up_steps() {
            let step = |(stay, _): (usize, usize)| {
                let step = timeline.window_at(stay, timeline.stays[stay].death?) as i64 - 1;
                (step < steps).then_some(step as i32)
            };
            columns.push(Column::new("death_step", Role::None, Arc::new(Int32Array::from_iter(self.rows().map(step)))));
        }
        columns
    }

    /// The roles, without the columns from which nothing could be learned.
    fn roles(&self, columns: &[Column]) -> Roles {
        let varies = |column: &Column| {
            let values = crate::io::numbers(&column.array).unwrap_or_default();
            let after_treatment = values
                .into_iter()
                .zip(self.rows())
                .filter(|(_, (_, time))| *time > 0 || column.role == Role::Treatment);
            !after_treatment.map(|(value, _)| value).filter(|value| !value.is_nan()).all_equal()
        };
        let is_usable = |column: &Column| match column.role {
            Role::Treatment | Role::Outcome => varies(column),
            _ => column.array.logical_null_count() < column.array.len(),
        };
        let with_role = |role| -> (Vec<_>, Vec<_>) {
            let columns = columns.iter().filter(|column| column.role == role);
            columns
                .map(|column| if is_usable(column) { Ok(column.name.clone()) } else { Err(&column.name) })
                .partition_result()
        };
        let ((treatments, idle), (outcomes, unmeasured)) = (with_role(Role::Treatment), with_role(Role::Outcome));
        for (what, names) in [("treatments", idle), ("outcomes", unmeasured)] {
            if !names.is_empty() {
                let names = list_names(names);
                self.progress
                    .warn(&format!("these {what} are not recorded or never vary, so they get no role: {names}"));
            }
        }
        let event = |name: &str| self.stays.has_deaths.then(|| name.to_owned());
        Roles {
            id: Some(ID.into()),
            group: Some(GROUP.into()),
            time: Some(TIME.into()),
            treatments,
            outcomes,
            event: event("death"),
            competing: event("discharge"),
            covariates: with_role(Role::Covariate).0,
            statics: with_role(Role::Static).0,
            outcome_timing: Some(OutcomeTiming::Before),
            ..Roles::default()
        }
    }

    fn warn(&self, tallies: &[Tally]) {
        let concepts = || self.recipe.concepts.iter().zip(tallies);
        let absent = concepts().filter(|(_, tally)| tally.kept == 0).map(|(concept, _)| &concept.name).collect_vec();
        if !absent.is_empty() {
            self.progress
                .warn(&format!("no row was kept for {}; check their codes, ids and times", list_names(absent)));
        }
        for (concept, tally) in concepts() {
            let lost = tally.dropped.out_of_range + tally.dropped.unknown_unit;
            if lost > tally.valid / 4 + 1 {
                let (name, all) = (&concept.name, lost + tally.valid);
                self.progress.warn(&format!("`{name}`: {lost} of {all} values are out of range or in an unknown unit"));
            }
        }
    }

    fn count_starts(&self, concept: &Chosen, cells: &Cells) -> TreatmentCounts {
        let windows = || self.kept.iter().map(|&stay| &cells.on[self.timeline.windows(stay)]);
        let treated = windows().filter(|on| on.contains(&true)).count();
        let started_before_zero = windows().filter(|on| on[0]).count();
        let share_of_starts_lost = (treated > 0).then(|| started_before_zero as f64 / treated as f64);
        TreatmentCounts { name: concept.name.clone(), treated, started_before_zero, share_of_starts_lost }
    }

    fn provenance(&self, source: &str, flow: &Flow) -> Vec<String> {
        let ConvertSettings { step, look_back, .. } = self.settings;
        let filters = flow.0[1..].iter().map(|step| format!("{} ({} removed)", step.filter, step.removed)).join("; ");
        let mut sentences = vec![
            format!("Converted from {source} by deconf {}.", env!("CARGO_PKG_VERSION")),
            format!(
                "Steps last {step} from time zero, {} after admission. A row's measurements end where its treatment \
                 window begins, and the first row's go back to {look_back} before admission.",
                self.settings.time_zero()
            ),
            format!("Of {} stays, the cohort has each that: {filters}.", flow.0[0].left),
        ];
        sentences.extend(self.settings.cohort.max_steps.map(|most| format!("Stays are censored after {most} steps.")));
        let treatments = self.recipe.concepts.iter().filter(|concept| concept.role == Role::Treatment);
        let described = treatments.filter(|concept| !concept.entry.description.is_empty());
        sentences.extend(described.map(|concept| format!("{}: {}.", concept.name, concept.entry.description)));
        sentences
    }
}

fn count_rows(concept: &Chosen, tally: &Tally) -> ConceptCounts {
    ConceptCounts {
        name: concept.name.clone(),
        unit: concept.entry.unit.clone(),
        valid: tally.valid,
        median: tally.median(),
        kept: tally.kept,
        open_ended: tally.open_ended,
        dropped: Dropped { outside: tally.valid - tally.kept, ..tally.dropped },
    }
}
