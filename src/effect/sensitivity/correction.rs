//! The leftover factor's bias in the next-step effects: its direction, bounds, and the negative-control correction.
//!
//! With S the covariance of the treatments' residuals and l their covariance with the factor, the adjusted effects are
//! b = β + c S⁻¹ l. The factor's effect c on the outcome is the one unknown, and a control, whose β is 0, gives it.

use itertools::Itertools;

use super::factor::{LeftoverFactor, SIGNIFICANT, symmetric};
use super::jackknife::{Groups, Replicates};
use super::residuals::{OutcomeResiduals, TreatmentResiduals};
use super::{Bias, Control, Correction, Factors, Interval, NextStepEffect, NextStepEffects, ShareBound};
use crate::caveat::CorrectionStatus;
use crate::effect::question::Question;
use crate::linalg::{Cholesky, dot};

/// A control's bias per unit of c must be this many standard errors from 0, or the ratio has no usable interval.
const STRONG: f64 = 4.0;
/// It must also be this share of the largest one, since any flaw in the model is multiplied by the inverse.
const LEAST_RELATIVE_BIAS: f64 = 0.2;

/// The regression of an outcome's residual on the treatments' residuals.
pub struct ResidualFit {
    covariance: Cholesky,
    /// b.
    effects: Vec<f64>,
    /// The mean of p(1 - p), which turns λ into l.
    slopes: Vec<f64>,
    /// Of what the treatments leave of the outcome's residual.
    deviation: f64,
}

/// How the factor biases the effects.
struct Biased {
    effects: Vec<f64>,
    /// S⁻¹ l.
    direction: Vec<f64>,
    /// The c at which the factor would explain all that is left of the outcome.
    most: f64,
}

impl ResidualFit {
    /// None if no group can be left out without losing every measurement.
    pub fn new(
        treatments: &TreatmentResiduals,
        outcome: &OutcomeResiduals,
        groups: &Groups,
    ) -> Option<Replicates<Self>> {
        let count = treatments.columns();
        let (crosses, slopes, totals) = (count * count, count * count + count, count * count + 2 * count);
        let sums = groups.sums(totals + 3, |row, sums| {
            let [weight, residual, response] = outcome.at(row);
            if weight == 0.0 {
                return;
            }
            let row = treatments.row(row);
            for (i, [of_treatment, slope]) in row.iter().map(|pair| pair.map(f64::from)).enumerate() {
                (0..=i).for_each(|j| sums[i * count + j] += weight * of_treatment * response * f64::from(row[j][0]));
                sums[crosses + i] += weight * of_treatment * residual;
                sums[slopes + i] += weight * response * slope;
            }
            sums[totals] += weight;
            sums[totals + 1] += weight * response;
            sums[totals + 2] += weight * residual * residual;
        });
        let fits = sums.map(|sums| {
            let [weight, response, squares] = [0, 1, 2].map(|index| sums[totals + index]);
            let mean = |start: usize, total: f64| sums[start..][..count].iter().map(|sum| sum / total).collect_vec();
            let (covariance, cross) = (Cholesky::new(&symmetric(sums, count, response)), mean(crosses, weight));
            let effects = covariance.solve(&cross);
            let deviation = (squares / weight - dot(&effects, &cross)).sqrt();
            Self { covariance, effects, slopes: mean(slopes, response), deviation }
        });
        (fits.all.deviation > 0.0 && fits.variance(&|fit| fit.deviation).is_finite()).then_some(fits)
    }

    /// The outcome's residual deviation over a treatment's, given the other treatments. None if they determine it.
    pub fn bias_unit(&self, treatment: usize) -> Option<f64> {
        (!self.covariance.is_aliased(treatment)).then(|| self.deviation * self.precision(treatment).sqrt())
    }

    fn precision(&self, treatment: usize) -> f64 {
        let unit = (0..self.effects.len()).map(|other| f64::from(other == treatment)).collect_vec();
        self.covariance.solve(&unit)[treatment]
    }

    fn biased(&self, coefficients: &[f64]) -> Biased {
        let loadings =
            coefficients.iter().zip(&self.slopes).map(|(coefficient, slope)| coefficient * slope).collect_vec();
        let direction = self.covariance.solve(&loadings);
        let unexplained = (1.0 - dot(&loadings, &direction)).max(0.01);
        Biased { effects: self.effects.clone(), direction, most: self.deviation / unexplained.sqrt() }
    }
}

impl Biased {
    /// c, by weighted least squares over (control, weight).
    fn strength(&self, controls: &[(usize, f64)]) -> f64 {
        let total = |of: &[f64]| controls.iter().map(|&(at, weight)| weight * self.direction[at] * of[at]).sum::<f64>();
        total(&self.effects) / total(&self.direction)
    }

    fn corrected(&self, treatment: usize, strength: f64) -> f64 {
        self.effects[treatment] - strength * self.direction[treatment]
    }
}

/// All that is known of one outcome's next-step effects.
pub fn next_step_effects(
    outcome: &str,
    fits: &Replicates<ResidualFit>,
    factor: &LeftoverFactor,
    question: &Question,
) -> NextStepEffects {
    let (names, request) = (&question.window.data.treatment_names, &question.controls);
    let biased =
        factor.coefficients.as_ref().map(|loadings| fits.zip(loadings).map(|(fit, loadings)| fit.biased(loadings)));
    let estimable =
        (0..names.len()).filter(|&at| factor.varies[at] && !fits.all.covariance.is_aliased(at)).collect_vec();
    let analysis = OutcomeAnalysis { fits, biased: biased.as_ref(), estimable: &estimable, names };
    let controls =
        request.negative_controls.iter().copied().filter(|control| estimable.contains(control)).collect_vec();
    let weigh = |&control: &usize| (control, fits.all.precision(control).recip());
    let calibrating = controls.iter().filter(|&&control| analysis.calibrates(control)).map(weigh).collect_vec();
    let correction = (!request.negative_controls.is_empty())
        .then(|| analysis.correction(&controls, &calibrating, factor.leftover.factors));
    let is_unbiased = correction.as_ref().is_some_and(|found| found.status == CorrectionStatus::NothingToCorrect);
    let effect = |&treatment: &usize| {
        let corrected = match &biased {
            _ if controls.contains(&treatment) => None,
            _ if is_unbiased => Some(analysis.adjusted(treatment)),
            Some(biased) if !calibrating.is_empty() => {
                Some(biased.interval(&|fit| fit.corrected(treatment, fit.strength(&calibrating))))
            }
            _ => None,
        };
        NextStepEffect { corrected, ..analysis.bounded(treatment, &request.shares) }
    };
    let effects = estimable.iter().map(effect).collect();
    NextStepEffects { outcome: outcome.into(), as_if_nobody_left: false, effects, correction }
}

struct OutcomeAnalysis<'a> {
    fits: &'a Replicates<ResidualFit>,
    biased: Option<&'a Replicates<Biased>>,
    /// The treatments that vary given the history and each other.
    estimable: &'a [usize],
    names: &'a [String],
}

impl OutcomeAnalysis<'_> {
    fn adjusted(&self, treatment: usize) -> Interval {
        self.fits.interval(&|fit| fit.effects[treatment])
    }

    fn bounded(&self, treatment: usize, shares: &[f64]) -> NextStepEffect {
        let mut effect = NextStepEffect {
            treatment: self.names[treatment].clone(),
            adjusted: self.adjusted(treatment),
            bias_if_factor_raises_outcome: None,
            tipping_share: None,
            bounds: vec![],
            corrected: None,
        };
        let Some(biased) = self.biased else { return effect };
        let direction = biased.interval(&|fit| fit.direction[treatment]);
        let bias = if direction.estimate > 0.0 { Bias::Upward } else { Bias::Downward };
        effect.bias_if_factor_raises_outcome = (direction.lower * direction.upper > 0.0).then_some(bias);
        let tipping_share = (effect.adjusted.estimate / (biased.all.most * direction.estimate)).powi(2);
        effect.tipping_share = (tipping_share <= 1.0).then_some(tipping_share);
        let bound = |&share: &f64| {
            let end = |sign: f64| biased.interval(&|fit| fit.corrected(treatment, sign * share.sqrt() * fit.most));
            let [one, other] = [-1.0, 1.0].map(end);
            let (low, high) = (one.estimate.min(other.estimate), one.estimate.max(other.estimate));
            ShareBound { share, low, high, lower: one.lower.min(other.lower), upper: one.upper.max(other.upper) }
        };
        NextStepEffect { bounds: shares.iter().map(bound).collect(), ..effect }
    }

    fn calibrates(&self, control: usize) -> bool {
        let Some(biased) = self.biased else { return false };
        let size = |treatment: usize| biased.all.direction[treatment].abs() / self.fits.all.precision(treatment).sqrt();
        let largest = self.estimable.iter().map(|&treatment| size(treatment)).fold(0.0, f64::max);
        biased.interval(&|fit| fit.direction[control]).distance() >= STRONG
            && size(control) >= LEAST_RELATIVE_BIAS * largest
    }

    /// `calibrating` are those of the `controls` that calibrate it, with their weights.
    fn correction(&self, controls: &[usize], calibrating: &[(usize, f64)], finding: Factors) -> Correction {
        let describe = |&control: &usize| Control {
            treatment: self.names[control].clone(),
            uncorrected: self.adjusted(control),
            p_value: self.fits.p_value(self.adjusted(control)),
            calibrates: self.calibrates(control),
        };
        let bias_p_value = self.fits.joint_p_value(controls.iter().map(|&control| self.adjusted(control)));
        let mut correction = Correction {
            status: match finding {
                Factors::NoDependence if bias_p_value < SIGNIFICANT => CorrectionStatus::UnexplainedBias,
                Factors::NoDependence => CorrectionStatus::NothingToCorrect,
                Factors::TooFewTreatments => CorrectionStatus::TooFewTreatments,
                Factors::Several => CorrectionStatus::SeveralFactors,
                Factors::One | Factors::OneUntested if calibrating.is_empty() => CorrectionStatus::WeakControl,
                Factors::One | Factors::OneUntested => CorrectionStatus::Corrected,
            },
            controls: controls.iter().map(describe).collect(),
            agreement_p_value: None,
            share: None,
            factor_raises_outcome: None,
        };
        let Some(biased) = self.biased.filter(|_| !calibrating.is_empty()) else { return correction };
        let strength = biased.interval(&|fit| fit.strength(calibrating) / fit.most);
        correction.share = Some(strength.estimate.powi(2));
        correction.factor_raises_outcome = (strength.lower * strength.upper > 0.0).then_some(strength.estimate > 0.0);
        if controls.len() > 1 {
            let left = |&control: &usize| biased.interval(&|fit| fit.corrected(control, fit.strength(calibrating)));
            // A lone calibrating control is corrected to 0 exactly, and tests nothing.
            let tested = controls.iter().filter(|&&control| calibrating.len() > 1 || control != calibrating[0].0);
            correction.agreement_p_value = Some(self.fits.joint_p_value(tested.map(left)));
        }
        if correction.status == CorrectionStatus::Corrected {
            if correction.agreement_p_value.is_some_and(|p_value| p_value < SIGNIFICANT) {
                correction.status = CorrectionStatus::ControlsDisagree;
            } else if strength.lower > 1.0 || strength.upper < -1.0 {
                correction.status = CorrectionStatus::ControlHasEffect;
            }
        }
        correction
    }
}
