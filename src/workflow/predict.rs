//! `predict` and `augment`: a stored model and a panel file in, a table out.

use std::path::Path;

use schemars::JsonSchema;
use serde::Serialize;

use super::ForecastPlot;
use crate::error::Result;
use crate::io::{Output, read_table};
use crate::model::{Model, PredictSettings, PredictSummary, PredictionRow};
use crate::progress::Progress;

/// Writes each patient's forecasts, under the plans of the settings or of the file `plans`.
pub fn predict_file(
    model: &Path,
    panel: &Path,
    settings: &PredictSettings,
    plans: Option<&Path>,
    output: Output,
    mut plot: Option<ForecastPlot>,
    progress: &dyn Progress,
) -> Result<PredictSummary> {
    let model = Model::load(model)?;
    let (panel, plans) = rayon::join(|| model.read_panel(panel), || plans.map(read_table).transpose());
    let panel = panel?;
    plot.iter_mut().try_for_each(|plot| plot.find_units(&panel))?;
    let ids = panel.ids();
    let mut writer = output.table_writer(PredictionRow::table(&[], &ids)?.schema_ref())?;
    let summary = model.predict_rows(&panel, settings, plans?.as_ref(), progress, &mut |rows| {
        plot.iter_mut().for_each(|plot| plot.add(rows));
        writer.write(&PredictionRow::table(rows, &ids)?)
    })?;
    writer.finish()?;
    plot.into_iter().try_for_each(|plot| plot.save(&panel, &summary, progress))?;
    output.commit()?;
    summary.warnings.iter().for_each(|warning| progress.warn(warning));
    Ok(summary)
}

/// What `augment` wrote.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
pub struct AugmentSummary {
    /// The number of rows.
    pub rows: usize,
    /// The columns that follow the panel's own.
    pub added: Vec<String>,
}

/// Writes a panel's rows with their substitutes, propensities, weights and split.
pub fn augment_file(model: &Path, panel: &Path, output: Output, progress: &dyn Progress) -> Result<AugmentSummary> {
    let model = Model::load(model)?;
    let panel = model.read_panel(panel)?;
    output.expect_table(panel.batch().schema_ref())?;
    let table = model.augment(&panel, progress)?;
    output.save_table(&table)?;
    let added = table.schema_ref().fields()[panel.table.num_columns()..].iter().map(|field| field.name().clone());
    Ok(AugmentSummary { rows: table.num_rows(), added: added.collect() })
}
