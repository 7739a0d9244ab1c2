//! The tables of `effect` as text, for the page and the terminal.

use itertools::Itertools;

use crate::effect::{Effects, Estimand, Estimate, Findings, Measure, OutcomeKind, PlanSummary};
use crate::report::toolkit::TextTable;
use crate::report::toolkit::format::{ABSENT, count, interval, number, percent};

/// Stands where the data cannot support a primary estimate.
pub(super) const WITHHELD: &str = "(not supported)";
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

pub(super) fn last_step(estimand: &Estimand) -> usize {
    estimand.steps.last().copied().unwrap_or_default()
}

/// Risks are shown in percent, and their differences in percentage points.
pub(super) fn display_scale(estimand: &Estimand, measure: Measure) -> f64 {
    if estimand.kind == OutcomeKind::Continuous || measure == Measure::Ratio { 1.0 } else { 100.0 }
}

/// "mbp (mmHg)", "death (%)".
pub(super) fn label(estimand: &Estimand, measure: Measure) -> String {
    match (estimand.kind, &estimand.unit) {
        (OutcomeKind::Continuous, Some(unit)) => format!("{} ({unit})", estimand.outcome),
        (OutcomeKind::Continuous, None) => estimand.outcome.clone(),
        _ if measure == Measure::Difference => format!("{} (percentage points)", estimand.outcome),
        _ => format!("{} (%)", estimand.outcome),
    }
}

pub(super) fn cell(estimand: &Estimand, estimate: &Estimate) -> String {
    let scale = display_scale(estimand, estimate.measure);
    match (estimate.lower, estimate.upper) {
        (Some(lower), Some(upper)) => interval(scale * estimate.estimate, scale * lower, scale * upper),
        _ => number(scale * estimate.estimate),
    }
}

fn primary_cell(findings: &Findings, estimand: &Estimand, plan: &PlanSummary, step: usize, measure: Measure) -> String {
    let is_withheld = |name: &str| {
        findings.withheld.iter().any(|own| own.outcome == estimand.outcome && own.plan == name && own.step == step)
    };
    match (findings.primary(&estimand.outcome, &plan.name, step, measure), plan.reference.as_deref()) {
        (Some(estimate), _) => cell(estimand, estimate),
        (None, None) if measure != Measure::Mean => ABSENT.into(),
        (None, reference) if is_withheld(&plan.name) || reference.is_some_and(is_withheld) => WITHHELD.into(),
        _ => ABSENT.into(),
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

    /// To follow a plan's name wherever other estimators are shown at a last step that has no primary estimate.
    pub(super) fn caveat(&self, estimand: &Estimand, plan: &PlanSummary) -> &'static str {
        let primary = self.findings.primary(&estimand.outcome, &plan.name, last_step(estimand), self.headlines().1);
        if primary.is_some() { "" } else { " (not supported)" }
    }

    /// "difference at step 28".
    fn last_headline(&self, estimand: &Estimand) -> String {
        let measure = if self.headlines().1 == Measure::Mean { "mean" } else { "difference" };
        format!("{measure} at step {}", last_step(estimand))
    }

    /// "mbp (mmHg): the mean of mbp after each step".
    pub(super) fn heading(&self, estimand: &Estimand) -> String {
        format!("{}: {}", label(estimand, Measure::Mean), estimand.description)
    }

    /// The units that each criterion left.
    pub(super) fn flow_table(&self) -> TextTable {
        TextTable::of(["units", "number"], self.flow.iter().map(|step| vec![step.criterion.clone(), count(step.units)]))
    }

    /// An outcome's primary estimates with their 95% intervals, at the first steps and a few more.
    pub(super) fn primary_table(&self, estimand: &Estimand) -> TextTable {
        let has = |measure: &Measure| {
            let mut estimates = self.findings.estimates.iter();
            *measure == Measure::Mean || estimates.any(|own| own.measure == *measure && own.outcome == estimand.outcome)
        };
        let measures = [Measure::Mean, Measure::Difference, Measure::Ratio].into_iter().filter(has).collect_vec();
        let from = self.sole_reference().map_or(String::new(), |reference| format!(" from {reference}"));
        let name = |measure: &Measure| match (measure, estimand.kind) {
            (Measure::Mean, OutcomeKind::Continuous) => "mean".into(),
            (Measure::Mean, _) => "risk (%)".into(),
            (Measure::Difference, OutcomeKind::Continuous) => format!("difference{from}"),
            (Measure::Difference, _) => format!("difference{from} (points)"),
            (Measure::Ratio, _) => "ratio".into(),
        };
        let when = |step: usize| self.duration(step).map_or(step.to_string(), |time| format!("{step} ({time})"));
        let row = |(step, (index, plan)): (usize, (usize, &PlanSummary))| {
            let cells = measures.iter().map(|&measure| primary_cell(&self.findings, estimand, plan, step, measure));
            [if index == 0 { when(step) } else { String::new() }, plan.name.clone()].into_iter().chain(cells).collect()
        };
        let rows = spread(&estimand.steps).into_iter().cartesian_product(self.plans.iter().enumerate());
        TextTable::of(["after step".into(), "plan".into()].into_iter().chain(measures.iter().map(name)), rows.map(row))
    }

    /// Every estimator's difference at an outcome's last step, a column for each plan.
    pub(super) fn estimator_table(&self, estimand: &Estimand) -> TextTable {
        let (step, (plans, measure)) = (last_step(estimand), self.headlines());
        let of = |plan: &PlanSummary| {
            self.findings.of(&estimand.outcome, &plan.name, measure).filter(|own| own.step == step).collect_vec()
        };
        let estimates = plans.iter().map(|plan| of(plan)).collect_vec();
        let methods = estimates
            .iter()
            .flatten()
            .sorted_by_key(|own| (own.estimator as u8, own.adjustment))
            .map(|own| own.method())
            .dedup();
        let row = |method: String| {
            let show = |own: &&Estimate| {
                if plans.len() > 2 {
                    number(display_scale(estimand, measure) * own.estimate)
                } else {
                    cell(estimand, own)
                }
            };
            let cells =
                estimates.iter().map(|own| own.iter().find(|own| own.method() == method).map_or(ABSENT.into(), show));
            std::iter::once(method.clone()).chain(cells).collect()
        };
        TextTable::of(
            std::iter::once(self.last_headline(estimand))
                .chain(plans.iter().map(|plan| plan.name.clone() + self.caveat(estimand, plan))),
            methods.map(row),
        )
    }

    /// Each subgroup's primary difference at an outcome's last step.
    pub(super) fn subgroup_table(&self, estimand: &Estimand) -> TextTable {
        let (step, (plans, measure)) = (last_step(estimand), self.headlines());
        let rows =
            self.subgroups.iter().cartesian_product(plans).filter(|(group, plan)| group.findings.has_plan(&plan.name));
        let rows = rows.map(|(group, plan)| {
            let cell = primary_cell(&group.findings, estimand, plan, step, measure);
            vec![group.name.clone(), plan.name.clone(), count(group.findings.origins), cell]
        });
        TextTable::of(["subgroup", "plan", "origins", &self.last_headline(estimand)], rows)
    }

    /// Each plan's support at the first steps and a few more.
    pub(super) fn support_table(&self) -> TextTable {
        let (support, steps) = (&self.findings.support, spread(&(1..=self.horizon).collect_vec()));
        let measured =
            support.iter().take(1).flat_map(|own| own.measured.keys()).map(|name| format!("{name} measured"));
        let rows = support.iter().filter(|own| steps.contains(&own.step)).map(|own| {
            let plan = if own.step == 1 { own.plan.clone() } else { String::new() };
            let cells = [
                plan,
                own.step.to_string(),
                count(own.followers),
                count(own.effective_sample_size as usize),
                number(own.largest_weight),
            ];
            cells.into_iter().chain(own.measured.values().map(|&share| percent(share))).collect()
        });
        let header = ["plan", "step", "followers", "effective patients", "largest weight"].map(String::from);
        TextTable::of(header.into_iter().chain(measured), rows)
    }

    /// For each plan with withheld estimates: which, and why at the last such step.
    pub(super) fn withheld_in_words(&self) -> Vec<String> {
        let mut lines = vec![];
        for plan in &self.plans {
            let reasons = self.estimands.iter().filter_map(|estimand| {
                let own = self
                    .findings
                    .withheld
                    .iter()
                    .filter(|own| own.plan == plan.name && own.outcome == estimand.outcome);
                let (steps, last) = (own.clone().map(|own| own.step).collect_vec(), own.clone().next_back()?);
                let runs = steps.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
                    [first, .., last] => format!("{first} to {last}"),
                    _ => run[0].to_string(),
                });
                let (runs, at) = (runs.format(", "), last.step);
                let when =
                    if steps.len() == 1 { format!("step {at}:") } else { format!("steps {runs}. At step {at},") };
                Some((format!("{when} {}", last.reason), &estimand.outcome))
            });
            for (reason, outcomes) in &reasons.chunk_by(|own| own.0.clone()) {
                let outcomes = outcomes.map(|own| own.1).join(", ");
                lines.push(format!("No primary estimate of {outcomes} under `{}` at {reason}.", plan.name));
            }
        }
        lines
    }
}
