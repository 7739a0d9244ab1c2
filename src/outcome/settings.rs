//! Settings of the outcome models.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use crate::error::{Result, require, require_within};
use crate::nn::{Network, NetworkSettings};
use crate::panel::Cohort;

/// The marginal structural model.
#[derive(Debug, Clone, SmartDefault, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct MsmSettings {
    /// Lets the effects of treatment vary with the history. Left out, it does where validation patients favour that.
    pub interactions: Option<bool>,
    /// The penalty on each slope of a logistic regression, which keeps it finite in small cohorts.
    #[default(1.0)]
    pub ridge: f64,
}

impl MsmSettings {
    /// Refuses values out of range.
    pub fn check(&self) -> Result<()> {
        require((0.0..=1e9).contains(&self.ridge), "msm.ridge", self.ridge, "from 0 to 1e9")
    }
}

/// The recurrent marginal structural network.
#[derive(Debug, Clone, SmartDefault, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RmsnSettings {
    /// The propensity network that sees only the earlier treatments.
    pub numerator: NetworkSettings,
    /// The propensity network that sees the whole history.
    pub denominator: NetworkSettings,
    /// The encoder and the decoder.
    pub network: NetworkSettings,
    /// Networks trained from different seeds and averaged. Left out, 2 to 4, by the cohort's size.
    pub members: Option<usize>,
    /// Where changes are relative, weighs each origin by its last value to this power: 0 minimises the relative
    /// error, and 2 the error in the outcome's units.
    #[default(0.5)]
    pub emphasis: f32,
    /// Adds the substitutes to the next-step forecast and to the decoder's first state, in place of feeding them to the
    /// encoder. They track past treatment, and an encoder that reads them takes that for a patient's response to it.
    #[default(true)]
    pub additive_substitutes: bool,
}

impl RmsnSettings {
    /// The settings with which Bica, Alaa and van der Schaar (2020) ran the networks of Lim and others (2018).
    pub fn paper() -> Self {
        let network = |units_per_input, batch, clip| NetworkSettings {
            units_per_input: Some(units_per_input),
            head_units: Some(16),
            dropout: Some(0.1),
            ..NetworkSettings::plain_adam(batch, 0.01, clip)
        };
        Self {
            numerator: network(3, 128, 2.0),
            denominator: network(4, 64, 1.0),
            network: network(4, 64, 0.5),
            members: Some(1),
            emphasis: 0.0,
            additive_substitutes: false,
        }
    }

    /// Refuses values out of range.
    pub fn check(&self) -> Result<()> {
        require_within("rmsn.members", self.members.unwrap_or(1), 1, 32)?;
        require_within("rmsn.emphasis", self.emphasis, 0.0, 2.0)?;
        self.numerator.check("rmsn.numerator")?;
        self.denominator.check("rmsn.denominator")?;
        self.network.check("rmsn.network")
    }

    /// The networks for this much data. Their size does not depend on the adjustment, so that the two compare fairly.
    pub(crate) fn resolve(&self, cohort: &Cohort) -> Networks {
        let (workload, treatments) = (cohort.workload(), cohort.data.treatments.columns());
        let inputs = treatments + cohort.data.inputs.columns();
        let small = workload.rows < 20_000;
        let dropout = if small { 0.2 } else { 0.0 };
        let propensity =
            |updates| Network { units: 16, head_units: 16, dropout, schedule: workload.schedule(updates, 2) };
        let units = if small { 16 } else { 32 };
        // Small cohorts need the averaging, and large ones can afford it, since their updates are capped.
        let members = if small { 4 } else { 2 + usize::from(workload.rows > 240_000) };
        let updates = (workload.rows / 40).clamp(600, 6_000);
        let outcome = Network { units, head_units: 2 * units, dropout, schedule: workload.schedule(updates, 8) };
        Networks {
            numerator: self.numerator.or(propensity(400), treatments),
            denominator: self.denominator.or(propensity(800), inputs),
            outcome: self.network.or(outcome, inputs),
            members: self.members.unwrap_or(members),
            emphasis: self.emphasis,
            additive_substitutes: self.additive_substitutes,
        }
    }

    /// These settings with nothing left open.
    pub(crate) fn with(&self, networks: Networks) -> Self {
        Self {
            numerator: networks.numerator.into(),
            denominator: networks.denominator.into(),
            network: networks.outcome.into(),
            members: Some(networks.members),
            ..*self
        }
    }
}

/// The R-MSN's networks, as chosen.
#[derive(Debug, Clone, Copy)]
pub struct Networks {
    pub numerator: Network,
    pub denominator: Network,
    pub outcome: Network,
    pub members: usize,
    pub emphasis: f32,
    pub additive_substitutes: bool,
}
