//! The screen's page, its section in a fit's report, and its text for the terminal.

mod dot;
mod drawing;

use std::fmt;

use itertools::Itertools;

use super::toolkit::format::{ABSENT, count, fixed, percent, plural};
use super::toolkit::{Figure, Page, Section, TextTable};
use crate::factor::checks::Status;
use crate::message::setting;
use crate::panel::{Panel, describe_seconds};
use crate::progress::Progress;
use crate::screen::{Accuracy, CovariateRole, Edge, HiddenCauseSign, Method, Score, Screen, SkipReason};
use drawing::{MOST_DRAWN, STABLE, arrows};

const NO_EDGES: &str = "No edges between different series were found.";
const CAUTION: &str = "An edge says that its cause helps to predict its effect, given the effect's other causes. That \
    is causation only if nothing unmeasured drives both, and a missing edge does not show that there is no effect.";

/// Fills in why each series was skipped, and each delay in the panel's time unit.
pub fn word_screen(mut screen: Screen, panel: &Panel) -> Screen {
    for node in &mut screen.nodes {
        node.skipped = node.skip_reason.map(|reason| match reason {
            SkipReason::TooFewMeasurements => "too few measurements".into(),
            SkipReason::Constant => "constant".into(),
        });
    }
    let size = panel.step.map_or(1.0, |step| step.size());
    for edge in &mut screen.edges {
        edge.delay_time = match (panel.metadata().step_seconds, &panel.roles().time) {
            _ if edge.delay == 0 => "same step".into(),
            (Some(seconds), _) => describe_seconds(seconds * edge.delay as f64),
            (None, Some(column)) if size != 1.0 => format!("{} ({column})", (size * edge.delay as f64) as f32),
            _ => plural(edge.delay, "step"),
        };
    }
    screen
}

impl CovariateRole {
    /// The role in words.
    pub fn describe(self) -> &'static str {
        match self {
            Self::ConfounderOfSeveral => "confounder of several treatments",
            Self::ConfounderOfOne => "confounder of one treatment",
            Self::OutcomePredictor => "outcome predictor",
            Self::TreatmentPredictor => "treatment predictor",
            Self::AffectedByTreatment => "only affected by treatment",
            Self::Unrelated => "unrelated",
            Self::NotScreened => "not screened",
        }
    }
}

impl Screen {
    /// The screen's report, as one offline HTML file. `progress` spells the settings that it names.
    pub fn page(&self, progress: &dyn Progress) -> String {
        let mut page = Page::new("Temporal structure", describe_sample(self));
        let opening = page.section("").paragraph(CAUTION);
        if let Some(accuracy) = &self.truth {
            opening.callout(Status::Note, "Against the known graph", &[describe_accuracy(accuracy)]);
        }
        add_findings(page.section("Graph"), self);
        if !self.edges.is_empty() {
            page.section("Edges").paragraph(describe_scores(self, progress)).table(edge_table(self.edges.iter()));
        }
        page.to_string()
    }
}

/// Adds the section of a fit's report. `pruned` are the covariates that the fit dropped.
pub(super) fn add_section(page: &mut Page, screen: &Screen, pruned: &[String], progress: &dyn Progress) {
    let section = page.section("Temporal structure");
    section.paragraph(format!("{} {CAUTION} Every edge is in `screen.json`.", describe_sample(screen)));
    add_findings(section, screen);
    if pruned.is_empty() {
        section.paragraph("No covariate was dropped.");
    } else {
        let headline = format!("Dropped by `{}`", progress.spell(&setting("prune")));
        section.callout(Status::Warn, &headline, &[pruned.join(", ")]);
    }
}

fn add_findings(section: &mut Section, screen: &Screen) {
    draw(section, screen);
    if !screen.hidden_causes.is_empty() {
        section.heading("Suspected hidden causes").list(&describe_hidden_causes(screen));
    }
    if !screen.covariates.is_empty() {
        covariates(section.heading("Covariates"), screen);
    }
}

/// The edges, and each covariate's role.
impl fmt::Display for Screen {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let edges = edge_table(self.edges.iter().filter(|edge| edge.cause != edge.effect));
        let persistent = self.nodes.iter().map(|node| &node.name).filter(|name| self.has_self_link(name));
        Section::default()
            .paragraph(describe_sample(self))
            .paragraph(if edges.rows.is_empty() { NO_EDGES.into() } else { edges.to_string() })
            .paragraph(listed("Depend on their own past", persistent.collect()))
            .paragraph(describe_hidden_causes(self).join("\n"))
            .table(related_covariates(self))
            .paragraph(unrelated_covariates(self))
            .paragraph(self.truth.iter().map(describe_accuracy).join(""))
            .fmt(f)
    }
}

/// A sentence that lists some series, or nothing if there are none.
fn listed(lead: &str, names: Vec<&String>) -> String {
    if names.is_empty() { String::new() } else { format!("{lead}: {}.", names.iter().join(", ")) }
}

/// What was screened, in a sentence.
fn describe_sample(screen: &Screen) -> String {
    let series = screen.nodes.len() - screen.skipped().count();
    let mut text = format!("Screened {series} series over {} rows", count(screen.rows));
    text.extend((screen.units > 1).then(|| format!(" of {} units", count(screen.units))));
    text.extend((screen.rows < screen.rows_offered).then(|| format!(", sampled from {}", count(screen.rows_offered))));
    text += &format!(", for delays of up to {} steps.", screen.max_delay);
    let skipped = screen.skipped().map(|(name, reason)| format!("{name} ({reason})")).join(", ");
    if skipped.is_empty() { text } else { format!("{text} Not screened: {skipped}.") }
}

/// The suspected hidden causes, in a sentence for each kind.
fn describe_hidden_causes(screen: &Screen) -> Vec<String> {
    let of = |sign| screen.hidden_causes.iter().filter(move |cause| cause.sign == sign).map(|cause| &cause.series);
    let factors = of(HiddenCauseSign::SharedFactor).map(|series| {
        let (count, names) = (series.len(), series.join(", "));
        format!("{count} series share a hidden factor, and only strong delayed edges are listed among them: {names}.")
    });
    let pairs = of(HiddenCauseSign::MutualPair).map(|series| series.join(" and ")).join("; ");
    let pairs = (!pairs.is_empty()).then(|| {
        format!("These pairs move together within a step, through a hidden cause or because one acts on the other at once: {pairs}.")
    });
    factors.chain(pairs).collect()
}

fn related_covariates(screen: &Screen) -> TextTable {
    let related = screen.covariates.iter().filter(|covariate| covariate.role < CovariateRole::Unrelated);
    let rows = related.sorted_by_key(|covariate| covariate.role).map(|covariate| {
        let lists = [&covariate.treatments, &covariate.outcomes, &covariate.affected_by].map(|names| names.join(", "));
        [covariate.name.clone(), covariate.role.describe().into()].into_iter().chain(lists)
    });
    TextTable::new(["covariate", "role", "drives", "leads to", "affected by"], rows)
}

/// The names of the covariates with no link, if there are any.
fn unrelated_covariates(screen: &Screen) -> String {
    let unrelated = screen.covariates.iter().filter(|covariate| covariate.role == CovariateRole::Unrelated);
    listed("Unrelated, as far as these rows show", unrelated.map(|covariate| &covariate.name).collect())
}

fn edge_table<'a>(edges: impl Iterator<Item = &'a Edge>) -> TextTable {
    let rows =
        edges.map(|Edge { cause, effect, delay_time, delays, score, validation, stability, directed, .. }| {
            let mut delay = format!("{delay_time}{}", if *directed { "" } else { ", either way" });
            delay.extend((delays.len() > 1).then(|| format!(" (steps {})", delays.iter().join(", "))));
            let stability = stability.map_or(ABSENT.into(), percent);
            [cause.clone(), effect.clone(), delay, fixed(*score, 3), fixed(*validation, 3), stability]
        });
    TextTable::new(["cause", "effect", "delay", "score", "validation", "stability"], rows)
}

/// The agreement with a known graph, in sentences.
fn describe_accuracy(Accuracy { all, without_self_links, delay_accuracy }: &Accuracy) -> String {
    let Score { f1, true_positives, false_positives, false_negatives, .. } = all;
    let counts = format!("{true_positives} true edges found, {false_positives} false, {false_negatives} missed");
    let text = format!("F1 is {f1:.3} ({counts}), and {:.3} without self-links.", without_self_links.f1);
    let Some(share) = delay_accuracy.map(percent) else { return text };
    format!("{text} {share} of the true edges found have the right delay.")
}

fn draw(section: &mut Section, screen: &Screen) {
    let is_in_question =
        |name: &String| screen.nodes.iter().any(|node| node.name == *name && node.role.is_in_question());
    let (near, far): (Vec<_>, Vec<_>) =
        arrows(screen).partition(|edge| is_in_question(&edge.cause) || is_in_question(&edge.effect));
    let parts = match near.len() + far.len() {
        0 => {
            section.paragraph(NO_EDGES);
            return;
        }
        1..=MOST_DRAWN => vec![("Edges between series", [near, far].concat())],
        _ => vec![("Edges of treatments and outcomes", near), ("Edges between other series", far)],
    };
    let mut key = Some(key(screen));
    for (title, edges) in parts.into_iter().filter(|(_, edges)| !edges.is_empty()) {
        let cut =
            (edges.len() > MOST_DRAWN).then(|| format!("These are the {MOST_DRAWN} strongest of {}.", edges.len()));
        let reading = key.take().into_iter().chain(cut).join(" ");
        let strongest = edges.into_iter().sorted_by(|a, b| b.score.total_cmp(&a.score)).take(MOST_DRAWN).collect_vec();
        section.figure(Figure::new(title, &reading, [drawing::lay_out(screen, &strongest)]));
    }
}

/// How to read the drawings.
fn key(screen: &Screen) -> String {
    let mut key = String::from(
        "Arrows run from cause to effect and give the delay, 0 being within a step. A dashed line has no known \
         direction, and ↻ marks a series that depends on its own past.",
    );
    if screen.edges.iter().any(drawing::is_pale) {
        key += &format!(" Pale edges were found in under {:.0}% of resamples.", 100.0 * STABLE);
    }
    if !screen.covariates.is_empty() {
        key += " Treatments are blue and outcomes orange.";
    }
    key
}

fn covariates(section: &mut Section, screen: &Screen) {
    section.table(related_covariates(screen)).paragraph(unrelated_covariates(screen));
    let has = |role| screen.covariates.iter().any(|covariate| covariate.role == role);
    if has(CovariateRole::TreatmentPredictor) {
        section.paragraph(
            "A treatment predictor may still be a confounder, whose link to an outcome is too weak to show here. Do not \
             drop it for its role.",
        );
    }
    if has(CovariateRole::ConfounderOfOne) {
        section.paragraph(
            "A substitute is inferred from what several treatments share. It could not stand in for a confounder of \
             one treatment, so ask whether others of that kind went unmeasured.",
        );
    }
    let confounders = screen.covariates.iter().filter(|covariate| covariate.role <= CovariateRole::ConfounderOfOne);
    let feedback = confounders.filter(|covariate| !covariate.affected_by.is_empty()).map(|it| &it.name).join(", ");
    if !feedback.is_empty() {
        section.paragraph(format!(
            "Treatment affects these confounders in turn: {feedback}. A plain regression on them would block part of \
             a plan's effect; weighting and g-computation do not."
        ));
    }
}

fn describe_scores(screen: &Screen, progress: &dyn Progress) -> String {
    match screen.settings.method {
        Method::Regression => String::from(
            "The score is the share of the effect's remaining loss that the cause removes, and the validation is that \
             share on held-out folds. Stability is the share of bootstrap resamples in which the edge is found again.",
        ),
        Method::Attention => format!(
            "The score is the attention, which starts at 1. The validation is the share of what training gained that \
             shuffling the cause undoes. Stability, which needs `{}`, is the share of bootstrap resamples in which the \
             edge is found again.",
            progress.spell(&setting("resamples"))
        ),
    }
}
