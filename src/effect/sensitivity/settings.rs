//! What the user can ask of the sensitivity analysis.

use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::decisions::Adjustment;
use crate::effect::history::same_name;
use crate::effect::study::Study;
use crate::error::{Error, Result, require};
use crate::panel::Variable;

const USUAL_SHARES: [f64; 6] = [0.01, 0.05, 0.1, 0.25, 0.5, 1.0];
const USUAL_GAMMAS: [f64; 15] = [1.0, 1.02, 1.05, 1.1, 1.2, 1.35, 1.5, 1.75, 2.0, 2.5, 3.0, 4.0, 5.0, 7.0, 10.0];
/// With fewer treatments one factor always fits, so it cannot be tested.
const FEWEST_FOR_PRIMARY: usize = 4;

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
        for gamma in &self.gammas {
            require((1.0..=100.0).contains(gamma), "gammas", gamma, "from 1 to 100")?;
        }
        let is_alone = !self.skip || *self == Self { skip: true, ..Self::default() };
        require(is_alone, "sensitivity", "skipped", "on for negative controls, negative outcomes and bounds")
    }
}

/// The settings, resolved against a study.
pub struct Request<'a> {
    pub controls: Vec<usize>,
    pub negative_outcomes: Vec<&'a Variable>,
    pub prompts: Vec<[usize; 2]>,
    /// Ascending.
    pub shares: Vec<f64>,
    /// Ascending, from 1.
    pub gammas: Vec<f64>,
    /// Whether the corrected effects are to be the primary ones.
    pub is_primary: bool,
}

impl<'a> Request<'a> {
    pub fn new(study: &Study<'a>) -> Result<Self> {
        let (settings, panel, names) = (&study.settings.sensitivity, study.panel, &study.encoded.treatment_names);
        let treatment = |flag: &str, name: &String| {
            names.iter().position(|own| same_name(own, name)).ok_or_else(|| {
                Error::data(format!("`{flag}`: `{name}` is not among the model's treatments: {}", names.join(", ")))
            })
        };
        let controls: Vec<usize> =
            settings.negative_controls.iter().map(|name| treatment("--negative-control", name)).try_collect()?;
        let controls = controls.into_iter().unique().collect_vec();
        require(controls.len() < names.len(), "negative_controls", "every treatment", "only some of them")?;
        let pair = |[first, second]: &[String; 2]| {
            require(!same_name(first, second), "prompts", format!("{first}:{second}"), "two different treatments")?;
            Ok::<_, Error>([treatment("--prompts", first)?, treatment("--prompts", second)?])
        };
        let numeric = || panel.outcomes.iter().chain(&panel.covariates).filter(|column| column.levels.is_empty());
        let negative_outcome = |name: &String| {
            numeric().find(|column| same_name(&column.name, name)).ok_or_else(|| {
                Error::data(format!(
                    "`--negative-outcome`: `{name}` is not among the model's outcomes and numeric covariates: {}",
                    numeric().map(|column| &column.name).join(", ")
                ))
            })
        };
        let is_primary = study.settings.primary == Some(Adjustment::NegativeControl);
        let obstacles = [
            (controls.is_empty(), "name a treatment with `--negative-control`"),
            (names.len() < FEWEST_FOR_PRIMARY, "it needs four or more treatments, to test that one factor is enough"),
            (!study.settings.plans.is_empty(), "it corrects next-step effects, so leave out `--plan`"),
        ];
        if let Some((_, advice)) = obstacles.iter().find(|(holds, _)| is_primary && *holds) {
            return Err(Error::usage(format!("the negative-control correction cannot be primary: {advice}")));
        }
        let merged = |usual: &[f64], more: &[f64]| usual.iter().chain(more).copied().sorted_by(f64::total_cmp).dedup();
        Ok(Self {
            controls,
            negative_outcomes: settings.negative_outcomes.iter().map(negative_outcome).try_collect()?,
            prompts: settings.prompts.iter().map(pair).try_collect()?,
            shares: merged(&USUAL_SHARES, &settings.hidden_shares).collect(),
            gammas: merged(&USUAL_GAMMAS, &settings.gammas).collect(),
            is_primary,
        })
    }
}
