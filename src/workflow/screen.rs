//! `screen`: read a panel or a plain series, find its graph, and write it.

use std::path::Path;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::caveat::Concern;
use crate::error::{Error, Result};
use crate::history::Lag;
use crate::io::{Output, Table, is_categorical, read_table};
use crate::model::{FitSettings, Metrics};
use crate::panel::{Panel, Roles};
use crate::progress::Progress;
use crate::report;
use crate::screen::{self, Screen, ScreenSettings, TrueGraph};

/// The settings of `screen`, as in its config file.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ScreenRun {
    /// Decides the sample of patients and every random number.
    pub seed: u64,
    /// Reads a plain table of one multivariate series, with a row per step.
    pub series: bool,
    /// The roles of the columns, over those stored in the panel.
    pub roles: Roles,
    /// The screen.
    pub screen: ScreenSettings,
}

/// Screens a file, scores it against the edges in `truth`, and writes `screen.json`, `screen.dot` and `report.html`.
pub fn screen_file(
    path: &Path,
    run: &ScreenRun,
    truth: Option<&Path>,
    output: Output,
    progress: &dyn Progress,
) -> Result<Screen> {
    run.screen.check()?;
    let table = read_table(path)?;
    if !run.series && run.roles.id.is_none() && table.metadata.is_none() {
        let problem = "give --id and the other roles of a panel's columns, or --series for one multivariate series";
        return Err(Error::usage(format!("{}: {problem}", table.source)));
    }
    let panel = if run.series { as_one_unit(table, &run.roles)? } else { Panel::for_screen(table, &run.roles)? };
    let truth = truth.map(|path| TrueGraph::new(&read_table(path)?, &panel)).transpose()?;
    let units: Vec<u32> = (0..panel.units().count() as u32).collect();
    let mut screen = screen::panel(&panel, &units, &run.screen, run.seed, progress)?;
    if screen.nodes.iter().all(|node| node.skipped.is_some()) {
        return Err(panel.error("there is nothing to screen: no series varies and has 20 measurements"));
    }
    for (name, reason) in screen.skipped() {
        progress.warn(&format!("`{name}` was not screened: {reason}"));
    }
    screen.truth = truth.map(|truth| truth.score(&screen));
    output.write_json("screen.json", &screen)?;
    output.write("screen.dot", report::screen::dot(&screen))?;
    output.write("report.html", report::screen::page(&screen).render())?;
    output.commit()?;
    Ok(screen)
}

/// A fit's screen of its training units. Adds the lags found to the MSM's, and lists in `metrics` what is to be pruned.
pub(super) fn screen_for_fit(
    panel: &Panel,
    training: &[u32],
    settings: &mut FitSettings,
    metrics: &mut Metrics,
    progress: &dyn Progress,
) -> Result<Option<Screen>> {
    if settings.no_screen {
        return Ok(None);
    }
    let own = if settings.prune { settings.screen.for_pruning()? } else { settings.screen.clone() };
    let screen = match screen::panel(panel, training, &own, settings.seed, progress) {
        Ok(screen) => screen,
        Err(error) if settings.prune => return Err(error),
        Err(error) => {
            metrics.caveats.push(Concern::NoScreen { cause: error.spelled(|setting| progress.spell(setting)) }.into());
            return Ok(None);
        }
    };
    let found = screen.lags.iter().map(|(column, lag)| Lag { column: column.clone(), lag: *lag });
    let new: Vec<_> = found.filter(|lag| !settings.lags.contains(lag)).collect();
    settings.lags.extend(new);
    if settings.prune {
        metrics.pruned = screen
            .prunable()
            .filter(|name| settings.lags.iter().all(|lag| lag.column != *name))
            .map(str::to_owned)
            .collect();
        metrics.caveats.push(Concern::Pruned { columns: metrics.pruned.clone() }.into());
    }
    Ok(Some(screen))
}

/// A plain table as a panel of one unit. Its rows are in time order unless a time column says otherwise.
fn as_one_unit(mut table: Table, roles: &Roles) -> Result<Panel> {
    let mut roles = roles.clone();
    if roles.id.is_some() || roles.group.is_some() || table.metadata.is_some() {
        return Err(Error::usage(format!("{}: a table with units is a panel; leave out --series", table.source)));
    }
    if roles.covariates.is_empty() {
        let time = roles.time.as_ref().map(|name| table.position(name)).transpose()?;
        let columns = table.names().zip(table.batch.columns()).enumerate().filter(|(index, _)| Some(*index) != time);
        let is_not_numeric = |column: &ArrayRef| column.data_type().is_temporal() || is_categorical(column);
        if let Some((_, (name, _))) = columns.into_iter().find(|(_, (_, column))| is_not_numeric(column)) {
            return Err(table.error(format!(
                "column `{name}` does not hold numbers; name it with --time, or name the series with --covariates"
            )));
        }
        roles.covariates.push("*".into());
    }
    let rows = table.batch.num_rows();
    let mut added: Vec<(&str, ArrayRef)> = vec![("deconf series", Arc::new(Int64Array::from_value(0, rows)))];
    roles.id = Some(added[0].0.into());
    if roles.time.is_none() {
        added.push(("deconf step", Arc::new(Int64Array::from_iter_values(0..rows as i64))));
        roles.time = Some(added[1].0.into());
    }
    let columns = table.names().zip(table.batch.columns().iter().cloned()).chain(added);
    table.batch = RecordBatch::try_from_iter(columns).map_err(|cause| table.error(cause.to_string()))?;
    Panel::for_screen(table, &roles)
}
