//! The ablation's result.

use std::fmt;

use super::table;
use crate::factor::Ablation;
use crate::report::ablation::rows;

/// A row for each variant.
impl fmt::Display for Ablation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let rows = rows(self);
        f.write_str(&table(&rows[0], rows[1..].to_vec()))
    }
}
