//! A simulated cohort's truth.

use std::fmt;

use itertools::Itertools;

use super::{paragraphs, table};
use crate::report::toolkit::format::{number, percent};
use crate::simulate::{TrueMean, Truth};

/// The true effects.
impl fmt::Display for Truth {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let outcomes = self.next_step.iter().map(|effect| &effect.outcome[..]).dedup();
        let rows = self.next_step.iter().map(|effect| &effect.treatment).unique().map(|treatment| {
            let effects = self.next_step.iter().filter(|effect| effect.treatment == *treatment);
            std::iter::once(treatment.clone()).chain(effects.map(|effect| number(effect.difference))).collect()
        });
        let next_step = table(&std::iter::once("treatment").chain(outcomes).collect_vec(), rows);
        let mut parts = vec![format!("True next-step effects:\n{next_step}")];
        if let Some(share) = self.eligible_share {
            let horizon = self.settings.horizon;
            let row = |of: &TrueMean| vec![of.outcome.clone(), of.plan.clone(), number(of.mean), number(of.difference)];
            let rows = self.means.iter().filter(|of| of.step == horizon).map(row);
            let means = table(&["outcome", "plan", "mean", "difference"], rows);
            parts.push(format!(
                "True means at step {horizon}, for the {} who reach an origin:\n{means}",
                percent(share)
            ));
        }
        paragraphs(f, parts)
    }
}
