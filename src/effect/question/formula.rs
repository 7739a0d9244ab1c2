//! Models with the user's own terms.

use std::borrow::Cow;

use itertools::Itertools;

use super::arms::Arms;
use super::regressors::{Regressors, TreatmentProduct};
use super::settings::{EffectSettings, Formula};
use super::window::Window;
use crate::error::{Error, Result};
use crate::expression::{Bound, Expression, Known, PanelChart, Reading, TermFactor, bind_filled, parse_term};
use crate::io::find_name;
use crate::learn::Penalty;
use crate::linalg::Matrix;
use crate::message::message;
use crate::panel::{Panel, Variable};
use crate::stats::{mean, variance};

const MOST_COLUMNS: usize = 1000;

/// Each is absent if it is to be learned, or is not needed.
pub struct GivenModels {
    pub treatment: Option<Regressors>,
    pub censoring: Option<Regressors>,
    pub measurement: Option<Regressors>,
    pub outcome: Option<Regressors>,
    pub baseline: Option<Regressors>,
    /// For the row weights, one for each planned treatment.
    pub numerators: Vec<Regressors>,
}

impl GivenModels {
    pub fn new(mut builder: TermBuilder, arms: &Arms, settings: &EffectSettings) -> Result<Self> {
        let (models, window) = (&settings.models, builder.window);
        let baseline =
            (!models.baseline.is_empty()).then(|| Formula { terms: models.baseline.clone(), per_step: false });
        let numerator = |treatment: usize| {
            let terms = vec![Reading::previous(&window.data.treatment_names[treatment]).to_string()];
            builder.terms(models.numerator.as_ref().unwrap_or(&Formula { terms, per_step: false }))
        };
        let numerators = arms.planned().into_iter().filter(|_| settings.weights).map(numerator).try_collect()?;
        let mut given = |formula: &Option<Formula>| formula.as_ref().map(|formula| builder.terms(formula)).transpose();
        Ok(Self {
            treatment: given(&models.treatment)?,
            censoring: given(&models.censoring)?,
            measurement: given(&models.measurement)?,
            outcome: given(&models.outcome)?,
            baseline: given(&baseline)?,
            numerators,
        })
    }
}

/// `values` by slot, times some of the step's treatments.
struct TermColumn {
    values: Vec<f64>,
    treatments: Vec<usize>,
}

impl TermColumn {
    fn times(&self, other: &Self) -> Self {
        let values = self.values.iter().zip(&other.values).map(|(a, b)| a * b).collect();
        Self { values, treatments: [&self.treatments[..], &other.treatments].concat() }
    }
}

/// Turns formulas into columns.
pub struct TermBuilder<'a, 'b> {
    pub panel: &'a Panel,
    pub window: &'a Window<'a>,
    pub chart: PanelChart<'b>,
}

impl TermBuilder<'_, '_> {
    /// The columns of one formula, rescaled, which changes no fit.
    fn terms(&mut self, formula: &Formula) -> Result<Regressors> {
        let mut columns = vec![];
        for term in &formula.terms {
            self.add_term(term, &mut columns).map_err(|error| match error {
                Error::Usage(problem) => Error::Usage(message!("model term `{term}`: ", problem)),
                other => other,
            })?;
        }
        columns.sort_by_key(|column| !column.treatments.is_empty());
        // Centring a column that multiplies a treatment would change the model.
        let moments = |column: &TermColumn| {
            let centre = if column.treatments.is_empty() { mean(&column.values) } else { 0.0 };
            (centre, Some(variance(&column.values).sqrt()).filter(|&spread| spread > 0.0).unwrap_or(1.0))
        };
        let moments = columns.iter().map(moments).collect_vec();
        let scaled = |slot: usize, at: usize| ((columns[at].values[slot] - moments[at].0) / moments[at].1) as f32;
        let present = columns.partition_point(|column| column.treatments.is_empty());
        let product = |at: usize| TreatmentProduct { treatments: columns[at].treatments.clone(), column: Some(at) };
        let (products, penalties) = ((present..columns.len()).map(product).collect(), vec![Penalty::Barely; present]);
        let given = Some(Matrix::from_fn(self.window.slots.len(), columns.len(), scaled));
        Ok(Regressors { given, per_step: formula.per_step, penalties, present, products, ..Regressors::default() })
    }

    fn add_term(&mut self, term: &str, columns: &mut Vec<TermColumn>) -> Result<()> {
        for factors in parse_term(term)? {
            let mut product = vec![TermColumn { values: vec![1.0; self.window.slots.len()], treatments: vec![] }];
            for factor in &factors {
                let factor = self.factor(factor)?;
                if columns.len() + product.len() * factor.len() > MOST_COLUMNS {
                    return Err(Error::usage(format!("the model would have over {MOST_COLUMNS} columns")));
                }
                product = product.iter().cartesian_product(&factor).map(|(a, b)| a.times(b)).collect();
            }
            let not_finite = |column: &TermColumn| column.values.iter().position(|value| !value.is_finite());
            if let Some(slot) = product.iter().find_map(not_finite) {
                let place = self.panel.describe_row(self.window.row(slot));
                return Err(Error::data(format!("model term `{term}` is not a finite number at {place}")));
            }
            columns.extend(product);
        }
        Ok(())
    }

    /// A treatment of the step itself, a number, or a column for each category.
    fn factor(&mut self, factor: &TermFactor) -> Result<Vec<TermColumn>> {
        let (window, data) = (self.window, self.window.data);
        if let Expression::Reading(Reading { column, lag: 0, measured: false }) = &factor.value
            && let Some(treatment) = find_name(&data.treatment_names, column)
        {
            return Ok(vec![TermColumn { values: vec![1.0; window.slots.len()], treatments: vec![treatment] }]);
        }
        if factor.value.readings().iter().any(|reading| reading.column == "step") {
            let step =
                |(&step, &unit): (&u32, &u32)| f64::from(step + 1) - f64::from(window.first_steps[unit as usize]);
            let steps = Variable::from_values("step", data.steps.iter().zip(&data.unit_of).map(step).collect());
            self.chart.add(Cow::Owned(steps), Known::Before);
        }
        let (bound, categories) = self.chart.bind(&factor.value)?;
        let by_slot =
            |bound: &Bound| window.slots.iter().map(|slot| self.chart.value(bound, slot.row as usize)).collect_vec();
        let usual = |bound: &Bound| {
            let known = by_slot(bound).into_iter().filter(|value| !value.is_nan()).collect_vec();
            if known.is_empty() { 0.0 } else { mean(&known) }
        };
        let bound =
            if categories.is_empty() { bind_filled(&factor.value, &self.chart.symbols, &usual)? } else { bound };
        let values = by_slot(&bound);
        if !factor.is_category && categories.is_empty() {
            return Ok(vec![TermColumn { values, treatments: vec![] }]);
        }
        let levels =
            values.iter().filter(|value| !value.is_nan()).sorted_by(|a, b| a.total_cmp(b)).dedup().collect_vec();
        if levels.len() > MOST_COLUMNS {
            let (value, count) = (&factor.value, levels.len());
            return Err(Error::usage(format!("`{value}` has {count} different values, too many for categories")));
        }
        let indicator = |level| values.iter().map(|value| f64::from(value == level)).collect();
        Ok(levels.into_iter().map(|level| TermColumn { values: indicator(level), treatments: vec![] }).collect())
    }
}
