//! From what was learned to the current format.

use super::names::{SeriesNames, later_decisions};
use super::tensors::StoredTensors;
use super::v2::*;
use crate::decisions::{LogisticPropensity, PropensityModel};
use crate::factor::{FactorModel, Memory};
use crate::history::{SequenceClassifier, Source};
use crate::model::Learned;
use crate::outcome::{
    Baseline, BaselineRegression, ForecastTarget, Margin, Modifier, MsmRegressions, OutcomeModel, OutcomeRegression,
};
use crate::panel::{ColumnCode, Encoder};
use crate::stats::Glm;

pub fn store(learned: &Learned) -> (ModelV2, StoredTensors) {
    let Learned { encoder, roster, factor, decisions, targets, outcome_models } = learned;
    let Encoder { roles, step, step_seconds, splitter, treatment_kinds, outcome_is_binary, columns } = encoder.clone();
    let column = |ColumnCode { column, role, code, has_gaps }| ColumnV2 { column, role, code, has_gaps };
    let treatments =
        itertools::izip!(roles.treatments.clone(), treatment_kinds, &decisions.absorbing, &decisions.starts_late);
    let treatment = |(name, kind, &never_stops, &starts_late)| TreatmentV2 { name, kind, never_stops, starts_late };
    let modelled = later_decisions(&roles).into_iter().filter(|(decision, _)| decisions.kinds.contains(decision));
    let columns = columns.into_iter().map(column).collect();
    let names = SeriesNames::for_outcome_model(encoder, factor.as_ref().map_or(0, FactorModel::size));
    let mut writer = ModelWriter { names, tensors: StoredTensors::default() };
    let model = ModelV2 {
        encoder: EncoderV2 { roles, step, step_seconds, splitter, outcome_is_binary, columns },
        roster: roster.clone(),
        treatments: treatments.map(treatment).collect(),
        decisions: modelled.map(|(_, name)| name).collect(),
        joint: decisions.joint,
        last_step: decisions.last_step,
        horizon: targets.horizon,
        targets: targets.list.iter().cloned().map(target).collect(),
        factor: factor.as_ref().map(|factor| writer.factor(factor)),
        outcome_models: outcome_models.iter().map(|model| writer.outcome_model(model)).collect(),
    };
    (model, writer.tensors)
}

fn glm(Glm { intercept, slopes, ridge, .. }: &Glm) -> GlmV2 {
    GlmV2 { intercept: *intercept, slopes: slopes.clone(), ridge: *ridge }
}

fn glms(fitted: &[Glm]) -> Vec<GlmV2> {
    fitted.iter().map(glm).collect()
}

fn target(ForecastTarget { name, mean, seen_after, baseline, .. }: ForecastTarget) -> TargetV2 {
    let step = |step: BaselineRegression| BaselineStepV2 { glm: glm(&step.glm), spread: step.spread };
    let baseline = baseline.map(|Baseline { offset, mean, deviation, non_negative, ceiling, by_step }| {
        let by_step = by_step.into_iter().map(|fitted| fitted.map(step)).collect();
        BaselineV2 { offset, mean, deviation, non_negative, ceiling, by_step }
    });
    TargetV2 { name, mean, seen_after, baseline }
}

struct ModelWriter {
    names: SeriesNames,
    tensors: StoredTensors,
}

impl ModelWriter {
    fn classifier(&mut self, prefix: String, model: &SequenceClassifier) -> NetworkV2 {
        self.tensors.add(model.layers.tensors(&prefix), &model.parameters);
        self.names.store_network(prefix, &model.features)
    }

    fn factor(&mut self, model: &FactorModel) -> FactorV2 {
        let (&FactorModel { dropout, draws, seed, .. }, substitutes) = (model, model.size() as u8);
        let memory = if model.network.has_memory { Memory::Lstm } else { Memory::Mlp };
        let network = self.classifier("factor".into(), &model.network);
        FactorV2 { substitutes, memory, dropout, draws, seed, network }
    }

    fn propensity(&mut self, prefix: String, model: &PropensityModel) -> PropensityV2 {
        match model {
            PropensityModel::Logistic(LogisticPropensity { features, models }) => {
                PropensityV2::Logistic { features: self.names.store(features), by_decision: glms(models) }
            }
            PropensityModel::Network(network) => PropensityV2::Network(self.classifier(prefix, &network.0)),
        }
    }

    fn regression(&mut self, prefix: String, model: &OutcomeRegression) -> RegressionV2 {
        let modifier = |&Modifier { input, mean }| ModifierV2 { input: self.names.name(Source::Input, input), mean };
        let target = |of: &MsmRegressions| MsmTargetV2 { interactions: of.interactions, by_step: glms(&of.by_step) };
        match model {
            OutcomeRegression::Msm(msm) => RegressionV2::Msm {
                features: self.names.store(&msm.features),
                modifiers: msm.modifiers.iter().map(modifier).collect(),
                by_target: msm.by_target.iter().map(target).collect(),
            },
            OutcomeRegression::Rmsn(rmsn) => {
                for (parameters, number) in rmsn.members.iter().zip(1..) {
                    self.tensors.add(rmsn.layers.tensors(&format!("{prefix}.member{number}")), parameters);
                }
                let network = self.names.store_network(prefix, &rmsn.features);
                RegressionV2::Rmsn { members: rmsn.members.len(), network }
            }
        }
    }

    fn outcome_model(&mut self, model: &OutcomeModel) -> OutcomeModelV2 {
        let prefix = format!("{}.{}", model.estimator().name(), model.adjustment.name());
        let margin = |&Margin { ends, patients }| MarginV2 { ends, patients };
        OutcomeModelV2 {
            adjustment: model.adjustment,
            numerator: self.propensity(format!("{prefix}.numerator"), &model.numerator),
            denominator: self.propensity(format!("{prefix}.denominator"), &model.denominator),
            regression: self.regression(prefix, &model.regression),
            margins: model.margins.iter().map(|by_step| by_step.iter().map(margin).collect()).collect(),
        }
    }
}
