//! Plans, which say what is given from an origin on, and the rules in them.

mod parse;
mod rule;
mod schedule;

pub use rule::{Comparison, Operand, Operator, Reading, Rule, Value};
pub use schedule::{Action, Plan};

#[cfg(test)]
mod tests;
