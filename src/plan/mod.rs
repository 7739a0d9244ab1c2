//! Plans, which say what is given from an origin on.
//!
//! A [`Plan`] is a sequence of actions for each treatment, as the user wrote it. Bound to a chart's columns it is a
//! `Policy`, which gives the [`Intervention`] of any step. Estimators see nothing else of it.

mod action;
mod parse;
mod policy;
mod schedule;
#[cfg(test)]
mod tests;

pub use parse::PLAN_STEPS;
pub use policy::Intervention;
pub use schedule::Plan;
