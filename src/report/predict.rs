//! What `predict` found: the mean forecasts, and chosen units' histories with their forecasts under each plan.

use std::fmt;

use itertools::Itertools;

use super::fit::model_name;
use super::toolkit::format::{ABSENT, number};
use super::toolkit::{Axis, Colour, Figure, Page, Plot, Section, TextTable, Trace, sheet};
use crate::decisions::Adjustment;
use crate::factor::checks::Status;
use crate::model::{PredictSummary, PredictionRow};
use crate::outcome::Estimator;
use crate::panel::{OutcomeTiming, Panel, Variable};

const PLANS_SHOWN: usize = 12;
const READING: &str = "Black is what was known at the origin, the dashed line. Each colour is a plan's forecast; its \
                       band should hold 95% of outcomes, and is no interval for the difference between plans.";

/// Each plan's mean forecasts at its last step, and how to read them.
impl fmt::Display for PredictSummary {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let plans = self.means.chunk_by(|a, b| a.plan == b.plan).collect_vec();
        let last_steps = plans.iter().take(PLANS_SHOWN).flat_map(|means| means.iter().max_set_by_key(|mean| mean.step));
        let rows = last_steps.map(|mean| {
            let effect = mean.effect.map_or(ABSENT.into(), number);
            [mean.plan.clone(), mean.outcome.clone(), mean.step.to_string(), number(mean.estimate), effect]
        });
        let table = TextTable::new(["plan", "outcome", "step", "estimate", "effect"], rows);
        let mut lead = format!("Means over the origins ({}, {})", self.estimator.name(), self.adjustment.name());
        if plans.len() > PLANS_SHOWN {
            lead += &format!(", for the first {PLANS_SHOWN} of {} plans", plans.len());
        }
        Section::default().paragraph(format!("{lead}:\n{table}")).paragraph(self.notes.join("\n")).fmt(f)
    }
}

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
    /// Steps since the unit's first row.
    time: usize,
    /// The estimate and the ends of its 95% prediction interval; NaN where there is none.
    values: [f64; 3],
}

impl ForecastPoint {
    pub fn new(row: &PredictionRow) -> Self {
        let (model, time) = ((row.estimator, row.adjustment), (row.origin + row.step) as usize);
        let values = [Some(row.estimate), row.lower, row.upper].map(|value| value.unwrap_or(f64::NAN));
        Self { model, plan: row.plan.into(), outcome: row.outcome.into(), time, values }
    }
}

/// The forecasts as an HTML page, under the warnings that came with them.
pub fn forecast_page(
    panel: &Panel,
    units: &[UnitForecasts],
    model: (Estimator, Adjustment),
    warnings: &[String],
) -> String {
    let mut page = Page::new("Forecasts", format!("From the {}. This page shows patients' data.", model_name(model)));
    let section = page.section("");
    if !warnings.is_empty() {
        section.callout(Status::Warn, "Take care with these forecasts", warnings);
    }
    section.paragraph(READING);
    for unit in units {
        section.figure(Figure::new(&title(unit), "", plots(panel, unit)));
    }
    page.to_string()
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
    let last = unit.points.iter().map(|point| point.time).max().unwrap_or(unit.origin);
    let x = Axis::steps(panel.metadata.step_seconds, "since the first row");
    let x = x.range(0.0, last as f64).rule(unit.origin as f64);
    let outcomes = unit.points.iter().map(|point| &point.outcome).unique();
    let mut plots = outcomes.map(|outcome| outcome_plot(panel, unit, outcome, x.clone(), last)).collect_vec();
    plots.extend((unit.origin > 0).then(|| treatment_plot(panel, unit, x)));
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
        points.map(|point| (point.time as f64, point.values)).collect_vec()
    };
    for &plan in &plans {
        plot.add(Trace::band(format!("plan {plan}"), of(plan).into_iter().map(|(x, y)| (x, y[1], y[2]))));
    }
    for &plan in &plans {
        plot.add(Trace::line(format!("plan {plan}"), of(plan).into_iter().map(|(x, y)| (x, y[0]))));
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
        // NaN breaks the band after each run of rows.
        let runs = rows.chunk_by(|row, next| row + 1 == *next);
        let ends = runs.flat_map(|run| [run[0] as f64, (run[0] + run.len()) as f64, f64::NAN]);
        plot.add(Trace::band("", ends.map(|step| (step, lane - 0.25, lane + 0.25))).colour(Colour::Black).opacity(0.8));
    }
    plot
}

fn values(panel: &Panel, unit: &UnitForecasts, variable: &Variable) -> Vec<f64> {
    variable.slice(panel.units.rows(unit.unit)).into_owned()
}
