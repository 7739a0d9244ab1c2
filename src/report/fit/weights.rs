//! Overlap, balance and the spread of the weights.

use itertools::Itertools;

use crate::decisions::{Balance, EXTREME_PROPENSITY, TreatmentDiagnostics, WeightDiagnostics, WeightSummary};
use crate::report::toolkit::format::{count, fixed, percent};
use crate::report::toolkit::{Axis, Colour, Figure, Forest, Mark, Page, Plot, TextTable, Trace};

/// The usual bound on a standardised difference.
const BALANCED: f64 = 0.1;
/// The inputs shown for each treatment: this many that were worst before weighting, and as many after.
const WORST_INPUTS: usize = 5;
const MOST_STEPS: usize = 6;

pub(super) fn add_section(page: &mut Page, weights: &WeightDiagnostics) {
    let section = page.section("Overlap and balance").paragraph(
        "Weights make treated and untreated patients comparable, which works only where both exist. These are the \
         weights of the model that `deconf predict` uses by default, on the training patients.",
    );
    section.table(overview(&weights.treatments));
    let reading = "The propensity is how likely the treatment was, given the history. Where only one colour is present, \
                   effects are extrapolated. A treatment that usually continues once started has peaks at both ends.";
    section.figure(Figure::new("Overlap", reading, weights.treatments.iter().map(overlap)));
    let reading = "How far treated and untreated rows with the same earlier treatments differ, in the least balanced \
                   inputs. Weighting should bring each between the dashed lines; what it leaves, the outcome model must \
                   adjust for.";
    section.figure(Figure::new("Balance before and after weighting", reading, weights.treatments.iter().map(balance)));
    section.figure(spread(&weights.steps));
}

fn overview(treatments: &[TreatmentDiagnostics]) -> TextTable {
    let extreme = format!("Rows with a propensity within {}% of 0 or 1", 100.0 * EXTREME_PROPENSITY);
    let [before, after] = ["before", "after"].map(|when| format!("Inputs out of balance {when} weighting"));
    let rows = treatments.iter().map(|TreatmentDiagnostics { name, extreme_share, balance, .. }| {
        let out_of_balance = |difference: fn(&Balance) -> f64| {
            let unbalanced = balance.iter().filter(|input| difference(input).abs() > BALANCED);
            format!("{} of {}", unbalanced.count(), balance.len())
        };
        [name.clone(), percent(*extreme_share), out_of_balance(|of| of.before), out_of_balance(|of| of.after)]
    });
    TextTable::new(["Treatment".into(), extreme, before, after], rows)
}

fn overlap(treatment: &TreatmentDiagnostics) -> Plot {
    let x = Axis::new("propensity").percent().range(0.0, 1.0);
    let mut plot = Plot::new(x, Axis::new("share of such rows").percent()).titled(&treatment.name);
    for (name, counts) in [("untreated", &treatment.untreated), ("treated", &treatment.treated)] {
        let (total, width) = (counts.iter().sum::<usize>().max(1) as f64, 1.0 / counts.len() as f64);
        let bins = (0..).map(f64::from).zip(counts);
        let steps = bins.flat_map(|(bin, &rows)| [bin, bin + 1.0].map(|edge| (edge * width, 0.0, rows as f64 / total)));
        plot.add(Trace::band(name, steps).opacity(0.35));
    }
    plot
}

fn balance(treatment: &TreatmentDiagnostics) -> Forest {
    let axis = Axis::new("difference (standard deviations)").rule(-BALANCED).rule(BALANCED);
    let mut forest = Forest::new(axis).titled(&treatment.name);
    let inputs = treatment.balance.iter().enumerate();
    let by_before = inputs.sorted_by(|(_, first), (_, second)| second.before.abs().total_cmp(&first.before.abs()));
    for (rank_before, (rank_after, input)) in by_before.enumerate() {
        if rank_before.min(rank_after) < WORST_INPUTS {
            let before = Mark::point("before weighting", input.before).colour(Colour::Nth(1));
            forest.row(&input.input, [before, Mark::point("after", input.after)], "");
        }
    }
    forest
}

fn spread(steps: &[WeightSummary]) -> Figure {
    let mut forest = Forest::new(Axis::new("weight (log scale)").log().rule(1.0).including(0.5).including(2.0));
    for steps in steps.chunk_by(|first, second| first.outcome == second.outcome) {
        forest.heading(&steps[0].outcome);
        let stride = steps.len().div_ceil(MOST_STEPS);
        for (_, of) in steps.iter().enumerate().filter(|(index, _)| index % stride == 0 || index + 1 == steps.len()) {
            let [least, lower, median, upper, greatest] = of.quartiles;
            let mark = Mark::interval("median and range", median, least, greatest).within("middle half", lower, upper);
            let size = fixed(of.effective_sample_size, 0);
            let note = format!("{size} of {}; {} truncated", count(of.origins), percent(of.truncated));
            forest.row(format!("step {}", of.step), [mark], note);
        }
    }
    let reading = "Weights multiply over steps, so they spread as the forecast lengthens; by default the R-MSN's first step \
                   needs none. Beside each is the effective sample size out of all rows that a forecast starts from: the \
                   smaller it is, the more a few patients decide the forecast.";
    Figure::new("Weights by step of the forecast", reading, [forest])
}
