//! The tables of `effect` as text, for the page and the terminal.

use itertools::{Itertools, chain, iproduct};

use crate::effect::{Effects, Estimand, Estimate, Findings, Measure, OutcomeKind, PlanSummary, Withheld};
use crate::report::toolkit::TextTable;
use crate::report::toolkit::format::{ABSENT, count, interval, number, percent};

/// Stands where the data cannot support a primary estimate.
pub const WITHHELD: &str = "(not supported)";
/// The steps in a table after the first two; the charts and the files have them all.
const LATER_STEPS: usize = 4;

/// The first two steps, where effects often are largest, and a few more up to the last.
fn spread(steps: &[usize]) -> Vec<usize> {
    let stride = steps.len().div_ceil(LATER_STEPS).max(1);
    let is_shown = |at: usize| {
        steps.len() <= LATER_STEPS + 2 || at < 2 || (at + 1).is_multiple_of(stride) || at + 1 == steps.len()
    };
    (0..steps.len()).filter(|&at| is_shown(at)).map(|at| steps[at]).collect()
}

pub fn last_step(estimand: &Estimand) -> usize {
    estimand.steps.last().copied().unwrap_or_default()
}

/// Risks are shown in percent, and their differences in percentage points.
pub fn display_scale(estimand: &Estimand, measure: Measure) -> f64 {
    if estimand.kind == OutcomeKind::Continuous || measure == Measure::Ratio { 1.0 } else { 100.0 }
}

/// "mbp (mmHg)", "death (%)".
pub fn label(estimand: &Estimand, measure: Measure) -> String {
    match (estimand.kind, &estimand.unit) {
        (OutcomeKind::Continuous, Some(unit)) => format!("{} ({unit})", estimand.outcome),
        (OutcomeKind::Continuous, None) => estimand.outcome.clone(),
        _ if measure == Measure::Difference => format!("{} (percentage points)", estimand.outcome),
        _ => format!("{} (%)", estimand.outcome),
    }
}

/// An estimate and the ends of its interval, as they are shown. An end that it lacks is NaN.
pub fn scaled(estimand: &Estimand, estimate: &Estimate) -> [f64; 3] {
    let values = [Some(estimate.estimate), estimate.lower, estimate.upper];
    values.map(|value| display_scale(estimand, estimate.measure) * value.unwrap_or(f64::NAN))
}

pub fn cell(estimand: &Estimand, estimate: &Estimate) -> String {
    let [value, lower, upper] = scaled(estimand, estimate);
    if lower.is_nan() || upper.is_nan() { number(value) } else { interval(value, lower, upper) }
}

fn primary_cell(findings: &Findings, estimand: &Estimand, plan: &PlanSummary, step: usize, measure: Measure) -> String {
    let is_withheld = |name: &str| findings.withheld_of(&estimand.outcome, name).any(|withheld| withheld.step == step);
    match (findings.primary(&estimand.outcome, &plan.name, step, measure), plan.reference.as_deref()) {
        (Some(estimate), _) => cell(estimand, estimate),
        (None, None) if measure != Measure::Mean => ABSENT.into(),
        (None, reference) if is_withheld(&plan.name) || reference.is_some_and(is_withheld) => WITHHELD.into(),
        _ => ABSENT.into(),
    }
}

impl Findings {
    pub(super) fn withheld_of(&self, outcome: &str, plan: &str) -> impl Iterator<Item = &Withheld> {
        self.withheld.iter().filter(move |withheld| withheld.outcome == outcome && withheld.plan == plan)
    }
}

impl Effects {
    /// The plans that have a reference, with differences; or a lone plan, with its mean.
    pub(super) fn headlines(&self) -> (Vec<&PlanSummary>, Measure) {
        let compared = self.plans.iter().filter(|plan| plan.reference.is_some()).collect_vec();
        if compared.is_empty() { (self.plans.iter().collect(), Measure::Mean) } else { (compared, Measure::Difference) }
    }

    /// The plan that every other is compared with, if there is one.
    pub(super) fn sole_reference(&self) -> Option<&str> {
        self.plans.iter().filter_map(|plan| plan.reference.as_deref()).all_equal_value().ok()
    }

    /// Every estimator's headline for a plan.
    pub(super) fn at_last_step(&self, estimand: &Estimand, plan: &PlanSummary) -> impl Iterator<Item = &Estimate> {
        let estimates = self.findings.of(&estimand.outcome, &plan.name, self.headlines().1);
        estimates.filter(|estimate| estimate.step == last_step(estimand))
    }

    /// To follow a plan's name wherever other estimators are shown at a last step that has no primary estimate.
    pub(super) fn caveat(&self, estimand: &Estimand, plan: &PlanSummary) -> &'static str {
        if self.at_last_step(estimand, plan).any(|estimate| estimate.primary) { "" } else { " (not supported)" }
    }

    /// A difference's label and the factor by which it is shown.
    pub(super) fn shown_as(&self, outcome: &str) -> (String, f64) {
        let shown = |estimand| (label(estimand, Measure::Difference), display_scale(estimand, Measure::Difference));
        self.estimands.iter().find(|estimand| estimand.outcome == outcome).map_or((outcome.into(), 1.0), shown)
    }
}

/// "difference at step 28".
fn last_headline(estimand: &Estimand, measure: Measure) -> String {
    format!("{} at step {}", if measure == Measure::Mean { "mean" } else { "difference" }, last_step(estimand))
}

/// An outcome's primary estimates with their 95% intervals, at the first steps and a few more.
pub fn primary(effects: &Effects, estimand: &Estimand) -> TextTable {
    let estimates = effects.findings.estimates.iter().filter(|estimate| estimate.outcome == estimand.outcome);
    let from = effects.sole_reference().map_or(String::new(), |reference| format!(" from {reference}"));
    let (mean, unit) = if estimand.kind == OutcomeKind::Continuous { ("mean", "") } else { ("risk (%)", " (points)") };
    let difference = format!("difference{from}{unit}");
    let mut columns = vec![(Measure::Mean, mean), (Measure::Difference, &difference), (Measure::Ratio, "ratio")];
    columns.retain(|&(measure, _)| measure == Measure::Mean || estimates.clone().any(|any| any.measure == measure));
    let when = |step: usize| effects.duration(step).map_or(step.to_string(), |time| format!("{step} ({time})"));
    let rows = iproduct!(spread(&estimand.steps), effects.plans.iter().enumerate()).map(|(step, (index, plan))| {
        let cells = columns.iter().map(move |column| primary_cell(&effects.findings, estimand, plan, step, column.0));
        chain([if index == 0 { when(step) } else { String::new() }, plan.name.clone()], cells)
    });
    TextTable::new(chain(["after step", "plan"], columns.iter().map(|column| column.1)), rows)
}

/// Every estimator's difference at an outcome's last step, a column for each plan.
pub fn estimators(effects: &Effects, estimand: &Estimand) -> TextTable {
    let (plans, measure) = effects.headlines();
    let estimates = plans.iter().flat_map(|plan| effects.at_last_step(estimand, plan));
    let methods = estimates.sorted_by_key(|by| (by.estimator as u8, by.adjustment)).map(Estimate::method).dedup();
    let show =
        |estimate| if plans.len() > 2 { number(scaled(estimand, estimate)[0]) } else { cell(estimand, estimate) };
    let rows = methods.map(|method| {
        let of = |plan| effects.at_last_step(estimand, plan).find(|estimate| estimate.method() == method);
        chain([method.clone()], plans.iter().map(|plan| of(plan).map_or(ABSENT.into(), show))).collect_vec()
    });
    let names = plans.iter().map(|plan| plan.name.clone() + effects.caveat(estimand, plan));
    TextTable::new(chain([last_headline(estimand, measure)], names), rows)
}

/// Each subgroup's primary difference at an outcome's last step.
pub fn subgroups(effects: &Effects, estimand: &Estimand) -> TextTable {
    let (plans, measure) = effects.headlines();
    let rows = iproduct!(&effects.subgroups, plans).filter(|(group, plan)| group.findings.has_plan(&plan.name));
    let rows = rows.map(|(group, plan)| {
        let cell = primary_cell(&group.findings, estimand, plan, last_step(estimand), measure);
        [group.name.clone(), plan.name.clone(), count(group.findings.origins), cell]
    });
    TextTable::new(["subgroup", "plan", "origins", &last_headline(estimand, measure)], rows)
}

/// Each plan's support at the first steps and a few more.
pub fn support(effects: &Effects) -> TextTable {
    let (support, steps) = (&effects.findings.support, spread(&(1..=effects.horizon).collect_vec()));
    let measured = support.iter().take(1).flat_map(|at| at.measured.keys()).map(|name| format!("{name} measured"));
    let rows = support.iter().filter(|at| steps.contains(&at.step)).map(|at| {
        let plan = if at.step == 1 { at.plan.clone() } else { String::new() };
        let (followers, effective) = (count(at.followers), count(at.effective_sample_size as usize));
        let measured = at.measured.values().map(|&share| percent(share));
        chain([plan, at.step.to_string(), followers, effective, number(at.largest_weight)], measured)
    });
    let header = ["plan", "step", "followers", "effective patients", "largest weight"].map(String::from);
    TextTable::new(chain(header, measured), rows)
}
