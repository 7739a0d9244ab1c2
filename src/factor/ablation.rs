//! The ablation of Bica, Alaa and van der Schaar (2020): what the checks say without memory, or without separate heads.

use itertools::Itertools;
use schemars::JsonSchema;
use serde::Serialize;

use super::checks::{Checks, Gain, TreatmentCheck, Verdict};
use super::{FactorSettings, Memory};
use crate::stats::OverSeeds;

/// A factor model of the ablation.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum AblationVariant {
    /// The full model: an LSTM, and a head for each treatment.
    Lstm,
    /// The substitute sees only the row before.
    Mlp,
    /// One hidden layer serves all treatments.
    SharedHead,
}

impl AblationVariant {
    /// The full model first.
    pub const ALL: [Self; 3] = [Self::Lstm, Self::Mlp, Self::SharedHead];

    /// The settings that make this variant of `base`.
    pub fn of(self, base: &FactorSettings) -> FactorSettings {
        let memory = if self == Self::Mlp { Memory::Mlp } else { Memory::Lstm };
        FactorSettings { memory, shared_head: self == Self::SharedHead, ..base.clone() }
    }
}

/// What the checks say of one variant. A figure is null where there were too few patients for it.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
pub struct VariantResult {
    /// The variant.
    pub variant: AblationVariant,
    /// Each seed's verdict.
    pub verdicts: Vec<Verdict>,
    /// The held-out log-loss, in nats per decision.
    pub log_loss: Option<OverSeeds>,
    /// The mean predictive p-value over the steps.
    pub mean_p_value: Option<OverSeeds>,
    /// The largest share of a treatment's log-loss that more history saves.
    pub memory: Option<OverSeeds>,
    /// The typical correlation left between treatments.
    pub dependence: Option<OverSeeds>,
    /// The predictive p-value at each step that every seed checked, as (step, value).
    pub p_values: Vec<(usize, OverSeeds)>,
}

impl VariantResult {
    /// Sums up one variant's checks, one for each seed.
    pub fn new(variant: AblationVariant, runs: &[Checks]) -> Self {
        let over_seeds = |figure: &dyn Fn(&Checks) -> Option<f64>| OverSeeds::of(runs.iter().filter_map(figure));
        let by_step = runs.iter().flat_map(|run| &run.steps).map(|step| (step.time, step.p_value)).into_group_map();
        let by_step = by_step.into_iter().filter(|(_, values)| values.len() == runs.len()).sorted_by_key(|of| of.0);
        let memory = |treatment: &TreatmentCheck| treatment.memory.map(Gain::share);
        Self {
            variant,
            verdicts: runs.iter().map(|run| run.verdict).collect(),
            log_loss: over_seeds(&|run| Some(OverSeeds::of(run.treatments.iter().map(|of| of.log_loss))?.mean)),
            mean_p_value: over_seeds(&|run| Some(run.predictive?.mean_p_value)),
            memory: over_seeds(&|run| run.treatments.iter().filter_map(memory).reduce(f64::max)),
            dependence: over_seeds(&|run| run.dependence.typical_correlation),
            p_values: by_step.filter_map(|(step, values)| Some((step, OverSeeds::of(values)?))).collect(),
        }
    }
}

/// The contents of `ablation.json`.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
pub struct Ablation {
    /// The seeds. Each has a split of its own and, without a panel, a simulated cohort of its own.
    pub seeds: Vec<u64>,
    /// The settings of the full model.
    pub settings: FactorSettings,
    /// The full model, then the two without a part of it.
    pub variants: Vec<VariantResult>,
}
