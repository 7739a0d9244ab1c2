//! `effect`: a stored model and a panel file in, a folder of estimates out.

use std::path::Path;

use itertools::Itertools;

use super::encode::{encode, model_concerns};
use crate::effect::{Analysis, EffectSettings, Effects, estimate_effects};
use crate::error::Result;
use crate::io::Output;
use crate::model::Model;
use crate::panel::Panel;
use crate::progress::Progress;
use crate::report::word_effects;

/// Estimates the population effects of plans on a panel, with a model's roles, encoding, lags and substitutes.
pub fn effect(model: &Model, panel: &Panel, settings: &EffectSettings, progress: &dyn Progress) -> Result<Analysis> {
    if let Some(event) = model.manifest.roles.events().find(|&event| !panel.roles().columns().contains(event)) {
        let problem = format!("it has no column `{event}`, so units that left by it would pass for censored");
        return Err(panel.error(problem));
    }
    // The regressions are fitted to this panel, which need not be the model's.
    if let Some(problem) = panel.miscodings().into_iter().next() {
        return Err(panel.error(problem));
    }
    let encoded = encode(&model.learned.encoder, panel, progress)?;
    let (substitutes, lags) = (model.substitutes(&encoded, progress)?, &model.manifest.settings.lags);
    let mut analysis = estimate_effects(panel, &encoded, substitutes, lags, settings, progress)?;
    let (doubts, of_model) = (panel.doubts(), model_concerns(model, &encoded));
    let concerns = doubts.iter().chain(of_model.iter().filter(|concern| !doubts.contains(concern)));
    analysis.effects.caveats.splice(..0, concerns.cloned().map_into());
    word_effects(&mut analysis.effects, panel.roles(), progress);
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
    let Analysis { effects, weights, .. } = effect(&model, &model.read_panel(panel)?, settings, progress)?;
    output.write_json("effects.json", &effects)?;
    output.write("report.html", effects.page())?;
    weights.iter().try_for_each(|weights| output.write_table("weights.parquet", weights))?;
    output.commit()?;
    effects.warnings.iter().for_each(|warning| progress.warn(warning));
    Ok(effects)
}
