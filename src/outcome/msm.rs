//! The marginal structural model: per target and step, a weighted regression on the origin's history and the plan.

use itertools::Itertools;
use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::frame::Frame;
use super::queries::Queries;
use super::settings::MsmSettings;
use crate::decisions::{Adjustment, StabilisedWeights};
use crate::error::Result;
use crate::history::{Features, History, Reader};
use crate::linalg::Matrix;
use crate::panel::{Cohort, InputKind, InputRole};
use crate::stats::{Family, Glm, Z_95, design, put, softplus};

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

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Regressions {
    interactions: bool,
    by_step: Vec<Glm>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Msm {
    /// The inputs that effects may vary with, and their training means.
    modifiers: Vec<(usize, f32)>,
    by_target: Vec<Regressions>,
}

/// The terms of one regression: the planned treatments, the history, the outcome's own past, and interactions.
#[derive(Clone, Copy)]
struct MsmTerms<'a> {
    frame: &'a Frame<'a>,
    history: History<'a>,
    features: &'a Features,
    modifiers: &'a [(usize, f32)],
    target: usize,
    ahead: usize,
}

impl MsmTerms<'_> {
    fn treatments(&self) -> usize {
        self.frame.data.treatments.columns()
    }

    fn width(&self) -> usize {
        let interacting = self.treatments() * (1 + usize::from(self.ahead > 0));
        self.treatments() * (self.ahead + 1) + self.features.len() + 4 + interacting * self.modifiers.len()
    }

    fn fill(&self, reader: &mut Reader, origin: usize, planned: &[f32], out: &mut [f64]) {
        let mut rest = reader.write_wide(origin, put(out, planned.iter().copied()));
        // The baseline's own terms, so that the regression can revise it: as a fixed offset it would bias the effects.
        let (past, anchor) = (self.frame.past(origin, self.target), self.frame.anchor(origin, self.ahead, self.target));
        let unit = anchor.map_or(1.0, |anchor| anchor.unit);
        let own = if past.is_known() { [1.0, past.last / unit, past.mean / unit, 1.0 / unit] } else { [0.0; 4] };
        rest = put(rest, own.into_iter());
        let (earlier, last) = planned.split_at(self.ahead * self.treatments());
        for &(input, mean) in self.modifiers {
            let modifier = self.frame.data.inputs[(origin, input)] - mean;
            rest = put(rest, last.iter().map(|given| given * modifier));
            if self.ahead > 0 {
                let count = |treatment| earlier.iter().skip(treatment).step_by(self.treatments()).sum::<f32>();
                rest = put(rest, (0..self.treatments()).map(|treatment| count(treatment) * modifier));
            }
        }
    }

    fn examples(&self, units: &[u32], weights: &StabilisedWeights) -> WeightedSample {
        let mut examples = WeightedSample::default();
        for origin in self.frame.data.rows_of(units) {
            let value = self.frame.observed(origin, self.ahead, self.target);
            if !value.is_nan() {
                let anchor = self.frame.anchor(origin, self.ahead, self.target);
                examples.origins.push(origin);
                examples.y.push(anchor.map_or(value, |anchor| (value - anchor.level) / anchor.unit));
                examples.weights.push(weights.values[(origin, self.frame.weight_column(self.target))].into());
            }
        }
        examples
    }

    fn design<'a>(&'a self, examples: &'a WeightedSample) -> impl crate::stats::Design + 'a {
        let mut reader = self.history.reader(self.features);
        design(examples.origins.len(), self.width(), move |at, out| {
            let (origin, treatments) = (examples.origins[at], self.treatments());
            self.fill(
                &mut reader,
                origin,
                &self.frame.data.treatments.values()[origin * treatments..][..(self.ahead + 1) * treatments],
                out,
            );
        })
    }

    fn fit(&self, examples: &WeightedSample, ridge: f64) -> Result<Glm> {
        let continuous = self.frame.targets.list[self.target].baseline().is_some();
        let (family, ridge) = if continuous { (Family::Linear, 0.0) } else { (Family::Logistic, ridge) };
        Glm::fit(family, &self.design(examples), &examples.y, Some(&examples.weights), ridge)
    }

    fn loss(&self, glm: &Glm, examples: &WeightedSample) -> f64 {
        let one = |linear: f64, y: f64| {
            if glm.family == Family::Linear { (linear - y).powi(2) } else { softplus(linear) - y * linear }
        };
        let linear = glm.linear_all(&self.design(examples));
        itertools::izip!(linear, &examples.y, &examples.weights)
            .map(|(linear, &y, weight)| weight * one(linear, y))
            .sum()
    }

    fn coefficients(&self, glm: &Glm, examples: &WeightedSample, adjustment: Adjustment) -> Vec<Coefficient> {
        let (data, target) = (self.frame.data, &self.frame.targets.list[self.target]);
        let patients: Vec<u32> = examples
            .origins
            .iter()
            .map(|&origin| data.units.patient[self.frame.data.unit_of[origin] as usize])
            .collect();
        let covariance =
            glm.clustered_covariance(&self.design(examples), &examples.y, Some(&examples.weights), &patients);
        let scale = match target.baseline().map(|baseline| baseline.offset) {
            Some(None) => CoefficientScale::Units,
            Some(Some(_)) => CoefficientScale::Relative,
            None => CoefficientScale::LogOdds,
        };
        let terms = 0..self.treatments() * (self.ahead + 1);
        // A step that the others determine has no variance, and the others have taken over its effect.
        let is_separable = |term: usize| {
            let same_treatment = terms.clone().skip(term % self.treatments()).step_by(self.treatments());
            same_treatment
                .map(|term| covariance[(term + 1, term + 1)])
                .all(|variance| variance > 0.0 && variance.is_finite())
        };
        let coefficient = |term: usize| {
            let (estimate, margin) = (glm.slopes[term], Z_95 * covariance[(term + 1, term + 1)].sqrt());
            (is_separable(term) && self.has_enough_patients(term, examples, &patients)).then(|| Coefficient {
                outcome: target.name.clone(),
                adjustment,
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
    fn has_enough_patients(&self, term: usize, examples: &WeightedSample, patients: &[u32]) -> bool {
        let binary = self.frame.targets.list[self.target].baseline().is_none();
        let has_enough = |(given, answer): (f32, f64)| {
            let in_cell = |&at: &usize| {
                let planned = self.frame.data.treatments.values()[examples.origins[at] * self.treatments() + term];
                planned == given && (!binary || examples.y[at] == answer)
            };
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
fn modifiers(cohort: &Cohort) -> Vec<(usize, f32)> {
    let inputs = &cohort.data.input_info;
    let mut chosen: Vec<usize> =
        (0..inputs.len()).filter(|&input| matches!(inputs[input].kind, InputKind::Value | InputKind::Level)).collect();
    chosen.sort_by_key(|&input| {
        [InputRole::Outcome, InputRole::Static, InputRole::Covariate]
            .iter()
            .position(|&role| role == inputs[input].role)
    });
    let mean = |input| {
        cohort.training_rows().map(|row| f64::from(cohort.data.inputs[(row, input)])).sum::<f64>()
            / cohort.workload().rows as f64
    };
    chosen.into_iter().take(MOST_MODIFIERS).map(|input| (input, mean(input) as f32)).collect()
}

impl Msm {
    pub fn fit(
        cohort: &Cohort,
        frame: &Frame,
        history: History,
        features: &Features,
        weights: &[StabilisedWeights],
        settings: &MsmSettings,
        adjustment: Adjustment,
    ) -> Result<(Self, Vec<Coefficient>)> {
        let modifiers = modifiers(cohort);
        let fit_target = |target: usize| {
            let formula = |interactions, ahead| MsmTerms {
                frame,
                history,
                features,
                modifiers: if interactions { &modifiers } else { &[] },
                target,
                ahead,
            };
            let validation_loss = |interactions| {
                let formula = formula(interactions, 0);
                let glm = formula.fit(&formula.examples(&cohort.training, &weights[0]), settings.ridge)?;
                Ok(formula.loss(&glm, &formula.examples(&cohort.validation, &weights[0])))
            };
            let favoured =
                || -> Result<bool> { Ok(validation_loss(true)? < (1.0 - LEAST_GAIN) * validation_loss(false)?) };
            let interactions = settings.interactions.map_or_else(favoured, Ok)?;
            let (mut by_step, mut coefficients) = (Vec::new(), Vec::new());
            for (ahead, weights) in weights.iter().enumerate() {
                let formula = formula(interactions, ahead);
                let examples = formula.examples(&cohort.training, weights);
                let glm = formula.fit(&examples, settings.ridge)?;
                coefficients.extend(formula.coefficients(&glm, &examples, adjustment));
                by_step.push(glm);
                cohort.progress.step(1)?;
            }
            Ok((Regressions { interactions, by_step }, coefficients))
        };
        let fits: Vec<_> = (0..frame.targets.count()).into_par_iter().map(fit_target).collect::<Result<_>>()?;
        let (by_target, coefficients): (_, Vec<_>) = fits.into_iter().unzip();
        Ok((Self { modifiers, by_target }, coefficients.concat()))
    }

    /// A line per planned step: each target's standardised value or logit, then as many zeros for its log spread.
    pub fn answer(&self, frame: &Frame, history: History, features: &Features, queries: &Queries) -> Matrix {
        let width = 2 * self.by_target.len();
        let mut answer = Matrix::filled(queries.line_count(), width, 0.0);
        queries.shards(frame, answer.values_mut(), width).into_par_iter().for_each(|(shard, out)| {
            let (mut row, mut lines, mut reader) = (Vec::new(), out.chunks_exact_mut(width), history.reader(features));
            for query in shard {
                let (origin, first) = (queries.origin(query), queries.lines(query).start);
                for (ahead, line) in (0..queries.lines(query).len()).zip(&mut lines) {
                    for (target, regressions) in self.by_target.iter().enumerate() {
                        let modifiers = if regressions.interactions { &self.modifiers[..] } else { &[] };
                        let formula = MsmTerms { frame, history, features, modifiers, target, ahead };
                        row.resize(formula.width(), 0.0);
                        formula.fill(&mut reader, origin, queries.planned(first..first + ahead + 1), &mut row);
                        let spread = frame.anchor(origin, ahead, target).map_or(1.0, |anchor| anchor.spread);
                        line[target] = (regressions.by_step[ahead].linear(&row) / spread) as f32;
                    }
                }
            }
        });
        answer
    }
}
