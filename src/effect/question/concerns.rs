//! What the reader must know about the question, whatever the estimates.

use itertools::Itertools;

use super::arms::Arms;
use super::outcomes::{OutcomeKind, Outcomes};
use super::settings::{AfterEvent, EffectSettings};
use super::window::Window;
use crate::caveat::Concern;
use crate::decisions::{Decision, StepOrder};
use crate::expression::PanelChart;
use crate::panel::Panel;

/// Fewer patients than this cannot settle a clinical question.
const SMALL_COHORT: usize = 300;

/// `chart` has bound the question's rules.
pub fn question_concerns(
    panel: &Panel,
    window: &Window,
    arms: &Arms,
    outcomes: &Outcomes,
    chart: &PanelChart,
    settings: &EffectSettings,
) -> Vec<Concern> {
    let (data, mut found) = (window.data, vec![]);
    let filters = panel.metadata.later_filters.clone();
    found.extend((!filters.is_empty()).then_some(Concern::LaterFilters { filters }));
    let patients = window.slots.iter().map(|slot| slot.patient).dedup().count();
    found.extend((patients < SMALL_COHORT).then_some(Concern::SmallCohort { patients }));
    // With given terms, the settings say what is adjusted for.
    if settings.models.treatment.is_none() && settings.models.outcome.is_none() {
        let columns = data.input_info.iter().map(|input| input.column.clone()).unique().collect();
        found.push(Concern::AdjustedFor { columns });
    }
    let treatments = arms.list.iter().flat_map(|arm| arm.plan.left_out()).unique().map(String::from).collect_vec();
    found.extend((!treatments.is_empty()).then_some(Concern::LeftToClinicians { treatments }));

    let is_read = |treatment: usize| settings.plans.is_empty() || chart.read.contains(&treatment);
    let read = data.treatment_names.iter().enumerate().filter_map(|(at, name)| is_read(at).then_some(name));
    let treatments = read.filter(|name| panel.before_first_row(name).is_none()).cloned().collect_vec();
    let first_steps = window.origins.iter().map(|&origin| window.step(origin as usize));
    if !treatments.is_empty() && data.longest() > 1 && first_steps.clone().contains(&0) {
        found.push(Concern::OffBeforeFirstRow { treatments });
    }

    let units = first_steps.filter(|step| step + window.horizon > data.longest()).count();
    if units > 0 && (0..window.slots.len()).any(|slot| window.answer(Decision::InTime, slot) == 0.0) {
        found.push(Concern::LateOrigins { units });
    }

    let asked = settings.steps.iter().copied().max().unwrap_or(window.horizon);
    let measured =
        outcomes.targets.iter().map(|target| &target.estimand).filter(|estimand| estimand.kind != OutcomeKind::Event);
    let ends = measured.filter_map(|estimand| Some((*estimand.steps.last()?, estimand.outcome.clone())));
    let early = ends.filter(|&(step, _)| step < asked).into_group_map().into_iter().sorted();
    found.extend(early.map(|(step, outcomes)| Concern::EarlyEnd { outcomes, step }));

    let beside_events = if outcomes.events.is_empty() { &[][..] } else { &outcomes.measured };
    for outcome in beside_events.iter().filter(|outcome| outcome.order != StepOrder::NextRow) {
        let is_before_events = outcome.order == StepOrder::BeforeEvents;
        found.push(Concern::OrderInStep { outcome: outcome.name.clone(), is_before_events });
    }
    if !beside_events.is_empty() && settings.after_event == Some(AfterEvent::Present) {
        found.push(Concern::AmongPresent);
    }
    found.extend(settings.truncate.filter(|&level| level < 1.0).map(|level| Concern::WeightsCapped { level }));
    found.push(Concern::NoHiddenConfounding);
    found
}
