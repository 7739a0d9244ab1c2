//! Each patient's outcomes under plans.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::plans_file::read_plans;
use super::predictions::PredictionRow;
use super::questions::{ForecastRequest, Origin, QueryBatch};
use super::tally::{ForecastTotals, PredictSummary};
use super::{Learned, Model};
use crate::decisions::{Adjustment, Decisions, Logits};
use crate::error::{Error, Result, require};
use crate::factor::FactorModel;
use crate::io::Table;
use crate::linalg::Matrix;
use crate::message::{message, setting};
use crate::outcome::{Estimator, Forecasts, Frame, OutcomeModel, Queries};
use crate::panel::{Encoded, Panel};
use crate::plan::Plan;
use crate::progress::Progress;
use crate::stats::variance;

/// The draws of the substitute that `substitute_sd` is taken over.
const SPREAD_DRAWS: usize = 5;

/// The settings of `predict`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct PredictSettings {
    /// Plans such as `short: antibiotic=1/1/0`. The first is the reference. With none, each treatment is compared on
    /// against off.
    pub plans: Vec<String>,
    /// The rows to start from.
    pub origin: Origin,
    /// The steps to forecast. Default: as many as the model can, or 1 with no plans.
    pub horizon: Option<usize>,
    /// Default: the R-MSN.
    pub estimator: Option<Estimator>,
    /// Default: with substitutes, where the model has them.
    pub adjustment: Option<Adjustment>,
    /// Forecasts with every outcome model.
    pub all: bool,
}

/// An outcome model, with what it needs to answer any query about one panel.
struct Forecaster<'a> {
    model: &'a OutcomeModel,
    frame: &'a Frame<'a>,
    decisions: &'a Decisions,
    plan_names: &'a [String],
    propensities: Logits,
    /// The mean substitute, then single draws of it; empty for a model without substitutes.
    substitutes: &'a [Matrix],
}

impl<'a> Forecaster<'a> {
    /// The forecasts from the mean substitute, then from each draw.
    fn forecast(&self, queries: &Queries) -> Result<Vec<Forecasts>> {
        let from = |draw: usize| {
            let history = self.frame.history(self.substitutes.get(draw));
            let mut forecasts = self.model.regression.forecast(self.frame, history, queries)?;
            forecasts.accumulate_risks(self.frame, queries);
            Ok(forecasts)
        };
        (0..self.substitutes.len().max(1)).map(from).collect()
    }

    fn add_rows(&self, batch: &QueryBatch, forecasts: &[Forecasts], query: usize, rows: &mut Vec<PredictionRow<'a>>) {
        let (Self { model, frame, .. }, queries) = (self, &batch.queries);
        let (origin, lines, reference) = (queries.origin(query), queries.lines(query), batch.references[query]);
        let first_step = queries.planned(lines.start..lines.start + 1);
        let support = self.propensities.joint(self.decisions, frame.data, origin, first_step);
        let (estimates, mut draws) = (&forecasts[0].estimates, [0.0; SPREAD_DRAWS]);
        for (ahead, line) in lines.enumerate() {
            let reference_line = queries.lines(reference).nth(ahead);
            for (index, target) in frame.targets.list.iter().enumerate() {
                let interval = model.interval(frame, &forecasts[0], line, ahead, index);
                for (draw, forecasts) in draws.iter_mut().zip(&forecasts[1..]) {
                    *draw = forecasts.estimates[(line, index)];
                }
                rows.push(PredictionRow {
                    unit: frame.data.unit_of[origin],
                    origin: frame.data.steps[origin] as i32,
                    plan: &self.plan_names[batch.plans[query]],
                    step: ahead as i32 + 1,
                    outcome: &target.name,
                    estimator: model.estimator(),
                    adjustment: model.adjustment,
                    estimate: estimates[(line, index)],
                    lower: interval.as_ref().map(|interval| *interval.start()),
                    upper: interval.as_ref().map(|interval| *interval.end()),
                    effect: reference_line.map(|reference| estimates[(line, index)] - estimates[(reference, index)]),
                    substitute_sd: (forecasts.len() > 1).then(|| variance(&draws[..forecasts.len() - 1]).sqrt()),
                    support,
                    reference: &self.plan_names[batch.plans[reference]],
                });
            }
        }
    }
}

fn mean_and_draws(factor: &FactorModel, data: &Encoded, progress: &dyn Progress) -> Result<Vec<Matrix>> {
    let single_draws = (0..SPREAD_DRAWS.min(factor.draws)).map(|draw| draw..draw + 1);
    let all = std::iter::once(0..factor.draws).chain(single_draws);
    all.map(|draws| factor.substitutes(data, draws, progress)).collect()
}

impl Model {
    /// Hands the forecasts to `sink` in parts. The summary's caveats are not yet worded.
    pub(crate) fn forecast(
        &self,
        panel: &Panel,
        data: &Encoded,
        settings: &PredictSettings,
        plans: Option<&Table>,
        progress: &dyn Progress,
        sink: &mut dyn FnMut(&[PredictionRow]) -> Result<()>,
    ) -> Result<PredictSummary> {
        let Learned { factor, decisions, targets, outcome_models, .. } = &self.learned;
        let chosen = self.learned.outcome_model(settings.estimator, settings.adjustment)?;
        let models = if settings.all { outcome_models } else { std::slice::from_ref(chosen) };
        let request = settings.request(panel, data, plans, targets.horizon)?;
        if request.origins.is_empty() {
            return Err(panel.error("no unit has the origin that was asked for; origins count a unit's rows from 0"));
        }

        progress.start("forecasts", request.origins.len() as u64);
        let is_adjusted = |model: &OutcomeModel| model.adjustment == Adjustment::Substitute;
        let substitutes = match factor {
            Some(factor) if models.iter().any(is_adjusted) => mean_and_draws(factor, data, progress)?,
            _ => Vec::new(),
        };
        let (frame, mut forecasters) = (&Frame::new(data, targets, progress), Vec::new());
        for model in models {
            let (substitutes, plan_names) =
                (if is_adjusted(model) { &substitutes[..] } else { &[] }, &request.plan_names);
            let propensities = model.denominator.logits(frame.history(substitutes.first()), decisions, progress)?;
            forecasters.push(Forecaster { model, frame, decisions, plan_names, propensities, substitutes });
        }

        let mut totals = ForecastTotals::default();
        for batch in request.batches(data) {
            let forecasts = forecasters.iter().map(|forecaster| forecaster.forecast(&batch.queries));
            let forecasts: Vec<_> = forecasts.collect::<Result<_>>()?;
            let mut rows = Vec::with_capacity(batch.queries.line_count() * targets.count() * models.len());
            for query in 0..batch.queries.count() {
                for (forecaster, forecasts) in forecasters.iter().zip(&forecasts) {
                    let first = rows.len();
                    forecaster.add_rows(&batch, forecasts, query, &mut rows);
                    if forecaster.model.kind() == chosen.kind() {
                        totals.add(frame, &batch, query, &rows[first..]);
                    }
                }
            }
            progress.step(batch.origins as u64)?;
            sink(&rows)?;
            totals.rows += rows.len();
        }
        Ok(totals.summary(&self.learned, chosen, &request))
    }
}

impl PredictSettings {
    /// What these settings and any table of plans ask of a model that can forecast `most` steps.
    fn request(&self, panel: &Panel, data: &Encoded, plans: Option<&Table>, most: usize) -> Result<ForecastRequest> {
        let allowed = message!(
            "from 1 to {most}, the horizon that the model was fitted to; fit it with a longer ",
            setting("horizon")
        );
        let horizon = self.horizon.unwrap_or(most);
        require((1..=most).contains(&horizon), "horizon", horizon, allowed.clone())?;
        if let Some(table) = plans {
            if !self.plans.is_empty() || self.origin != Origin::default() {
                return Err(Error::usage("a table of plans has its own plans and origins; give it alone"));
            }
            return read_plans(table, panel, data, horizon);
        }
        let plans = Plan::parse_all(&self.plans, &data.treatment_names)?;
        for plan in plans.iter().filter(|_| self.horizon.is_none()) {
            let (key, steps) = (format!("the length of plan {}", plan.name), plan.steps());
            require(steps <= horizon, &key, steps, allowed.clone())?;
        }
        let steps = if plans.is_empty() { self.horizon.unwrap_or(1) } else { horizon };
        ForecastRequest::same_plans(data, self.origin, steps, plans)
    }
}
