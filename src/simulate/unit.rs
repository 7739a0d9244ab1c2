//! One simulated patient, step by step, under the clinicians' choices or a plan.

use rand::RngExt;
use rand_chacha::ChaCha8Rng;

use super::mechanism::{ChartLayout, ColumnRole, Hazards, Mechanism};
use crate::expression::Chart;
use crate::panel::{Ending, OutcomeTiming};
use crate::seed::stream;
use crate::stats::sigmoid;

/// A mechanism with its layout and length.
pub(super) struct World<M> {
    pub mechanism: M,
    pub layout: ChartLayout,
    pub steps: usize,
}

/// A patient just before a row's treatment. A clone meets the same chance events as the original.
pub(super) struct Unit<'a, M: Mechanism> {
    world: &'a World<M>,
    state: M::State,
    rng: ChaCha8Rng,
    most_rows: usize,
    /// The rows so far, each with the layout's columns and then the treatments. The last is still to be treated.
    chart: Vec<f64>,
    /// The last step's treatments.
    pub given: Vec<bool>,
    /// The true outcomes after the last step.
    pub outcomes: Vec<f64>,
}

/// What a step came to.
pub(super) struct Transition {
    pub hazards: Hazards,
    /// Set if the step's row is the last one observed. The patient can still be followed beyond it.
    pub ending: Option<Ending>,
}

impl<M: Mechanism> Clone for Unit<'_, M> {
    fn clone(&self) -> Self {
        self.with_chart(&self.chart)
    }
}

impl<M: Mechanism> World<M> {
    pub fn admit(&self, seed: u64, index: usize) -> Unit<'_, M> {
        let mut rng = stream(seed, index as u64);
        let (state, most_rows) = self.mechanism.admit(self.steps, &mut rng);
        let given = vec![false; self.layout.treatments.len()];
        let outcomes = vec![f64::NAN; self.layout.positions(ColumnRole::Outcome).count()];
        let mut unit = Unit { world: self, state, rng, most_rows, chart: Vec::new(), given, outcomes };
        unit.open_row();
        unit
    }
}

impl<M: Mechanism> Unit<'_, M> {
    /// The number of the row that is about to be treated.
    pub fn row(&self) -> usize {
        self.chart.len() / self.world.layout.width() - 1
    }

    /// The rows that have been treated.
    pub fn treated_rows(&self) -> &[f64] {
        &self.chart[..self.chart.len() - self.world.layout.width()]
    }

    fn open_row(&mut self) {
        let start = self.chart.len();
        self.chart.resize(start + self.world.layout.width(), f64::NAN);
        self.world.mechanism.record(&self.state, &mut self.chart[start..][..self.world.layout.columns.len()]);
    }

    /// Treats the row and moves on. `decide` gives each treatment, from what the clinicians would give.
    pub fn step(&mut self, decide: impl Fn(usize, bool) -> bool) -> Transition {
        let World { mechanism, layout, .. } = self.world;
        for treatment in 0..self.given.len() {
            let luck = self.rng.random::<f64>();
            let natural = luck < sigmoid(mechanism.log_odds(&self.state, treatment, &self.given[..treatment]));
            self.given[treatment] = decide(treatment, natural);
        }
        let hazards = mechanism.advance(&mut self.state, &self.given, &mut self.rng, &mut self.outcomes);
        let start = self.chart.len() - self.world.layout.width();
        let (columns, treatments) = self.chart[start..].split_at_mut(layout.columns.len());
        treatments.iter_mut().zip(&self.given).for_each(|(out, &given)| *out = f64::from(given));
        if layout.timing == OutcomeTiming::After {
            layout
                .positions(ColumnRole::Outcome)
                .zip(&self.outcomes)
                .for_each(|(column, &value)| columns[column] = value);
        }
        self.open_row();

        let (fate, leaving) = (self.rng.random::<f64>(), self.rng.random::<f64>());
        let ending = if fate < hazards.event {
            Some(Ending::Event)
        } else if fate < hazards.event + hazards.competing {
            Some(Ending::Competing)
        } else {
            (leaving < hazards.dropout || self.row() >= self.most_rows).then_some(Ending::Censored)
        };
        Transition { hazards, ending }
    }

    pub fn step_naturally(&mut self) -> Transition {
        self.step(|_, natural| natural)
    }

    /// The last step's outcomes and the risks so far, in the order of [`ChartLayout::targets`].
    pub fn targets(&self, risks: Risks) -> impl Iterator<Item = f64> {
        let risks = self.world.layout.events.map(|_| [risks.event, risks.competing]);
        self.outcomes.iter().copied().chain(risks.into_iter().flatten())
    }

    /// A clone that forgets its earlier rows, and so is cheap, for plans that read nothing.
    pub fn without_chart(&self) -> Self {
        self.with_chart(&self.chart[self.treated_rows().len()..])
    }

    fn with_chart(&self, chart: &[f64]) -> Self {
        let (given, outcomes) = (self.given.clone(), self.outcomes.clone());
        Self { state: self.state.clone(), rng: self.rng.clone(), chart: chart.to_vec(), given, outcomes, ..*self }
    }
}

/// In the order of [`bind_rule`](super::rules::bind_rule).
impl<M: Mechanism> Chart for Unit<'_, M> {
    fn recorded(&self, column: usize, step: usize) -> f64 {
        let width = self.world.layout.width();
        if column < width { self.chart[step * width + column] } else { step as f64 }
    }
}

/// Follows the chances of the events along a path, instead of drawing them: the same mean, with less noise.
#[derive(Clone, Copy, Default)]
pub(super) struct Risks {
    pub event: f64,
    pub competing: f64,
}

impl Risks {
    pub fn after(hazards: Hazards) -> Self {
        Self { event: hazards.event, competing: hazards.competing }
    }

    pub fn present(self) -> f64 {
        1.0 - self.event - self.competing
    }

    pub fn add(&mut self, hazards: Hazards) {
        let present = self.present();
        self.event += present * hazards.event;
        self.competing += present * hazards.competing;
    }
}
