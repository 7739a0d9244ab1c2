//! `predict --plot`: picks a few units' forecasts out of the stream of predictions, and draws them.

use std::path::Path;

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::{Float64Type, Int32Type};
use itertools::Itertools;

use crate::error::{Error, Result, require};
use crate::io::{Output, labels};
use crate::model::PredictSummary;
use crate::panel::Panel;
use crate::progress::Progress;
use crate::report::{ForecastPoint, UnitForecasts, forecast_page, forecast_picture, model_name};

/// The units drawn when none is named.
const FIRST_UNITS: usize = 4;
const MOST_UNITS: usize = 50;
/// More plans than colours could not be told apart.
const MOST_PLANS: usize = 6;

/// A plot of forecasts that is to be written.
#[derive(Debug)]
pub struct ForecastPlot {
    output: Output,
    is_picture: bool,
    /// As the user named them; empty for the first few.
    ids: Vec<String>,
    kept: Vec<Kept>,
}

/// A unit's forecasts from its latest origin so far.
#[derive(Debug)]
struct Kept {
    id: String,
    origin: usize,
    /// Each with the model that made it.
    points: Vec<(String, ForecastPoint)>,
}

impl ForecastPlot {
    /// Claims the file, a page or an SVG picture by its extension, for the units `ids` or else the first four.
    pub fn new(path: &Path, force: bool, ids: Vec<String>) -> Result<Self> {
        let is_picture = match path.extension().map(|extension| extension.to_ascii_lowercase()) {
            Some(extension) if extension == "svg" => true,
            Some(extension) if extension == "html" || extension == "htm" => false,
            _ => return Err(Error::Usage(format!("{}: the name of a plot must end in .html or .svg", path.display()))),
        };
        require(ids.len() <= MOST_UNITS, "the number of plotted units", ids.len(), &format!("{MOST_UNITS} or fewer"))?;
        Ok(Self { output: Output::file(path, force)?, is_picture, ids, kept: Vec::new() })
    }

    /// Refuses an id that the panel lacks, before any work is done.
    pub(super) fn check(&self, panel: &Panel) -> Result<()> {
        self.ids.iter().try_for_each(|id| find_unit(panel, id).map(drop))
    }

    /// Keeps what it needs of a part of the predictions.
    pub(super) fn add(&mut self, batch: &RecordBatch) -> Result<()> {
        let ids = labels(&batch["id"]).map_err(|bad| Error::Failed(bad.problem))?;
        let text = |name: &str, row| batch[name].as_string::<i32>().value(row);
        let whole = |name: &str, row| batch[name].as_primitive::<Int32Type>().value(row) as usize;
        let number = |name: &str, row| match batch[name].as_primitive::<Float64Type>() {
            column if column.is_null(row) => f64::NAN,
            column => column.value(row),
        };
        for (row, id) in ids.iter().flatten().enumerate() {
            let is_wanted =
                self.ids.iter().any(|wanted| wanted == id) || self.ids.is_empty() && self.kept.len() < FIRST_UNITS;
            let index = match self.kept.iter().position(|kept| kept.id == id) {
                Some(index) => index,
                None if is_wanted => {
                    self.kept.push(Kept { id: id.to_owned(), origin: 0, points: Vec::new() });
                    self.kept.len() - 1
                }
                None => continue,
            };
            let Kept { origin, points, .. } = &mut self.kept[index];
            if std::mem::replace(origin, whole("origin", row)) != *origin {
                points.clear();
            }
            let point = ForecastPoint {
                plan: text("plan", row).into(),
                outcome: text("outcome", row).into(),
                step: whole("step", row),
                estimate: number("estimate", row),
                interval: (number("lower", row), number("upper", row)),
            };
            points.push(([text("estimator", row), text("adjustment", row)].join(" "), point));
        }
        Ok(())
    }

    /// Draws the forecasts of the summary's model, and writes the file.
    pub(super) fn save(self, panel: &Panel, summary: &PredictSummary, progress: &dyn Progress) -> Result<()> {
        if let Some(id) = self.ids.iter().find(|id| self.kept.iter().all(|kept| kept.id != **id)) {
            return Err(
                panel.error(format!("unit {id} has no forecast from the origin asked for, so it cannot be plotted"))
            );
        }
        let model = [summary.estimator.name(), summary.adjustment.name()].join(" ");
        let (mut units, mut warnings) = (Vec::new(), summary.warnings.clone());
        for Kept { id, origin, points } in self.kept {
            let mut points = points.into_iter().filter(|(of, _)| *of == model).map(|(_, point)| point).collect_vec();
            let plans = points.iter().map(|point| point.plan.clone()).unique().collect_vec();
            if plans.len() > MOST_PLANS {
                points.retain(|point| plans[..MOST_PLANS].contains(&point.plan));
                warnings
                    .push(format!("Unit {id} has {} plans, of which the first {MOST_PLANS} are drawn.", plans.len()));
            }
            units.push(UnitForecasts { unit: find_unit(panel, &id)?, id, origin, points });
        }
        warnings[summary.warnings.len()..].iter().for_each(|warning| progress.warn(warning));
        self.output.save(match self.is_picture {
            true => forecast_picture(panel, &units),
            false => forecast_page(panel, &units, &model_name((summary.estimator, summary.adjustment)), &warnings),
        })
    }
}

fn find_unit(panel: &Panel, id: &str) -> Result<usize> {
    let ids = labels(&panel.ids()).map_err(|bad| panel.error(bad.problem))?;
    let found = ids.iter().position(|other| other == Some(id));
    found.ok_or_else(|| panel.error(format!("it has no unit {id} to plot; its first is {}", ids.value(0))))
}
