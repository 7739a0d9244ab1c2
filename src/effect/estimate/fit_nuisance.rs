//! Which regression each nuisance model is.

use itertools::{Itertools, izip};

use super::nuisance::{Censoring, Nuisance, OutcomeModels, Propensity};
use super::regression::{Fitter, Regression};
use crate::decisions::{Decision, Fate, Stage, is_recorded_before};
use crate::effect::question::{MeasuredOutcome, OBSERVED, Question, Window};
use crate::error::Result;
use crate::history::Group;
use crate::linalg::Matrix;
use crate::panel::InputKind;
use crate::plan::Intervention;
use crate::stats::{Family, logit, standardised};

pub fn fit_nuisance(fitter: Fitter) -> Result<Nuisance> {
    let Question { window, arms, outcomes, given, .. } = fitter.question;
    let answer = |decision: Decision| move |slot| window.answer(decision, slot);
    let everywhere = |regression| Regression { under: (0..arms.interventions.len()).collect(), ..regression };
    let outcome_terms = || fitter.terms_after_treatment(&given.outcome);

    let (mut is_missing, mut concurrent) = (vec![], vec![]);
    for outcome in &outcomes.measured {
        let slots = window.select(|slot| is_measured(window, outcome, slot) == 0.0);
        concurrent.push(concurrent_inputs(window, outcome, &slots));
        is_missing.push(!slots.is_empty());
    }
    let imputations = outcomes.measured.iter().enumerate().map(|(at, outcome)| {
        let name = format!("{} where missing", outcome.name);
        let terms = outcome_terms().with_if_learned(concurrent[at].as_ref());
        is_missing[at].then(|| Regression::new(name, outcome.family, terms, |slot| outcome.values[slot]))
    });
    let imputed = fitter.fit_some(imputations.collect())?;

    let drops_out = earlier_outcomes(window, &|row| window.risk_sets.answer(Decision::Stay, row) == 0.0);
    let sees_leavers = window.risk_sets.stages.contains(&Stage::Treated);
    let has_event = sees_leavers.then(|| earlier_outcomes(window, &|row| Fate::of(window.data, row).is_event()));
    let (is_cut, usual_in_time) = panel_end(window);
    let mut regressions = vec![];
    let mut add = |regression| {
        regressions.push(regression);
        regressions.len() - 1
    };

    let propensities = propensities(&arms.interventions, window.data.treatments.columns());
    for model in &propensities {
        let terms = fitter.terms(&given.treatment, model.given.clone());
        add(Regression {
            under: model.interventions.clone(),
            ..Regression::propensity(window, model.treatment, terms)
        });
    }

    let censoring_terms = || fitter.terms_after_treatment(&given.censoring).additive();
    let mut censoring = |name: &str, decision, outcomes| {
        add(Regression::new(name, Family::Logistic, censoring_terms().with_if_learned(outcomes), answer(decision)))
    };
    let followed = censoring("being seen through the step", Decision::Followed, None);
    let stay = censoring("staying under observation", Decision::Stay, drops_out.as_ref());
    let survive = has_event.as_ref().map(|outcomes| censoring("having no event", Decision::Survive, outcomes.as_ref()));
    // Late origins differ from early ones, so early ones in a like state must be weighted up for them. The row's number
    // decides who is cut short, and is kept from the model.
    let in_time = usual_in_time.as_ref().map(|usual| {
        let terms = censoring_terms().without_row_number().with(Some(usual), Group::Extra);
        let is_at_risk = |slot: usize| is_cut[usize::from(window.slots[slot].offset)];
        let response = move |slot| if is_at_risk(slot) { window.answer(Decision::InTime, slot) } else { f32::NAN };
        add(Regression::new("not reaching the panel's end", Family::Logistic, terms, response))
    });

    let hazard = |(name, decision): (&String, Decision)| {
        add(everywhere(Regression::new(name, Family::Logistic, outcome_terms(), answer(decision))))
    };
    let hazards = outcomes.events.iter().zip([Decision::Event, Decision::Competing]).map(hazard).collect();
    let later_event = outcomes.later_events.as_ref().map(|later| {
        let response = |slot: usize| match window.slots[slot].fate {
            Fate::Competing => f32::from(later.delays[slot] < window.horizon as f32),
            _ => f32::NAN,
        };
        let name = format!("{} after leaving", outcomes.events[0]);
        add(everywhere(Regression::new(name, Family::Logistic, outcome_terms(), response)))
    });

    let mut measured = vec![];
    for (outcome, imputed, concurrent) in izip!(&outcomes.measured, &imputed, &concurrent) {
        // With concurrent inputs, the measured rows alone would give the mean of a selected few.
        let response = move |slot| match (imputed, concurrent) {
            (Some(imputed), Some(_)) if is_measured(window, outcome, slot) == 0.0 => imputed.at(OBSERVED, slot),
            _ => outcome.values[slot],
        };
        let mean = add(everywhere(Regression::new(&outcome.name, outcome.family, outcome_terms(), response)));
        let terms = fitter.terms_after_treatment(&given.measurement).with_if_learned(concurrent.as_ref()).additive();
        let name = format!("measurement of {}", outcome.name);
        let chance = add(Regression::new(name, Family::Logistic, terms, |slot| is_measured(window, outcome, slot)));
        measured.push(OutcomeModels { measured: chance, imputed: imputed.clone(), mean });
    }

    let (models, interventions) = (fitter.fit_all(regressions)?, &arms.interventions);
    let censoring = Censoring { followed, survive, in_time, is_cut, stay };
    Ok(Nuisance {
        window,
        interventions,
        outcomes,
        fitter,
        models,
        propensities,
        censoring,
        hazards,
        later_event,
        measured,
    })
}

/// 1 or 0; NaN if the outcome does not exist after the slot, or nobody is measured then.
fn is_measured(window: &Window, outcome: &MeasuredOutcome, slot: usize) -> f32 {
    if outcome.is_drawn(window, slot) { window.answer(Decision::Measured(outcome.column), slot) } else { f32::NAN }
}

/// A treatment that is set is conditioned on those left to the clinicians, and on the set ones before it. The product
/// over the set ones is then their joint probability.
fn propensities(interventions: &[Intervention], treatments: usize) -> Vec<Propensity> {
    let mut found: Vec<Propensity> = vec![];
    for (index, intervention) in interventions.iter().enumerate() {
        for treatment in intervention.treatments() {
            let given = (0..treatments).filter(|&other| other < treatment || !intervention.sets(other)).collect_vec();
            match found.iter_mut().find(|known| known.treatment == treatment && known.given == given) {
                Some(known) => known.interventions.push(index),
                None => found.push(Propensity { treatment, given, interventions: vec![index] }),
            }
        }
    }
    found
}

/// By offset, whether the panel's end cuts some origins short and not others. If it ever does, also each slot's
/// log-odds of being in time, by its offset alone.
fn panel_end(window: &Window) -> (Vec<bool>, Option<Matrix>) {
    let mut counts = vec![[0.0; 2]; window.data.longest()];
    for (at, slot) in window.slots.iter().enumerate().filter(|(_, slot)| slot.fate.reaches(Stage::Survived)) {
        counts[usize::from(slot.offset)][window.answer(Decision::InTime, at) as usize] += 1.0;
    }
    let is_cut = counts.iter().map(|[cut, going]| *going > 0.0 && *cut > 0.0).collect_vec();
    let usual = |slot: usize, _| {
        let [cut, going] = counts[usize::from(window.slots[slot].offset)];
        logit((going + 0.5) / (going + cut + 1.0)) as f32
    };
    let usual = is_cut.contains(&true).then(|| Matrix::from_fn(window.slots.len(), 1, usual));
    (is_cut, usual)
}

/// By slot, the outcomes that follow its treatment but come before units leave in some way; their mean where missing.
fn earlier_outcomes(window: &Window, leaves: &dyn Fn(usize) -> bool) -> Option<Matrix> {
    let data = window.data;
    let outcomes =
        (0..data.outcome_names.len()).filter(|&outcome| is_recorded_before(data, outcome, leaves)).collect_vec();
    let values = Matrix::from_fn(window.slots.len(), outcomes.len(), |slot, at| {
        data.next_outcomes[(window.row(slot), outcomes[at])]
    });
    (!outcomes.is_empty()).then(|| standardised(&values, 0..values.rows()))
}

/// The next row's inputs, where the outcome stands in that row too: labs are drawn because of the vitals of the
/// moment. Only inputs that are still measured when the outcome is not can stand in for it.
fn concurrent_inputs(window: &Window, outcome: &MeasuredOutcome, missing: &[u32]) -> Option<Matrix> {
    const LEAST_SHARE: f32 = 0.9;
    let (data, info) = (window.data, &window.data.input_info);
    if missing.is_empty() || outcome.stage != Stage::Stayed {
        return None;
    }
    let is_there = |column: &str| {
        let flag = info.iter().position(|input| input.column == column && input.kind == InputKind::Measured);
        let count = |flag| missing.iter().map(|&slot| data.inputs[(window.row(slot as usize) + 1, flag)]).sum::<f32>();
        flag.is_none_or(|flag| count(flag) >= LEAST_SHARE * missing.len() as f32)
    };
    let mut columns = data.varying_inputs();
    columns.retain(|&input| info[input].column != outcome.name && is_there(&info[input].column));
    let next = |slot: usize| window.row(slot) + usize::from(window.slots[slot].fate == Fate::Continues);
    (!columns.is_empty())
        .then(|| Matrix::from_fn(window.slots.len(), columns.len(), |slot, at| data.inputs[(next(slot), columns[at])]))
}
