//! `predict` and `augment`: a stored model and a panel file in, a table out.

use std::path::Path;

use arrow::array::RecordBatch;
use arrow::datatypes::{Field, Schema};
use schemars::JsonSchema;
use serde::Serialize;

use super::ForecastPlot;
use super::encode::{encode, model_concerns};
use crate::caveat::Caveat;
use crate::error::{Error, Result};
use crate::io::{Output, Table, plain_name, read_table};
use crate::model::{Model, PredictSettings, PredictSummary, PredictionRow};
use crate::panel::Panel;
use crate::progress::Progress;
use crate::report::{Sentences, word_caveats};

impl Model {
    /// Forecasts a panel's outcomes under the plans of the settings or, if given, of a table of plans.
    pub fn predict(
        &self,
        panel: &Panel,
        settings: &PredictSettings,
        plans: Option<&Table>,
        progress: &dyn Progress,
    ) -> Result<(RecordBatch, PredictSummary)> {
        let mut batches = Vec::new();
        let summary = self.predict_in_batches(panel, settings, plans, progress, &mut |batch| {
            batches.push(batch);
            Ok(())
        })?;
        let table = arrow::compute::concat_batches(batches[0].schema_ref(), &batches);
        Ok((table.map_err(|cause| Error::failed(format!("too many predictions for one table: {cause}")))?, summary))
    }

    /// Like [`predict`](Self::predict), but hands over the table in parts, at least one, so that memory stays small.
    pub fn predict_in_batches(
        &self,
        panel: &Panel,
        settings: &PredictSettings,
        plans: Option<&Table>,
        progress: &dyn Progress,
        sink: &mut dyn FnMut(RecordBatch) -> Result<()>,
    ) -> Result<PredictSummary> {
        let ids = panel.ids();
        self.predict_rows(panel, settings, plans, progress, &mut |rows| sink(PredictionRow::table(rows, &ids)?))
    }

    fn predict_rows(
        &self,
        panel: &Panel,
        settings: &PredictSettings,
        plans: Option<&Table>,
        progress: &dyn Progress,
        sink: &mut dyn FnMut(&[PredictionRow]) -> Result<()>,
    ) -> Result<PredictSummary> {
        let data = encode(&self.learned.encoder, panel, progress)?;
        let mut summary = self.forecast(panel, &data, settings, plans, progress, sink)?;
        summary.caveats.splice(..0, model_concerns(self, &data).into_iter().map(Caveat::from));
        Sentences { warnings: summary.warnings, notes: summary.notes } = word_caveats(&mut summary.caveats, progress);
        Ok(summary)
    }

    /// The panel's columns, sorted by unit and time, then these:
    ///
    /// - `z1`, ... and `z1_sd`, ...: the substitutes, and their standard deviations over the dropout draws.
    /// - `propensity_<treatment>`: its chance, given the history and the treatments listed before it in the same row.
    /// - `weight`: the stabilised weight of the row's treatments, untruncated. `cumulative_weight`: its product so far.
    /// - `split`: `train`, `validation` or `test`.
    pub fn augment(&self, panel: &Panel, progress: &dyn Progress) -> Result<RecordBatch> {
        let added = self.row_values(&encode(&self.learned.encoder, panel, progress)?, progress)?;
        let given = panel.table.schema_ref();
        let (mut fields, mut columns) = (given.fields().to_vec(), panel.table.columns().to_vec());
        for (mut name, column) in added {
            // The user's columns are never replaced: `weight` is a common name in a clinical table.
            while fields.iter().any(|field| plain_name(field.name()) == plain_name(&name)) {
                progress
                    .warn(&format!("The panel has a column `{name}` of its own, so the new one is `deconf_{name}`."));
                name.insert_str(0, "deconf_");
            }
            fields.push(Field::new(name, column.data_type().clone(), true).into());
            columns.push(column);
        }
        let schema = Schema::new(fields).with_metadata(given.metadata().clone());
        RecordBatch::try_new(schema.into(), columns)
            .map_err(|cause| Error::failed(format!("{}: {cause}", panel.source)))
    }
}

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
