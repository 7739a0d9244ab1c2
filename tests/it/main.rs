//! Tests that drive the binary, each in a scratch folder of its own.

mod checks;
mod convert;
mod demo;
mod effect;
mod faults;
mod files;
mod forecasts;
mod inspect;
mod model;
mod reference;
mod report;
mod schemas;
mod screen;
mod sensitivity;
mod simulate;
mod stored;
mod support;
mod tables;
