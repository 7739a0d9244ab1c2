//! `effect`: a stored model and a panel file in, a folder of estimates out.

use std::borrow::Cow;
use std::path::Path;

use super::encode::{encode, model_concerns};
use crate::effect::question::Question;
use crate::effect::{Analysis, EffectSettings, Effects, estimate_effects};
use crate::error::Result;
use crate::io::Output;
use crate::model::Model;
use crate::panel::Panel;
use crate::progress::Progress;
use crate::report::word_effects;

/// Estimates the population effects of plans on a panel, with a model's roles, encoding, lags and substitutes.
pub fn effect(model: &Model, panel: &Panel, settings: &EffectSettings, progress: &dyn Progress) -> Result<Analysis> {
    analyse(model, Cow::Borrowed(panel), settings, progress)
}

/// A panel that is owned is freed before the estimation, which reads only its encoding.
fn analyse(model: &Model, panel: Cow<Panel>, settings: &EffectSettings, progress: &dyn Progress) -> Result<Analysis> {
    if let Some(event) = model.manifest.roles.events().find(|&event| panel.roles().events().all(|name| name != event)) {
        let problem = format!("it has no column `{event}`, so units that left by it would pass for censored");
        return Err(panel.error(problem));
    }
    // The regressions are fitted to this panel, which need not be the model's.
    if let Some(problem) = panel.miscodings().into_iter().next() {
        return Err(panel.error(problem));
    }
    let encoded = encode(&model.learned.encoder, &panel, progress)?;
    let mut question = Question::new(&panel, &encoded, settings)?;
    let (doubts, roles) = (panel.doubts(), panel.roles().clone());
    drop(panel);
    let of_model = model_concerns(model, &encoded).into_iter().filter(|concern| !doubts.contains(concern));
    question.concerns.splice(..0, doubts.iter().cloned().chain(of_model));
    let (substitutes, lags) = (model.substitutes(&encoded, progress)?, &model.manifest.settings.lags);
    let mut analysis = estimate_effects(&question, substitutes, lags, progress)?;
    word_effects(&mut analysis.effects, &roles, progress);
    Ok(analysis)
}

/// [`effect`] from files to a folder.
pub fn effect_files(
    model: &Path,
    panel: &Path,
    settings: &EffectSettings,
    output: Output,
    progress: &dyn Progress,
) -> Result<Effects> {
    settings.check()?;
    let model = Model::load(model)?;
    let Analysis { effects, weights, .. } = analyse(&model, Cow::Owned(model.read_panel(panel)?), settings, progress)?;
    output.write_json("effects.json", &effects)?;
    output.write("report.html", effects.page())?;
    weights.iter().try_for_each(|weights| output.write_table("weights.parquet", weights))?;
    output.commit()?;
    effects.warnings.iter().for_each(|warning| progress.warn(warning));
    Ok(effects)
}
