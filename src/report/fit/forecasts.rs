//! How the networks trained, how well the outcome models forecast, and the MSM's coefficients.

use itertools::Itertools;

use super::checks::call_out;
use crate::decisions::Adjustment;
use crate::factor::checks::{Checks, Verdict};
use crate::nn::Curve;
use crate::outcome::{Coefficient, CoefficientScale, Estimator, HeldOutError};
use crate::panel::Summary;
use crate::report::toolkit::format::{ABSENT, count, interval, number, percent};
use crate::report::toolkit::{Axis, Colour, Figure, Forest, Mark, Page, Plot, TextTable, Trace};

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
    let figure = Figure::new(
        "Learning curves",
        "The dashed line marks the epoch that was kept (0 if training never helped). A validation loss that still \
         falls steeply there calls for more epochs; one that turns upward shows overfitting. The two curves are of \
         different patients, so compare their shapes, not their levels. The numerator and denominator networks give \
         the R-MSN's weights, and its encoder and decoder the forecasts.",
    );
    page.section("Training").figure(figure.with_all(plots));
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
    let outcomes = errors.iter().map(|error| &error.outcome).unique();
    let by_outcome =
        outcomes.map(|name| errors.iter().filter(|error| error.outcome == *name).collect_vec()).collect_vec();
    let figure = Figure::new(
        "Error on test patients",
        "The root mean squared error of forecasts under the treatments that were really given; lower is better. \
         A lower error shows better prediction, not less bias in the effects.",
    );
    page.section("Forecast errors")
        .paragraph(
            "The MSM (marginal structural model) is a weighted regression. The R-MSN (recurrent marginal structural \
             network) is a weighted neural network that reads the whole history.",
        )
        .figure(figure.with_all(by_outcome.iter().map(|errors| error_plot(errors, &models, cohort))))
        .paragraph(format!("`deconf predict` uses the {} by default. At its first and last step:", model_name(default)))
        .table(error_table(&by_outcome, default));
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

fn error_table(by_outcome: &[Vec<&HeldOutError>], model: (Estimator, Adjustment)) -> TextTable {
    let header = [
        "Outcome",
        "Step",
        "Forecasts",
        "Error",
        "Error of the last value",
        "Inside the 95% interval",
        "Interval width",
    ];
    let first_and_last = by_outcome.iter().flat_map(|errors| {
        let mut steps = errors.iter().filter(|error| model_of(error) == model);
        [steps.next(), steps.next_back()]
    });
    let rows = first_and_last.flatten().map(|error| {
        vec![
            error.outcome.clone(),
            error.step.to_string(),
            count(error.forecasts),
            number(error.rmse),
            error.last_value_rmse.map_or(ABSENT.into(), number),
            error.coverage.map_or(ABSENT.into(), percent),
            error.interval_width.map_or(ABSENT.into(), number),
        ]
    });
    TextTable::of(header, rows)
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
    let figure = Figure::new(
        "The MSM's coefficients for the next step",
        "What giving a treatment for one step does to the next outcome, with a 95% interval clustered by patient. \
         The intervals allow for chance, not for hidden confounding.",
    );
    let outcomes = next_step.iter().unique_by(|of| &of.outcome);
    section.figure(figure.with_all(outcomes.map(|of| forest(&of.outcome, of.scale, &next_step, cohort)))).paragraph(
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
