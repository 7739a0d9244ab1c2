//! Each patient's own outcomes under fixed plans: the questions for `predict`, and their answers.

use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, Int8Array, Int64Array, RecordBatch, StringArray};

use super::mechanism::{ChartLayout, Mechanism};
use super::unit::Unit;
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

pub(super) struct Answer {
    id: usize,
    origin: usize,
    plan: usize,
    step: usize,
    given: Vec<bool>,
    targets: Vec<f64>,
}

/// A patient's outcomes under each plan, from each of their rows.
pub(super) fn answer(mut actual: Unit<impl Mechanism>, id: usize, plans: &[FixedPlan], horizon: usize) -> Vec<Answer> {
    let mut answers = Vec::new();
    loop {
        for (plan, FixedPlan { sequences, .. }) in plans.iter().enumerate() {
            let mut unit = actual.branch_without_chart();
            for offset in 0..horizon {
                let planned = |values: &Vec<f32>| values[offset.min(values.len() - 1)] == 1.0;
                unit.step(|index, _| sequences[index].as_ref().map_or(actual.given[index], planned));
                let (given, targets) = (unit.given.clone(), unit.targets().collect());
                answers.push(Answer { id, origin: actual.row(), plan, step: offset + 1, given, targets });
            }
        }
        if actual.step_naturally().is_some() {
            return answers;
        }
    }
}

/// The table of plans and the table of true outcomes.
pub(super) fn tables(answers: &[Answer], plans: &[FixedPlan], layout: &ChartLayout) -> [RecordBatch; 2] {
    let (treatments, targets) = (&layout.treatments, layout.targets());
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
