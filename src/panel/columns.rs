//! Reading and validating the columns of each role, once the rows are in order.

use rayon::prelude::*;

use super::ids::rank_labels;
use super::read::ReadFor;
use super::variable::first_not_binary;
use super::{Ending, Panel, Variable};
use crate::error::{Error, Result};
use crate::io::{BadCell, cell_text, is_categorical, is_text, labels, numbers};
use crate::message::{message, setting};

const MAX_LEVELS: usize = 100;

/// Reads columns side by side. The error, if any, is that of the first bad column whatever the thread count.
fn read_each(names: &[String], read: &(dyn Fn(&str) -> Result<Variable> + Sync)) -> Result<Vec<Variable>> {
    names.par_iter().map(|name| read(name)).collect::<Vec<_>>().into_iter().collect()
}

impl Panel {
    pub(super) fn read_columns(&mut self, purpose: ReadFor) -> Result<()> {
        let roles = self.roles().clone();
        self.treatments = read_each(&roles.treatments, &|name| self.read_treatment(name, purpose))?;
        self.outcomes = read_each(&roles.outcomes, &|name| self.read_variable(name, false))?;
        self.covariates = read_each(&roles.covariates, &|name| self.read_input(name, purpose))?;
        self.statics = read_each(&roles.statics, &|name| self.hold_fixed(self.read_input(name, purpose)?))?;
        self.units.endings = self.read_endings()?;
        let inputs = self.covariates.iter().chain(&self.statics);
        let is_categorical = |input: &&Variable| !input.levels.is_empty() || roles.categorical.contains(&input.name);
        self.metadata.roles.categorical = inputs.filter(is_categorical).map(|input| input.name.clone()).collect();
        Ok(())
    }

    /// Refuses a panel in which some last treatment is undecided: only a forecast can use such a row.
    pub fn require_decided(&self) -> Result<()> {
        self.treatments.iter().try_for_each(|treatment| self.check_decided(treatment, 0))
    }

    /// Refuses a missing treatment, except in so many of each unit's last rows.
    fn check_decided(&self, treatment: &Variable, spared: usize) -> Result<()> {
        let values = treatment.values();
        let missing =
            self.units.spans().flat_map(|rows| rows.start..rows.end - spared).find(|&row| values[row].is_nan());
        let problem = "the treatment is missing; write 0 where it was not given, or end the unit before this row";
        missing.map_or(Ok(()), |row| Err(self.cell_error(&treatment.name, row, problem)))
    }

    fn column(&self, name: &str) -> &arrow::array::ArrayRef {
        self.table.column_by_name(name).expect("the name is resolved")
    }

    pub(super) fn read_variable(&self, name: &str, categorical: bool) -> Result<Variable> {
        let point_at = |bad: BadCell| self.cell_error(name, bad.row, bad.problem);
        if !categorical {
            let values = numbers(self.column(name)).map_err(point_at)?;
            return Ok(Variable::of_column(name, self.column(name), values));
        }
        let text = labels(self.column(name)).map_err(point_at)?;
        let (levels, ranks) = rank_labels(&text);
        let values = ranks.into_iter().map(|rank| rank.map_or(f64::NAN, f64::from)).collect();
        Ok(Variable::with_levels(name, levels.into_iter().map(str::to_owned).collect(), values))
    }

    fn read_input(&self, name: &str, purpose: ReadFor) -> Result<Variable> {
        let is_listed = self.roles().categorical.iter().any(|listed| listed == name);
        if purpose == ReadFor::Model {
            return self.read_variable(name, is_listed);
        }
        let advice = message!(" (if the column holds categories, list it in ", setting("categorical"), ")");
        let input = match self.read_variable(name, is_listed || is_categorical(self.column(name))) {
            Err(Error::Data(problem)) if is_text(self.column(name).data_type()) => {
                Err(Error::Data(problem.then(advice)))
            }
            other => other,
        }?;
        if input.levels.len() > MAX_LEVELS {
            let (count, example) = (input.levels.len(), &input.levels[0]);
            return Err(self.error(format!(
                "column `{name}` has {count} categories, such as `{example}`, past the limit of {MAX_LEVELS}; group \
                 them, turn them into numbers, or leave the column out"
            )));
        }
        Ok(input)
    }

    fn read_binary(&self, name: &str, advice: &str) -> Result<Variable> {
        let refuse = |row| {
            let value = cell_text(self.column(name), row);
            self.cell_error(name, row, format!("`{value}` is not binary (0/1, true/false or yes/no); {advice}"))
        };
        let values = numbers(self.column(name)).map_err(|bad| refuse(bad.row))?;
        let odd = first_not_binary(&values);
        odd.map_or(Ok(Variable::of_column(name, self.column(name), values)), |row| Err(refuse(row)))
    }

    fn read_treatment(&self, name: &str, purpose: ReadFor) -> Result<Variable> {
        let advice = "turn a dose or a choice of drug into one or more columns of on and off, such as dose > 0";
        let treatment = self.read_binary(name, advice)?;
        self.check_decided(&treatment, usize::from(purpose == ReadFor::Model))?;
        Ok(treatment)
    }

    fn hold_fixed(&self, input: Variable) -> Result<Variable> {
        let (mut values, mut is_filled) = (input.values().into_owned(), false);
        for row in self.units.spans().flat_map(|rows| rows.skip(1)) {
            let (before, now) = (values[row - 1], values[row]);
            if now.is_nan() && !before.is_nan() {
                (values[row], is_filled) = (before, true);
            } else if now != before && !before.is_nan() {
                let advice = message!("correct it or list the column in ", setting("covariates"));
                return Err(self.cell_error(&input.name, row, message!("a static changes within its unit; ", advice)));
            }
        }
        Ok(if is_filled { Variable::with_levels(&input.name, input.levels, values) } else { input })
    }

    fn read_endings(&self) -> Result<Vec<Ending>> {
        let read = |name: &Option<String>| name.as_ref().map(|name| self.read_event(name)).transpose();
        let (event, competing) = (read(&self.roles().event)?, read(&self.roles().competing)?);
        let ending = |last: usize| {
            let value = |column: &Option<Vec<f64>>| column.as_ref().map_or(0.0, |column| column[last]);
            match (value(&event), value(&competing)) {
                (1.0, 1.0) => {
                    let name = self.roles().competing.as_deref().unwrap_or_default();
                    Err(self.cell_error(name, last, "the event and the competing event are both 1; keep the earlier"))
                }
                (1.0, _) => Ok(Ending::Event),
                (_, 1.0) => Ok(Ending::Competing),
                (0.0, _) => Ok(Ending::Censored),
                _ => Ok(Ending::Unknown),
            }
        };
        self.units.spans().map(|rows| ending(rows.end - 1)).collect()
    }

    fn read_event(&self, name: &str) -> Result<Vec<f64>> {
        let event = self.read_binary(name, "an event is 1 on the last row of a unit that it ended, and 0 elsewhere")?;
        let event = event.values().into_owned();
        let early = self.units.spans().flat_map(|rows| rows.start..rows.end - 1).find(|&row| event[row] == 1.0);
        let problem = "the event is 1, but the unit has later rows; remove them, or set it to 1 on the last row only";
        early.map_or(Ok(event), |row| Err(self.cell_error(name, row, problem)))
    }
}
