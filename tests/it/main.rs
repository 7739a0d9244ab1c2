//! Tests that drive the binary, each in a scratch folder of its own, and the public library.

mod checks;
mod convert;
mod demo;
mod effect;
mod faults;
mod files;
mod forecasts;
mod graphs;
mod inspect;
mod library;
mod model;
mod reference;
mod report;
mod schemas;
mod screen;
mod sensitivity;
mod simulate;
mod simulators;
mod stored;
mod support;
mod tables;
