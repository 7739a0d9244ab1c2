//! The leftover factor in words.

use crate::effect::sensitivity::{Factors, Leftover, SIGNIFICANT};
use crate::message::{Message, message, setting};

pub fn leftover_summary(Leftover { factors, dependence_p_value, pairs, .. }: &Leftover) -> Message {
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
