//! A panel as expressions read it.

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::OnceLock;

use super::bind::{Known, Symbol, bind};
use super::evaluate::{Bound, Chart};
use super::syntax::Expression;
use crate::error::{Error, Result};
use crate::io::find_name;
use crate::panel::{Encoded, Panel, Variable};

/// The columns of a panel that expressions may name. Each is read when it is first needed.
pub struct PanelChart<'a> {
    panel: &'a Panel,
    data: &'a Encoded,
    symbols: Vec<Symbol>,
    /// The treatments come first.
    variables: Vec<Cow<'a, Variable>>,
    loaded: Vec<OnceLock<Loaded>>,
    /// The names in the expressions that were bound.
    read: HashSet<String>,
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
        let mut chart = Self { panel, data, symbols: vec![], variables: vec![], loaded: vec![], read: HashSet::new() };
        let outcomes = if data.outcome_in_next_row { Known::Before } else { Known::After };
        let (inputs, treatments) = (Known::Before, Known::Treatment);
        let roles = [
            (&panel.treatments, treatments),
            (&panel.covariates, inputs),
            (&panel.statics, inputs),
            (&panel.outcomes, outcomes),
        ];
        for (variables, known) in roles {
            variables.iter().for_each(|variable| chart.add(Cow::Borrowed(variable), known));
        }
        chart
    }

    /// Adds a column, unless there is one of that name.
    pub fn add(&mut self, variable: Cow<'a, Variable>, known: Known) {
        if self.symbols.iter().all(|symbol| symbol.name != variable.name) {
            self.symbols.push(Symbol { name: variable.name.clone(), levels: variable.levels.clone(), known });
            self.variables.push(variable);
            self.loaded.push(OnceLock::new());
        }
    }

    /// The bound expression, and its categories.
    pub fn bind(&mut self, expression: &Expression) -> Result<(Bound, Vec<String>)> {
        // Times may be dates, which are no numbers. That matters only if they are asked for.
        let time = self.panel.roles().time.as_ref();
        if let Some(time) = time
            .filter(|time| expression.readings().iter().any(|reading| find_name([*time], &reading.column).is_some()))
        {
            self.add(Cow::Owned(self.panel.variable(time)?), Known::Before);
        }
        self.read.extend(expression.readings().iter().map(|reading| reading.column.clone()));
        match bind(expression, &self.symbols) {
            Ok((bound, levels)) => Ok((bound, levels.to_vec())),
            Err(Error::Data(problem)) => Err(self.panel.error(problem)),
            Err(other) => Err(other),
        }
    }

    /// Whether an expression that was bound reads this column.
    pub fn is_read(&self, name: &str) -> bool {
        self.read.iter().any(|read| {
            find_name(self.symbols.iter().map(|symbol| &symbol.name), read)
                .is_some_and(|at| self.symbols[at].name == name)
        })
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
        self.loaded[column].get_or_init(|| {
            let recorded = self.variables[column].values().into_owned();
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
