//! An effect's fitted regression on the past.

use super::terms::Term;
use crate::screen::discovery::{CauseAndEffect, IndexedEdge};

pub struct Equation {
    pub terms: Vec<Term>,
    pub fit: WorkingFit,
    pub links: Vec<IndexedEdge>,
    /// Of a treatment, outcome or event: the series whose mean so far predicts it, and those with any sign of a link.
    pub levels: Vec<CauseAndEffect>,
    pub faint: Vec<CauseAndEffect>,
}

/// A fitted regression as a weighted least-squares problem: for a binary effect, that of its next Newton step.
pub struct WorkingFit {
    pub weights: Vec<f32>,
    pub response: Vec<f32>,
    /// Observed minus expected; 0 where nothing is explained.
    pub residuals: Vec<f32>,
    /// The squared error or deviance per row.
    pub loss: f64,
}
