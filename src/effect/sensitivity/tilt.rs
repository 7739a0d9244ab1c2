//! Bounds on a plan's mean when each step's odds of following it may be off by a factor Γ (Tan 2006).
//!
//! A follower's true weight is then their estimated one times Λ, which lies between the products over steps of
//! p + (1 - p) / Γ and p + (1 - p) Γ. True weights still balance what is known at the origin, so the mean moves by
//! E[w (Λ - 1) (Y - q)] for any q known there. The best q gives the sharp bound for one step (Dorn and Guo 2023); over
//! several steps the bound holds but is wider than it need be.

use std::collections::HashMap;

use itertools::Itertools;
use rayon::prelude::*;

use crate::effect::estimate::{EffectEstimator, Seen, Weighted};
use crate::effect::question::Target;
use crate::linalg::Matrix;

/// Keeps long products finite. The bounds have long since reached the outcome's range by then.
const MOST_TILT: f32 = 1e12;

/// For each Γ, how far a mean can fall and rise, in the outcome's units.
pub type Shifts = Vec<[f64; 2]>;

struct Tilted<'a> {
    weight: f64,
    value: f64,
    /// What was expected at the origin.
    expected: f64,
    /// For each Γ, the least and the greatest Λ.
    tilts: &'a [[f32; 2]],
}

/// The worst shifts of a plan's means, by target and step.
pub fn shifts_by_quantity(weighted: &Weighted, plan: usize, gammas: &[f64]) -> HashMap<(usize, usize), Shifts> {
    let (fitted, outcomes) = (weighted.fit, weighted.fit.nuisance.outcomes);
    let mut tilts = Matrix::filled(fitted.origins.len(), gammas.len(), [1.0_f32; 2]);
    let mut shifts_by_quantity = HashMap::new();
    for (at_risk, step) in fitted.at_risk[plan].iter().zip(1..) {
        for (&origin, &chance) in at_risk.origins.iter().zip(&at_risk.chances) {
            for ([least, most], &gamma) in tilts.row_mut(origin as usize).iter_mut().zip(gammas) {
                *least *= chance + (1.0 - chance) / gamma as f32;
                *most = (*most * (chance + (1.0 - chance) * gamma as f32)).min(MOST_TILT);
            }
        }
        let of_target = |(index, target): (usize, &Target)| {
            let column = target.estimand.steps.binary_search(&step).ok()?;
            let mean = weighted.mean(EffectEstimator::Tmle, plan, target, step)?;
            let regressions = &fitted.regressions[plan];
            let present = target.per.and_then(|per| {
                let column = outcomes.trajectories[per].steps.binary_search(&step).ok()?;
                Some((&regressions[per].values, column))
            });
            let follower = |(origin, &Seen { weight, value }): (usize, &Seen)| {
                let present = present.map_or(1.0, |(values, column)| values[(origin, column)].max(0.05));
                let in_units = |value: f32| target.centre + target.scale * f64::from(value);
                let expected = in_units(regressions[target.trajectory].values[(origin, column)] / present);
                Tilted { weight: weight.into(), value: in_units(value), expected, tilts: tilts.row(origin) }
            };
            let followers =
                mean.seen.iter().enumerate().filter(|(_, seen)| seen.weight > 0.0).map(follower).collect_vec();
            Some(((index, step), shifts(&followers, mean.value)?))
        };
        shifts_by_quantity.extend(outcomes.targets.par_iter().enumerate().filter_map(of_target).collect::<Vec<_>>());
    }
    shifts_by_quantity
}

/// None without followers.
fn shifts(followers: &[Tilted], mean: f64) -> Option<Shifts> {
    let (least, most) = followers.iter().map(|follower| follower.value).minmax().into_option()?;
    let mut shifts = vec![[(mean - least).max(0.0), (most - mean).max(0.0)]; followers[0].tilts.len()];
    let total: f64 = followers.iter().map(|follower| follower.weight).sum();
    // The quantile of a skewed or binary outcome can be nearer to a constant than to its mean plus a constant.
    for anchor in [1.0, 0.0] {
        let residuals = followers.iter().map(|follower| (follower.value - anchor * follower.expected, follower));
        let residuals = residuals.sorted_unstable_by(|a, b| a.0.total_cmp(&b.0)).collect_vec();
        for (gamma, [fall, rise]) in shifts.iter_mut().enumerate() {
            let room = |&(residual, follower): &(f64, &Tilted)| {
                let [least, most] = follower.tilts[gamma].map(f64::from);
                (residual, follower.weight * (1.0 - least).max(0.0), follower.weight * (most - 1.0).max(0.0))
            };
            let rooms = residuals.iter().map(room).collect_vec();
            *rise = rise.min(check_loss(rooms.iter().copied()) / total);
            *fall = fall.min(check_loss(rooms.iter().map(|&(residual, down, up)| (residual, up, down))) / total);
        }
    }
    Some(shifts)
}

/// The least over q of Σ below·(q - r)₊ + above·(r - q)₊, for (r, below, above) in ascending order of r.
fn check_loss(rows: impl Iterator<Item = (f64, f64, f64)> + Clone) -> f64 {
    let mut slope: f64 = rows.clone().map(|row| -row.2).sum();
    let mut best = 0.0;
    for (residual, below, above) in rows.clone() {
        (best, slope) = (residual, slope + below + above);
        if slope >= 0.0 {
            break;
        }
    }
    rows.map(|(residual, below, above)| (below * (best - residual)).max(above * (residual - best))).sum()
}

/// The Γ at which `moves`, one for each of `gammas`, shifts `distance`; none if they never do.
pub fn tipping_gamma(gammas: &[f64], moves: &[f64], distance: f64) -> Option<f64> {
    let after = moves.iter().position(|&moved| moved >= distance)?;
    let Some(before) = after.checked_sub(1) else { return Some(1.0) };
    let share = (distance - moves[before]) / (moves[after] - moves[before]);
    Some(gammas[before] * (gammas[after] / gammas[before]).powf(share))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stats::normal_quantile;

    #[test]
    fn one_step_matches_the_sharp_bound_for_a_normal_outcome() {
        // With propensity p, the sharp bound moves the mean by (1 - p) (Γ - 1/Γ) φ(Φ⁻¹(Γ / (Γ + 1))).
        let (chance, gamma) = (0.4_f32, 2.0);
        let tilts = [[1.0; 2], [chance + (1.0 - chance) / gamma, chance + (1.0 - chance) * gamma]];
        let follower = |index: u32| {
            let expected = f64::from(index % 7);
            let value = expected + normal_quantile((f64::from(index) + 0.5) / 7000.0);
            Tilted { weight: 2.5, value, expected, tilts: &tilts }
        };
        let shifts = shifts(&(0..7000).map(follower).collect_vec(), 3.0).unwrap();
        let density = (-normal_quantile(2.0 / 3.0).powi(2) / 2.0).exp() / std::f64::consts::TAU.sqrt();
        assert_eq!(shifts[0], [0.0; 2]);
        assert!(shifts[1].iter().all(|moved| (moved - 0.6 * 1.5 * density).abs() < 1e-3), "{shifts:?}");
    }

    #[test]
    fn the_tipping_point_is_interpolated_on_the_log_scale() {
        let (gammas, moves) = ([1.0, 4.0], [0.0, 2.0]);
        assert_eq!([0.0, 1.0, 3.0].map(|at| tipping_gamma(&gammas, &moves, at)), [Some(1.0), Some(2.0), None]);
    }
}
