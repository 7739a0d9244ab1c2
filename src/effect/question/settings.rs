//! The question, and how to answer it.

use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::decisions::Adjustment;
use crate::error::{Result, require, require_within};

/// The longest horizon. Work grows with its square.
pub(super) const MAX_HORIZON: usize = 1000;

/// The row of each unit at which plans begin.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum EffectOrigin {
    /// The unit's first row.
    First,
    /// Every row, pooled.
    All,
    /// This row, counted from 0.
    #[serde(untagged)]
    Row(usize),
}

/// What a measured outcome means for a unit that has left by an event.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum AfterEvent {
    /// The mean among those still present under the plan.
    Present,
    /// The unit keeps its last value.
    Last,
    /// As if nobody had left: events count as censoring.
    Hypothetical,
    /// The unit counts with this value.
    #[serde(untagged)]
    Value(f64),
    /// The unit counts with the first value after the event, and with the second after the competing event.
    #[serde(untagged)]
    Values([f64; 2]),
}

/// A regression with exactly these terms, an intercept and the step's treatments, fitted to all patients without
/// shrinkage.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Formula {
    /// Such as `age`, `age^2`, `factor(education)`, `prev(mbp, 2)`, `mean(mbp)`, `(mbp<65)`, `step`, `age:sex`.
    pub terms: Vec<String>,
    /// Fits each step a model of its own.
    pub per_step: bool,
}

/// Models with given terms. Each one that is left out is learned from the data.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Formulas {
    /// The probability of treatment.
    pub treatment: Option<Formula>,
    /// The numerator of the stabilised row weights. Default: the treatment of the step before.
    pub numerator: Option<Formula>,
    /// The probability of staying under observation.
    pub censoring: Option<Formula>,
    /// The probability that an outcome is measured.
    pub measurement: Option<Formula>,
    /// The outcomes, the hazards of events, and the iterated regressions.
    pub outcome: Option<Formula>,
    /// Terms at the origin. The weighted estimator regresses on them among a plan's followers, and averages the
    /// predictions over everyone.
    pub baseline: Vec<String>,
}

/// The settings of the analysis of hidden confounding.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SensitivitySettings {
    /// Leaves the analysis out.
    pub skip: bool,
    /// Treatments that are known to have no effect on the next outcomes.
    pub negative_controls: Vec<String>,
    /// Outcomes or covariates whose next value no treatment can affect.
    pub negative_outcomes: Vec<String>,
    /// Pairs of treatments of which one prompts the other within a step. Their dependence is not read as a hidden cause.
    pub prompts: Vec<[String; 2]>,
    /// Further shares of the outcome's residual variance at which to bound the leftover factor's bias.
    pub hidden_shares: Vec<f64>,
    /// Further values of Γ at which to bound the effects of plans.
    pub gammas: Vec<f64>,
}

impl SensitivitySettings {
    /// Refuses values that are out of range.
    pub fn check(&self) -> Result<()> {
        for share in &self.hidden_shares {
            require((0.0..=1.0).contains(share), "hidden_shares", share, "from 0 to 1, such as 0.2")?;
        }
        self.gammas.iter().try_for_each(|&gamma| require_within("gammas", gamma, 1.0, 100.0))?;
        let is_alone = !self.skip || *self == Self { skip: true, ..Self::default() };
        require(is_alone, "sensitivity", "skipped", "on for negative controls, negative outcomes and bounds")
    }
}

/// The settings of `effect`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct EffectSettings {
    /// The plans; the first is the reference. Default: each treatment on against off.
    pub plans: Vec<String>,
    /// The number of steps. Default: 1 with no plans; otherwise 5, or as many as the plans and outcomes need.
    pub horizon: Option<usize>,
    /// The steps to estimate. Default: all up to the horizon.
    pub steps: Vec<usize>,
    /// Where plans begin. Default: at the first eligible row; with neither plans nor a rule, at every row.
    pub origin: Option<EffectOrigin>,
    /// The rule that an origin must meet.
    pub eligible: Option<String>,
    /// Columns or rules whose values at the origin define subgroups.
    pub by: Vec<String>,
    /// The outcomes and events to estimate. Default: all.
    pub outcomes: Vec<String>,
    /// What a measured outcome means after an event. Needed where the panel has both.
    pub after_event: Option<AfterEvent>,
    /// Goes on although the cohort was cut on facts from after time zero.
    pub allow_later_filters: bool,
    /// Caps the weights at this quantile, such as 0.99. That brings back confounding, so the default is not to.
    pub truncate: Option<f64>,
    /// The adjustment of the primary estimates. Default: `substitute` if the model has substitutes.
    pub primary: Option<Adjustment>,
    /// The number of folds of patients for cross-fitting.
    pub folds: usize,
    /// Lets a small network join each learned model where it improves on the GLM.
    pub network: bool,
    /// Also writes each row's propensities and weights.
    pub weights: bool,
    /// The seed of the folds and the networks.
    pub seed: u64,
    /// Models with given terms.
    pub models: Formulas,
    /// The analysis of hidden confounding.
    pub sensitivity: SensitivitySettings,
}

impl Default for EffectSettings {
    fn default() -> Self {
        Self {
            plans: vec![],
            horizon: None,
            steps: vec![],
            origin: None,
            eligible: None,
            by: vec![],
            outcomes: vec![],
            after_event: None,
            allow_later_filters: false,
            truncate: None,
            primary: None,
            folds: 5,
            network: true,
            weights: false,
            seed: 0,
            models: Formulas::default(),
            sensitivity: SensitivitySettings::default(),
        }
    }
}

impl EffectSettings {
    /// Refuses values that are out of range.
    pub fn check(&self) -> Result<()> {
        self.sensitivity.check()?;
        let horizon = self.horizon.unwrap_or(MAX_HORIZON);
        require_within("horizon", horizon, 1, MAX_HORIZON)?;
        self.steps.iter().try_for_each(|&step| require_within("steps", step, 1, horizon))?;
        if let Some(level) = self.truncate {
            require((0.5..=1.0).contains(&level), "truncate", level, "a quantile from 0.5 to 1, such as 0.99")?;
        }
        if let Some(values) = self.after_event.and_then(AfterEvent::values) {
            require(values.iter().all(|value| value.is_finite()), "after_event", format!("{values:?}"), "finite")?;
        }
        require(self.primary != Some(Adjustment::None), "primary", "none", "an adjustment for confounding")?;
        require_within("folds", self.folds, 3, 20)
    }

    /// Where plans begin; none for each unit's first eligible row.
    pub(crate) fn start(&self) -> Option<EffectOrigin> {
        self.origin.or((self.plans.is_empty() && self.eligible.is_none()).then_some(EffectOrigin::All))
    }
}

impl AfterEvent {
    /// The fixed values after the event and after the competing event.
    pub(super) fn values(self) -> Option<[f64; 2]> {
        match self {
            Self::Value(value) => Some([value; 2]),
            Self::Values(values) => Some(values),
            _ => None,
        }
    }
}

impl FromStr for EffectOrigin {
    type Err = &'static str;

    fn from_str(text: &str) -> std::result::Result<Self, Self::Err> {
        match text {
            "first" => Ok(Self::First),
            "all" => Ok(Self::All),
            row => row.parse().map(Self::Row).map_err(|_| "expected `first`, `all`, or a row number from 0"),
        }
    }
}

impl FromStr for AfterEvent {
    type Err = &'static str;

    fn from_str(text: &str) -> std::result::Result<Self, Self::Err> {
        let number = |text: &str| {
            text.trim().parse().map_err(|_| "expected `present`, `last`, `hypothetical`, a number, or two as in 0,100")
        };
        Ok(match (text, text.split_once(',')) {
            ("present", _) => Self::Present,
            ("last", _) => Self::Last,
            ("hypothetical", _) => Self::Hypothetical,
            (_, Some((event, competing))) => Self::Values([number(event)?, number(competing)?]),
            (_, None) => Self::Value(number(text)?),
        })
    }
}
