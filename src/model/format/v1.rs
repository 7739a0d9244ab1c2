//! The migration from format 1, which held positions in place of names, and one padded buffer for each network.
//!
//! It did not say what its models read. The lists of features here are those of that release, and must never follow
//! the lists that new models are fitted with.

use itertools::Itertools;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::names::{SeriesNames, later_decisions};
use super::restore;
use super::tensors::StoredTensors;
use super::v2::{Checked, GlmV2, ModelV2};
use crate::decisions::Decision;
use crate::history::Source::{Input, NextMeasured, NextResidual, Residual, Substitute, Treatment};
use crate::history::Statistic::{InFirstRow, Lag, Last, Now, StandIn, Sum};
use crate::history::{Clock, Features, NetworkFeatures, Source};
use crate::model::Metrics;
use crate::nn::{NamedTensor, Tensor};
use crate::panel::{Encoder, InputKind, InputRole, OutcomeTiming};

const TIME: [Clock; 2] = [Clock::Step(0), Clock::LevelledStep];

fn field<'a, T: Deserialize<'a>>(object: &'a Value, key: &str) -> Checked<T> {
    Ok(T::deserialize(&object[key]).map_err(|cause| format!("`{key}`: {cause}"))?)
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// Its warnings had no codes.
pub fn migrate_metrics(mut metrics: Map<String, Value>) -> Checked<Metrics> {
    let caveat = |text| json!({"code": "recorded", "warning": text, "is_warning": true, "text": text});
    metrics.insert("caveats".into(), metrics.get("warnings").into_iter().flat_map(items).map(caveat).collect());
    Ok(serde_json::from_value(metrics.into())?)
}

/// `joint` is the setting `weights.joint`.
pub fn migrate(old: &Value, buffers: &StoredTensors, joint: bool) -> Checked<(ModelV2, StoredTensors)> {
    let (encoder, decisions) = (&restore::encoder(field(old, "encoder")?, Vec::new())?, &old["decisions"]);
    let substitutes = old["factor"]["layers"]["lstm"]["readout"]["bias"]["columns"].as_u64().unwrap_or(0) as u8;
    let treatment = |(at, name): (usize, _)| {
        let (never_stops, starts_late) = (&decisions["absorbing"][at], &decisions["starts_late"][at]);
        json!({"name": name, "kind": "binary", "never_stops": never_stops, "starts_late": starts_late})
    };
    let is_modelled = |(decision, _): &(Decision, String)| {
        items(&decisions["kinds"]).contains(&match decision {
            Decision::Followed => json!("Followed"),
            Decision::Measured(outcome) => json!({"Measured": outcome}),
            _ => json!("Stay"),
        })
    };
    let target = |old: &Value| {
        let baseline = &old["kind"]["Continuous"];
        json!({"name": old["name"], "mean": old["mean"], "seen_after": old["seen_after"], "baseline": baseline})
    };
    let stay = items(&decisions["kinds"]).position(|kind| kind == "Stay");
    let names = SeriesNames::for_outcome_model(encoder, substitutes.into());
    let mut migration = Migration { encoder, names, stay, buffers, tensors: StoredTensors::default() };
    let outcome_models: Vec<_> = items(&old["outcome_models"]).map(|old| migration.outcome_model(old)).try_collect()?;
    let model = json!({
        "encoder": old["encoder"],
        "roster": old["roster"],
        "treatments": encoder.roles.treatments.iter().enumerate().map(treatment).collect_vec(),
        "decisions": later_decisions(&encoder.roles).into_iter().filter(is_modelled).map(|(_, name)| name).collect_vec(),
        "joint": joint,
        "last_step": decisions["last_step"],
        "horizon": old["targets"]["horizon"],
        "targets": items(&old["targets"]["list"]).map(target).collect_vec(),
        "factor": (!old["factor"].is_null()).then(|| migration.factor(&old["factor"], substitutes)).transpose()?,
        "outcome_models": outcome_models,
    });
    Ok((serde_json::from_value(model)?, migration.tensors))
}

struct Migration<'a> {
    encoder: &'a Encoder,
    names: SeriesNames,
    /// The place of staying among the decisions.
    stay: Option<usize>,
    buffers: &'a StoredTensors,
    tensors: StoredTensors,
}

impl Migration<'_> {
    /// Cuts every tensor under `layers` out of a buffer. Only the factor model had units that were mere padding.
    fn cut(&mut self, name: &str, layers: &Value, buffer: &[f32], units: usize) -> Checked<()> {
        if layers.get("offset").is_none() {
            let mut parts = layers.as_object().into_iter().flatten();
            return parts.try_for_each(|(key, part)| self.cut(&format!("{name}.{key}"), part, buffer, units));
        }
        let size = |key| field::<u32>(layers, key).map(|size| size as usize);
        let (offset, rows, columns, stride) = (size("offset")?, size("rows")?, size("columns")?, size("stride")?);
        if rows == 0 || !(1..=stride).contains(&columns) || offset + rows * stride > buffer.len() {
            return Err(format!("tensor `{name}` lies outside its buffer").into());
        }
        let blocks = match name {
            "factor.lstm.gates.weights" => [1, 4],
            "factor.lstm.gates.bias" => [0, 4],
            "factor.lstm.readout.weights" => [0, 1],
            _ => [0, 0],
        };
        let tensor = Tensor { offset, rows, columns, stride };
        let tensor = NamedTensor::new(name.into(), tensor, blocks, units, units.next_multiple_of(16));
        self.tensors.add(vec![tensor], buffer);
        Ok(())
    }

    /// `features`, then the present value of every column of these sources.
    fn and_now(&self, features: Features, sources: &[Source]) -> Features {
        sources.iter().fold(features, |features, &source| features.and(Now, source, self.names.columns(source)))
    }

    fn factor(&mut self, old: &Value, substitutes: u8) -> Checked<Value> {
        let units = field::<u16>(&old["network"], "units")?.into();
        self.cut("factor", &old["layers"], &self.buffers.get("factor")?.to_vec1()?, units)?;
        let (read, inputs, treatments) =
            (&old["head_inputs"], self.names.columns(Input), self.names.columns(Treatment));
        let (lags, sees_last): (u8, bool) = (field(read, "lags")?, field(read, "last_treatments")?);
        let (lagged, first_row): (Vec<usize>, Vec<usize>) = (field(read, "lagged")?, field(read, "first_row")?);
        let flags = Features::of_time((0..lags.max(sees_last.into()).into()).map(Clock::Step));
        let heads = (1..=lags.into())
            .fold(flags, |heads, lag| heads.and(Lag(lag), Input, lagged.clone()))
            .and(Now, Input, inputs.clone())
            .and(Lag(1), Treatment, treatments.clone().filter(|_| sees_last))
            .and(InFirstRow, Input, first_row.into_iter().rev());
        let layer = Features::of_time([Clock::Step(0)]).and(Lag(1), Input, inputs).and(Lag(1), Treatment, treatments);
        Ok(json!({
            "substitutes": substitutes, "memory": old["memory"], "dropout": old["network"]["dropout"],
            "draws": old["draws"], "seed": old["seed"],
            "network": self.names.store_network("factor".into(), &NetworkFeatures { layer, heads }),
        }))
    }

    fn outcome_model(&mut self, old: &Value) -> Checked<Value> {
        let seen = if old["adjustment"] == "substitute" { &[Input, Substitute][..] } else { &[Input] };
        let [numerator, denominator, regression] = match old["fitted"].get("msm") {
            Some(msm) => self.msm(msm, seen)?,
            None => self.rmsn(&old["fitted"]["rmsn"], format!("rmsn.{}", field::<&str>(old, "adjustment")?), seen)?,
        };
        Ok(json!({
            "adjustment": old["adjustment"], "numerator": numerator, "denominator": denominator,
            "regression": regression, "margins": old["calibration"]["margins"],
        }))
    }

    /// What only the decision to stay read. `seen` is empty for a numerator.
    fn next_outcomes(&self, seen: &[Source]) -> Features {
        let outcomes = self.names.columns(NextResidual).filter(|_| !seen.is_empty());
        Features::default().and_each(&[(Now, NextResidual), (Now, NextMeasured)], outcomes)
    }

    fn regression_features(&self, seen: &[Source], lags: &[crate::history::Lag]) -> Features {
        let (inputs, roles) = (self.encoder.inputs(), &self.encoder.roles);
        let values = inputs.iter().positions(|input| matches!(input.kind, InputKind::Value | InputKind::Level));
        let varying = values.filter(|&at| !seen.is_empty() && inputs[at].role != InputRole::Static);
        let mut features = self
            .and_now(Features::of_time(TIME).and(Sum, Treatment, self.names.columns(Treatment)), seen)
            .and(Last, Substitute, self.names.columns(Substitute).filter(|_| seen.contains(&Substitute)))
            .and(Lag(1), Treatment, self.names.columns(Treatment))
            .and(Last, Input, varying.clone());
        let lags_of = |column: &str, delay: usize| {
            let of_column = lags.iter().filter(|given| given.column == column);
            of_column.map(|given| given.lag.saturating_sub(delay)).filter(|&lag| lag > 1).collect_vec()
        };
        for (at, name) in roles.treatments.iter().enumerate() {
            features =
                lags_of(name, 0).into_iter().fold(features, |features, lag| features.and(Lag(lag), Treatment, [at]));
        }
        let mut stand_ins = Features::default();
        for at in varying {
            let is_delayed =
                inputs[at].role == InputRole::Outcome && roles.outcome_timing == Some(OutcomeTiming::After);
            let lags = lags_of(&inputs[at].column, is_delayed.into());
            features = lags.iter().fold(features, |features, &lag| features.and(Lag(lag), Input, [at]));
            stand_ins = stand_ins.and(StandIn(lags.clone()), Input, (!lags.is_empty()).then_some(at));
        }
        features.then(stand_ins.to_vec())
    }

    /// The numerator, the denominator and the regression.
    fn msm(&self, old: &Value, seen: &[Source]) -> Checked<[Value; 3]> {
        let lags: Vec<_> = field(old, "lags")?;
        let logistic = |key, seen| {
            let (history, outcomes) = (self.regression_features(seen, &lags), self.next_outcomes(seen));
            let mut by_decision: Vec<GlmV2> = field(&old[key], "models")?;
            // Every other decision had slopes of 0 for the next outcomes.
            for (_, glm) in by_decision.iter_mut().enumerate().filter(|(decision, _)| Some(*decision) != self.stay) {
                let end = glm.slopes.len().min(history.len() + outcomes.len());
                glm.slopes.drain(history.len().min(end)..end);
            }
            let features = self.names.store(&history.then(outcomes.to_vec()));
            Checked::Ok(json!({"logistic": {"features": features, "by_decision": by_decision}}))
        };
        let modifier = |&(input, mean): &(usize, f32)| json!({"input": self.names.name(Input, input), "mean": mean});
        let modifiers = field::<Vec<_>>(&old["regressions"], "modifiers")?.iter().map(modifier).collect_vec();
        let features = self.names.store(&self.regression_features(seen, &lags));
        let msm = json!({"features": features, "modifiers": modifiers, "by_target": old["regressions"]["by_target"]});
        Ok([logistic("numerator", &[])?, logistic("denominator", seen)?, json!({"msm": msm})])
    }

    /// The numerator, the denominator and the regression.
    fn rmsn(&mut self, old: &Value, prefix: String, seen: &[Source]) -> Checked<[Value; 3]> {
        let members = items(&old["members"]).zip(1..).map(|(member, number)| (format!("member{number}"), member));
        let propensities = ["numerator", "denominator"].map(|key| (key.to_owned(), &old[key]));
        for (index, (name, network)) in propensities.into_iter().chain(members).enumerate() {
            let buffer = self.buffers.get(&format!("{prefix}.{index}"))?.to_vec1()?;
            self.cut(&format!("{prefix}.{name}"), &network["layers"], &buffer, 0)?;
        }
        let and_last_treatments = |features: Features| features.and(Lag(1), Treatment, self.names.columns(Treatment));
        let propensity = |key, seen| {
            let layer = and_last_treatments(self.and_now(Features::of_time(TIME), seen));
            let features = NetworkFeatures { layer, heads: self.and_now(self.next_outcomes(seen), &[Treatment]) };
            json!({"network": self.names.store_network(format!("{prefix}.{key}"), &features)})
        };
        let is_additive = field(&old["members"][0]["layers"], "additive_substitutes")?;
        let known = [&[Input, Residual], &seen[1..]].concat();
        let layer =
            and_last_treatments(self.and_now(Features::default(), if is_additive { &known[..2] } else { &known }));
        let heads = self.and_now(Features::default(), &[&[Treatment], &known[..]].concat());
        let network = self.names.store_network(prefix.clone(), &NetworkFeatures { layer, heads });
        let rmsn = json!({"members": items(&old["members"]).count(), "network": network});
        Ok([propensity("numerator", &[]), propensity("denominator", seen), json!({"rmsn": rmsn})])
    }
}
