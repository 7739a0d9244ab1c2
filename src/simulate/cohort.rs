//! A whole simulated cohort.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int8Array, Int64Array, RecordBatch, StringArray};
use rayon::prelude::*;

use super::autoregressive::Autoregressive;
use super::linear::Linear;
use super::mechanism::{ChartLayout, ColumnRole, Mechanism};
use super::settings::{SimulateSettings, Simulator};
use super::truth::Truth;
use super::unit::World;
use super::{counterfactuals, truth};
use crate::error::{Error, Result};
use crate::expression::parse::whole_rule;
use crate::io::{MAX_CELLS, float_array};
use crate::panel::{Ending, Panel, PanelMetadata, Roles};
use crate::plan::Plan;
use crate::seed::{derive, stream};

/// About the numbers that one step of one counterfactual takes in both of its tables.
const CELLS_PER_ANSWER: usize = 40;

/// A simulated panel and what is true of it.
#[derive(Debug, Clone)]
pub struct Simulation {
    /// The panel. A hidden confounder is a column with no role.
    pub panel: Panel,
    /// Questions about the first patients, as the table of plans that a forecast takes.
    pub plans: RecordBatch,
    /// Their answers: `id`, `origin`, `plan`, `step`, `outcome`, `truth`.
    pub counterfactuals: RecordBatch,
    /// The population's true effects.
    pub truth: Truth,
}

/// Simulates a cohort. A patient's rows depend on the seed and their id, not on how many others there are.
pub fn simulate(simulator: Simulator, settings: &SimulateSettings) -> Result<Simulation> {
    settings.check()?;
    let rng = &mut stream(derive(settings.seed, "coefficients"), 0);
    match simulator {
        Simulator::Icu => run(simulator, settings.icu.clone(), settings),
        Simulator::Linear => run(simulator, Linear::new(&settings.linear, rng), settings),
        Simulator::Autoregressive => run(simulator, Autoregressive::new(settings.autoregressive.gamma, rng), settings),
        Simulator::Tumour => run(simulator, settings.tumour.clone(), settings),
    }
}

fn run<M: Mechanism>(simulator: Simulator, mechanism: M, settings: &SimulateSettings) -> Result<Simulation> {
    let layout = mechanism.layout();
    let world = World { steps: settings.steps.unwrap_or(layout.default_steps), mechanism, layout };
    let plans = Plan::parse_all(&settings.plans, &world.layout.treatments)?;
    let eligible = settings.eligible.as_deref().map(whole_rule).transpose()?;
    let fixed = counterfactuals::fixed_plans(&plans, &world.layout.treatments);
    let asked = settings.counterfactual_patients.min(settings.patients);
    limit_size(&[settings.patients, world.steps, world.layout.width()], "`patients` or `steps`")?;
    let answers = [asked, world.steps, fixed.len(), settings.horizon, CELLS_PER_ANSWER];
    limit_size(&answers, "`counterfactual_patients` or `horizon`")?;

    let means = (!plans.is_empty()).then(|| truth::plan_means(&world, &plans, eligible.as_ref(), settings));
    let (eligible_share, means) = means.transpose()?.unzip();
    let seed = derive(settings.seed, "patients");
    let stay = |patient| {
        let mut unit = world.admit(seed, patient);
        let ending = std::iter::repeat_with(|| unit.step_naturally()).flatten().next();
        ChartedStay { values: unit.treated_rows().to_vec(), ending: ending.expect("every stay ends") }
    };
    let stays: Vec<ChartedStay> = (0..settings.patients).into_par_iter().map(stay).collect();
    let table = table(&world.layout, stays);
    let answer = |id| counterfactuals::answer(world.admit(seed, id), id, &fixed, settings.horizon);
    let answers: Vec<_> = (0..asked).into_par_iter().flat_map_iter(answer).collect();
    let [plans, counterfactuals] = counterfactuals::tables(&answers, &fixed, &world.layout);
    let truth = Truth {
        cohort: simulator,
        settings: settings.clone(),
        rows: table.num_rows(),
        next_step: truth::next_step_effects(&world, seed, settings.patients),
        eligible_share,
        means: means.unwrap_or_default(),
    };
    let panel = Panel::from_batch(table, metadata(&world.layout, settings.seed))?;
    Ok(Simulation { panel, plans, counterfactuals, truth })
}

fn limit_size(factors: &[usize], settings: &str) -> Result<()> {
    let cells: f64 = factors.iter().map(|&factor| factor as f64).product();
    let problem = format!("a table could reach {cells:.1e} values, past the limit of {MAX_CELLS:e}; lower {settings}");
    if cells <= MAX_CELLS as f64 { Ok(()) } else { Err(Error::usage(problem)) }
}

struct ChartedStay {
    /// Row by row: the layout's columns, then the treatments.
    values: Vec<f64>,
    ending: Ending,
}

fn table(layout: &ChartLayout, stays: Vec<ChartedStay>) -> RecordBatch {
    let width = layout.width();
    let length = |stay: &ChartedStay| stay.values.len() / width;
    let values =
        |column: usize| stays.iter().flat_map(move |stay| stay.values[column..].iter().step_by(width).copied());
    let ids = stays.iter().zip(0..).flat_map(|(stay, id)| std::iter::repeat_n(id, length(stay)));
    let times = stays.iter().flat_map(|stay| 0..length(stay) as i64);
    let mut columns: Vec<(&str, ArrayRef)> = vec![
        ("id", Arc::new(Int64Array::from_iter_values(ids))),
        ("time", Arc::new(Int64Array::from_iter_values(times))),
    ];
    columns.par_extend(layout.columns.par_iter().enumerate().map(|(index, column)| -> (&str, ArrayRef) {
        if column.levels.is_empty() {
            return (&column.name, Arc::new(float_array(values(index).collect())));
        }
        let levels: Vec<&str> = values(index).map(|value| column.levels[value as usize]).collect();
        (&column.name, Arc::new(StringArray::from(levels)))
    }));
    for (index, name) in layout.treatments.iter().enumerate() {
        let given = values(layout.columns.len() + index).map(|value| value as i8);
        columns.push((name, Arc::new(Int8Array::from_iter_values(given))));
    }
    for (name, ending) in layout.events.into_iter().flatten().zip([Ending::Event, Ending::Competing]) {
        let flags =
            |stay: &ChartedStay| std::iter::repeat_n(0, length(stay) - 1).chain([i8::from(stay.ending == ending)]);
        columns.push((name, Arc::new(Int8Array::from_iter_values(stays.iter().flat_map(flags)))));
    }
    RecordBatch::try_from_iter(columns).expect("columns have one length")
}

fn metadata(layout: &ChartLayout, seed: u64) -> PanelMetadata {
    let roles = Roles {
        id: Some("id".into()),
        time: Some("time".into()),
        treatments: layout.treatments.clone(),
        outcomes: layout.names(ColumnRole::Outcome),
        event: layout.events.map(|[event, _]| event.into()),
        competing: layout.events.map(|[_, competing]| competing.into()),
        covariates: layout.names(ColumnRole::Covariate),
        statics: layout.names(ColumnRole::Static),
        outcome_timing: Some(layout.timing),
        no_outcome_history: layout.no_outcome_history,
        ..Roles::default()
    };
    PanelMetadata {
        roles,
        step_seconds: layout.step_seconds,
        units: layout.columns.iter().filter_map(|column| Some((column.name.clone(), column.unit?.into()))).collect(),
        provenance: vec![format!("Simulated by `deconf simulate` with seed {seed}: these are not real patients.")],
        ..PanelMetadata::default()
    }
}
