//! What to simulate.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use crate::error::{Result, require, require_within};

/// The simulated cohorts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Simulator {
    /// Intensive care, with a hidden severity, missing labs, death, discharge and drop-out.
    Icu,
    /// A linear model with a hidden confounder and constant, known effects.
    Linear,
    /// The Time Series Deconfounder's simulation (Bica, Alaa and van der Schaar 2020).
    Autoregressive,
    /// Lung tumours under chemotherapy and radiotherapy (Geng et al. 2017).
    Tumour,
}

/// The settings of `simulate`. Only the chosen cohort's own section is read.
#[derive(Debug, Clone, SmartDefault, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SimulateSettings {
    /// The number of patients.
    #[default(5000)]
    pub patients: usize,
    /// The most rows that a patient can have. Default: 28 (icu), 24 (linear), 29 (autoregressive), 60 (tumour).
    pub steps: Option<usize>,
    /// Fixes every random draw. The linear and autoregressive cohorts draw their coefficients from it too.
    pub seed: u64,
    /// Plans whose true population means are wanted. The first is the reference.
    pub plans: Vec<String>,
    /// Starts the plans at each patient's first row that meets this rule.
    pub eligible: Option<String>,
    /// Starts the plans at this row, counted from 0. Default: the first.
    pub origin: Option<usize>,
    /// The number of steps for which plans are followed.
    #[default(5)]
    pub horizon: usize,
    /// The number of further patients simulated for the population means.
    #[default(200_000)]
    pub truth_patients: usize,
    /// The number of the panel's patients whose own counterfactuals are given, from each of their rows.
    #[default(100)]
    pub counterfactual_patients: usize,
    /// The ICU cohort.
    pub icu: IcuSettings,
    /// The linear cohort.
    pub linear: LinearSettings,
    /// The autoregressive cohort.
    pub autoregressive: AutoregressiveSettings,
    /// The tumour cohort.
    pub tumour: TumourSettings,
}

/// The settings of the ICU cohort.
#[derive(Debug, Clone, SmartDefault, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct IcuSettings {
    /// How strongly the hidden severity acts on treatments and outcomes; 0 for no hidden confounding.
    #[default(1.0)]
    pub strength: f64,
    /// The correlation of the hidden severity from one step to the next.
    #[default(0.95)]
    pub persistence: f64,
    /// Multiplies every effect of every treatment; 0 for no effects.
    #[default(1.0)]
    pub effect_scale: f64,
    /// Multiplies the thresholds and products in treatment choice and physiology; 0 for none.
    #[default(1.0)]
    pub nonlinearity: f64,
    /// Multiplies the chance of a transfer to another hospital, which ends observation; 0 for none.
    #[default(1.0)]
    pub dropout: f64,
    /// Whether stays end by death or discharge.
    #[default(true)]
    pub events: bool,
    /// Whether labs are drawn only sometimes.
    #[default(true)]
    pub missing_labs: bool,
    /// Further covariates, unrelated to anything else.
    pub extra_covariates: usize,
}

/// The settings of the linear cohort.
#[derive(Debug, Clone, SmartDefault, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct LinearSettings {
    /// How strongly the hidden confounder acts on treatments and the outcome; 0 for no hidden confounding.
    #[default(1.0)]
    pub strength: f64,
    /// The correlation of each hidden confounder from one step to the next.
    #[default(0.95)]
    pub persistence: f64,
    /// Each treatment's effect on the next outcome. A treatment with 0 affects nothing.
    #[default(vec![-0.5, 0.3, -0.2, 0.4, 0.0])]
    pub effects: Vec<f64>,
    /// The hidden confounder's coefficient in each treatment's log-odds.
    #[default(vec![1.2, 1.0, 0.8, 1.0, 1.2])]
    pub loadings: Vec<f64>,
    /// The like coefficients of a second hidden confounder; empty for none.
    pub second_loadings: Vec<f64>,
    /// The size of squares, products and waves of the covariates in treatments and the outcome; 0 for none.
    pub nonlinearity: f64,
    /// What giving the first treatment adds to the second one's log-odds in the same step.
    pub prompting: f64,
    /// The strength of a hidden confounder of the last treatment alone.
    pub control_confounding: f64,
}

/// The settings of the autoregressive cohort.
#[derive(Debug, Clone, SmartDefault, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct AutoregressiveSettings {
    /// The hidden confounder's share in the treatments and the outcome, from 0 to 1.
    #[default(0.6)]
    pub gamma: f64,
}

/// The settings of the tumour cohort.
#[derive(Debug, Clone, SmartDefault, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct TumourSettings {
    /// How strongly treatment follows the tumour's recent size; 0 for random treatment.
    #[default(4.0)]
    pub gamma: f64,
}

impl SimulateSettings {
    /// Refuses settings that are out of range.
    pub fn check(&self) -> Result<()> {
        require_within("patients", self.patients, 1, 10_000_000)?;
        require_within("steps", self.steps.unwrap_or(1), 1, 10_000)?;
        require_within("horizon", self.horizon, 1, 1000)?;
        require_within("truth_patients", self.truth_patients, 100, 100_000_000)?;
        require(self.eligible.is_none() || self.origin.is_none(), "origin", "set", "left out when `eligible` is set")?;
        let starts = self.eligible.is_some() || self.origin.is_some();
        require(!starts || !self.plans.is_empty(), "plans", "empty", "given when `eligible` or `origin` is")?;
        require_within("extra_covariates", self.icu.extra_covariates, 0, 1000)?;
        require_within("effect_scale", self.icu.effect_scale, -3.0, 3.0)?;
        require_within("dropout", self.icu.dropout, 0.0, 10.0)?;
        check_confounding(self.icu.strength, self.icu.persistence, self.icu.nonlinearity)?;
        self.linear.check()?;
        require_within("gamma", self.autoregressive.gamma, 0.0, 1.0)?;
        require_within("gamma", self.tumour.gamma, 0.0, 100.0)
    }
}

impl LinearSettings {
    fn check(&self) -> Result<()> {
        let [effects, loadings, second] = [&self.effects, &self.loadings, &self.second_loadings].map(Vec::len);
        let one_each = format!("{effects}, one for each of the `effects`");
        require_within("the number of effects", effects, 1, 32)?;
        require(loadings == effects, "the number of loadings", loadings, &one_each)?;
        require(second == 0 || second == effects, "the number of second_loadings", second, &one_each)?;
        for (name, values) in [
            ("effects", &self.effects[..]),
            ("loadings", &self.loadings),
            ("second_loadings", &self.second_loadings),
            ("prompting", &[self.prompting]),
            ("control_confounding", &[self.control_confounding]),
        ] {
            values.iter().try_for_each(|&value| require_within(name, value, -100.0, 100.0))?;
        }
        check_confounding(self.strength, self.persistence, self.nonlinearity)
    }
}

fn check_confounding(strength: f64, persistence: f64, nonlinearity: f64) -> Result<()> {
    require_within("strength", strength, 0.0, 5.0)?;
    require_within("persistence", persistence, 0.0, 1.0)?;
    require_within("nonlinearity", nonlinearity, 0.0, 3.0)
}
