//! Which regression each nuisance model is.

use itertools::Itertools;

use super::nuisance::{Censoring, Nuisance, OutcomeModels, Propensity};
use super::regression::{Fitter, Predictions, Regression};
use super::regressors::ModelKind;
use crate::decisions::{Adjustment, Decision, Fate, Stage, is_recorded_before};
use crate::effect::question::{MeasuredOutcome, OBSERVED, Outcomes, Window};
use crate::error::Result;
use crate::history::Group;
use crate::linalg::Matrix;
use crate::panel::InputKind;
use crate::plan::Intervention;
use crate::stats::{Family, logit, standardised};

/// Regressions that are fitted together.
#[derive(Default)]
struct Regressions<'a>(Vec<Regression<'a>>);

impl<'a> Regressions<'a> {
    /// Returns its place among the results.
    fn add(&mut self, regression: Regression<'a>) -> usize {
        self.0.push(regression);
        self.0.len() - 1
    }
}

pub fn fit_nuisance<'a>(fitter: &Fitter<'a>, outcomes: &'a Outcomes) -> Result<Nuisance<'a>> {
    let Fitter { window, interventions, .. } = *fitter;
    let answer = |decision: Decision| move |slot| window.answer(decision, slot);
    let everywhere = |regression| Regression { under: (0..interventions.len()).collect(), ..regression };
    let outcome_terms = || fitter.terms_after_treatment(ModelKind::Outcome);

    let (mut missing, mut concurrent) = (vec![], vec![]);
    for outcome in &outcomes.measured {
        let slots = window.select(|slot| is_measured(window, outcome, slot) == 0.0);
        concurrent.push(concurrent_inputs(window, outcome, &slots));
        missing.push(!slots.is_empty());
    }
    let mut batch = Regressions::default();
    let impute = |(at, outcome): (usize, &'a MeasuredOutcome)| {
        let name = format!("{} where missing", outcome.name);
        let terms = outcome_terms().with_if_learned(concurrent[at].as_ref());
        missing[at].then(|| batch.add(Regression::new(name, outcome.family, terms, |slot| outcome.values[slot])))
    };
    let places = outcomes.measured.iter().enumerate().map(impute).collect_vec();
    let imputations = fitter.fit_all(batch.0)?;
    let imputed = places.into_iter().map(|place| place.map(|place| &imputations[place])).collect_vec();

    let drops_out = earlier_outcomes(window, &|row| window.risk_sets.answer(Decision::Stay, row) == 0.0);
    let sees_leavers = window.risk_sets.stages.contains(&Stage::Treated);
    let has_event = sees_leavers.then(|| earlier_outcomes(window, &|row| Fate::of(window.data, row).is_event()));
    let (is_cut, usual_in_time) = panel_end(window);
    let mut batch = Regressions::default();

    let conditionings = conditionings(interventions, window.data.treatments.columns());
    let propensity = |Conditioning { treatment, given, interventions }: &Conditioning| {
        let regression = fitter.propensity(*treatment, fitter.terms(ModelKind::Treatment, given.clone()));
        batch.add(Regression { under: interventions.clone(), ..regression })
    };
    let propensities = conditionings.iter().map(propensity).collect_vec();

    let censoring_terms = || fitter.terms_after_treatment(ModelKind::Censoring).additive();
    let mut censoring = |name: &str, decision, outcomes| {
        let terms = censoring_terms().with_if_learned(outcomes);
        batch.add(Regression::new(name, Family::Logistic, terms, answer(decision)))
    };
    let followed = censoring("being seen through the step", Decision::Followed, None);
    let survive = has_event.as_ref().map(|outcomes| censoring("having no event", Decision::Survive, outcomes.as_ref()));
    let stay = censoring("staying under observation", Decision::Stay, drops_out.as_ref());
    // Late origins differ from early ones, so early ones in a like state must be weighted up for them. The row's number
    // decides who is cut short, and is kept from the model.
    let in_time = usual_in_time.as_ref().map(|usual| {
        let terms = censoring_terms().without_row_number().with(Some(usual), Group::Extra);
        let is_at_risk = |slot: usize| is_cut[usize::from(window.slots[slot].offset)];
        let response = move |slot| if is_at_risk(slot) { window.answer(Decision::InTime, slot) } else { f32::NAN };
        batch.add(Regression::new("not reaching the panel's end", Family::Logistic, terms, response))
    });

    let hazard = |(name, decision): (&String, Decision)| {
        batch.add(everywhere(Regression::new(name, Family::Logistic, outcome_terms(), answer(decision))))
    };
    let hazards = outcomes.events.iter().zip([Decision::Event, Decision::Competing]).map(hazard).collect_vec();
    let later_event = outcomes.later_events.as_ref().map(|later| {
        let response = |slot: usize| match window.slots[slot].fate {
            Fate::Competing => f32::from(later.delays[slot] < window.horizon as f32),
            _ => f32::NAN,
        };
        let name = format!("{} after leaving", later.name);
        batch.add(everywhere(Regression::new(name, Family::Logistic, outcome_terms(), response)))
    });

    let of_outcome = |(at, outcome): (usize, &'a MeasuredOutcome)| {
        let terms =
            fitter.terms_after_treatment(ModelKind::Measurement).with_if_learned(concurrent[at].as_ref()).additive();
        let name = format!("measurement of {}", outcome.name);
        let measured =
            batch.add(Regression::new(name, Family::Logistic, terms, |slot| is_measured(window, outcome, slot)));
        // With concurrent inputs, the measured rows alone would give the mean of a selected few.
        let stand_in = imputed[at].filter(|_| concurrent[at].is_some());
        let response = move |slot| match stand_in {
            Some(imputed) if is_measured(window, outcome, slot) == 0.0 => imputed.at(OBSERVED, slot),
            _ => outcome.values[slot],
        };
        (measured, batch.add(everywhere(Regression::new(&outcome.name, outcome.family, outcome_terms(), response))))
    };
    let measured = outcomes.measured.iter().enumerate().map(of_outcome).collect_vec();

    let fitted = fitter.fit_all(batch.0)?;
    let take = |place: usize| fitted[place].clone();
    let propensity = |(Conditioning { treatment, interventions, .. }, place)| Propensity {
        treatment,
        interventions,
        predictions: take(place),
    };
    let of_outcome = |((measured, mean), imputed): (_, Option<&Predictions>)| OutcomeModels {
        measured: take(measured),
        imputed: imputed.cloned(),
        mean: take(mean),
    };
    Ok(Nuisance {
        window,
        interventions,
        outcomes,
        adjustment: if fitter.substitutes.is_some() { Adjustment::Substitute } else { Adjustment::Observed },
        propensities: conditionings.into_iter().zip(propensities).map(propensity).collect(),
        censoring: Censoring {
            followed: take(followed),
            survive: survive.map(take),
            in_time: in_time.map(take),
            is_cut: is_cut.clone(),
            stay: take(stay),
        },
        hazards: hazards.into_iter().map(take).collect(),
        later_event: later_event.map(take),
        measured: measured.into_iter().zip(imputed).map(of_outcome).collect(),
    })
}

/// 1 or 0; NaN if the outcome does not exist after the slot, or nobody is measured then.
fn is_measured(window: &Window, outcome: &MeasuredOutcome, slot: usize) -> f32 {
    if outcome.is_drawn(window, slot) { window.answer(Decision::Measured(outcome.column), slot) } else { f32::NAN }
}

/// What the model of a treatment is given of the step's others, and the interventions that need that model.
struct Conditioning {
    treatment: usize,
    given: Vec<usize>,
    interventions: Vec<usize>,
}

/// A treatment that is set is conditioned on those left to the clinicians, and on the set ones before it. The product
/// over the set ones is then their joint probability.
fn conditionings(interventions: &[Intervention], treatments: usize) -> Vec<Conditioning> {
    let mut found: Vec<Conditioning> = vec![];
    for (index, intervention) in interventions.iter().enumerate() {
        for treatment in intervention.treatments() {
            let given = (0..treatments).filter(|&other| other < treatment || !intervention.sets(other)).collect_vec();
            match found.iter_mut().find(|known| known.treatment == treatment && known.given == given) {
                Some(known) => known.interventions.push(index),
                None => found.push(Conditioning { treatment, given, interventions: vec![index] }),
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
