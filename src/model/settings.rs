//! Every setting of a fit.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use crate::decisions::WeightSettings;
use crate::error::{Result, require, require_within};
use crate::factor::FactorSettings;
use crate::factor::checks::CheckSettings;
use crate::history::Lag;
use crate::outcome::{Estimator, MsmSettings, RmsnSettings};
use crate::panel::{Roles, SplitSettings};
use crate::screen::ScreenSettings;

const LONGEST_HORIZON: usize = 100;

/// A set of settings to start from.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
pub enum Preset {
    /// Chosen from the data.
    #[default]
    Default,
    /// Those of the Time Series Deconfounder paper.
    Paper,
}

/// The settings of `fit`, as in its config file.
#[derive(Debug, Clone, SmartDefault, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct FitSettings {
    /// Decides the split of the patients and every random number.
    pub seed: u64,
    /// The most steps that `predict` can be asked for.
    #[default(5)]
    pub horizon: usize,
    /// The outcome models to fit. With none, the model serves `check`, `effect` and the substitutes of `augment`.
    #[default(vec![Estimator::Msm, Estimator::Rmsn])]
    pub estimators: Vec<Estimator>,
    /// Forecasts changes relative to the last value. Left out, it does for outcomes whose changes grow with them.
    pub relative_changes: Option<bool>,
    /// Earlier values, beyond the row before, that the MSM and `effect` adjust for. The screen adds those that it finds.
    pub lags: Vec<Lag>,
    /// Skips the screen, so that there are no `lags` but those given.
    pub no_screen: bool,
    /// Drops the covariates that the screen finds unrelated to the treatments and outcomes.
    pub prune: bool,
    /// The roles of the columns, over those stored in the panel.
    pub roles: Roles,
    /// The shares of the patients that are held out.
    pub split: SplitSettings,
    /// The screen.
    pub screen: ScreenSettings,
    /// The factor model.
    pub factor: FactorSettings,
    /// Its checks.
    pub checks: CheckSettings,
    /// The weights of the outcome models.
    pub weights: WeightSettings,
    /// The marginal structural model.
    pub msm: MsmSettings,
    /// The recurrent marginal structural network.
    pub rmsn: RmsnSettings,
}

impl FitSettings {
    /// The settings of a preset.
    pub fn preset(preset: Preset) -> Self {
        match preset {
            Preset::Default => Self::default(),
            Preset::Paper => Self {
                relative_changes: Some(false),
                no_screen: true,
                factor: FactorSettings::paper(),
                checks: CheckSettings::paper(),
                weights: WeightSettings { joint: false, stabilise_on_origin: false, truncate: Some(0.99) },
                msm: MsmSettings { interactions: Some(false), ..MsmSettings::default() },
                rmsn: RmsnSettings::paper(),
                ..Self::default()
            },
        }
    }

    /// Refuses values out of range.
    pub fn check(&self) -> Result<()> {
        require_within("horizon", self.horizon, 1, LONGEST_HORIZON)?;
        self.split.check()?;
        require(!(self.prune && self.no_screen), "prune", true, "false when there is no screen to prune by")?;
        self.screen.check()?;
        self.factor.check()?;
        self.checks.check()?;
        self.weights.check()?;
        self.msm.check()?;
        self.rmsn.check()
    }
}
