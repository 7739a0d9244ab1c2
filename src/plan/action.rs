//! The kinds of step that a plan can have.

use std::fmt;

use super::policy::{Assignment, DecisionRule};
use crate::error::Result;
use crate::expression::{Bound, Expression, Reading};

/// Binds a rule to the columns of a chart.
pub type Binder<'a> = &'a mut dyn FnMut(&Expression) -> Result<Bound>;

/// What a plan does with one treatment at one step.
#[derive(Debug, Clone, PartialEq)]
pub enum Action {
    /// Give this value.
    Set(f32),
    /// Leave it to the clinicians.
    Natural,
    /// Give it if the rule holds, and withhold it otherwise.
    If(Expression),
    /// Give it if the rule holds or it was given in the step before, and withhold it otherwise.
    StartIf(Expression),
}

impl Action {
    /// What it assigns to a treatment, given the history.
    pub fn bind(&self, treatment: &str, bind: Binder) -> Result<DecisionRule> {
        let mut on_if = |rule: &_| Ok(DecisionRule::If(bind(rule)?, Assignment::Value(1.0), Assignment::Value(0.0)));
        match self {
            Self::Set(value) => Ok(DecisionRule::Always(Assignment::Value(*value))),
            Self::Natural => Ok(DecisionRule::Always(Assignment::Natural)),
            Self::If(rule) => on_if(rule),
            Self::StartIf(rule) => {
                on_if(&Expression::Any(vec![rule.clone(), Expression::is_one(Reading::previous(treatment))]))
            }
        }
    }

    /// In words, where `when` names the steps.
    pub fn describe(&self, treatment: &str, when: &str) -> String {
        match self {
            Self::Set(0.0) => format!("no {treatment} {when}"),
            Self::Set(_) => format!("{treatment} {when}"),
            Self::Natural => format!("{treatment} as the clinicians would {when}"),
            Self::If(rule) => format!("{treatment} if and only if {rule}, {when}"),
            Self::StartIf(rule) => format!("{treatment} started once {rule} and then kept on, {when}"),
        }
    }
}

/// As it is typed.
impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Set(value) => write!(f, "{value}"),
            Self::Natural => write!(f, "natural"),
            Self::If(rule) => write!(f, "if {rule}"),
            Self::StartIf(rule) => write!(f, "start if {rule}"),
        }
    }
}
