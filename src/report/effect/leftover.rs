//! The factor that the treatments still share, and what negative controls and outcomes say of its bias.

use itertools::{Itertools, chain};

use crate::effect::Effects;
use crate::effect::sensitivity::{
    Bias, Correction, Factors, Interval, Leftover, Loading, NegativeOutcome, NextStepEffects, SIGNIFICANT,
};
use crate::factor::checks::Status;
use crate::message::{Message, message, setting};
use crate::report::toolkit::format::{ABSENT, fixed, interval, number, p_value, percent};
use crate::report::toolkit::{Axis, Colour, Figure, Forest, Mark, Plot, Section, TextTable, Trace};

/// The strength at which bounds are tabulated if the user names none.
const USUAL_SHARE: f64 = 0.1;
const MOST_PAIRS: usize = 15;

pub fn summary(Leftover { factors, dependence_p_value, pairs, .. }: &Leftover) -> Message {
    let unnamed = pairs.iter().filter(|pair| !pair.prompts);
    let closest = unnamed.max_by(|a, b| a.correlation.abs().total_cmp(&b.correlation.abs()));
    let closest = closest.map_or(String::new(), |pair| pair.treatments.join(" and "));
    let suspects = pairs.iter().filter(|pair| pair.suspect);
    let choices = suspects.clone().map(|pair| message!("`", setting("prompts").to(pair.treatments.join(":")), "`"));
    let advice = match suspects.count() {
        0 => Message::default(),
        _ => message!(
            " One factor would fit with ",
            Message::join(choices, " or "),
            "; name a pair only if you know that one prompts the other."
        ),
    };
    match factors {
        Factors::NoDependence => {
            "Given the history, the treatments show no dependence, so there is no sign of a hidden \
            cause that they share. A hidden cause of one treatment alone would leave no such sign."
                .into()
        }
        Factors::TooFewTreatments if *dependence_p_value >= SIGNIFICANT => "Given the history, the treatments show no \
            dependence. There are too few treatments to measure a shared hidden cause: that takes three."
            .into(),
        Factors::TooFewTreatments => message!(
            "Given the history, the treatments are still dependent (most of all {closest}): they share a hidden cause, \
             or one prompts another. Too few treatments clearly depend on each other to give the direction of the \
             bias: that takes three, apart from prompting pairs."
        ),
        Factors::OneUntested => "Given the history, the treatments are still dependent, as one hidden factor would \
            make them. There are too few treatments to test that one factor is enough: that takes four that load on it."
            .into(),
        Factors::One => "Given the history, the treatments are still dependent, and one hidden factor accounts for \
            that. If it also acts on an outcome, the effects on that outcome are biased."
            .into(),
        Factors::Several => message!(
            "Given the history, the treatments are still dependent, and one hidden factor does not account for that: \
             there are two or more hidden factors, or one treatment prompts another.",
            advice
        ),
    }
}

pub fn add_finding(leftover: &Leftover, section: &mut Section) {
    let (status, headline) = match leftover.factors {
        Factors::NoDependence => (Status::Pass, "No dependence is left between the treatments"),
        Factors::TooFewTreatments => (Status::Warn, "Too few treatments to measure a hidden factor"),
        Factors::One | Factors::OneUntested => (Status::Warn, "A hidden factor is left"),
        Factors::Several => (Status::Fail, "More than one hidden factor is left"),
    };
    let mut tests = format!("Test of no dependence: p {}.", p_value(leftover.dependence_p_value));
    if let Some((p, misfit)) = leftover.fit_p_value.zip(leftover.misfit) {
        tests += &format!(" One factor leaves {} of it unexplained: p {}.", percent(misfit), p_value(p));
    }
    section.callout(status, headline, &[leftover.summary.clone(), tests]);

    let mut forest = Forest::new(Axis::new("correlation with the factor").rule(0.0));
    for Loading { treatment, correlation: Interval { estimate, lower, upper, .. } } in &leftover.loadings {
        forest.row(treatment, [Mark::interval("", *estimate, *lower, *upper)], fixed(*estimate, 2));
    }
    let reading = "How the part of each treatment that the history does not predict moves with the hidden factor.";
    section.figure(Figure::new("The factor's loadings", reading, [forest]));
}

/// It has no rows unless one factor is not enough.
pub fn pair_table(leftover: &Leftover) -> TextTable {
    let pairs = leftover.pairs.iter().filter(|_| leftover.factors == Factors::Several);
    let rows = pairs.sorted_by(|a, b| b.correlation.abs().total_cmp(&a.correlation.abs())).map(|pair| {
        let name = pair.treatments.join(", ") + if pair.prompts { " (left out)" } else { "" };
        [name, fixed(pair.correlation, 3), pair.fitted.map_or(ABSENT.into(), |fitted| fixed(fitted, 3))]
    });
    TextTable::new(["pair", "correlation", "by one factor"], rows.take(MOST_PAIRS))
}

/// Each outcome's next-step effects, with their bounds and corrections.
pub fn add_effects(effects: &Effects, leftover: &Leftover, section: &mut Section) {
    // Beside plans the bounds are a side matter, unless asked for.
    let is_asked = effects.settings.plans.is_empty() || !effects.settings.sensitivity.hidden_shares.is_empty();
    let has_bounds = is_asked && !leftover.loadings.is_empty();
    let outcomes = leftover.outcomes.iter().filter(|outcome| has_bounds || outcome.correction.is_some()).collect_vec();
    if outcomes.is_empty() {
        return;
    }
    section.paragraph(
        "These next-step effects come from regressing residuals on residuals, so they differ a little from TMLE's. The \
         factor's strength is the share of the outcome's remaining variance that it explains. Bounds hold up to that \
         strength in either direction, and include sampling error.",
    );
    let mut explained = vec![];
    for outcome in &outcomes {
        section.heading(format!("Next-step effects on {}", outcome.outcome)).table(effect_table(effects, outcome));
        let Some(correction) = &outcome.correction else { continue };
        section.paragraph(controls(correction, &outcome.outcome, effects.shown_as(&outcome.outcome).1));
        if !explained.contains(&correction.status) {
            section.paragraph(correction.status.explanation());
            explained.push(correction.status);
        }
    }
    let reading = "Each line is a treatment's effect if the factor has the strength on the horizontal axis: the share of \
                   the outcome's remaining variance that it explains, negative if it lowers the outcome. All effects \
                   move together. A negative control picks the strength at which its own line crosses zero.";
    let charts = outcomes.iter().map(|outcome| strength_chart(effects, outcome));
    section.figure(Figure::new("Effects over the factor's strength", reading, charts));
}

fn scaled(effect: Interval, scale: f64) -> String {
    interval(scale * effect.estimate, scale * effect.lower, scale * effect.upper)
}

fn qualified(name: &str, outcome: &NextStepEffects) -> String {
    format!("{name}{}", if outcome.as_if_nobody_left { ", had nobody left" } else { "" })
}

/// An outcome's next-step effects: adjusted, bounded over the factor's strength, and corrected.
fn effect_table(effects: &Effects, outcome: &NextStepEffects) -> TextTable {
    let ((label, scale), sound) = (effects.shown_as(&outcome.outcome), outcome.sound_correction());
    let raises = sound.and_then(|correction| correction.factor_raises_outcome);
    let asked = &effects.settings.sensitivity.hidden_shares;
    let shares = if asked.is_empty() { &[USUAL_SHARE] } else { &asked[..] };
    let controls = outcome.correction.iter().flat_map(|correction| &correction.controls);
    let is_withheld = |plan: &String| effects.findings.withheld_of(&outcome.outcome, plan).any(|at| at.step == 1);
    let rows = outcome.effects.iter().map(|effect| {
        let name = &effect.treatment;
        let control = if controls.clone().any(|control| control.treatment == *name) { " (control)" } else { "" };
        let plans = [0, 1].map(|given| format!("{name}={given}"));
        let support = if plans.iter().any(is_withheld) { " (not supported)" } else { "" };
        let is_high = effect.bias_if_factor_raises_outcome.map(|bias| (bias == Bias::Upward) == raises.unwrap_or(true));
        let direction = is_high.map(|is_high| if is_high { "too high" } else { "too low" }.into());
        let bounds = shares.iter().map(|&share| {
            let bound = effect.bounds.iter().find(|bound| bound.share == share)?;
            Some(format!("{} to {}", number(scale * bound.lower), number(scale * bound.upper)))
        });
        let adjusted = [format!("{name}{control}{support}"), scaled(effect.adjusted, scale)].map(Some);
        let corrected = effect.corrected.map(|corrected| scaled(corrected, scale));
        chain!(adjusted, [direction, effect.tipping_share.map(percent)], bounds, [corrected]).collect()
    });
    let direction = if raises.is_some() { "which is" } else { "if the factor raises it" };
    let header = chain!(
        [qualified(&label, outcome), "adjusted".into(), direction.into(), "cancelled at strength".into()],
        shares.iter().map(|&share| format!("bounds at {}", percent(share))),
        [if sound.is_some() { "corrected" } else { "corrected (not trusted)" }.into()],
    );
    TextTable::sparse(header.collect(), rows.collect())
}

/// What the negative controls say of an outcome.
fn controls(correction: &Correction, outcome: &str, scale: f64) -> String {
    let apparent = correction.controls.iter().map(|control| {
        let (effect, p) = (scaled(control.uncorrected, scale), p_value(control.p_value));
        format!("The control {} seems to change {outcome} by {effect}; p {p}.", control.treatment)
    });
    let strength = correction.share.zip(correction.factor_raises_outcome).filter(|_| correction.status.is_sound());
    let strength = strength.map(|(share, raises)| {
        let verb = if raises { "raises" } else { "lowers" };
        format!("So the factor {verb} it, and explains {} of its remaining variance.", percent(share))
    });
    apparent.chain(strength).join(" ")
}

fn strength_chart(effects: &Effects, outcome: &NextStepEffects) -> Plot {
    let (label, scale) = effects.shown_as(&outcome.outcome);
    let mut axis = Axis::new("the factor's strength").percent();
    if let Some(&Correction { share: Some(share), factor_raises_outcome: Some(raises), .. }) =
        outcome.sound_correction()
    {
        axis = axis.rule(if raises { share } else { -share });
    }
    let mut plot = Plot::new(axis, Axis::new(label).rule(0.0)).titled(qualified(&outcome.outcome, outcome));
    for (index, effect) in outcome.effects.iter().enumerate() {
        let (Some(bias), Some(widest)) = (effect.bias_if_factor_raises_outcome, effect.bounds.last()) else { continue };
        let slope = (widest.high - widest.low) / 2.0 * if bias == Bias::Upward { -1.0 } else { 1.0 };
        let roots = (-20..=20).map(|at| f64::from(at) / 20.0);
        let points = roots.map(|root| (root * root.abs(), scale * (effect.adjusted.estimate + slope * root)));
        plot.add(Trace::line(&effect.treatment, points).colour(Colour::Nth(index)));
    }
    plot
}

/// The treatments' apparent effects on each.
pub fn add_negative_outcomes(tests: &[NegativeOutcome], section: &mut Section) {
    for test in tests {
        let (name, p) = (&test.apparent.outcome, p_value(test.p_value));
        section.paragraph(if test.flagged {
            format!("Treatments seem to affect the negative outcome {name} (p {p}), which shows bias.")
        } else {
            format!("No treatment seems to affect the negative outcome {name} (p {p}). That does not rule out bias.")
        });
        let rows = test.apparent.effects.iter().map(|effect| {
            let corrected = test.apparent.sound_correction().and(effect.corrected).map(|effect| scaled(effect, 1.0));
            vec![Some(effect.treatment.clone()), Some(scaled(effect.adjusted, 1.0)), corrected]
        });
        let header = vec![name.clone(), "apparent effect".into(), "corrected".into()];
        section.table(TextTable::sparse(header, rows.collect()));
    }
}
