//! Chosen units' histories, and their forecasts under each plan.

use itertools::Itertools;

use super::toolkit::{Axis, Colour, Figure, Page, Plot, Tone, Trace, sheet};
use crate::decisions::Adjustment;
use crate::model::PredictionRow;
use crate::outcome::Estimator;
use crate::panel::{OutcomeTiming, Panel, Variable};

const READING: &str = "Black is what was known at the origin, the dashed line. Each colour is a plan's forecast; its \
                       band should hold 95% of outcomes, and is no interval for the difference between plans.";

/// The forecasts of one unit from one origin.
#[derive(Debug)]
pub struct UnitForecasts {
    pub id: String,
    /// Its place in the panel.
    pub unit: usize,
    /// The row that the forecasts start from, counted from 0.
    pub origin: usize,
    /// Within a model, plan and outcome, in the order of their steps.
    pub points: Vec<ForecastPoint>,
}

/// What a plot needs of a row of the predictions.
#[derive(Debug)]
pub struct ForecastPoint {
    pub model: (Estimator, Adjustment),
    pub plan: String,
    outcome: String,
    step: usize,
    estimate: f64,
    /// The ends of the 95% prediction interval; NaN where there is none.
    interval: (f64, f64),
}

impl ForecastPoint {
    pub fn new(row: &PredictionRow) -> Self {
        Self {
            model: (row.estimator, row.adjustment),
            plan: row.plan.into(),
            outcome: row.outcome.into(),
            step: row.step as usize,
            estimate: row.estimate,
            interval: row.lower.zip(row.upper).unwrap_or((f64::NAN, f64::NAN)),
        }
    }
}

/// The forecasts as an HTML page, under the warnings that came with them.
pub fn forecast_page(panel: &Panel, units: &[UnitForecasts], model: &str, warnings: &[String]) -> String {
    let mut page = Page::new("Forecasts", format!("From the {model}. This page shows patients' data."));
    let section = page.section("");
    if !warnings.is_empty() {
        section.callout(Tone::Warn, "Take care with these forecasts", warnings);
    }
    section.paragraph(READING);
    for unit in units {
        section.figure(Figure::new(title(unit), "").with_all(plots(panel, unit)));
    }
    page.render()
}

/// The same plots as one SVG picture.
pub fn forecast_picture(panel: &Panel, units: &[UnitForecasts]) -> String {
    let groups = units.iter().map(|unit| (title(unit), plots(panel, unit))).collect_vec();
    sheet("Dashed line: the origin. Bands: 95% prediction intervals, not intervals for effects.", &groups)
}

fn title(unit: &UnitForecasts) -> String {
    format!("Unit {}, from row {}", unit.id, unit.origin)
}

fn plots(panel: &Panel, unit: &UnitForecasts) -> Vec<Plot> {
    let last = unit.origin + unit.points.iter().map(|point| point.step).max().unwrap_or(0);
    let x = Axis::steps(panel.metadata.step_seconds, "since the first row")
        .range(0.0, last as f64)
        .rule(unit.origin as f64);
    let outcomes = unit.points.iter().map(|point| &point.outcome).unique();
    let mut plots = outcomes.map(|outcome| outcome_plot(panel, unit, outcome, x.clone(), last)).collect_vec();
    if unit.origin > 0 {
        plots.push(treatment_plot(panel, unit, x));
    }
    plots
}

fn outcome_plot(panel: &Panel, unit: &UnitForecasts, outcome: &str, x: Axis, last: usize) -> Plot {
    let variable = panel.outcomes.iter().find(|variable| variable.name == outcome);
    let y = match variable {
        Some(_) => Axis::new(panel.metadata.units.get(outcome).map_or(outcome, String::as_str)),
        None => Axis::new("risk so far").percent().including(0.0),
    };
    let mut plot = Plot::new(x, y).titled(outcome);
    // An outcome that follows its row's treatment is drawn at the end of that step.
    let delay = usize::from(panel.roles().outcome_timing == Some(OutcomeTiming::After));
    let measured = variable.iter().flat_map(|variable| (delay..=last).zip(values(panel, unit, variable)));
    let measured = measured.filter(|(_, value)| !value.is_nan()).map(|(step, value)| (step as f64, value));
    let (known, later): (Vec<_>, Vec<_>) = measured.partition(|&(step, _)| step <= unit.origin as f64);

    let plans = unit.points.iter().map(|point| &point.plan).unique().collect_vec();
    let of = |plan: &String| {
        let points = unit.points.iter().filter(|point| point.outcome == outcome && point.plan == *plan);
        points.map(|point| ((unit.origin + point.step) as f64, point)).collect_vec()
    };
    for &plan in &plans {
        let band = of(plan).into_iter().map(|(x, point)| (x, point.interval.0, point.interval.1));
        plot.add(Trace::band(format!("plan {plan}"), band));
    }
    for &plan in &plans {
        plot.add(Trace::line(format!("plan {plan}"), of(plan).into_iter().map(|(x, point)| (x, point.estimate))));
    }
    if !known.is_empty() {
        plot.add(Trace::line("observed", known).colour(Colour::Black));
    }
    if !later.is_empty() {
        plot.add(Trace::points("observed later, as really treated", later).colour(Colour::Grey));
    }
    plot
}

fn treatment_plot(panel: &Panel, unit: &UnitForecasts, x: Axis) -> Plot {
    let names = panel.treatments.iter().rev().map(|treatment| treatment.name.clone());
    let mut plot = Plot::new(x, Axis::categories(names)).titled("treatments before the origin");
    for (lane, treatment) in (0..).map(f64::from).zip(panel.treatments.iter().rev()) {
        let given = values(panel, unit, treatment).into_iter().take(unit.origin).positions(|given| given == 1.0);
        let rows = given.collect_vec();
        for run in rows.chunk_by(|row, next| row + 1 == *next) {
            let bar = [run[0], run[0] + run.len()].map(|step| (step as f64, lane - 0.25, lane + 0.25));
            plot.add(Trace::band("", bar).colour(Colour::Black).solid());
        }
    }
    plot
}

fn values(panel: &Panel, unit: &UnitForecasts, variable: &Variable) -> Vec<f64> {
    variable.slice(panel.units.rows(unit.unit)).into_owned()
}
