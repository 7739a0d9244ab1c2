//! The plot of `predict`: picks a few units' forecasts out of the stream of predictions, and draws them.

use std::path::Path;

use itertools::Itertools;

use crate::error::{Error, Result, require};
use crate::io::Output;
use crate::model::{PredictSummary, PredictionRow};
use crate::panel::Panel;
use crate::progress::Progress;
use crate::report::{ForecastPoint, UnitForecasts, forecast_page, forecast_picture};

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
    /// The id of each of the panel's units.
    labels: Vec<String>,
    /// Each wanted unit's forecasts from its latest origin so far.
    kept: Vec<UnitForecasts>,
}

impl ForecastPlot {
    /// Claims the file, a page or an SVG picture by its extension, for the units `ids` or else the first four.
    pub fn new(path: &Path, force: bool, ids: Vec<String>) -> Result<Self> {
        let is_picture = match path.extension().map(|extension| extension.to_ascii_lowercase()) {
            Some(extension) if extension == "svg" => true,
            Some(extension) if extension == "html" || extension == "htm" => false,
            _ => return Err(Error::usage(format!("{}: the name of a plot must end in .html or .svg", path.display()))),
        };
        require(ids.len() <= MOST_UNITS, "the number of plotted units", ids.len(), format!("{MOST_UNITS} or fewer"))?;
        Ok(Self { output: Output::file(path, force)?, is_picture, ids, labels: Vec::new(), kept: Vec::new() })
    }

    /// Refuses an id that the panel lacks, before any work is done.
    pub(super) fn find_units(&mut self, panel: &Panel) -> Result<()> {
        self.labels = panel.id_labels()?.iter().map(|id| id.unwrap_or_default().to_owned()).collect();
        match self.ids.iter().find(|id| !self.labels.contains(id)) {
            Some(id) => Err(panel.error(format!("it has no unit {id} to plot; its first is {}", self.labels[0]))),
            None => Ok(()),
        }
    }

    /// Keeps what it needs of a part of the predictions, which come unit by unit.
    pub(super) fn add(&mut self, rows: &[PredictionRow]) {
        for rows in rows.chunk_by(|a, b| (a.unit, a.origin) == (b.unit, b.origin)) {
            let (unit, origin) = (rows[0].unit as usize, rows[0].origin as usize);
            self.kept.pop_if(|earlier| earlier.unit == unit);
            let id = &self.labels[unit];
            let is_wanted = if self.ids.is_empty() { self.kept.len() < FIRST_UNITS } else { self.ids.contains(id) };
            if is_wanted {
                let points = rows.iter().map(ForecastPoint::new).collect();
                self.kept.push(UnitForecasts { id: id.clone(), unit, origin, points });
            }
        }
    }

    /// Draws the forecasts of the summary's model, and writes the file.
    pub(super) fn save(mut self, panel: &Panel, summary: &PredictSummary, progress: &dyn Progress) -> Result<()> {
        if let Some(id) = self.ids.iter().find(|&id| self.kept.iter().all(|kept| kept.id != *id)) {
            let problem = format!("unit {id} has no forecast from the origin asked for, so it cannot be plotted");
            return Err(panel.error(problem));
        }
        let (model, mut warnings) = ((summary.estimator, summary.adjustment), summary.warnings.clone());
        for UnitForecasts { id, points, .. } in &mut self.kept {
            points.retain(|point| point.model == model);
            let plans = points.iter().map(|point| point.plan.clone()).unique().collect_vec();
            if plans.len() > MOST_PLANS {
                points.retain(|point| plans[..MOST_PLANS].contains(&point.plan));
                let warning =
                    format!("Unit {id} has {} plans, of which the first {MOST_PLANS} are drawn.", plans.len());
                progress.warn(&warning);
                warnings.push(warning);
            }
        }
        self.output.save(match self.is_picture {
            true => forecast_picture(panel, &self.kept),
            false => forecast_page(panel, &self.kept, model, &warnings),
        })
    }
}
