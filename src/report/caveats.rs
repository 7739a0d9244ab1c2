//! Caveats in words.

use crate::caveat::{Caveat, Concern};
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
