//! Caveats in words.

use super::toolkit::format::and_list;
use crate::caveat::Concern::{self, *};
use crate::caveat::{Caveat, CorrectionStatus};
use crate::io::list_names;
use crate::message::setting;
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
        (caveat.is_warning, caveat.text) = sentence(&caveat.concern, progress);
    }
    let (warnings, notes): (Vec<_>, Vec<_>) = caveats.iter().partition(|caveat| caveat.is_warning);
    let texts = |caveats: Vec<&Caveat>| caveats.iter().map(|caveat| caveat.text.clone()).collect();
    Sentences { warnings: texts(warnings), notes: texts(notes) }
}

fn warning(text: impl Into<String>) -> (bool, String) {
    (true, text.into())
}

fn note(text: impl Into<String>) -> (bool, String) {
    (false, text.into())
}

/// Whether it is a warning, and its text.
fn sentence(concern: &Concern, progress: &dyn Progress) -> (bool, String) {
    let spell = |key| progress.spell(&setting(key));
    match concern {
        NoCovariates => warning(format!(
            "There are no covariates or statics, so estimates are adjusted for earlier treatments and outcomes at \
             most. Name the confounders with {}.",
            and_list(["covariates", "statics"].map(spell))
        )),
        OutcomeEndsFollowUp { outcome } => warning(format!(
            "The outcome `{outcome}` is 1 only in a unit's last row. If it ends follow-up, as death does, give it as \
             {}: as an outcome, it yields the chance within one step, and not the risk by then.",
            spell("event")
        )),
        TwoScales { column, low, high, apart, is_above } => warning(format!(
            "`{column}` lies from {low} to {high}, but for {apart} of its values that are far {}. Mixed units, slips \
             and codes for missing values distort the estimates: mend those cells or leave them empty.",
            if *is_above { "above" } else { "below" }
        )),
        UnfamiliarValues { columns } => warning(format!(
            "Results may be off: {} had values that the model did not see in training.",
            list_names(columns)
        )),
        FactorModel { finding: text } | Recorded { warning: text } => warning(text),

        ShortTraining { asked, horizon } => {
            note(format!("The horizon is {horizon}, not {asked}: too few units have outcomes after more steps."))
        }
        TooManySubstitutes { substitutes, treatments } => note(format!(
            "{substitutes} substitutes for {treatments} treatments can explain any dependence among them; use fewer \
             substitutes than treatments."
        )),
        NoScreen { cause } => note(format!("There is no screen, and so no lags from it: {cause}.")),
        Pruned { columns } if columns.is_empty() => {
            note("Nothing was pruned: no covariate is clearly unrelated to the treatments and outcomes.")
        }
        Pruned { columns } => {
            note(format!("Pruned as unrelated to the treatments and outcomes: {}.", columns.join(", ")))
        }
        Unbalanced { treatment, input, difference } => note(format!(
            "After weighting, treated and untreated rows still differ for `{treatment}` (by {difference:.2} standard \
             deviations in `{input}`). Its effects rest on the outcome model's extrapolation: ask `deconf effect` only \
             about patients who could get either, with `{}`.",
            spell("eligible")
        )),
        ThinWeights { outcome, step, share } => note(format!(
            "At step {step}, the weights leave an effective sample of only {:.1}% of the origins of `{outcome}`. \
             Prefer a shorter horizon.",
            100.0 * share
        )),

        TreatmentsKept { treatments } => note(format!(
            "Where a plan leaves out {}, it keeps its value from the row before the origin. Before a unit's first row \
             that is off, unless a static `<treatment>_before` is 1.",
            list_names(treatments)
        )),
        EventsAreRisks => note(
            "An event's estimate is its risk by that step. Other outcomes are those of a patient who is still present.",
        ),
        PredictionIntervals => note(
            "`lower` and `upper` bound one patient's outcome, and are calibrated under the treatments really given.",
        ),
        NoEffectInterval => {
            note("`effect` has no interval here: `deconf effect` gives population effects with intervals.")
        }
        OriginsSkipped { origins } => {
            warning(format!("{origins} origins were skipped, because their unit has too few rows."))
        }
        FewCalibrationPatients { outcome, patients } => warning(format!(
            "The intervals of `{outcome}` were calibrated on as few as {patients} patients, too few to rely on."
        )),
        SeldomGiven { seldom, plans, limit } => warning(format!(
            "{seldom} of {plans} plans begin with treatments that such a patient gets less than {}% of the time (see \
             `support`); their forecasts are extrapolations.",
            100.0 * limit
        )),
        BeyondTraining { outcome, first, last, forecasts } => warning(format!(
            "In training, `{outcome}` followed only the treatments of rows {first} to {last} of a unit. {forecasts} of \
             its forecasts lie outside that, and are extrapolations; see {}.",
            and_list(["origin", "horizon"].map(spell))
        )),
        UnseenStop { treatment } => warning(format!(
            "A plan stops `{treatment}`, which no training patient did; the data say nothing about that."
        )),
        UnseenLateStart { treatment } => warning(format!(
            "A plan starts `{treatment}` after the first row, which no training patient did; the data say nothing \
             about that."
        )),

        HorizonCut { asked, horizon } => warning(format!(
            "No unit has more than {horizon} steps from its origin on, so the horizon is {horizon}, not {asked}."
        )),
        NeverMeasured { outcome } => warning(format!(
            "`{outcome}` is never measured at the chosen steps, so it has no estimates. Change `{}` or `{}`.",
            spell("horizon"),
            spell("steps")
        )),
        ShortFollowUp { outcome, step } => warning(format!(
            "The follow-up is too short for `{outcome}` from step {step} on. Convert with a longer `{}`.",
            spell("follow_up")
        )),
        LaterFilters { filters } => warning(format!(
            "The cohort was cut on facts from after time zero ({}): these estimates have immortal-time bias.",
            filters.join("; ")
        )),
        SmallCohort { patients } => warning(format!(
            "{patients} patients are too few for clinical conclusions: they cannot show how treatment was chosen, so \
             confounding remains."
        )),
        AdjustedFor { columns } if columns.is_empty() => {
            note("Adjusted estimates allow for time and earlier treatments.")
        }
        AdjustedFor { columns } => note(format!(
            "Adjusted estimates allow for time and earlier treatments, and the history of {}.",
            list_names(columns)
        )),
        LeftToClinicians { treatments } => note(format!(
            "Where a plan leaves a treatment out ({}), it is given as the clinicians would.",
            treatments.join(", ")
        )),
        OffBeforeFirstRow { treatments } => {
            note(format!("Taken as not given before a unit's first row: {}.", treatments.join(", ")))
        }
        LateOrigins { units } => note(format!(
            "{units} units start too late for the panel to follow them to the horizon. Past its end, units that started \
             earlier in a like state stand in for them."
        )),
        EarlyEnd { outcomes, step } => note(format!(
            "Estimates of {} end at step {step}: nobody is measured at the later steps.",
            and_list(outcomes)
        )),
        OrderInStep { outcome, is_before_events: true } => note(format!(
            "Within a step, `{outcome}` is taken to be measured before any event, since units that leave by one have it."
        )),
        OrderInStep { outcome, is_before_events: false } => note(format!(
            "Within a step, `{outcome}` is taken to be measured after any event, since units that leave by one lack it."
        )),
        AmongPresent => note(
            "Plans can change who is still present, so a contrast among those present compares different patients. Read \
             it beside the risks.",
        ),
        WeightsCapped { level } => {
            note(format!("Weights are capped at their {level} quantile, which brings back some confounding."))
        }
        NoHiddenConfounding => note(
            "Every adjusted estimate assumes that nothing unmeasured drives both treatment and outcome. Substitutes may \
             lessen such bias, but do not remove it.",
        ),

        ControlShowsBias { outcomes } => warning(format!(
            "A negative control seems to affect {}, so the adjusted effects are biased.",
            list_names(outcomes)
        )),
        CorrectionUntested => warning(
            "Too few treatments load on the hidden factor to test the correction. If one of them prompts another, the \
             corrected effects can be further from the truth than the adjusted ones.",
        ),
        CorrectionFailed { outcomes, status } => warning(format!("{}: {}", list_names(outcomes), status.explanation())),
        TooFewForControls { needed } => {
            warning(format!("Negative controls need {needed} patients, so nothing is corrected."))
        }
        PlansNotCorrected => {
            note("Negative controls correct the next-step effects of single treatments, not the effects of plans.")
        }
        PresentNotCorrected { outcome } => warning(format!(
            "`{outcome}` has no corrected estimates: the correction is as if nobody had left, and the question is about \
             those still present. Ask with `{}` to get them.",
            progress.spell(&setting("after_event").to("hypothetical"))
        )),
        CorrectionIsPrimary { outcomes } => warning(format!(
            "The primary next-step differences in {} are corrected by a negative control. Means, subgroups, later \
             steps and the controls' own effects are not. {}",
            list_names(outcomes),
            CorrectionStatus::Corrected.explanation()
        )),
        CorrectionNotPrimary { outcomes } => warning(format!(
            "The correction is not primary for {}, because that takes a tested fit of one factor and a control that \
             calibrates it. The adjusted estimates are primary instead.",
            list_names(outcomes)
        )),
        NegativeOutcomeAffected { outcome } => warning(format!(
            "Treatment seems to affect the negative outcome `{outcome}`, so the adjustment leaves confounding."
        )),
        NegativeOutcomeUntested { outcome } => {
            warning(format!("The negative outcome `{outcome}` varies in too few patients to be tested."))
        }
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
    let finding = match &unfamiliar.novelty {
        Novelty::NeverMeasured => "was never measured in training, so the model does not use it".into(),
        Novelty::OutOfRange(value) => {
            format!("is far outside its training range {share} (first at {first}: {value}); check its unit")
        }
        Novelty::Categories { unseen, stand_in } => {
            let (unseen, stand_in) = (list_names(unseen), list_names([stand_in]));
            format!("has a category unseen in training, {unseen}, {share} (first at {first}); it counts as {stand_in}")
        }
        Novelty::Missing => format!(
            "was never missing in training, but is {share} (first at {first}); its last value or the typical one stands in"
        ),
    };
    format!("{source}: `{name}` {finding}")
}
