//! From what was learned to the current format.

use itertools::Itertools;

use super::names::{SeriesNames, later_decisions};
use super::tensors::StoredTensors;
use super::v2::*;
use crate::decisions::{LogisticPropensity, PropensityModel};
use crate::factor::{FactorModel, Memory};
use crate::history::{SequenceClassifier, Source};
use crate::model::Learned;
use crate::outcome::{
    Baseline, ForecastTarget, Margin, Modifier, Msm, MsmRegressions, OutcomeModel, OutcomeRegression,
};
use crate::panel::{ColumnCode, Encoder};
use crate::stats::Glm;

pub fn store(learned: &Learned) -> Checked<(ModelV2, StoredTensors)> {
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
        factor: factor.as_ref().map(|factor| writer.factor(factor)).transpose()?,
        outcome_models: outcome_models.iter().map(|model| writer.outcome_model(model)).try_collect()?,
    };
    Ok((model, writer.tensors))
}

fn glm(Glm { intercept, slopes, ridge, .. }: &Glm) -> GlmV2 {
    GlmV2 { intercept: *intercept, slopes: slopes.clone(), ridge: *ridge }
}

fn target(ForecastTarget { name, mean, seen_after, baseline, .. }: ForecastTarget) -> TargetV2 {
    let baseline = baseline.map(|Baseline { offset, mean, deviation, non_negative, ceiling, by_step }| {
        let by_step = by_step
            .into_iter()
            .map(|step| step.map(|step| BaselineStepV2 { glm: glm(&step.glm), spread: step.spread }));
        BaselineV2 { offset, mean, deviation, non_negative, ceiling, by_step: by_step.collect() }
    });
    TargetV2 { name, mean, seen_after, baseline }
}

struct ModelWriter {
    names: SeriesNames,
    tensors: StoredTensors,
}

impl ModelWriter {
    fn classifier(&mut self, prefix: String, model: &SequenceClassifier) -> Checked<NetworkV2> {
        self.tensors.add(model.layers.tensors(&prefix), &model.parameters)?;
        self.names.store_network(prefix, &model.features)
    }

    fn factor(&mut self, model: &FactorModel) -> Checked<FactorV2> {
        let (&FactorModel { dropout, draws, seed, .. }, substitutes) = (model, model.size().try_into()?);
        let memory = if model.network.has_memory { Memory::Lstm } else { Memory::Mlp };
        Ok(FactorV2 {
            substitutes,
            memory,
            dropout,
            draws,
            seed,
            network: self.classifier("factor".into(), &model.network)?,
        })
    }

    fn propensity(&mut self, prefix: String, model: &PropensityModel) -> Checked<PropensityV2> {
        Ok(match model {
            PropensityModel::Logistic(LogisticPropensity { features, models }) => PropensityV2::Logistic {
                features: self.names.store(features)?,
                by_decision: models.iter().map(glm).collect(),
            },
            PropensityModel::Network(network) => PropensityV2::Network(self.classifier(prefix, &network.0)?),
        })
    }

    fn regression(&mut self, prefix: String, model: &OutcomeRegression) -> Checked<RegressionV2> {
        match model {
            OutcomeRegression::Msm(Msm { features, modifiers, by_target }) => {
                let modifier = |&Modifier { input, mean }| {
                    self.names.name(Source::Input, input).map(|input| ModifierV2 { input, mean })
                };
                let target = |&MsmRegressions { interactions, ref by_step }| MsmTargetV2 {
                    interactions,
                    by_step: by_step.iter().map(glm).collect(),
                };
                let (features, modifiers) =
                    (self.names.store(features)?, modifiers.iter().map(modifier).try_collect()?);
                Ok(RegressionV2::Msm { features, modifiers, by_target: by_target.iter().map(target).collect() })
            }
            OutcomeRegression::Rmsn(rmsn) => {
                for (parameters, number) in rmsn.members.iter().zip(1..) {
                    self.tensors.add(rmsn.layers.tensors(&format!("{prefix}.member{number}")), parameters)?;
                }
                let network = self.names.store_network(prefix, &rmsn.features)?;
                Ok(RegressionV2::Rmsn { members: rmsn.members.len(), network })
            }
        }
    }

    fn outcome_model(&mut self, model: &OutcomeModel) -> Checked<OutcomeModelV2> {
        let prefix = format!("{}.{}", model.estimator().name(), model.adjustment.name());
        let margin = |&Margin { ends, patients }| MarginV2 { ends, patients };
        Ok(OutcomeModelV2 {
            adjustment: model.adjustment,
            numerator: self.propensity(format!("{prefix}.numerator"), &model.numerator)?,
            denominator: self.propensity(format!("{prefix}.denominator"), &model.denominator)?,
            regression: self.regression(prefix, &model.regression)?,
            margins: model.margins.iter().map(|by_step| by_step.iter().map(margin).collect()).collect(),
        })
    }
}
