//! The multitask factor model: an LSTM infers Z(t) from the past, and a head per treatment reads Z(t) and L(t).

use std::ops::Range;

use super::heads::{head_features, overlooked_inputs};
use super::settings::{FactorSettings, Memory};
use crate::error::Result;
use crate::history::{Clock, Feature, Features, History, NetworkFeatures, SequenceClassifier, Source, Statistic};
use crate::linalg::Matrix;
use crate::nn::{Curve, Dropout, LstmShape, MlpShape, Recurrent, RecurrentPass, Shard, TensorLayout, softplus};
use crate::panel::{Cohort, Encoded};
use crate::progress::Progress;
use crate::seed;

/// A fitted factor model.
#[derive(Debug, Clone)]
pub struct FactorModel {
    pub network: SequenceClassifier,
    pub dropout: f32,
    /// The number of dropout draws,
    pub draws: usize,
    /// and what decides their masks.
    pub seed: u64,
}

/// What the factor model says of each row, as means over the dropout draws.
#[derive(Debug, Clone)]
pub struct Inference {
    /// Z(t), a function of the rows before t.
    pub substitutes: Matrix,
    /// The standard deviation of Z(t) over the draws.
    pub substitute_sd: Matrix,
    /// P(A(t) = 1 | L(t), Z(t)), a column per treatment.
    pub propensities: Matrix,
    /// Their log-odds.
    pub log_odds: Matrix,
}

impl FactorModel {
    /// Trains on the training patients, and stops early by the validation patients.
    pub fn fit(cohort: &Cohort, settings: &FactorSettings, seed: u64) -> Result<(Self, Curve)> {
        let seed = seed::derive(seed, "factor model");
        let (first, curve) = Self::train(cohort, settings, &[], seed)?;
        if settings.lags == 0 || settings.memory == Memory::Mlp {
            return Ok((first, curve));
        }
        // The substitute has first pick of the history. Given lags from the start, the heads would take from it.
        let propensities = first.over_draws(cohort.data, 0..1, cohort.progress)?.propensities;
        let lagged = overlooked_inputs(cohort, &propensities, settings.lags);
        if lagged.is_empty() {
            return Ok((first, curve));
        }
        let (second, second_curve) = Self::train(cohort, settings, &lagged, seed)?;
        let loss = |curve: &Curve| curve.kept_loss().unwrap_or(f64::INFINITY);
        Ok(if loss(&second_curve) < loss(&curve) { (second, second_curve) } else { (first, curve) })
    }

    fn train(cohort: &Cohort, settings: &FactorSettings, lagged: &[usize], seed: u64) -> Result<(Self, Curve)> {
        let (history, treatments, size) =
            (History::new(cohort.data), &cohort.data.treatments, settings.network_for(cohort));
        // The row before. The weights of the first-step flag are the learned vector that every patient starts from.
        let layer = Features::of_time([Clock::Step(0)])
            .and(Statistic::Lag(1), Source::Input, history.columns(Source::Input))
            .and(Statistic::Lag(1), Source::Treatment, history.columns(Source::Treatment));
        let features = NetworkFeatures { layer, heads: head_features(cohort, settings, lagged) };
        let is_hidden_input = |feature: &&Feature| !matches!(feature, Feature::Of(Statistic::InFirstRow, ..));
        let heads = MlpShape {
            hidden_inputs: features.heads.iter().filter(is_hidden_input).count(),
            separate: !settings.shared_head,
            direct: &|_, _| settings.linear_path,
            ..MlpShape::full(features.heads.len(), size.head_units, treatments.columns())
        };
        let lstm = LstmShape { inputs: features.layer.len(), units: size.units, feedback: settings.substitutes };
        let (mut layout, has_memory) = (TensorLayout::new(seed), settings.memory == Memory::Lstm);
        let layers = Recurrent::new(&mut layout, lstm, heads, settings.linear_path);
        let mut network = SequenceClassifier { features, layers, parameters: Default::default(), has_memory };
        cohort.progress.start("factor model", size.schedule.epochs as u64);
        let training = cohort.training("factor model", size.schedule, seed);
        let curve = network.train(layout, history, treatments, size.dropout, training)?;
        Ok((Self { network, dropout: size.dropout, draws: settings.draws, seed }, curve))
    }

    /// The size of the substitute.
    pub fn size(&self) -> usize {
        self.network.layers.lstm.outputs()
    }

    /// For each draw and a few units at a time, runs the recurrent layer and lets `add` add to the units' rows.
    fn sum_over(
        &self,
        data: &Encoded,
        draws: Range<usize>,
        columns: usize,
        progress: &dyn Progress,
        add: impl Fn(&mut RecurrentPass, &mut Shard) + Sync,
    ) -> Result<Matrix> {
        let (network, masks) = (&self.network, seed::derive(self.seed, "draws"));
        data.by_row(columns, progress, |pass, shard| {
            network.load(History::new(data), pass, shard.sequences.clone());
            for draw in draws.clone() {
                // A mask depends on the seed and the draw alone, never on who else is in the file.
                let rng = &mut seed::stream(masks, draw as u64);
                network.layers.forward(&network.parameters, pass, Dropout::Shared { rate: self.dropout, rng });
                add(pass, shard);
            }
        })
    }

    /// The mean substitute over some of the draws.
    pub fn substitutes(&self, data: &Encoded, draws: Range<usize>, progress: &dyn Progress) -> Result<Matrix> {
        let share = 1.0 / draws.len() as f32;
        self.sum_over(data, draws, self.size(), progress, |pass, shard| {
            for (position, slot) in pass.packing.slots.iter().enumerate() {
                let sums = shard.row(slot.row).iter_mut();
                sums.zip(pass.heads.input.row(position)).for_each(|(sum, value)| *sum += share * value);
            }
        })
    }

    /// The substitutes and the treatment probabilities of every row.
    pub fn infer(&self, data: &Encoded, progress: &dyn Progress) -> Result<Inference> {
        self.over_draws(data, 0..self.draws, progress)
    }

    fn over_draws(&self, data: &Encoded, draws: Range<usize>, progress: &dyn Progress) -> Result<Inference> {
        let (size, treatments, share) = (self.size(), data.treatments.columns(), 1.0 / draws.len() as f32);
        let sums = self.sum_over(data, draws, 2 * (size + treatments), progress, |pass, shard| {
            let (network, mut logits, mut softs) = (&self.network, vec![], vec![]);
            network.layers.score(&network.parameters, pass, None, &mut |_, outputs| logits.extend_from_slice(outputs));
            softplus(&logits, &mut softs);
            let heads = logits.chunks(treatments).zip(softs.chunks(treatments));
            for (position, (slot, (logits, softs))) in pass.packing.slots.iter().zip(heads).enumerate() {
                let (moments, heads) = shard.row(slot.row).split_at_mut(2 * size);
                for (index, value) in pass.heads.input.row(position)[..size].iter().enumerate() {
                    moments[index] += share * value;
                    moments[size + index] += share * value * value;
                }
                for (index, (logit, soft)) in logits.iter().zip(softs).enumerate() {
                    heads[index] += share * (logit - soft).exp();
                    heads[treatments + index] += share * logit;
                }
            }
        })?;
        let part =
            |first: usize, columns| Matrix::from_fn(data.rows(), columns, |row, column| sums[(row, first + column)]);
        let spread = |row, column| (sums[(row, size + column)] - sums[(row, column)].powi(2)).max(0.0).sqrt();
        Ok(Inference {
            substitutes: part(0, size),
            substitute_sd: Matrix::from_fn(data.rows(), size, spread),
            propensities: part(2 * size, treatments),
            log_odds: part(2 * size + treatments, treatments),
        })
    }
}
