//! Validating and summarising a panel.

use std::path::Path;

use crate::error::Result;
use crate::panel::{Panel, Roles, Summary};
use crate::progress::Progress;

/// Reads a panel as `fit` would, and describes it. What would stop a fit but not a forecast is a warning.
pub fn inspect_file(path: &Path, roles: &Roles, progress: &dyn Progress) -> Result<Summary> {
    let summary = Panel::read(path, roles)?.summary();
    for obstacle in &summary.obstacles_to_fitting {
        progress.warn(&format!("no model can be fitted to this panel: {obstacle}"));
    }
    summary.warnings.iter().for_each(|warning| progress.warn(warning));
    Ok(summary)
}
