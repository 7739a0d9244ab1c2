//! Applying an [`Encoder`]. A row's inputs depend on that row and its unit's earlier rows, and on nothing else.

use std::ops::Range;

use itertools::Itertools;
use rayon::prelude::*;

use super::encoder::{Coding, ColumnCode};
use super::variable::first_not_binary;
use super::{Encoded, Encoder, InputRole, Inputs, Novelty, Panel, Roles, Step, Unfamiliar, Variable};
use crate::error::Result;
use crate::linalg::Matrix;

/// About this many rows are filled column by column, so that they stay in the cache.
const BLOCK_ROWS: usize = 512;

impl Encoder {
    /// Encodes the panel that it was fitted to, or another with the same roles.
    pub fn encode(&self, panel: &Panel) -> Result<Encoded> {
        self.check_matches(panel)?;
        let pairs = self.columns.iter().zip(panel.input_columns());
        let columns =
            pairs.map(|(code, (_, values))| CodedColumn::new(code, values.clone(), &self.roles)).collect_vec();
        let longest = panel.units.spans().map(|rows| rows.len()).max().unwrap_or(0);
        let log_steps = (0..=longest).map(|steps| (steps as f32).ln_1p()).collect_vec();
        let outcome_delay = self.roles.delay(InputRole::Outcome);
        let (next_outcomes, last_outcomes) = shift_outcomes(panel, outcome_delay);
        let mut treatments = Matrix::filled(panel.rows(), panel.treatments.len(), 0.0);
        for (column, given) in panel.treatments.iter().map(Variable::values).enumerate() {
            given.iter().enumerate().for_each(|(row, &value)| treatments[(row, column)] = value as f32);
        }
        let before = |name: &String| panel.before_first_row(name).map(Variable::values);
        let before = self.roles.treatments.iter().map(before).collect_vec();
        let was_on = |unit: usize, treatment: usize| {
            f32::from(before[treatment].as_ref().is_some_and(|values| values[panel.units.starts[unit]] == 1.0))
        };
        Ok(Encoded {
            units: panel.units.clone(),
            unit_of: panel.units.spans().zip(0..).flat_map(|(rows, unit)| rows.map(move |_| unit)).collect(),
            steps: panel.units.spans().flat_map(|rows| 0..rows.len() as u32).collect(),
            splits: self.splitter.assign(&panel.units),
            inputs: encode_inputs(panel, &columns, &log_steps),
            log_steps,
            input_info: self.inputs(),
            unfamiliar: columns.par_iter().flat_map_iter(|column| column.unfamiliar(panel)).collect(),
            treatments,
            treatment_names: self.roles.treatments.clone(),
            treatment_kinds: self.treatment_kinds.clone(),
            before_first_row: Matrix::from_fn(panel.units.count(), before.len(), was_on),
            next_outcomes,
            last_outcomes,
            outcome_names: self.roles.outcomes.clone(),
            outcome_is_binary: self.outcome_is_binary.clone(),
            outcome_history: !self.roles.no_outcome_history,
            outcome_in_next_row: outcome_delay == 0 && !self.roles.outcomes.is_empty(),
        })
    }

    fn check_matches(&self, panel: &Panel) -> Result<()> {
        let (fitted, given) = (&self.roles, panel.roles());
        let inputs = panel.input_columns().into_iter().map(|(role, variable)| (role, &variable.name));
        let has_same_roles = inputs.eq(self.columns.iter().map(|code| (code.role, &code.column)))
            && (&fitted.treatments, &fitted.outcomes) == (&given.treatments, &given.outcomes)
            && (&fitted.categorical, fitted.outcome_timing) == (&given.categorical, given.outcome_timing)
            && self.outcome_is_binary.len() == fitted.outcomes.len();
        if !has_same_roles {
            return Err(panel.error("its columns do not have the roles that the model was fitted with"));
        }
        let in_seconds = self.step_seconds.map(Step::Seconds).zip(panel.metadata.step_seconds.map(Step::Seconds));
        let as_written = self.step.zip(panel.step).filter(|(a, b)| a.seconds().is_some() == b.seconds().is_some());
        if let Some((step, other)) = in_seconds.into_iter().chain(as_written).find(|(a, b)| !a.spans(b.size())) {
            return Err(panel.error(format!(
                "its rows are {other} apart, but the model's step is {step}; give one row for each of the model's steps"
            )));
        }
        for (outcome, _) in panel.outcomes.iter().zip(&self.outcome_is_binary).filter(|(_, is_binary)| **is_binary) {
            if let Some(row) = first_not_binary(&outcome.values()) {
                let problem = format!("the value is {}, but the model's outcome is 0 or 1", outcome.values()[row]);
                return Err(panel.cell_error(&outcome.name, row, problem));
            }
        }
        Ok(())
    }
}

/// The outcomes that follow each row's treatment, and the last ones known before it.
fn shift_outcomes(panel: &Panel, delay: usize) -> (Matrix<f64>, Matrix<f64>) {
    let mut next = Matrix::filled(panel.rows(), panel.outcomes.len(), f64::NAN);
    let mut last = next.clone();
    for (column, outcome) in panel.outcomes.iter().map(Variable::values).enumerate() {
        for rows in panel.units.spans() {
            let values = &outcome[rows.clone()];
            for (row, &value) in rows.clone().zip(&values[1 - delay..]) {
                next[(row, column)] = value;
            }
            let mut known = f64::NAN;
            for (row, &value) in rows.clone().skip(delay).zip(values) {
                known = if value.is_nan() { known } else { value };
                last[(row, column)] = known;
            }
        }
    }
    (next, last)
}

fn encode_inputs(panel: &Panel, columns: &[CodedColumn], log_steps: &[f32]) -> Inputs {
    let is_static = |column: &CodedColumn| column.code.role == InputRole::Static;
    let (mut statics, varying): (Vec<_>, Vec<_>) = columns.iter().cloned().partition(is_static);
    // Statics are encoded only in the rows where a unit starts or one of them becomes known.
    let first_known = |column: &CodedColumn| {
        let values = column.variable.values();
        panel.units.spans().filter_map(|mut rows| rows.find(|&row| !values[row].is_nan())).collect_vec()
    };
    let changes = statics.iter().flat_map(first_known).chain(panel.units.starts.clone());
    let changes = changes.sorted_unstable().dedup().collect_vec();
    let runs = changes.iter().tuple_windows().map(|(&start, &end)| start..end);
    let first_rows = runs.clone().map(|rows| rows.start as u32).collect();
    statics.iter_mut().for_each(|column| column.variable = column.variable.take(&first_rows));
    let starts = panel.units.starts.iter().map(|start| changes.partition_point(|change| change < start));
    let covariates = varying.iter().filter(|column| column.code.role == InputRole::Covariate);
    Inputs {
        varying: fill_inputs(&panel.units.starts, &varying, log_steps),
        statics: fill_inputs(&starts.collect_vec(), &statics, log_steps),
        static_rows: runs.zip(0..).flat_map(|(rows, run)| rows.map(move |_| run)).collect(),
        first_static: covariates.map(|column| column.width).sum(),
    }
}

/// The inputs of some columns, for units whose rows begin at `starts`.
fn fill_inputs(starts: &[usize], columns: &[CodedColumn], log_steps: &[f32]) -> Matrix {
    let width = columns.iter().map(|column| column.width).sum();
    let mut inputs = Matrix::filled(starts[starts.len() - 1], width, 0.0);
    let spans = starts.windows(2).map(|pair| pair[0]..pair[1]).collect_vec();
    let rows_of = |block: &[Range<usize>]| block[0].start..block[block.len() - 1].end;
    let mut rest = inputs.values_mut();
    let blocks = spans.chunk_by(|a, b| a.start / BLOCK_ROWS == b.start / BLOCK_ROWS);
    let blocks = blocks.filter_map(|block| Some((block, rest.split_off_mut(..rows_of(block).len() * width)?)));
    blocks.collect_vec().into_par_iter().filter(|_| width > 0).for_each(|(block, cells)| {
        let mut offset = 0;
        for column in columns {
            let values = column.variable.slice(rows_of(block));
            let mut rows = cells.chunks_exact_mut(width).map(|row| &mut row[offset..]);
            for span in block {
                column.fill(&values[span.start - block[0].start..], rows.by_ref().take(span.len()), log_steps);
            }
            offset += column.width;
        }
    });
    inputs
}

/// A column of the panel, paired with its code.
#[derive(Clone)]
struct CodedColumn<'a> {
    code: &'a ColumnCode,
    variable: Variable,
    delay: usize,
    /// The number of its inputs.
    width: usize,
    /// The place among them of its "measured" input, if it has one.
    flags: usize,
    /// For each of the panel's categories, its place among those of training.
    levels: Vec<Option<usize>>,
}

impl<'a> CodedColumn<'a> {
    fn new(code: &'a ColumnCode, variable: Variable, roles: &Roles) -> Self {
        let (trained, flags) = match &code.code {
            Coding::Categorical(trained) => (&trained[..], trained.len().saturating_sub(1)),
            other => (&[][..], usize::from(matches!(other, Coding::Numeric(_)))),
        };
        let levels = variable.levels.iter().map(|level| trained.iter().position(|seen| seen == level)).collect();
        Self { code, variable, delay: roles.delay(code.role), width: code.inputs().len(), flags, levels }
    }

    /// The one input that a value sets: its place and size.
    #[inline]
    fn value_input(&self, value: f64) -> Option<(usize, f32)> {
        match &self.code.code {
            Coding::Numeric(scale) => Some((0, scale.standardise(value))),
            Coding::Categorical(_) => Some((self.levels[value as usize]?.checked_sub(1)?, 1.0)),
            Coding::Absent | Coding::Constant(_) => None,
        }
    }

    /// Encodes one unit's values.
    fn fill<'r>(&self, values: &[f64], rows: impl Iterator<Item = &'r mut [f32]>, log_steps: &[f32]) {
        let (mut carried, mut steps_since) = (None, 0);
        for (step, row) in rows.enumerate() {
            let value = step.checked_sub(self.delay).map_or(f64::NAN, |known| values[known]);
            if !value.is_nan() {
                (carried, steps_since) = (self.value_input(value), 0);
            } else {
                steps_since += 1;
                if let (0, Coding::Numeric(scale)) = (step, &self.code.code) {
                    carried = self.value_input(scale.median);
                }
            }
            if let Some((place, input)) = carried {
                row[place] = input;
            }
            if self.code.has_gaps {
                row[self.flags] = f32::from(steps_since == 0);
            }
            if self.code.has_since() {
                row[self.flags + 1] = log_steps[steps_since];
            }
        }
    }

    fn unfamiliar(&self, panel: &Panel) -> Vec<Unfamiliar> {
        let mut values = self.variable.values();
        // What becomes known after a unit's last row is never an input.
        if self.delay > 0 {
            panel.units.spans().for_each(|rows| values.to_mut()[rows.end - 1] = f64::NAN);
        }
        let find = |is_odd: &dyn Fn(f64) -> bool, novelty: &dyn Fn(f64) -> Novelty| {
            let mut rows = values.iter().positions(|&value| is_odd(value));
            let (column, first_row) = (self.variable.name.clone(), rows.next()?);
            Some(Unfamiliar { column, novelty: novelty(values[first_row]), rows: 1 + rows.count(), first_row })
        };
        let outside = |[low, high]: [f64; 2]| {
            // Most columns have nothing to report, and this test of all of them at once is vectorised.
            let is_outside = |value: f64| value < low || value > high;
            let is_any = values.iter().fold(false, |any, &value| any | is_outside(value));
            is_any.then(|| find(&is_outside, &Novelty::OutOfRange)).flatten()
        };
        let of_values = match &self.code.code {
            Coding::Absent if self.code.role == InputRole::Outcome => None,
            Coding::Absent => find(&|_| true, &|_| Novelty::NeverMeasured),
            Coding::Constant(value) => outside([*value; 2]),
            Coding::Numeric(scale) => outside(scale.familiar),
            Coding::Categorical(trained) => {
                let unseen = || self.variable.levels.iter().filter(|level| !trained.contains(level)).cloned().collect();
                let novelty = |_| Novelty::Categories { unseen: unseen(), stand_in: trained[0].clone() };
                find(&|value| !value.is_nan() && self.levels[value as usize].is_none(), &novelty)
            }
        };
        let was_complete =
            !self.code.has_gaps && self.code.code != Coding::Absent && self.code.role != InputRole::Outcome;
        let of_gaps = was_complete.then(|| find(&f64::is_nan, &|_| Novelty::Missing)).flatten();
        of_values.into_iter().chain(of_gaps).collect()
    }
}
