//! Population effects of plans: crude, weighted, by g-computation and by cross-fitted longitudinal TMLE.
//!
//! - [`question`] resolves the settings against a panel: who, from when, under which plans, with which outcomes.
//! - [`estimate`] fits the nuisance models, and takes every estimator's means and contrasts from them.
//! - [`sensitivity`] asks how much hidden confounding would change those.
//!
//! `analysis` runs the three in turn.

mod analysis;
mod effects;
pub mod estimate;
pub mod question;
pub mod sensitivity;
#[cfg(test)]
mod tests;

pub use analysis::{Analysis, estimate_effects};
pub use effects::{Effects, PlanSummary};
pub use estimate::{
    EffectEstimator, Estimate, Findings, Measure, ModelSummary, NaturalCourse, Objection, Subgroup, Support, Truncated,
    Withheld,
};
pub use question::{
    AfterEvent, EffectOrigin, EffectSettings, Estimand, FlowStep, Formula, Formulas, OutcomeKind, SensitivitySettings,
};
