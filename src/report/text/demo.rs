//! The demo's result.

use std::fmt;

use super::{paragraphs, table};
use crate::report::Demo;

/// Each estimate beside the truth.
impl fmt::Display for Demo {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let introduction = format!(
            "{} simulated ICU patients, whose severity is hidden from the models.\n\
             The effect of each treatment on {}, with 95% intervals:",
            self.patients, self.outcome
        );
        let estimates = self.table();
        paragraphs(f, [introduction, table(&estimates.header, estimates.rows), Self::STORY.join("\n")])
    }
}
