//! Raw event tables to a panel.
//!
//! A source (see [`Format`]) finds the stays and opens the tables. `extract` picks the rows that the dictionary wants,
//! `interpret` turns each into an event, `engine` joins events to stays and steps, `grid` adds them up, and `assemble`
//! makes the columns.

mod account;
mod assemble;
mod cohort;
mod counts;
mod dictionary;
mod engine;
mod event;
mod extract;
mod grid;
mod interpret;
mod length;
mod pipeline;
mod raw_table;
mod recipe;
mod settings;
mod sources;
mod summary;
mod switches;

pub(crate) use account::Wording;
pub(crate) use assemble::opening_schema;
pub use dictionary::BUILT_IN_CONCEPTS;
pub use length::Length;
pub(crate) use pipeline::make_panel;
pub use settings::{CohortPreset, CohortSettings, ConvertSettings};
pub use sources::Format;
pub use summary::{
    CohortFilter, CohortStep, ConceptCounts, Conversion, ConvertWarning, Converted, Dropped, TreatmentCounts,
};
