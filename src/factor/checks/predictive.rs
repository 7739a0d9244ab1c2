//! The predictive check of Bica, Alaa and van der Schaar (2020): are the real treatments as likely as replicas?

use itertools::Itertools;
use rand::RngExt;
use rayon::prelude::*;

use super::sample::Sample;
use super::{CheckSettings, Predictive, StepCheck};
use crate::factor::Inference;
use crate::seed;
use crate::stats::{Z_95, mean, two_sided_p, variance};

pub(super) struct Replicated {
    pub steps: Vec<StepCheck>,
    pub overall: Option<Predictive>,
    pub by_treatment: Vec<Option<Predictive>>,
}

/// One step's test statistic: the real treatments' first, then each replica's.
struct Statistic {
    /// Summed log-probabilities, less the part that all share.
    values: Vec<f64>,
    /// The share of the other values that lie below each, with ties counted half.
    p_values: Vec<f64>,
    decisions: usize,
}

impl Statistic {
    fn new(values: Vec<f64>, decisions: usize) -> Self {
        let sorted = values.iter().copied().sorted_by(f64::total_cmp).collect_vec();
        let p_value = |value: &f64| {
            let (below, up_to) = (sorted.partition_point(|x| x < value), sorted.partition_point(|x| x <= value));
            (below + up_to - 1) as f64 / 2.0 / (sorted.len() - 1) as f64
        };
        Self { p_values: values.iter().map(p_value).collect(), values, decisions }
    }
}

pub(super) fn check(sample: &Sample, inference: &Inference, settings: &CheckSettings, seed: u64) -> Replicated {
    let mut by_step = sample.held_out().into_group_map_by(|&row| sample.steps[row]).into_iter().collect_vec();
    by_step.retain(|(_, rows)| rows.len() >= settings.least_units_per_step);
    by_step.sort_by_key(|(step, _)| *step);
    let seed = seed::derive(seed, "replicas");
    // For each step, each treatment's statistic and then that of all together.
    let statistics: Vec<Vec<Statistic>> = by_step
        .par_iter()
        .map(|(step, rows)| replicate(sample, inference, rows, settings.replicas, seed::stream(seed, *step as u64)))
        .collect();
    let treatments = sample.treatments();
    let steps = by_step.iter().zip(&statistics).map(|((time, rows), statistics)| StepCheck {
        time: *time,
        patients: rows.iter().map(|&row| sample.patients[row]).dedup().count(),
        p_value: statistics[treatments].p_values[0],
        by_treatment: statistics[..treatments].iter().map(|statistic| statistic.p_values[0]).collect(),
    });
    let over_steps = |index: usize| summarise(&statistics.iter().map(|step| &step[index]).collect_vec());
    Replicated {
        steps: steps.collect(),
        overall: over_steps(treatments),
        by_treatment: (0..treatments).map(over_steps).collect(),
    }
}

fn replicate(
    sample: &Sample,
    inference: &Inference,
    rows: &[usize],
    replicas: usize,
    mut rng: impl RngExt,
) -> Vec<Statistic> {
    let mut draws = vec![0u32; replicas];
    let mut total = vec![0.0; 1 + replicas];
    let mut statistics = Vec::new();
    for treatment in 0..sample.treatments() {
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
        statistics.push(Statistic::new(values, rows.len()));
    }
    statistics.push(Statistic::new(total, rows.len() * sample.treatments()));
    statistics
}

/// Judges the mean p-value against the means that the replicas get when each is treated as the real one.
fn summarise(steps: &[&Statistic]) -> Option<Predictive> {
    let mean_p_value = |index: usize| steps.iter().map(|step| step.p_values[index]).sum::<f64>() / steps.len() as f64;
    let means = (0..steps.first()?.values.len()).map(mean_p_value).collect_vec();
    let spread = variance(&means[1..]).sqrt().max(f64::MIN_POSITIVE);
    let excess: f64 = steps.iter().map(|step| mean(&step.values[1..]) - step.values[0]).sum();
    let decisions: usize = steps.iter().map(|step| step.decisions).sum();
    let (p_value, margin) = match steps {
        // One p-value is uniform, not normal.
        [_] => (2.0 * means[0].min(1.0 - means[0]), 0.475),
        _ => (two_sided_p((means[0] - 0.5) / spread), Z_95 * spread),
    };
    Some(Predictive {
        mean_p_value: means[0],
        lower: 0.5 - margin,
        upper: 0.5 + margin,
        p_value,
        excess_loss: excess / decisions as f64,
    })
}
