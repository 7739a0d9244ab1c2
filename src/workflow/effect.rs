//! `effect`: a stored model and a panel file in, a folder of estimates out.

use std::borrow::Cow;
use std::path::Path;

use itertools::Itertools;

use super::encode::{encode, model_concerns};
use crate::effect::question::Question;
use crate::effect::{Analysis, EffectSettings, Effects, estimate_effects};
use crate::error::Result;
use crate::io::Output;
use crate::model::Model;
use crate::panel::Panel;
use crate::progress::Progress;
use crate::report::{effect_page, word_effects};

/// Estimates the population effects of plans on a panel, with a model's roles, encoding, lags and substitutes.
pub fn effect(model: &Model, panel: &Panel, settings: &EffectSettings, progress: &dyn Progress) -> Result<Analysis> {
    analyse(model, Cow::Borrowed(panel), settings, progress)
}

/// A panel that is owned is freed before the estimation, which reads only its encoding.
fn analyse(model: &Model, panel: Cow<Panel>, settings: &EffectSettings, progress: &dyn Progress) -> Result<Analysis> {
    if let Some(event) = model.manifest.roles.events().find(|&event| !panel.roles().columns().contains(event)) {
        return Err(
            panel.error(format!("it has no column `{event}`, so units that left by it would pass for censored"))
        );
    }
    // The regressions are fitted to this panel, which need not be the model's.
    if let Some(problem) = panel.miscodings().into_iter().next() {
        return Err(panel.error(problem));
    }
    let encoded = encode(&model.learned.encoder, &panel, progress)?;
    let (mut question, mut concerns, roles) =
        (Question::new(&panel, &encoded, settings)?, panel.doubts(), panel.roles().clone());
    drop(panel);
    concerns.extend(
        model_concerns(model, &encoded).into_iter().filter(|concern| !concerns.contains(concern)).collect_vec(),
    );
    question.concerns.splice(..0, concerns);
    let (substitutes, lags) = (model.substitutes(&encoded, progress)?, &model.manifest.settings.lags);
    let mut analysis = estimate_effects(&question, substitutes, lags, progress)?;
    word_effects(&mut analysis.effects, &roles, progress);
    Ok(analysis)
}

/// Adds `effects.json`, `report.html` and any `weights.parquet` to a folder, which the caller commits.
fn write_effects(analysis: &Analysis, folder: &Output) -> Result<()> {
    folder.write_json("effects.json", &analysis.effects)?;
    folder.write("report.html", effect_page(&analysis.effects))?;
    analysis.weights.iter().try_for_each(|weights| folder.write_table("weights.parquet", weights))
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
    let analysis = analyse(&model, Cow::Owned(model.read_panel(panel)?), settings, progress)?;
    write_effects(&analysis, &output)?;
    output.commit()?;
    analysis.effects.warnings.iter().for_each(|warning| progress.warn(warning));
    Ok(analysis.effects)
}
