//! A simulated cohort's truth.

use std::fmt;

use itertools::{Itertools, chain};

use super::toolkit::TextTable;
use super::toolkit::format::{number, percent};
use crate::simulate::Truth;

/// The true effects.
impl fmt::Display for Truth {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let outcomes = self.next_step.iter().map(|effect| &effect.outcome[..]).dedup();
        let rows = self.next_step.iter().map(|effect| &effect.treatment).unique().map(|treatment| {
            let effects = self.next_step.iter().filter(move |effect| effect.treatment == *treatment);
            chain([treatment.clone()], effects.map(|effect| number(effect.difference)))
        });
        write!(f, "True next-step effects:\n{}", TextTable::new(chain(["treatment"], outcomes), rows))?;
        let Some(share) = self.eligible_share.map(percent) else { return Ok(()) };
        let horizon = self.settings.horizon;
        let means = self.means.iter().filter(|of| of.step == horizon);
        let rows = means.map(|of| [of.outcome.clone(), of.plan.clone(), number(of.mean), number(of.difference)]);
        let table = TextTable::new(["outcome", "plan", "mean", "difference"], rows);
        write!(f, "\n\nTrue means at step {horizon}, for the {share} who reach an origin:\n{table}")
    }
}
