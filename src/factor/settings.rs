//! Settings of the factor model.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use crate::error::{Result, require};
use crate::nn::{Network, NetworkSettings};
use crate::panel::Cohort;

/// How far back the substitute sees.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Memory {
    /// The whole history.
    #[default]
    Lstm,
    /// Only the row before, through one layer of gated units, and the heads get no `lags`: an ablation.
    Mlp,
}

/// The factor model.
#[derive(Debug, Clone, SmartDefault, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct FactorSettings {
    /// The size of the substitute confounder. 0 fits no factor model.
    #[default(1)]
    pub substitutes: usize,
    /// Dropout draws over which the substitute is averaged.
    #[default(16)]
    pub draws: usize,
    /// How far back the substitute sees.
    pub memory: Memory,
    /// One hidden layer for all treatments, in place of one each: an ablation.
    pub shared_head: bool,
    /// Lets the heads see the treatments of the row before, so that the substitute is not spent on their persistence.
    #[default(true)]
    pub heads_see_last_treatments: bool,
    /// The earlier rows that the heads may read of an input whose past a first fit overlooks. 0 never fits again.
    #[default(8)]
    pub lags: usize,
    /// Adds a linear path from the heads' inputs to their logits.
    #[default(true)]
    pub linear_path: bool,
    /// The network's size and training.
    pub network: NetworkSettings,
}

impl FactorSettings {
    /// The settings of Bica, Alaa and van der Schaar (2020).
    pub fn paper() -> Self {
        let training = NetworkSettings::plain_adam(128, 0.001, 1e6);
        let network = NetworkSettings { units: Some(128), head_units: Some(128), dropout: Some(0.2), ..training };
        Self { draws: 50, heads_see_last_treatments: false, lags: 0, linear_path: false, network, ..Self::default() }
    }

    /// Refuses values out of range.
    pub fn check(&self) -> Result<()> {
        require(self.substitutes <= 32, "factor.substitutes", self.substitutes, "from 0 to 32")?;
        require((2..=1000).contains(&self.draws), "factor.draws", self.draws, "from 2 to 1000")?;
        require(self.lags <= 48, "factor.lags", self.lags, "from 0 to 48")?;
        self.network.check("factor.network")
    }

    /// The network for this much data.
    pub(crate) fn network_for(&self, cohort: &Cohort) -> Network {
        let (workload, inputs) = (cohort.workload(), cohort.data.inputs.columns() + cohort.data.treatments.columns());
        let chosen = Network { units: 32, head_units: 16, dropout: 0.1, schedule: workload.schedule(1200, 4) };
        self.network.or(chosen, inputs)
    }
}
