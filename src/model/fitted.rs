//! A fitted model.

use std::path::Path;

use arrow::array::RecordBatch;

use super::{Manifest, Metrics};
use crate::decisions::{Adjustment, Decisions};
use crate::error::{Error, Result};
use crate::factor::checks::{Checks, Roster};
use crate::factor::{FactorModel, Inference};
use crate::history::{Feature, Source, Statistic};
use crate::io::{Table, read_table};
use crate::linalg::Matrix;
use crate::message::{Message, message, setting};
use crate::outcome::{Estimator, ForecastTargets, OutcomeModel};
use crate::panel::{Encoded, Encoder, IN_MEMORY, Panel};
use crate::progress::Progress;
use crate::screen::Screen;

/// Everything that `fit` learns and finds. It holds no patient's rows or id.
#[derive(Debug, Clone)]
pub struct Model {
    /// What it is and where it came from.
    pub manifest: Manifest,
    /// The checks of its factor model, and the verdict.
    pub checks: Checks,
    /// Its held-out errors, coefficients and learning curves.
    pub metrics: Metrics,
    /// The temporal graph of its training patients, if they were screened.
    pub screen: Option<Screen>,
    pub(crate) learned: Learned,
}

/// What was learned, as the computations hold it. `format` stores it.
#[derive(Debug, Clone)]
pub struct Learned {
    pub encoder: Encoder,
    pub roster: Roster,
    pub factor: Option<FactorModel>,
    pub decisions: Decisions,
    pub targets: ForecastTargets,
    pub outcome_models: Vec<OutcomeModel>,
}

impl Learned {
    /// The outcome model asked for. What is left open is the R-MSN, and with substitutes, where the model has them.
    pub fn outcome_model(&self, estimator: Option<Estimator>, adjustment: Option<Adjustment>) -> Result<&OutcomeModel> {
        let wanted = |model: &&OutcomeModel| {
            estimator.is_none_or(|wanted| wanted == model.estimator())
                && adjustment.is_none_or(|wanted| wanted == model.adjustment)
        };
        if self.outcome_models.is_empty() {
            let advice = message!("the model has no outcome models; fit it again without ", setting("estimators"));
            return Err(Error::Usage(advice));
        }
        let fullest = self.outcome_models.iter().filter(wanted).max_by_key(|model| model.kind());
        fullest.ok_or_else(|| {
            let kinds = self.outcome_models.iter().map(OutcomeModel::kind);
            let choices = kinds.map(|(estimator, adjustment)| {
                message!(setting("estimator").to(estimator.name()), " ", setting("adjustment").to(adjustment.name()))
            });
            Error::Usage(message!("the model has no such outcome model; it has ", Message::join(choices, ", and ")))
        })
    }
}

impl Model {
    /// Reads a panel file by the model's roles.
    pub fn read_panel(&self, path: &Path) -> Result<Panel> {
        Panel::for_model(read_table(path)?, &self.manifest.roles)
    }

    /// Reads an Arrow table as a panel, by the model's roles.
    pub fn panel_from(&self, table: RecordBatch) -> Result<Panel> {
        Panel::for_model(Table::new(IN_MEMORY, table), &self.manifest.roles)
    }

    /// Each row's substitute, if there is a factor model. It spares the heads that [`Self::infer`] runs.
    pub(crate) fn substitutes(&self, data: &Encoded, progress: &dyn Progress) -> Result<Option<Matrix>> {
        self.learned.factor.as_ref().map(|factor| factor.substitutes(data, 0..factor.draws, progress)).transpose()
    }

    /// What the factor model says of each row, if there is one.
    pub(crate) fn infer(&self, data: &Encoded, progress: &dyn Progress) -> Result<Option<Inference>> {
        self.learned.factor.as_ref().map(|factor| factor.infer(data, progress)).transpose()
    }

    /// The inputs whose earlier values the factor model's heads read, if there is one.
    pub(crate) fn lagged_inputs(&self) -> Option<Vec<String>> {
        let heads = &self.learned.factor.as_ref()?.network.features.heads;
        let inputs = self.learned.encoder.inputs().into_iter().enumerate();
        let lagged = inputs.filter(|(at, _)| heads.contains(&Feature::Of(Statistic::Lag(1), Source::Input, *at)));
        Some(lagged.map(|(_, input)| input.name).collect())
    }

    /// The most steps that it can forecast.
    pub fn horizon(&self) -> usize {
        self.learned.targets.horizon
    }
}
