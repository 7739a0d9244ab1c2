//! Fills in the sentences of `effect`'s results: the question, the targets, and why an estimate is withheld.

use std::iter::zip;

use itertools::Itertools;

use super::leftover;
use crate::decisions::Adjustment;
use crate::effect::{AfterEvent, EffectEstimator, EffectOrigin, Effects, Estimand, Estimate, Objection, OutcomeKind};
use crate::expression::parse::whole_rule;
use crate::panel::Roles;
use crate::progress::Progress;
use crate::report::caveats::{Sentences, word_caveats};
use crate::report::toolkit::format::and_list;

const DAY: f64 = 86_400.0;

pub fn word_effects(effects: &mut Effects, roles: &Roles, progress: &dyn Progress) {
    effects.question = question(effects);
    Sentences { warnings: effects.warnings, notes: effects.notes } = word_caveats(&mut effects.caveats, progress);
    let after_event = effects.settings.after_event.filter(|_| roles.event.is_some());
    for estimand in &mut effects.estimands {
        estimand.description = match estimand.kind {
            OutcomeKind::Event => risk(&estimand.outcome, roles),
            _ => measurement(estimand, after_event, roles),
        };
    }
    for withheld in effects.all_findings_mut().flat_map(|findings| &mut findings.withheld) {
        withheld.reason = reason(&withheld.objection);
    }
    if let Some(leftover) = effects.sensitivity.as_mut().and_then(|sensitivity| sensitivity.leftover.as_mut()) {
        leftover.summary = progress.word(leftover::summary(leftover));
    }
}

fn question(effects: &Effects) -> String {
    let rule = effects.settings.eligible.as_deref().and_then(|text| whole_rule(text).ok());
    let with = rule.map_or(String::new(), |rule| format!(" with {rule}"));
    let (origins, patients) = (effects.findings.origins, effects.findings.patients);
    let of_patients = if origins == patients { String::new() } else { format!(" of {patients} patients") };
    let among = format!("Among {origins} units{of_patients}");
    let who = match effects.settings.start() {
        Some(EffectOrigin::All) => format!("Over {origins} rows{of_patients}{with}"),
        Some(EffectOrigin::Row(row)) => format!("{among}{with} at row {row}, from there on"),
        Some(EffectOrigin::First) => format!("{among}{with} at their first row, from there on"),
        None => format!("{among}, each from its first row{with}"),
    };
    let outcomes = and_list(effects.estimands.iter().map(|estimand| &estimand.outcome));
    let plans = effects.plans.iter().map(|plan| format!("`{}`", plan.name)).collect_vec();
    let what = match &plans[..] {
        _ if effects.settings.plans.is_empty() => {
            "what does giving each treatment, against withholding it, do to".into()
        }
        [reference, others @ ..] if !others.is_empty() => {
            format!("what does {}, against {reference}, do to", others.join(" or "))
        }
        _ => format!("what, under {}, becomes of", plans.join("")),
    };
    let horizon = effects.step_in_words(effects.horizon);
    format!("{who}: {what} {outcomes} up to {horizon}, had everyone followed the plan and stayed under observation?")
}

fn measurement(estimand: &Estimand, after_event: Option<AfterEvent>, roles: &Roles) -> String {
    let (name, events) = (&estimand.outcome, roles.events().join(" or "));
    let what = format!("the {} {name}", if estimand.kind == OutcomeKind::Binary { "share with" } else { "mean of" });
    match after_event {
        None => format!("{what} after each step"),
        Some(AfterEvent::Present) => format!("{what} among those without {events} so far under the plan"),
        Some(AfterEvent::Last) => format!("{what}, where the last value counts after {events}"),
        Some(AfterEvent::Hypothetical) => format!("{what} as if nobody had left by {events}"),
        Some(AfterEvent::Value(value)) => format!("{what}, where {value} counts after {events}"),
        Some(AfterEvent::Values(values)) => {
            let mut parts = zip(values, roles.events()).map(|(value, event)| format!("{value} counts after {event}"));
            format!("{what}, where {}", parts.join(" and "))
        }
    }
}

fn risk(name: &str, roles: &Roles) -> String {
    match roles.events().collect_vec()[..] {
        [event, other] | [other, event] if event == name => {
            format!("the risk of {event} before {other}, by each step; {event} after {other} does not count")
        }
        [event, competing] => {
            format!("the risk of {event} by each step, before or after {competing}; plans end at {competing}")
        }
        _ => format!("the risk of {name} by each step"),
    }
}

fn reason(objection: &Objection) -> String {
    let percent = |share: &f64| format!("{:.0}% of the population", 100.0 * share);
    match objection {
        Objection::NoFollowers => "nobody followed the plan that far and had this outcome recorded".into(),
        Objection::FewPatients { patients, needed } => {
            format!("its followers count as {} patients after weighting, and {needed} are needed", patients.floor())
        }
        Objection::Unsupported { share } => {
            format!("{} had next to no chance of following it under observation", percent(share))
        }
        Objection::Unrepresented { share } => format!("its weighted followers stand for only {}", percent(share)),
        Objection::Unmeasured { share } => format!("{} had next to no chance of a measurement", percent(share)),
        Objection::FewEvents { with, without, needed } => format!(
            "{with} of the patients who followed it had the outcome and {without} did not; {needed} of each are needed"
        ),
        Objection::NoVariation => "the outcome is the same for all its followers".into(),
    }
}

/// For each plan with withheld estimates: which, and why at the last such step.
pub(super) fn withheld(effects: &Effects) -> Vec<String> {
    let mut lines = vec![];
    for plan in &effects.plans {
        let reasons = effects.estimands.iter().filter_map(|estimand| {
            let withheld = effects.findings.withheld_of(&estimand.outcome, &plan.name).collect_vec();
            let runs = withheld.chunk_by(|a, b| a.step + 1 == b.step).map(|run| match run {
                [first, .., last] => format!("{} to {}", first.step, last.step),
                _ => run[0].step.to_string(),
            });
            let (runs, at, reason) = (runs.format(", "), withheld.last()?.step, &withheld.last()?.reason);
            let when = if withheld.len() == 1 { format!("step {at}:") } else { format!("steps {runs}. At step {at},") };
            Some((format!("{when} {reason}"), &estimand.outcome))
        });
        for (reason, outcomes) in &reasons.chunk_by(|(reason, _)| reason.clone()) {
            let outcomes = outcomes.map(|(_, outcome)| outcome).join(", ");
            lines.push(format!("No primary estimate of {outcomes} under `{}` at {reason}.", plan.name));
        }
    }
    lines
}

impl Effects {
    /// "step 28 (7 days)".
    pub(super) fn step_in_words(&self, step: usize) -> String {
        self.duration(step).map_or(format!("step {step}"), |duration| format!("step {step} ({duration})"))
    }

    /// "90 minutes", "42 hours" or "3.5 days", if the length of a step is known.
    pub(super) fn duration(&self, steps: usize) -> Option<String> {
        let seconds = self.step_seconds? * steps as f64;
        let fits = |&(length, _): &(f64, &str)| seconds % length == 0.0;
        let (length, unit) = match [(DAY, "day"), (3600.0, "hour"), (60.0, "minute")].into_iter().find(fits) {
            _ if seconds > 2.0 * DAY && seconds % (DAY / 4.0) == 0.0 => (DAY, "day"),
            whole => whole.unwrap_or((1.0, "second")),
        };
        Some(format!("{} {unit}{}", seconds / length, if seconds == length { "" } else { "s" }))
    }
}

impl Estimate {
    /// The estimator and its adjustment, for people.
    pub fn method(&self) -> String {
        let estimator = match self.estimator {
            EffectEstimator::Crude => "crude",
            EffectEstimator::Weighted => "weighted",
            EffectEstimator::GComputation => "g-computation",
            EffectEstimator::Tmle => "TMLE",
            EffectEstimator::Residual => "residual regression",
        };
        match self.adjustment {
            Adjustment::None | Adjustment::Observed => estimator.into(),
            Adjustment::Substitute => format!("{estimator} with substitutes"),
            Adjustment::NegativeControl => "corrected by a negative control".into(),
        }
    }
}
