//! Population effects of plans: crude, weighted, by g-computation and by cross-fitted longitudinal TMLE.
//!
//! A `Study` resolves the question against the panel. For each adjustment, a `Nuisance` holds the cross-fitted models
//! of treatment, drop-out, measurement, events and outcomes. For each set of origins, a `Fitted` holds the plans'
//! followers and iterated regressions, from which every estimator takes its means.

mod analysis;
mod censoring;
mod course;
mod estimands;
mod expectations;
mod features;
mod fitter;
mod history;
mod interval;
mod iterated;
mod layout;
mod learner;
mod nuisance;
mod population;
mod regression;
mod results;
mod row_weights;
pub mod sensitivity;
mod settings;
mod study;
mod subgroups;
mod support;
mod targeting;
mod targets;
mod terms;
#[cfg(test)]
mod tests;
mod weights;
mod window;
mod wording;

pub use analysis::{Analysis, estimate_effects};
pub use results::{
    EffectEstimator, Effects, Estimand, Estimate, Findings, FlowStep, Measure, ModelSummary, NaturalCourse,
    OutcomeKind, PlanSummary, Subgroup, Support, Truncated, Withheld,
};
pub use settings::{AfterEvent, EffectOrigin, EffectSettings, Formula, Formulas};
