//! Learns each target's baseline, and how far ahead the training patients reach.

use itertools::Itertools;

use super::baseline::Baseline;
use super::frame::Frame;
use super::targets::ForecastTargets;
use crate::error::Result;
use crate::message::{message, setting};
use crate::panel::{Cohort, Panel};
use crate::stats::mean;

/// A step with fewer training examples than this cannot be learned.
const LEAST_EXAMPLES: usize = 5;

impl ForecastTargets {
    pub fn fit(cohort: &Cohort, panel: &Panel, horizon: usize, ratios: Option<bool>) -> Result<Self> {
        let (data, unscaled) = (cohort.data, Self::of(panel.roles(), horizon));
        let frame = Frame::new(data, &unscaled, cohort.progress);
        let examples = |target: usize, ahead: usize| {
            let pairs = cohort.training_rows().map(|origin| (origin, frame.observed(origin, ahead, target)));
            pairs.filter(|(_, value)| !value.is_nan()).collect::<Vec<_>>()
        };
        let mut targets = unscaled.clone();
        for (index, target) in unscaled.list.iter().enumerate() {
            let supported =
                (0..targets.horizon).take_while(|&ahead| examples(index, ahead).len() >= LEAST_EXAMPLES).count();
            if supported == 0 {
                let (name, rows) = (&target.name, examples(index, 0).len());
                return Err(panel.error(message!(
                    "`{name}` follows a treatment in only {rows} rows of the training patients, and at least \
                     {LEAST_EXAMPLES} are needed. Check `",
                    setting("outcome_timing"),
                    "` (with `before`, a unit's first value follows no treatment), add patients, or leave the column out"
                )));
            }
            targets.horizon = supported;
            let (steps, values): (Vec<u32>, Vec<f64>) =
                examples(index, 0).into_iter().map(|(origin, value)| (frame.data.steps[origin], value)).unzip();
            targets.list[index].mean = mean(&values);
            targets.list[index].seen_after = steps.into_iter().minmax().into_option().unwrap_or_default();
        }
        for outcome in (0..data.outcome_names.len()).filter(|&outcome| !data.outcome_is_binary[outcome]) {
            cohort.progress.check()?;
            let with_past = |(origin, value)| (frame.past(origin, outcome), value);
            let with_pasts = |ahead| examples(outcome, ahead).into_iter().map(with_past).collect();
            targets.list[outcome].baseline = Some(Baseline::fit(targets.horizon, ratios, &with_pasts)?);
        }
        Ok(targets)
    }
}
