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

pub fn cohort_concerns(panel: &Panel, window: &Window) -> impl Iterator<Item = Concern> {
    let (filters, patients) =
        (panel.metadata.later_filters.clone(), window.slots.iter().map(|slot| slot.patient).dedup().count());
    let immortal_time = (!filters.is_empty()).then_some(Concern::LaterFilters { filters });
    immortal_time.into_iter().chain((patients < SMALL_COHORT).then_some(Concern::SmallCohort { patients }))
}

/// `chart` has bound the question's rules.
pub fn conventions(
    panel: &Panel,
    window: &Window,
    arms: &Arms,
    outcomes: &Outcomes,
    chart: &PanelChart,
    settings: &EffectSettings,
) -> Vec<Concern> {
    let (data, mut found) = (window.data, vec![]);
    // With given terms, the settings say what is adjusted for.
    if settings.models.treatment.is_none() && settings.models.outcome.is_none() {
        found.push(Concern::AdjustedFor {
            columns: data.input_info.iter().map(|input| input.column.clone()).unique().collect(),
        });
    }
    let treatments = arms.list.iter().flat_map(|arm| arm.plan.left_out()).unique().map(String::from).collect_vec();
    found.extend((!treatments.is_empty()).then_some(Concern::LeftToClinicians { treatments }));

    let is_assumed =
        |name: &&String| (settings.plans.is_empty() || chart.is_read(name)) && panel.before_first_row(name).is_none();
    let treatments = data.treatment_names.iter().filter(is_assumed).cloned().collect_vec();
    if !treatments.is_empty()
        && data.longest() > 1
        && window.origins.iter().any(|&origin| window.step(origin as usize) == 0)
    {
        found.push(Concern::OffBeforeFirstRow { treatments });
    }

    let units =
        window.origins.iter().filter(|&&origin| window.step(origin as usize) + window.horizon > data.longest()).count();
    if units > 0 && (0..window.slots.len()).any(|slot| window.answer(Decision::InTime, slot) == 0.0) {
        found.push(Concern::LateOrigins { units });
    }

    let asked = settings.steps.iter().copied().max().unwrap_or(window.horizon);
    let measured =
        outcomes.targets.iter().map(|target| &target.estimand).filter(|estimand| estimand.kind != OutcomeKind::Event);
    let ends = measured.filter_map(|estimand| Some((*estimand.steps.last()?, estimand.outcome.clone())));
    let early = ends.filter(|&(step, _)| step < asked).into_group_map().into_iter().sorted();
    found.extend(early.map(|(step, outcomes)| Concern::EarlyEnd { outcomes, step }));

    for outcome in
        outcomes.measured.iter().filter(|outcome| !outcomes.events.is_empty() && outcome.order != StepOrder::NextRow)
    {
        found.push(Concern::OrderInStep {
            outcome: outcome.name.clone(),
            is_before_events: outcome.order == StepOrder::BeforeEvents,
        });
    }
    if !outcomes.events.is_empty() && settings.after_event == Some(AfterEvent::Present) && !outcomes.measured.is_empty()
    {
        found.push(Concern::AmongPresent);
    }
    found.extend(settings.truncate.filter(|&level| level < 1.0).map(|level| Concern::WeightsCapped { level }));
    found.push(Concern::NoHiddenConfounding);
    found
}
