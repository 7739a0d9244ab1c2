//! What the sensitivity analysis is asked for.

use itertools::Itertools;

use super::settings::EffectSettings;
use crate::decisions::Adjustment;
use crate::error::{Error, Result, require};
use crate::io::find_name;
use crate::message::{message, setting};
use crate::panel::{Panel, Variable};

const USUAL_SHARES: [f64; 6] = [0.01, 0.05, 0.1, 0.25, 0.5, 1.0];
const USUAL_GAMMAS: [f64; 15] = [1.0, 1.02, 1.05, 1.1, 1.2, 1.35, 1.5, 1.75, 2.0, 2.5, 3.0, 4.0, 5.0, 7.0, 10.0];
/// With fewer treatments one factor always fits, so it cannot be tested.
const FEWEST_FOR_PRIMARY: usize = 4;

/// The sensitivity settings, resolved against a panel.
pub struct Controls {
    pub negative_controls: Vec<usize>,
    pub negative_outcomes: Vec<Variable>,
    pub prompts: Vec<[usize; 2]>,
    /// Ascending.
    pub shares: Vec<f64>,
    /// Ascending, from 1.
    pub gammas: Vec<f64>,
    /// Whether the corrected effects are to be the primary ones.
    pub is_primary: bool,
}

impl Controls {
    pub fn new(panel: &Panel, effect: &EffectSettings) -> Result<Self> {
        let (settings, names) = (&effect.sensitivity, &panel.roles().treatments);
        let find = |key: &'static str, name: &String, among: &[&String], what: &str| {
            let unknown = || {
                message!("`", setting(key), "`: `{name}` is not among the model's {what}: ", among.iter().join(", "))
            };
            find_name(among.iter().copied(), name).ok_or_else(|| Error::Data(unknown()))
        };
        let treatment = |key, name: &String| find(key, name, &names.iter().collect_vec(), "treatments");
        let controls: Vec<usize> =
            settings.negative_controls.iter().map(|name| treatment("negative_controls", name)).try_collect()?;
        let controls = controls.into_iter().unique().collect_vec();
        require(controls.len() < names.len(), "negative_controls", "every treatment", "only some of them")?;
        let pair = |[first, second]: &[String; 2]| {
            let pair = [treatment("prompts", first)?, treatment("prompts", second)?];
            require(pair[0] != pair[1], "prompts", format!("{first}:{second}"), "two different treatments")
                .map(|()| pair)
        };
        let numeric =
            panel.outcomes.iter().chain(&panel.covariates).filter(|column| column.levels.is_empty()).collect_vec();
        let numeric_names = numeric.iter().map(|column| &column.name).collect_vec();
        let negative_outcome = |name| {
            find("negative_outcomes", name, &numeric_names, "outcomes and numeric covariates")
                .map(|at| numeric[at].clone())
        };
        let is_primary = effect.primary == Some(Adjustment::NegativeControl);
        let refuse =
            |advice| Err(Error::Usage(message!("the negative-control correction cannot be primary: ", advice)));
        if is_primary && controls.is_empty() {
            return refuse(message!("name a treatment with `", setting("negative_controls"), "`"));
        } else if is_primary && names.len() < FEWEST_FOR_PRIMARY {
            return refuse(message!("it needs four or more treatments, to test that one factor is enough"));
        } else if is_primary && !effect.plans.is_empty() {
            return refuse(message!("it corrects next-step effects, so leave out `", setting("plans"), "`"));
        }
        let merged = |usual: &[f64], more: &[f64]| usual.iter().chain(more).copied().sorted_by(f64::total_cmp).dedup();
        Ok(Self {
            negative_controls: controls,
            negative_outcomes: settings.negative_outcomes.iter().map(negative_outcome).try_collect()?,
            prompts: settings.prompts.iter().map(pair).try_collect()?,
            shares: merged(&USUAL_SHARES, &settings.hidden_shares).collect(),
            gammas: merged(&USUAL_GAMMAS, &settings.gammas).collect(),
            is_primary,
        })
    }
}
