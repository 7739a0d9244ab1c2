//! How strong a hidden cause must be to cancel each contrast.

use itertools::{Itertools, chain};

use crate::effect::sensitivity::{Robustness, Threshold};
use crate::effect::{Effects, Estimand, Measure};
use crate::report::toolkit::format::{ABSENT, fixed, number, percent};
use crate::report::toolkit::{Axis, Colour, Figure, Forest, Mark, Plot, Section, TextTable, Trace};

/// Past this many contrasts, a sentence for each would bury the table.
const MOST_SENTENCES: usize = 6;
const MOST_CHARTS: usize = 12;

pub fn add(effects: &Effects, section: &mut Section) {
    let contrasts = &shown(effects, false);
    if contrasts.is_empty() {
        return;
    }
    let mut legend = String::from(
        "This is how strong a hidden cause of treatment and outcome must be to cancel each estimate and, in brackets, \
         for its interval to include no effect.",
    );
    if contrasts.iter().any(|contrast| contrast.variance_share.is_some()) {
        legend += " The share of variance is what it must explain of both, beyond the history.";
    }
    if contrasts.iter().any(|contrast| contrast.e_value.is_some()) {
        legend += " The E-value is the risk ratio that it needs with both.";
    }
    if contrasts.iter().any(|contrast| contrast.gamma.is_some()) {
        legend += " Γ is the factor by which it must change each step's odds of following the plans.";
    }
    legend += " The strongest measured confounder is there for scale; its odds are per standard deviation or category.";
    section.paragraph(legend).table(table(effects, contrasts)).list(&sentences(effects, contrasts));
    if !effects.settings.sensitivity.gammas.is_empty() {
        section.table(gamma_table(effects, contrasts));
    }

    let shares = effects.estimands.iter().map(|estimand| share_chart(estimand, contrasts));
    let reading = "The share of the remaining variance of both treatment and outcome that a hidden cause must explain. \
                   An effect is fragile if a cause as strong as the strongest measured one would be enough.";
    section.figure(Figure::new("Strength needed to cancel each next-step effect", reading, shares));

    let gammas = contrasts.iter().filter_map(|contrast| gamma_chart(effects, contrast)).take(MOST_CHARTS);
    let reading = "The range of the difference if a hidden cause may change each step's odds of following the plans by \
                   up to Γ. The outer band adds sampling error. Over many steps the bounds are cautious.";
    section.figure(Figure::new("Bounds as hidden confounding grows", reading, gammas));
}

pub fn add_subgroups(effects: &Effects, section: &mut Section) {
    let contrasts = shown(effects, true);
    if !contrasts.is_empty() && !effects.settings.by.is_empty() {
        section.heading("In subgroups").table(table(effects, &contrasts));
    }
}

/// Each contrast at its first and last steps with a primary estimate, for all origins or else for the subgroups.
fn shown(effects: &Effects, subgroups: bool) -> Vec<&Robustness> {
    let all = effects.sensitivity.iter().flat_map(|sensitivity| &sensitivity.robustness);
    let chosen = all.filter(|contrast| contrast.subgroup.is_some() == subgroups);
    let key = |of: &Robustness| (of.subgroup.clone(), of.outcome.clone(), of.plan.clone());
    let steps = chosen.clone().map(|contrast| (key(contrast), contrast.step)).into_group_map();
    let is_end = |steps: &[usize], step| [steps.first(), steps.last()].contains(&Some(&step));
    chosen.filter(|contrast| is_end(&steps[&key(contrast)], contrast.step)).collect()
}

fn factor(value: f64) -> String {
    fixed(value, 2)
}

/// "1.52 [1.21]": for the estimate, and for its interval.
fn threshold(Threshold { estimate, interval }: Threshold, show: fn(f64) -> String, beyond: &str) -> String {
    format!("{} [{}]", estimate.map_or(beyond.into(), show), interval.map_or(beyond.into(), show))
}

fn largest_gamma(contrast: &Robustness) -> String {
    contrast.gamma_bounds.last().map_or(String::new(), |bound| format!("over {}", bound.gamma))
}

fn table(effects: &Effects, contrasts: &[&Robustness]) -> TextTable {
    let rows = contrasts.iter().map(|contrast| {
        let Robustness { subgroup, outcome, plan, step, variance_share, e_value, gamma, benchmark, .. } = contrast;
        let benchmark = benchmark.as_ref().map(|benchmark| {
            let share = variance_share.and_then(|share| share.benchmark_share).map(percent);
            let odds = gamma.or(*e_value).map(|_| format!("odds ×{}", factor(benchmark.odds_ratio)));
            chain!([benchmark.covariate.clone()], share, odds).join(", ")
        });
        let share = variance_share.map(|share| threshold(share.needed, percent, ABSENT));
        let e_value = e_value.map(|e_value| threshold(e_value, factor, ABSENT));
        let gamma = gamma.map(|gamma| threshold(gamma, factor, &largest_gamma(contrast)));
        let step = (effects.horizon > 1).then(|| step.to_string());
        vec![subgroup.clone(), Some(outcome.clone()), Some(plan.clone()), step, share, e_value, gamma, benchmark]
    });
    let header = ["subgroup", "outcome", "plan", "step", "share of variance", "E-value", "Γ", "strongest measured"];
    TextTable::sparse(header.map(String::from).into(), rows.collect())
}

/// The bounds at each Γ that the user named, with sampling error.
fn gamma_table(effects: &Effects, contrasts: &[&Robustness]) -> TextTable {
    let asked = &effects.settings.sensitivity.gammas;
    let rows = contrasts.iter().map(|contrast| {
        let (label, scale) = effects.shown_as(&contrast.outcome);
        let bounds = asked.iter().map(|&gamma| {
            let bound = contrast.gamma_bounds.iter().find(|bound| bound.gamma == gamma)?;
            Some(format!("{} to {}", number(scale * bound.lower?), number(scale * bound.upper?)))
        });
        chain([label, contrast.plan.clone(), contrast.step.to_string()].map(Some), bounds).collect()
    });
    let bounds = asked.iter().map(|gamma| format!("bounds at Γ = {gamma}"));
    TextTable::sparse(chain(["outcome", "plan", "step"].map(String::from), bounds).collect(), rows.collect())
}

/// Sentences on the contrasts whose intervals show an effect: all if they are few, or each outcome's largest.
fn sentences(effects: &Effects, contrasts: &[&Robustness]) -> Vec<String> {
    let shows_effect = |Robustness { outcome, plan, step, difference, .. }: &&Robustness| {
        let mut estimates = effects.findings.of(outcome, plan, Measure::Difference);
        let judged = estimates.find(|estimate| estimate.step == *step && estimate.estimate == *difference);
        judged.and_then(|judged| judged.lower.zip(judged.upper)).is_some_and(|(lower, upper)| lower * upper > 0.0)
    };
    let mut contrasts = contrasts.iter().copied().filter(shows_effect).collect_vec();
    if contrasts.is_empty() {
        return vec!["Each of these intervals already includes no effect.".into()];
    }
    if contrasts.len() > MOST_SENTENCES {
        let by_size = contrasts.iter().copied().sorted_by(|a, b| b.difference.abs().total_cmp(&a.difference.abs()));
        let largest = by_size.unique_by(|contrast| &contrast.outcome).collect_vec();
        contrasts.retain(|contrast| largest.contains(contrast));
    }
    contrasts.into_iter().filter_map(|contrast| sentence(effects, contrast)).collect()
}

fn sentence(effects: &Effects, contrast: &Robustness) -> Option<String> {
    let Robustness { outcome, plan, step, variance_share, e_value, gamma, .. } = contrast;
    let when = if effects.horizon > 1 { format!(" after {}", effects.step_in_words(*step)) } else { String::new() };
    let share = variance_share.and_then(|share| share.needed.estimate).map(percent);
    let e_value = e_value.and_then(|e_value| e_value.estimate).map(factor);
    let odds = gamma.map(|gamma| gamma.estimate.map_or(largest_gamma(contrast), factor));
    let ways = chain!(
        share.map(|share| format!("explain {share} of the remaining variance of both the treatment and {outcome}")),
        e_value.map(|value| format!("have a risk ratio of {value} with both treatment and outcome")),
        odds.map(|odds| format!("change each step's odds of following the plans by a factor of {odds}")),
    );
    let ways = ways.reduce(|first, second| format!("{first}, or {second}"))?;
    let mut text = format!("To cancel the effect of `{plan}` on {outcome}{when}, a hidden cause must {ways}.");
    if let Some(benchmark) = &contrast.benchmark {
        let strength = match variance_share.and_then(|share| share.benchmark_share) {
            Some(share) if gamma.is_none() => format!("amounts to {}", percent(share)),
            _ => format!("multiplies the odds of {} by {}", benchmark.treatment, factor(benchmark.odds_ratio)),
        };
        text += &format!(" The strongest measured confounder, {}, {strength}.", benchmark.covariate);
    }
    Some(text)
}

fn share_chart(Estimand { outcome, .. }: &Estimand, contrasts: &[&Robustness]) -> Forest {
    let mut forest = Forest::new(Axis::new("share of remaining variance").percent().including(0.0)).titled(outcome);
    for contrast in contrasts.iter().filter(|contrast| contrast.outcome == *outcome) {
        let Some(share) = contrast.variance_share else { continue };
        let marks = chain!(
            share.needed.estimate.map(|share| Mark::point("cancels the estimate", share)),
            share.needed.interval.map(|share| Mark::point("interval reaches no effect", share)),
            share.benchmark_share.map(|share| Mark::point("strongest measured covariate", share)),
        );
        forest.row(&contrast.plan, marks, share.needed.estimate.map_or(String::new(), percent));
    }
    forest
}

fn gamma_chart(effects: &Effects, contrast: &Robustness) -> Option<Plot> {
    // Far past the tipping point, the bands would dwarf the part that matters.
    let end = contrast.gamma?.estimate.map_or(f64::INFINITY, |tipping| tipping * tipping);
    let shown = contrast.gamma_bounds.iter().take_while(|bound| bound.gamma < end).count().max(3) + 1;
    let (bounds, (label, scale)) = (contrast.gamma_bounds.iter().take(shown), effects.shown_as(&contrast.outcome));
    let title = format!("{} on {}, after {}", contrast.plan, contrast.outcome, effects.step_in_words(contrast.step));
    let mut plot = Plot::new(Axis::new("Γ"), Axis::new(label).rule(0.0)).titled(title);
    let outer = bounds.clone().filter_map(|bound| Some((bound.gamma, scale * bound.lower?, scale * bound.upper?)));
    let inner = bounds.clone().map(|bound| (bound.gamma, scale * bound.low, scale * bound.high));
    let estimate = bounds.map(|bound| (bound.gamma, scale * contrast.difference));
    plot.add(Trace::band("with sampling error", outer).colour(Colour::Grey));
    plot.add(Trace::band("bounds", inner).colour(Colour::Nth(0)));
    plot.add(Trace::line("estimate", estimate).dashed().colour(Colour::Nth(0)));
    Some(plot)
}
