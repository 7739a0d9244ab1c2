//! The R-MSN's propensities: one LSTM over the history for all decisions.

use super::features::{is_known_before, next_outcome_features, sequence_features};
use super::logits::Logits;
use super::modelled::Decisions;
use crate::error::Result;
use crate::history::{Feature, History, NetworkFeatures, SequenceClassifier, Source};

use crate::nn::{Curve, Dropout, LstmShape, MlpShape, Network, Recurrent, TensorLayout, Training};
use crate::progress::Progress;

/// The heads' features are the row's next outcomes and its treatments. They act only directly, so any plan's log-odds
/// is a sum.
#[derive(Debug, Clone)]
pub struct PropensityNetwork(pub SequenceClassifier);

impl PropensityNetwork {
    pub fn fit(history: History, decisions: &Decisions, size: Network, training: Training) -> Result<(Self, Curve)> {
        let heads = next_outcome_features(history).then(history.now(&[Source::Treatment]));
        let features = NetworkFeatures { layer: sequence_features(history), heads };
        let direct = &|place: usize, decision: usize| match &features.heads[place] {
            Feature::Of(_, Source::Treatment, treatment) => *treatment < decisions.conditioned_on(decision),
            outcome => is_known_before(outcome, decisions.kinds[decision]),
        };
        let full = MlpShape::full(features.heads.len(), size.head_units, decisions.kinds.len());
        let lstm = LstmShape { inputs: features.layer.len(), units: size.units, feedback: 0 };
        let mut layout = TensorLayout::new(training.seed);
        let layers = Recurrent::new(&mut layout, lstm, MlpShape { hidden_inputs: 0, direct, ..full }, true);
        let mut network = SequenceClassifier { features, layers, parameters: Default::default(), has_memory: true };
        let curve = network.train(layout, history, &decisions.answers(history.data), size.dropout, training)?;
        Ok((Self(network), curve))
    }

    pub(super) fn logits(&self, history: History, progress: &dyn Progress) -> Result<Logits> {
        let SequenceClassifier { features, layers, parameters, .. } = &self.0;
        let (places, outputs) = (features.treatment_places(history), layers.heads.outputs());
        let untreated = history.data.by_row(outputs, progress, |pass, shard| {
            self.0.load(history, pass, shard.sequences.clone());
            for position in 0..shard.rows.len() {
                let extras = &mut pass.heads.input.row_mut(position)[layers.lstm.outputs()..];
                places.iter().flatten().for_each(|&place| extras[place] = 0.0);
            }
            layers.forward(parameters, pass, Dropout::Off);
            layers.score(parameters, pass, None, &mut |slot, logits| shard.row(slot.row).copy_from_slice(logits));
        })?;
        // Only the treatments before the decision: a later one may be undecided, which is NaN.
        let slopes = |decision: usize| {
            let slope = |place: usize| layers.direct_weight(parameters, place, decision).into();
            places.iter().take(decision).map(|place| place.map_or(0.0, slope)).collect()
        };
        Ok(Logits { untreated, treatment_slopes: (0..outputs).map(slopes).collect() })
    }
}
