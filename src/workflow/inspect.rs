//! Validating and summarising a panel.

use std::path::Path;

use crate::error::Result;
use crate::panel::{Panel, Roles, Summary};
use crate::progress::{Progress, Silent};
use crate::report::word_caveats;

/// Reads a panel as `fit` would, and describes it. What would stop a fit but not a forecast is a warning.
pub fn inspect_file(path: &Path, roles: &Roles, progress: &dyn Progress) -> Result<Summary> {
    let summary = summarise(&Panel::read(path, roles)?, progress);
    for obstacle in &summary.obstacles_to_fitting {
        progress.warn(&format!("no model can be fitted to this panel: {obstacle}"));
    }
    summary.warnings.iter().for_each(|warning| progress.warn(warning));
    Ok(summary)
}

impl Panel {
    /// Describes the panel.
    pub fn summary(&self) -> Summary {
        summarise(self, &Silent)
    }
}

fn summarise(panel: &Panel, progress: &dyn Progress) -> Summary {
    let (mut summary, obstacles) = rayon::join(|| panel.figures(), || panel.obstacles());
    summary.warnings = word_caveats(&mut summary.caveats, progress).warnings;
    summary.obstacles_to_fitting = obstacles.into_iter().map(|obstacle| progress.word(obstacle)).collect();
    summary
}
