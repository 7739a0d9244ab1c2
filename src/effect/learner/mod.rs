//! The cross-fitted learner for nuisance models: a ridge GLM, stacked with a small network that learns what it left.
//!
//! [`Glm`](crate::stats::Glm) solves one regression exactly, with a given penalty. Here penalties are tuned and every
//! fold is left out, from single-precision cross products, which is enough for a prediction and several times faster.

mod ridge;

use rayon::prelude::*;
use ridge::{Fill, Noise};
pub use ridge::{FoldSums, FoldTable, Ridge, Shrink};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::error::Result;
use crate::linalg::{Matrix, dot};
use crate::nn::{self, Perceptron, PerceptronSettings, Targets};
use crate::seed;
use crate::stats::{Family, logit, mean, softplus, variance};

/// Past this many rows a nuisance model's error is far below what a doubly robust estimate can feel.
const MOST_ROWS: usize = 130_000;
const MOST_NETWORK_ROWS: usize = 40_000;
/// The most rows that a network visits over all its epochs. With more rows it needs fewer epochs.
const MOST_VISITS: usize = 400_000;
/// Rows, or rows of the rarer class, below which a network has nothing to add.
const FEWEST_NETWORK_ROWS: f64 = 150.0;
/// The standard errors by which a network must beat the GLM on the first fold to be trained for the others.
const NETWORK_EVIDENCE: f64 = 1.0;

/// A regression to learn.
#[derive(Clone, Copy)]
pub struct Lesson<'a> {
    /// Logistic targets lie in 0 to 1. Linear ones should be of order 1 in size.
    pub family: Family,
    /// The rows to learn from, in the order of their folds.
    pub rows: &'a [u32],
    /// The fold of every row.
    pub folds: &'a [u8],
    pub fold_count: usize,
    /// Writes a row's terms, of order 1 in size; the first is 1.
    pub terms: Fill<'a>,
    /// How each term is penalised.
    pub shrink: &'a [Shrink],
    /// The network reads this many of the first terms; with 0 there is none.
    pub network_terms: usize,
    pub target: &'a (dyn Fn(usize) -> f32 + Sync),
    pub seed: u64,
}

/// One model per fold, each fitted to the other folds.
#[derive(Debug, Clone)]
pub struct Learner {
    coefficients: Vec<Vec<f32>>,
    networks: Vec<Perceptron>,
    network_terms: usize,
    network_share: f32,
}

/// Predictions on the scale of the link, in two parts that add up.
#[derive(Debug, Clone, Default)]
pub struct Parts {
    pub linear: Vec<f32>,
    /// Empty if the stack has no network.
    pub network: Vec<f32>,
}

impl Learner {
    pub fn fit(lesson: Lesson) -> Result<Self> {
        let rows = thinned(lesson.rows.to_vec(), MOST_ROWS, lesson.seed);
        let folds: Vec<u8> = rows.iter().map(|&row| lesson.folds[row as usize]).collect();
        let fill = |at: usize, out: &mut [f32]| (lesson.terms)(rows[at] as usize, out);
        let table = FoldTable::new(&folds, lesson.fold_count, lesson.shrink.len(), &fill);
        let y: Vec<f32> = rows.iter().map(|&row| (lesson.target)(row as usize)).collect();
        let fits = match lesson.family {
            Family::Linear => fit_linear(&table, &table.grams(&|_| 1.0), lesson.shrink, 1, &|row, out| out[0] = y[row]),
            Family::Logistic => fit_logistic(&table, lesson.shrink, &y),
        };
        let (networks, network_share) = Stack { lesson, table: &table, y: &y, fits: &fits }.networks()?;
        let coefficients = fits.iter().map(|fit| fit.values().iter().map(|&value| value as f32).collect()).collect();
        Ok(Self { coefficients, networks, network_terms: lesson.network_terms, network_share })
    }

    /// The network's weight in the stack: 0 if cross-validation chose the GLM alone.
    pub fn network_share(&self) -> f32 {
        self.network_share
    }

    /// Predicts `rows`, which are in the order of their folds, each by the model that did not see its fold.
    pub fn predict(&self, rows: &[u32], folds: &[u8], terms: Fill) -> Parts {
        let fold = |row: &u32| usize::from(folds[*row as usize]);
        let chunks: Vec<&[u32]> = rows.chunk_by(|a, b| fold(a) == fold(b)).flat_map(|rows| rows.chunks(960)).collect();
        let predict = |rows: &[u32]| {
            let own = &self.coefficients[fold(&rows[0])];
            let mut values = Matrix::filled(rows.len(), own.len(), 0.0);
            rows.iter().enumerate().for_each(|(at, &row)| terms(row as usize, values.row_mut(at)));
            let linear = (0..rows.len()).map(|at| dot(values.row(at), own)).collect();
            let network = self.networks.get(fold(&rows[0])).map_or(vec![], |network| {
                let inputs = |at: usize, out: &mut [f32]| out.copy_from_slice(&values.row(at)[..self.network_terms]);
                network.predict(rows.len(), &inputs).values().iter().map(|value| value * self.network_share).collect()
            });
            (linear, network)
        };
        let (linear, network): (Vec<Vec<f32>>, Vec<Vec<f32>>) = chunks.into_par_iter().map(predict).unzip();
        Parts { linear: linear.concat(), network: network.concat() }
    }
}

/// About `most` of the rows, picked by a hash so that no period in the data lines up with the choice.
fn thinned(mut rows: Vec<u32>, most: usize, seed: u64) -> Vec<u32> {
    let count = rows.len() as u64;
    if rows.len() > most {
        rows.retain(|row| xxh3_64_with_seed(&row.to_le_bytes(), seed) % count < most as u64);
    }
    rows
}

/// Tuned ridge fits of several targets without each fold. Rows with weight 0 in `grams` must have targets of 0.
pub fn fit_linear(
    table: &FoldTable,
    grams: &FoldSums,
    shrink: &[Shrink],
    columns: usize,
    targets: Fill,
) -> Vec<Matrix<f64>> {
    let (mut line, mut squares) = (vec![0.0; columns], 0.0);
    for row in 0..table.rows() {
        targets(row, &mut line);
        squares += f64::from(dot(&line, &line));
    }
    let crosses = table.cross(columns, targets);
    let mut ridge = Ridge::new(shrink);
    (0..3).for_each(|_| ridge.tune(&grams.all, &crosses.all, Noise::FromSquares(squares)));
    ridge.solve_without_each(grams, &crosses)
}

/// Newton's method on all rows, then one Newton step for each fold left out. That step differs from a full refit by
/// the square of the change in the coefficients, and costs no further pass.
fn fit_logistic(table: &FoldTable, shrink: &[Shrink], y: &[f32]) -> Vec<Matrix<f64>> {
    const MOST_STEPS: usize = 20;
    const SMALL_GAIN: f64 = 0.5;
    let mut ridge = Ridge::new(shrink);
    let mut fit = vec![0.0; table.width()];
    fit[0] = logit((y.iter().map(|&y| f64::from(y)).sum::<f64>() + 0.5) / (y.len() as f64 + 1.0));
    let mut index = vec![fit[0] as f32; y.len()];
    let mut step = 0;
    loop {
        step += 1;
        let p: Vec<f32> = index.iter().map(|index| 1.0 / (1.0 + (-index).exp())).collect();
        let weight = |row: usize| p[row] * (1.0 - p[row]);
        let grams = table.grams(&weight);
        let crosses = table.cross(1, &|row, out| out[0] = weight(row) * index[row] + y[row] - p[row]);
        // The first curvature, at a constant fit, says little about the size of the coefficients.
        if step > 1 {
            (0..2).for_each(|_| ridge.tune(&grams.all, &crosses.all, Noise::Unit));
        }
        let proposal = ridge.solve(&grams.all, &crosses.all);
        let proposed_index = table.predict(std::slice::from_ref(&proposal));
        let moved = |share: f64| {
            let fit: Vec<f64> = fit.iter().zip(proposal.values()).map(|(old, new)| old + share * (new - old)).collect();
            let index = index.iter().zip(proposed_index.values()).map(|(old, new)| old + share as f32 * (new - old));
            let index: Vec<f32> = index.collect();
            let mut soft = vec![];
            nn::softplus(&index, &mut soft);
            let losses = itertools::izip!(&index, y, soft).map(|(index, y, soft)| f64::from(soft - y * index));
            (losses.sum::<f64>() + ridge.cost(&fit), fit, index)
        };
        let before = moved(0.0).0;
        let better = (0..10).map(|halvings| moved(0.5_f64.powi(halvings))).find(|moved| moved.0 <= before);
        match better {
            Some(moved) if step < 3 || (step < MOST_STEPS && before - moved.0 > SMALL_GAIN) => (_, fit, index) = moved,
            _ => return ridge.solve_without_each(&grams, &crosses),
        }
    }
}

fn loss(family: Family, index: f32, y: f32) -> f64 {
    let (index, y) = (f64::from(index), f64::from(y));
    match family {
        Family::Linear => (index - y).powi(2),
        Family::Logistic => softplus(index) - y * index,
    }
}

/// The fitted GLMs, on which networks may be stacked.
struct Stack<'a> {
    lesson: Lesson<'a>,
    table: &'a FoldTable,
    y: &'a [f32],
    fits: &'a [Matrix<f64>],
}

/// A network, and on its held-out fold the GLM's index, the network's addition and the target.
type Trial = (Perceptron, Vec<[f32; 3]>);

impl Stack<'_> {
    /// A network per fold and their weight, or none if the GLM does as well on held-out rows.
    fn networks(&self) -> Result<(Vec<Perceptron>, f32)> {
        let (rows, family) = (self.y.len() as f64, self.lesson.family);
        let ones = self.y.iter().map(|&y| f64::from(y)).sum::<f64>();
        let information = if family == Family::Logistic { ones.min(rows - ones) } else { rows / 3.0 };
        if self.lesson.network_terms == 0 || information < FEWEST_NETWORK_ROWS {
            return Ok((vec![], 0.0));
        }
        let gain = |share: f32, &[index, addition, y]: &[f32; 3]| {
            loss(family, index, y) - loss(family, index + share * addition, y)
        };
        let mut trials = vec![self.trial(0)?];
        let gains: Vec<f64> = trials[0].1.iter().map(|row| gain(0.7, row)).collect();
        if gains.is_empty() || mean(&gains) <= NETWORK_EVIDENCE * (variance(&gains) / gains.len() as f64).sqrt() {
            return Ok((vec![], 0.0));
        }
        trials
            .extend((1..self.table.folds()).into_par_iter().map(|fold| self.trial(fold)).collect::<Result<Vec<_>>>()?);
        let total_gain = |share| trials.iter().flat_map(|trial| &trial.1).map(|row| gain(share, row)).sum::<f64>();
        let shares = [0.0, 0.25, 0.5, 0.75, 1.0].map(|share| (share, total_gain(share)));
        let best = shares.into_iter().max_by(|a, b| a.1.total_cmp(&b.1)).map_or(0.0, |best| best.0);
        Ok((trials.into_iter().filter(|_| best > 0.0).map(|trial| trial.0).collect(), best))
    }

    /// Trains without `fold`, and stops early on the fold after it.
    fn trial(&self, fold: usize) -> Result<Trial> {
        let (table, width) = (self.table, self.lesson.network_terms);
        let seed = seed::derive(self.lesson.seed, &format!("network {fold}"));
        let (held_out, stopping) = (table.rows_of(fold), table.rows_of((fold + 1) % table.folds()));
        let rows = (0..table.rows()).filter(|row| !held_out.contains(row) && !stopping.contains(row));
        let rows = thinned(rows.map(|row| row as u32).collect(), MOST_NETWORK_ROWS, seed);
        let stopping = thinned(stopping.map(|row| row as u32).collect(), MOST_NETWORK_ROWS / 3, seed);
        let offsets = table.predict(&self.fits[fold..=fold]);
        // Training visits its rows at random in every epoch, which is far quicker in a copy that fits the cache.
        let used: Vec<usize> = rows.iter().chain(&stopping).map(|&row| row as usize).collect();
        let copy = used.iter().map(|&row| &table.row(row)[..width]).collect::<Vec<_>>().concat();
        let [values, used_offsets] =
            [self.y, offsets.values()].map(|all| Matrix::from_fn(used.len(), 1, |at, _| all[used[at]]));
        let logistic = self.lesson.family == Family::Logistic;
        let targets = Targets { values: &values, logistic, offsets: Some(&used_offsets) };
        let mut settings = PerceptronSettings::default();
        settings.schedule.batch = (rows.len() / 40).clamp(32, 256);
        settings.schedule.epochs = settings.schedule.epochs.min(MOST_VISITS / rows.len().max(1));
        let places: Vec<u32> = (0..used.len() as u32).collect();
        let (training, stopping) = places.split_at(rows.len());
        let inputs = |at: usize, out: &mut [f32]| out.copy_from_slice(&copy[at * width..][..width]);
        let network = Perceptron::fit(width, &inputs, targets, training, stopping, settings, seed)?;
        let inputs = |row: usize, out: &mut [f32]| out.copy_from_slice(&table.row(row)[..width]);
        let additions = network.predict(held_out.len(), &|at, out| inputs(held_out.start + at, out));
        let scored =
            held_out.zip(additions.values()).map(|(row, &addition)| [offsets[(row, 0)], addition, self.y[row]]);
        Ok((network, scored.collect()))
    }
}

#[cfg(test)]
mod tests {
    use rand::RngExt;
    use rand_distr::StandardNormal;

    use super::*;
    use crate::stats::sigmoid;

    /// Learns `truth` of two signals beside `noise` idle terms: the error of the index, and the network's share.
    fn learn(family: Family, rows: usize, noise: usize, truth: fn(f32, f32) -> f32) -> (f64, f32) {
        let mut rng = seed::stream(7, 0);
        let x = Matrix::from_fn(rows, 3 + noise, |_, term| if term == 0 { 1.0 } else { rng.sample(StandardNormal) });
        let index: Vec<f32> = (0..rows).map(|row| truth(x[(row, 1)], x[(row, 2)])).collect();
        let mut draw = |&index: &f32| match family {
            Family::Linear => index + rng.sample::<f32, _>(StandardNormal),
            Family::Logistic => f32::from(rng.random_bool(sigmoid(index.into()))),
        };
        let y: Vec<f32> = index.iter().map(&mut draw).collect();
        let mut shrink = vec![Shrink::Barely, Shrink::With(0), Shrink::With(0)];
        shrink.resize(3 + noise, Shrink::With(1));
        let all: Vec<u32> = (0..rows as u32).collect();
        let folds: Vec<u8> = (0..rows).map(|row| (5 * row / rows) as u8).collect();
        let terms = |row: usize, out: &mut [f32]| out.copy_from_slice(x.row(row));
        let (shrink, target) = (&shrink, &|row| y[row]);
        let lesson = Lesson {
            family,
            rows: &all,
            folds: &folds,
            fold_count: 5,
            terms: &terms,
            shrink,
            network_terms: 3,
            target,
            seed: 1,
        };
        let learner = Learner::fit(lesson).unwrap();
        let parts = learner.predict(&all, &folds, &terms);
        let error = |row: usize| parts.linear[row] + parts.network.get(row).unwrap_or(&0.0) - index[row];
        let squares: Vec<f64> = (0..rows).map(|row| f64::from(error(row)).powi(2)).collect();
        (mean(&squares).sqrt(), learner.network_share())
    }

    #[test]
    fn idle_terms_cost_next_to_nothing() {
        // Without shrinkage, 103 terms would give errors of about 0.21 and 0.53.
        for (family, most) in [(Family::Linear, 0.08), (Family::Logistic, 0.27)] {
            let (error, _) = learn(family, 3000, 100, |a, b| a - b - 1.0);
            assert!(error < most, "{family:?}: {error}");
        }
    }

    #[test]
    fn the_network_learns_an_interaction_that_the_glm_cannot() {
        for (family, most) in [(Family::Linear, 0.3), (Family::Logistic, 0.45)] {
            let (error, share) = learn(family, 6000, 2, |a, b| a + a * b);
            assert!(error < most && share >= 0.75, "{family:?}: {error}, {share}");
        }
    }
}
