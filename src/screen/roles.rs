//! What each covariate is to the user's question.

use std::collections::HashMap;

use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::discovery::Discovery;
use super::sample::ScreenSample;
use super::series::SeriesRole;

/// With fewer measurements, finding no link is no reason to drop a covariate.
const LEAST_TO_PRUNE: usize = 200;

/// A covariate's place in the graph.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum CovariateRole {
    /// It drives two or more treatments, and an outcome.
    ConfounderOfSeveral,
    /// It drives one treatment, and an outcome. No substitute could stand in for it.
    ConfounderOfOne,
    /// It leads to an outcome, and drives no treatment.
    OutcomePredictor,
    /// It leads to a treatment. No path to an outcome was found, except through treatments.
    TreatmentPredictor,
    /// A treatment affects it, and it leads to neither treatments nor outcomes.
    AffectedByTreatment,
    /// None of these.
    Unrelated,
    /// It is constant or nearly empty.
    NotScreened,
}

/// A covariate or static, and what it is to the question.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Covariate {
    /// Its column.
    pub name: String,
    /// Its place in the graph.
    pub role: CovariateRole,
    /// The treatments that it has an edge to, or that its mean in the unit so far predicts.
    pub treatments: Vec<String>,
    /// The outcomes and events that it leads to, directly or through other covariates.
    pub outcomes: Vec<String>,
    /// The treatments that have an edge to it. If it is a confounder too, adjusting for it in a plain regression
    /// would block part of their effect.
    pub affected_by: Vec<String>,
    /// Whether a fit with `prune` drops it: it is unrelated, well measured, and without even a faint link to the question.
    pub prunable: bool,
}

pub(super) fn classify(sample: &ScreenSample, discovery: &Discovery) -> Vec<Covariate> {
    let is_treatment = |index: &usize| sample.role(*index) == SeriesRole::Treatment;
    let all_treatments = sample.all().filter(is_treatment).collect_vec();
    if all_treatments.is_empty() {
        return Vec::new();
    }
    // Two covariates that only move together do not lead to each other.
    let firm = discovery.links.iter().filter(|link| {
        sample.role(link.effect).is_in_question() || discovery.is_directed(link) || link.delays.len() > 1
    });
    let firm = firm.map(|link| (link.cause, link.effect)).chain(discovery.levels.iter().copied()).into_group_map();
    let is_link = |cause, effect| firm.get(&cause).is_some_and(|effects| effects.contains(&effect));
    // Every link and every sign of one, if those were looked for.
    let links = discovery.links.iter().map(|link| (link.cause, link.effect));
    let faint = discovery.faint.as_ref().map(|faint| links.chain(faint.iter().copied()).into_group_map());
    let names = |indices: Vec<usize>| indices.into_iter().map(|index| sample.name(index)).collect();
    let covariates = sample.all().filter(|&index| !sample.role(index).is_in_question()).map(|index| {
        let treatments = all_treatments.iter().copied().filter(|&other| is_link(index, other)).collect_vec();
        let affected_by = all_treatments.iter().copied().filter(|&other| is_link(other, index)).collect_vec();
        let (distant, outcomes): (Vec<_>, Vec<_>) = ends(sample, &firm, index).into_iter().partition(is_treatment);
        let features = &sample.features[index];
        let role = match (treatments.len(), outcomes.len()) {
            _ if !features.is_usable() => CovariateRole::NotScreened,
            (2.., 1..) => CovariateRole::ConfounderOfSeveral,
            (1, 1..) => CovariateRole::ConfounderOfOne,
            (0, 1..) => CovariateRole::OutcomePredictor,
            _ if !distant.is_empty() => CovariateRole::TreatmentPredictor,
            _ if !affected_by.is_empty() => CovariateRole::AffectedByTreatment,
            _ => CovariateRole::Unrelated,
        };
        let was_seen_well =
            sample.measurements(index) >= LEAST_TO_PRUNE && !features.is_merged && !discovery.sharing.contains(&index);
        let leads_nowhere = faint.as_ref().is_some_and(|faint| ends(sample, faint, index).is_empty());
        let prunable = role == CovariateRole::Unrelated && was_seen_well && leads_nowhere;
        let [treatments, outcomes, affected_by] = [treatments, outcomes, affected_by].map(names);
        Covariate { name: sample.name(index), role, treatments, outcomes, affected_by, prunable }
    });
    covariates.collect()
}

/// The treatments, outcomes and events that paths through covariates alone lead to, given each cause's `effects`.
fn ends(sample: &ScreenSample, effects: &HashMap<usize, Vec<usize>>, start: usize) -> Vec<usize> {
    let is_end = |index: usize| sample.role(index).is_in_question();
    let (mut seen, mut open) = (vec![false; sample.series.len()], vec![start]);
    while let Some(cause) = open.pop() {
        for &effect in effects.get(&cause).into_iter().flatten() {
            if !std::mem::replace(&mut seen[effect], true) && !is_end(effect) {
                open.push(effect);
            }
        }
    }
    sample.all().filter(|&index| seen[index] && is_end(index)).collect()
}
