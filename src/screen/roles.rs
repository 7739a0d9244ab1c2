//! What each covariate is to the user's question.

use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::graph::Findings;
use super::series::{Series, SeriesRole};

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
    /// It leads to a treatment, and to no outcome except through treatments.
    TreatmentPredictor,
    /// A treatment affects it, and it leads to neither treatments nor outcomes.
    AffectedByTreatment,
    /// None of these.
    Unrelated,
    /// It is constant or nearly empty.
    NotScreened,
}

impl CovariateRole {
    /// The role in words.
    pub fn describe(self) -> &'static str {
        match self {
            Self::ConfounderOfSeveral => "confounder of several treatments",
            Self::ConfounderOfOne => "confounder of one treatment",
            Self::OutcomePredictor => "outcome predictor",
            Self::TreatmentPredictor => "predictor of treatment only",
            Self::AffectedByTreatment => "only affected by treatment",
            Self::Unrelated => "unrelated",
            Self::NotScreened => "not screened",
        }
    }
}

/// A covariate or static, and what it is to the question.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Covariate {
    /// Its column.
    pub name: String,
    /// Its place in the graph.
    pub role: CovariateRole,
    /// The treatments that it has an edge to.
    pub treatments: Vec<String>,
    /// The outcomes and events that it leads to, directly or through other covariates.
    pub outcomes: Vec<String>,
    /// The treatments that have an edge to it. If it is a confounder too, adjusting for it in a plain regression
    /// would block part of their effect.
    pub affected_by: Vec<String>,
    /// Whether `fit --prune` drops it: it is unrelated, well measured, and without even a faint link to the question.
    pub prunable: bool,
}

pub(super) fn classify(series: &[Series], findings: &Findings, units: usize) -> Vec<Covariate> {
    let is_treatment = |index: &usize| series[*index].role == SeriesRole::Treatment;
    if !(0..series.len()).any(|index| is_treatment(&index)) {
        return Vec::new();
    }
    let (mut firm, mut faint) = (vec![Vec::new(); series.len()], vec![Vec::new(); series.len()]);
    for link in &findings.links {
        if series[link.effect].role.is_in_question() || findings.is_directed(link) || link.delays.len() > 1 {
            firm[link.cause].push(link.effect);
        }
        faint[link.cause].push(link.effect);
    }
    findings.hints.iter().for_each(|&(cause, effect)| faint[cause].push(effect));
    let names = |indices: Vec<usize>| indices.into_iter().map(|index| series[index].name().to_owned()).collect();
    let covariates = (0..series.len()).filter(|&index| !series[index].role.is_in_question());
    let covariates = covariates.map(|index| {
        let treatments = firm[index].iter().copied().filter(is_treatment).collect_vec();
        let (distant, outcomes): (Vec<_>, Vec<_>) = reached(series, &firm, index).into_iter().partition(is_treatment);
        let affected_by = (0..series.len()).filter(|by| is_treatment(by) && firm[*by].contains(&index)).collect_vec();
        let features = &findings.features[index];
        let role = match (treatments.len(), outcomes.len()) {
            _ if !features.is_usable() => CovariateRole::NotScreened,
            (2.., 1..) => CovariateRole::ConfounderOfSeveral,
            (1, 1..) => CovariateRole::ConfounderOfOne,
            (0, 1..) => CovariateRole::OutcomePredictor,
            _ if !distant.is_empty() => CovariateRole::TreatmentPredictor,
            _ if !affected_by.is_empty() => CovariateRole::AffectedByTreatment,
            _ => CovariateRole::Unrelated,
        };
        let measurements =
            if series[index].role == SeriesRole::Static { units.min(features.count) } else { features.count };
        let prunable = role == CovariateRole::Unrelated
            && measurements >= LEAST_TO_PRUNE
            && !findings.sharing.contains(&index)
            && reached(series, &faint, index).is_empty();
        let [treatments, outcomes, affected_by] = [treatments, outcomes, affected_by].map(names);
        Covariate { name: series[index].name().to_owned(), role, treatments, outcomes, affected_by, prunable }
    });
    covariates.collect()
}

/// The treatments, outcomes and events that paths through covariates alone lead to.
fn reached(series: &[Series], effects: &[Vec<usize>], start: usize) -> Vec<usize> {
    let (mut seen, mut open) = (vec![false; series.len()], vec![start]);
    while let Some(cause) = open.pop() {
        for &effect in &effects[cause] {
            if !std::mem::replace(&mut seen[effect], true) && !series[effect].role.is_in_question() {
                open.push(effect);
            }
        }
    }
    (0..series.len()).filter(|&index| seen[index] && series[index].role.is_in_question()).collect()
}
