//! The verdict in plain words, and what to try next.

use itertools::Itertools;

use crate::factor::Absence;
use crate::factor::checks::{Check, Checks, FindingCode, Verdict};
use crate::message::setting;
use crate::progress::Progress;

const SENSITIVITY: &str = "Run `deconf effect`, and report each effect with its sensitivity to hidden confounding.";

fn found(checks: &Checks, code: FindingCode) -> bool {
    checks.findings.iter().any(|finding| finding.code == Some(code))
}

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
        Some(Check::Memory) if found(checks, FindingCode::UnsharedHistory) => (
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
    let mut sentences = vec![meaning];
    if checks.reasons.contains(&Check::Size) {
        sentences.push(if found(checks, FindingCode::FewPatients) {
            "The cohort is too small to trust: a poor model could go unnoticed, so draw no clinical conclusions."
        } else {
            "There is too little evidence for a pass: a fault that matters could go unnoticed."
        });
    }
    if checks.reasons.iter().skip(1).contains(&Check::Dependence) {
        sentences.push("Treatments also depend on each other more than the model explains, so effects may be biased.");
    }
    (headline.into(), sentences.join(" ").trim_start().into())
}

/// What to try, most useful first.
pub(super) fn next_steps(checks: &Checks, progress: &dyn Progress) -> Vec<String> {
    // One fault of training shows in several checks, and only the first one's remedy helps.
    let is_training = |check: &&Check| !matches!(check, Check::Model | Check::Size | Check::Dependence);
    let first_of_training = checks.reasons.iter().find(is_training);
    let reasons = checks.reasons.iter().filter(|check| !is_training(check) || Some(*check) == first_of_training);
    let advice = reasons.flat_map(|&check| remedies(checks, check, progress)).unique().collect_vec();
    if advice.is_empty() { vec![SENSITIVITY.into()] } else { advice }
}

fn remedies(checks: &Checks, check: Check, progress: &dyn Progress) -> Vec<String> {
    let [treatments, substitutes, prune, control] =
        ["treatments", "substitutes", "prune", "negative_controls"].map(|key| progress.word(setting(key)));
    let [one_substitute, tune] = [setting("substitutes").to(1), setting("tune").to(20)].map(|to| progress.word(to));
    let regularise = format!(
        "Use fewer covariates (`{prune}` drops those that seem unrelated) or more patients. Under `[factor.network]` \
         in the config, try a `weight_decay` of 1, and keep `patience` above 0."
    );
    let look_back = "Add what clinicians look back on, such as the dose so far or a recent trend, as covariates.";
    let is_overconfident = checks.predictive.is_none_or(|predictive| predictive.excess_loss > 0.0);
    let remedies: &[&str] = match check {
        Check::Model if checks.no_model == Some(Absence::OneRow) => &[SENSITIVITY],
        Check::Model if checks.no_model == Some(Absence::OneTreatment) => &[
            &format!("If the records hold other treatments that the same illness drives, add them to `{treatments}`."),
            SENSITIVITY,
        ],
        Check::Model => &[&format!("Fit with `{one_substitute}` to infer a substitute."), SENSITIVITY],
        Check::Size if found(checks, FindingCode::FewPatients) => {
            &["Use more patients: at least 100 held out, which is about 500 in a fit."]
        }
        Check::Size if checks.sampled => {
            &["Only a sample was checked: raise `most_rows` under `[checks]` in the config."]
        }
        Check::Size => &[&format!("Use more patients, or leave out of `{treatments}` one that is too rare to study.")],
        Check::Overfitting => &[&regularise],
        // Only `check` on another panel has no training patients to show overfitting.
        Check::Fit | Check::Predictive | Check::Calibration if checks.overfitting.is_none() => {
            &["If the model passed when it was fitted, these patients are treated differently: fit again with them. \
             Otherwise follow the advice in its report."]
        }
        Check::Predictive | Check::Calibration if is_overconfident => &[&regularise],
        Check::Fit | Check::Predictive | Check::Calibration => &[&format!(
            "Train for longer: raise `epochs` under `[factor.network]` in the config, or try `deconf fit {tune}`."
        )],
        Check::Memory if found(checks, FindingCode::UnsharedHistory) => &[look_back],
        Check::Memory => &[
            &format!(
                "Give the substitute more room, with `memory = \"lstm\"` under `[factor]` in the config and a larger \
                 `{substitutes}` (fewer than the treatments)."
            ),
            look_back,
        ],
        Check::Dependence => &[
            "Add covariates that record why treatments are given together, such as a severity score.",
            "If one treatment prompts another, as intubation prompts vasopressors, use a shorter step.",
            &format!(
                "Run `deconf effect` to bound the bias. With a treatment that cannot affect the outcome, `{control}` \
                 estimates it."
            ),
        ],
        Check::Substitute => &[],
    };
    remedies.iter().map(ToString::to_string).collect()
}
