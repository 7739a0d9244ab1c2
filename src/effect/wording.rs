//! The question, its targets and its conventions, in words.

use itertools::Itertools;

use super::history::earlier_column;
use super::study::Study;
use super::targets::Measured;
use super::window::Fate;
use super::{AfterEvent, EffectOrigin, PlanSummary};
use crate::panel::Roles;
use crate::plan::Rule;

/// Fewer patients than this cannot settle a clinical question.
const SMALL_COHORT: usize = 300;

/// "step 28 (7 days)".
pub fn step(step: usize, step_seconds: Option<f64>) -> String {
    let Some(seconds) = step_seconds.map(|seconds| seconds * step as f64) else { return format!("step {step}") };
    let units = [(86_400.0, "day"), (3600.0, "hour"), (60.0, "minute")];
    let (length, unit) = units.into_iter().find(|(length, _)| seconds % length == 0.0).unwrap_or((1.0, "second"));
    format!("step {step} ({} {unit}{})", seconds / length, if seconds == length { "" } else { "s" })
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
        let outcomes = self.targets.iter().map(|target| &target.estimand.outcome).join(", ");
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
            warnings.push(format!("{patients} patients are too few for clinical conclusions: they cannot show how treatment was chosen, so confounding remains."));
        }
        warnings
    }

    pub fn notes(&self) -> Vec<String> {
        let (window, names) = (&self.window, &self.encoded.treatment_names);
        let mut notes = vec![];
        let left_out = self.plans.iter().flat_map(|plan| plan.left_out()).unique().collect_vec();
        if !left_out.is_empty() && self.settings.plans.is_empty() {
            notes.push("While one treatment is set, the others follow their natural course.".into());
        } else if !left_out.is_empty() {
            notes.push(format!(
                "Where a plan leaves a treatment out ({}), it follows its natural course.",
                left_out.join(", ")
            ));
        }
        let starts_first = window.origins.iter().any(|&origin| window.slots[origin as usize].index == 0);
        let reads_back = |name: &str| {
            let mut rules = self.settings.plans.iter().chain(&self.settings.eligible).chain(&self.settings.by);
            self.settings.plans.is_empty()
                || rules.any(|text| text.contains(name) && (text.contains("prev") || text.contains("start ")))
        };
        let unknown =
            names.iter().filter(|name| reads_back(name) && earlier_column(self.panel, name).is_none()).join(", ");
        if starts_first && window.longest > 1 && !unknown.is_empty() {
            notes.push(format!("Taken as not given before a unit's first row: {unknown}."));
        }
        let late = window
            .origins
            .iter()
            .filter(|&&origin| window.slots[origin as usize].index as usize + window.horizon > window.longest);
        let (late, is_cut) =
            (late.count(), window.slots.iter().any(|slot| window.is_final(slot) && slot.fate == Fate::Censored));
        if late > 0 && is_cut {
            notes.push(format!("{late} origins lie too late for the panel to follow them to the horizon. Earlier origins in a like state stand in for them."));
        }
        if self.has_events && self.settings.after_event == Some(AfterEvent::Present) && !self.outcomes.is_empty() {
            notes.push("Plans can change who is still present, so a contrast among those present compares different patients. Read it beside the risks.".into());
        }
        if let Some(level) = self.settings.truncate.filter(|&level| level < 1.0) {
            notes.push(format!("Weights are capped at their {level} quantile, which brings back some confounding."));
        }
        notes.push("Every adjusted estimate assumes that nothing unmeasured drives both treatment and outcome. Substitutes may lessen such bias, but do not remove it.".into());
        notes
    }
}
