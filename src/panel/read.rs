//! From a table to a validated panel.

use std::path::Path;

use arrow::array::{RecordBatch, new_null_array};
use arrow::datatypes::DataType;

use super::order::{MAX_STEPS, order_rows};
use super::resolve::{check_complete, resolve};
use super::roles::{matches, with_metadata};
use super::{OutcomeTiming, PANEL_FORMAT_VERSION, Panel, PanelMetadata, Roles};
use crate::error::Result;
use crate::io::{Table, read_table};

/// Whose roles a table is read by.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum ReadFor {
    /// The user's or the table's own. Columns of words are found to be categorical.
    User,
    /// A fitted model's, which already say what is categorical. Last treatments may be undecided.
    Model,
    /// The user's or the table's own, which may name covariates alone. A unit may be of any length.
    Screen,
}

/// How messages name a table that did not come from a file.
pub(crate) const IN_MEMORY: &str = "the panel";

impl Panel {
    /// Reads and validates a file or a folder of parts. The roles given override those stored in it.
    pub fn read(path: &Path, roles: &Roles) -> Result<Self> {
        Self::from_table(read_table(path)?, roles)
    }

    /// Validates a table. The roles given override those stored in it.
    pub fn from_table(table: Table, roles: &Roles) -> Result<Self> {
        let stored = stored_metadata(&table)?;
        Self::build(table, PanelMetadata { roles: combine(&stored.roles, roles), ..stored }, ReadFor::User)
    }

    /// Like [`from_table`](Self::from_table), but the table may have covariates and no treatments or outcomes.
    pub(crate) fn for_screen(table: Table, roles: &Roles) -> Result<Self> {
        let stored = stored_metadata(&table)?;
        Self::build(table, PanelMetadata { roles: stored.roles.overridden_by(roles), ..stored }, ReadFor::Screen)
    }

    /// Validates an Arrow table that is described by `metadata`.
    pub fn from_batch(batch: RecordBatch, metadata: PanelMetadata) -> Result<Self> {
        Self::build(Table::new(IN_MEMORY, batch), metadata, ReadFor::User)
    }

    /// Validates a table by the resolved roles of a fitted model.
    ///
    /// The treatments of a unit's last row may be undecided (see [`require_decided`](Self::require_decided)). Event
    /// columns may be absent, and so may outcomes that are not inputs.
    pub(crate) fn for_model(table: Table, roles: &Roles) -> Result<Self> {
        let mut roles = roles.clone();
        let is_absent = |name: &String| matches!(table.find(name), Ok(None));
        if roles.event.iter().chain(&roles.competing).all(is_absent) {
            (roles.event, roles.competing) = (None, None);
        }
        let blank = new_null_array(&DataType::Float64, table.batch.num_rows());
        let absent = roles.outcomes.iter().filter(|name| roles.no_outcome_history && is_absent(name));
        let columns = table.names().zip(table.batch.columns().iter().cloned());
        let columns = columns.chain(absent.map(|name| (name.as_str(), blank.clone())));
        let table = table.with_columns(columns)?;
        let metadata = PanelMetadata { roles, ..stored_metadata(&table)? };
        Self::build(table, metadata, ReadFor::Model)
    }

    fn build(mut table: Table, mut metadata: PanelMetadata, purpose: ReadFor) -> Result<Self> {
        // A copy made with other tools may keep the metadata but not every column.
        metadata.follow_up.take_if(|follow_up| matches!(table.find(&follow_up.event_step), Ok(None)));
        let names = resolve(&table, &mut metadata)?;
        let Roles { id, outcomes, outcome_timing, covariates, .. } = &metadata.roles;
        let has_series =
            outcome_timing.is_some() && !outcomes.is_empty() || outcomes.is_empty() && !covariates.is_empty();
        if purpose == ReadFor::User || id.is_none() || (purpose == ReadFor::Screen && !has_series) {
            check_complete(&metadata.roles, &table)?;
        }
        if table.batch.num_rows() == 0 {
            return Err(table.error("the table has no rows"));
        }
        table = table.with_columns(names.into_iter().zip(table.batch.columns().to_vec()))?;
        let source = table.source.clone();
        let most_steps = if purpose == ReadFor::Screen { usize::MAX } else { MAX_STEPS };
        let (table, units, step) = order_rows(table, &metadata.roles, most_steps)?;
        metadata.format_version = PANEL_FORMAT_VERSION;
        metadata.step_seconds = step.and_then(|step| step.seconds()).or(metadata.step_seconds);
        let (treatments, outcomes, covariates, statics) = Default::default();
        let mut panel = Self { source, table, metadata, units, step, treatments, outcomes, covariates, statics };
        panel.read_columns(purpose)?;
        panel.table = with_metadata(panel.table, &panel.metadata);
        Ok(panel)
    }
}

/// The roles stored with a table, under those that the user gave.
fn combine(stored: &Roles, given: &Roles) -> Roles {
    let mut roles = stored.overridden_by(given);
    // Asking about other outcomes must not drop the stored ones from what is adjusted for.
    let were_inputs = roles.outcome_timing == Some(OutcomeTiming::Before) && !stored.no_outcome_history;
    if were_inputs && given.covariates.is_empty() {
        let has_no_role = |name: &&String| !roles.columns().any(|pattern| matches(pattern, name));
        let former: Vec<_> = stored.outcomes.iter().filter(has_no_role).cloned().collect();
        roles.covariates.extend(former);
    }
    roles
}

fn stored_metadata(table: &Table) -> Result<PanelMetadata> {
    let Some(text) = &table.metadata else { return Ok(PanelMetadata::default()) };
    let damaged = |cause| table.error(format!("the roles stored in the file are damaged ({cause})"));
    let stored: serde_json::Value = serde_json::from_str(text).map_err(damaged)?;
    match stored["format_version"].as_u64() {
        Some(version) if version > PANEL_FORMAT_VERSION.into() => Err(table.error(format!(
            "the panel has format {version}, but this program reads up to {PANEL_FORMAT_VERSION}; update deconf"
        ))),
        _ => serde_json::from_value(stored).map_err(damaged),
    }
}
