//! One simulated patient, step by step, under the clinicians' choices or a plan.

use rand::RngExt;
use rand_chacha::ChaCha8Rng;

use super::mechanism::{ChartLayout, ColumnRole, Mechanism};
use crate::error::{Error, Result};
use crate::expression::{Bound, Chart, Expression, Known, Symbol, bind};
use crate::panel::{Ending, OutcomeTiming};
use crate::seed::stream;
use crate::stats::sigmoid;

/// A mechanism with its layout and length.
pub(super) struct World<M> {
    pub mechanism: M,
    pub layout: ChartLayout,
    pub steps: usize,
}

/// A patient just before a row's treatment.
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
    /// The chances of the event and the competing event over the steps so far, from admission or from a branch.
    /// Following them along a path, instead of drawing the events, gives the same mean with less noise.
    pub risks: [f64; 2],
}

impl<M: Mechanism> World<M> {
    pub fn admit(&self, seed: u64, index: usize) -> Unit<'_, M> {
        let mut rng = stream(seed, index as u64);
        let (state, most_rows) = self.mechanism.admit(self.steps, &mut rng);
        let given = vec![false; self.layout.treatments.len()];
        let outcomes = vec![f64::NAN; self.layout.positions(ColumnRole::Outcome).count()];
        let mut unit = Unit { world: self, state, rng, most_rows, chart: Vec::new(), given, outcomes, risks: [0.0; 2] };
        unit.open_row();
        unit
    }

    /// Binds a rule to a chart's columns, then its treatments, then `time`.
    pub fn bind(&self, rule: &Expression) -> Result<Bound> {
        let number = |name: &str, known| Symbol { name: name.into(), levels: Vec::new(), known };
        let outcome_known = if self.layout.timing == OutcomeTiming::After { Known::After } else { Known::Before };
        let columns = self.layout.columns.iter().map(|column| Symbol {
            levels: column.levels.iter().map(|&level| level.into()).collect(),
            ..number(&column.name, if column.kind == ColumnRole::Outcome { outcome_known } else { Known::Before })
        });
        let treatments = self.layout.treatments.iter().map(|name| number(name, Known::Treatment));
        match bind(rule, &columns.chain(treatments).chain([number("time", Known::Before)]).collect::<Vec<_>>()) {
            // There are no data yet to be at fault.
            Err(Error::Data(problem)) => Err(Error::Usage(problem)),
            bound => Ok(bound?.0),
        }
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
    /// There is an ending if the row is the last one observed. The patient can still be followed beyond it.
    pub fn step(&mut self, decide: impl Fn(usize, bool) -> bool) -> Option<Ending> {
        let World { mechanism, layout, .. } = self.world;
        for treatment in 0..self.given.len() {
            let luck = self.rng.random::<f64>();
            let natural = luck < sigmoid(mechanism.log_odds(&self.state, treatment, &self.given[..treatment]));
            self.given[treatment] = decide(treatment, natural);
        }
        let hazards = mechanism.advance(&mut self.state, &self.given, &mut self.rng, &mut self.outcomes);
        let present = self.present();
        self.risks = [self.risks[0] + present * hazards.event, self.risks[1] + present * hazards.competing];
        let start = self.chart.len() - layout.width();
        let (columns, treatments) = self.chart[start..].split_at_mut(layout.columns.len());
        treatments.iter_mut().zip(&self.given).for_each(|(out, &given)| *out = f64::from(given));
        if layout.timing == OutcomeTiming::After {
            let outcomes = layout.positions(ColumnRole::Outcome).zip(&self.outcomes);
            outcomes.for_each(|(column, &value)| columns[column] = value);
        }
        self.open_row();

        let (fate, leaving) = (self.rng.random::<f64>(), self.rng.random::<f64>());
        if fate < hazards.event {
            Some(Ending::Event)
        } else if fate < hazards.event + hazards.competing {
            Some(Ending::Competing)
        } else {
            (leaving < hazards.dropout || self.row() >= self.most_rows).then_some(Ending::Censored)
        }
    }

    pub fn step_naturally(&mut self) -> Option<Ending> {
        self.step(|_, natural| natural)
    }

    /// The chance that neither event has happened.
    pub fn present(&self) -> f64 {
        1.0 - self.risks[0] - self.risks[1]
    }

    /// The last step's outcomes and the risks so far, in the order of [`ChartLayout::targets`].
    pub fn targets(&self) -> impl Iterator<Item = f64> {
        self.outcomes.iter().copied().chain(self.world.layout.events.map(|_| self.risks).into_iter().flatten())
    }

    /// A copy that meets the same chance events, and whose risks count from here.
    pub fn branch(&self) -> Self {
        Self { chart: self.chart.clone(), ..self.branch_without_chart() }
    }

    /// A branch that forgets its earlier rows, and so is cheap, for plans that read nothing.
    pub fn branch_without_chart(&self) -> Self {
        let (state, chart) = (self.state.clone(), self.chart[self.treated_rows().len()..].to_vec());
        let (given, outcomes) = (self.given.clone(), self.outcomes.clone());
        Self { state, rng: self.rng.clone(), chart, given, outcomes, risks: [0.0; 2], ..*self }
    }
}

/// In the order of [`World::bind`].
impl<M: Mechanism> Chart for Unit<'_, M> {
    fn recorded(&self, column: usize, step: usize) -> f64 {
        let width = self.world.layout.width();
        if column < width { self.chart[step * width + column] } else { step as f64 }
    }
}
