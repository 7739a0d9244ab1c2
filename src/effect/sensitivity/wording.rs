//! The findings in words.

use itertools::Itertools;

use super::factor::SIGNIFICANT;
use super::{CorrectionStatus, Factors, Leftover, NegativeOutcome, TreatmentPair};

pub fn summary(factors: Factors, dependence_p_value: f64, pairs: &[TreatmentPair]) -> String {
    let unnamed = pairs.iter().filter(|pair| !pair.prompts);
    let closest = unnamed.max_by(|a, b| a.correlation.abs().total_cmp(&b.correlation.abs()));
    let closest = closest.map_or(String::new(), |pair| pair.treatments.join(" and "));
    let suspects =
        pairs.iter().filter(|pair| pair.suspect).map(|pair| format!("`--prompts {}`", pair.treatments.join(":")));
    let advice = match suspects.collect_vec().join(" or ") {
        flags if flags.is_empty() => flags,
        flags => {
            format!(" One factor would fit with {flags}; name a pair only if you know that one prompts the other.")
        }
    };
    match factors {
        Factors::NoDependence => {
            "Given the history, the treatments show no dependence, so there is no sign of a hidden \
            cause that they share. A hidden cause of one treatment alone would leave no such sign."
                .into()
        }
        Factors::TooFewTreatments if dependence_p_value >= SIGNIFICANT => "Given the history, the treatments show no \
            dependence. There are too few treatments to measure a shared hidden cause: that takes three."
            .into(),
        Factors::TooFewTreatments => format!(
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
        Factors::Several => format!(
            "Given the history, the treatments are still dependent, and one hidden factor does not account for that: \
             there are two or more hidden factors, or one treatment prompts another.{advice}"
        ),
    }
}

impl CorrectionStatus {
    /// What it means, as a sentence.
    pub fn explanation(self) -> &'static str {
        match self {
            Self::Corrected => {
                "The correction assumes one hidden factor that adds to the outcome, no treatment that prompts another \
                 unless named, and controls with no effect and no hidden cause of their own. The data cannot confirm this."
            }
            Self::NothingToCorrect => {
                "The treatments show no dependence, so there is nothing to correct: the corrected effects are the adjusted ones."
            }
            Self::TooFewTreatments => {
                "Too few treatments load on the hidden factor to correct for it, so the adjusted effects stand."
            }
            Self::WeakControl => {
                "The negative control is too weak: it barely loads on the hidden factor and cannot calibrate it, so the \
                 adjusted effects stand."
            }
            Self::UnexplainedBias => {
                "A negative control shows bias, but the treatments show no dependence by which to correct it. The \
                 cohort may be too small, or the control may have an effect or a hidden cause of its own."
            }
            Self::SeveralFactors => {
                "One hidden factor is not enough, so the correction is not to be trusted and is left out of the estimates."
            }
            Self::ControlsDisagree => {
                "The negative controls disagree: one has an effect or a hidden cause of its own. The correction is not \
                 to be trusted and is left out of the estimates."
            }
            Self::ControlHasEffect => {
                "The negative control's apparent effect is more than the hidden factor could give, so it has an effect \
                 or a hidden cause of its own. The correction is not to be trusted and is left out of the estimates."
            }
        }
    }
}

/// What the negative controls found that the user must know before reading the estimates.
pub fn control_warnings(leftover: &Leftover) -> Vec<String> {
    let corrections = || leftover.outcomes.iter().filter_map(|own| Some((&own.outcome, own.correction.as_ref()?)));
    let tests = corrections().map(|(_, correction)| correction.controls.len()).sum::<usize>() as f64;
    let biased = corrections().filter(|(_, own)| own.controls.iter().any(|control| tests * control.p_value < 0.05));
    let biased = biased.map(|(outcome, _)| format!("`{outcome}`")).join(", ");
    let mut warnings = vec![];
    if !biased.is_empty() {
        warnings.push(format!("A negative control seems to affect {biased}, so the adjusted effects are biased."));
    }
    let is_corrected = corrections().any(|(_, own)| own.status == CorrectionStatus::Corrected);
    if is_corrected && leftover.factors == Factors::OneUntested {
        warnings.push(
            "Too few treatments load on the hidden factor to test the correction. If one of them prompts another, the \
             corrected effects can be further from the truth than the adjusted ones."
                .into(),
        );
    }
    let failed = corrections().filter(|(_, own)| !own.status.is_sound()).map(|(outcome, own)| (own.status, outcome));
    for (status, outcomes) in &failed.sorted_by_key(|own| own.0 as u8).chunk_by(|own| own.0) {
        let outcomes = outcomes.map(|(_, outcome)| format!("`{outcome}`")).join(", ");
        warnings.push(format!("{outcomes}: {}", status.explanation()));
    }
    warnings
}

pub fn negative_outcome_warning(test: &NegativeOutcome) -> Option<String> {
    test.flagged.then(|| {
        format!(
            "Treatment seems to affect the negative outcome `{}`, so the adjustment leaves confounding.",
            test.apparent.outcome
        )
    })
}
