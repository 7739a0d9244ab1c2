//! How the networks trained, how well the outcome models forecast, and the MSM's coefficients.

use itertools::Itertools;

use super::{steps_label, unit_of};
use crate::nn::Curve;
use crate::outcome::{Coefficient, CoefficientScale, Estimator, HeldOutError};
use crate::panel::Summary;
use crate::propensity::Adjustment;
use crate::report::toolkit::format::{ABSENT, count, interval, number, percent};
use crate::report::toolkit::{Axis, Colour, Figure, Forest, Mark, Plot, Section, Series, Table};

pub(super) fn training(curves: &[Curve]) -> Option<Section> {
    let curves = curves.iter().filter(|curve| !curve.training.is_empty()).unique_by(|curve| &curve.network);
    let plots = curves.map(|curve| {
        let by_epoch = |losses: &[f64]| (1..).map(f64::from).zip(losses.iter().copied()).collect_vec();
        let x = Axis::new("epoch").whole().rule(curve.kept_epoch as f64);
        let mut plot = Plot::new(x, Axis::new("mean loss")).titled(&curve.network);
        plot.add(Series::line("training patients", by_epoch(&curve.training)));
        plot.add(Series::line("validation patients", by_epoch(&curve.validation)));
        plot
    });
    let plots = plots.collect_vec();
    plots.first()?;
    let figure = Figure::new(
        "Learning curves",
        "The dashed line marks the epoch that was kept (0 if training never helped). A validation loss that still \
         falls steeply there calls for more epochs; one that turns upward shows overfitting. The two curves are of \
         different patients, so compare their shapes, not their levels.",
    );
    let mut section = Section::new("Training");
    section.figure(figure.with_all(plots));
    Some(section)
}

fn adjusted(adjustment: Adjustment) -> &'static str {
    if adjustment == Adjustment::Substitute { "with substitutes" } else { "without substitutes" }
}

/// An outcome model in words, such as `R-MSN with substitutes`.
pub fn model_name((estimator, adjustment): (Estimator, Adjustment)) -> String {
    format!("{} {}", if estimator == Estimator::Msm { "MSM" } else { "R-MSN" }, adjusted(adjustment))
}

pub(super) fn errors(errors: &[HeldOutError], cohort: &Summary) -> Option<Section> {
    let model_of = |error: &HeldOutError| (error.estimator, error.adjustment);
    // The model that `predict` uses by default comes first.
    let models = errors.iter().map(model_of).sorted().rev().dedup().collect_vec();
    let default = *models.first()?;
    let mut figure = Figure::new(
        "Error on test patients",
        "The root mean squared error of forecasts under the treatments that were really given; lower is better. \
         A lower error shows better prediction, not less bias in the effects.",
    );
    let header = [
        "Outcome",
        "Step",
        "Forecasts",
        "Error",
        "Error of the last value",
        "Inside the 95% interval",
        "Interval width",
    ];
    let mut table = Table::new(header);
    for outcome in errors.iter().map(|error| &error.outcome).unique() {
        let of = |model| errors.iter().filter(move |error| error.outcome == *outcome && model_of(error) == model);
        let is_event = of(default).all(|error| error.last_value_rmse.is_none());
        let unit =
            unit_of(cohort, outcome).unwrap_or(if is_event { "chance in the step" } else { "the outcome's units" });
        let x = Axis::new(steps_label(cohort, "ahead")).whole();
        let mut plot = Plot::new(x, Axis::new(format!("error ({unit})"))).titled(outcome);
        for &model in &models {
            plot.add(Series::line(model_name(model), of(model).map(|error| (error.step as f64, error.rmse))));
        }
        if !is_event {
            let last_value = of(default).filter_map(|error| Some((error.step as f64, error.last_value_rmse?)));
            plot.add(Series::line("last value carried forward", last_value).colour(Colour::Grey));
        }
        figure = figure.with(plot);
        for error in [of(default).next(), of(default).next_back()].into_iter().flatten().dedup() {
            let shown = |value: Option<f64>, show: fn(f64) -> String| value.map_or(ABSENT.into(), show);
            table.row([
                outcome.clone(),
                error.step.to_string(),
                count(error.forecasts),
                number(error.rmse),
                shown(error.last_value_rmse, number),
                shown(error.coverage, percent),
                shown(error.interval_width, number),
            ]);
        }
    }
    let mut section = Section::new("Forecast errors");
    let lead = format!("`deconf predict` uses the {} by default. At its first and last step:", model_name(default));
    section.figure(figure).paragraph(lead).table(table);
    Some(section)
}

pub(super) fn coefficients(coefficients: &[Coefficient], cohort: &Summary) -> Option<Section> {
    let next_step = coefficients.iter().filter(|coefficient| coefficient.step == 1).collect_vec();
    next_step.first()?;
    let forest = |first: &&Coefficient| {
        let outcome = &first.outcome;
        let label = match first.scale {
            CoefficientScale::Units => {
                format!("change ({})", unit_of(cohort, outcome).unwrap_or("the outcome's units"))
            }
            CoefficientScale::Relative => "change as a share of the last value".into(),
            CoefficientScale::LogOdds => "change in log-odds".into(),
        };
        let mut forest = Forest::new(Axis::new(label).rule(0.0)).titled(outcome);
        for treatment in cohort.treatments.iter().map(|treatment| &treatment.name) {
            let own = next_step.iter().filter(|of| of.outcome == *outcome && of.treatment == *treatment).collect_vec();
            let marks = own.iter().map(|of| {
                let colour = Colour::Nth(usize::from(of.adjustment != Adjustment::Substitute));
                Mark::interval(adjusted(of.adjustment), of.estimate, of.lower, of.upper).colour(colour)
            });
            let note = own.iter().map(|of| interval(of.estimate, of.lower, of.upper)).join("\n");
            forest.row(treatment, marks, if own.is_empty() { "cannot be estimated" } else { &note });
        }
        forest
    };
    let figure = Figure::new(
        "The MSM's coefficients for the next step",
        "What giving a treatment for one step adds to the next outcome, with a 95% interval clustered by patient. \
         The intervals allow for chance, not for hidden confounding.",
    );
    let mut section = Section::new("Treatment coefficients");
    if next_step.iter().any(|of| of.adjustment == Adjustment::Substitute) {
        section.paragraph(
            "A gap between the estimates with and without substitutes points to hidden confounding. \
             Their agreement does not rule it out.",
        );
    }
    section.figure(figure.with_all(next_step.iter().unique_by(|of| &of.outcome).map(forest))).paragraph(
        "`metrics.json` has the coefficients of later steps. For the effect of a whole plan in the population, \
         run `deconf effect`.",
    );
    Some(section)
}
