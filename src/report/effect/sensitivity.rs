//! The sections on hidden confounding.

use itertools::Itertools;

use super::passages::{self, add};
use crate::effect::Effects;
use crate::effect::sensitivity::{Bias, Factors, Leftover, NextStepEffects, Robustness};
use crate::report::toolkit::format::{ABSENT, fixed, percent};
use crate::report::toolkit::{Axis, Chart, Colour, Figure, Forest, Mark, Page, Plot, Section, TextTable, Trace};

const MOST_CHARTS: usize = 12;

/// Adds the sections that the results have material for.
pub(super) fn add_sections(effects: &Effects, page: &mut Page) {
    let Some(sensitivity) = &effects.sensitivity else { return };
    if !sensitivity.robustness.is_empty() {
        robustness(effects, page.section("How strong a hidden cause must be"));
    }
    if let Some(own) = &sensitivity.leftover {
        leftover(effects, own, page.section("What the treatments still share"));
    }
    if !sensitivity.negative_outcomes.is_empty() {
        add(
            page.section("Negative outcomes"),
            sensitivity.negative_outcomes.iter().flat_map(passages::negative_outcome),
        );
    }
}

fn robustness(effects: &Effects, section: &mut Section) {
    let (contrasts, subgroups) = (effects.shown_robustness(false), effects.shown_robustness(true));
    add(section, passages::robustness(effects));

    let by_outcome = contrasts.iter().copied().into_group_map_by(|own| &own.outcome);
    let shares = effects.estimands.iter().filter_map(|estimand| share_chart(by_outcome.get(&estimand.outcome)?));
    let reading = "The share of the remaining variance of both treatment and outcome that a hidden cause must explain. \
                   An effect is fragile if a cause as strong as the strongest measured one would be enough.";
    section.figure(Figure::new("Strength needed to cancel each next-step effect", reading).with_all(shares));

    let gammas = contrasts.iter().filter_map(|own| gamma_chart(effects, own)).take(MOST_CHARTS);
    let reading = "The range of the difference if a hidden cause may change each step's odds of following the plans by \
                   up to Γ. The outer band adds sampling error. Over many steps the bounds are cautious.";
    section.figure(Figure::new("Bounds as hidden confounding grows", reading).with_all(gammas));
    if !subgroups.is_empty() && !effects.settings.by.is_empty() {
        section.heading("In subgroups").table(effects.robustness_table(&subgroups));
    }
}

fn share_chart(contrasts: &[&Robustness]) -> Option<Forest> {
    let axis = Axis::new("share of remaining variance").percent().including(0.0);
    let (mut forest, mut has_rows) = (Forest::new(axis).titled(&contrasts.first()?.outcome), false);
    for (own, share) in contrasts.iter().filter_map(|own| Some((own, own.variance_share?))) {
        let marks = [
            ("cancels the estimate", share.needed.estimate),
            ("interval reaches no effect", share.needed.interval),
            ("strongest measured covariate", share.benchmark_share),
        ];
        let marks = marks.into_iter().filter_map(|(name, value)| Some(Mark::point(name, value?)));
        forest.row(&own.plan, marks, share.needed.estimate.map_or(String::new(), percent));
        has_rows = true;
    }
    has_rows.then_some(forest)
}

fn gamma_chart(effects: &Effects, own: &Robustness) -> Option<Plot> {
    // Far past the tipping point, the bands would dwarf the part that matters.
    let end = own.gamma?.estimate.map_or(f64::INFINITY, |tipping| tipping * tipping);
    let shown = own.gamma_bounds.iter().take_while(|bound| bound.gamma < end).count().max(3) + 1;
    let (bounds, (label, scale)) = (own.gamma_bounds.iter().take(shown), effects.shown_as(&own.outcome));
    let title = format!("{} on {}, after {}", own.plan, own.outcome, effects.step_in_words(own.step));
    let mut plot = Plot::new(Axis::new("Γ"), Axis::new(label).rule(0.0)).titled(title);
    let outer = bounds.clone().filter_map(|bound| Some((bound.gamma, scale * bound.lower?, scale * bound.upper?)));
    let inner = bounds.clone().map(|bound| (bound.gamma, scale * bound.low, scale * bound.high));
    plot.add(Trace::band("with sampling error", outer).colour(Colour::Grey));
    plot.add(Trace::band("bounds", inner).colour(Colour::Nth(0)));
    plot.add(
        Trace::line("estimate", bounds.map(|bound| (bound.gamma, scale * own.difference)))
            .dashed()
            .colour(Colour::Nth(0)),
    );
    Some(plot)
}

fn leftover(effects: &Effects, leftover: &Leftover, section: &mut Section) {
    add(section, [passages::leftover_finding(leftover)]);
    if !leftover.loadings.is_empty() {
        let mut forest = Forest::new(Axis::new("correlation with the factor").rule(0.0));
        for own in &leftover.loadings {
            let value = own.correlation;
            forest.row(
                &own.treatment,
                [Mark::interval("", value.estimate, value.lower, value.upper)],
                fixed(value.estimate, 2),
            );
        }
        let reading = "How the part of each treatment that the history does not predict moves with the hidden factor.";
        section.figure(Figure::new("The factor's loadings", reading).with(forest));
    }
    if leftover.factors == Factors::Several {
        section.table(pair_table(leftover));
    }

    add(section, passages::next_step_effects(effects, leftover));
    let reading = "Each line is a treatment's effect if the factor has the strength on the horizontal axis: the share of \
                   the outcome's remaining variance that it explains, negative if it lowers the outcome. All effects \
                   move together. A negative control picks the strength at which its own line crosses zero.";
    let charts =
        effects.shown_next_step_effects(leftover).into_iter().filter_map(|outcome| strength_chart(effects, outcome));
    section.figure(Figure::new("Effects over the factor's strength", reading).with_all(charts));
}

fn pair_table(leftover: &Leftover) -> TextTable {
    let mut table = TextTable::new(["pair", "correlation", "by one factor"]);
    let largest = leftover.pairs.iter().sorted_by(|a, b| b.correlation.abs().total_cmp(&a.correlation.abs()));
    for pair in largest.take(15) {
        let name = pair.treatments.join(", ") + if pair.prompts { " (left out)" } else { "" };
        table.row([name, fixed(pair.correlation, 3), pair.fitted.map_or(ABSENT.into(), |fitted| fixed(fitted, 3))]);
    }
    table
}

fn strength_chart(effects: &Effects, outcome: &NextStepEffects) -> Option<Chart> {
    let (label, scale) = effects.shown_as(&outcome.outcome);
    let calibrated = outcome
        .sound_correction()
        .and_then(|own| Some(own.share? * if own.factor_raises_outcome? { 1.0 } else { -1.0 }));
    let title = format!("{}{}", outcome.outcome, if outcome.as_if_nobody_left { ", had nobody left" } else { "" });
    let axis = Axis::new("the factor's strength").percent();
    let axis = calibrated.into_iter().fold(axis, Axis::rule);
    let (mut plot, mut has_lines) = (Plot::new(axis, Axis::new(label).rule(0.0)).titled(title), false);
    for (index, effect) in outcome.effects.iter().enumerate() {
        let (Some(bias), Some(widest)) = (effect.bias_if_factor_raises_outcome, effect.bounds.last()) else { continue };
        let slope = (widest.high - widest.low) / 2.0 * if bias == Bias::Upward { -1.0 } else { 1.0 };
        let point = |at: i32| {
            let root = f64::from(at) / 20.0;
            (root * root.abs(), scale * (effect.adjusted.estimate + slope * root))
        };
        plot.add(Trace::line(&effect.treatment, (-20..=20).map(point)).colour(Colour::Nth(index)));
        has_lines = true;
    }
    has_lines.then(|| plot.into())
}
