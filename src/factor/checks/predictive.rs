//! The predictive check of Bica, Alaa and van der Schaar (2020): are the real treatments as likely as replicas?

use itertools::Itertools;
use rand::RngExt;
use rayon::prelude::*;

use super::sample::CheckSample;
use super::{Predictive, StepCheck};
use crate::error::Result;
use crate::factor::Inference;
use crate::progress::Progress;
use crate::seed;
use crate::stats::{Z_95, mean, two_sided_p, variance};

/// Steps with fewer held-out units are left out.
const LEAST_UNITS: usize = 5;

pub(super) struct Replicated {
    pub steps: Vec<StepCheck>,
    pub overall: Option<Predictive>,
    pub by_treatment: Vec<Option<Predictive>>,
}

/// One step's test statistic: the real treatments' first, then each replica's.
struct StepStatistic {
    /// Summed log-probabilities, less the part that all share.
    values: Vec<f64>,
    /// The share of the other values that lie below each, with ties counted half.
    p_values: Vec<f64>,
    decisions: usize,
}

impl StepStatistic {
    fn new(values: Vec<f64>, decisions: usize) -> Self {
        let sorted = values.iter().copied().sorted_by(f64::total_cmp).collect_vec();
        let p_value = |value: &f64| {
            let (below, up_to) = (sorted.partition_point(|x| x < value), sorted.partition_point(|x| x <= value));
            (below + up_to - 1) as f64 / 2.0 / (sorted.len() - 1) as f64
        };
        Self { p_values: values.iter().map(p_value).collect(), values, decisions }
    }
}

pub(super) fn check(
    sample: &CheckSample,
    inference: &Inference,
    replicas: usize,
    seed: u64,
    progress: &dyn Progress,
) -> Result<Replicated> {
    let mut by_step = sample.held_out().into_group_map_by(|&row| sample.steps[row]).into_iter().collect_vec();
    by_step.retain(|(_, rows)| rows.len() >= LEAST_UNITS);
    by_step.sort_by_key(|(step, _)| *step);
    let seed = seed::derive(seed, "replicas");
    // For each step, each treatment's statistic and then that of all together.
    let statistics = by_step
        .par_iter()
        .map(|(step, rows)| replicate(sample, inference, rows, replicas, seed::stream(seed, *step as u64), progress));
    let statistics: Vec<Vec<StepStatistic>> = statistics.collect::<Result<_>>()?;
    let treatments = sample.treatments();
    let steps = by_step.iter().zip(&statistics).map(|((time, rows), statistics)| StepCheck {
        time: *time,
        patients: rows.iter().map(|&row| sample.patients[row]).dedup().count(),
        p_value: statistics[treatments].p_values[0],
        by_treatment: statistics[..treatments].iter().map(|statistic| statistic.p_values[0]).collect(),
    });
    let over_steps = |index: usize| summarise(&statistics.iter().map(|step| &step[index]).collect_vec());
    let by_treatment = (0..treatments).map(over_steps).collect();
    Ok(Replicated { steps: steps.collect(), overall: over_steps(treatments), by_treatment })
}

fn replicate(
    sample: &CheckSample,
    inference: &Inference,
    rows: &[usize],
    replicas: usize,
    mut rng: impl RngExt,
    progress: &dyn Progress,
) -> Result<Vec<StepStatistic>> {
    let mut draws = vec![0u32; replicas];
    let mut total = vec![0.0; 1 + replicas];
    let mut statistics = Vec::new();
    for treatment in 0..sample.treatments() {
        progress.check()?;
        let mut values = vec![0.0; 1 + replicas];
        for &row in rows {
            // The statistic is linear in the treatment, so giving it adds this much.
            let cell = (sample.rows[row], treatment);
            let added = f64::from(inference.log_odds[cell]);
            let threshold = (f64::from(inference.propensities[cell]) * f64::from(u32::MAX)) as u32;
            values[0] += sample.treated(row, treatment) * added;
            rng.fill(&mut draws[..]);
            for (value, &draw) in values[1..].iter_mut().zip(&draws) {
                *value += if draw < threshold { added } else { 0.0 };
            }
        }
        total.iter_mut().zip(&values).for_each(|(total, value)| *total += value);
        statistics.push(StepStatistic::new(values, rows.len()));
    }
    statistics.push(StepStatistic::new(total, rows.len() * sample.treatments()));
    Ok(statistics)
}

/// Judges the real treatments against what the replicas get when each is treated as the real one.
fn summarise(steps: &[&StepStatistic]) -> Option<Predictive> {
    let versions = 0..steps.first()?.values.len();
    let over_steps = |of: fn(&StepStatistic) -> &[f64]| {
        versions.clone().map(|index| steps.iter().map(|step| of(step)[index]).sum::<f64>()).collect_vec()
    };
    let means = over_steps(|step| &step.p_values).iter().map(|sum| sum / steps.len() as f64).collect_vec();
    let totals = over_steps(|step| &step.values);
    let spread = |values: &[f64]| variance(&values[1..]).sqrt().max(f64::EPSILON);
    let excess = mean(&totals[1..]) - totals[0];
    // However wrong the model, the mean of a few p-values cannot be far out. The total can.
    let z = f64::max((means[0] - 0.5).abs() / spread(&means), excess.abs() / spread(&totals));
    // One p-value is uniform, not normal.
    let margin = (Z_95 * spread(&means)).min(0.475);
    Some(Predictive {
        mean_p_value: means[0],
        lower: 0.5 - margin,
        upper: 0.5 + margin,
        p_value: (2.0 * two_sided_p(z)).min(1.0),
        excess_loss: excess / steps.iter().map(|step| step.decisions).sum::<usize>() as f64,
    })
}
