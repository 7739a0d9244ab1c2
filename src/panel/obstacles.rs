//! What stops a fit: columns from which nothing can be learned, or only something wrong.

use itertools::Itertools;
use rayon::prelude::*;

use super::variable::range;
use super::{Ending, InputRole, Panel, Variable};
use crate::message::{Message, message, setting};

/// With fewer values or units than this, a pattern may be chance.
pub(super) const ENOUGH: usize = 30;

impl Panel {
    /// Why no model could be fitted to this panel, though one could forecast for it.
    pub(crate) fn obstacles(&self) -> Vec<Message> {
        let found = lacks_variation(self, &(0..self.units.count()).collect_vec(), "");
        if found.is_empty() { self.miscodings() } else { found }
    }

    /// Columns that do not mean what a model would take them to mean.
    pub(crate) fn miscodings(&self) -> Vec<Message> {
        let mut found = self.outcomes.iter().filter_map(|outcome| miscoded_outcome(self, outcome)).collect_vec();
        found.par_extend(self.measurements().into_par_iter().filter_map(|variable| missing_code(self, variable)));
        found
    }

    /// The outcomes, covariates and statics that hold numbers.
    pub(super) fn measurements(&self) -> Vec<&Variable> {
        let variables = self.outcomes.iter().chain(&self.covariates).chain(&self.statics);
        variables.filter(|variable| variable.levels.is_empty()).collect()
    }
}

/// What these units show too little of.
pub(super) fn lacks_variation(panel: &Panel, units: &[usize], among: &str) -> Vec<Message> {
    let mut found = Vec::new();
    // `Err(None)` if nothing is measured from each unit's row `first` on, `Ok` if all of it is one value.
    let only_value = |variable: &Variable, first: usize| {
        let all = variable.values();
        let values = units.iter().flat_map(|&unit| &all[panel.units.rows(unit)][first..]);
        values.copied().filter(|value| !value.is_nan()).all_equal_value()
    };
    for treatment in &panel.treatments {
        if let Ok(value) = only_value(treatment, 0) {
            let problem = format!("the treatment `{}` never varies{among} (it is always {value})", treatment.name);
            found.push(message!("{problem}; its effect cannot be learned, so leave it out of ", setting("treatments")));
        }
    }
    let first_after_treatment = 1 - panel.roles().delay(InputRole::Outcome);
    for outcome in &panel.outcomes {
        let problem = match (only_value(outcome, 0), only_value(outcome, first_after_treatment)) {
            (Err(None), _) => message!("is never measured{among}; leave it out of ", setting("outcomes")),
            (_, Err(None)) => message!(
                "is never measured after a treatment{among}; if a row's outcome follows its treatment, give ",
                setting("outcome_timing").to("after")
            ),
            (_, Ok(1.0)) => message!("never varies{among} (it is always 1); if an empty cell means no, write 0 there"),
            (_, Ok(value)) => {
                message!("never varies{among} (it is always {value}); leave it out of ", setting("outcomes"))
            }
            _ => continue,
        };
        found.push(message!("the outcome `", &outcome.name, "` ", problem));
    }
    if let Some(event) = panel.roles().event.as_ref().filter(|_| panel.outcomes.is_empty())
        && units.iter().all(|&unit| panel.units.endings[unit] != Ending::Event)
    {
        found.push(message!("the event `{event}` never occurs{among}, and there is no other outcome"));
    }
    found
}

fn miscoded_outcome(panel: &Panel, outcome: &Variable) -> Option<Message> {
    let (name, values) = (&outcome.name, outcome.values());
    let by_unit = panel.units.spans().map(|rows| values[rows].iter().filter(|value| !value.is_nan()));
    let mut repeated = by_unit.filter(|values| values.clone().nth(1).is_some());
    // Its past would give its future away, and every effect would come out as none.
    if repeated.clone().all(|mut values| values.all_equal()) && repeated.nth(ENOUGH).is_some() {
        return Some(message!(
            "the outcome `{name}` never changes within a unit; if it was known only at the end, keep it in the unit's \
             last row and leave the earlier rows empty, or give a 0-or-1 ending as ",
            setting("event")
        ));
    }
    let is_one_or_two = values.iter().all(|&value| value == 1.0 || value == 2.0 || value.is_nan());
    (is_one_or_two && outcome.measured().len() > ENOUGH)
        .then(|| message!("the outcome `{name}` is always 1 or 2; write 0 for no and 1 for yes"))
}

/// A number such as -999, far from all others. Taken for a measurement, it would undo the adjustment for its column.
fn missing_code(panel: &Panel, variable: &Variable) -> Option<Message> {
    let is_code = |value: f64| value == -9.0 || (2..=9).any(|digits| value.abs() == 10f64.powi(digits) - 1.0);
    let values = variable.values();
    let (lowest, highest) = range(values.iter().copied())?;
    let code = [lowest, highest].into_iter().find(|&value| is_code(value))?;
    let is_other = |&value: &f64| !(value.is_nan() || (is_code(value) && (value == lowest || value == highest)));
    let mut others = values.iter().copied().filter(is_other);
    let (low, high) = range(others.clone())?;
    let gap = (low - code).max(code - high);
    // An input may really be 999, as a pump's rate is in a bolus. Short of this, it gets a doubt.
    let spans = if panel.roles().outcomes.contains(&variable.name) || code < 0.0 { 2.0 } else { 10.0 };
    let is_apart = gap > (spans * (high - low)).max(code.abs() / 2.0) || (code < 0.0 && low >= 0.0);
    if !is_apart || others.nth(ENOUGH).is_none() {
        return None;
    }
    let first = values.iter().position(|&value| value == code)?;
    let (name, place, low, high) = (&variable.name, panel.describe_row(first), low as f32, high as f32);
    Some(message!(
        "`{name}` has {code} (first at {place}), and its other values lie from {low} to {high}; if that is a code for a \
         missing value, leave those cells empty, and if it is real, rescale the column"
    ))
}
