//! The page of `effect`, and its text for the terminal.

mod leftover;
mod passages;
mod sensitivity;
mod sensitivity_text;
mod tables;
mod wording;

use itertools::Itertools;
use passages::add;
use tables::{WITHHELD, cell, display_scale, label, last_step};
pub use wording::word_effects;

use super::toolkit::format::{count, percent};
use super::toolkit::{Axis, Colour, Figure, Forest, Mark, Page, Plot, Section, TextTable, Tone, Trace};
use crate::effect::{Effects, Estimand, Estimate, Measure, NaturalCourse, PlanSummary, Support};

/// The report on population effects, as one offline HTML file.
pub fn effect_page(effects: &Effects) -> String {
    let findings = &effects.findings;
    let mut subtitle = format!("{} patients", count(findings.patients));
    if findings.origins > findings.patients {
        subtitle += &format!(", {} origins", count(findings.origins));
    }
    let mut page = Page::new("Population effects", subtitle);
    add_effect_sections(effects, &mut page);
    page.render()
}

pub(super) fn add_effect_sections(effects: &Effects, page: &mut Page) {
    question(effects, page.section("The question"));
    answer(effects, page.section("Estimates"));
    estimators(effects, page.section("Estimators side by side"));
    if !effects.subgroups.is_empty() {
        subgroups(effects, page.section("Subgroups"));
    }
    sensitivity::add_sections(effects, page);
    support(effects, page.section("Support"));
    natural_course(effects, page.section("The natural course"));
    methods(effects, page.section("Methods"));
}

fn question(effects: &Effects, section: &mut Section) {
    add(section, passages::question(effects));
    if !effects.warnings.is_empty() {
        section.callout(Tone::Warn, "Before you read on", &effects.warnings);
    }
    add(section, passages::withheld(effects));
}

fn answer(effects: &Effects, section: &mut Section) {
    add(section, [passages::primary(effects)]);
    for estimand in &effects.estimands {
        add(section, passages::estimates(effects, estimand));
        let charts =
            [Measure::Mean, Measure::Difference].into_iter().filter_map(|measure| curves(effects, estimand, measure));
        let reading =
            "Bands are 95% intervals for each step on its own. Steps that the data cannot support are left out.";
        section.figure(Figure::new(format!("{} over time", estimand.outcome), reading).with_all(charts));
    }
}

fn colour(effects: &Effects, plan: &str) -> Colour {
    Colour::Nth(effects.plans.iter().position(|own| own.name == plan).unwrap_or_default())
}

fn step_axis(effects: &Effects) -> Axis {
    Axis::new(effects.duration(1).map_or("step".into(), |length| format!("step (each {length})"))).whole()
}

/// Each plan's primary estimates by step; none if there is no curve to draw.
fn curves(effects: &Effects, estimand: &Estimand, measure: Measure) -> Option<Plot> {
    let (axis, scale) = (Axis::new(label(estimand, measure)), display_scale(estimand, measure));
    let mut plot = match measure {
        Measure::Mean => Plot::new(step_axis(effects), axis).titled("Under each plan"),
        _ => Plot::new(step_axis(effects), axis.rule(0.0))
            .titled(format!("Difference from {}", effects.sole_reference().unwrap_or("the reference"))),
    };
    let mut has_points = false;
    for plan in &effects.plans {
        let point = |&step: &usize| {
            let own = effects.findings.primary(&estimand.outcome, &plan.name, step, measure);
            let values = [own.map(|own| own.estimate), own.and_then(|own| own.lower), own.and_then(|own| own.upper)];
            (step as f64, values.map(|value| scale * value.unwrap_or(f64::NAN)))
        };
        let (points, colour) = (estimand.steps.iter().map(point).collect_vec(), colour(effects, &plan.name));
        if points.iter().any(|point| point.1[0].is_finite()) {
            has_points = true;
            plot.add(Trace::band(&plan.name, points.iter().map(|&(x, y)| (x, y[1], y[2]))).colour(colour));
            plot.add(Trace::line(&plan.name, points.iter().map(|&(x, y)| (x, y[0]))).colour(colour));
        }
    }
    (has_points && estimand.steps.len() > 1).then_some(plot)
}

fn forest(effects: &Effects, estimand: &Estimand) -> Forest {
    let measure = effects.headlines().1;
    let axis = Axis::new(label(estimand, measure));
    let title = format!("{} after {}", estimand.outcome, effects.step_in_words(last_step(estimand)));
    Forest::new(if measure == Measure::Mean { axis } else { axis.rule(0.0) }).titled(title)
}

fn mark(key: &str, estimand: &Estimand, estimate: &Estimate) -> Mark {
    let [value, lower, upper] = [Some(estimate.estimate), estimate.lower, estimate.upper]
        .map(|value| display_scale(estimand, estimate.measure) * value.unwrap_or(f64::NAN));
    Mark::interval(key, value, lower, upper)
}

fn add_row(forest: &mut Forest, name: &str, estimand: &Estimand, estimate: &Estimate) {
    let (key, colour) = if estimate.primary { ("primary", Colour::Nth(0)) } else { ("for comparison", Colour::Grey) };
    forest.row(name, [mark(key, estimand, estimate).colour(colour)], cell(estimand, estimate));
}

fn contrast(plan: &PlanSummary) -> String {
    plan.reference.as_ref().map_or(plan.name.clone(), |reference| format!("{} against {reference}", plan.name))
}

fn estimators(effects: &Effects, section: &mut Section) {
    let (plans, measure) = effects.headlines();
    let chart = |estimand: &Estimand| {
        let (mut forest, mut has_rows) = (forest(effects, estimand), false);
        for plan in &plans {
            let estimates = effects.findings.of(&estimand.outcome, &plan.name, measure);
            for (index, estimate) in estimates.filter(|own| own.step == last_step(estimand)).enumerate() {
                if index == 0 {
                    forest.heading(contrast(plan) + effects.caveat(estimand, plan));
                }
                add_row(&mut forest, &estimate.method(), estimand, estimate);
                has_rows = true;
            }
        }
        has_rows.then_some(forest)
    };
    let reading = "The crude estimate is confounded. The weighted one needs a right model of treatment, g-computation a \
                   right model of the outcome, and TMLE only one of the two. Where they disagree, a model is wrong or \
                   support is thin.";
    section.figure(
        Figure::new("Every estimator at the last step", reading).with_all(effects.estimands.iter().filter_map(chart)),
    );

    section.figure(truncation(effects));
}

fn truncation(effects: &Effects) -> Figure {
    let chart = |estimand: &Estimand| {
        let mut forest = forest(effects, estimand);
        let estimates = effects.truncation.iter().filter(|own| own.estimate.outcome == estimand.outcome);
        for plan in effects.headlines().0 {
            let levels = estimates.clone().filter(|own| own.estimate.plan == plan.name).chunk_by(|own| own.level);
            for (level, estimates) in &levels {
                let name = if level == 1.0 {
                    forest.heading(contrast(plan) + effects.caveat(estimand, plan));
                    "no cap".into()
                } else {
                    format!("cap at {}", percent(level))
                };
                let marks = estimates.map(|own| mark(&own.estimate.method(), estimand, &own.estimate));
                forest.row(name, marks.collect_vec(), "");
            }
        }
        (estimates.count() > 0).then_some(forest)
    };
    let reading = "The weights are capped at a quantile, which trades noise for confounding. An estimate that moves \
                   much with the cap rests on a few patients.";
    Figure::new("With the weights capped", reading).with_all(effects.estimands.iter().filter_map(chart))
}

fn subgroups(effects: &Effects, section: &mut Section) {
    let (plans, measure) = effects.headlines();
    let chart = |estimand: &Estimand| {
        let mut forest = forest(effects, estimand);
        for plan in &plans {
            forest.heading(contrast(plan));
            let groups = effects.subgroups.iter().map(|group| (group.name.as_str(), &group.findings));
            for (name, findings) in
                groups.chain([("all", &effects.findings)]).filter(|group| group.1.has_plan(&plan.name))
            {
                match findings.primary(&estimand.outcome, &plan.name, last_step(estimand), measure) {
                    Some(estimate) => add_row(&mut forest, name, estimand, estimate),
                    None => forest.row(name, [], WITHHELD),
                }
            }
        }
        forest
    };
    let reading = "Subgroups are defined at the origin. Among many of them, some differ by chance.";
    section.figure(Figure::new("Primary estimates by subgroup", reading).with_all(effects.estimands.iter().map(chart)));
}

fn support(effects: &Effects, section: &mut Section) {
    add(section, passages::support(effects));
    let chart = |title: &str, value: fn(&Support) -> f64| {
        let mut plot = Plot::new(step_axis(effects), Axis::new(title).log());
        for plan in &effects.plans {
            let own = effects.findings.support.iter().filter(|own| own.plan == plan.name && value(own) > 0.0);
            plot.add(
                Trace::line(&plan.name, own.map(|own| (own.step as f64, value(own))))
                    .colour(colour(effects, &plan.name)),
            );
        }
        plot
    };
    if effects.horizon > 1 {
        let charts = [
            chart("followers", |own| own.followers as f64),
            chart("effective patients", |own| own.effective_sample_size),
        ];
        section.figure(
            Figure::new("Support by step", "Where these fall low, primary estimates are withheld.").with_all(charts),
        );
    }
}

fn natural_course(effects: &Effects, section: &mut Section) {
    add(section, [passages::natural_course(effects)]);
    let chart = |estimand: &Estimand| {
        let points = |value: fn(&NaturalCourse) -> f64| {
            let own = effects.natural_course.iter().filter(|own| own.outcome == estimand.outcome);
            own.map(|own| (own.step as f64, display_scale(estimand, Measure::Mean) * value(own))).collect_vec()
        };
        let mut plot = Plot::new(step_axis(effects), Axis::new(label(estimand, Measure::Mean)));
        plot.add(Trace::points("observed", points(|own| own.observed)).colour(Colour::Grey));
        plot.add(Trace::points("observed, weighted", points(|own| own.weighted)).colour(Colour::Black));
        plot.add(Trace::line("g-computation", points(|own| own.modelled)));
        plot
    };
    let reading = "The line should pass through the weighted points, which allow for drop-out and selective \
                   measurement. Agreement does not prove the models right.";
    let charts = effects.estimands.iter().filter(|estimand| estimand.steps.len() > 1).map(chart);
    section.figure(Figure::new("Treatment as observed", reading).with_all(charts));
}

fn methods(effects: &Effects, section: &mut Section) {
    let mut table = TextTable::new(["model of", "adjustment", "rows", "learner"]);
    for model in &effects.models {
        table.row([model.target.clone(), model.adjustment.name().into(), count(model.rows), model.learner.clone()]);
    }
    section
        .paragraph(format!(
            "The primary estimates come from longitudinal targeted maximum likelihood estimation with the `{}` \
             adjustment, weighted for treatment, drop-out and measurement. Learned models were cross-fitted in {} folds \
             of patients (seed {}). Intervals come from influence values, clustered by patient.",
            effects.adjustment.name(),
            effects.settings.folds,
            effects.settings.seed
        ))
        .table(table);
}
