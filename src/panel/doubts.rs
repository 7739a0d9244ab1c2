//! What may make a fit's results wrong, though only the user can tell.

use itertools::Itertools;
use rayon::prelude::*;

use super::obstacles::ENOUGH;
use super::transform::Quantiles;
use super::{Panel, Variable};
use crate::caveat::Concern;

/// Fewer distinct values than this may be scores or doses, which can lie far apart.
const LEAST_DISTINCT: usize = 10;
/// A gap is suspect if it is this many times as wide as the bulk of the values.
const WIDE_GAP: f64 = 2.0;

impl Panel {
    /// Signs that the columns or their roles are not what the user meant.
    pub(crate) fn doubts(&self) -> Vec<Concern> {
        let mut found = Vec::new();
        found.extend((self.covariates.is_empty() && self.statics.is_empty()).then_some(Concern::NoCovariates));
        found.extend(self.outcomes.iter().filter_map(|outcome| ends_follow_up(self, outcome)));
        found.par_extend(self.measurements().into_par_iter().filter_map(has_two_scales));
        found
    }
}

fn ends_follow_up(panel: &Panel, outcome: &Variable) -> Option<Concern> {
    let values = outcome.values();
    let mut earlier = panel.units.spans().flat_map(|rows| &values[rows.start..rows.end - 1]);
    let is_zero_earlier = earlier.clone().all(|&value| value == 0.0 || value.is_nan());
    let has_enough =
        earlier.any(|&value| value == 0.0) && values.iter().filter(|&&value| value == 1.0).nth(9).is_some();
    (is_zero_earlier && has_enough && outcome.is_binary())
        .then(|| Concern::OutcomeEndsFollowUp { outcome: outcome.name.clone() })
}

/// Values beyond a wide gap, as with Fahrenheit among Celsius or a zero for "not measured".
fn has_two_scales(variable: &Variable) -> Option<Concern> {
    let measured = variable.measured();
    let sample = Quantiles::of(&measured).filter(|sample| sample.sorted.len() > ENOUGH)?;
    let values = [&[sample.lowest], &sample.sorted[..], &[sample.highest]].concat();
    let transform = sample.transform();
    let width = |low: f64, high: f64| transform.apply(high) - transform.apply(low);
    let gaps = values.windows(2).map(|pair| width(pair[0], pair[1]));
    let (below, above) = values.split_at(1 + gaps.position_max_by(f64::total_cmp)?);
    let (bulk, rest) = if below.len() > above.len() { (below, above) } else { (above, below) };
    let ends = |values: &[f64]| (values[0], values[values.len() - 1]);
    let ((low, high), (rest_low, rest_high)) = (ends(bulk), ends(rest));
    let gap = width(ends(below).1, ends(above).0);
    let is_suspect = gap > WIDE_GAP * width(low, high) && bulk.iter().dedup().nth(LEAST_DISTINCT - 1).is_some();
    is_suspect.then(|| Concern::TwoScales {
        column: variable.name.clone(),
        low: low as f32,
        high: high as f32,
        apart: measured.iter().filter(|value| (rest_low..=rest_high).contains(*value)).count(),
        is_above: rest_low > high,
    })
}
