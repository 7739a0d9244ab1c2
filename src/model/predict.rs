//! Each patient's outcomes under plans.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Model;
use super::plans_file::PlansFile;
use super::predictions::PredictionRow;
use super::questions::{Origin, Questions, SamePlans, Source};
use super::tally::{PredictSummary, Tally};
use crate::decisions::{Adjustment, Decisions, Logits};
use crate::error::{Error, Result, require};
use crate::factor::FactorModel;
use crate::io::Table;
use crate::linalg::Matrix;
use crate::message::{message, setting};
use crate::outcome::{Estimator, Forecasts, Frame, OutcomeModel};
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

/// An outcome model, with what it needs to answer any question about one panel.
struct Forecaster<'a> {
    model: &'a OutcomeModel,
    frame: &'a Frame<'a>,
    decisions: &'a Decisions,
    propensities: Logits,
    /// The mean substitute, then single draws of it; empty for a model without substitutes.
    substitutes: &'a [Matrix],
}

impl<'a> Forecaster<'a> {
    fn new(model: &'a OutcomeModel, frame: &'a Frame, decisions: &'a Decisions, substitutes: &'a [Matrix]) -> Self {
        let substitutes = if model.adjustment == Adjustment::Substitute { substitutes } else { &[] };
        Self { model, frame, decisions, propensities: model.denominator(frame, substitutes.first()), substitutes }
    }

    /// The forecasts from the mean substitute, then from each draw.
    fn forecast(&self, questions: &Questions) -> Vec<Forecasts> {
        let from = |draw: usize| {
            let mut forecasts = self.model.forecast(self.frame, self.substitutes.get(draw), &questions.queries);
            forecasts.accumulate_risks(self.frame, &questions.queries);
            forecasts
        };
        (0..self.substitutes.len().max(1)).map(from).collect()
    }

    fn rows(
        &self,
        questions: &Questions,
        names: &'a [String],
        forecasts: &[Forecasts],
        query: usize,
        rows: &mut Vec<PredictionRow<'a>>,
    ) {
        let (Self { model, frame, .. }, queries) = (self, &questions.queries);
        let (origin, lines, reference) = (queries.origin(query), queries.lines(query), questions.references[query]);
        let first_step = queries.planned(lines.start..lines.start + 1);
        let support = self.propensities.joint(self.decisions, frame.data, origin, first_step);
        let estimates = &forecasts[0].estimates;
        for (ahead, line) in lines.enumerate() {
            for (index, target) in frame.targets.list.iter().enumerate() {
                let (lower, upper) = model.interval(frame, &forecasts[0], line, ahead, index).unzip();
                let mut draws = [0.0; SPREAD_DRAWS];
                for (draw, forecasts) in draws.iter_mut().zip(&forecasts[1..]) {
                    *draw = forecasts.estimates[(line, index)];
                }
                rows.push(PredictionRow {
                    unit: frame.data.unit_of[origin],
                    origin: frame.data.steps[origin] as i32,
                    plan: &names[questions.plans[query]],
                    step: ahead as i32 + 1,
                    outcome: &target.name,
                    estimator: model.estimator(),
                    adjustment: model.adjustment,
                    estimate: estimates[(line, index)],
                    lower,
                    upper,
                    effect: queries
                        .lines(reference)
                        .nth(ahead)
                        .map(|reference| estimates[(line, index)] - estimates[(reference, index)]),
                    substitute_sd: (forecasts.len() > 1).then(|| variance(&draws[..forecasts.len() - 1]).sqrt()),
                    support,
                    reference: &names[questions.plans[reference]],
                });
            }
        }
    }
}

fn mean_and_draws(factor: &FactorModel, data: &Encoded) -> Vec<Matrix> {
    let single_draws = (0..SPREAD_DRAWS.min(factor.draws())).map(|draw| draw..draw + 1);
    std::iter::once(0..factor.draws()).chain(single_draws).map(|draws| factor.substitutes(data, draws)).collect()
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
        let learned = &self.learned;
        let chosen = learned.outcome_model(settings.estimator, settings.adjustment)?;
        let models: Vec<&OutcomeModel> =
            if settings.all { learned.outcome_models.iter().collect() } else { vec![chosen] };

        let frame = Frame::new(data, &learned.targets);
        let source = self.source(panel, &frame, settings, plans)?;
        if source.count() == 0 {
            return Err(Error::data(format!(
                "{}: no unit has the origin that was asked for; origins count a unit's rows from 0",
                panel.source
            )));
        }

        progress.start("forecasts", source.count() as u64);
        let is_needed = models.iter().any(|model| model.adjustment == Adjustment::Substitute);
        let substitutes = match &learned.factor {
            Some(factor) if is_needed => mean_and_draws(factor, data),
            _ => Vec::new(),
        };
        let forecaster = |model| Forecaster::new(model, &frame, &learned.decisions, &substitutes);
        let forecasters: Vec<Forecaster> = models.into_iter().map(forecaster).collect();

        let names = source.plan_names();
        let mut tally = Tally::new(self, chosen, &frame);
        source.ask(&mut |questions| {
            let forecasts: Vec<_> = forecasters.iter().map(|forecaster| forecaster.forecast(questions)).collect();
            let mut rows =
                Vec::with_capacity(questions.queries.line_count() * frame.targets.count() * forecasters.len());
            for query in 0..questions.queries.count() {
                for (forecaster, forecasts) in forecasters.iter().zip(&forecasts) {
                    let first = rows.len();
                    forecaster.rows(questions, &names, forecasts, query, &mut rows);
                    tally.add(questions, query, &rows[first..]);
                }
            }
            progress.step(questions.queries.count() as u64)?;
            sink(&rows)
        })?;
        Ok(tally.finish(&*source))
    }

    fn source<'a>(
        &self,
        panel: &Panel,
        frame: &'a Frame,
        settings: &PredictSettings,
        plans: Option<&Table>,
    ) -> Result<Box<dyn Source + 'a>> {
        let most = self.horizon();
        let allowed = message!(
            "from 1 to {most}, the horizon that the model was fitted to; fit it with a longer ",
            setting("horizon")
        );
        let horizon = settings.horizon.unwrap_or(self.horizon());
        require((1..=self.horizon()).contains(&horizon), "horizon", horizon, allowed.clone())?;
        if let Some(table) = plans {
            if !settings.plans.is_empty() || settings.origin != Origin::default() {
                return Err(Error::usage("a table of plans has its own plans and origins; give it alone"));
            }
            return Ok(Box::new(PlansFile::read(table, panel, frame, horizon)?));
        }
        let plans = Plan::parse_all(&settings.plans, &frame.data.treatment_names)?;
        for plan in plans.iter().filter(|_| settings.horizon.is_none()) {
            require(
                plan.steps() <= horizon,
                &format!("the length of plan {}", plan.name),
                plan.steps(),
                allowed.clone(),
            )?;
        }
        let steps = if plans.is_empty() { settings.horizon.unwrap_or(1) } else { horizon };
        Ok(Box::new(SamePlans::new(frame, settings.origin, steps, plans)?))
    }
}
