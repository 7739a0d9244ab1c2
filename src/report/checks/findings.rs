//! Each check's finding as a sentence.

use std::fmt;

use crate::factor::Absence;
use crate::factor::checks::FindingCode::*;
use crate::factor::checks::{
    CORRELATION_TO_SEE, Check, Checks, Finding, ODDS_RATIO_TO_SEE, PATIENTS_TO_PASS, Pair, Predictive, TREATED_TO_PASS,
};
use crate::report::toolkit::format::plural;

impl Check {
    /// Its name for people.
    pub fn title(self) -> &'static str {
        match self {
            Self::Model => "Factor model",
            Self::Size => "Cohort size",
            Self::Overfitting => "Overfitting",
            Self::Fit => "Fit to the inputs",
            Self::Memory => "Memory",
            Self::Dependence => "Dependence",
            Self::Predictive => "Predictive check",
            Self::Calibration => "Calibration",
            Self::Substitute => "Substitute",
        }
    }
}

impl fmt::Display for Absence {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::OneTreatment => "substitutes are inferred from what several treatments share, and there is only one",
            Self::OneRow => "substitutes are inferred from a unit's earlier rows, and each unit has only one",
            Self::NotWanted => "no substitutes were asked for",
        })
    }
}

/// `None` if the checks lack the figures that the finding came from.
pub(super) fn text(checks: &Checks, finding: &Finding) -> Option<String> {
    let (code, figure) = (finding.code?, finding.figure.unwrap_or_default());
    let (name, percent) = (finding.treatments.first().map_or("", String::as_str), 100.0 * figure);
    let graded = |statement: String, others: &str, nothing: &str| match code {
        Nothing => nothing.into(),
        Negligible => format!("{statement}, and no {others} by more: too little to matter."),
        Chance | Unclear => format!("{statement}, perhaps by chance."),
        UnsharedHistory => format!("{statement}. Little of that history is shared between treatments."),
        _ => format!("{statement}."),
    };
    let saving = |probe: &str| {
        let statement = format!("{probe} cuts the log-loss of `{name}` by {percent:.1}%");
        graded(statement, "other", &format!("{probe} predicts no treatment any better."))
    };
    Some(match finding.check {
        Check::Model => format!("There is none: {}.", checks.no_model?),
        Check::Size => size(checks, finding, name, figure)?,
        Check::Overfitting => overfitting(checks, finding)?,
        Check::Fit => saving("A second model of the same inputs"),
        Check::Memory => saving("Adding earlier treatments and inputs"),
        Check::Dependence => dependence(checks, finding)?,
        Check::Predictive => predictive(checks, finding)?,
        Check::Calibration => graded(
            format!("Predicted chances of `{name}` are off by {percent:.1} percentage points"),
            "other's",
            "Predicted chances are as close to the shares treated as noise allows.",
        ),
        Check::Substitute if code == Helps => format!(
            "The substitute cuts the treatments' log-loss by {percent:.1}%, beyond the inputs and the last treatments."
        ),
        Check::Substitute => "The substitute adds nothing clear to the inputs and the last treatments.".into(),
    })
}

fn size(checks: &Checks, finding: &Finding, name: &str, figure: f64) -> Option<String> {
    let held_out = plural(checks.patients, "held-out patient");
    let rare =
        |side| format!("`{name}` was {side} only {figure} of those held out, where a pass needs {TREATED_TO_PASS}");
    let lack = match finding.code? {
        FewPatients => format!("{held_out}, where a pass needs {PATIENTS_TO_PASS}"),
        RarelyGiven => rare("given to"),
        RarelyWithheld => rare("withheld from"),
        UndetectableCorrelation => format!(
            "a correlation below {figure:.3} between treatments could go unseen, where a pass needs {CORRELATION_TO_SEE}"
        ),
        UndetectableOddsRatio => format!(
            "`{name}` is so seldom in doubt together with another treatment that an odds ratio below {figure:.2} \
             between them could go unseen, where a pass needs {ODDS_RATIO_TO_SEE}"
        ),
        Unclear => {
            let is_unclear = |other: &&Finding| other.code == Some(Unclear) && other.check != Check::Size;
            let title = checks.findings.iter().find(is_unclear)?.check.title().to_lowercase();
            format!("under “{title}” is a fault that would be large, but could be chance")
        }
        _ => return Some(format!("{held_out} with {} rows were checked.", checks.rows)),
    };
    Some(format!("Too few patients to tell: {lack}."))
}

fn overfitting(checks: &Checks, finding: &Finding) -> Option<String> {
    let lead = match finding.code? {
        Fault => "The model has memorised its training patients",
        Unclear => "The model may have memorised its training patients",
        _ => "No clear sign that the model has memorised its training patients",
    };
    let gap = checks.overfitting?;
    let (held_out, trained) = (gap.baseline, gap.baseline - gap.estimate);
    Some(format!("{lead}: its log-loss is {trained:.3} on them and {held_out:.3} on held-out patients."))
}

fn dependence(checks: &Checks, finding: &Finding) -> Option<String> {
    let lead = match finding.code? {
        Negligible => "The dependence left between treatments is too small to matter",
        Nothing => "No clear dependence is left between treatments",
        _ => "Treatments still depend on each other",
    };
    let (p_value, pairs) = (checks.dependence.p_value?, &checks.dependence.pairs);
    let p_value = if p_value < 0.001 { "p < 0.001".into() } else { format!("p = {p_value:.3}") };
    let Pair { first, second, correlation, odds_ratio, .. } =
        pairs.iter().find(|pair| finding.treatments.iter().eq([&pair.first, &pair.second]))?;
    let mut text = format!(
        "{lead} ({p_value}). The residuals of `{first}` and `{second}` correlate at {correlation:+.3} (odds ratio \
         {odds_ratio:.2} or further from 1)"
    );
    if pairs.len() > 1 {
        text += &format!(", and a typical pair's at {:.3} in size", checks.dependence.typical_correlation?);
    }
    Some(text + ".")
}

fn predictive(checks: &Checks, finding: &Finding) -> Option<String> {
    let alone = checks.treatments.iter().find(|treatment| finding.treatments.contains(&treatment.name));
    let whose = alone.map_or(String::new(), |treatment| format!(" for `{}`", treatment.name));
    let Predictive { mean_p_value, lower, upper, excess_loss, .. } =
        alone.map_or(checks.predictive, |treatment| treatment.predictive)?;
    let (size, fault) = (excess_loss.abs(), if excess_loss > 0.0 { "overconfident" } else { "underconfident" });
    let comment = match finding.code? {
        Fault => format!(" The model is {fault}, by {size:.3} in log-loss."),
        Unclear => format!(" The model may be {fault}, by {size:.3} in log-loss."),
        Negligible => format!(" The gap, {size:.3} in log-loss, is too small to matter."),
        Chance => " That could still be chance.".into(),
        _ => String::new(),
    };
    Some(format!(
        "The mean p-value over steps{whose} is {mean_p_value:.2}; a right model gives {lower:.2} to {upper:.2}.{comment}"
    ))
}
