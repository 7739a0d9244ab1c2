//! What the page and the terminal both say, in one wording.

use std::fmt;

use itertools::Itertools;

use crate::decisions::Adjustment;
use crate::effect::sensitivity::{Factors, Leftover, NegativeOutcome};
use crate::effect::{Effects, Estimand};
use crate::report::toolkit::format::{p_value, percent};
use crate::report::toolkit::{Section, TextTable, Tone};

/// A piece of text that either can show.
pub(super) enum Passage {
    Heading(String),
    Paragraph(String),
    List(Vec<String>),
    Callout(Tone, String, Vec<String>),
    Table(TextTable),
}

impl Passage {
    fn paragraph(text: impl Into<String>) -> Self {
        Self::Paragraph(text.into())
    }

    fn is_empty(&self) -> bool {
        match self {
            Self::Heading(text) | Self::Paragraph(text) | Self::Callout(_, text, _) => text.is_empty(),
            Self::List(items) => items.is_empty(),
            Self::Table(table) => table.rows.is_empty(),
        }
    }
}

/// Adds passages to a section of the page.
pub(super) fn add(section: &mut Section, passages: impl IntoIterator<Item = Passage>) {
    for passage in passages.into_iter().filter(|passage| !passage.is_empty()) {
        match passage {
            Passage::Heading(text) => section.heading(text),
            Passage::Paragraph(text) => section.paragraph(text),
            Passage::List(items) => section.list(items),
            Passage::Callout(tone, headline, paragraphs) => section.callout(tone, headline, paragraphs),
            Passage::Table(table) => section.table(table),
        };
    }
}

/// The question, the estimates and their support. The warnings are not in it.
impl fmt::Display for Effects {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let passages = for_terminal(self).into_iter().filter(|passage| !passage.is_empty());
        write!(f, "{}", passages.map(plain).format("\n\n"))
    }
}

fn for_terminal(effects: &Effects) -> Vec<Passage> {
    let mut passages = question(effects);
    passages.extend(withheld(effects));
    passages.push(primary(effects));
    for estimand in &effects.estimands {
        passages.extend(estimates(effects, estimand));
        passages.extend([effects.estimator_table(estimand), effects.subgroup_table(estimand)].map(Passage::Table));
    }
    if let Some(sensitivity) = effects.sensitivity.as_ref().filter(|own| **own != Default::default()) {
        passages.push(Passage::Heading("Hidden confounding".into()));
        passages.extend(robustness(effects));
        if let Some(leftover) = &sensitivity.leftover {
            passages.push(leftover_finding(leftover));
            passages.extend(next_step_effects(effects, leftover));
        }
        passages.extend(sensitivity.negative_outcomes.iter().flat_map(negative_outcome));
    }
    passages.push(Passage::Heading("Support".into()));
    passages.extend(support(effects));
    passages.push(natural_course(effects));
    passages
}

fn plain(passage: Passage) -> String {
    let bullets = |items: Vec<String>| items.iter().map(|item| format!("- {item}")).collect_vec();
    match passage {
        Passage::Heading(text) => format!("== {text}"),
        Passage::Paragraph(text) => text,
        Passage::List(items) => bullets(items).join("\n"),
        Passage::Callout(_, headline, items) => [vec![format!("{headline}.")], bullets(items)].concat().join("\n"),
        Passage::Table(text) => text.to_string(),
    }
}

/// The question, who is in it, and the conventions that decide what the estimates mean.
pub(super) fn question(effects: &Effects) -> Vec<Passage> {
    let mut passages = vec![Passage::paragraph(&effects.question)];
    if !effects.settings.plans.is_empty() {
        let plans = effects.plans.iter().map(|plan| format!("`{}`: {}", plan.name, plan.description));
        passages.push(Passage::List(plans.collect()));
    }
    if effects.flow.len() > 1 {
        passages.push(Passage::Table(effects.flow_table()));
    }
    passages.push(Passage::List(effects.notes.clone()));
    passages
}

pub(super) fn withheld(effects: &Effects) -> Option<Passage> {
    let (reasons, measure) = (effects.withheld_in_words(), effects.headlines().1);
    if !effects.findings.estimates.iter().any(|own| own.primary && own.measure == measure) {
        return Some(Passage::Callout(Tone::Fail, "The data cannot answer this question".into(), reasons));
    }
    (!reasons.is_empty())
        .then(|| Passage::Callout(Tone::Warn, "The data cannot support every estimate".into(), reasons))
}

/// What the primary estimates are.
pub(super) fn primary(effects: &Effects) -> Passage {
    let mut estimates = effects.findings.estimates.iter();
    Passage::paragraph(if estimates.any(|own| own.primary && own.adjustment == Adjustment::NegativeControl) {
        "Primary estimates are doubly robust (TMLE), but for the next-step differences that a negative control \
         corrects. All have 95% confidence intervals."
    } else {
        "Primary estimates are doubly robust (TMLE), with 95% confidence intervals."
    })
}

pub(super) fn estimates(effects: &Effects, estimand: &Estimand) -> [Passage; 2] {
    [Passage::Heading(effects.heading(estimand)), Passage::Table(effects.primary_table(estimand))]
}

pub(super) fn robustness(effects: &Effects) -> Vec<Passage> {
    let contrasts = effects.shown_robustness(false);
    if contrasts.is_empty() {
        return vec![];
    }
    let mut legend = String::from(
        "This is how strong a hidden cause of treatment and outcome must be to cancel each estimate and, in brackets, \
         for its interval to include no effect.",
    );
    if contrasts.iter().any(|own| own.variance_share.is_some()) {
        legend += " The share of variance is what it must explain of both, beyond the history.";
    }
    if contrasts.iter().any(|own| own.e_value.is_some()) {
        legend += " The E-value is the risk ratio that it needs with both.";
    }
    if contrasts.iter().any(|own| own.gamma.is_some()) {
        legend += " Γ is the factor by which it must change each step's odds of following the plans.";
    }
    legend += " The strongest measured confounder is there for scale; its odds are per standard deviation or category.";
    vec![
        Passage::Paragraph(legend),
        Passage::Table(effects.robustness_table(&contrasts)),
        Passage::List(effects.robustness_sentences(&contrasts)),
        Passage::Table(effects.gamma_table(&contrasts)),
    ]
}

pub(super) fn leftover_finding(leftover: &Leftover) -> Passage {
    let (tone, headline) = match leftover.factors {
        Factors::NoDependence => (Tone::Pass, "No dependence is left between the treatments"),
        Factors::TooFewTreatments => (Tone::Warn, "Too few treatments to measure a hidden factor"),
        Factors::One | Factors::OneUntested => (Tone::Warn, "A hidden factor is left"),
        Factors::Several => (Tone::Fail, "More than one hidden factor is left"),
    };
    let fit = leftover.fit_p_value.zip(leftover.misfit).map_or(String::new(), |(p, misfit)| {
        format!(" One factor leaves {} of it unexplained: p {}.", percent(misfit), p_value(p))
    });
    let tests = format!("Test of no dependence: p {}.{fit}", p_value(leftover.dependence_p_value));
    Passage::Callout(tone, headline.into(), vec![leftover.summary.clone(), tests])
}

/// Each outcome's next-step effects, with their bounds and corrections.
pub(super) fn next_step_effects(effects: &Effects, leftover: &Leftover) -> Vec<Passage> {
    let outcomes = effects.shown_next_step_effects(leftover);
    if outcomes.is_empty() {
        return vec![];
    }
    let mut passages = vec![Passage::paragraph(
        "These next-step effects come from regressing residuals on residuals, so they differ a little from TMLE's. The \
         factor's strength is the share of the outcome's remaining variance that it explains. Bounds hold up to that \
         strength in either direction, and include sampling error.",
    )];
    let mut explained = vec![];
    for outcome in outcomes {
        passages.push(Passage::Heading(format!("Next-step effects on {}", outcome.outcome)));
        passages.push(Passage::Table(effects.leftover_table(outcome)));
        passages.push(Passage::Paragraph(effects.controls_in_words(outcome)));
        if let Some(status) = outcome.correction.as_ref().map(|own| own.status).filter(|own| !explained.contains(own)) {
            passages.push(Passage::paragraph(status.explanation()));
            explained.push(status);
        }
    }
    passages
}

pub(super) fn negative_outcome(test: &NegativeOutcome) -> [Passage; 2] {
    let (name, p) = (&test.apparent.outcome, p_value(test.p_value));
    let finding = if test.flagged {
        format!("Treatments seem to affect the negative outcome {name} (p {p}), which shows bias.")
    } else {
        format!("No treatment seems to affect the negative outcome {name} (p {p}). That does not rule out bias.")
    };
    [Passage::Paragraph(finding), Passage::Table(test.table())]
}

pub(super) fn support(effects: &Effects) -> [Passage; 2] {
    let legend = "Followers got the planned treatment in every step so far and are still under observation. Effective \
                  patients is the size of an unweighted study with the same precision; it counts followers who left by \
                  an event. A weight is the number of origins that one follower stands for.";
    [Passage::paragraph(legend), Passage::Table(effects.support_table())]
}

/// Whether the outcome models reproduce the natural course.
pub(super) fn natural_course(effects: &Effects) -> Passage {
    let missed = effects.natural_course.iter().filter(|own| !own.agrees).map(|own| &own.outcome).unique().join(", ");
    if missed.is_empty() {
        let headline = "Under the natural course, the outcome models reproduce what was observed";
        return Passage::Callout(Tone::Pass, headline.into(), vec![]);
    }
    let headline = format!("Under the natural course, the outcome models miss what was observed for {missed}");
    Passage::Callout(Tone::Warn, headline, vec!["Distrust g-computation there; TMLE then rests on its weights.".into()])
}
