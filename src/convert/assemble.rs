//! From the grid to the panel's columns, roles and account.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Float64Array, Int8Array, Int32Array, RecordBatch, UInt64Array, new_empty_array};
use arrow::buffer::NullBuffer;
use arrow::compute::take;
use arrow::datatypes::{DataType, SchemaRef};
use itertools::Either::{Left, Right};
use itertools::Itertools;
use rayon::prelude::*;

use super::account::Account;
use super::cohort::{StayWindows, Stays};
use super::dictionary::{Aggregate, ConceptKind, Role};
use super::engine::Totals;
use super::grid::RunningSums;
use super::recipe::{Chosen, Recipe};
use super::{ConceptCounts, Conversion, ConvertSettings, ConvertWarning, Converted, TreatmentCounts};
use crate::error::{Error, Result};
use crate::io::{float_array, numbers, plain_name};
use crate::panel::{Ending, FollowUp, OutcomeTiming, PANEL_FORMAT_VERSION, PanelMetadata, Roles, with_metadata};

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
    pub windows: &'a StayWindows,
    /// The stays of `windows` that are in the panel.
    pub kept: Vec<usize>,
    /// For each concept and each stay of `windows`, whether the records could show it.
    pub recorded: Vec<Vec<bool>>,
    pub settings: &'a ConvertSettings,
}

struct PanelColumn {
    name: String,
    role: Role,
    unit: Option<String>,
    array: ArrayRef,
}

impl PanelColumn {
    fn new(name: impl Into<String>, role: Role, array: impl Array + 'static) -> Self {
        Self { name: name.into(), role, unit: None, array: Arc::new(array) }
    }
}

impl Assembly<'_> {
    pub fn finish(&self, source: &str, totals: Totals, mut account: Account) -> Result<Converted> {
        let Totals { grid, counts, .. } = totals;
        let concepts = &self.recipe.concepts;
        let treatments = concepts.iter().zip(&grid.cells).filter(|(concept, _)| concept.role == Role::Treatment);
        let treatments = treatments.map(|(concept, cells)| self.count_starts(concept, cells)).collect();
        // Each concept's cells are freed as its columns are made, so the two are never whole together.
        let (progress, mut columns) = (account.progress, self.stay_columns()?);
        let cells = grid.cells.into_par_iter().enumerate().filter(|_| !progress.is_cancelled());
        columns.par_extend(cells.flat_map_iter(|(index, cells)| self.columns(index, &cells)));
        progress.check()?;
        if self.stays.has_deaths {
            columns.extend(self.ending_columns());
        }
        if let Some(column) = columns.iter().duplicates_by(|column| plain_name(&column.name)).next() {
            return Err(Error::usage(format!("two columns would be called `{}`; rename one", column.name)));
        }
        warn_of_lost_rows(&counts, &mut account);
        let units = columns.iter().filter_map(|column| Some((column.name.clone(), column.unit.clone()?)));
        let mut provenance = account.wording.provenance(source, self.settings, &account.cohort);
        let described = concepts.iter().filter(|concept| concept.role == Role::Treatment);
        let described = described.filter(|concept| !concept.entry.description.is_empty());
        provenance.extend(described.map(|concept| format!("{}: {}.", concept.name, concept.entry.description)));
        let metadata = PanelMetadata {
            format_version: PANEL_FORMAT_VERSION,
            roles: self.roles(&columns, &mut account),
            step_seconds: Some(self.windows.step as f64),
            units: units.collect(),
            later_filters: account.wording.later_filters(&account.cohort),
            follow_up: (self.settings.follow_up_steps())
                .map(|steps| FollowUp { event_step: "death_step".into(), steps: steps as usize }),
            provenance,
        };
        let batch =
            RecordBatch::try_from_iter_with_nullable(columns.into_iter().map(|each| (each.name, each.array, true)));
        let batch = with_metadata(batch.expect("the columns have one length"), &metadata);
        let kept = || self.kept.iter().map(|&stay| &self.windows.stays[stay]);
        let summary = Conversion {
            source: source.to_owned(),
            rows: batch.num_rows(),
            units: self.kept.len(),
            patients: kept().map(|stay| stay.patient).unique().count(),
            deaths: kept().filter(|stay| stay.ending == Ending::Event).count(),
            cohort: account.cohort,
            treatments,
            concepts: counts,
            metadata,
            warnings: account.warnings,
        };
        Ok(Converted { batch, summary })
    }

    /// Each row of the panel as its stay and its time.
    fn rows(&self) -> impl Iterator<Item = (usize, usize)> {
        self.kept.iter().flat_map(|&stay| (0..self.windows.rows(stay).len()).map(move |time| (stay, time)))
    }

    fn stay_columns(&self) -> Result<Vec<PanelColumn>> {
        let of_row = UInt64Array::from_iter_values(self.rows().map(|(stay, _)| self.windows.stays[stay].index as u64));
        let spread = |name: &str, role, array: &ArrayRef| match take(array, &of_row, None) {
            Ok(array) => Ok(PanelColumn { name: name.into(), role, unit: None, array }),
            Err(cause) => Err(Error::failed(format!("column `{name}`: {cause}"))),
        };
        let times = Int32Array::from_iter_values(self.rows().map(|(_, time)| time as i32));
        let mut columns = vec![
            spread(GROUP, Role::None, &self.stays.patient_ids)?,
            spread(ID, Role::None, &self.stays.stay_ids)?,
            PanelColumn::new(TIME, Role::None, times),
        ];
        if self.windows.stays.iter().any(|stay| stay.age.is_some()) {
            let ages = Float64Array::from_iter(self.rows().map(|(stay, _)| self.windows.stays[stay].age));
            columns.push(PanelColumn { unit: Some("years".into()), ..PanelColumn::new("age", Role::Static, ages) });
        }
        for (name, array) in &self.stays.statics {
            columns.push(spread(name, Role::Static, array)?);
        }
        Ok(columns)
    }

    fn columns(&self, index: usize, cells: &RunningSums) -> Vec<PanelColumn> {
        let (concept, recorded) = (&self.recipe.concepts[index], &self.recorded[index]);
        let name = &concept.name;
        let flags = |window: fn(usize) -> usize| {
            let flag = |(stay, time)| i8::from(cells.on[self.windows.of_stay(stay).start + window(time)]);
            let known = NullBuffer::from_iter(self.rows().map(|(stay, _)| recorded[stay]));
            Int8Array::new(self.rows().map(flag).collect(), Some(known))
        };
        let summarise = |(position, &summary): (usize, &Aggregate)| {
            let mut values = cells.summarise(summary, concept, self.windows, &self.kept);
            if recorded.contains(&false) {
                let unknown = values.iter_mut().zip(self.rows()).filter(|(_, (stay, _))| !recorded[*stay]);
                unknown.for_each(|(value, _)| *value = f64::NAN);
            }
            PanelColumn {
                name: if position == 0 { name.clone() } else { format!("{name}_{}", summary.name()) },
                role: if position > 0 && concept.role == Role::Outcome { Role::Covariate } else { concept.role },
                unit: concept.entry.unit.clone().filter(|_| summary != Aggregate::Count),
                array: Arc::new(float_array(values)),
            }
        };
        match concept.kind {
            ConceptKind::State if concept.role == Role::Treatment => vec![
                PanelColumn::new(name, Role::Treatment, flags(|time| time + 1)),
                PanelColumn::new(format!("{name}_before"), Role::Static, flags(|_| 0)),
            ],
            // Under its plain name it would mean one window in this panel and the next in another.
            ConceptKind::State if concept.is_other_treatment() => {
                vec![PanelColumn::new(format!("{name}_previous"), concept.role, flags(|time| time))]
            }
            ConceptKind::State => vec![PanelColumn::new(name, concept.role, flags(|time| time))],
            ConceptKind::Value | ConceptKind::Amount => concept.summaries.iter().enumerate().map(summarise).collect(),
        }
    }

    fn ending_columns(&self) -> Vec<PanelColumn> {
        let windows = self.windows;
        let column = |name, ending| {
            let is_it = |(stay, time)| time + 1 == windows.rows(stay).len() && windows.stays[stay].ending == ending;
            PanelColumn::new(name, Role::None, Int8Array::from_iter_values(self.rows().map(is_it).map(i8::from)))
        };
        let mut columns = vec![column("death", Ending::Event), column("discharge", Ending::Competing)];
        if let Some(steps) = self.settings.follow_up_steps() {
            let step = |(stay, _): (usize, usize)| {
                let step = windows.window_at(stay, windows.stays[stay].death?) as i64 - 1;
                (step < steps).then_some(step as i32)
            };
            columns.push(PanelColumn::new("death_step", Role::None, Int32Array::from_iter(self.rows().map(step))));
        }
        columns
    }

    /// The roles, without the columns from which nothing could be learned.
    fn roles(&self, columns: &[PanelColumn], account: &mut Account) -> Roles {
        let varies = |column: &PanelColumn| {
            let values = numbers(&column.array).unwrap_or_default();
            let counts = |(_, (_, time)): &(f64, (usize, usize))| *time > 0 || column.role == Role::Treatment;
            let after_treatment = values.into_iter().zip(self.rows()).filter(counts).map(|(value, _)| value);
            !after_treatment.filter(|value| !value.is_nan()).all_equal()
        };
        let is_usable = |column: &PanelColumn| match column.role {
            Role::Treatment | Role::Outcome => varies(column),
            _ => column.array.logical_null_count() < column.array.len(),
        };
        let with_role = |role| -> (Vec<_>, Vec<_>) {
            let columns = columns.iter().filter(|column| column.role == role);
            columns.partition_map(|column| (if is_usable(column) { Left } else { Right })(column.name.clone()))
        };
        let ((treatments, idle), (outcomes, unmeasured)) = (with_role(Role::Treatment), with_role(Role::Outcome));
        if !idle.is_empty() {
            account.warn(ConvertWarning::ConstantTreatments { columns: idle });
        }
        if !unmeasured.is_empty() {
            account.warn(ConvertWarning::ConstantOutcomes { columns: unmeasured });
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

    fn count_starts(&self, concept: &Chosen, cells: &RunningSums) -> TreatmentCounts {
        let windows = || self.kept.iter().map(|&stay| &cells.on[self.windows.of_stay(stay)]);
        let treated = windows().filter(|on| on.contains(&true)).count();
        let started_before_zero = windows().filter(|on| on[0]).count();
        let share_of_starts_lost = (treated > 0).then(|| started_before_zero as f64 / treated as f64);
        TreatmentCounts { name: concept.name.clone(), treated, started_before_zero, share_of_starts_lost }
    }
}

fn warn_of_lost_rows(counts: &[ConceptCounts], account: &mut Account) {
    let absent = counts.iter().filter(|rows| rows.kept == 0).map(|rows| rows.name.clone()).collect_vec();
    if !absent.is_empty() {
        account.warn(ConvertWarning::NoRows { concepts: absent });
    }
    for ConceptCounts { name, valid, dropped, .. } in counts {
        let lost = dropped.out_of_range + dropped.unknown_unit;
        if lost > valid / 4 + 1 {
            account.warn(ConvertWarning::ManyInvalid { concept: name.clone(), lost, all: lost + valid });
        }
    }
}
