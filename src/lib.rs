//! Treatment effects over time from health records.

pub mod convert;
pub mod effect;
pub mod error;
pub mod factor;
pub mod io;
pub mod matrix;
pub mod model;
pub mod nn;
pub mod outcome;
pub mod panel;
pub mod plan;
pub mod progress;
pub mod propensity;
pub mod report;
pub mod screen;
pub mod seed;
pub mod simulate;
pub mod stats;
pub mod workflow;
