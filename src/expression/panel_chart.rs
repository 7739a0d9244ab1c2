//! A panel as expressions read it.

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::OnceLock;

use super::bind::{Known, Symbol, bind};
use super::evaluate::{Bound, Chart};
use super::syntax::{Expression, Reading};
use crate::error::{Error, Result};
use crate::io::find_name;
use crate::panel::{Encoded, Panel, Variable};

/// The columns of a panel that expressions may name. Each is read when it is first needed.
pub struct PanelChart<'a> {
    panel: &'a Panel,
    data: &'a Encoded,
    /// The treatments come first.
    pub symbols: Vec<Symbol>,
    columns: Vec<(Cow<'a, Variable>, OnceLock<Loaded>)>,
    /// The numbers of the columns that were read by the expressions bound so far.
    pub read: HashSet<usize>,
}

struct Loaded {
    recorded: Vec<f64>,
    /// The last value known at each row; empty if none is missing.
    carried: Vec<f64>,
}

/// One unit of a [`PanelChart`].
pub struct UnitChart<'a> {
    all: &'a PanelChart<'a>,
    first_row: usize,
}

impl<'a> PanelChart<'a> {
    pub fn new(panel: &'a Panel, data: &'a Encoded) -> Self {
        let mut chart = Self { panel, data, symbols: vec![], columns: vec![], read: HashSet::new() };
        let outcomes = if data.outcome_in_next_row { Known::Before } else { Known::After };
        let mut add = |variables: &'a [Variable], known| {
            variables.iter().for_each(|variable| chart.add(Cow::Borrowed(variable), known));
        };
        add(&panel.treatments, Known::Treatment);
        add(&panel.covariates, Known::Before);
        add(&panel.statics, Known::Before);
        add(&panel.outcomes, outcomes);
        chart
    }

    /// Adds a column, unless there is one of that name.
    pub fn add(&mut self, variable: Cow<'a, Variable>, known: Known) {
        if self.symbols.iter().all(|symbol| symbol.name != variable.name) {
            self.symbols.push(Symbol { name: variable.name.clone(), levels: variable.levels.clone(), known });
            self.columns.push((variable, OnceLock::new()));
        }
    }

    /// The bound expression, and its categories.
    pub fn bind(&mut self, expression: &Expression) -> Result<(Bound, Vec<String>)> {
        for Reading { column, .. } in expression.readings() {
            // Times may be dates, which are no numbers. That matters only if they are asked for.
            if let Some(time) = self.panel.roles().time.as_ref().filter(|time| find_name([*time], column).is_some()) {
                self.add(Cow::Owned(self.panel.variable(time)?), Known::Before);
            }
            self.read.extend(find_name(self.symbols.iter().map(|symbol| &symbol.name), column));
        }
        match bind(expression, &self.symbols) {
            Ok((bound, levels)) => Ok((bound, levels.to_vec())),
            Err(Error::Data(problem)) => Err(self.panel.error(problem)),
            Err(other) => Err(other),
        }
    }

    /// The unit of a row, and the row's step in it.
    pub fn at(&self, row: usize) -> (UnitChart<'_>, usize) {
        let step = self.data.steps[row] as usize;
        (UnitChart { all: self, first_row: row - step }, step)
    }

    pub fn value(&self, bound: &Bound, row: usize) -> f64 {
        let (unit, step) = self.at(row);
        bound.value(&unit, step)
    }

    fn column(&self, column: usize) -> &Loaded {
        let (variable, loaded) = &self.columns[column];
        loaded.get_or_init(|| {
            let recorded = variable.values().into_owned();
            let mut carried = if recorded.iter().any(|value| value.is_nan()) { recorded.clone() } else { vec![] };
            for row in (0..carried.len()).filter(|&row| recorded[row].is_nan() && self.data.steps[row] > 0) {
                carried[row] = carried[row - 1];
            }
            Loaded { recorded, carried }
        })
    }
}

impl Chart for UnitChart<'_> {
    fn recorded(&self, column: usize, step: usize) -> f64 {
        self.all.column(column).recorded[self.first_row + step]
    }

    fn last_known(&self, column: usize, step: usize) -> f64 {
        let Loaded { recorded, carried } = self.all.column(column);
        *carried.get(self.first_row + step).unwrap_or(&recorded[self.first_row + step])
    }

    fn before_first_row(&self, column: usize) -> f64 {
        self.all.data.last_treatments(self.first_row)[column].into()
    }
}
