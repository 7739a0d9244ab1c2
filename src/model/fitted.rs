//! A fitted model.

use std::path::Path;

use arrow::array::RecordBatch;
use serde::{Deserialize, Serialize};

use super::{Manifest, Metrics};
use crate::decisions::{Adjustment, Decisions};
use crate::error::{Error, Result};
use crate::factor::checks::{Checks, Roster};
use crate::factor::{FactorModel, Inference};
use crate::linalg::Matrix;
use crate::message::{Message, message, setting};
use crate::nn::Parameters;
use crate::outcome::{Estimator, ForecastTargets, OutcomeModel};
use crate::panel::{Encoded, Encoder, Panel};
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

/// The contents of `model.json`: all that was learned but the networks' parameters.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Learned {
    pub encoder: Encoder,
    pub roster: Roster,
    pub factor: Option<FactorModel>,
    pub decisions: Decisions,
    pub targets: ForecastTargets,
    pub outcome_models: Vec<OutcomeModel>,
}

impl Learned {
    /// Every network's parameters, under the name that they are stored by.
    pub(super) fn parameters_mut(&mut self) -> Vec<(String, &mut Parameters)> {
        let mut named: Vec<_> =
            self.factor.iter_mut().map(|factor| ("factor".to_owned(), &mut factor.parameters)).collect();
        for model in &mut self.outcome_models {
            let prefix = format!("{}.{}", model.estimator().name(), model.adjustment.name());
            let networks = model.parameters_mut().into_iter().enumerate();
            named.extend(networks.map(|(index, parameters)| (format!("{prefix}.{index}"), parameters)));
        }
        named
    }

    /// The outcome model asked for. What is left open is the R-MSN, and with substitutes, where the model has them.
    pub fn outcome_model(&self, estimator: Option<Estimator>, adjustment: Option<Adjustment>) -> Result<&OutcomeModel> {
        let wanted = |model: &&OutcomeModel| {
            estimator.is_none_or(|wanted| wanted == model.estimator())
                && adjustment.is_none_or(|wanted| wanted == model.adjustment)
        };
        if self.outcome_models.is_empty() {
            return Err(Error::Usage(message!(
                "the model has no outcome models; fit it again without ",
                setting("estimators")
            )));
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
        Panel::read_for_model(path, &self.manifest.roles)
    }

    /// Reads an Arrow table as a panel, by the model's roles.
    pub fn panel_from(&self, table: RecordBatch) -> Result<Panel> {
        Panel::from_batch_for_model(table, &self.manifest.roles)
    }

    /// Each row's substitute, if there is a factor model. It spares the heads that [`Self::infer`] runs.
    pub(crate) fn substitutes(&self, data: &Encoded) -> Option<Matrix> {
        self.learned.factor.as_ref().map(|factor| factor.substitutes(data, 0..factor.draws()))
    }

    /// What the factor model says of each row, if there is one.
    pub(crate) fn infer(&self, data: &Encoded) -> Option<Inference> {
        self.learned.factor.as_ref().map(|factor| factor.infer(data))
    }

    /// The most steps that it can forecast.
    pub fn horizon(&self) -> usize {
        self.learned.targets.horizon
    }
}
