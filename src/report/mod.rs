//! HTML pages and plots, made from result types. Nothing here computes a result.

pub mod toolkit;
