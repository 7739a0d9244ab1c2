//! A fitted model.

use std::path::Path;

use arrow::array::RecordBatch;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{Manifest, Metrics};
use crate::error::{Error, Result};
use crate::factor::checks::{Checks, Roster};
use crate::factor::{FactorModel, Inference};
use crate::nn::Parameters;
use crate::outcome::{Estimator, OutcomeModel, Targets};
use crate::panel::{Encoded, Encoder, Panel};
use crate::progress::Progress;
use crate::propensity::{Adjustment, Decisions};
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
    pub targets: Targets,
    pub outcome_models: Vec<OutcomeModel>,
}

impl Learned {
    /// Every network's parameters, under the name that they are stored by.
    pub(super) fn parameters_mut(&mut self) -> Vec<(String, &mut Parameters)> {
        let mut named: Vec<_> =
            self.factor.iter_mut().map(|factor| ("factor".to_owned(), &mut factor.parameters)).collect();
        for model in &mut self.outcome_models {
            let prefix = format!("{}.{}", model.estimator().name(), model.adjustment.name());
            named.extend(
                model
                    .parameters_mut()
                    .into_iter()
                    .enumerate()
                    .map(|(index, parameters)| (format!("{prefix}.{index}"), parameters)),
            );
        }
        named
    }

    /// The outcome model asked for. What is left open is the R-MSN, and with substitutes, where the model has them.
    pub fn outcome_model(&self, estimator: Option<Estimator>, adjustment: Option<Adjustment>) -> Result<&OutcomeModel> {
        let wanted = |model: &&OutcomeModel| {
            estimator.is_none_or(|wanted| wanted == model.estimator())
                && adjustment.is_none_or(|wanted| wanted == model.adjustment)
        };
        self.outcome_models.iter().filter(wanted).max_by_key(|model| (model.estimator(), model.adjustment)).ok_or_else(
            || {
                let name = |model: &OutcomeModel| {
                    format!("--estimator {} --adjustment {}", model.estimator().name(), model.adjustment.name())
                };
                Error::Usage(match self.outcome_models.is_empty() {
                    true => {
                        "the model was fitted with no outcome models; fit it again with the default `estimators`".into()
                    }
                    false => format!(
                        "the model has no such outcome model; it has {}",
                        self.outcome_models.iter().map(name).join(", and ")
                    ),
                })
            },
        )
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

    /// A panel as the model sees it. Warns of categories and values unlike those that it was trained on.
    pub(crate) fn encode(&self, panel: &Panel, progress: &dyn Progress) -> Result<Encoded> {
        self.learned.encoder.encode(panel, progress)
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
