//! Applying an [`Encoder`]. A row's inputs depend on that row and its unit's earlier rows, and on nothing else.

use std::borrow::Cow;
use std::ops::Range;

use itertools::Itertools;
use rayon::prelude::*;

use super::encoded::delay;
use super::encoder::{Code, ColumnCode, input_columns};
use super::{Encoded, Encoder, InputRole, Panel, Step, Variable};
use crate::error::Result;
use crate::io::list_names;
use crate::linalg::Matrix;
use crate::progress::Progress;

/// About this many rows are filled column by column, so that they stay in the cache.
const BLOCK_ROWS: usize = 512;

impl Encoder {
    /// Encodes the panel that it was fitted to, or another with the same roles. Warns of what training did not show.
    pub fn encode(&self, panel: &Panel, progress: &dyn Progress) -> Result<Encoded> {
        self.check_matches(panel)?;
        let variables = input_columns(panel).into_iter().map(|(_, variable)| variable);
        let (mut columns, mut width) = (Vec::new(), 0);
        for (code, variable) in self.columns.iter().zip(variables) {
            columns.push(Column::new(code, variable, delay(&self.roles, code.role), width));
            width += code.inputs().len();
        }
        let warnings: Vec<_> = columns.par_iter().map(|column| column.warnings(panel)).collect();
        warnings.iter().flatten().for_each(|warning| progress.warn(&format!("{}: {warning}", panel.source)));
        let unfamiliar = columns.iter().zip(&warnings).filter(|(_, warnings)| !warnings.is_empty());

        let outcome_delay = delay(&self.roles, InputRole::Outcome);
        let (next_outcomes, last_outcomes) = shift_outcomes(panel, outcome_delay);
        let treatment = |row, column: usize| panel.treatments[column].values[row] as f32;
        Ok(Encoded {
            units: panel.units.clone(),
            splits: self.splitter.assign(&panel.units),
            inputs: fill_inputs(panel, &columns, width),
            input_info: self.inputs(),
            unfamiliar: unfamiliar.map(|(column, _)| column.variable.name.clone()).collect(),
            treatments: Matrix::from_fn(panel.rows(), panel.treatments.len(), treatment),
            treatment_names: self.roles.treatments.clone(),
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
                let problem = format!("the value is {}, but the model's outcome is 0 or 1", outcome.values[row]);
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
    for rows in panel.units.spans() {
        for (column, outcome) in panel.outcomes.iter().enumerate() {
            let values = &outcome.values[rows.clone()];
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

fn fill_inputs(panel: &Panel, columns: &[Column], width: usize) -> Matrix {
    let mut inputs = Matrix::filled(panel.rows(), width, 0.0);
    let spans = panel.units.spans().collect_vec();
    let mut rest = inputs.values_mut();
    let mut with_cells = |block: &[Range<usize>]| {
        let rows = block[block.len() - 1].end - block[0].start;
        rest.split_off_mut(..rows * width).expect("the blocks cover the rows once")
    };
    let blocks = spans.chunk_by(|a, b| a.start / BLOCK_ROWS == b.start / BLOCK_ROWS);
    let blocks = blocks.map(|block| (block, with_cells(block))).collect_vec();
    let longest = spans.iter().map(Range::len).max().unwrap_or(0);
    let log_steps = (0..=longest).map(|steps| (steps as f32).ln_1p()).collect_vec();
    blocks.into_par_iter().filter(|_| width > 0).for_each(|(block, cells)| {
        for column in columns {
            let mut rows = cells.chunks_exact_mut(width);
            block.iter().for_each(|span| column.fill(span, rows.by_ref().take(span.len()), &log_steps));
        }
    });
    inputs
}

/// A column of the panel, paired with its code.
struct Column<'a> {
    code: &'a ColumnCode,
    variable: &'a Variable,
    delay: usize,
    /// The place of its first input in a row.
    offset: usize,
    /// The place of its "measured" input, if it has one.
    flags: usize,
    /// For each of the panel's categories, its place among those of training.
    levels: Vec<Option<usize>>,
}

impl<'a> Column<'a> {
    fn new(code: &'a ColumnCode, variable: &'a Variable, delay: usize, offset: usize) -> Self {
        let (trained, values) = match &code.code {
            Code::Categorical(trained) => (&trained[..], trained.len().saturating_sub(1)),
            other => (&[][..], usize::from(matches!(other, Code::Numeric(_)))),
        };
        let levels = variable.levels.iter().map(|level| trained.iter().position(|seen| seen == level)).collect();
        Self { code, variable, delay, offset, flags: offset + values, levels }
    }

    /// The one input that a value sets: its place and size.
    #[inline]
    fn value_input(&self, value: f64) -> Option<(usize, f32)> {
        match &self.code.code {
            Code::Numeric(scale) => Some((self.offset, scale.standardise(value))),
            Code::Categorical(_) => Some((self.offset + self.levels[value as usize]?.checked_sub(1)?, 1.0)),
            Code::Absent | Code::Constant(_) => None,
        }
    }

    fn fill<'r>(&self, span: &Range<usize>, rows: impl Iterator<Item = &'r mut [f32]>, log_steps: &[f32]) {
        let values = &self.variable.values[span.clone()];
        let (mut carried, mut steps_since) = (None, 0);
        for (step, row) in rows.enumerate() {
            let value = step.checked_sub(self.delay).map_or(f64::NAN, |known| values[known]);
            if !value.is_nan() {
                (carried, steps_since) = (self.value_input(value), 0);
            } else {
                steps_since += 1;
                if let (0, Code::Numeric(scale)) = (step, &self.code.code) {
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

    fn warnings(&self, panel: &Panel) -> Vec<String> {
        let (name, mut values) = (&self.variable.name, Cow::from(&self.variable.values));
        // What becomes known after a unit's last row is never an input.
        if self.delay > 0 {
            panel.units.spans().for_each(|rows| values.to_mut()[rows.end - 1] = f64::NAN);
        }
        // How many rows have a value that is odd in some way, and the first of them.
        let find = |is_odd: &dyn Fn(f64) -> bool| {
            let mut rows = values.iter().positions(|&value| is_odd(value));
            rows.next().map(|first| (first, format!("in {} of {} rows", 1 + rows.count(), values.len())))
        };
        let outside = |[low, high]: [f64; 2]| {
            // Most columns have nothing to report, and this test of all of them at once is vectorised.
            let is_outside = |value: f64| value < low || value > high;
            values.iter().fold(false, |any, &value| any | is_outside(value)).then(|| find(&is_outside)).flatten()
        };
        let far_outside = |(row, share): (usize, String)| {
            let first = format!("first at {}: {}", panel.describe_row(row), values[row]);
            format!("`{name}` is far outside its training range {share} ({first}); check its unit")
        };
        let mut warnings = Vec::new();
        warnings.extend(match &self.code.code {
            Code::Absent if self.code.role == InputRole::Outcome => None,
            Code::Absent => Some(format!("`{name}` was never measured in training, so the model does not use it")),
            Code::Constant(value) => outside([*value; 2]).map(far_outside),
            Code::Numeric(scale) => outside(scale.familiar).map(far_outside),
            Code::Categorical(trained) => {
                find(&|value| !value.is_nan() && self.levels[value as usize].is_none()).map(|(row, share)| {
                    let levels = self.variable.levels.iter().zip(&self.levels);
                    let unseen = list_names(levels.filter(|(_, place)| place.is_none()).map(|(level, _)| level));
                    let (first, stand_in) = (panel.describe_row(row), list_names(trained.first()));
                    format!("`{name}` has a category unseen in training, {unseen}, {share} (first at {first}); it counts as {stand_in}")
                })
            }
        });
        if !self.code.has_gaps && self.code.code != Code::Absent && self.code.role != InputRole::Outcome {
            warnings.extend(find(&f64::is_nan).map(|(row, share)| {
                format!(
                    "`{name}` was never missing in training, but is {share} (first at {}); its last value or the \
                     typical one stands in",
                    panel.describe_row(row)
                )
            }));
        }
        warnings
    }
}
