//! What `effect` reports.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::estimate::{Findings, ModelSummary, NaturalCourse, Subgroup, Truncated};
use super::question::{EffectSettings, Estimand, FlowStep};
use super::sensitivity::Sensitivity;
use crate::caveat::Caveat;
use crate::decisions::Adjustment;

/// A plan, spelled out.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PlanSummary {
    /// Its name in the estimates.
    pub name: String,
    /// The plan in words.
    pub description: String,
    /// The plan that it is compared with; none for a reference.
    pub reference: Option<String>,
}

/// The contents of `effects.json`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Effects {
    /// The question in words.
    pub question: String,
    /// What the user must know before reading the estimates.
    pub warnings: Vec<String>,
    /// Conventions that apply to this run.
    pub notes: Vec<String>,
    /// The warnings and notes, with their codes.
    pub caveats: Vec<Caveat>,
    /// The plans.
    pub plans: Vec<PlanSummary>,
    /// The outcomes and events.
    pub estimands: Vec<Estimand>,
    /// The number of steps.
    pub horizon: usize,
    /// The length of a step in seconds, where known.
    pub step_seconds: Option<f64>,
    /// How many units each criterion left.
    pub flow: Vec<FlowStep>,
    /// The adjustment of the doubly robust estimates that are primary.
    pub adjustment: Adjustment,
    /// The results for all origins.
    #[serde(flatten)]
    pub findings: Findings,
    /// The results by subgroup.
    pub subgroups: Vec<Subgroup>,
    /// The check of the outcome models.
    pub natural_course: Vec<NaturalCourse>,
    /// How the estimates move as the weights are capped.
    pub truncation: Vec<Truncated>,
    /// The nuisance models.
    pub models: Vec<ModelSummary>,
    /// The analysis of hidden confounding, unless it was skipped.
    pub sensitivity: Option<Sensitivity>,
    /// The settings of the run.
    pub settings: EffectSettings,
}

impl Effects {
    /// Those for all origins, then each subgroup's.
    pub(crate) fn all_findings_mut(&mut self) -> impl Iterator<Item = &mut Findings> {
        std::iter::once(&mut self.findings).chain(self.subgroups.iter_mut().map(|subgroup| &mut subgroup.findings))
    }
}
