//! What is learned from the training patients to turn any panel into model inputs.

use std::ops::Range;

use itertools::Itertools;
use rayon::prelude::*;

use super::obstacles::lacks_variation;
use super::split::Splitter;
use super::transform::Quantiles;
use super::variable::drop_missing;
use super::{
    Input, InputKind, InputRole, Panel, Roles, Split, SplitSettings, Step, Transform, TreatmentKind, Variable,
};
use crate::error::Result;
use crate::stats::{mean, variance};

/// Standardised values are clipped to this many standard deviations.
const CLIP: f64 = 10.0;
/// The share of each tail that is pulled in before the mean and deviation are taken.
const WINSORISED: f64 = 0.002;

/// Splits, scales, medians and categories. It holds no patient rows or ids.
#[derive(Debug, Clone, PartialEq)]
pub struct Encoder {
    /// The resolved roles of the panel that it was fitted to.
    pub roles: Roles,
    pub step: Option<Step>,
    pub step_seconds: Option<f64>,
    pub splitter: Splitter,
    pub treatment_kinds: Vec<TreatmentKind>,
    pub outcome_is_binary: Vec<bool>,
    /// The covariates, the statics, then the outcomes that are inputs.
    pub columns: Vec<ColumnCode>,
}

/// How one column becomes inputs.
#[derive(Debug, Clone, PartialEq)]
pub struct ColumnCode {
    pub column: String,
    pub role: InputRole,
    pub code: Coding,
    /// Whether it had missing values in training, and so has inputs that say when it was measured.
    pub has_gaps: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Coding {
    /// Never known in training: no input.
    Absent,
    /// Always this value in training: no input.
    Constant(f64),
    Numeric(Standardisation),
    /// The commonest category comes first. It has no input, and stands in for a missing or unseen one.
    Categorical(Vec<String>),
}

#[derive(Debug, Clone, PartialEq)]
pub struct Standardisation {
    pub transform: Transform,
    /// After the transform.
    pub centre: f64,
    /// After the transform.
    pub deviation: f64,
    /// In the user's units. It stands in before the first measurement.
    pub median: f64,
    /// In the user's units: the training range and a quarter more at each end.
    pub familiar: [f64; 2],
}

impl Encoder {
    /// Splits the patients and learns from the training ones. Refuses a panel from which nothing can be learned.
    pub fn fit(panel: &Panel, settings: &SplitSettings, seed: u64) -> Result<Self> {
        panel.require_decided()?;
        if let Some(obstacle) = panel.obstacles().into_iter().next() {
            return Err(panel.error(obstacle));
        }
        let splitter = Splitter::fit(panel, settings, seed)?;
        let units = splitter.assign(&panel.units).into_iter().positions(|split| split == Split::Train).collect_vec();
        if let Some(obstacle) = lacks_variation(panel, &units, " among the training patients").into_iter().next() {
            return Err(panel.error(obstacle));
        }
        let training = units.iter().map(|&unit| panel.units.rows(unit)).collect_vec();
        let fit = |(role, variable): (InputRole, &Variable)| {
            ColumnCode::fit(variable, role, &training, panel.roles().delay(role))
        };
        Ok(Self {
            roles: panel.roles().clone(),
            step: panel.step,
            step_seconds: panel.metadata.step_seconds,
            splitter,
            treatment_kinds: vec![TreatmentKind::Binary; panel.treatments.len()],
            outcome_is_binary: panel.outcomes.iter().map(Variable::is_binary).collect(),
            columns: panel.input_columns().into_par_iter().map(fit).collect(),
        })
    }

    /// What each column of [`Encoded::inputs`](super::Encoded::inputs) is.
    pub fn inputs(&self) -> Vec<Input> {
        self.columns.iter().flat_map(ColumnCode::inputs).collect()
    }
}

impl ColumnCode {
    fn fit(variable: &Variable, role: InputRole, training: &[Range<usize>], delay: usize) -> Self {
        let mut values = Vec::with_capacity(training.iter().map(Range::len).sum());
        let all = variable.values();
        training.iter().for_each(|rows| values.extend_from_slice(&all[rows.start..rows.end - delay]));
        let rows = values.len();
        drop_missing(&mut values);
        let code = match Quantiles::of(&values) {
            None => Coding::Absent,
            Some(_) if !variable.levels.is_empty() => Coding::Categorical(seen_levels(&values, &variable.levels)),
            Some(sample) if sample.lowest == sample.highest => Coding::Constant(sample.lowest),
            Some(sample) => Coding::Numeric(Standardisation::fit(&sample)),
        };
        Self { column: variable.name.clone(), role, has_gaps: (1..rows).contains(&values.len()), code }
    }

    pub(super) fn inputs(&self) -> Vec<Input> {
        let input = |suffix: &str, kind| {
            let column = self.column.clone();
            Input { name: format!("{column}{suffix}"), column, role: self.role, kind }
        };
        let mut inputs = match &self.code {
            Coding::Absent | Coding::Constant(_) => Vec::new(),
            Coding::Numeric(_) => vec![input("", InputKind::Value)],
            Coding::Categorical(levels) => {
                levels.iter().skip(1).map(|level| input(&format!("={level}"), InputKind::Level)).collect()
            }
        };
        inputs.extend(self.has_gaps.then(|| input(" measured", InputKind::Measured)));
        inputs.extend(self.has_since().then(|| input(" since measured", InputKind::Since)));
        inputs
    }

    /// A static does not go stale.
    pub(super) fn has_since(&self) -> bool {
        self.has_gaps && self.role != InputRole::Static
    }
}

fn seen_levels(values: &[f64], levels: &[String]) -> Vec<String> {
    let mut counts = vec![0usize; levels.len()];
    values.iter().for_each(|&value| counts[value as usize] += 1);
    let mut seen = (0..levels.len()).filter(|&level| counts[level] > 0).collect_vec();
    let commonest = seen.iter().position_min_by_key(|&&level| std::cmp::Reverse(counts[level])).unwrap_or(0);
    seen[..=commonest].rotate_right(1);
    seen.into_iter().map(|level| levels[level].clone()).collect()
}

impl Standardisation {
    fn fit(sample: &Quantiles) -> Self {
        let transform = sample.transform();
        let (lowest, highest) = (transform.apply(sample.lowest), transform.apply(sample.highest));
        let (floor, ceiling) = (sample.quantile(WINSORISED), sample.quantile(1.0 - WINSORISED));
        let values = sample.sorted.iter().map(|value| transform.apply(value.clamp(floor, ceiling))).collect_vec();
        let variance = variance(&values);
        // By its own deviation, a rare flag would be far larger than every other input.
        let is_flag = sample.is_two_valued() || floor == ceiling || !variance.is_normal();
        let margin = (highest - lowest) / 4.0;
        Self {
            transform,
            centre: mean(&values),
            deviation: if is_flag { 2.0 * margin } else { variance.sqrt() }.max(f64::MIN_POSITIVE),
            median: sample.quantile(0.5),
            familiar: [lowest - margin, highest + margin].map(|edge| transform.invert(edge)),
        }
    }

    #[inline]
    pub(super) fn standardise(&self, value: f64) -> f32 {
        ((self.transform.apply(value) - self.centre) / self.deviation).clamp(-CLIP, CLIP) as f32
    }
}
