//! Tests that drive the binary, each in a scratch folder of its own.

mod effect;
mod inspect;
mod simulate;
mod support;
