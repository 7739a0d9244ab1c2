//! Named features of a unit's past, for every model that reads one.
//!
//! A [`Feature`] says what a column of a design is. [`Features`] is a list of them, from which its width, names and
//! penalty groups follow. A [`History`] holds the series that they are computed from, and its [`Reader`] writes them a
//! row at a time, so that no table of features has to be kept.

mod feature;
mod features;
mod lags;
mod network;
mod reader;
mod stretch;
#[cfg(test)]
mod tests;

pub use feature::{Clock, Feature, Group, Source, Statistic};
pub use features::Features;
pub use lags::{Lag, long_lags};
pub use network::{NetworkFeatures, SequenceClassifier};
pub use reader::History;
