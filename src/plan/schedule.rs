//! A plan: for each treatment, what to do at each step.

use std::fmt;

use itertools::Itertools;

use super::action::{Action, Binder};
use super::parse::whole_plan;
use super::policy::Policy;
use crate::error::{Error, Result};
use crate::expression::parse::spell_name;
use crate::io::find_name;

/// What is given from an origin on.
#[derive(Debug, Clone, PartialEq)]
pub struct Plan {
    /// The name before the colon, or else the plan's own text.
    pub name: String,
    treatments: Vec<String>,
    /// Per treatment, the actions by step, of which the last repeats; empty if the plan leaves it out.
    actions: Vec<Vec<Action>>,
}

impl Plan {
    /// Reads a plan such as `short: antibiotic=1/1/1/0, ventilation=0` for a panel with these treatments.
    pub fn parse(text: &str, treatments: &[String]) -> Result<Self> {
        let (label, sequences) = whole_plan(text)?;
        let refuse = |problem: String| Error::usage(format!("plan '{text}': {problem}"));
        let mut actions = vec![if sequences.is_empty() { vec![Action::Natural] } else { vec![] }; treatments.len()];
        for (treatment, steps) in sequences {
            let index = find_name(treatments, &treatment).ok_or_else(|| {
                refuse(format!("`{treatment}` is not a treatment; the treatments are {}", treatments.join(", ")))
            })?;
            if !actions[index].is_empty() {
                return Err(refuse(format!("`{treatment}` is set twice; separate its steps with `/`")));
            }
            actions[index] = steps;
        }
        let mut plan = Self { name: String::new(), treatments: treatments.to_vec(), actions };
        plan.name = label.unwrap_or_else(|| plan.to_string());
        Ok(plan)
    }

    /// Reads several plans, which must have different names. The first is the reference.
    pub fn parse_all(texts: &[String], treatments: &[String]) -> Result<Vec<Self>> {
        let plans: Vec<Self> = texts.iter().map(|text| Self::parse(text, treatments)).try_collect()?;
        match plans.iter().map(|plan| &plan.name).duplicates().next() {
            Some(name) => Err(Error::usage(format!("two plans are named `{name}`; give each a name of its own"))),
            None => Ok(plans),
        }
    }

    /// The plan `<treatment>=1` or `<treatment>=0`, which leaves the other treatments out.
    pub fn single(treatments: &[String], treatment: usize, value: f32) -> Self {
        let mut actions = vec![vec![]; treatments.len()];
        actions[treatment] = vec![Action::Set(value)];
        let name = format!("{}={value}", treatments[treatment]);
        Self { name, treatments: treatments.to_vec(), actions }
    }

    /// Each treatment withheld, and then given.
    pub fn each_off_and_on(treatments: &[String]) -> Vec<Self> {
        (0..treatments.len())
            .flat_map(|treatment| [0.0, 1.0].map(|value| Self::single(treatments, treatment, value)))
            .collect()
    }

    /// The plan `natural`: treatment as observed.
    pub fn natural(treatments: &[String]) -> Self {
        let actions = vec![vec![Action::Natural]; treatments.len()];
        Self { name: "natural".into(), treatments: treatments.to_vec(), actions }
    }

    /// The action `offset` rows after the origin: 0 is step 1. A treatment that is left out is natural.
    pub(super) fn action(&self, treatment: usize, offset: usize) -> &Action {
        let actions = &self.actions[treatment];
        actions.get(offset).or(actions.last()).unwrap_or(&Action::Natural)
    }

    /// The plan with its rules bound to a chart's columns.
    pub fn policy(&self, bind: Binder) -> Result<Policy> {
        let mut rules = vec![];
        for (treatment, name) in self.treatments.iter().enumerate() {
            let offsets = 0..self.actions[treatment].len().max(1);
            rules.push(offsets.map(|offset| self.action(treatment, offset).bind(name, bind)).try_collect()?);
        }
        Ok(Policy { rules })
    }

    /// Per treatment, its fixed values by step, of which the last repeats, or `None` if the plan leaves it out.
    /// Refuses rules and the natural course, which depend on a future that a forecast does not have.
    pub fn sequences(&self) -> Result<Vec<Option<Vec<f32>>>> {
        let fixed = |action: &Action| match action {
            Action::Set(value) => Ok(*value),
            _ => Err(Error::usage(format!(
                "plan `{}` has a rule or `natural`, which only `deconf effect` can follow; \
                 give 0 or 1 for each step, as in 1/1/0",
                self.name
            ))),
        };
        let sequence = |actions: &Vec<Action>| (!actions.is_empty()).then(|| actions.iter().map(fixed).collect());
        self.actions.iter().map(|actions| sequence(actions).transpose()).collect()
    }

    /// The names of the treatments that the plan does not mention.
    pub fn left_out(&self) -> impl Iterator<Item = &str> {
        self.treatments.iter().zip(&self.actions).filter(|(_, steps)| steps.is_empty()).map(|(name, _)| name.as_str())
    }

    /// The length of its longest sequence.
    pub fn steps(&self) -> usize {
        self.actions.iter().map(Vec::len).max().unwrap_or(0)
    }

    /// Whether both plans do the same in their first `steps` steps.
    pub fn agrees_with(&self, other: &Self, steps: usize) -> bool {
        let mut cells = (0..self.actions.len()).cartesian_product(0..steps);
        cells.all(|(treatment, offset)| self.action(treatment, offset) == other.action(treatment, offset))
    }

    /// Whether it decides at an offset as it does at the one before.
    pub fn repeats(&self, offset: usize) -> bool {
        offset > 0 && (0..self.actions.len()).all(|at| self.action(at, offset) == self.action(at, offset - 1))
    }

    /// Whether it may take a treatment out of the clinicians' hands in its first `steps` steps.
    pub fn sets(&self, treatment: usize, steps: usize) -> bool {
        (0..steps).any(|offset| *self.action(treatment, offset) != Action::Natural)
    }

    /// Whether it never intervenes.
    pub fn is_natural(&self) -> bool {
        self.actions.iter().flatten().all(|action| *action == Action::Natural)
    }

    /// The plan in words: "no vasopressor in steps 1 to 2, then vasopressor from step 3 on".
    pub fn describe(&self) -> String {
        if self.is_natural() {
            return "treatment as the clinicians would give it".into();
        }
        let describe = |name: &str, actions: &[Action]| {
            let runs: Vec<(usize, &Action)> = actions.iter().dedup_with_count().collect();
            let mut first = 1;
            let mut parts = runs.iter().enumerate().map(|(index, &(count, action))| {
                let when = match (index + 1 == runs.len(), count) {
                    (true, _) if index == 0 => "at every step".to_owned(),
                    (true, _) => format!("from step {first} on"),
                    (false, 1) => format!("in step {first}"),
                    (false, _) => format!("in steps {first} to {}", first + count - 1),
                };
                first += count;
                action.describe(name, &when)
            });
            parts.join(", then ")
        };
        self.mentioned().map(|(name, actions)| describe(name, actions)).join("; ")
    }

    fn mentioned(&self) -> impl Iterator<Item = (&String, &Vec<Action>)> {
        self.treatments.iter().zip(&self.actions).filter(|(_, actions)| !actions.is_empty())
    }
}

/// The plan as it can be typed, without its name.
impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.actions.iter().all(|actions| actions[..] == [Action::Natural]) {
            return write!(f, "natural");
        }
        let sequence =
            |(name, actions): (&String, &Vec<Action>)| format!("{}={}", spell_name(name), actions.iter().join("/"));
        write!(f, "{}", self.mentioned().map(sequence).join(", "))
    }
}
