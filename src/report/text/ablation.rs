//! The ablation's result.

use std::fmt;

use super::table;
use crate::factor::Ablation;
use crate::report::ablation::summary;

/// A row for each variant.
impl fmt::Display for Ablation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let summary = summary(self);
        f.write_str(&table(&summary.header, summary.rows))
    }
}
