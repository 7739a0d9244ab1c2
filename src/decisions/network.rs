//! The R-MSN's propensities: one LSTM over the history for all decisions.

use serde::{Deserialize, Serialize};

use super::features::{own_outcome_features, sequence_features};
use super::logits::Logits;
use super::modelled::Decisions;
use super::step::Decision;
use crate::error::Result;
use crate::history::{Features, History, Source};
use crate::linalg::Matrix;
use crate::nn::{
    Backward, Curve, Dropout, Loss, LstmShape, MlpShape, Network, Objective, Parameters, Recurrent, RecurrentPass,
    Span, TensorLayout, Training, train,
};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct PropensityNetwork {
    layers: Recurrent,
    #[serde(skip)]
    pub parameters: Parameters,
    #[serde(skip)]
    pub curve: Curve,
}

/// What the network reads. The heads' features are the row's own outcomes and its treatments. They act only directly,
/// so any plan's log-odds is a sum.
struct NetworkInputs<'a> {
    history: History<'a>,
    layer: Features,
    heads: Features,
    own_outcomes: usize,
}

impl<'a> NetworkInputs<'a> {
    fn new(history: History<'a>) -> Self {
        let own = own_outcome_features(history);
        Self {
            history,
            layer: sequence_features(history),
            own_outcomes: own.len(),
            heads: own.then(history.now(&[Source::Treatment])),
        }
    }

    fn load(
        &self,
        layers: &Recurrent,
        pass: &mut RecurrentPass,
        spans: &mut dyn Iterator<Item = Span>,
        is_treated: bool,
    ) {
        let (mut layer, mut heads) = (self.history.reader(&self.layer), self.history.reader(&self.heads));
        layers.load(pass, spans, &mut |slot, out| layer.write(slot.row, out), &mut |slot, out| {
            heads.write(slot.row, out);
            if !is_treated {
                out[self.own_outcomes..].fill(0.0);
            }
        });
    }
}

struct DecisionLikelihood<'a> {
    layers: &'a Recurrent,
    inputs: NetworkInputs<'a>,
    answers: &'a Matrix,
    dropout: f32,
}

impl Objective for DecisionLikelihood<'_> {
    type Scratch = RecurrentPass;

    fn loss(&self, parameters: &[f32], units: &[u32], backward: Option<Backward>, pass: &mut RecurrentPass) -> Loss {
        let (gradient, dropout) = Backward::split(backward, self.dropout);
        self.inputs.load(self.layers, pass, &mut self.inputs.history.data.spans(units), true);
        self.layers.forward(parameters, pass, dropout);
        self.layers
            .classify(parameters, pass, gradient, &mut |slot, out| out.copy_from_slice(self.answers.row(slot.row)))
    }
}

impl PropensityNetwork {
    /// With `joint`, each treatment is conditioned on those before it in the step.
    pub fn fit(
        history: History,
        decisions: &Decisions,
        answers: &Matrix,
        joint: bool,
        network: Network,
        training: Training,
    ) -> Result<Self> {
        let (inputs, outputs) = (NetworkInputs::new(history), decisions.kinds.len());
        let direct = |extra: usize, decision: usize| match extra.checked_sub(inputs.own_outcomes) {
            Some(treatment) => treatment < decisions.conditioned_on(decision, joint),
            None => decisions.kinds[decision] == Decision::Stay,
        };
        let heads = MlpShape {
            inputs: inputs.heads.len(),
            hidden_inputs: 0,
            units: network.head_units,
            outputs,
            separate: false,
            direct: &direct,
        };
        let layer = LstmShape { inputs: inputs.layer.len(), units: network.units, feedback: 0 };
        let mut layout = TensorLayout::new(training.seed);
        let layers = Recurrent::new(&mut layout, layer, heads, true);
        for decision in 0..outputs {
            layers.start_at_rate(
                &mut layout,
                decision,
                history.data.rows_of(training.items).map(|row| answers[(row, decision)]),
            );
        }
        let (parameters, curve) = train(
            &DecisionLikelihood { layers: &layers, inputs, answers, dropout: network.dropout },
            layout,
            training,
        )?;
        Ok(Self { layers, parameters, curve })
    }

    pub fn logits(&self, history: History) -> Logits {
        let (data, outputs, inputs) = (history.data, self.layers.outputs(), NetworkInputs::new(history));
        let untreated = data.by_row(outputs, |pass: &mut RecurrentPass, units, out| {
            let first_row = data.units.starts[units.start];
            inputs.load(&self.layers, pass, &mut units.map(|unit| data.units.rows(unit).into()), false);
            self.layers.forward(&self.parameters, pass, Dropout::Off);
            self.layers.score(&self.parameters, pass, None, &mut |slot, logits| {
                out[(slot.row - first_row) * outputs..][..outputs].copy_from_slice(logits);
            });
        });
        // Only the treatments up to the last one that counts: a later one may be undecided, which is NaN.
        let coupling = |decision: usize| {
            let before = 0..decision.min(data.treatments.columns());
            before
                .map(|treatment| {
                    self.layers.direct_weight(&self.parameters, inputs.own_outcomes + treatment, decision).into()
                })
                .collect()
        };
        Logits { untreated, coupling: (0..outputs).map(coupling).collect() }
    }
}
