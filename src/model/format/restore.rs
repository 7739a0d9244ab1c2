//! From the current format to what was learned. Whatever the computations take for granted is checked here.

use itertools::Itertools;

use super::names::{SeriesNames, later_decisions};
use super::tensors::StoredTensors;
use super::v2::*;
use crate::decisions::{Adjustment, Decision, Decisions, LogisticPropensity, PropensityModel, PropensityNetwork};
use crate::factor::{FactorModel, Memory};
use crate::history::{SequenceClassifier, Source};
use crate::model::Learned;
use crate::nn::{Recurrent, TensorLayout};
use crate::outcome::{
    Baseline, BaselineRegression, ForecastTargets, Margin, Modifier, Msm, MsmRegressions, OutcomeModel,
    OutcomeRegression, Rmsn, RmsnLayers,
};
use crate::panel::{Coding, ColumnCode, Encoder, Roles, TreatmentKind};
use crate::stats::{Family, Glm};

fn ensure(holds: bool, fault: impl Into<String>) -> Checked<()> {
    if holds { Ok(()) } else { Err(fault.into().into()) }
}

fn counted<T>(items: Vec<T>, due: usize, what: &str) -> Checked<impl Iterator<Item = T> + use<T>> {
    ensure(items.len() == due, format!("a list of {what} has {} entries, not {due}", items.len()))?;
    Ok(items.into_iter())
}

pub fn restore(stored: ModelV2, tensors: StoredTensors) -> Checked<Learned> {
    let ModelV2 { treatments, joint, last_step, .. } = stored;
    let encoder = encoder(stored.encoder, treatments.iter().map(|treatment| treatment.kind).collect())?;
    let is_in_order = treatments.iter().map(|treatment| &treatment.name).eq(&encoder.roles.treatments);
    ensure(is_in_order, "its treatments are not those of its roles")?;
    let mut kinds = (0..treatments.len()).map(Decision::Treatment).collect_vec();
    for name in stored.decisions {
        let known = later_decisions(&encoder.roles).into_iter().find(|(_, known)| *known == name);
        kinds.push(known.ok_or(format!("`{name}` is no decision"))?.0);
    }
    let (absorbing, starts_late) =
        treatments.iter().map(|treatment| (treatment.never_stops, treatment.starts_late)).unzip();
    let decisions = Decisions { kinds, absorbing, starts_late, last_step, joint };
    let targets = targets(stored.targets, &encoder.roles, stored.horizon)?;

    let names = SeriesNames::for_factor_model(&encoder);
    let mut reader = ModelReader { names, tensors, decisions: &decisions, targets: &targets };
    let factor = stored.factor.map(|factor| reader.factor(factor)).transpose()?;
    let mut outcome_models = Vec::new();
    for model in stored.outcome_models {
        let substitutes = match (model.adjustment, &factor) {
            (Adjustment::Observed, _) => 0,
            (Adjustment::Substitute, Some(factor)) => factor.size(),
            (other, _) => return Err(format!("it cannot have the adjustment `{}`", other.name()).into()),
        };
        reader.names = SeriesNames::for_outcome_model(&encoder, substitutes);
        outcome_models.push(reader.outcome_model(model)?);
    }
    match reader.tensors.0.keys().min() {
        Some(name) => Err(format!("nothing in it uses the tensor `{name}`").into()),
        None => Ok(Learned { encoder, roster: stored.roster, factor, decisions, targets, outcome_models }),
    }
}

pub(super) fn encoder(stored: EncoderV2, treatment_kinds: Vec<TreatmentKind>) -> Checked<Encoder> {
    let EncoderV2 { roles, step, step_seconds, splitter, outcome_is_binary, columns } = stored;
    let column = |ColumnV2 { column, role, code, has_gaps }| {
        ensure(code != Coding::Categorical(vec![]), format!("`{column}` has no categories"))?;
        let is_flat = matches!(&code, Coding::Numeric(scale) if scale.deviation <= 0.0);
        ensure(!is_flat, format!("`{column}` has no spread"))?;
        Checked::Ok(ColumnCode { column, role, code, has_gaps })
    };
    let columns = columns.into_iter().map(column).try_collect()?;
    Ok(Encoder { roles, step, step_seconds, splitter, treatment_kinds, outcome_is_binary, columns })
}

fn glm(GlmV2 { intercept, slopes, ridge }: GlmV2, family: Family, terms: usize) -> Checked<Glm> {
    Ok(Glm { family, intercept, slopes: counted(slopes, terms, "slopes")?.collect(), ridge })
}

fn targets(stored: Vec<TargetV2>, roles: &Roles, horizon: usize) -> Checked<ForecastTargets> {
    ensure(horizon > 0, "its horizon is 0")?;
    let mut targets = ForecastTargets::of(roles, horizon);
    for (stored, target) in counted(stored, targets.count(), "targets")?.zip(&mut targets.list) {
        ensure(stored.name == target.name, format!("`{}` stands where its roles have `{}`", stored.name, target.name))?;
        (target.mean, target.seen_after) = (stored.mean, stored.seen_after);
        let Some(BaselineV2 { offset, mean, deviation, non_negative, ceiling, by_step }) = stored.baseline else {
            continue;
        };
        let is_possible = target.hazard.is_none() && !(non_negative && ceiling.is_some_and(|ceiling| ceiling < 0.0));
        ensure(is_possible, format!("`{}` cannot have the baseline that it has", target.name))?;
        let step = |BaselineStepV2 { glm: stored, spread }| {
            glm(stored, Family::Linear, 2).map(|glm| BaselineRegression { glm, spread })
        };
        let by_step =
            counted(by_step, horizon, "baselines")?.map(|stored| stored.map(step).transpose()).try_collect()?;
        target.baseline = Some(Baseline { offset, mean, deviation, non_negative, ceiling, by_step });
    }
    Ok(targets)
}

struct ModelReader<'a> {
    /// What the model that is being read can be given.
    names: SeriesNames,
    /// Those that are not yet used.
    tensors: StoredTensors,
    decisions: &'a Decisions,
    targets: &'a ForecastTargets,
}

impl ModelReader<'_> {
    fn classifier(&mut self, stored: &NetworkV2, feedback: usize, outputs: usize) -> Checked<SequenceClassifier> {
        let (features, mut layout) = (self.names.restore_network(stored)?, TensorLayout::default());
        let (lstm, heads) = self.tensors.shape(&stored.tensors, &features, feedback, outputs)?;
        let layers = Recurrent::new(&mut layout, lstm, heads, true);
        let parameters = self.tensors.take(layers.tensors(&stored.tensors), &layout)?;
        Ok(SequenceClassifier { features, layers, parameters, has_memory: true })
    }

    fn factor(&mut self, stored: FactorV2) -> Checked<FactorModel> {
        let FactorV2 { substitutes, memory, dropout, draws, seed, network } = stored;
        let is_in_range = substitutes > 0 && (0.0..1.0).contains(&dropout) && (2..=1000).contains(&draws);
        ensure(is_in_range, "its factor model's substitutes, dropout or draws are out of range")?;
        let mut network = self.classifier(&network, substitutes.into(), self.decisions.treatments())?;
        network.has_memory = memory == Memory::Lstm;
        Ok(FactorModel { network, dropout, draws, seed })
    }

    fn propensity(&mut self, stored: PropensityV2) -> Checked<PropensityModel> {
        let Decisions { kinds, .. } = self.decisions;
        match stored {
            PropensityV2::Logistic { features, by_decision } => {
                let (features, mut models) = (self.names.restore(&features)?, Vec::new());
                for (at, stored) in counted(by_decision, kinds.len(), "decisions' regressions")?.enumerate() {
                    let terms =
                        LogisticPropensity::features_read(&features, kinds[at]) + self.decisions.conditioned_on(at);
                    models.push(glm(stored, Family::Logistic, terms)?);
                }
                Ok(PropensityModel::Logistic(LogisticPropensity { features, models }))
            }
            PropensityV2::Network(stored) => {
                Ok(PropensityModel::Network(PropensityNetwork(self.classifier(&stored, 0, kinds.len())?).into()))
            }
        }
    }

    fn msm(&self, features: &[FeaturesV2], modifiers: Vec<ModifierV2>, by_target: Vec<MsmTargetV2>) -> Checked<Msm> {
        let modifier =
            |ModifierV2 { input, mean }| self.names.column(Source::Input, &input).map(|input| Modifier { input, mean });
        let (features, modifiers) = (self.names.restore(features)?, modifiers.into_iter().map(modifier).try_collect()?);
        let (mut msm, targets) = (Msm { features, modifiers, by_target: Vec::new() }, self.targets);
        let by_target = counted(by_target, targets.count(), "targets' regressions")?;
        for (MsmTargetV2 { interactions, by_step }, target) in by_target.zip(&targets.list) {
            let step = |(ahead, stored)| {
                glm(stored, target.family(), msm.width(self.decisions.treatments(), interactions, ahead))
            };
            let by_step = counted(by_step, targets.horizon, "steps' regressions")?;
            let by_step = by_step.enumerate().map(step).try_collect()?;
            msm.by_target.push(MsmRegressions { interactions, by_step });
        }
        Ok(msm)
    }

    fn rmsn(&mut self, members: usize, stored: &NetworkV2) -> Checked<Rmsn> {
        ensure(members > 0, "its R-MSN has no members")?;
        let (features, mut layout) = (self.names.restore_network(stored)?, TensorLayout::default());
        let first = format!("{}.member1.encoder", stored.tensors);
        let (lstm, heads) = self.tensors.shape(&first, &features, 0, 2 * self.targets.count())?;
        let layers = RmsnLayers::new(&mut layout, lstm, heads, self.decisions.treatments());
        let member = |number| self.tensors.take(layers.tensors(&format!("{}.member{number}", stored.tensors)), &layout);
        Ok(Rmsn { members: (1..=members).map(member).try_collect()?, features, layers })
    }

    fn outcome_model(&mut self, stored: OutcomeModelV2) -> Checked<OutcomeModel> {
        let (numerator, denominator) = (self.propensity(stored.numerator)?, self.propensity(stored.denominator)?);
        let regression = match stored.regression {
            RegressionV2::Msm { features, modifiers, by_target } => {
                OutcomeRegression::Msm(self.msm(&features, modifiers, by_target)?)
            }
            RegressionV2::Rmsn { members, network } => OutcomeRegression::Rmsn(self.rmsn(members, &network)?.into()),
        };
        let margin = |MarginV2 { ends, patients }| Margin { ends, patients };
        let by_step =
            |stored| counted(stored, self.targets.horizon, "margins").map(|steps| steps.map(margin).collect());
        let margins = counted(stored.margins, self.targets.count(), "targets' margins")?.map(by_step).try_collect()?;
        Ok(OutcomeModel { adjustment: stored.adjustment, numerator, denominator, regression, margins })
    }
}
