//! What a model may know before a row's treatment.

use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::linalg::Matrix;
use crate::panel::{Encoded, Input, InputRole};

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
    /// How many rows of the panel it stands before the treatment's row.
    pub lag: usize,
}

/// The terms for lags beyond the row before.
pub struct LongLags<'a> {
    data: &'a Encoded,
    /// Each input that has any, with its lags.
    inputs: Vec<(usize, Vec<usize>)>,
    treatments: Vec<(usize, Vec<usize>)>,
}

impl<'a> LongLags<'a> {
    pub fn new(data: &'a Encoded, lags: &[Lag]) -> Self {
        let of = |index: usize, column: &str, delay: usize| {
            let own = lags.iter().filter(|own| own.column == column && own.lag > 1 + delay);
            let own = own.map(|own| own.lag - delay).collect_vec();
            (!own.is_empty()).then_some((index, own))
        };
        let inputs = data.varying_inputs().into_iter().filter_map(|index| {
            let Input { column, role, .. } = &data.input_info[index];
            // An outcome that follows its row's treatment is an input of the next row.
            of(index, column, usize::from(*role == InputRole::Outcome && !data.outcome_in_next_row))
        });
        let treatments = data.treatment_names.iter().enumerate().filter_map(|(index, name)| of(index, name, 0));
        Self { data, inputs: inputs.collect(), treatments: treatments.collect() }
    }

    pub fn width(&self) -> usize {
        self.inputs.len() + self.inputs.iter().chain(&self.treatments).map(|(_, lags)| lags.len()).sum::<usize>()
    }

    /// Gives `put` the terms of a row, which is this `step` of its unit. A lag from before the first row is 0. The first
    /// value gets a term of its own for those, since how well it stands in for them depends on the input.
    #[inline]
    pub fn fill(&self, row: usize, step: usize, put: &mut impl FnMut(f32)) {
        let mut put_lags = |values: &Matrix, column: usize, lags: &[usize]| {
            lags.iter().for_each(|&lag| put(if lag <= step { values[(row - lag, column)] } else { 0.0 }));
        };
        self.treatments.iter().for_each(|(treatment, lags)| put_lags(&self.data.treatments, *treatment, lags));
        self.inputs.iter().for_each(|(input, lags)| put_lags(&self.data.inputs, *input, lags));
        for (input, lags) in &self.inputs {
            let unseen = lags.iter().filter(|&&lag| lag > step).count() as f32 / lags.len() as f32;
            put(unseen * self.data.inputs[(row - step, *input)]);
        }
    }
}

/// The history as regression terms: time, cumulated and last treatments, L(t), Z(t), Z(t-1), L(t-1) and longer lags.
pub struct Terms<'a> {
    history: History<'a>,
    varying_inputs: Vec<usize>,
    long: LongLags<'a>,
}

impl<'a> Terms<'a> {
    pub fn new(history: History<'a>, lags: &[Lag]) -> Self {
        let (mut varying_inputs, mut long) = (history.data.varying_inputs(), LongLags::new(history.data, lags));
        if !history.sees_inputs {
            varying_inputs.clear();
            long.inputs.clear();
        }
        Self { history, varying_inputs, long }
    }

    pub fn history(&self) -> History<'a> {
        self.history
    }

    pub fn width(&self) -> usize {
        let (treatments, substitutes) =
            (self.history.cumulated.columns(), self.history.substitutes.map_or(0, Matrix::columns));
        2 + 2 * treatments + self.history.width() + substitutes + self.varying_inputs.len() + self.long.width()
    }

    /// Writes a row's terms, and returns what is left of `out`.
    pub fn fill<'b>(&self, row: usize, out: &'b mut [f64]) -> &'b mut [f64] {
        let (history, step) = (&self.history, self.history.steps[row] as usize);
        let before = row - step.min(1);
        let mut rest = out;
        for part in [
            &history.time(row),
            history.cumulated.row(row),
            history.inputs(row),
            history.substitute(row),
            history.substitute(before),
        ] {
            rest = put(rest, part.iter().copied());
        }
        rest = put(rest, history.data.treatments.row(before).iter().map(|&given| if step > 0 { given } else { 0.0 }));
        rest = put(rest, self.varying_inputs.iter().map(|&input| history.data.inputs[(before, input)]));
        let mut written = 0;
        self.long.fill(row, step, &mut |value| {
            rest[written] = value.into();
            written += 1;
        });
        &mut rest[written..]
    }
}

/// Writes some terms of a regression, and returns what is left of `out`.
#[inline]
pub fn put<T: Into<f64>>(out: &mut [f64], values: impl ExactSizeIterator<Item = T>) -> &mut [f64] {
    let (own, rest) = out.split_at_mut(values.len());
    own.iter_mut().zip(values).for_each(|(slot, value)| *slot = value.into());
    rest
}
