//! The analysis of hidden confounding as tables and sentences, for the page and the terminal.

use itertools::Itertools;

use super::tables::{display_scale, label};
use crate::effect::sensitivity::{
    Bias, Interval, Leftover, NegativeOutcome, NextStepEffect, NextStepEffects, Robustness, Threshold,
};
use crate::effect::{Effects, Measure};
use crate::report::toolkit::TextTable;
use crate::report::toolkit::format::{ABSENT, fixed, interval, number, p_value, percent};

/// Past this many contrasts, a sentence for each would bury the table.
const MOST_SENTENCES: usize = 6;
/// The strength at which bounds are tabulated if the user names none.
const USUAL_SHARE: f64 = 0.1;

/// A column of a table: its name, and each row's cell if it has one.
type Column<'a, T> = (String, Box<dyn Fn(&T) -> Option<String> + 'a>);

fn column<'a, T>(name: impl Into<String>, cell: impl Fn(&T) -> Option<String> + 'a) -> Column<'a, T> {
    (name.into(), Box::new(cell))
}

/// Leaves out the columns that have no cells.
fn tabulate<T>(rows: &[&T], mut columns: Vec<Column<T>>) -> TextTable {
    columns.retain(|(_, cell)| rows.iter().any(|row| cell(row).is_some()));
    let cells = |row: &&T| columns.iter().map(|(_, cell)| cell(row).unwrap_or(ABSENT.into())).collect();
    TextTable { header: columns.iter().map(|(name, _)| name.clone()).collect(), rows: rows.iter().map(cells).collect() }
}

fn factor(value: f64) -> String {
    fixed(value, 2)
}

/// "1.52 [1.21]": for the estimate, and for its interval.
fn threshold(threshold: Threshold, show: fn(f64) -> String, beyond: &str) -> String {
    let [estimate, interval] = [threshold.estimate, threshold.interval].map(|own| own.map_or(beyond.into(), show));
    format!("{estimate} [{interval}]")
}

fn largest_gamma(own: &Robustness) -> String {
    own.gamma_bounds.last().map_or(String::new(), |bound| format!("over {}", bound.gamma))
}

fn scaled(own: Interval, scale: f64) -> String {
    interval(scale * own.estimate, scale * own.lower, scale * own.upper)
}

impl Effects {
    /// A difference's label and the factor by which it is shown.
    pub(super) fn shown_as(&self, outcome: &str) -> (String, f64) {
        let shown = |estimand| (label(estimand, Measure::Difference), display_scale(estimand, Measure::Difference));
        self.estimands.iter().find(|own| own.outcome == outcome).map_or((outcome.into(), 1.0), shown)
    }

    /// Each contrast at its first and last steps with a primary estimate, for all origins or else for the subgroups.
    pub(super) fn shown_robustness(&self, subgroups: bool) -> Vec<&Robustness> {
        let all = self.sensitivity.iter().flat_map(|own| &own.robustness);
        let chosen = all.filter(|own| own.subgroup.is_some() == subgroups);
        let contrast = |own: &'_ Robustness| (own.subgroup.clone(), own.outcome.clone(), own.plan.clone());
        let steps = chosen.clone().map(|own| (contrast(own), own.step)).into_group_map();
        let is_end = |own: &&Robustness| {
            let steps = &steps[&contrast(own)];
            [steps.first(), steps.last()].contains(&Some(&own.step))
        };
        chosen.filter(is_end).collect()
    }

    /// The outcomes with bounds or a correction to show. Beside plans they are a side matter, unless asked for.
    pub(super) fn shown_next_step_effects<'a>(&self, leftover: &'a Leftover) -> Vec<&'a NextStepEffects> {
        let is_asked = self.settings.plans.is_empty() || !self.settings.sensitivity.hidden_shares.is_empty();
        let has_bounds = is_asked && !leftover.loadings.is_empty();
        leftover.outcomes.iter().filter(|own| has_bounds || own.correction.is_some()).collect()
    }

    /// How strong a hidden cause must be to cancel each of some contrasts.
    pub(super) fn robustness_table(&self, contrasts: &[&Robustness]) -> TextTable {
        let benchmark = |own: &Robustness| {
            let benchmark = own.benchmark.as_ref()?;
            let share = own.variance_share.and_then(|share| share.benchmark_share).map(percent);
            let odds = own.gamma.or(own.e_value).map(|_| format!("odds ×{}", factor(benchmark.odds_ratio)));
            Some([Some(benchmark.covariate.clone()), share, odds].into_iter().flatten().join(", "))
        };
        let columns: Vec<Column<Robustness>> = vec![
            column("subgroup", |own: &Robustness| own.subgroup.clone()),
            column("outcome", |own: &Robustness| Some(own.outcome.clone())),
            column("plan", |own: &Robustness| Some(own.plan.clone())),
            column("step", |own: &Robustness| (self.horizon > 1).then(|| own.step.to_string())),
            column("share of variance", |own: &Robustness| {
                Some(threshold(own.variance_share?.needed, percent, ABSENT))
            }),
            column("E-value", |own: &Robustness| Some(threshold(own.e_value?, factor, ABSENT))),
            column("Γ", |own: &Robustness| Some(threshold(own.gamma?, factor, &largest_gamma(own)))),
            column("strongest measured", benchmark),
        ];
        tabulate(contrasts, columns)
    }

    /// Sentences on the contrasts whose intervals show an effect: all if they are few, or each outcome's largest.
    pub(super) fn robustness_sentences(&self, contrasts: &[&Robustness]) -> Vec<String> {
        let shows_effect = |own: &&Robustness| {
            let mut estimates = self.findings.of(&own.outcome, &own.plan, Measure::Difference);
            let judged = estimates.find(|estimate| estimate.step == own.step && estimate.estimate == own.difference);
            judged.and_then(|judged| judged.lower.zip(judged.upper)).is_some_and(|(lower, upper)| lower * upper > 0.0)
        };
        let mut contrasts = contrasts.iter().copied().filter(shows_effect).collect_vec();
        if contrasts.is_empty() {
            return vec!["Each of these intervals already includes no effect.".into()];
        }
        if contrasts.len() > MOST_SENTENCES {
            let by_size = contrasts.iter().copied().sorted_by(|a, b| b.difference.abs().total_cmp(&a.difference.abs()));
            let largest = by_size.unique_by(|own| &own.outcome).collect_vec();
            contrasts.retain(|own| largest.contains(own));
        }
        contrasts.into_iter().map(|own| self.robustness_in_words(own)).filter(|text| !text.is_empty()).collect()
    }

    /// The bounds at each Γ that the user named, with sampling error. It has no rows if there is none.
    pub(super) fn gamma_table(&self, contrasts: &[&Robustness]) -> TextTable {
        let asked = &self.settings.sensitivity.gammas;
        let mut columns: Vec<Column<Robustness>> = vec![
            column("outcome", |own: &Robustness| Some(self.shown_as(&own.outcome).0)),
            column("plan", |own: &Robustness| Some(own.plan.clone())),
            column("step", |own: &Robustness| Some(own.step.to_string())),
        ];
        columns.extend(asked.iter().map(|&gamma| {
            column(format!("bounds at Γ = {gamma}"), move |own: &Robustness| {
                let (bound, scale) =
                    (own.gamma_bounds.iter().find(|own| own.gamma == gamma)?, self.shown_as(&own.outcome).1);
                Some(format!("{} to {}", number(scale * bound.lower?), number(scale * bound.upper?)))
            })
        }));
        tabulate(if asked.is_empty() { &[] } else { contrasts }, columns)
    }

    fn robustness_in_words(&self, own: &Robustness) -> String {
        let when = if self.horizon > 1 { format!(" after {}", self.step_in_words(own.step)) } else { String::new() };
        let share = own.variance_share.and_then(|share| share.needed.estimate).map(|share| {
            format!("explain {} of the remaining variance of both the treatment and {}", percent(share), own.outcome)
        });
        let e_value = own.e_value.and_then(|own| own.estimate);
        let e_value =
            e_value.map(|value| format!("have a risk ratio of {} with both treatment and outcome", factor(value)));
        let gamma = own.gamma.map(|gamma| {
            let gamma = gamma.estimate.map_or(largest_gamma(own), factor);
            format!("change each step's odds of following the plans by a factor of {gamma}")
        });
        let ways = [share, e_value, gamma].into_iter().flatten().join(", or ");
        if ways.is_empty() {
            return String::new();
        }
        let mut text =
            format!("To cancel the effect of `{}` on {}{when}, a hidden cause must {ways}.", own.plan, own.outcome);
        if let Some(benchmark) = &own.benchmark {
            let strength = match own.variance_share.and_then(|share| share.benchmark_share) {
                Some(share) if own.gamma.is_none() => format!("amounts to {}", percent(share)),
                _ => format!("multiplies the odds of {} by {}", benchmark.treatment, factor(benchmark.odds_ratio)),
            };
            text += &format!(" The strongest measured confounder, {}, {strength}.", benchmark.covariate);
        }
        text
    }

    /// An outcome's next-step effects: adjusted, bounded over the leftover factor's strength, and corrected.
    pub(super) fn leftover_table(&self, outcome: &NextStepEffects) -> TextTable {
        let (name, scale) = self.shown_as(&outcome.outcome);
        let name = if outcome.as_if_nobody_left { format!("{name}, had nobody left") } else { name };
        let controls = outcome.correction.iter().flat_map(|own| &own.controls).map(|own| &own.treatment).collect_vec();
        let treatment = |name: &String| {
            let plans = [0, 1].map(|given| format!("{name}={given}"));
            let mut withheld =
                self.findings.withheld.iter().filter(|own| own.step == 1 && own.outcome == outcome.outcome);
            let support = if withheld.any(|own| plans.contains(&own.plan)) { " (not supported)" } else { "" };
            format!("{name}{}{support}", if controls.contains(&name) { " (control)" } else { "" })
        };
        let raises = outcome.sound_correction().and_then(|own| own.factor_raises_outcome);
        let direction = move |own: &NextStepEffect| {
            let bias = own.bias_if_factor_raises_outcome?;
            Some(if (bias == Bias::Upward) == raises.unwrap_or(true) { "too high" } else { "too low" }.into())
        };
        let mut columns: Vec<Column<NextStepEffect>> = vec![
            column(name, |own: &NextStepEffect| Some(treatment(&own.treatment))),
            column("adjusted", |own: &NextStepEffect| Some(scaled(own.adjusted, scale))),
            column(if raises.is_some() { "which is" } else { "if the factor raises it" }, direction),
            column("cancelled at strength", |own: &NextStepEffect| own.tipping_share.map(percent)),
        ];
        let asked = &self.settings.sensitivity.hidden_shares;
        for &share in if asked.is_empty() { &[USUAL_SHARE] } else { &asked[..] } {
            columns.push(column(format!("bounds at {}", percent(share)), move |own: &NextStepEffect| {
                let bound = own.bounds.iter().find(|bound| bound.share == share)?;
                Some(format!("{} to {}", number(scale * bound.lower), number(scale * bound.upper)))
            }));
        }
        let title = if outcome.sound_correction().is_some() { "corrected" } else { "corrected (not trusted)" };
        columns.push(column(title, |own: &NextStepEffect| Some(scaled(own.corrected?, scale))));
        tabulate(&outcome.effects.iter().collect_vec(), columns)
    }

    /// What the negative controls say of an outcome.
    pub(super) fn controls_in_words(&self, outcome: &NextStepEffects) -> String {
        let Some(correction) = &outcome.correction else { return String::new() };
        let scale = self.shown_as(&outcome.outcome).1;
        let apparent = correction.controls.iter().map(|own| {
            let (effect, p) = (scaled(own.uncorrected, scale), p_value(own.p_value));
            format!("The control {} seems to change {} by {effect}; p {p}.", own.treatment, outcome.outcome)
        });
        let strength = correction.share.zip(correction.factor_raises_outcome).filter(|_| correction.status.is_sound());
        let strength = strength.map(|(share, raises)| {
            let verb = if raises { "raises" } else { "lowers" };
            format!("So the factor {verb} it, and explains {} of its remaining variance.", percent(share))
        });
        apparent.chain(strength).join(" ")
    }
}

impl NegativeOutcome {
    /// The treatments' apparent effects on it.
    pub(super) fn table(&self) -> TextTable {
        let is_sound = self.apparent.sound_correction().is_some();
        let columns: Vec<Column<NextStepEffect>> = vec![
            column(&self.apparent.outcome, |own: &NextStepEffect| Some(own.treatment.clone())),
            column("apparent effect", |own: &NextStepEffect| Some(scaled(own.adjusted, 1.0))),
            column("corrected", |own: &NextStepEffect| Some(scaled(own.corrected.filter(|_| is_sound)?, 1.0))),
        ];
        tabulate(&self.apparent.effects.iter().collect_vec(), columns)
    }
}
