//! The rows at which plans begin.

use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::settings::EffectOrigin;
use crate::error::{Error, Result};
use crate::expression::{Expression, PanelChart};
use crate::message::{message, setting};
use crate::panel::{Encoded, Units};

/// One line of the flow from the panel to the origins.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FlowStep {
    /// What is asked, on top of the lines before.
    pub criterion: String,
    /// The units that remain.
    pub units: usize,
}

pub struct Origins {
    /// Each unit's origins, as steps.
    pub by_unit: Vec<Vec<u32>>,
    pub flow: Vec<FlowStep>,
    /// Whether a unit may have several.
    pub is_pooled: bool,
}

impl Origins {
    /// With no `start`, each unit begins at its first eligible row.
    pub fn select(
        units: &Units,
        start: Option<EffectOrigin>,
        eligible: Option<&Expression>,
        chart: &mut PanelChart,
    ) -> Result<Self> {
        let candidates = |unit: usize| match start {
            Some(EffectOrigin::First) => vec![0],
            Some(EffectOrigin::Row(row)) => (row < units.rows(unit).len()).then_some(row as u32).into_iter().collect(),
            None if eligible.is_none() => vec![0],
            None | Some(EffectOrigin::All) => (0..units.rows(unit).len() as u32).collect(),
        };
        let by_unit = (0..units.count()).map(candidates).collect();
        let flow = vec![FlowStep { criterion: "in the panel".into(), units: units.count() }];
        let mut origins = Self { by_unit, flow, is_pooled: start == Some(EffectOrigin::All) };
        if let Some(EffectOrigin::Row(row @ 1..)) = start {
            origins.count(format!("still there at row {row}"))?;
        }
        for (number, condition) in eligible.map_or(&[][..], Expression::conditions).iter().enumerate() {
            let (rule, _) = chart.bind(condition)?;
            for (steps, &first) in origins.by_unit.iter_mut().zip(&units.starts) {
                steps.retain(|&step| chart.value(&rule, first + step as usize) == 1.0);
            }
            origins.count(format!("{} {condition}", if number == 0 { "with" } else { "and, in the same row," }))?;
        }
        if !origins.is_pooled {
            origins.by_unit.iter_mut().for_each(|steps| steps.truncate(1));
        }
        Ok(origins)
    }

    fn count(&mut self, criterion: String) -> Result<()> {
        let units = self.by_unit.iter().filter(|steps| !steps.is_empty()).count();
        self.flow.push(FlowStep { criterion, units });
        if units > 0 {
            return Ok(());
        }
        let flow = self.flow.iter().map(|step| format!("{} {}", step.units, step.criterion)).join("; ");
        let advice = message!("Loosen `", setting("eligible"), "` or choose an earlier `", setting("origin"), "`");
        Err(Error::Data(message!("no unit has an origin ({flow}). ", advice)))
    }

    /// Each unit's rows from its first origin on.
    fn follow_up(&self, units: &Units) -> impl Iterator<Item = std::ops::Range<usize>> {
        let by_unit = self.by_unit.iter().zip(units.spans());
        by_unit.filter_map(|(steps, rows)| Some(rows.start + *steps.first()? as usize..rows.end))
    }

    pub fn longest_follow_up(&self, units: &Units) -> usize {
        self.follow_up(units).map(|rows| rows.len()).max().unwrap_or(0)
    }

    /// The first step after which anyone has a measurement of an outcome.
    pub fn first_measured_step(&self, data: &Encoded, outcome: usize) -> Option<usize> {
        let offsets = self
            .follow_up(&data.units)
            .filter_map(|mut rows| rows.position(|row| !data.next_outcomes[(row, outcome)].is_nan()));
        offsets.min().map(|offset| offset + 1)
    }

    /// Stops pooling where the panel's own end, which no patient's state affects, would hide the outcome. `needed`
    /// rows from an origin on are needed to see it.
    pub fn drop_late(&mut self, data: &Encoded, needed: usize) -> Result<()> {
        if !self.is_pooled {
            return Ok(());
        }
        let latest = data.longest().saturating_sub(needed) as u32;
        let loses_units = self.by_unit.iter().any(|steps| steps.first().is_some_and(|&first| first > latest));
        self.by_unit.iter_mut().for_each(|steps| steps.retain(|&step| step <= latest));
        if loses_units { self.count(format!("by row {latest}, so that the panel can follow them")) } else { Ok(()) }
    }
}
