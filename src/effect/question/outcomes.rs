//! Which outcomes and events are estimated, and at which steps.

use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::settings::{AfterEvent, EffectSettings};
use super::trajectory::{EndValue, LaterEvents, MeasuredOutcome, Survivor, Trajectory};
use super::window::Window;
use crate::caveat::Concern;
use crate::decisions::StepOrder;
use crate::error::{Error, Result};
use crate::io::{find_name, list_names};
use crate::message::{message, setting};
use crate::panel::Panel;
use crate::stats::Family;

/// The kind of an outcome.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OutcomeKind {
    /// A measurement.
    Continuous,
    /// A measurement of 0 or 1.
    Binary,
    /// An event, whose mean is its risk by the step.
    Event,
}

/// An outcome or event, and what its mean is.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Estimand {
    /// Its name in the estimates.
    pub outcome: String,
    /// Its kind.
    pub kind: OutcomeKind,
    /// Its unit of measurement, where known.
    pub unit: Option<String>,
    /// For a measurement, its place among the events of a step.
    pub order: Option<StepOrder>,
    /// The target in words.
    pub description: String,
    /// The steps at which it is estimated.
    pub steps: Vec<usize>,
}

/// A reported outcome: `centre + scale × mean(trajectory) / mean(per)`.
pub struct Target {
    pub estimand: Estimand,
    pub trajectory: usize,
    /// The trajectory of being present, for a mean among those present.
    pub per: Option<usize>,
    pub centre: f64,
    pub scale: f64,
    /// Whether a ratio of its means makes sense.
    pub has_ratio: bool,
}

#[derive(Default)]
pub struct Outcomes {
    pub measured: Vec<MeasuredOutcome>,
    /// The names of the event and of any competing one.
    pub events: Vec<String>,
    pub later_events: Option<LaterEvents>,
    pub trajectories: Vec<Trajectory>,
    pub targets: Vec<Target>,
}

/// The measured outcomes to estimate.
pub fn chosen_outcomes(panel: &Panel, settings: &EffectSettings) -> Result<Vec<usize>> {
    let roles = panel.roles();
    let later = roles.event.as_deref().filter(|_| panel.metadata.follow_up.is_some()).map(anywhere);
    let all = roles.outcomes.iter().chain(roles.events()).chain(&later).collect_vec();
    let find = |name: &String| {
        let unknown =
            || Error::data(format!("`{name}` is not among the model's outcomes and events: {}", all.iter().join(", ")));
        find_name(all.iter().copied(), name).ok_or_else(unknown)
    };
    let named: Vec<usize> = settings.outcomes.iter().map(find).try_collect()?;
    Ok((0..roles.outcomes.len()).filter(|outcome| named.is_empty() || named.contains(outcome)).collect())
}

/// The name of an event that counts after the competing one too.
fn anywhere(event: &str) -> String {
    format!("{event}_anywhere")
}

impl Outcomes {
    /// The risks of the events stand beside every other result, whichever outcomes were `chosen`.
    pub fn new(
        panel: &Panel,
        window: &Window,
        after_event: Option<AfterEvent>,
        chosen: &[usize],
        steps: &[usize],
        concerns: &mut Vec<Concern>,
    ) -> Result<Self> {
        let mut outcomes = Self { events: panel.roles().events().cloned().collect(), ..Self::default() };
        let after_event = after_event.filter(|_| !outcomes.events.is_empty());
        let observed = window.still_observed(&window.origins);
        for outcome in chosen.iter().map(|&column| MeasuredOutcome::new(window, column)) {
            let is_seen = |step: &usize| {
                let mut slots = observed[step - 1].iter().map(|&at| window.origins[at as usize] as usize + step - 1);
                slots.any(|slot| !outcome.values[slot].is_nan())
            };
            match steps.iter().copied().filter(is_seen).collect_vec() {
                seen if seen.is_empty() => concerns.push(Concern::NeverMeasured { outcome: outcome.name }),
                seen => outcomes.add_measured(panel, outcome, after_event, steps, seen)?,
            }
        }
        let [no, yes] = [0.0, 1.0].map(EndValue::Fixed);
        for (event, ends) in panel.roles().events().zip([[yes, no], [no, yes]]) {
            outcomes.add_risk(event.clone(), ends, steps.to_vec());
        }
        if let ([event, _], Some(follow_up)) = (&outcomes.events[..], &panel.metadata.follow_up) {
            let (name, later) = (anywhere(event), LaterEvents::new(panel, follow_up, window)?);
            let (known, unknown): (Vec<usize>, Vec<usize>) =
                steps.iter().partition(|&&step| later.reaches(window, step));
            concerns.extend(unknown.first().map(|&step| Concern::ShortFollowUp { outcome: name.clone(), step }));
            if !known.is_empty() {
                outcomes.add_risk(name, [yes, EndValue::LaterEvent], known);
            }
            outcomes.later_events = Some(later);
        }
        if outcomes.targets.is_empty() {
            let names = list_names(chosen.iter().map(|&column| &window.data.outcome_names[column]));
            let advice = message!("Change `", setting("horizon"), "` or `", setting("steps"), "`.");
            return Err(panel.error(message!("{names} is never measured at the chosen steps. ", advice)));
        }
        Ok(outcomes)
    }

    fn add_measured(
        &mut self,
        panel: &Panel,
        outcome: MeasuredOutcome,
        after_event: Option<AfterEvent>,
        steps: &[usize],
        seen: Vec<usize>,
    ) -> Result<()> {
        let (fixed, is_binary) = (after_event.and_then(AfterEvent::values), outcome.family == Family::Logistic);
        if is_binary && fixed.iter().flatten().any(|value| !(0.0..=1.0).contains(value)) {
            let (name, key) = (&outcome.name, setting("after_event"));
            return Err(Error::Usage(message!("`{name}` is 0 or 1, so `", key, "` must lie in 0 to 1")));
        }
        let ends = match after_event {
            Some(AfterEvent::Present) => Some([EndValue::Fixed(0.0); 2]),
            Some(AfterEvent::Last) => Some([EndValue::Last(self.measured.len()); 2]),
            _ => fixed.map(|values| values.map(|value| EndValue::Fixed(outcome.standardise(value)))),
        };
        // Means among those present are divided by the share present, which is then the first trajectory.
        let per = (after_event == Some(AfterEvent::Present)).then_some(0);
        if per.is_some() && self.trajectories.is_empty() {
            self.trajectories.push(Trajectory::of_events([EndValue::Fixed(0.0); 2], 1.0, steps.to_vec()));
        }
        let estimand = Estimand {
            outcome: outcome.name.clone(),
            kind: if is_binary { OutcomeKind::Binary } else { OutcomeKind::Continuous },
            unit: panel.metadata.units.get(&outcome.name).cloned(),
            order: Some(outcome.order),
            description: String::new(),
            steps: seen.clone(),
        };
        let MeasuredOutcome { centre, scale, family, is_never_negative: has_ratio, .. } = outcome;
        self.targets.push(Target { estimand, trajectory: self.trajectories.len(), per, centre, scale, has_ratio });
        let survivor = Survivor::Outcome(self.measured.len());
        self.trajectories.push(Trajectory { survivor, ends, family, steps: seen });
        self.measured.push(outcome);
        Ok(())
    }

    fn add_risk(&mut self, outcome: String, ends: [EndValue; 2], steps: Vec<usize>) {
        let (kind, description, trajectory) = (OutcomeKind::Event, String::new(), self.trajectories.len());
        let estimand = Estimand { outcome, kind, unit: None, order: None, description, steps: steps.clone() };
        self.targets.push(Target { estimand, trajectory, per: None, centre: 0.0, scale: 1.0, has_ratio: true });
        self.trajectories.push(Trajectory::of_events(ends, 0.0, steps));
    }
}
