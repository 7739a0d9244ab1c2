//! The verdict, and the figures behind it.

use itertools::{Itertools, chain};

use crate::factor::checks::{Checks, Dependence, Gain, Predictive, Status, TreatmentCheck, Verdict};
use crate::panel::Summary;
use crate::report::toolkit::format::{ABSENT, count, fixed, p_value, percent};
use crate::report::toolkit::{Axis, Colour, Figure, Forest, HeatMap, Mark, Page, Plot, Section, TextTable, Trace};
use crate::stats::Z_95;

/// Beyond this many pairs, the forest shows the strongest and a heat map shows all.
const MOST_PAIRS: usize = 10;

/// Adds the verdict in a box.
pub(super) fn call_out(section: &mut Section, checks: &Checks) {
    let (status, word) = match checks.verdict {
        Verdict::Pass => (Status::Pass, "Pass"),
        Verdict::Warn => (Status::Warn, "Warning"),
        Verdict::Fail => (Status::Fail, "Fail"),
    };
    section.callout(status, &format!("{word}. {}.", checks.headline), std::slice::from_ref(&checks.meaning));
}

pub(super) fn add_verdict(page: &mut Page, checks: &Checks, notes: &[String]) {
    let findings = checks.findings.iter().map(|finding| (finding.status, finding.check.title(), finding.text.clone()));
    let section = page.section("Verdict");
    call_out(section, checks);
    section.heading("What to try next").list(&checks.advice).heading("What each check found");
    if !checks.treatments.is_empty() {
        section.paragraph(
            "The factor model reads each patient's history and infers a substitute: a stand-in for whatever drives \
             several treatments but was not recorded, such as how ill the patient looked. Log-loss measures how \
             much the real treatments surprise it, and a residual is a treatment less its predicted chance.",
        );
    }
    section.findings(findings.collect());
    if !notes.is_empty() {
        section.heading("Notes on this fit").list(notes);
    }
}

pub(super) fn add_figures(page: &mut Page, checks: &Checks, cohort: &Summary) {
    if checks.treatments.is_empty() && checks.dependence.pairs.is_empty() {
        return;
    }
    let section = page.section("Checks");
    if !checks.treatments.is_empty() {
        let patients = count(checks.patients);
        let drawn = format!(", drawn at random from {}", count(checks.available_patients));
        let sampled = if checks.patients < checks.available_patients { &drawn } else { "" };
        section.paragraph(format!(
            "The factor model predicts each treatment from the row's inputs and the substitute. It is checked on \
             {patients} patients that it did not train on{sampled}."
        ));
    }
    if !checks.dependence.pairs.is_empty() {
        section.figure(dependence(&checks.dependence));
    }
    if let Some(overall) = checks.predictive {
        section.figure(p_values(checks, cohort)).figure(mean_p_values(overall, &checks.treatments));
    }
    if !checks.treatments.is_empty() {
        section.figure(calibration(&checks.treatments)).heading("What could predict the treatments better").paragraph(
            "Log-loss measures how surprising the real treatments are to a model, in nats per row: lower is better. \
             The last three columns give the share of it saved, with its 95% margin. A second model and more history \
             should save next to nothing; a useful substitute saves something.",
        );
        section.table(losses(&checks.treatments));
    }
}

fn p_values(checks: &Checks, cohort: &Summary) -> Figure {
    let ends = [checks.steps.first(), checks.steps.last()].into_iter().flatten().map(|step| step.time as f64).dedup();
    let x = Axis::steps(cohort.step_seconds, "since the first row");
    let mut plot = Plot::new(x, Axis::new("p-value").range(0.0, 1.0).rule(0.5));
    let band = ends.map(|time| (time, 0.025, 0.975));
    let points = checks.steps.iter().map(|step| (step.time as f64, step.p_value));
    plot.add(Trace::band("where a right model puts 95% of steps", band).colour(Colour::Grey));
    plot.add(Trace::points("all treatments together", points));
    let reading = "Each point asks whether the real treatments of a step look like ones drawn from the model. Under a right \
                   model the points scatter evenly from 0 to 1. A run near 0 means overconfidence, and one near 1 the opposite.";
    Figure::new("Predictive p-values over time", reading, [plot])
}

fn mean_p_values(overall: Predictive, treatments: &[TreatmentCheck]) -> Figure {
    let mut forest = Forest::new(Axis::new("mean p-value over steps").range(0.0, 1.0).rule(0.5));
    let each = treatments.iter().filter_map(|treatment| Some((treatment.name.as_str(), treatment.predictive?)));
    for (name, predictive) in [("all together", overall)].into_iter().chain(each) {
        let Predictive { mean_p_value, lower, upper, excess_loss, .. } = predictive;
        let marks = [Mark::point("observed", mean_p_value).within("expected 95% of the time", lower, upper)];
        forest.row(name, marks, format!("{mean_p_value:.2}; excess log-loss {}", fixed(excess_loss, 3)));
    }
    let reading = "The point should lie in its band. In a large cohort it leaves the band for a trifle, so it counts against \
                   the model only if the excess log-loss is 0.02 or more in size.";
    Figure::new("Mean p-value of each treatment", reading, [forest])
}

fn dependence(dependence: &Dependence) -> Figure {
    let (pairs, patients, rows) = (&dependence.pairs, count(dependence.patients), count(dependence.rows));
    let mut forest = Forest::new(Axis::new("correlation of residuals").rule(0.0).including(-0.05).including(0.05));
    let strongest = pairs.iter().sorted_by(|a, b| b.correlation.abs().total_cmp(&a.correlation.abs()));
    for pair in strongest.take(MOST_PAIRS) {
        let (correlation, odds_ratio) = (fixed(pair.correlation, 3), fixed(pair.odds_ratio, 2));
        let note = format!("{correlation}; OR {odds_ratio}; p {}", p_value(pair.p_value));
        let mark = Mark::interval("", pair.correlation, pair.lower, pair.upper);
        forest.row(format!("{} and {}", pair.first, pair.second), [mark], note);
    }
    let title = "Dependence left between treatments";
    let reading = format!(
        "The method assumes that, given the history and the substitute, treatments are decided independently. \
         Then each 95% interval should hold 0. A correlation of either sign points to a shared hidden cause, or to \
         one treatment prompting another; even 0.03 can go with much bias. For rare treatments, go by the \
         odds ratio (OR) beside it, which errs towards 1. From {rows} rows of {patients} patients."
    );
    if pairs.len() <= MOST_PAIRS {
        return Figure::new(title, &reading, [forest]);
    }
    let columns = pairs.iter().map(|pair| pair.first.clone()).unique().collect_vec();
    let rows = pairs.iter().map(|pair| pair.second.clone()).unique().collect_vec();
    let cell = |row: &String, column: &String| {
        pairs.iter().find(|pair| pair.first == *column && pair.second == *row).map_or(f64::NAN, |pair| pair.correlation)
    };
    let values = rows.iter().map(|row| columns.iter().map(|column| cell(row, column)).collect()).collect();
    let map = HeatMap { title: "All pairs".into(), rows, columns, values, limit: 0.15 };
    Figure::new(title, &reading, [forest.titled("The strongest pairs")]).and(map)
}

fn calibration(treatments: &[TreatmentCheck]) -> Figure {
    let plot = |treatment: &TreatmentCheck| {
        let bins = &treatment.calibration.bins;
        let highest = bins.iter().map(|bin| bin.predicted.max(bin.observed)).fold(0.01, f64::max);
        let axis = |label| Axis::new(label).percent().including(0.0).including(highest);
        let mut plot = Plot::new(axis("predicted chance"), axis("share treated")).titled(&treatment.name);
        plot.add(Trace::line("perfect", [(0.0, 0.0), (highest, highest)]).dashed().colour(Colour::Grey));
        let band = bins.iter().map(|bin| {
            let margin = Z_95 * bin.standard_error;
            (bin.predicted, (bin.observed - margin).max(0.0), (bin.observed + margin).min(1.0))
        });
        let name = "observed, with its 95% interval";
        plot.add(Trace::band(name, band)).add(Trace::line(name, bins.iter().map(|bin| (bin.predicted, bin.observed))));
        plot
    };
    let reading = "Held-out rows are grouped by their predicted chance of treatment. On the dashed line, treatment is given \
                   as often as the model says.";
    Figure::new("Calibration", reading, treatments.iter().map(plot))
}

fn losses(treatments: &[TreatmentCheck]) -> TextTable {
    let saved = |gain: Gain| {
        // A probe that cannot beat the model leaves it as it is.
        if gain.estimate == 0.0 {
            return "0%".into();
        }
        let margin = Gain { estimate: Z_95 * gain.standard_error, ..gain };
        format!("{} ± {}", fixed(100.0 * gain.share(), 1), percent(margin.share()))
    };
    let losses = ["Treatment", "Log-loss with no inputs", "Log-loss of the model"];
    let header = chain(losses, ["Saved by a second model", "Saved by more history", "Saved by the substitute"]);
    let rows = treatments.iter().map(|of| {
        let losses = [of.constant_log_loss, of.log_loss].map(|loss| fixed(loss, 3));
        let gains = [Some(of.inputs), of.memory, Some(of.substitute)].map(|gain| gain.map_or(ABSENT.into(), saved));
        chain!([of.name.clone()], losses, gains)
    });
    TextTable::new(header, rows)
}
