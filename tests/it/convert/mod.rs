//! `deconf convert`, on made-up tables and on the public demos.

mod cancel;
mod cohort;
mod cutting;
mod demos;
mod events;
mod faults;
mod hospital;
mod meds;
mod traps;
mod tutorial;
