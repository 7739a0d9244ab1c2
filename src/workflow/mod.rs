//! Each command as one call: it runs the stages in order and writes their outputs.

mod inspect;

pub use inspect::inspect;
