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
use crate::message::{message, setting};
use crate::model::{FitSettings, Metrics};
use crate::panel::{Panel, Roles};
use crate::progress::Progress;
use crate::report::word_screen;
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
    let screen = screen(read_table(path)?, run, truth.map(read_table).transpose()?.as_ref(), progress)?;
    output.write_json("screen.json", &screen)?;
    output.write("screen.dot", screen.dot())?;
    output.write("report.html", screen.page(progress))?;
    output.commit()?;
    Ok(screen)
}

/// Finds which series of a panel, or of one multivariate series, predict which. `truth` is a table of known edges to
/// score them against, with the columns `cause`, `effect` and perhaps `delay`.
pub fn screen(table: Table, run: &ScreenRun, truth: Option<&Table>, progress: &dyn Progress) -> Result<Screen> {
    if !run.series && run.roles.id.is_none() && table.metadata.is_none() {
        let as_panel = message!("give ", setting("id"), " and the other roles of a panel's columns");
        let problem = message!(as_panel, ", or ", setting("series"), " for one multivariate series");
        return Err(Error::Usage(problem.in_source(&table.source)));
    }
    let panel = if run.series { as_one_unit(table, &run.roles)? } else { Panel::for_screen(table, &run.roles)? };
    let truth = truth.map(|edges| TrueGraph::new(edges, &panel)).transpose()?;
    let units: Vec<u32> = (0..panel.units.count() as u32).collect();
    let mut screen = word_screen(screen::panel(&panel, &units, &run.screen, run.seed, progress)?, &panel);
    if screen.nodes.iter().all(|node| node.skipped.is_some()) {
        return Err(panel.error("there is nothing to screen: no series varies and has 20 measurements"));
    }
    for (name, reason) in screen.skipped() {
        progress.warn(&format!("`{name}` was not screened: {reason}"));
    }
    screen.truth = truth.map(|truth| truth.score(&screen));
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
    let asked = if settings.prune { settings.screen.for_pruning()? } else { settings.screen.clone() };
    let screen = match screen::panel(panel, training, &asked, settings.seed, progress) {
        Ok(screen) => word_screen(screen, panel),
        Err(Error::Cancelled) => return Err(Error::Cancelled),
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
        let has_no_lags = |name: &&str| settings.lags.iter().all(|lag| lag.column != *name);
        metrics.pruned = screen.prunable().filter(has_no_lags).map(str::to_owned).collect();
        metrics.caveats.push(Concern::Pruned { columns: metrics.pruned.clone() }.into());
    }
    Ok(Some(screen))
}

/// A plain table as a panel of one unit. Its rows are in time order unless a time column says otherwise.
fn as_one_unit(mut table: Table, roles: &Roles) -> Result<Panel> {
    let mut roles = roles.clone();
    if roles.id.is_some() || roles.group.is_some() || table.metadata.is_some() {
        let problem = message!("a table with units is a panel; leave out ", setting("series"));
        return Err(Error::Usage(problem.in_source(&table.source)));
    }
    if roles.covariates.is_empty() {
        let time = roles.time.as_ref().map(|name| table.position(name)).transpose()?;
        let columns = table.names().zip(table.batch.columns()).enumerate().filter(|(index, _)| Some(*index) != time);
        let is_not_numeric = |column: &ArrayRef| column.data_type().is_temporal() || is_categorical(column);
        if let Some((_, (name, _))) = columns.into_iter().find(|(_, (_, column))| is_not_numeric(column)) {
            let problem = message!("column `{name}` does not hold numbers; name it with ", setting("time"));
            return Err(table.error(message!(problem, ", or name the series with ", setting("covariates"))));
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
