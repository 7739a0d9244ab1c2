//! Caveats in words.

use std::fmt::Display;

use itertools::Itertools;

use crate::caveat::{Caveat, Concern, CorrectionStatus};
use crate::io::list_names;
use crate::message::{Message, message, setting};
use crate::panel::{Novelty, Panel, Unfamiliar};
use crate::progress::Progress;

/// Caveats as sentences.
pub struct Sentences {
    pub warnings: Vec<String>,
    pub notes: Vec<String>,
}

/// Words each caveat as `progress` spells settings.
pub fn word_caveats(caveats: &mut [Caveat], progress: &dyn Progress) -> Sentences {
    for caveat in &mut *caveats {
        let (is_warning, text) = match sentence(&caveat.concern) {
            Sentence::Warning(text) => (true, text),
            Sentence::Note(text) => (false, text),
        };
        (caveat.is_warning, caveat.text) = (is_warning, progress.word(text));
    }
    let texts =
        |of_warnings| caveats.iter().filter(|own| own.is_warning == of_warnings).map(|own| own.text.clone()).collect();
    Sentences { warnings: texts(true), notes: texts(false) }
}

enum Sentence {
    Warning(Message),
    Note(Message),
}

macro_rules! warning {
    ($($parts:tt)+) => { Sentence::Warning(message!($($parts)+)) };
}

macro_rules! note {
    ($($parts:tt)+) => { Sentence::Note(message!($($parts)+)) };
}

fn sentence(concern: &Concern) -> Sentence {
    match concern {
        Concern::NoCovariates => warning!(
            "There are no covariates or statics, so estimates are adjusted for earlier treatments and outcomes at \
             most. Name the confounders with ",
            setting("covariates"),
            " and ",
            setting("statics"),
            "."
        ),
        Concern::OutcomeEndsFollowUp { outcome } => warning!(
            "The outcome `{outcome}` is 1 only in a unit's last row. If it ends follow-up, as death does, give it as ",
            setting("event"),
            ": as an outcome, it yields the chance within one step, and not the risk by then."
        ),
        Concern::TwoScales { column, low, high, apart, is_above } => warning!(
            "`{column}` lies from {low} to {high}, but for {apart} of its values that are far ",
            if *is_above { "above" } else { "below" },
            ". Mixed units, slips and codes for missing values distort the estimates: mend those cells or leave them \
             empty."
        ),
        Concern::UnfamiliarValues { columns } => {
            warning!("Results may be off: ", list_names(columns), " had values that the model did not see in training.")
        }
        Concern::FactorModel { finding: text } | Concern::Recorded { warning: text } => warning!(text),

        Concern::ShortTraining { asked, horizon } => {
            note!("The horizon is {horizon}, not {asked}: too few units have outcomes after more steps.")
        }
        Concern::TooManySubstitutes { substitutes, treatments } => note!(
            "{substitutes} substitutes for {treatments} treatments can explain any dependence among them; use fewer \
             substitutes than treatments."
        ),
        Concern::NoScreen { cause } => note!("There is no screen, and so no lags from it: {cause}."),
        Concern::Pruned { columns } if columns.is_empty() => {
            note!("Nothing was pruned: no covariate is clearly unrelated to the treatments and outcomes.")
        }
        Concern::Pruned { columns } => {
            note!("Pruned as unrelated to the treatments and outcomes: ", columns.join(", "), ".")
        }
        Concern::Unbalanced { treatment, input, difference } => note!(
            "After weighting, treated and untreated rows still differ for `{treatment}` (by {difference:.2} standard \
             deviations in `{input}`). Its effects rest on the outcome model's extrapolation: ask `deconf effect` only \
             about patients who could get either, with `",
            setting("eligible"),
            "`."
        ),
        Concern::ThinWeights { outcome, step, share } => note!(
            "At step {step}, the weights leave an effective sample of only ",
            format!("{:.1}%", 100.0 * share),
            " of the origins of `{outcome}`. Prefer a shorter horizon."
        ),

        Concern::TreatmentsKept { treatments } => note!(
            "Where a plan leaves out ",
            list_names(treatments),
            ", it keeps its value from the row before the origin. Before a unit's first row that is off, unless a \
             static `<treatment>_before` is 1."
        ),
        Concern::EventsAreRisks => note!(
            "An event's estimate is its risk by that step. Other outcomes are those of a patient who is still present."
        ),
        Concern::PredictionIntervals => {
            note!(
                "`lower` and `upper` bound one patient's outcome, and are calibrated under the treatments really given."
            )
        }
        Concern::NoEffectInterval => {
            note!("`effect` has no interval here: `deconf effect` gives population effects with intervals.")
        }
        Concern::OriginsSkipped { origins } => {
            warning!("{origins} origins were skipped, because their unit has too few rows.")
        }
        Concern::FewCalibrationPatients { outcome, patients } => {
            warning!(
                "The intervals of `{outcome}` were calibrated on as few as {patients} patients, too few to rely on."
            )
        }
        Concern::SeldomGiven { seldom, plans, limit } => warning!(
            "{seldom} of {plans} plans begin with treatments that such a patient gets less than ",
            format!("{}%", 100.0 * limit),
            " of the time (see `support`); their forecasts are extrapolations."
        ),
        Concern::BeyondTraining { outcome, first, last, forecasts } => warning!(
            "In training, `{outcome}` followed only the treatments of rows {first} to {last} of a unit. {forecasts} of \
             its forecasts lie outside that, and are extrapolations; see ",
            setting("origin"),
            " and ",
            setting("horizon"),
            "."
        ),
        Concern::UnseenStop { treatment } => {
            warning!("A plan stops `{treatment}`, which no training patient did; the data say nothing about that.")
        }
        Concern::UnseenLateStart { treatment } => warning!(
            "A plan starts `{treatment}` after the first row, which no training patient did; the data say nothing \
             about that."
        ),

        Concern::HorizonCut { asked, horizon } => warning!(
            "No unit has more than {horizon} steps from its origin on, so the horizon is {horizon}, not {asked}."
        ),
        Concern::NeverMeasured { outcome } => warning!(
            "`{outcome}` is never measured at the chosen steps, so it has no estimates. Change `",
            setting("horizon"),
            "` or `",
            setting("steps"),
            "`."
        ),
        Concern::ShortFollowUp { outcome, step } => warning!(
            "The follow-up is too short for `{outcome}` from step {step} on. Convert with a longer `",
            setting("follow_up"),
            "`."
        ),
        Concern::LaterFilters { filters } => warning!(
            "The cohort was cut on facts from after time zero (",
            filters.join("; "),
            "): these estimates have immortal-time bias."
        ),
        Concern::SmallCohort { patients } => warning!(
            "{patients} patients are too few for clinical conclusions: they cannot show how treatment was chosen, so \
             confounding remains."
        ),
        Concern::AdjustedFor { columns } if columns.is_empty() => {
            note!("Adjusted estimates allow for time and earlier treatments.")
        }
        Concern::AdjustedFor { columns } => note!(
            "Adjusted estimates allow for time and earlier treatments, and the history of ",
            list_names(columns),
            "."
        ),
        Concern::LeftToClinicians { treatments } => note!(
            "Where a plan leaves a treatment out (",
            treatments.join(", "),
            "), it is given as the clinicians would."
        ),
        Concern::OffBeforeFirstRow { treatments } => {
            note!("Taken as not given before a unit's first row: ", treatments.join(", "), ".")
        }
        Concern::LateOrigins { units } => note!(
            "{units} units start too late for the panel to follow them to the horizon. Past its end, units that started \
             earlier in a like state stand in for them."
        ),
        Concern::EarlyEnd { outcomes, step } => {
            note!("Estimates of ", and_list(outcomes), " end at step {step}: nobody is measured at the later steps.")
        }
        Concern::OrderInStep { outcome, is_before_events: true } => note!(
            "Within a step, `{outcome}` is taken to be measured before any event, since units that leave by one have it."
        ),
        Concern::OrderInStep { outcome, is_before_events: false } => note!(
            "Within a step, `{outcome}` is taken to be measured after any event, since units that leave by one lack it."
        ),
        Concern::AmongPresent => note!(
            "Plans can change who is still present, so a contrast among those present compares different patients. Read \
             it beside the risks."
        ),
        Concern::WeightsCapped { level } => {
            note!("Weights are capped at their {level} quantile, which brings back some confounding.")
        }
        Concern::NoHiddenConfounding => note!(
            "Every adjusted estimate assumes that nothing unmeasured drives both treatment and outcome. Substitutes may \
             lessen such bias, but do not remove it."
        ),

        Concern::ControlShowsBias { outcomes } => warning!(
            "A negative control seems to affect ",
            list_names(outcomes),
            ", so the adjusted effects are biased."
        ),
        Concern::CorrectionUntested => warning!(
            "Too few treatments load on the hidden factor to test the correction. If one of them prompts another, the \
             corrected effects can be further from the truth than the adjusted ones."
        ),
        Concern::CorrectionFailed { outcomes, status } => warning!(list_names(outcomes), ": ", status.explanation()),
        Concern::TooFewForControls { needed } => {
            warning!("Negative controls need {needed} patients, so nothing is corrected.")
        }
        Concern::PlansNotCorrected => {
            note!("Negative controls correct the next-step effects of single treatments, not the effects of plans.")
        }
        Concern::PresentNotCorrected { outcome } => warning!(
            "`{outcome}` has no corrected estimates: the correction is as if nobody had left, and the question is about \
             those still present. Ask with `",
            setting("after_event").to("hypothetical"),
            "` to get them."
        ),
        Concern::CorrectionIsPrimary { outcomes } => warning!(
            "The primary next-step differences in ",
            list_names(outcomes),
            " are corrected by a negative control. Means, subgroups, later steps and the controls' own effects are not. ",
            CorrectionStatus::Corrected.explanation()
        ),
        Concern::CorrectionNotPrimary { outcomes } => warning!(
            "The correction is not primary for ",
            list_names(outcomes),
            ", because that takes a tested fit of one factor and a control that calibrates it. The adjusted estimates \
             are primary instead."
        ),
        Concern::NegativeOutcomeAffected { outcome } => warning!(
            "Treatment seems to affect the negative outcome `{outcome}`, so the adjustment leaves confounding."
        ),
        Concern::NegativeOutcomeUntested { outcome } => {
            warning!("The negative outcome `{outcome}` varies in too few patients to be tested.")
        }
    }
}

/// "a, b and c".
pub(super) fn and_list<T: Display>(items: &[T]) -> String {
    match items {
        [first @ .., last] if !first.is_empty() => format!("{} and {last}", first.iter().join(", ")),
        _ => items.iter().join(""),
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

/// What a panel has that a model's training did not. It names a unit, so it is for the terminal alone.
pub fn word_unfamiliar(unfamiliar: &Unfamiliar, panel: &Panel) -> String {
    let (source, name, first) = (&panel.source, &unfamiliar.column, panel.describe_row(unfamiliar.first_row));
    let share = format!("in {} of {} rows", unfamiliar.rows, panel.rows());
    match &unfamiliar.novelty {
        Novelty::NeverMeasured => {
            format!("{source}: `{name}` was never measured in training, so the model does not use it")
        }
        Novelty::OutOfRange(value) => {
            format!(
                "{source}: `{name}` is far outside its training range {share} (first at {first}: {value}); check its unit"
            )
        }
        Novelty::Categories { unseen, stand_in } => format!(
            "{source}: `{name}` has a category unseen in training, {}, {share} (first at {first}); it counts as {}",
            list_names(unseen),
            list_names([stand_in])
        ),
        Novelty::Missing => format!(
            "{source}: `{name}` was never missing in training, but is {share} (first at {first}); its last value or \
             the typical one stands in"
        ),
    }
}
