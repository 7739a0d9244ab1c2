//! The order of events in a step, and who is at risk of each.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::panel::{Encoded, Ending};

/// Leavers must have an outcome at least this often, relative to the others, for it to come before their leaving.
const LEAST_RECORDED: f64 = 0.9;

/// What follows a row's treatment.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    /// The unit has another row.
    Continues,
    /// It had no event, and is not seen again.
    Censored,
    /// Whether it had an event is not known.
    Lost,
    Event,
    Competing,
}

/// A point within a step. In order: the treatments are given, events happen, and units drop out.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// After the treatments, for a unit that is not lost during the step.
    Treated,
    /// After the events.
    Survived,
    /// After drop-out.
    Stayed,
}

/// Where an outcome's measurement falls among the events of a step.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum StepOrder {
    /// Treatment, the measurement, events, drop-out: units that leave by an event have a value in their last row.
    BeforeEvents,
    /// Treatment, events, the measurement, drop-out.
    AfterEvents,
    /// Treatment, events, drop-out, and the measurement in the next row.
    NextRow,
}

/// Something that is decided in a step, in this order. Each may depend on the treatments before it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Decision {
    /// The treatment is given.
    Treatment(usize),
    /// It is known whether the unit had an event in the step.
    Followed,
    /// It has the event.
    Event,
    /// Without the event, it has the competing one.
    Competing,
    /// It has neither.
    Survive,
    /// Without an event, its step is not the one at which the panel ends for everyone.
    InTime,
    /// In time, it stays under observation.
    Stay,
    /// The outcome that follows the step's treatments is measured.
    Measured(usize),
}

impl Fate {
    #[inline]
    pub fn of(data: &Encoded, row: usize) -> Self {
        let unit = data.unit_of[row] as usize;
        match data.units.endings[unit] {
            _ if row + 1 < data.units.starts[unit + 1] => Self::Continues,
            Ending::Censored => Self::Censored,
            Ending::Unknown => Self::Lost,
            Ending::Event => Self::Event,
            Ending::Competing => Self::Competing,
        }
    }

    #[inline]
    pub fn is_event(self) -> bool {
        matches!(self, Self::Event | Self::Competing)
    }

    /// Whether the unit is still seen at a stage of the step.
    #[inline]
    pub fn reaches(self, stage: Stage) -> bool {
        match self {
            Self::Continues => true,
            Self::Censored => stage <= Stage::Survived,
            Self::Event | Self::Competing => stage == Stage::Treated,
            Self::Lost => false,
        }
    }
}

impl StepOrder {
    pub(crate) fn of(data: &Encoded, outcome: usize) -> Self {
        if data.outcome_in_next_row {
            Self::NextRow
        } else if is_recorded_before(data, outcome, &|row| Fate::of(data, row).is_event()) {
            Self::BeforeEvents
        } else {
            Self::AfterEvents
        }
    }

    /// The stage that a unit must reach to be measured. A value from the step of an event counts only if events are
    /// taken for drop-out: otherwise the event says what the unit's value is.
    pub(crate) fn stage(self, events_are_drop_out: bool) -> Stage {
        match self {
            Self::BeforeEvents if events_are_drop_out => Stage::Treated,
            Self::BeforeEvents | Self::AfterEvents => Stage::Survived,
            Self::NextRow => Stage::Stayed,
        }
    }
}

/// Whether an outcome stands in the rows in which units leave in some way, as it does in the others. If leaving itself
/// blanks it, it cannot explain who leaves.
pub fn is_recorded_before(data: &Encoded, outcome: usize, leaves: &dyn Fn(usize) -> bool) -> bool {
    let share = |of_leavers: bool| {
        let rows = (0..data.rows()).filter(|&row| leaves(row) == of_leavers);
        let recorded = rows.clone().filter(|&row| !data.next_outcomes[(row, outcome)].is_nan());
        recorded.count() as f64 / rows.count() as f64
    };
    !data.outcome_in_next_row && share(true) >= (LEAST_RECORDED * share(false)).max(1e-9)
}

/// Who faces each decision, and what came of it.
pub struct RiskSets<'a> {
    pub data: &'a Encoded,
    /// The panel ends at this step for everyone, which says nothing about who leaves.
    last_step: usize,
    /// By outcome.
    pub stages: Vec<Stage>,
}

impl<'a> RiskSets<'a> {
    pub fn new(data: &'a Encoded, last_step: usize, events_are_drop_out: bool) -> Self {
        let stage = |outcome| StepOrder::of(data, outcome).stage(events_are_drop_out);
        Self { data, last_step, stages: (0..data.outcome_names.len()).map(stage).collect() }
    }

    /// What was decided in a row, as 1 or 0; NaN if the question did not arise.
    #[inline]
    pub fn answer(&self, decision: Decision, row: usize) -> f32 {
        let (data, fate) = (self.data, Fate::of(self.data, row));
        let is_in_time = fate == Fate::Continues || (data.steps[row] as usize) < self.last_step;
        let (is_at_risk, answer) = match decision {
            Decision::Treatment(treatment) => return data.treatments[(row, treatment)],
            Decision::Followed => (true, fate.reaches(Stage::Treated)),
            Decision::Event => (fate.reaches(Stage::Treated), fate == Fate::Event),
            Decision::Competing => (fate.reaches(Stage::Treated) && fate != Fate::Event, fate == Fate::Competing),
            Decision::Survive => (fate.reaches(Stage::Treated), fate.reaches(Stage::Survived)),
            Decision::InTime => (fate.reaches(Stage::Survived), is_in_time),
            Decision::Stay => (fate.reaches(Stage::Survived) && is_in_time, fate.reaches(Stage::Stayed)),
            Decision::Measured(outcome) => {
                (fate.reaches(self.stages[outcome]), !data.next_outcomes[(row, outcome)].is_nan())
            }
        };
        if is_at_risk { answer.into() } else { f32::NAN }
    }
}
