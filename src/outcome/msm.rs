//! The marginal structural model: per target and step, a weighted regression on the origin's history and the plan.

use itertools::Itertools;
use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::frame::Frame;
use super::queries::Queries;
use super::settings::MsmSettings;
use crate::decisions::{Adjustment, StabilisedWeights, regression_features};
use crate::error::Result;
use crate::history::{Features, History, Lag, Source};
use crate::linalg::Matrix;
use crate::panel::{Cohort, InputKind, InputRole};
use crate::stats::{Design, Family, Glm, Z_95, design, put};

/// The most inputs that the effects may vary with.
const MOST_MODIFIERS: usize = 8;
/// Interactions must cut the validation loss by this share.
const LEAST_GAIN: f64 = 0.005;
/// A coefficient is reported only if this many patients stand on each side of it.
const LEAST_PATIENTS: usize = 5;

/// What one planned treatment adds to a forecast of the MSM, for a patient of average inputs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Coefficient {
    /// The outcome or event.
    pub outcome: String,
    /// `observed` or `substitute`.
    pub adjustment: Adjustment,
    /// The step of the outcome, from 1.
    pub step: usize,
    /// The treatment.
    pub treatment: String,
    /// The step at which it is given, from 1.
    pub treatment_step: usize,
    /// What the estimate is measured in.
    pub scale: CoefficientScale,
    /// The coefficient.
    pub estimate: f64,
    /// The lower end of its 95% confidence interval, clustered by patient.
    pub lower: f64,
    /// The upper end.
    pub upper: f64,
}

/// What a coefficient is measured in.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum CoefficientScale {
    /// The outcome's own units.
    Units,
    /// A share of the outcome's last value, plus a small offset.
    Relative,
    /// Log-odds; for an event, those of having it in that step.
    LogOdds,
}

/// An input that effects may vary with.
#[derive(Debug, Clone, Copy)]
pub struct Modifier {
    pub input: usize,
    /// Among the training rows.
    pub mean: f32,
}

/// Those of one target.
#[derive(Debug, Clone)]
pub struct MsmRegressions {
    pub interactions: bool,
    pub by_step: Vec<Glm>,
}

#[derive(Debug, Clone)]
pub struct Msm {
    pub features: Features,
    pub modifiers: Vec<Modifier>,
    pub by_target: Vec<MsmRegressions>,
}

/// The terms of one regression: the planned treatments, the features, the baseline's terms, and interactions.
#[derive(Clone, Copy)]
struct MsmTerms<'a> {
    msm: &'a Msm,
    frame: &'a Frame<'a>,
    history: History<'a>,
    interactions: bool,
    target: usize,
    ahead: usize,
}

impl MsmTerms<'_> {
    fn treatments(&self) -> usize {
        self.frame.data.treatments.columns()
    }

    fn width(&self) -> usize {
        self.msm.width(self.treatments(), self.interactions, self.ahead)
    }

    /// Writes the terms that follow the features.
    fn fill_last(&self, origin: usize, planned: &[f32], out: &mut [f64]) {
        // The baseline's own terms, so that the regression can revise it: as a fixed offset it would bias the effects.
        let past = self.frame.past(origin, self.target);
        let unit = self.frame.baseline(origin, self.ahead, self.target).map_or(1.0, |baseline| baseline.unit);
        let baseline = if past.is_known() { [1.0, past.last / unit, past.mean / unit, 1.0 / unit] } else { [0.0; 4] };
        let mut rest = put(out, baseline.into_iter());
        let (earlier, last) = planned.split_at(self.ahead * self.treatments());
        for &Modifier { input, mean } in self.msm.modifiers.iter().filter(|_| self.interactions) {
            let modifier = self.frame.data.inputs[(origin, input)] - mean;
            rest = put(rest, last.iter().map(|given| given * modifier));
            if self.ahead > 0 {
                let count = |treatment| earlier.iter().skip(treatment).step_by(self.treatments()).sum::<f32>();
                rest = put(rest, (0..self.treatments()).map(|treatment| count(treatment) * modifier));
            }
        }
    }

    fn sample(&self, units: &[u32], weights: &StabilisedWeights) -> WeightedSample {
        let mut sample = WeightedSample::default();
        for origin in self.frame.data.rows_of(units) {
            let value = self.frame.observed(origin, self.ahead, self.target);
            if !value.is_nan() {
                let baseline = self.frame.baseline(origin, self.ahead, self.target);
                sample.origins.push(origin);
                sample.y.push(baseline.map_or(value, |baseline| (value - baseline.level) / baseline.unit));
                sample.weights.push(weights.values[(origin, self.frame.weight_column(self.target))].into());
            }
        }
        sample
    }

    /// The treatments that were given from an origin to this step.
    fn given(&self, origin: usize) -> &[f32] {
        &self.frame.data.treatments.values()[origin * self.treatments()..][..(self.ahead + 1) * self.treatments()]
    }

    fn design<'a>(&'a self, sample: &'a WeightedSample) -> impl Design + 'a {
        let mut reader = self.history.reader(&self.msm.features);
        design(sample.origins.len(), self.width(), move |at, out| {
            let (origin, given) = (sample.origins[at], self.given(sample.origins[at]));
            self.fill_last(origin, given, reader.write_wide(origin, put(out, given.iter().copied())));
        })
    }

    fn fit(&self, sample: &WeightedSample, ridge: f64) -> Result<Glm> {
        self.frame.progress.check()?;
        let family = self.frame.targets.list[self.target].family();
        let ridge = if family == Family::Linear { 0.0 } else { ridge };
        Glm::fit(family, &self.design(sample), &sample.y, Some(&sample.weights), ridge)
    }

    fn loss(&self, glm: &Glm, sample: &WeightedSample) -> f64 {
        let rows = itertools::izip!(glm.linear_all(&self.design(sample)), &sample.y, &sample.weights);
        rows.map(|(linear, &y, weight)| weight * glm.family.loss(linear, y)).sum()
    }

    fn coefficients(&self, glm: &Glm, sample: &WeightedSample) -> Vec<Coefficient> {
        let (data, target) = (self.frame.data, &self.frame.targets.list[self.target]);
        let patients = sample.origins.iter().map(|&origin| self.frame.patient(origin)).collect_vec();
        let covariance = glm.clustered_covariance(&self.design(sample), &sample.y, Some(&sample.weights), &patients);
        let scale = match target.baseline.as_ref().map(|baseline| baseline.offset) {
            Some(None) => CoefficientScale::Units,
            Some(Some(_)) => CoefficientScale::Relative,
            None => CoefficientScale::LogOdds,
        };
        let is_adjusted = self.msm.features.of_source(Source::Substitute).next().is_some();
        let terms = 0..self.treatments() * (self.ahead + 1);
        let variance = |term: usize| covariance[(term + 1, term + 1)];
        // A step that the others determine has no variance, and the others have taken over its effect.
        let is_separable = |term: usize| {
            let same_treatment = terms.clone().skip(term % self.treatments()).step_by(self.treatments());
            same_treatment.map(variance).all(|variance| variance > 0.0 && variance.is_finite())
        };
        let coefficient = |term: usize| {
            let (estimate, margin) = (glm.slopes[term], Z_95 * variance(term).sqrt());
            (is_separable(term) && self.has_enough_patients(term, sample, &patients)).then(|| Coefficient {
                outcome: target.name.clone(),
                adjustment: if is_adjusted { Adjustment::Substitute } else { Adjustment::Observed },
                step: self.ahead + 1,
                treatment: data.treatment_names[term % self.treatments()].clone(),
                treatment_step: term / self.treatments() + 1,
                scale,
                estimate,
                lower: estimate - margin,
                upper: estimate + margin,
            })
        };
        terms.clone().filter_map(coefficient).collect()
    }

    /// Whether each arm of a planned treatment has enough patients, with each answer if the target is 0 or 1. With
    /// fewer, the sandwich collapses and the interval is far too narrow.
    fn has_enough_patients(&self, term: usize, sample: &WeightedSample, patients: &[u32]) -> bool {
        let binary = self.frame.targets.list[self.target].baseline.is_none();
        let has_enough = |(given, answer): (f32, f64)| {
            let in_cell =
                |&at: &usize| self.given(sample.origins[at])[term] == given && (!binary || sample.y[at] == answer);
            (0..patients.len()).filter(in_cell).map(|at| patients[at]).unique().nth(LEAST_PATIENTS - 1).is_some()
        };
        [(0.0, 0.0), (0.0, 1.0), (1.0, 0.0), (1.0, 1.0)].into_iter().all(has_enough)
    }
}

#[derive(Default)]
struct WeightedSample {
    origins: Vec<usize>,
    y: Vec<f64>,
    weights: Vec<f64>,
}

/// Outcomes and statics come first, since they most often change an effect.
fn modifiers(cohort: &Cohort) -> Vec<Modifier> {
    let inputs = &cohort.data.input_info;
    let mut chosen: Vec<usize> =
        (0..inputs.len()).filter(|&input| matches!(inputs[input].kind, InputKind::Value | InputKind::Level)).collect();
    let order = [InputRole::Outcome, InputRole::Static, InputRole::Covariate];
    chosen.sort_by_key(|&input| order.iter().position(|&role| role == inputs[input].role));
    let modifier = |input| Modifier { input, mean: cohort.mean(|row| cohort.data.inputs[(row, input)].into()) as f32 };
    chosen.into_iter().take(MOST_MODIFIERS).map(modifier).collect()
}

impl Msm {
    /// `weights` are by step.
    pub fn fit(
        cohort: &Cohort,
        frame: &Frame,
        history: History,
        lags: &[Lag],
        weights: &[StabilisedWeights],
        settings: &MsmSettings,
    ) -> Result<(Self, Vec<Coefficient>)> {
        let msm =
            Self { features: regression_features(history, lags), modifiers: modifiers(cohort), by_target: vec![] };
        let fit_target = |target: usize| {
            let terms = |interactions, ahead| MsmTerms { msm: &msm, frame, history, interactions, target, ahead };
            let validation_loss = |terms: MsmTerms| {
                let glm = terms.fit(&terms.sample(&cohort.training, &weights[0]), settings.ridge)?;
                Result::Ok(terms.loss(&glm, &terms.sample(&cohort.validation, &weights[0])))
            };
            let interactions = match settings.interactions {
                Some(given) => given,
                None => validation_loss(terms(true, 0))? < (1.0 - LEAST_GAIN) * validation_loss(terms(false, 0))?,
            };
            let (mut by_step, mut coefficients) = (Vec::new(), Vec::new());
            for (ahead, weights) in weights.iter().enumerate() {
                let terms = terms(interactions, ahead);
                let sample = terms.sample(&cohort.training, weights);
                by_step.push(terms.fit(&sample, settings.ridge)?);
                cohort.progress.step(1)?;
                coefficients.extend(terms.coefficients(&by_step[ahead], &sample));
            }
            Ok((MsmRegressions { interactions, by_step }, coefficients))
        };
        let (by_target, coefficients): (_, Vec<_>) =
            (0..frame.targets.count()).into_par_iter().map(fit_target).collect::<Result<_>>()?;
        Ok((Self { by_target, ..msm }, coefficients.concat()))
    }

    /// The number of terms in a regression.
    pub fn width(&self, treatments: usize, interactions: bool, ahead: usize) -> usize {
        let interacting = if interactions { self.modifiers.len() * treatments * (1 + ahead.min(1)) } else { 0 };
        treatments * (ahead + 1) + self.features.len() + 4 + interacting
    }

    /// A line per planned step: each target's standardised value or logit, then as many zeros for its log spread.
    pub(super) fn outputs(&self, frame: &Frame, history: History, queries: &Queries) -> Result<Matrix<f64>> {
        let widest = self.width(frame.data.treatments.columns(), true, frame.targets.horizon - 1);
        queries.by_line(frame, |(): &mut (), shard| {
            let (mut row, mut features) = (vec![0.0; widest], vec![0.0; self.features.len()]);
            let mut reader = history.reader(&self.features);
            for query in shard.sequences.clone() {
                let (origin, lines) = (queries.origin(query), queries.lines(query));
                reader.write_wide(origin, &mut features);
                for (ahead, line) in lines.clone().enumerate() {
                    let planned = queries.planned(lines.start..line + 1);
                    put(put(&mut row, planned.iter().copied()), features.iter().copied());
                    for (target, &MsmRegressions { interactions, ref by_step }) in self.by_target.iter().enumerate() {
                        let terms = MsmTerms { msm: self, frame, history, interactions, target, ahead };
                        terms.fill_last(origin, planned, &mut row[planned.len() + features.len()..]);
                        let spread = frame.baseline(origin, ahead, target).map_or(1.0, |baseline| baseline.spread);
                        // In single precision, as the networks' outputs are.
                        shard.row(line)[target] =
                            f64::from((by_step[ahead].linear(&row[..terms.width()]) / spread) as f32);
                    }
                }
            }
        })
    }
}
