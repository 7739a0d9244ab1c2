//! From settings to a question.

use arrow::array::ArrayRef;
use itertools::Itertools;

use super::arms::Arms;
use super::concerns::question_concerns;
use super::controls::Controls;
use super::formula::{GivenModels, TermBuilder};
use super::origins::{FlowStep, Origins};
use super::outcomes::{Outcomes, chosen_outcomes};
use super::settings::{AfterEvent, EffectSettings, MAX_HORIZON};
use super::subgroups::{Population, populations};
use super::window::Window;
use crate::caveat::Concern;
use crate::error::{Error, Result};
use crate::expression::PanelChart;
use crate::expression::parse::whole_rule;
use crate::message::{message, setting};
use crate::panel::{Encoded, Panel};
use crate::plan::Plan;

const USUAL_HORIZON: usize = 5;
/// The most expected values that the iterated regressions may hold: about 8 GB.
const MOST_CELLS: f64 = 2e9;

/// Everything that the estimators share, whatever they adjust for. It holds all that they need of the panel.
pub struct Question<'a> {
    pub window: Window<'a>,
    pub arms: Arms,
    pub outcomes: Outcomes,
    /// All origins first, then the subgroups.
    pub populations: Vec<Population>,
    pub given: GivenModels,
    pub controls: Controls,
    pub flow: Vec<FlowStep>,
    pub concerns: Vec<Concern>,
    pub settings: &'a EffectSettings,
    pub step_seconds: Option<f64>,
    /// The panel's columns `id` and `time`, if the row weights are asked for.
    pub row_keys: Vec<(&'static str, ArrayRef)>,
}

impl<'a> Question<'a> {
    pub fn new(panel: &Panel, data: &'a Encoded, settings: &'a EffectSettings) -> Result<Self> {
        settings.check()?;
        panel.require_decided()?;
        let chosen = chosen_outcomes(panel, settings)?;
        let (names, texts) = (&data.treatment_names, &settings.plans);
        let plans = if texts.is_empty() { Plan::each_off_and_on(names) } else { Plan::parse_all(texts, names)? };
        let eligible = settings.eligible.as_deref().map(whole_rule).transpose()?;
        refuse_unanswerable(panel, settings, !chosen.is_empty())?;

        let (mut chart, mut concerns) = (PanelChart::new(panel, data), vec![]);
        let mut origins = Origins::select(&data.units, settings.start(), eligible.as_ref(), &mut chart)?;
        let horizon = horizon(data, settings, &plans, &chosen, &origins, &mut concerns)?;
        origins.drop_late(data, horizon + usize::from(data.outcome_in_next_row && !chosen.is_empty()))?;
        let events_are_drop_out = settings.after_event == Some(AfterEvent::Hypothetical) && !chosen.is_empty();
        let window = Window::new(data, &origins, horizon, events_are_drop_out, settings.folds, settings.seed);
        let steps = match &settings.steps[..] {
            [] => (1..=horizon).collect_vec(),
            steps => steps.iter().copied().sorted().dedup().collect(),
        };
        refuse_too_large(&window, plans.len() + 1, steps.len(), chosen.len())?;

        let arms = Arms::new(plans, settings.plans.is_empty(), &window, &mut chart)?;
        let populations = populations(&window, &mut chart, settings, arms.asked)?;
        let outcomes = Outcomes::new(panel, &window, settings.after_event, &chosen, &steps, &mut concerns)?;
        concerns.extend(question_concerns(panel, &window, &arms, &outcomes, &chart, settings));
        let given = GivenModels::new(TermBuilder { panel, window: &window, chart }, &arms, settings)?;
        let key =
            |(name, role): (_, &Option<String>)| Some((name, panel.table.column_by_name(role.as_ref()?)?.clone()));
        let keys = [("id", &panel.roles().id), ("time", &panel.roles().time)];
        Ok(Self {
            window,
            arms,
            outcomes,
            populations,
            given,
            controls: Controls::new(panel, settings)?,
            flow: origins.flow,
            concerns,
            settings,
            step_seconds: panel.metadata.step_seconds,
            row_keys: keys.into_iter().filter(|_| settings.weights).filter_map(key).collect(),
        })
    }
}

fn refuse_too_large(window: &Window, plans: usize, steps: usize, outcomes: usize) -> Result<()> {
    const EVENT_TRAJECTORIES: usize = 3;
    let (data, origins) = (window.data, window.origins.len());
    let rows_on = |&origin: &u32| {
        let row = window.row(origin as usize);
        window.horizon.min(data.units.rows(data.unit_of[row] as usize).end - row)
    };
    let per_step = window.origins.iter().map(rows_on).sum::<usize>() + 2 * origins * plans;
    if per_step as f64 * (steps * (outcomes + EVENT_TRAJECTORIES)) as f64 > MOST_CELLS {
        return Err(Error::Usage(message!(
            "{origins} origins by {steps} steps are too many to hold; name the steps that you need with `",
            setting("steps"),
            "`"
        )));
    }
    Ok(())
}

fn refuse_unanswerable(panel: &Panel, settings: &EffectSettings, has_measurements: bool) -> Result<()> {
    let filters = panel.metadata.later_filters.join("; ");
    if !filters.is_empty() && !settings.allow_later_filters {
        return Err(panel.error(message!(
            "the cohort was cut on facts from after time zero ({filters}). Patients then had to survive to be in it, \
             which biases effects (immortal time). Convert without those filters and use `",
            setting("eligible"),
            "`, or accept the bias with `",
            setting("allow_later_filters"),
            "`"
        )));
    }
    let events = panel.roles().events().collect_vec();
    if has_measurements && !events.is_empty() && settings.after_event.is_none() {
        return Err(Error::Usage(message!(
            "a measurement after ",
            events.iter().join(" or "),
            " does not exist, so say what you mean with `",
            setting("after_event"),
            "`:\n  \
             present       the mean among those still present\n  \
             last          each unit keeps its last value\n  \
             NUMBER        each counts with this value (or two, as in 0,100: after the event, and the competing one)\n  \
             hypothetical  as if nobody had left\n\
             or ask for the risks alone with `",
            setting("outcomes").to(events[0]),
            "`"
        )));
    }
    if !events.is_empty() && !settings.models.baseline.is_empty() {
        return Err(Error::usage("`models.baseline` is for panels without events; leave it out"));
    }
    Ok(())
}

fn horizon(
    data: &Encoded,
    settings: &EffectSettings,
    plans: &[Plan],
    outcomes: &[usize],
    origins: &Origins,
    concerns: &mut Vec<Concern>,
) -> Result<usize> {
    let (longest, last_step) = (origins.longest_follow_up(&data.units), settings.steps.iter().copied().max());
    if let Some(step) = last_step.filter(|&step| step > longest) {
        return Err(Error::data(format!("no unit has {step} steps from its origin on; the most is {longest}")));
    }
    if let Some(asked) = settings.horizon.or(last_step) {
        concerns.extend((asked > longest).then_some(Concern::HorizonCut { asked, horizon: longest }));
        return Ok(asked.min(longest));
    }
    if settings.plans.is_empty() {
        return Ok(1);
    }
    let first_seen = outcomes.iter().filter_map(|&outcome| origins.first_measured_step(data, outcome));
    Ok(plans.iter().map(Plan::steps).chain(first_seen).fold(USUAL_HORIZON, usize::max).min(longest).min(MAX_HORIZON))
}
