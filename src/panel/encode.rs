//! Applying an [`Encoder`]. A row's inputs depend on that row and its unit's earlier rows, and on nothing else.

use std::borrow::Cow;
use std::ops::Range;

use itertools::Itertools;
use rayon::prelude::*;

use super::encoded::delay;
use super::encoder::{Coding, ColumnCode, input_columns};
use super::{Encoded, Encoder, InputRole, Inputs, Novelty, Panel, Roles, Step, Unfamiliar, Variable};
use crate::error::Result;

use crate::linalg::Matrix;

/// About this many rows are filled column by column, so that they stay in the cache.
const BLOCK_ROWS: usize = 512;

impl Encoder {
    /// Encodes the panel that it was fitted to, or another with the same roles.
    pub fn encode(&self, panel: &Panel) -> Result<Encoded> {
        self.check_matches(panel)?;
        let variables = input_columns(panel).into_iter().map(|(_, variable)| variable);
        let pair = |(code, variable)| CodedColumn::new(code, variable, &self.roles);
        let columns = self.columns.iter().zip(variables).map(pair).collect_vec();
        let longest = panel.units.spans().map(|rows| rows.len()).max().unwrap_or(0);
        let log_steps = (0..=longest).map(|steps| (steps as f32).ln_1p()).collect_vec();
        let outcome_delay = delay(&self.roles, InputRole::Outcome);
        let (next_outcomes, last_outcomes) = shift_outcomes(panel, outcome_delay);
        let treatments = panel.treatments.iter().map(Variable::values).collect_vec();
        let before =
            panel.treatments.iter().map(|own| panel.before_first_row(&own.name).map(Variable::values)).collect_vec();
        let was_on = |unit: usize, treatment: usize| {
            before[treatment].as_ref().is_some_and(|own| own[panel.units.starts[unit]] == 1.0)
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
            treatments: Matrix::from_fn(panel.rows(), treatments.len(), |row, column| treatments[column][row] as f32),
            treatment_names: self.roles.treatments.clone(),
            treatment_kinds: self.treatment_kinds.clone(),
            before_first_row: Matrix::from_fn(panel.units.count(), treatments.len(), |unit, column| {
                was_on(unit, column).into()
            }),
            next_outcomes,
            last_outcomes,
            outcome_names: self.roles.outcomes.clone(),
            outcome_is_binary: self.outcome_is_binary.clone(),
            outcome_history: !self.roles.no_outcome_history,
            outcome_in_next_row: outcome_delay == 0 && !self.roles.outcomes.is_empty(),
        })
    }

    fn check_matches(&self, panel: &Panel) -> Result<()> {
        let (own, other) = (&self.roles, panel.roles());
        let inputs = input_columns(panel).into_iter().map(|(role, variable)| (role, &variable.name));
        let has_same_roles = inputs.eq(self.columns.iter().map(|code| (code.role, &code.column)))
            && (&own.treatments, &own.outcomes, &own.categorical)
                == (&other.treatments, &other.outcomes, &other.categorical)
            && own.outcome_timing == other.outcome_timing
            && self.outcome_is_binary.len() == own.outcomes.len();
        if !has_same_roles {
            return Err(panel.error("its columns do not have the roles that the model was fitted with"));
        }
        let in_seconds = self.step_seconds.map(Step::Seconds).zip(panel.metadata.step_seconds.map(Step::Seconds));
        let as_written =
            self.step.zip(panel.step).filter(|(own, other)| own.seconds().is_some() == other.seconds().is_some());
        if let Some((own, other)) =
            in_seconds.into_iter().chain(as_written).find(|(own, other)| !own.spans(other.size()))
        {
            return Err(panel.error(format!(
                "its rows are {other} apart, but the model's step is {own}; give one row for each of the model's steps"
            )));
        }
        for (outcome, _) in panel.outcomes.iter().zip(&self.outcome_is_binary).filter(|(_, is_binary)| **is_binary) {
            if let Some(row) = outcome.first_not_binary() {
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
    let (statics, varying): (Vec<_>, Vec<_>) = columns.iter().partition(|own| own.code.role == InputRole::Static);
    // Statics are encoded only in the rows where a unit starts or one of them becomes known.
    let changes = statics.iter().flat_map(|own| own.variable.run_starts()).chain(&panel.units.starts);
    let changes = changes.copied().sorted_unstable().dedup().collect_vec();
    let place = |row: &usize| changes.partition_point(|change| change < row);
    let at_changes: ReadRows = &|variable, places| variable.at(&changes[places]).into();
    let statics = fill_inputs(&panel.units.starts.iter().map(place).collect_vec(), &statics, at_changes, log_steps);
    let covariates = varying.iter().filter(|own| own.code.role == InputRole::Covariate);
    let first_static = covariates.map(|own| own.width).sum();
    Inputs {
        varying: fill_inputs(&panel.units.starts, &varying, &Variable::slice, log_steps),
        static_rows: changes
            .windows(2)
            .zip(0..)
            .flat_map(|(rows, place)| (rows[0]..rows[1]).map(move |_| place))
            .collect(),
        first_static,
        statics,
    }
}

type ReadRows<'a> = &'a (dyn Fn(&Variable, Range<usize>) -> Cow<[f64]> + Sync);

/// The inputs of some columns, for units whose rows begin at `starts`.
fn fill_inputs(starts: &[usize], columns: &[&CodedColumn], read: ReadRows, log_steps: &[f32]) -> Matrix {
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
            let values = read(column.variable, rows_of(block));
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
struct CodedColumn<'a> {
    code: &'a ColumnCode,
    variable: &'a Variable,
    delay: usize,
    /// The number of its inputs.
    width: usize,
    /// The place among them of its "measured" input, if it has one.
    flags: usize,
    /// For each of the panel's categories, its place among those of training.
    levels: Vec<Option<usize>>,
}

impl<'a> CodedColumn<'a> {
    fn new(code: &'a ColumnCode, variable: &'a Variable, roles: &Roles) -> Self {
        let (trained, flags) = match &code.code {
            Coding::Categorical(trained) => (&trained[..], trained.len().saturating_sub(1)),
            other => (&[][..], usize::from(matches!(other, Coding::Numeric(_)))),
        };
        let levels = variable.levels.iter().map(|level| trained.iter().position(|seen| seen == level)).collect();
        Self { code, variable, delay: delay(roles, code.role), width: code.inputs().len(), flags, levels }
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
                find(&|value| !value.is_nan() && self.levels[value as usize].is_none(), &|_| {
                    let unseen =
                        self.variable.levels.iter().filter(|level| !trained.contains(level)).cloned().collect();
                    Novelty::Categories { unseen, stand_in: trained[0].clone() }
                })
            }
        };
        let was_complete =
            !self.code.has_gaps && self.code.code != Coding::Absent && self.code.role != InputRole::Outcome;
        let of_gaps = was_complete.then(|| find(&f64::is_nan, &|_| Novelty::Missing)).flatten();
        of_values.into_iter().chain(of_gaps).collect()
    }
}
