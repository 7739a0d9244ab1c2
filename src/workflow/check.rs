//! `check`: a model's stored checks, or the same checks on other patients.

use std::path::Path;

use super::encode::encode;
use crate::error::Result;
use crate::factor::checks::{self, CheckUnits, Checks, Overlap};
use crate::message::setting;
use crate::model::Model;
use crate::panel::Panel;
use crate::progress::Progress;
use crate::report::word_checks;

/// Which of a panel's patients are checked.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
pub enum CheckPatients {
    /// All if the panel is clearly of new patients, and otherwise the held-out ones.
    #[default]
    Auto,
    /// Those whose ids could not have been in the training split.
    HeldOut,
    /// All: for new patients whose ids are also those of training patients.
    All,
}

/// The checks stored with a model or, given a panel file, those of its patients. `seed` replaces the model's.
pub fn check_file(
    model: &Path,
    panel: Option<&Path>,
    patients: CheckPatients,
    seed: Option<u64>,
    progress: &dyn Progress,
) -> Result<Checks> {
    let model = Model::load(model)?;
    match panel {
        Some(panel) => check(&model, &model.read_panel(panel)?, patients, seed, progress),
        None => Ok(model.checks),
    }
}

/// Checks a model on those of a panel's patients that it did not train on.
pub fn check(
    model: &Model,
    panel: &Panel,
    patients: CheckPatients,
    seed: Option<u64>,
    progress: &dyn Progress,
) -> Result<Checks> {
    let (data, settings) = (encode(&model.learned.encoder, panel, progress)?, &model.manifest.settings);
    let overlap = (patients == CheckPatients::Auto).then(|| model.learned.roster.overlap(&data));
    let held_out = if patients == CheckPatients::All || overlap == Some(Overlap::Unlikely) {
        (0..data.units.count() as u32).collect()
    } else {
        CheckUnits::by_split(&data).held_out
    };
    if overlap.is_some() && held_out.len() < data.units.count() {
        let (source, has) = (&panel.source, if overlap == Some(Overlap::Found) { "has" } else { "may have" });
        let (checked, all) = (held_out.len(), data.units.count());
        let flag = progress.spell(&setting("patients").to("all"));
        progress.warn(&format!(
            "{source} {has} ids of patients that the model trained on, so only {checked} of its {all} units are \
             checked. If these are all new patients, add `{flag}`."
        ));
    }
    let units = CheckUnits { held_out, trained: Vec::new() };
    let (inference, seed) = (model.infer(&data, progress)?, seed.unwrap_or(settings.seed));
    let checks = checks::run(&data, inference.as_ref(), &units, &settings.checks, seed, progress)?;
    Ok(word_checks(checks, progress))
}
