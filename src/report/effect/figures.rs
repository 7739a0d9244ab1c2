//! The figures of the estimates and their support.

use itertools::Itertools;

use super::tables::{WITHHELD, cell, display_scale, label, last_step, scaled};
use crate::effect::{Effects, Estimand, Estimate, Measure, NaturalCourse, PlanSummary, Support};
use crate::report::toolkit::format::percent;
use crate::report::toolkit::{Axis, Colour, Figure, Forest, Mark, Plot, Trace};

fn by_step(effects: &Effects, y: Axis) -> Plot {
    Plot::new(Axis::new(effects.duration(1).map_or("step".into(), |length| format!("step (each {length})"))).whole(), y)
}

/// Each plan's primary estimates by step.
pub fn over_time(effects: &Effects, estimand: &Estimand) -> Figure {
    let curves = |measure: Measure| {
        let (axis, reference) = (Axis::new(label(estimand, measure)), effects.sole_reference());
        let mut plot = match measure {
            Measure::Mean => by_step(effects, axis).titled("Under each plan"),
            _ => by_step(effects, axis.rule(0.0))
                .titled(format!("Difference from {}", reference.unwrap_or("the reference"))),
        };
        for (index, PlanSummary { name, .. }) in effects.plans.iter().enumerate() {
            let point = |&step: &usize| {
                let primary = effects.findings.primary(&estimand.outcome, name, step, measure);
                (step as f64, primary.map_or([f64::NAN; 3], |estimate| scaled(estimand, estimate)))
            };
            let points = estimand.steps.iter().map(point).collect_vec();
            if points.len() > 1 && points.iter().any(|point| point.1[0].is_finite()) {
                plot.add(Trace::band(name, points.iter().map(|&(x, y)| (x, y[1], y[2]))).colour(Colour::Nth(index)));
                plot.add(Trace::line(name, points.iter().map(|&(x, y)| (x, y[0]))).colour(Colour::Nth(index)));
            }
        }
        plot
    };
    let reading = "Bands are 95% intervals for each step on its own. Steps that the data cannot support are left out.";
    Figure::new(&format!("{} over time", estimand.outcome), reading, [Measure::Mean, Measure::Difference].map(curves))
}

/// A forest of each outcome's last step, to which `add_rows` adds each plan's rows.
fn forests(effects: &Effects, add_rows: impl Fn(&mut Forest, &Estimand, &PlanSummary, Measure)) -> Vec<Forest> {
    let (plans, measure) = effects.headlines();
    let forest = |estimand: &Estimand| {
        let axis = Axis::new(label(estimand, measure));
        let title = format!("{} after {}", estimand.outcome, effects.step_in_words(last_step(estimand)));
        let mut forest = Forest::new(if measure == Measure::Mean { axis } else { axis.rule(0.0) }).titled(title);
        plans.iter().for_each(|plan| add_rows(&mut forest, estimand, plan, measure));
        forest
    };
    effects.estimands.iter().map(forest).collect()
}

fn mark(key: &str, estimand: &Estimand, estimate: &Estimate) -> Mark {
    let [value, lower, upper] = scaled(estimand, estimate);
    Mark::interval(key, value, lower, upper)
}

fn add_row(forest: &mut Forest, name: &str, estimand: &Estimand, estimate: &Estimate) {
    let (key, colour) = if estimate.primary { ("primary", Colour::Nth(0)) } else { ("for comparison", Colour::Grey) };
    forest.row(name, [mark(key, estimand, estimate).colour(colour)], cell(estimand, estimate));
}

fn contrast(plan: &PlanSummary) -> String {
    plan.reference.as_ref().map_or(plan.name.clone(), |reference| format!("{} against {reference}", plan.name))
}

pub fn estimators(effects: &Effects) -> Figure {
    let forests = forests(effects, |forest, estimand, plan, _| {
        for (index, estimate) in effects.at_last_step(estimand, plan).enumerate() {
            if index == 0 {
                forest.heading(contrast(plan) + effects.caveat(estimand, plan));
            }
            add_row(forest, &estimate.method(), estimand, estimate);
        }
    });
    let reading = "The crude estimate is confounded. The weighted one needs a right model of treatment, g-computation a \
                   right model of the outcome, and TMLE only one of the two. Where they disagree, a model is wrong or \
                   support is thin.";
    Figure::new("Every estimator at the last step", reading, forests)
}

pub fn truncation(effects: &Effects) -> Figure {
    let forests = forests(effects, |forest, estimand, plan, _| {
        let capped = effects.truncation.iter().filter(|capped| capped.estimate.outcome == estimand.outcome);
        for (level, capped) in &capped.filter(|capped| capped.estimate.plan == plan.name).chunk_by(|at| at.level) {
            if level == 1.0 {
                forest.heading(contrast(plan) + effects.caveat(estimand, plan));
            }
            let name = if level == 1.0 { "no cap".into() } else { format!("cap at {}", percent(level)) };
            forest.row(name, capped.map(|capped| mark(&capped.estimate.method(), estimand, &capped.estimate)), "");
        }
    });
    let reading = "The weights are capped at a quantile, which trades noise for confounding. An estimate that moves \
                   much with the cap rests on a few patients.";
    Figure::new("With the weights capped", reading, forests)
}

pub fn subgroups(effects: &Effects) -> Figure {
    let groups = effects.subgroups.iter().map(|group| (group.name.as_str(), &group.findings));
    let groups = groups.chain([("all", &effects.findings)]).collect_vec();
    let forests = forests(effects, |forest, estimand, plan, measure| {
        forest.heading(contrast(plan));
        for &(name, findings) in groups.iter().filter(|(_, findings)| findings.has_plan(&plan.name)) {
            match findings.primary(&estimand.outcome, &plan.name, last_step(estimand), measure) {
                Some(estimate) => add_row(forest, name, estimand, estimate),
                None => forest.row(name, [], WITHHELD),
            }
        }
    });
    let reading = "Subgroups are defined at the origin. Among many of them, some differ by chance.";
    Figure::new("Primary estimates by subgroup", reading, forests)
}

pub fn support(effects: &Effects) -> Figure {
    let plot = |title: &str, value: fn(&Support) -> f64| {
        let mut plot = by_step(effects, Axis::new(title).log());
        for (index, plan) in effects.plans.iter().enumerate() {
            let steps = effects.findings.support.iter().filter(|at| at.plan == plan.name && value(at) > 0.0);
            plot.add(Trace::line(&plan.name, steps.map(|at| (at.step as f64, value(at)))).colour(Colour::Nth(index)));
        }
        plot
    };
    let plots =
        [plot("followers", |at| at.followers as f64), plot("effective patients", |at| at.effective_sample_size)];
    Figure::new("Support by step", "Where these fall low, primary estimates are withheld.", plots)
}

pub fn natural_course(effects: &Effects) -> Figure {
    let plot = |estimand: &Estimand| {
        let points = |value: fn(&NaturalCourse) -> f64| {
            let steps = effects.natural_course.iter().filter(|at| at.outcome == estimand.outcome);
            steps.map(move |at| (at.step as f64, display_scale(estimand, Measure::Mean) * value(at)))
        };
        let mut plot = by_step(effects, Axis::new(label(estimand, Measure::Mean)));
        plot.add(Trace::points("observed", points(|at| at.observed)).colour(Colour::Grey));
        plot.add(Trace::points("observed, weighted", points(|at| at.weighted)).colour(Colour::Black));
        plot.add(Trace::line("g-computation", points(|at| at.modelled)));
        plot
    };
    let reading = "The line should pass through the weighted points, which allow for drop-out and selective \
                   measurement. Agreement does not prove the models right.";
    let over_time = effects.estimands.iter().filter(|estimand| estimand.steps.len() > 1);
    Figure::new("Treatment as observed", reading, over_time.map(plot))
}
