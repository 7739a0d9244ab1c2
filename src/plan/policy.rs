//! A plan as a policy d(a, h): from the natural treatments a and the history h to the treatments that are given
//! (Díaz, Williams, Hoffman and Schenck 2021).

use crate::expression::{Bound, Chart};

/// What becomes of one treatment's natural value.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Assignment {
    Natural,
    Value(f32),
}

/// How one treatment's assignment follows from the history.
pub enum DecisionRule {
    Always(Assignment),
    /// The first assignment if the rule holds, and the second if it does not or is unknown.
    If(Bound, Assignment, Assignment),
}

/// What a policy does in one step: an assignment for each treatment.
#[derive(Debug, Clone, PartialEq)]
pub struct Intervention(Vec<Assignment>);

/// A plan that can be followed on a chart.
pub struct Policy {
    /// Per treatment, the rules by step, of which the last repeats.
    pub(super) rules: Vec<Vec<DecisionRule>>,
}

impl Policy {
    /// The rules `offset` rows after the origin: 0 is step 1.
    fn rules_at(&self, offset: usize) -> impl Iterator<Item = &DecisionRule> {
        self.rules.iter().map(move |steps| &steps[offset.min(steps.len() - 1)])
    }

    /// What it does in a chart's row `step`, which lies `offset` rows after the origin. The chart's earlier treatments
    /// must be those given under the policy.
    pub fn intervention(&self, offset: usize, chart: &dyn Chart, step: usize) -> Intervention {
        let assign = |rule: &DecisionRule| match rule {
            DecisionRule::Always(assignment) => *assignment,
            DecisionRule::If(rule, then, _) if rule.value(chart, step) == 1.0 => *then,
            DecisionRule::If(_, _, otherwise) => *otherwise,
        };
        Intervention(self.rules_at(offset).map(assign).collect())
    }

    /// Whether what it does at an offset depends on the history.
    pub fn is_dynamic(&self, offset: usize) -> bool {
        self.rules_at(offset).any(|rule| matches!(rule, DecisionRule::If(..)))
    }
}

impl Intervention {
    /// The one that leaves every treatment as it is.
    pub fn natural(treatments: usize) -> Self {
        Self(vec![Assignment::Natural; treatments])
    }

    /// Whether it takes a treatment out of the clinicians' hands.
    #[inline]
    pub fn sets(&self, treatment: usize) -> bool {
        self.0[treatment] != Assignment::Natural
    }

    /// The treatments that it sets.
    pub fn treatments(&self) -> impl Iterator<Item = usize> + Clone {
        (0..self.0.len()).filter(|&treatment| self.sets(treatment))
    }

    /// The value that a treatment gets in place of its natural one.
    #[inline]
    pub fn value(&self, treatment: usize, natural: f32) -> f32 {
        match self.0[treatment] {
            Assignment::Natural => natural,
            Assignment::Value(value) => value,
        }
    }

    /// Whether it would have given just these treatments.
    #[inline]
    pub fn agrees_with(&self, observed: &[f32]) -> bool {
        observed.iter().enumerate().all(|(treatment, &given)| self.value(treatment, given) == given)
    }

    /// gᵈ(a | h) / g(a | h): how much likelier the observed treatments a are under it than they were. `chance` is the
    /// probability that the clinicians would give what it sets.
    #[inline]
    pub fn density_ratio(&self, observed: &[f32], chance: f32) -> f32 {
        f32::from(self.agrees_with(observed)) / chance
    }
}
