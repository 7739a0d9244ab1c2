//! Every estimator's results for one population.

use itertools::Itertools;
use rayon::prelude::*;

use super::contrasts::{Quantity, estimates};
use super::followers::Weighting;
use super::interval::sampling_error;
use super::population::{PopulationFit, Weighted};
use super::results::{EffectEstimator, Estimate, Findings, Measure, NaturalCourse, Truncated, Withheld};
use super::support::{objection, support};

const TRUNCATION_LEVELS: [f64; 4] = [1.0, 0.999, 0.99, 0.95];
/// The standard errors by which the modelled natural course may miss the data.
const NATURAL_TOLERANCE: f64 = 3.0;
/// A miss of this many standard deviations does not count, however large the cohort.
const TRIFLE: f64 = 0.02;

fn quantities<'a>(fit: &PopulationFit<'a>) -> Vec<Quantity<'a>> {
    let targets = fit.nuisance.outcomes.targets.iter();
    targets.flat_map(|target| target.estimand.steps.iter().map(move |&step| Quantity { target, step })).collect()
}

/// Estimates that are not primary.
fn beside(weighted: &Weighted, estimators: &[EffectEstimator], quantities: &[Quantity]) -> Vec<Estimate> {
    let of_quantity = |(&estimator, &quantity): (&EffectEstimator, &Quantity)| {
        let means = (0..weighted.fit.arms.len())
            .map(|arm| weighted.mean(estimator, arm, quantity.target, quantity.step))
            .collect_vec();
        estimates(weighted.fit, estimator, quantity, &means, &vec![false; means.len()])
    };
    estimators.iter().cartesian_product(quantities).collect_vec().into_par_iter().flat_map_iter(of_quantity).collect()
}

/// The adjusted estimators, under an adjustment that is not the primary one.
pub fn secondary_estimates(weighted: &Weighted) -> Vec<Estimate> {
    let estimators = [EffectEstimator::Weighted, EffectEstimator::GComputation, EffectEstimator::Tmle];
    beside(weighted, &estimators, &quantities(weighted.fit))
}

/// The crude estimates.
pub fn crude_estimates(fit: &PopulationFit) -> Vec<Estimate> {
    beside(&fit.weighted(Weighting::Equal), &[EffectEstimator::Crude], &quantities(fit))
}

/// The adjusted estimators under the primary adjustment, and the support.
pub fn findings(weighted: &Weighted) -> Findings {
    let (fit, arms, quantities) = (weighted.fit, 0..weighted.fit.arms.len(), quantities(weighted.fit));
    let judge = |&quantity: &Quantity| {
        let Quantity { target, step } = quantity;
        let means = arms.clone().map(|arm| weighted.mean(EffectEstimator::Tmle, arm, target, step)).collect_vec();
        let withhold = |arm: usize| {
            let (objection, plan) =
                (objection(weighted, arm, quantity, means[arm].as_ref())?, fit.arms[arm].plan.name.clone());
            Some(Withheld { outcome: target.estimand.outcome.clone(), plan, step, objection, reason: String::new() })
        };
        let withheld = arms.clone().map(withhold).collect_vec();
        let supported = withheld.iter().map(Option::is_none).collect_vec();
        (estimates(fit, EffectEstimator::Tmle, quantity, &means, &supported), withheld)
    };
    let (primary, withheld): (Vec<_>, Vec<_>) = quantities.par_iter().map(judge).unzip();
    let others = beside(weighted, &[EffectEstimator::Weighted, EffectEstimator::GComputation], &quantities);
    Findings {
        origins: fit.origins.len(),
        patients: fit.patients.iter().dedup().count(),
        estimates: [primary.concat(), others].concat(),
        support: arms.into_par_iter().flat_map_iter(|arm| support(weighted, arm)).collect(),
        withheld: withheld.into_iter().flatten().flatten().collect(),
    }
}

/// Each outcome's differences at its last step, with the weights capped at each level.
pub fn truncation(fit: &PopulationFit) -> Vec<Truncated> {
    let mut quantities = quantities(fit);
    quantities.retain(|quantity| quantity.target.estimand.steps.last() == Some(&quantity.step));
    let measure = if fit.arms.len() == 1 { Measure::Mean } else { Measure::Difference };
    let estimators = [EffectEstimator::Weighted, EffectEstimator::Tmle];
    let at_level = |level| {
        let mut estimates = beside(&fit.weighted(Weighting::Inverse(Some(level))), &estimators, &quantities);
        estimates.retain(|estimate| estimate.measure == measure);
        estimates.into_iter().map(move |estimate| Truncated { level, estimate })
    };
    TRUNCATION_LEVELS.into_iter().flat_map(at_level).collect()
}

/// For a population whose only arm is the natural course.
pub fn natural_course(fit: &PopulationFit) -> Vec<NaturalCourse> {
    let [equal, inverse] = [Weighting::Equal, Weighting::Inverse(None)].map(|weighting| fit.weighted(weighting));
    let tolerance = NATURAL_TOLERANCE.max(TRIFLE * (fit.origins.len() as f64).sqrt());
    let compare = |Quantity { target, step }| {
        let observed = equal.mean(EffectEstimator::Crude, 0, target, step)?.value;
        let modelled = inverse.mean(EffectEstimator::GComputation, 0, target, step)?.value;
        let weighted = inverse.mean(EffectEstimator::Weighted, 0, target, step)?;
        let (error, _) = sampling_error(&fit.patients, |origin| weighted.influence[origin]);
        let agrees = error == 0.0 || (modelled - weighted.value).abs() <= tolerance * error;
        let outcome = target.estimand.outcome.clone();
        Some(NaturalCourse { outcome, step, observed, weighted: weighted.value, modelled, agrees })
    };
    quantities(fit).into_par_iter().filter_map(compare).collect()
}
