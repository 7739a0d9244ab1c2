//! A panel in figures, with no patient rows or ids.

use itertools::Itertools;
use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::variable::drop_missing;
use super::{Ending, InputRole, Panel, Roles, Step, Variable};
use crate::caveat::Caveat;
use crate::stats::{mean, quantile_of_sorted};

/// A step with fewer units than this would show the treatments of individuals.
const FEWEST_UNITS_SHOWN: usize = 5;

/// The cohort, its missing values and its treatments.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Summary {
    /// The number of patients.
    pub patients: usize,
    /// The number of units.
    pub units: usize,
    /// The number of rows.
    pub rows: usize,
    /// The number of rows in a unit.
    pub steps_per_unit: Spread,
    /// The spacing of the time column, if any unit has two rows.
    pub step: Option<Step>,
    /// The length of a step in seconds, where known.
    pub step_seconds: Option<f64>,
    /// The resolved roles.
    pub roles: Roles,
    /// How the units ended, if there is an event column.
    pub endings: Option<Endings>,
    /// In the order of the roles.
    pub treatments: Vec<TreatmentSummary>,
    /// The outcomes, the covariates, then the statics.
    pub columns: Vec<ColumnSummary>,
    /// From each unit's first row on, for as long as five units or more remain.
    pub steps: Vec<StepSummary>,
    /// The columns that have no role.
    pub unused_columns: Vec<String>,
    /// Cohort filters that used facts from after time zero.
    pub later_filters: Vec<String>,
    /// Where the panel came from and the definitions used.
    pub provenance: Vec<String>,
    /// Why no model could be fitted to it; empty if one could.
    pub obstacles_to_fitting: Vec<String>,
    /// Signs that the columns or their roles are not what was meant.
    pub warnings: Vec<String>,
    /// The same, with their codes.
    pub caveats: Vec<Caveat>,
    /// A hash of all that the models can see.
    pub checksum: String,
}

/// The range and quartiles of some numbers.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Spread {
    /// The lowest.
    pub min: f64,
    /// The 25th percentile.
    pub lower_quartile: f64,
    /// The 50th percentile.
    pub median: f64,
    /// The 75th percentile.
    pub upper_quartile: f64,
    /// The highest.
    pub max: f64,
}

/// Numbers of units by their ending.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Endings {
    /// By the event of interest.
    pub event: usize,
    /// By the competing event.
    pub competing: usize,
    /// Event-free through their last step.
    pub censored: usize,
    /// Lost during their last step.
    pub unknown: usize,
}

/// How often a treatment is given.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TreatmentSummary {
    /// The column.
    pub name: String,
    /// The share of rows in which it is on.
    pub share_of_rows: f64,
    /// The share of units in which it is ever on.
    pub share_of_units: f64,
    /// Changes from off to on.
    pub starts: usize,
    /// Changes from on to off.
    pub stops: usize,
}

/// The values of an outcome, covariate or static. A static counts once for each unit.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ColumnSummary {
    /// The column.
    pub name: String,
    /// Its role.
    pub role: InputRole,
    /// The unit of measurement, where known.
    pub unit: Option<String>,
    /// The share of values that are missing.
    pub missing: f64,
    /// The share of units with no value at all.
    pub never_measured: f64,
    /// Whether it is numeric with no values but 0 and 1.
    pub binary: bool,
    /// For a numeric column that has values.
    pub mean: Option<f64>,
    /// For a numeric column that has values.
    pub spread: Option<Spread>,
    /// For a categorical column.
    pub levels: Vec<LevelShare>,
}

/// How common a category is.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LevelShare {
    /// The category.
    pub level: String,
    /// Its share of the values that are not missing.
    pub share: f64,
}

/// The units that reach a step, and their treatments there.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct StepSummary {
    /// Counted from each unit's first row, from 0.
    pub step: usize,
    /// The number of units.
    pub units: usize,
    /// The share on each treatment, in the order of the roles.
    pub treated: Vec<f64>,
}

impl Panel {
    /// Describes the panel, with its obstacles and caveats not yet worded.
    pub(crate) fn figures(&self) -> Summary {
        let count = |ending| self.units.endings.iter().filter(|&&other| other == ending).count();
        let mut lengths = self.units.spans().map(|rows| rows.len() as f64).collect_vec();
        let columns = self.measured_columns().into_par_iter().map(|(role, variable)| self.summarise(role, variable));
        let (columns, (steps, checksum)) =
            rayon::join(|| columns.collect(), || (self.summarise_steps(), self.checksum()));
        Summary {
            patients: self.units.patient_keys.len(),
            units: self.units.count(),
            rows: self.rows(),
            steps_per_unit: Spread::of(&mut lengths).expect("a panel has rows"),
            step: self.step,
            step_seconds: self.metadata.step_seconds,
            roles: self.roles().clone(),
            endings: self.roles().event.as_ref().map(|_| Endings {
                event: count(Ending::Event),
                competing: count(Ending::Competing),
                censored: count(Ending::Censored),
                unknown: count(Ending::Unknown),
            }),
            treatments: self.treatments.par_iter().map(|treatment| self.summarise_treatment(treatment)).collect(),
            columns,
            steps,
            unused_columns: self.unused_columns(),
            later_filters: self.metadata.later_filters.clone(),
            provenance: self.metadata.provenance.clone(),
            obstacles_to_fitting: vec![],
            warnings: vec![],
            caveats: self.doubts().into_iter().map_into().collect(),
            checksum,
        }
    }

    fn summarise_treatment(&self, treatment: &Variable) -> TreatmentSummary {
        let values = treatment.values();
        let (given, decided) = values.iter().fold((0, 0), |(given, decided), &value| {
            (given + usize::from(value == 1.0), decided + usize::from(!value.is_nan()))
        });
        let units = self.units.spans().map(|rows| &values[rows]);
        let changes = |change: f64| -> usize {
            units.clone().map(|unit| unit.windows(2).filter(|pair| pair[1] - pair[0] == change).count()).sum()
        };
        TreatmentSummary {
            name: treatment.name.clone(),
            share_of_rows: given as f64 / decided.max(1) as f64,
            share_of_units: units.clone().filter(|unit| unit.contains(&1.0)).count() as f64 / units.len() as f64,
            starts: changes(1.0),
            stops: changes(-1.0),
        }
    }

    fn summarise(&self, role: InputRole, variable: &Variable) -> ColumnSummary {
        let all = variable.values();
        let never_measured = self.units.spans().filter(|rows| all[rows.clone()].iter().all(|x| x.is_nan())).count();
        let mut values = match role {
            InputRole::Static => self.units.spans().map(|rows| all[rows.end - 1]).collect(),
            _ => all.into_owned(),
        };
        let total = values.len() as f64;
        drop_missing(&mut values);
        let measured = values.len() as f64;
        let mut counts = vec![0.0; variable.levels.len()];
        if !counts.is_empty() {
            values.drain(..).for_each(|level| counts[level as usize] += 1.0);
        }
        let share = |(level, count): (&String, f64)| LevelShare { level: level.clone(), share: count / measured };
        ColumnSummary {
            name: variable.name.clone(),
            role,
            unit: self.metadata.units.get(&variable.name).cloned(),
            missing: 1.0 - measured / total,
            never_measured: never_measured as f64 / self.units.count() as f64,
            binary: !values.is_empty() && values.iter().all(|&value| value == 0.0 || value == 1.0),
            mean: (!values.is_empty()).then(|| mean(&values)),
            spread: Spread::of(&mut values),
            levels: variable.levels.iter().zip(counts).map(share).collect(),
        }
    }

    fn summarise_steps(&self) -> Vec<StepSummary> {
        let (mut units, mut steps) = (self.units.spans().collect_vec(), vec![]);
        while units.len() >= FEWEST_UNITS_SHOWN {
            steps.push(StepSummary { step: steps.len(), units: units.len(), treated: vec![] });
            units.retain(|rows| steps.len() < rows.len());
        }
        for values in self.treatments.iter().map(Variable::values) {
            let mut counts = vec![0.0; steps.len()];
            for rows in self.units.spans() {
                counts.iter_mut().zip(&values[rows]).for_each(|(count, &value)| *count += f64::from(value == 1.0));
            }
            steps.iter_mut().zip(counts).for_each(|(step, count)| step.treated.push(count / step.units as f64));
        }
        steps
    }
}

impl Spread {
    /// Moves only the values that it needs to their sorted places, which takes linear time.
    fn of(values: &mut [f64]) -> Option<Self> {
        let last = values.len().checked_sub(1)?;
        let neighbours = [1, 2, 3].into_iter().flat_map(|quarter| [quarter * last / 4, (quarter * last).div_ceil(4)]);
        put_in_place(values, 0, &neighbours.chain([0, last]).sorted().dedup().collect_vec());
        let [min, lower_quartile, median, upper_quartile, max] =
            [0.0, 0.25, 0.5, 0.75, 1.0].map(|level| quantile_of_sorted(values, level));
        Some(Self { min, lower_quartile, median, upper_quartile, max })
    }
}

/// Gives each of the rising `ranks` the value that sorting would. `values` begins at the rank `first`.
fn put_in_place(values: &mut [f64], first: usize, ranks: &[usize]) {
    let (lower, [rank, higher @ ..]) = ranks.split_at(ranks.len() / 2) else { return };
    let (below, _, above) = values.select_nth_unstable_by(rank - first, f64::total_cmp);
    put_in_place(below, first, lower);
    put_in_place(above, rank + 1, higher);
}
