//! The verdict in plain words, and what to try next.

use itertools::Itertools;

use super::verdict::{Absence, forgets_shared_history};
use super::{Check, Checks, Verdict};

/// The headline, and what it means for the estimates.
pub(super) fn summary(checks: &Checks) -> (String, String) {
    const POOR_MODEL: &str = "Estimates that use the substitute may be no better than those without it.";
    let is_large = checks.verdict == Verdict::Fail;
    let (headline, meaning) = match checks.reasons.first() {
        None | Some(Check::Substitute) => (
            "No fault found",
            "The treatments behave as the method assumes. That does not show that hidden confounding is absent: \
             a hidden cause of only one treatment leaves no trace in any check.",
        ),
        Some(Check::Model) => (
            "No substitute confounder was inferred",
            "Estimates adjust for the measured history alone, and are biased by any confounder that it lacks.",
        ),
        Some(Check::Size) => ("Too few patients to tell", ""),
        Some(Check::Overfitting) => ("The factor model is overfitted", POOR_MODEL),
        Some(Check::Fit) => ("The factor model has not learned what its inputs say about treatment", POOR_MODEL),
        Some(Check::Memory) if !forgets_shared_history(checks) => (
            "The factor model forgets some history of single treatments",
            "That is a mild fault: a substitute need only carry what treatments share, and the outcome models read \
             the history themselves.",
        ),
        Some(Check::Memory) => ("The factor model forgets history that predicts treatment", POOR_MODEL),
        Some(Check::Dependence) if is_large => (
            "Treatments share a cause that the model has missed",
            "Either a hidden confounder is left, or one treatment prompts another within a step. \
             Estimated effects may be seriously biased, with or without the substitute.",
        ),
        Some(Check::Dependence) => (
            "A little dependence is left between treatments",
            "Either some hidden confounding is left, or one treatment prompts another within a step. \
             Small effects could be mostly bias.",
        ),
        Some(Check::Predictive | Check::Calibration) => ("The factor model's probabilities are off", POOR_MODEL),
    };
    let small = "The cohort is too small to trust: a poor model could go unnoticed, so draw no clinical conclusions.";
    let dependent = "Treatments also depend on each other more than the model explains, so effects may be biased.";
    let parts = [
        (true, meaning),
        (checks.reasons.iter().skip(1).contains(&Check::Size), "There are too few patients to tell more."),
        (checks.reasons.contains(&Check::Size), small),
        (checks.reasons.iter().skip(1).contains(&Check::Dependence), dependent),
    ];
    (headline.into(), parts.iter().filter(|(applies, text)| *applies && !text.is_empty()).map(|part| part.1).join(" "))
}

/// What to try, most useful first.
pub(super) fn advice(checks: &Checks, absence: Option<Absence>) -> Vec<String> {
    const SENSITIVITY: &str = "Run `deconf effect`, and report each effect with its sensitivity to hidden confounding.";
    // One fault of training shows in several checks, and only the first one's remedy helps.
    let is_training = |check: &&Check| !matches!(check, Check::Model | Check::Size | Check::Dependence);
    let first_of_training = checks.reasons.iter().find(is_training);
    let reasons = checks.reasons.iter().filter(|check| !is_training(check) || Some(*check) == first_of_training);
    let advice = reasons.flat_map(|check| -> &[&str] {
        match check {
            Check::Model if matches!(absence, Some(Absence::OneRow)) => &[SENSITIVITY],
            Check::Model if matches!(absence, Some(Absence::OneTreatment)) => &[
                "If the records hold other treatments that the same illness drives, add them to `--treatments`.",
                SENSITIVITY,
            ],
            Check::Model => &["Fit with `--substitutes 1` to infer a substitute.", SENSITIVITY],
            Check::Size => &["Use more patients: at least 100 held out, which is about 500 in a fit, and more if a \
                              treatment is rare."],
            Check::Overfitting => {
                &["Under `[factor.network]` in the config, stop early (`patience` above 0), raise `dropout` or lower \
                 `units`."]
            }
            Check::Fit if checks.overfitting.is_none() => &[
                "If the model passed when it was fitted, these patients are treated differently: fit again with them. \
                 Otherwise follow the advice in its report.",
            ],
            Check::Fit => {
                &["Train for longer: raise `epochs` under `[factor.network]` in the config, or try `deconf fit --tune \
                 20`."]
            }
            Check::Memory => &[
                "Give the substitute more room, with `memory = \"lstm\"` under `[factor]` in the config and a larger \
                 `--substitutes` (fewer than the treatments).",
                "Add what clinicians look back on, such as the dose so far or a recent trend, as covariates.",
            ],
            Check::Dependence => &[
                "Add covariates that record why treatments are given together, such as a severity score.",
                "If one treatment prompts another, as intubation prompts vasopressors, use a shorter step.",
                "Run `deconf effect` to bound the bias. With a treatment that cannot affect the outcome, \
                 `--negative-control` estimates it.",
            ],
            Check::Predictive | Check::Calibration => {
                &["If the model is overconfident, raise `dropout` under `[factor.network]` in the config; \
                 if it is underconfident, lower it or raise `epochs`."]
            }
            Check::Substitute => &[],
        }
    });
    let advice = advice.unique().map(|text| text.to_string()).collect_vec();
    if advice.is_empty() { vec![SENSITIVITY.into()] } else { advice }
}
