//! A fitted model of the decisions, of either kind.

use super::logistic::LogisticPropensity;
use super::logits::Logits;
use super::modelled::Decisions;
use super::network::PropensityNetwork;
use crate::error::Result;
use crate::history::History;
use crate::progress::Progress;

#[derive(Debug, Clone)]
pub enum PropensityModel {
    Logistic(LogisticPropensity),
    Network(Box<PropensityNetwork>),
}

impl PropensityModel {
    /// The log-odds of each row's decisions.
    pub fn logits(&self, history: History, decisions: &Decisions, progress: &dyn Progress) -> Result<Logits> {
        match self {
            Self::Logistic(model) => model.logits(history, decisions, progress),
            Self::Network(model) => model.logits(history, progress),
        }
    }
}
