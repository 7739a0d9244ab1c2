//! Each patient's own outcomes under fixed plans: the questions for `predict`, and their answers.

use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, Int8Array, Int64Array, RecordBatch, StringArray};
use rayon::prelude::*;

use super::mechanism::Mechanism;
use super::unit::{Risks, World};
use crate::plan::Plan;

/// A plan with no rules: per treatment its values by step, or `None` to keep the value from before the origin.
pub(super) struct FixedPlan {
    name: String,
    sequences: Vec<Option<Vec<f32>>>,
}

/// The fixed ones among `plans`. If there is none: no treatment, and each treatment alone.
pub(super) fn fixed_plans(plans: &[Plan], treatments: &[String]) -> Vec<FixedPlan> {
    let fixed = |plan: &Plan| Some(FixedPlan { name: plan.name.clone(), sequences: plan.sequences().ok()? });
    let given: Vec<FixedPlan> = plans.iter().filter_map(fixed).collect();
    if !given.is_empty() {
        return given;
    }
    let only = |name: &str| FixedPlan {
        name: name.to_owned(),
        sequences: treatments.iter().map(|treatment| Some(vec![f32::from(treatment == name)])).collect(),
    };
    std::iter::once("none").chain(treatments.iter().map(String::as_str)).map(only).collect()
}

struct Answer {
    id: usize,
    origin: usize,
    plan: usize,
    step: usize,
    given: Vec<bool>,
    targets: Vec<f64>,
}

/// The table of plans and the table of true outcomes, from every row of the first `patients` patients.
pub(super) fn tables<M: Mechanism>(
    world: &World<M>,
    seed: u64,
    patients: usize,
    plans: &[FixedPlan],
    horizon: usize,
) -> [RecordBatch; 2] {
    let answers: Vec<Answer> =
        (0..patients).into_par_iter().flat_map_iter(|id| answer(world, seed, id, plans, horizon)).collect();
    assemble(&answers, plans, &world.layout.treatments, &world.layout.targets())
}

fn answer<M: Mechanism>(world: &World<M>, seed: u64, id: usize, plans: &[FixedPlan], horizon: usize) -> Vec<Answer> {
    let mut answers = Vec::new();
    let mut actual = world.admit(seed, id);
    loop {
        for (plan, FixedPlan { sequences, .. }) in plans.iter().enumerate() {
            let (mut unit, mut risks) = (actual.without_chart(), Risks::default());
            for offset in 0..horizon {
                let planned = |values: &Vec<f32>| values[offset.min(values.len() - 1)] == 1.0;
                let step = unit.step(|index, _| sequences[index].as_ref().map_or(actual.given[index], planned));
                risks.add(step.hazards);
                let (given, targets) = (unit.given.clone(), unit.targets(risks).collect());
                answers.push(Answer { id, origin: actual.row(), plan, step: offset + 1, given, targets });
            }
        }
        if actual.step_naturally().ending.is_some() {
            return answers;
        }
    }
}

fn assemble(answers: &[Answer], plans: &[FixedPlan], treatments: &[String], targets: &[String]) -> [RecordBatch; 2] {
    let keys = |repeats: usize| -> Vec<(&str, ArrayRef)> {
        let rows = || answers.iter().flat_map(|answer| std::iter::repeat_n(answer, repeats));
        let integers = |value: fn(&Answer) -> usize| -> ArrayRef {
            Arc::new(Int64Array::from_iter_values(rows().map(|answer| value(answer) as i64)))
        };
        let names: Vec<&str> = rows().map(|answer| &plans[answer.plan].name[..]).collect();
        vec![
            ("id", integers(|answer| answer.id)),
            ("origin", integers(|answer| answer.origin)),
            ("plan", Arc::new(StringArray::from(names))),
            ("step", integers(|answer| answer.step)),
        ]
    };
    let mut questions = keys(1);
    for (index, name) in treatments.iter().enumerate() {
        let given = answers.iter().map(|answer| i8::from(answer.given[index]));
        questions.push((name, Arc::new(Int8Array::from_iter_values(given))));
    }
    let mut truth = keys(targets.len());
    let outcomes: Vec<&str> = answers.iter().flat_map(|_| targets.iter().map(String::as_str)).collect();
    truth.push(("outcome", Arc::new(StringArray::from(outcomes))));
    let values = answers.iter().flat_map(|answer| answer.targets.iter().copied());
    truth.push(("truth", Arc::new(Float64Array::from_iter_values(values))));
    [questions, truth].map(|columns| RecordBatch::try_from_iter(columns).expect("columns have one length"))
}
