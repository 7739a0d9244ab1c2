//! `predict --plot`: picks a few units' forecasts out of the stream of predictions, and draws them.

use std::path::Path;

use itertools::Itertools;

use crate::decisions::Adjustment;
use crate::error::{Error, Result, require};
use crate::io::Output;
use crate::model::{PredictSummary, PredictionRow};
use crate::outcome::Estimator;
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
    /// The units that `ids` name.
    named: Vec<u32>,
    kept: Vec<Kept>,
}

/// A unit's forecasts from its latest origin so far.
#[derive(Debug)]
struct Kept {
    unit: u32,
    origin: i32,
    /// Each with the model that made it.
    points: Vec<((Estimator, Adjustment), ForecastPoint)>,
}

impl ForecastPlot {
    /// Claims the file, a page or an SVG picture by its extension, for the units `ids` or else the first four.
    pub fn new(path: &Path, force: bool, ids: Vec<String>) -> Result<Self> {
        let is_picture = match path.extension().map(|extension| extension.to_ascii_lowercase()) {
            Some(extension) if extension == "svg" => true,
            Some(extension) if extension == "html" || extension == "htm" => false,
            _ => return Err(Error::usage(format!("{}: the name of a plot must end in .html or .svg", path.display()))),
        };
        require(ids.len() <= MOST_UNITS, "the number of plotted units", ids.len(), &format!("{MOST_UNITS} or fewer"))?;
        Ok(Self { output: Output::file(path, force)?, is_picture, ids, named: Vec::new(), kept: Vec::new() })
    }

    /// Refuses an id that the panel lacks, before any work is done.
    pub(super) fn find_units(&mut self, panel: &Panel) -> Result<()> {
        let known = panel.id_labels()?;
        for id in &self.ids {
            let unit = known.iter().position(|other| other == Some(id));
            let unknown = || panel.error(format!("it has no unit {id} to plot; its first is {}", known.value(0)));
            self.named.push(unit.ok_or_else(unknown)? as u32);
        }
        Ok(())
    }

    /// Keeps what it needs of a part of the predictions, which come unit by unit.
    pub(super) fn add(&mut self, rows: &[PredictionRow]) {
        for rows in rows.chunk_by(|a, b| (a.unit, a.origin) == (b.unit, b.origin)) {
            let PredictionRow { unit, origin, .. } = rows[0];
            self.kept.pop_if(|earlier| earlier.unit == unit);
            let is_wanted =
                if self.ids.is_empty() { self.kept.len() < FIRST_UNITS } else { self.named.contains(&unit) };
            if is_wanted {
                let points = rows.iter().map(|row| ((row.estimator, row.adjustment), point(row))).collect();
                self.kept.push(Kept { unit, origin, points });
            }
        }
    }

    /// Draws the forecasts of the summary's model, and writes the file.
    pub(super) fn save(self, panel: &Panel, summary: &PredictSummary, progress: &dyn Progress) -> Result<()> {
        let has_forecast = |unit: u32| self.kept.iter().any(|kept| kept.unit == unit);
        if let Some((id, _)) = self.ids.iter().zip(&self.named).find(|(_, unit)| !has_forecast(**unit)) {
            let problem = format!("unit {id} has no forecast from the origin asked for, so it cannot be plotted");
            return Err(panel.error(problem));
        }
        let (ids, model) = (panel.id_labels()?, (summary.estimator, summary.adjustment));
        let (mut units, mut warnings) = (Vec::new(), summary.warnings.clone());
        for Kept { unit, origin, points } in self.kept {
            let id = ids.value(unit as usize).to_owned();
            let mut points = points.into_iter().filter(|(of, _)| *of == model).map(|(_, point)| point).collect_vec();
            let plans = points.iter().map(|point| point.plan.clone()).unique().collect_vec();
            if plans.len() > MOST_PLANS {
                points.retain(|point| plans[..MOST_PLANS].contains(&point.plan));
                let warning =
                    format!("Unit {id} has {} plans, of which the first {MOST_PLANS} are drawn.", plans.len());
                progress.warn(&warning);
                warnings.push(warning);
            }
            units.push(UnitForecasts { id, unit: unit as usize, origin: origin as usize, points });
        }
        self.output.save(match self.is_picture {
            true => forecast_picture(panel, &units),
            false => forecast_page(panel, &units, &model_name(model), &warnings),
        })
    }
}

fn point(row: &PredictionRow) -> ForecastPoint {
    ForecastPoint {
        plan: row.plan.into(),
        outcome: row.outcome.into(),
        step: row.step as usize,
        estimate: row.estimate,
        interval: row.lower.zip(row.upper).unwrap_or((f64::NAN, f64::NAN)),
    }
}
