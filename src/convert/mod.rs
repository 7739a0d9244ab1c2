//! Raw event tables to a panel.
//!
//! A source (see [`Format`]) finds the stays and opens the tables. `scan` streams their rows, `extract` turns each wanted row
//! into an event by the dictionary, `engine` joins events to stays and steps, `grid` adds them up, and `assemble`
//! makes the columns.

mod assemble;
mod cell;
mod cohort;
mod dictionary;
mod engine;
mod event;
mod extract;
mod grid;
mod length;
mod pipeline;
mod recipe;
mod scan;
mod settings;
mod sources;
mod summary;
mod switches;
mod tally;

pub(crate) use assemble::opening_schema;
pub use dictionary::BUILT_IN_CONCEPTS;
pub use length::Length;
pub use pipeline::{Converted, convert};
pub use settings::{CohortPreset, CohortSettings, ConvertSettings};
pub use sources::Format;
pub use summary::{CohortStep, ConceptCounts, Conversion, Dropped, TreatmentCounts};
