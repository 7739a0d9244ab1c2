//! Which origins are forecast under which plans.

use std::ops::Range;
use std::str::FromStr;

use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::outcome::Queries;
use crate::panel::Encoded;
use crate::plan::Plan;

/// Queries are answered and written about this many steps at a time, which bounds the memory.
const LINES_AT_ONCE: usize = 1 << 17;

/// The rows that forecasts start from.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    /// Each unit's first row.
    First,
    /// Each unit's last row.
    #[default]
    Last,
    /// Every row.
    All,
    /// Each unit's row of this number, from 0.
    #[serde(untagged)]
    Row(usize),
}

impl FromStr for Origin {
    type Err = &'static str;

    fn from_str(text: &str) -> std::result::Result<Self, Self::Err> {
        match text {
            "first" => Ok(Self::First),
            "last" => Ok(Self::Last),
            "all" => Ok(Self::All),
            _ => text.parse().map(Self::Row).map_err(|_| "give `first`, `last`, `all`, or a row number from 0"),
        }
    }
}

impl Origin {
    /// Its rows within a unit's.
    fn within(self, rows: Range<usize>) -> Range<usize> {
        match self {
            Self::First => rows.start..rows.start + 1,
            Self::Last => rows.end - 1..rows.end,
            Self::All => rows,
            Self::Row(row) => rows.start + row.min(rows.len())..rows.start + row.saturating_add(1).min(rows.len()),
        }
    }
}

/// Some queries, with whole origins only.
pub(super) struct QueryBatch<'a> {
    data: &'a Encoded,
    pub origins: usize,
    pub queries: Queries,
    /// Each query's plan, as an index into the plans' names.
    pub plans: Vec<usize>,
    /// The query that each is contrasted with.
    pub references: Vec<usize>,
}

/// A treatment's value by step and treatment, if a plan gives one.
type Planned<'a> = &'a dyn Fn(usize, usize) -> Option<f32>;

impl QueryBatch<'_> {
    /// Adds a query. A treatment that is not planned keeps its value from before the origin.
    pub fn push(&mut self, origin: usize, plan: usize, reference: usize, steps: usize, planned: Planned) {
        let (before, treatments) = (self.data.last_treatments(origin), self.data.treatments.columns());
        let value = |step, treatment: usize| planned(step, treatment).unwrap_or(before[treatment]);
        self.queries.push(origin, (0..steps * treatments).map(|cell| value(cell / treatments, cell % treatments)));
        self.plans.push(plan);
        self.references.push(reference);
    }
}

/// Adds the queries from one origin.
type AddQueries = Box<dyn Fn(usize, &mut QueryBatch)>;

/// All that is to be forecast: the same plans from every origin, or those of a file.
pub(super) struct ForecastRequest {
    pub plan_names: Vec<String>,
    /// The treatments that some plan leaves out.
    pub left_out: Vec<String>,
    /// Rows of the panel, in order.
    pub origins: Vec<usize>,
    /// The units, or the file's origins, that are skipped because the unit is too short.
    pub skipped: usize,
    pub add_queries: AddQueries,
}

impl ForecastRequest {
    /// The same plans from each chosen origin. With no plans, each treatment is compared on against off.
    pub fn same_plans(data: &Encoded, origin: Origin, steps: usize, mut plans: Vec<Plan>) -> Result<Self> {
        // Runs of `contrasted` plans share the first of the run as their reference.
        let (names, mut contrasted) = (&data.treatment_names, plans.len());
        if plans.is_empty() {
            plans = Plan::each_off_and_on(names);
            contrasted = 2;
        }
        let sequences: Vec<_> = plans.iter().map(Plan::sequences).collect::<Result<_>>()?;
        let add_queries = move |origin, batch: &mut QueryBatch| {
            for (plan, sequences) in sequences.iter().enumerate() {
                let planned = |step: usize, treatment: usize| {
                    sequences[treatment].as_ref().map(|values| values[step.min(values.len() - 1)])
                };
                batch.push(origin, plan, batch.queries.count() - plan % contrasted, steps, &planned);
            }
        };
        let is_left_out = |name: &&String| plans.iter().flat_map(Plan::left_out).any(|left_out| left_out == *name);
        let by_unit = || data.units.spans().map(|rows| origin.within(rows));
        Ok(Self {
            plan_names: plans.iter().map(|plan| plan.name.clone()).collect(),
            left_out: names.iter().filter(is_left_out).cloned().collect(),
            origins: by_unit().flatten().collect(),
            skipped: by_unit().filter(Range::is_empty).count(),
            add_queries: Box::new(add_queries),
        })
    }

    pub fn batches<'a>(&'a self, data: &'a Encoded) -> impl Iterator<Item = QueryBatch<'a>> {
        self.origins.iter().batching(move |origins| {
            let queries = Queries::new(data.treatments.columns());
            let mut batch = QueryBatch { data, origins: 0, queries, plans: Vec::new(), references: Vec::new() };
            while batch.queries.line_count() < LINES_AT_ONCE
                && let Some(&origin) = origins.next()
            {
                (self.add_queries)(origin, &mut batch);
                batch.origins += 1;
            }
            (batch.origins > 0).then_some(batch)
        })
    }
}
