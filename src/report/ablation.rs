//! The ablation, as a page and for the terminal.

use std::fmt;

use itertools::Itertools;

use super::toolkit::format::{ABSENT, fixed};
use super::toolkit::{Axis, Figure, Page, Plot, TextTable, Trace};
use crate::factor::checks::Verdict;
use crate::factor::{Ablation, AblationVariant, VariantResult};
use crate::stats::OverSeeds;

impl AblationVariant {
    /// Its name for people.
    pub fn title(self) -> &'static str {
        match self {
            Self::Lstm => "LSTM",
            Self::Mlp => "MLP",
            Self::SharedHead => "shared head",
        }
    }
}

/// A row for each variant.
impl fmt::Display for Ablation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        summary(self).fmt(f)
    }
}

/// Figures are means over the seeds, with their standard deviations.
fn summary(ablation: &Ablation) -> TextTable {
    let shown = |figure: Option<OverSeeds>, factor: f64, decimals| match figure {
        Some(figure) => [figure.mean, figure.deviation].map(|value| fixed(factor * value, decimals)).join(" ± "),
        None => ABSENT.into(),
    };
    let row = |result: &VariantResult| {
        let count = |verdict| result.verdicts.iter().filter(|&&other| other == verdict).count();
        [
            result.variant.title().into(),
            shown(result.log_loss, 1.0, 3),
            shown(result.mean_p_value, 1.0, 2),
            shown(result.memory, 100.0, 1),
            shown(result.dependence, 1.0, 3),
            [Verdict::Pass, Verdict::Warn, Verdict::Fail].into_iter().map(count).join("/"),
        ]
    };
    let header = ["model", "log-loss", "mean p-value", "saved by history (%)", "dependence", "pass/warn/fail"];
    TextTable::new(header, ablation.variants.iter().map(row))
}

/// The ablation's `report.html`.
pub fn ablation_page(ablation: &Ablation) -> String {
    let x = Axis::steps(None, "since the first row");
    let mut plot = Plot::new(x, Axis::new("mean p-value over seeds").range(0.0, 1.0).rule(0.5));
    let seeds = ablation.seeds.len();
    for VariantResult { variant, p_values, .. } in &ablation.variants {
        let band = p_values.iter().map(|&(step, OverSeeds { mean, deviation })| {
            let error = deviation / (seeds as f64).sqrt();
            (step as f64, mean - error, mean + error)
        });
        plot.add(Trace::band(variant.title(), band));
        plot.add(Trace::line(variant.title(), p_values.iter().map(|&(step, value)| (step as f64, value.mean))));
    }
    let reading = "A right model averages 0.5 at every step. Bands are one standard error over the seeds.";
    let mut page = Page::new("Ablation of the factor model", format!("Seeds: {}", ablation.seeds.iter().join(", ")));
    page.section("")
        .paragraph(
            "The full model has an LSTM and a head for each treatment. The MLP sees only the row before; the third \
             model has one hidden layer for all treatments. Lower is better for the log-loss, for the share of it that \
             more history saves, and for the dependence left between treatments. Each is a mean over the seeds, with \
             its standard deviation.",
        )
        .table(summary(ablation))
        .paragraph(
            "Where a hidden confounder changes from step to step, as in the paper's simulation, no summary of the \
             past can remove the dependence, and all three rightly fail. Compare their figures instead.",
        )
        .figure(Figure::new("Predictive p-values over time", reading, [plot]));
    page.to_string()
}
