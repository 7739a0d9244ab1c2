//! The R-MSN's propensities: one LSTM over the history for all decisions.

use serde::{Deserialize, Serialize};

use super::decisions::{Decision, Decisions};
use super::history::History;
use super::logits::Logits;
use crate::error::Result;
use crate::linalg::{Matrix, concatenate};
use crate::nn::{
    Backward, Curve, Dropout, Layout, Loss, LstmShape, MlpShape, Network, Objective, Parameters, Pass, Recurrent, Slot,
    Span, Training, train,
};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct PropensityNetwork {
    layers: Recurrent,
    #[serde(skip)]
    pub parameters: Parameters,
    #[serde(skip)]
    pub curve: Curve,
}

/// The heads' extra inputs are the row's aftermath and its treatments. They act only directly, so any plan's log-odds is a sum.
fn load(layers: &Recurrent, pass: &mut Pass, history: History, spans: &mut dyn Iterator<Item = Span>, treated: bool) {
    let inputs = |Slot { row, .. }, out: &mut [f32]| {
        concatenate(
            out,
            &[&history.time(row), history.inputs(row), history.substitute(row), history.last_treatments(row)],
        );
    };
    let extras = |Slot { row, .. }, out: &mut [f32]| {
        concatenate(out, &[history.aftermath(row), if treated { history.data.treatments.row(row) } else { &[] }])
    };
    layers.load(pass, spans, &inputs, &extras);
}

struct Likelihood<'a> {
    layers: &'a Recurrent,
    history: History<'a>,
    answers: &'a Matrix,
    dropout: f32,
}

impl Objective for Likelihood<'_> {
    type Scratch = Pass;

    fn loss(&self, parameters: &[f32], units: &[u32], backward: Option<Backward>, pass: &mut Pass) -> Loss {
        let (gradient, dropout) = Backward::split(backward, self.dropout);
        load(self.layers, pass, self.history, &mut self.history.data.spans(units), true);
        self.layers.forward(parameters, pass, dropout);
        self.layers.classify(parameters, pass, gradient, &|slot, out| out.copy_from_slice(self.answers.row(slot.row)))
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
        let (treatments, outputs) = (decisions.treatments(), decisions.kinds.len());
        let aftermath = history.aftermath(0).len();
        let direct = |extra: usize, decision: usize| match extra.checked_sub(aftermath) {
            Some(treatment) => treatment < decisions.conditioned_on(decision, joint),
            None => decisions.kinds[decision] == Decision::Stay,
        };
        let heads = MlpShape {
            inputs: aftermath + treatments,
            hidden_inputs: 0,
            units: network.head_units,
            outputs,
            separate: false,
            direct: &direct,
        };
        let layer = LstmShape { inputs: 2 + history.width() + treatments, units: network.units, feedback: 0 };
        let mut layout = Layout::new(training.seed);
        let layers = Recurrent::new(&mut layout, layer, heads, true);
        for decision in 0..outputs {
            layers.start_at_rate(
                &mut layout,
                decision,
                history.data.rows_of(training.items).map(|row| answers[(row, decision)]),
            );
        }
        let (parameters, curve) =
            train(&Likelihood { layers: &layers, history, answers, dropout: network.dropout }, layout, training)?;
        Ok(Self { layers, parameters, curve })
    }

    pub fn logits(&self, history: History) -> Logits {
        let (data, outputs) = (history.data, self.layers.outputs());
        let untreated = data.by_row(outputs, |pass: &mut Pass, units, out| {
            let first_row = data.units.starts[units.start];
            load(&self.layers, pass, history, &mut units.map(|unit| data.units.rows(unit).into()), false);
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
                    self.layers.direct_weight(&self.parameters, history.aftermath(0).len() + treatment, decision).into()
                })
                .collect()
        };
        Logits { untreated, coupling: (0..outputs).map(coupling).collect() }
    }
}
