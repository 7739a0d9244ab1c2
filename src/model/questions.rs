//! Which origins are forecast under which plans.

use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::outcome::{Frame, Queries};
use crate::plan::Plan;

/// Questions are answered and written about this many steps at a time, which bounds the memory.
pub(super) const LINES_AT_ONCE: usize = 1 << 17;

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
    fn within(self, rows: std::ops::Range<usize>) -> std::ops::Range<usize> {
        match self {
            Self::First => rows.start..rows.start + 1,
            Self::Last => rows.end - 1..rows.end,
            Self::All => rows,
            Self::Row(row) => rows.start + row.min(rows.len())..rows.start + row.saturating_add(1).min(rows.len()),
        }
    }
}

/// Some queries, with whole origins only.
pub(super) struct Questions {
    pub queries: Queries,
    /// Each query's plan, as an index into the plans' names.
    pub plans: Vec<usize>,
    /// The query that each is contrasted with.
    pub references: Vec<usize>,
}

impl Questions {
    pub fn new(frame: &Frame) -> Self {
        Self { queries: Queries::new(frame.data.treatments.columns()), plans: Vec::new(), references: Vec::new() }
    }

    /// Adds a query. Where `planned(step, treatment)` has nothing, the treatment keeps its value from before the origin.
    pub fn push(
        &mut self,
        frame: &Frame,
        origin: usize,
        plan: usize,
        reference: usize,
        steps: usize,
        planned: &dyn Fn(usize, usize) -> Option<f32>,
    ) {
        let (before, treatments) = (frame.data.last_treatments(origin), frame.data.treatments.columns());
        let value = |step, treatment: usize| planned(step, treatment).unwrap_or(before[treatment]);
        self.queries.push(origin, (0..steps * treatments).map(|cell| value(cell / treatments, cell % treatments)));
        self.plans.push(plan);
        self.references.push(reference);
    }
}

/// Where questions come from: plans for every origin, or a file of them.
pub(super) trait Source {
    fn plan_names(&self) -> Vec<String>;
    /// The treatments that some plan leaves out.
    fn left_out(&self) -> Vec<String>;
    /// The number of queries.
    fn count(&self) -> usize;
    /// The units, or the file's origins, that are skipped because the unit is too short.
    fn skipped(&self) -> usize;
    /// Hands all the questions to `answer`, a part at a time.
    fn ask(&self, answer: &mut dyn FnMut(&Questions) -> Result<()>) -> Result<()>;
}

/// The same plans from each chosen origin.
pub(super) struct SamePlans<'a> {
    frame: &'a Frame<'a>,
    origin: Origin,
    steps: usize,
    plans: Vec<Plan>,
    /// By plan and treatment, the values by step.
    sequences: Vec<Vec<Option<Vec<f32>>>>,
    /// Runs of this many plans share the first of the run as their reference.
    contrasted: usize,
}

impl<'a> SamePlans<'a> {
    /// With no plans, each treatment is compared on against off.
    pub fn new(frame: &'a Frame, origin: Origin, steps: usize, mut plans: Vec<Plan>) -> Result<Self> {
        let (names, mut contrasted) = (&frame.data.treatment_names, plans.len());
        if plans.is_empty() {
            plans = Plan::each_off_and_on(names);
            contrasted = 2;
        }
        let sequences = plans.iter().map(Plan::sequences).collect::<Result<_>>()?;
        Ok(Self { frame, origin, steps, plans, sequences, contrasted })
    }

    fn origins(&self) -> impl Iterator<Item = std::ops::Range<usize>> {
        let units = &self.frame.data.units;
        (0..units.count()).map(|unit| self.origin.within(units.rows(unit)))
    }
}

impl Source for SamePlans<'_> {
    fn plan_names(&self) -> Vec<String> {
        self.plans.iter().map(|plan| plan.name.clone()).collect()
    }

    fn left_out(&self) -> Vec<String> {
        let is_left_out = |name: &&String| self.plans.iter().flat_map(Plan::left_out).any(|left_out| left_out == *name);
        self.frame.data.treatment_names.iter().filter(is_left_out).cloned().collect()
    }

    fn count(&self) -> usize {
        self.origins().map(|origins| origins.len()).sum::<usize>() * self.plans.len()
    }

    fn skipped(&self) -> usize {
        self.origins().filter(|origins| origins.is_empty()).count()
    }

    fn ask(&self, answer: &mut dyn FnMut(&Questions) -> Result<()>) -> Result<()> {
        let mut questions = Questions::new(self.frame);
        for origin in self.origins().flatten() {
            if questions.queries.line_count() >= LINES_AT_ONCE {
                answer(&std::mem::replace(&mut questions, Questions::new(self.frame)))?;
            }
            for (plan, sequences) in self.sequences.iter().enumerate() {
                let planned = |step: usize, treatment: usize| {
                    sequences[treatment].as_ref().map(|values| values[step.min(values.len() - 1)])
                };
                let reference = questions.queries.count() - plan % self.contrasted;
                questions.push(self.frame, origin, plan, reference, self.steps, &planned);
            }
        }
        answer(&questions)
    }
}
