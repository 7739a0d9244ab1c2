//! The page of `effect`, and its text for the terminal. Both are made of the same sections.

mod figures;
mod leftover;
mod robustness;
mod tables;
mod wording;

use std::fmt;

use itertools::Itertools;
pub use wording::word_effects;

use super::toolkit::format::count;
use super::toolkit::{Page, Section, TextTable};
use crate::decisions::Adjustment;
use crate::effect::{EffectSettings, Effects, Estimand, Measure};
use crate::factor::checks::Status;

impl Effects {
    /// The report on the effects, as one offline HTML file.
    pub fn page(&self) -> String {
        let mut subtitle = format!("{} patients", count(self.findings.patients));
        if self.findings.origins > self.findings.patients {
            subtitle += &format!(", {} origins", count(self.findings.origins));
        }
        let mut page = Page::new("Population effects", subtitle);
        self.add_sections(&mut page);
        page.to_string()
    }

    pub(super) fn add_sections(&self, page: &mut Page) {
        question(self, &self.warnings, page.section("The question"));
        let section = page.section("Estimates").paragraph(primary(self));
        self.estimands.iter().for_each(|estimand| estimates(self, estimand, section));
        page.section("Estimators side by side").figure(figures::estimators(self)).figure(figures::truncation(self));
        if !self.subgroups.is_empty() {
            page.section("Subgroups").figure(figures::subgroups(self));
        }
        if let Some(sensitivity) = &self.sensitivity {
            if !sensitivity.robustness.is_empty() {
                let section = page.section("How strong a hidden cause must be");
                robustness::add(self, section);
                robustness::add_subgroups(self, section);
            }
            if let Some(leftover) = &sensitivity.leftover {
                let section = page.section("What the treatments still share");
                leftover::add_finding(leftover, section);
                leftover::add_effects(self, leftover, section.table(leftover::pair_table(leftover)));
            }
            if !sensitivity.negative_outcomes.is_empty() {
                leftover::add_negative_outcomes(&sensitivity.negative_outcomes, page.section("Negative outcomes"));
            }
        }
        support(self, page.section("Support"));
        natural_course(self, page.section("The natural course"));
        methods(self, page.section("Methods"));
    }
}

/// The question, the estimates and their support. The warnings are not in it.
impl fmt::Display for Effects {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let text = &mut Section::default();
        question(self, &[], text);
        text.paragraph(primary(self));
        for estimand in &self.estimands {
            estimates(self, estimand, text);
            text.table(tables::estimators(self, estimand)).table(tables::subgroups(self, estimand));
        }
        if let Some(sensitivity) = self.sensitivity.as_ref().filter(|found| **found != Default::default()) {
            robustness::add(self, text.heading("Hidden confounding"));
            if let Some(leftover) = &sensitivity.leftover {
                leftover::add_finding(leftover, text);
                leftover::add_effects(self, leftover, text);
            }
            leftover::add_negative_outcomes(&sensitivity.negative_outcomes, text);
        }
        support(self, text.heading("Support"));
        natural_course(self, text);
        text.fmt(f)
    }
}

/// The question, who is in it, the conventions that decide what the estimates mean, and what is withheld.
fn question(effects: &Effects, warnings: &[String], section: &mut Section) {
    section.paragraph(&effects.question);
    if !effects.settings.plans.is_empty() {
        section.list(&effects.plans.iter().map(|plan| format!("`{}`: {}", plan.name, plan.description)).collect_vec());
    }
    if effects.flow.len() > 1 {
        let rows = effects.flow.iter().map(|step| [step.criterion.clone(), count(step.units)]);
        section.table(TextTable::new(["units", "number"], rows));
    }
    section.list(&effects.notes);
    if !warnings.is_empty() {
        section.callout(Status::Warn, "Before you read on", warnings);
    }
    let (reasons, measure) = (wording::withheld(effects), effects.headlines().1);
    if !effects.findings.estimates.iter().any(|estimate| estimate.primary && estimate.measure == measure) {
        section.callout(Status::Fail, "The data cannot answer this question", &reasons);
    } else if !reasons.is_empty() {
        section.callout(Status::Warn, "The data cannot support every estimate", &reasons);
    }
}

/// What the primary estimates are.
fn primary(effects: &Effects) -> &'static str {
    let mut estimates = effects.findings.estimates.iter();
    if estimates.any(|estimate| estimate.primary && estimate.adjustment == Adjustment::NegativeControl) {
        return "Primary estimates are doubly robust (TMLE), but for the next-step differences that a negative control \
                corrects. All have 95% confidence intervals.";
    }
    "Primary estimates are doubly robust (TMLE), with 95% confidence intervals."
}

fn estimates(effects: &Effects, estimand: &Estimand, section: &mut Section) {
    section.heading(format!("{}: {}", tables::label(estimand, Measure::Mean), estimand.description));
    section.table(tables::primary(effects, estimand)).figure(figures::over_time(effects, estimand));
}

fn support(effects: &Effects, section: &mut Section) {
    let legend = "Followers got the planned treatment in every step so far and are still under observation. Effective \
                  patients is the size of an unweighted study with the same precision; it counts followers who left by \
                  an event. A weight is the number of origins that one follower stands for.";
    section.paragraph(legend).table(tables::support(effects));
    if effects.horizon > 1 {
        section.figure(figures::support(effects));
    }
}

/// Whether the outcome models reproduce the natural course.
fn natural_course(effects: &Effects, section: &mut Section) {
    let missed = effects.natural_course.iter().filter(|at| !at.agrees).map(|at| &at.outcome).unique().join(", ");
    if missed.is_empty() {
        section.callout(Status::Pass, "Under the natural course, the outcome models reproduce what was observed", &[]);
    } else {
        let headline = format!("Under the natural course, the outcome models miss what was observed for {missed}");
        let advice = "Distrust g-computation there; TMLE then rests on its weights.";
        section.callout(Status::Warn, &headline, &[advice.into()]);
    }
    section.figure(figures::natural_course(effects));
}

fn methods(effects: &Effects, section: &mut Section) {
    let (adjustment, EffectSettings { folds, seed, .. }) = (effects.adjustment.name(), &effects.settings);
    section.paragraph(format!(
        "The primary estimates come from longitudinal targeted maximum likelihood estimation with the `{adjustment}` \
         adjustment, weighted for treatment, drop-out and measurement. Learned models were cross-fitted in {folds} folds \
         of patients (seed {seed}). Intervals come from influence values, clustered by patient."
    ));
    let models = effects.models.iter();
    let rows = models.map(|of| [of.target.clone(), of.adjustment.name().into(), count(of.rows), of.learner.clone()]);
    section.table(TextTable::new(["model of", "adjustment", "rows", "learner"], rows));
}
