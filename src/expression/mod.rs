//! The one language of rules and model terms.
//!
//! Text is parsed into an [`Expression`], bound to the columns that a chart has, and then evaluated at any of its rows.
//! The binder refuses whatever would read the future.

mod bind;
mod evaluate;
mod panel_chart;
pub mod parse;
mod syntax;
mod term;
#[cfg(test)]
pub mod tests;

pub use bind::{Known, Symbol, bind, bind_filled};
pub use evaluate::{Bound, Chart};
pub use panel_chart::PanelChart;
pub use syntax::{Expression, Reading};
pub use term::{TermFactor, parse_term};
