//! The screen's page, its section in a fit's report, and its graph as DOT.

mod dot;
mod drawing;

use itertools::Itertools;

pub use dot::dot;

use super::toolkit::format::{ABSENT, count, fixed, percent};
use super::toolkit::{Chart, Figure, Page, Section, Table, Tone};
use crate::screen::{Accuracy, CovariateRole, Edge, HiddenCauseSign, Method, Screen};
use drawing::{MOST_DRAWN, STABLE, arrows};

/// The columns of [`related_covariates`].
pub const COVARIATE_HEADER: [&str; 5] = ["covariate", "role", "drives", "leads to", "affected by"];

/// The columns of [`edge_row`].
pub const EDGE_HEADER: [&str; 6] = ["cause", "effect", "delay", "score", "validation", "stability"];

const CAUTION: &str = "An edge says that its cause helps to predict its effect, given the effect's other causes. That \
    is causation only if nothing unmeasured drives both, and a missing edge does not show that there is no effect.";

/// The page of `deconf screen`.
pub fn page(screen: &Screen) -> Page {
    let mut page = Page::new("Temporal structure", describe_sample(screen));
    let opening = page.section("").paragraph(CAUTION);
    if let Some(accuracy) = &screen.truth {
        opening.callout(Tone::Note, "Against the known graph", [describe_accuracy(accuracy)]);
    }
    draw(page.section("Graph"), screen);
    if !screen.covariates.is_empty() {
        covariates(page.section("Covariates"), screen);
    }
    if !screen.hidden_causes.is_empty() {
        page.section("Suspected hidden causes").list(describe_hidden_causes(screen));
    }
    if !screen.edges.is_empty() {
        edges(page.section("Edges"), screen);
    }
    page
}

/// The section of a fit's report. `pruned` are the covariates that the fit dropped.
pub fn section(screen: &Screen, pruned: &[String]) -> Section {
    let mut section = Section::new("Temporal structure");
    section.paragraph(format!("{} {CAUTION} Every edge is in `screen.json`.", describe_sample(screen)));
    draw(&mut section, screen);
    if !screen.covariates.is_empty() {
        covariates(section.heading("Covariates"), screen);
    }
    if pruned.is_empty() {
        section.paragraph("No covariate was dropped.");
    } else {
        section.callout(Tone::Warn, "Dropped by `--prune`", [pruned.join(", ")]);
    }
    if !screen.hidden_causes.is_empty() {
        section.heading("Suspected hidden causes").list(describe_hidden_causes(screen));
    }
    section
}

/// What was screened, in a sentence.
pub fn describe_sample(screen: &Screen) -> String {
    let units = if screen.units > 1 { format!(" of {} units", count(screen.units)) } else { String::new() };
    let sampled = (screen.rows < screen.rows_offered).then(|| format!(", sampled from {}", count(screen.rows_offered)));
    let skipped = screen.skipped().map(|(name, reason)| format!("{name} ({reason})")).join(", ");
    let skipped = if skipped.is_empty() { skipped } else { format!(" Not screened: {skipped}.") };
    format!(
        "Screened {} series over {} rows{units}{}, for delays of up to {} steps.{skipped}",
        screen.nodes.len() - screen.skipped().count(),
        count(screen.rows),
        sampled.unwrap_or_default(),
        screen.max_delay
    )
}

/// The suspected hidden causes, in a sentence for each kind.
pub fn describe_hidden_causes(screen: &Screen) -> Vec<String> {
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

/// A row of name, role, treatments driven, outcomes led to and treatments affected by, for each covariate with any.
pub fn related_covariates(screen: &Screen) -> Vec<Vec<String>> {
    let related = screen.covariates.iter().filter(|covariate| covariate.role < CovariateRole::Unrelated);
    let rows = related.sorted_by_key(|covariate| covariate.role).map(|covariate| {
        let lists = [&covariate.treatments, &covariate.outcomes, &covariate.affected_by].map(|names| names.join(", "));
        [covariate.name.clone(), covariate.role.describe().into()].into_iter().chain(lists).collect()
    });
    rows.collect()
}

/// The names of the covariates with no link, if there are any.
pub fn unrelated_covariates(screen: &Screen) -> Option<String> {
    let unrelated = screen.covariates.iter().filter(|covariate| covariate.role == CovariateRole::Unrelated);
    let names = unrelated.map(|covariate| &covariate.name).join(", ");
    (!names.is_empty()).then(|| format!("Unrelated, as far as these rows show: {names}."))
}

/// An edge as a row of a table.
pub fn edge_row(edge: &Edge) -> Vec<String> {
    let direction = if edge.directed { "" } else { ", either way" };
    let all = if edge.delays.len() > 1 { format!(" (steps {})", edge.delays.iter().join(", ")) } else { String::new() };
    vec![
        edge.cause.clone(),
        edge.effect.clone(),
        format!("{}{direction}{all}", edge.delay_time),
        fixed(edge.score, 3),
        fixed(edge.validation, 3),
        edge.stability.map_or(ABSENT.into(), percent),
    ]
}

/// The agreement with a known graph, in sentences.
pub fn describe_accuracy(Accuracy { all, without_self_links, delay_accuracy }: &Accuracy) -> String {
    let delays =
        delay_accuracy.map(|share| format!(" {} of the true edges found have the right delay.", percent(share)));
    format!(
        "F1 is {:.3} ({} true edges found, {} false, {} missed), and {:.3} without self-links.{}",
        all.f1,
        all.true_positives,
        all.false_positives,
        all.false_negatives,
        without_self_links.f1,
        delays.unwrap_or_default()
    )
}

fn draw(section: &mut Section, screen: &Screen) {
    let is_in_question =
        |name: &String| screen.nodes.iter().any(|node| node.name == *name && node.role.is_in_question());
    let (near, far): (Vec<_>, Vec<_>) =
        arrows(screen).partition(|edge| is_in_question(&edge.cause) || is_in_question(&edge.effect));
    let parts = match near.len() + far.len() {
        0 => {
            section.paragraph("No edges between different series were found.");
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
        section.figure(Figure::new(title, reading).with(Chart::Drawing(drawing::svg(screen, &strongest))));
    }
}

/// How to read the drawings.
fn key(screen: &Screen) -> String {
    let mut key =
        "Arrows run from cause to effect and give the delay, 0 being within a step. A dashed line has no known \
                   direction, and ↻ marks a series that depends on its own past."
            .to_owned();
    if screen.edges.iter().any(drawing::is_pale) {
        key += &format!(" Pale edges were found in under {:.0}% of resamples.", 100.0 * STABLE);
    }
    if !screen.covariates.is_empty() {
        key += " Treatments are blue and outcomes orange.";
    }
    key
}

fn covariates(section: &mut Section, screen: &Screen) {
    let (mut table, rows) = (Table::new(COVARIATE_HEADER), related_covariates(screen));
    if !rows.is_empty() {
        for row in rows {
            table.row(row);
        }
        section.table(table);
    }
    if let Some(line) = unrelated_covariates(screen) {
        section.paragraph(line);
    }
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
    let feedback = confounders.filter(|covariate| !covariate.affected_by.is_empty()).map(|own| &own.name).join(", ");
    if !feedback.is_empty() {
        section.paragraph(format!(
            "Treatment affects these confounders in turn: {feedback}. A plain regression on them would block part of \
             a plan's effect; weighting and g-computation do not."
        ));
    }
}

fn edges(section: &mut Section, screen: &Screen) {
    section.paragraph(match screen.settings.method {
        Method::Regression => {
            "The score is the share of the effect's remaining loss that the cause removes, and the validation is that \
             share on held-out folds. Stability is the share of bootstrap resamples in which the edge is found again."
        }
        Method::Attention => {
            "The score is the attention, which starts at 1. The validation is the share of what training gained that \
             shuffling the cause undoes. Stability, which needs `--resamples`, is the share of bootstrap resamples in \
             which the edge is found again."
        }
    });
    let mut table = Table::new(EDGE_HEADER);
    for edge in &screen.edges {
        table.row(edge_row(edge));
    }
    section.table(table);
}
