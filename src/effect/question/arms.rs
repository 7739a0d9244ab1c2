//! The plans that are compared, and what each would do in each slot.

use std::sync::Arc;

use itertools::Itertools;

use super::window::Window;
use crate::error::{Error, Result};
use crate::expression::PanelChart;
use crate::plan::{Intervention, Plan};

/// The index of the intervention that sets nothing.
pub const OBSERVED: usize = 0;

/// One plan of the comparison.
pub struct Arm {
    pub plan: Plan,
    /// The arm that it is compared with.
    pub reference: Option<usize>,
    /// By offset: the index of its intervention, or one for each slot if the history decides.
    schedule: Vec<Arc<[u8]>>,
}

pub struct Arms {
    /// The plans asked for, and then the natural course if it is not among them.
    pub list: Vec<Arm>,
    /// The number that were asked for.
    pub asked: usize,
    /// Each thing that some arm does in some step. Every model is evaluated under each, so they are at most 256.
    pub interventions: Vec<Intervention>,
}

impl Arms {
    /// The first plan is the reference of the others or, `in_pairs`, each first of a pair is that of the second.
    pub fn new(mut plans: Vec<Plan>, in_pairs: bool, window: &Window, chart: &mut PanelChart) -> Result<Self> {
        let (asked, names) = (plans.len(), &window.data.treatment_names);
        if !plans.iter().any(Plan::is_natural) {
            plans.push(Plan::natural(names));
        }
        let mut arms = Self { list: vec![], asked, interventions: vec![Intervention::natural(names.len())] };
        for (index, plan) in plans.into_iter().enumerate() {
            let policy = plan.policy(&mut |rule| Ok(chart.bind(rule)?.0))?;
            let mut schedule: Vec<Arc<[u8]>> = vec![];
            for offset in 0..window.horizon {
                if plan.repeats(offset) {
                    schedule.push(schedule[offset - 1].clone());
                    continue;
                }
                let slots = 0..if policy.is_dynamic(offset) { window.slots.len() } else { 1 };
                let decide = |slot: usize| {
                    let (unit, step) = chart.at(window.row(slot));
                    arms.index_of(policy.intervention(offset, &unit, step))
                };
                schedule.push(slots.map(decide).try_collect()?);
            }
            let first = if in_pairs { index - index % 2 } else { 0 };
            arms.list.push(Arm { plan, reference: (index < asked && index > first).then_some(first), schedule });
        }
        Ok(arms)
    }

    fn index_of(&mut self, intervention: Intervention) -> Result<u8> {
        let index = self.interventions.iter().position(|known| *known == intervention).unwrap_or_else(|| {
            self.interventions.push(intervention);
            self.interventions.len() - 1
        });
        u8::try_from(index).map_err(|_| Error::usage("the plans combine treatments in over 256 ways; use fewer"))
    }

    /// The treatments that some plan sets, ascending.
    pub fn planned(&self) -> Vec<usize> {
        self.interventions.iter().flat_map(Intervention::treatments).sorted().dedup().collect()
    }

    /// The index of the natural course.
    pub fn natural(&self) -> usize {
        self.list.iter().position(|arm| arm.plan.is_natural()).expect("there is one")
    }
}

impl Arm {
    /// The index of its intervention in a slot that lies `offset` rows after its origin.
    #[inline]
    pub fn intervention(&self, offset: usize, slot: usize) -> usize {
        let indices = &self.schedule[offset];
        usize::from(*indices.get(slot).unwrap_or(&indices[0]))
    }
}
