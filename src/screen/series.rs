//! The columns of a panel as series, and their order within a row.

use std::borrow::Cow;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::panel::{Ending, OutcomeTiming, Panel, Variable};

/// The role of a series' column.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum SeriesRole {
    /// Fixed within a unit, and so never an effect.
    Static,
    /// A covariate, or any series of a plain table.
    Covariate,
    /// A treatment.
    Treatment,
    /// An outcome.
    Outcome,
    /// The event or the competing event. It ends a unit, and so is never a cause.
    Event,
}

impl SeriesRole {
    /// Whether it is a treatment, an outcome or an event.
    pub fn is_in_question(self) -> bool {
        !matches!(self, Self::Static | Self::Covariate)
    }
}

/// When a series gets its value within a row.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Moment {
    Baseline,
    BeforeTreatment,
    Treatment,
    AfterTreatment,
}

pub(super) struct PanelSeries<'a> {
    pub variable: Cow<'a, Variable>,
    pub role: SeriesRole,
    pub moment: Moment,
    /// Whether it may explain any series, itself included.
    pub is_cause: bool,
}

impl<'a> PanelSeries<'a> {
    pub fn all(panel: &'a Panel) -> Vec<Self> {
        let roles = panel.roles();
        let is_after = roles.outcome_timing == Some(OutcomeTiming::After);
        let outcome_moment = if is_after { Moment::AfterTreatment } else { Moment::BeforeTreatment };
        let columns = [
            (&panel.statics, SeriesRole::Static, Moment::Baseline, true),
            (&panel.covariates, SeriesRole::Covariate, Moment::BeforeTreatment, true),
            (&panel.treatments, SeriesRole::Treatment, Moment::Treatment, true),
            (&panel.outcomes, SeriesRole::Outcome, outcome_moment, !roles.no_outcome_history),
        ];
        let columns = columns.into_iter().flat_map(|(variables, role, moment, is_cause)| {
            variables.iter().map(move |variable| Self { variable: Cow::Borrowed(variable), role, moment, is_cause })
        });
        let events = [(&roles.event, Ending::Event), (&roles.competing, Ending::Competing)];
        let events = events.into_iter().filter_map(|(name, ending)| Some(Self::event(panel, name.as_ref()?, ending)));
        columns.chain(events).collect()
    }

    fn event(panel: &Panel, name: &str, ending: Ending) -> Self {
        let mut values = vec![0.0; panel.rows()];
        for (rows, &actual) in panel.units.spans().zip(&panel.units.endings) {
            values[rows.end - 1] = if actual == Ending::Unknown { f64::NAN } else { f64::from(actual == ending) };
        }
        let variable = Cow::Owned(Variable::from_values(name, values));
        Self { variable, role: SeriesRole::Event, moment: Moment::AfterTreatment, is_cause: false }
    }

    pub fn name(&self) -> &str {
        &self.variable.name
    }
}
