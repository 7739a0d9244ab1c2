//! How the networks trained, how well the outcome models forecast, and the MSM's coefficients.

use std::fmt;

use itertools::{Itertools, chain};

use super::checks::call_out;
use crate::decisions::Adjustment;
use crate::factor::checks::{Checks, Verdict};
use crate::model::Metrics;
use crate::nn::Curve;
use crate::outcome::{Coefficient, CoefficientScale, Estimator, HeldOutError};
use crate::panel::Summary;
use crate::report::toolkit::format::{ABSENT, count, interval, number, percent};
use crate::report::toolkit::{Axis, Colour, Figure, Forest, Mark, Page, Plot, Section, TextTable, Trace};

/// The splits, the held-out errors and the notes.
impl fmt::Display for Metrics {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut splits = self.splits.iter().map(|size| format!("{} {}", count(size.patients), size.split.name()));
        let patients = format!("Patients: {}", splits.join(", "));
        let lead = "Root mean squared error on the test patients (a low error does not show that effects are unbiased)";
        let errors = (!self.errors.is_empty()).then(|| format!("{lead}:\n{}", error_table(&self.errors)));
        Section::default()
            .paragraph(patients)
            .paragraph(errors.unwrap_or_default())
            .paragraph(self.notes.join("\n"))
            .fmt(f)
    }
}

/// A row for each outcome at its first and last step, and a column for each model. The intervals are those of the
/// last model, which `predict` uses by default.
fn error_table(errors: &[HeldOutError]) -> TextTable {
    let is_last = |of: &HeldOutError| errors.iter().all(|other| other.outcome != of.outcome || other.step <= of.step);
    let shown = errors.iter().filter(|error| error.step == 1 || is_last(error));
    let rows = shown.map(|error| (&error.outcome, error.step)).unique().map(|(outcome, step)| {
        let by_model = errors.iter().filter(|error| (&error.outcome, error.step) == (outcome, step)).collect_vec();
        let HeldOutError { last_value_rmse, coverage, forecasts, interval_width, .. } = *by_model[by_model.len() - 1];
        let [last_value, width] = [last_value_rmse, interval_width].map(|of| of.map_or(ABSENT.into(), number));
        let coverage = coverage.map_or(ABSENT.into(), percent);
        let by_model = by_model.into_iter().map(|error| number(error.rmse));
        chain!([outcome.clone(), step.to_string(), count(forecasts), last_value], by_model, [coverage, width])
    });
    let models = errors.iter().map(|error| format!("{} {}", error.estimator.name(), error.adjustment.name())).unique();
    let lead = ["outcome", "step", "n", "last value"].map(String::from);
    TextTable::new(chain!(lead, models, ["in 95% interval", "width"].map(String::from)), rows)
}

pub(super) fn add_training(page: &mut Page, curves: &[Curve]) {
    let curves = curves.iter().filter(|curve| !curve.training.is_empty()).unique_by(|curve| &curve.network);
    let plots = curves.map(|curve| {
        let by_epoch = |losses: &[f64]| (1..).map(f64::from).zip(losses.iter().copied()).collect_vec();
        let x = Axis::new("epoch").whole().rule(curve.kept_epoch as f64);
        let mut plot = Plot::new(x, Axis::new("mean loss")).titled(&curve.network);
        plot.add(Trace::line("training patients", by_epoch(&curve.training)));
        plot.add(Trace::line("validation patients", by_epoch(&curve.validation)));
        plot
    });
    let plots = plots.collect_vec();
    if plots.is_empty() {
        return;
    }
    let reading = "The dashed line marks the epoch that was kept (0 if training never helped). A validation loss that still \
         falls steeply there calls for more epochs; one that turns upward shows overfitting. The two curves are of \
         different patients, so compare their shapes, not their levels. The numerator and denominator networks give \
         the R-MSN's weights, and its encoder and decoder the forecasts.";
    page.section("Training").figure(Figure::new("Learning curves", reading, plots));
}

fn adjusted(adjustment: Adjustment) -> &'static str {
    if adjustment == Adjustment::Substitute { "with substitutes" } else { "without substitutes" }
}

/// An outcome model in words, such as `R-MSN with substitutes`.
pub fn model_name((estimator, adjustment): (Estimator, Adjustment)) -> String {
    format!("{} {}", if estimator == Estimator::Msm { "MSM" } else { "R-MSN" }, adjusted(adjustment))
}

fn model_of(error: &HeldOutError) -> (Estimator, Adjustment) {
    (error.estimator, error.adjustment)
}

pub(super) fn add_errors(page: &mut Page, errors: &[HeldOutError], cohort: &Summary) {
    // The model that `predict` uses by default comes first.
    let models = errors.iter().map(model_of).sorted().rev().dedup().collect_vec();
    let Some(&default) = models.first() else { return };
    let of = |outcome: &String| errors.iter().filter(|error| error.outcome == *outcome).collect_vec();
    let plots = errors.iter().map(|error| &error.outcome).unique().map(|name| error_plot(&of(name), &models, cohort));
    let reading = "The root mean squared error of forecasts under the treatments that were really given; lower is better. \
         A lower error shows better prediction, not less bias in the effects.";
    page.section("Forecast errors")
        .paragraph(
            "The MSM (marginal structural model) is a weighted regression. The R-MSN (recurrent marginal structural \
             network) is a weighted neural network that reads the whole history.",
        )
        .figure(Figure::new("Error on test patients", reading, plots))
        .paragraph(format!(
            "The errors of n forecasts, and the intervals of the {}, the default of `deconf predict`:",
            model_name(default)
        ))
        .table(error_table(errors));
}

/// One outcome's errors by step.
fn error_plot(errors: &[&HeldOutError], models: &[(Estimator, Adjustment)], cohort: &Summary) -> Plot {
    let of = |model| errors.iter().filter(move |error| model_of(error) == model);
    let last_value = of(models[0]).filter_map(|error| Some((error.step as f64, error.last_value_rmse?))).collect_vec();
    let (outcome, is_event) = (&errors[0].outcome, last_value.is_empty());
    let unit = unit_of(cohort, outcome).unwrap_or(if is_event { "chance in the step" } else { "the outcome's units" });
    let x = Axis::steps(cohort.step_seconds, "ahead");
    // From zero, so that a trifle between the models does not fill the plot.
    let mut plot = Plot::new(x, Axis::new(format!("error ({unit})")).including(0.0)).titled(outcome);
    for &model in models {
        plot.add(Trace::line(model_name(model), of(model).map(|error| (error.step as f64, error.rmse))));
    }
    if !is_event {
        plot.add(Trace::line("last value carried forward", last_value).colour(Colour::Grey));
    }
    plot
}

fn unit_of<'a>(cohort: &'a Summary, column: &str) -> Option<&'a str> {
    cohort.columns.iter().find(|summary| summary.name == column)?.unit.as_deref()
}

pub(super) fn add_coefficients(page: &mut Page, coefficients: &[Coefficient], cohort: &Summary, checks: &Checks) {
    let next_step = coefficients.iter().filter(|coefficient| coefficient.step == 1).collect_vec();
    if next_step.is_empty() {
        return;
    }
    let section = page.section("Treatment coefficients");
    // These are the figures that get quoted, and the verdict is many screens away.
    if checks.verdict != Verdict::Pass {
        call_out(section, checks);
    }
    if next_step.iter().any(|of| of.adjustment == Adjustment::Substitute) {
        section.paragraph(
            "A gap between the estimates with and without substitutes points to hidden confounding. \
             Their agreement does not rule it out.",
        );
    }
    let reading = "What giving a treatment for one step does to the next outcome, with a 95% interval clustered by patient. \
         The intervals allow for chance, not for hidden confounding.";
    let outcomes = next_step.iter().unique_by(|of| &of.outcome);
    let forests = outcomes.map(|of| forest(&of.outcome, of.scale, &next_step, cohort));
    section.figure(Figure::new("The MSM's coefficients for the next step", reading, forests)).paragraph(
        "`metrics.json` has the coefficients of every step. For the effect of a whole plan in the population, \
         run `deconf effect`.",
    );
}

/// One outcome's coefficients, on the scale that clinicians quote.
fn forest(outcome: &str, scale: CoefficientScale, coefficients: &[&Coefficient], cohort: &Summary) -> Forest {
    let (axis, shown): (Axis, fn(f64) -> f64) = match scale {
        CoefficientScale::Units => {
            let unit = unit_of(cohort, outcome).unwrap_or("the outcome's units");
            (Axis::new(format!("change ({unit})")).rule(0.0), |change| change)
        }
        CoefficientScale::Relative => (Axis::new("change (% of the last value)").rule(0.0), |share| 100.0 * share),
        CoefficientScale::LogOdds => (Axis::new("odds ratio (log scale)").log().rule(1.0), f64::exp),
    };
    let mut forest = Forest::new(axis).titled(outcome);
    for treatment in cohort.treatments.iter().map(|treatment| &treatment.name) {
        let of_treatment = coefficients.iter().filter(|of| of.outcome == outcome && of.treatment == *treatment);
        let marks = of_treatment.map(|of| {
            let [estimate, lower, upper] = [of.estimate, of.lower, of.upper].map(shown);
            let colour = Colour::Nth(usize::from(of.adjustment != Adjustment::Substitute));
            let mark = Mark::interval(adjusted(of.adjustment), estimate, lower, upper).colour(colour);
            (mark, interval(estimate, lower, upper))
        });
        let (marks, notes): (Vec<_>, Vec<_>) = marks.unzip();
        forest.row(treatment, marks, if notes.is_empty() { "cannot be estimated".into() } else { notes.join("\n") });
    }
    forest
}
