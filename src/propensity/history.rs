//! What a model may know before a row's treatment.

use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::matrix::Matrix;
use crate::panel::Encoded;

/// H(t) for every row of a panel.
#[derive(Clone, Copy)]
pub struct History<'a> {
    pub data: &'a Encoded,
    /// Each row's step within its unit.
    pub steps: &'a [u32],
    /// How often each treatment was given in the unit's earlier rows.
    pub cumulated: &'a Matrix,
    /// Where a row's outcomes follow its treatment, what they were: known before the unit stays or leaves.
    pub aftermath: &'a Matrix,
    /// Whether L(t) is visible. It is not to the numerator of a weight.
    pub sees_inputs: bool,
    pub substitutes: Option<&'a Matrix>,
}

impl History<'_> {
    /// The same rows, with only the time and the earlier treatments visible.
    pub fn treatments_only(self) -> Self {
        Self { sees_inputs: false, substitutes: None, ..self }
    }

    #[inline]
    pub fn inputs(&self, row: usize) -> &[f32] {
        if self.sees_inputs { self.data.inputs.row(row) } else { &[] }
    }

    /// What only the decision to stay may depend on.
    #[inline]
    pub fn aftermath(&self, row: usize) -> &[f32] {
        if self.sees_inputs { self.aftermath.row(row) } else { &[] }
    }

    #[inline]
    pub fn substitute(&self, row: usize) -> &[f32] {
        self.substitutes.map_or(&[], |substitutes| substitutes.row(row))
    }

    /// The treatments of the row before; none in a unit's first row.
    #[inline]
    pub fn last_treatments(&self, row: usize) -> &[f32] {
        if self.steps[row] > 0 { self.data.treatments.row(row - 1) } else { &[] }
    }

    /// The step, as a flag for the first and a number that levels off.
    #[inline]
    pub fn time(&self, row: usize) -> [f32; 2] {
        let step = self.steps[row] as f32;
        [f32::from(step == 0.0), 3.0 * step / (step + 10.0) - 1.0]
    }

    /// The row `lag` steps back, or the unit's first.
    #[inline]
    fn back(&self, row: usize, lag: usize) -> usize {
        row - lag.min(self.steps[row] as usize)
    }

    /// The width of [`Self::inputs`] and [`Self::substitute`] together.
    pub fn width(&self) -> usize {
        usize::from(self.sees_inputs) * self.data.inputs.columns() + self.substitutes.map_or(0, Matrix::columns)
    }
}

/// An earlier value of a column that the regressions should see.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Lag {
    /// A covariate, outcome or treatment.
    pub column: String,
    /// Rows before the current one.
    pub lag: usize,
}

/// The lags beyond the row before, each as (column, rows back).
pub struct LongLags {
    pub inputs: Vec<(usize, usize)>,
    pub treatments: Vec<(usize, usize)>,
}

impl LongLags {
    pub fn new(data: &Encoded, lags: &[Lag]) -> Self {
        let of = |(index, column): (usize, &String)| {
            lags.iter().filter(|own| own.column == *column && own.lag > 1).map(|own| (index, own.lag)).collect_vec()
        };
        let inputs = data.varying_inputs().into_iter().map(|input| (input, &data.input_info[input].column));
        Self {
            inputs: inputs.flat_map(of).collect(),
            treatments: data.treatment_names.iter().enumerate().flat_map(of).collect(),
        }
    }
}

/// The history as regression terms: time, cumulated and last treatments, L(t), Z(t), Z(t-1), L(t-1) and longer lags.
pub struct Terms<'a> {
    history: History<'a>,
    lagged_inputs: Vec<(usize, usize)>,
    lagged_treatments: Vec<(usize, usize)>,
}

impl<'a> Terms<'a> {
    pub fn new(history: History<'a>, lags: &[Lag]) -> Self {
        let LongLags { inputs, treatments: lagged_treatments } = LongLags::new(history.data, lags);
        let last = history.data.varying_inputs().into_iter().map(|input| (input, 1));
        let lagged_inputs = if history.sees_inputs { last.chain(inputs).collect() } else { Vec::new() };
        Self { history, lagged_inputs, lagged_treatments }
    }

    pub fn history(&self) -> History<'a> {
        self.history
    }

    pub fn width(&self) -> usize {
        let substitutes = self.history.substitutes.map_or(0, Matrix::columns);
        2 + 2 * self.history.cumulated.columns()
            + self.history.width()
            + substitutes
            + self.lagged_inputs.len()
            + self.lagged_treatments.len()
    }

    /// Writes a row's terms, and returns what is left of `out`.
    pub fn fill<'b>(&self, row: usize, out: &'b mut [f64]) -> &'b mut [f64] {
        let (history, data) = (&self.history, self.history.data);
        let treated = |&(treatment, lag): &(usize, usize)| {
            if lag <= history.steps[row] as usize { data.treatments[(row - lag, treatment)] } else { 0.0 }
        };
        let mut rest = out;
        for part in [
            &history.time(row),
            self.history.cumulated.row(row),
            history.inputs(row),
            history.substitute(row),
            history.substitute(history.back(row, 1)),
        ] {
            rest = put(rest, part.iter().copied());
        }
        rest = put(rest, (0..self.history.cumulated.columns()).map(|treatment| treated(&(treatment, 1))));
        rest = put(rest, self.lagged_treatments.iter().map(treated));
        put(rest, self.lagged_inputs.iter().map(|&(input, lag)| data.inputs[(history.back(row, lag), input)]))
    }
}

/// Writes some terms of a regression, and returns what is left of `out`.
#[inline]
pub fn put<T: Into<f64>>(out: &mut [f64], values: impl ExactSizeIterator<Item = T>) -> &mut [f64] {
    let (own, rest) = out.split_at_mut(values.len());
    own.iter_mut().zip(values).for_each(|(slot, value)| *slot = value.into());
    rest
}
