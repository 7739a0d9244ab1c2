//! The question, its targets and its conventions, in words.

use std::fmt::Display;

use itertools::Itertools;

use super::history::earlier_column;
use super::study::Study;
use super::targets::Measured;
use super::window::Fate;
use super::{AfterEvent, EffectOrigin, OutcomeKind, PlanSummary};
use crate::io::list_names;
use crate::panel::Roles;
use crate::plan::Rule;

/// Fewer patients than this cannot settle a clinical question.
const SMALL_COHORT: usize = 300;
const DAY: f64 = 86_400.0;

/// "step 28 (7 days)".
pub fn step(step: usize, step_seconds: Option<f64>) -> String {
    duration(step, step_seconds).map_or(format!("step {step}"), |duration| format!("step {step} ({duration})"))
}

/// "90 minutes", "42 hours", "3.5 days".
pub fn duration(steps: usize, step_seconds: Option<f64>) -> Option<String> {
    let seconds = step_seconds? * steps as f64;
    let fits = |&(length, _): &(f64, &str)| seconds % length == 0.0;
    let (length, unit) = match [(DAY, "day"), (3600.0, "hour"), (60.0, "minute")].into_iter().find(fits) {
        _ if seconds > 2.0 * DAY && seconds % (DAY / 4.0) == 0.0 => (DAY, "day"),
        whole => whole.unwrap_or((1.0, "second")),
    };
    Some(format!("{} {unit}{}", seconds / length, if seconds == length { "" } else { "s" }))
}

/// "a, b and c".
fn series<T: Display>(items: &[T]) -> String {
    match items {
        [first @ .., last] if !first.is_empty() => format!("{} and {last}", first.iter().join(", ")),
        _ => items.iter().join(""),
    }
}

/// "death or discharge".
pub fn events(roles: &Roles) -> String {
    roles.event.iter().chain(&roles.competing).join(" or ")
}

pub fn measured(outcome: &Measured, after_event: Option<AfterEvent>, roles: &Roles) -> String {
    let (name, events) = (&outcome.name, events(roles));
    let what = if outcome.is_binary { format!("the share with {name}") } else { format!("the mean of {name}") };
    match after_event {
        None => format!("{what} after each step"),
        Some(AfterEvent::Present) => format!("{what} among those without {events} so far under the plan"),
        Some(AfterEvent::Last) => format!("{what}, where the last value counts after {events}"),
        Some(AfterEvent::Hypothetical) => format!("{what} as if nobody had left by {events}"),
        Some(AfterEvent::Value(value)) => format!("{what}, where {value} counts after {events}"),
        Some(AfterEvent::Values(values)) => {
            let parts = values.iter().zip([&roles.event, &roles.competing]);
            let mut parts =
                parts.filter_map(|(value, event)| Some(format!("{value} counts after {}", event.as_ref()?)));
            format!("{what}, where {}", parts.join(" and "))
        }
    }
}

pub fn risk(event: &str, competing: Option<&str>) -> String {
    match competing {
        Some(other) => {
            format!("the risk of {event} before {other}, by each step; {event} after {other} does not count")
        }
        None => format!("the risk of {event} by each step"),
    }
}

impl Study<'_> {
    pub fn question(&self, patients: usize) -> String {
        let rule = self.settings.eligible.as_deref().and_then(|text| Rule::parse(text).ok());
        let with = rule.map_or(String::new(), |rule| format!(" with {rule}"));
        let (origins, horizon) =
            (self.window.origins.len(), step(self.window.horizon, self.panel.metadata.step_seconds));
        let of_patients = if origins == patients { String::new() } else { format!(" of {patients} patients") };
        let who = match self.start {
            Some(EffectOrigin::All) => format!("Over {origins} rows{of_patients}{with}"),
            Some(EffectOrigin::Row(row)) => {
                format!("Among {origins} units{of_patients}{with} at row {row}, from there on")
            }
            Some(EffectOrigin::First) => {
                format!("Among {origins} units{of_patients}{with} at their first row, from there on")
            }
            None => format!("Among {origins} units{of_patients}, each from its first row{with}"),
        };
        let outcomes = series(&self.targets.iter().map(|target| &target.estimand.outcome).collect_vec());
        let plans = self.populations[0].plans.iter().map(|&plan| format!("`{}`", self.plans[plan].name)).collect_vec();
        let what = match &plans[..] {
            _ if self.settings.plans.is_empty() => {
                "what does giving each treatment, against withholding it, do to".into()
            }
            [reference, others @ ..] if !others.is_empty() => {
                format!("what does {}, against {reference}, do to", others.join(" or "))
            }
            _ => format!("what, under {}, becomes of", plans.join("")),
        };
        format!(
            "{who}: {what} {outcomes} up to {horizon}, had everyone followed the plan and stayed under observation?"
        )
    }

    pub fn plan_summaries(&self) -> Vec<PlanSummary> {
        let summary = |&plan: &usize| PlanSummary {
            name: self.plans[plan].name.clone(),
            description: self.plans[plan].describe(),
            reference: self.references[plan].map(|reference| self.plans[reference].name.clone()),
        };
        self.populations[0].plans.iter().map(summary).collect()
    }

    /// What is wrong with the cohort, whatever the estimates.
    pub fn cohort_warnings(&self, patients: usize) -> Vec<String> {
        let (mut warnings, filters) = (self.warnings.clone(), &self.panel.metadata.later_filters);
        if !filters.is_empty() {
            warnings.push(format!(
                "The cohort was cut on facts from after time zero ({}): these estimates have immortal-time bias.",
                filters.join("; ")
            ));
        }
        if patients < SMALL_COHORT {
            warnings.push(format!(
                "{patients} patients are too few for clinical conclusions: they cannot show how treatment was \
                 chosen, so confounding remains."
            ));
        }
        warnings
    }

    fn left_out_note(&self) -> Option<String> {
        let left_out = self.plans.iter().flat_map(|plan| plan.left_out()).unique().join(", ");
        (!left_out.is_empty()).then(|| match self.settings.plans.is_empty() {
            true => "While one treatment is set, the others are given as the clinicians would.".into(),
            false => format!("Where a plan leaves a treatment out ({left_out}), it is given as the clinicians would."),
        })
    }

    fn first_row_note(&self) -> Option<String> {
        let (window, settings) = (&self.window, self.settings);
        let starts_first = window.origins.iter().any(|&origin| window.slots[origin as usize].index == 0);
        let reads_back = |name: &str| {
            let mut rules = settings.plans.iter().chain(&settings.eligible).chain(&settings.by);
            settings.plans.is_empty()
                || rules.any(|text| text.contains(name) && (text.contains("prev") || text.contains("start ")))
        };
        let names = self.encoded.treatment_names.iter();
        let unknown = names.filter(|name| reads_back(name) && earlier_column(self.panel, name).is_none()).join(", ");
        (starts_first && window.longest > 1 && !unknown.is_empty())
            .then(|| format!("Taken as not given before a unit's first row: {unknown}."))
    }

    fn late_origins_note(&self) -> Option<String> {
        let window = &self.window;
        let is_late = |&&origin: &&u32| window.slots[origin as usize].index as usize + window.horizon > window.longest;
        let late = window.origins.iter().filter(is_late).count();
        let is_cut = window.slots.iter().any(|slot| window.is_final(slot) && slot.fate == Fate::Censored);
        (late > 0 && is_cut).then(|| {
            format!(
                "{late} units start too late for the panel to follow them to the horizon. Past its end, units that \
                 started earlier in a like state stand in for them."
            )
        })
    }

    /// For the outcomes whose estimates stop short of the last step asked for.
    fn early_end_notes(&self) -> Vec<String> {
        let asked = self.settings.steps.iter().copied().max().unwrap_or(self.window.horizon);
        let measured = self.targets.iter().map(|own| &own.estimand).filter(|own| own.kind != OutcomeKind::Event);
        let ends = measured.filter_map(|own| Some((*own.steps.last()?, &own.outcome))).filter(|end| end.0 < asked);
        let note = |(step, outcomes): (usize, Vec<&String>)| {
            format!("Estimates of {} end at step {step}: nobody is measured at the later steps.", series(&outcomes))
        };
        ends.into_group_map().into_iter().sorted().map(note).collect()
    }

    /// With given terms, the settings say it.
    fn adjustment_note(&self) -> Option<String> {
        let columns = self.encoded.input_info.iter().map(|input| &input.column).unique().collect_vec();
        let history =
            if columns.is_empty() { String::new() } else { format!(", and the history of {}", list_names(columns)) };
        (self.features.treatment.is_learned() && self.features.outcome.is_learned())
            .then(|| format!("Adjusted estimates allow for time and earlier treatments{history}."))
    }

    pub fn notes(&self) -> Vec<String> {
        let notes = [self.adjustment_note(), self.left_out_note(), self.first_row_note(), self.late_origins_note()];
        let mut notes = notes.into_iter().flatten().chain(self.early_end_notes()).collect_vec();
        if self.has_events && self.settings.after_event == Some(AfterEvent::Present) && !self.outcomes.is_empty() {
            notes.push(
                "Plans can change who is still present, so a contrast among those present compares different \
                 patients. Read it beside the risks."
                    .into(),
            );
        }
        if let Some(level) = self.settings.truncate.filter(|&level| level < 1.0) {
            notes.push(format!("Weights are capped at their {level} quantile, which brings back some confounding."));
        }
        notes.push(
            "Every adjusted estimate assumes that nothing unmeasured drives both treatment and outcome. Substitutes \
             may lessen such bias, but do not remove it."
                .into(),
        );
        notes
    }
}
