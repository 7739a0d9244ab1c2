//! Earlier values that the screen or the user has named.

use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::feature::{Feature, Source, Statistic};
use super::reader::History;
use crate::panel::{Input, InputRole};

/// An earlier value of a column that the regressions should see.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Lag {
    /// A covariate, outcome or treatment.
    pub column: String,
    /// How many rows of the panel it stands before the treatment's row.
    pub lag: usize,
}

/// The features for lags beyond the row before: the treatments', the inputs', then the inputs' stand-ins.
pub fn long_lags(history: History, lags: &[Lag]) -> Vec<Feature> {
    let data = history.data;
    let lags_of = |column: &str, delay: usize| {
        let of_column = lags.iter().filter(|given| given.column == column);
        of_column.map(|given| given.lag.saturating_sub(delay)).filter(|&lag| lag > 1).collect_vec()
    };
    let (mut features, mut stand_ins) = (vec![], vec![]);
    let mut add = |source, column, lags: &[usize]| {
        features.extend(lags.iter().map(|&lag| Feature::Of(Statistic::Lag(lag), source, column)));
    };
    for (treatment, name) in data.treatment_names.iter().enumerate() {
        add(Source::Treatment, treatment, &lags_of(name, 0));
    }
    for input in history.varying_inputs() {
        let Input { column, role, .. } = &data.input_info[input];
        // An outcome that follows its row's treatment is an input of the next row.
        let lags = lags_of(column, usize::from(*role == InputRole::Outcome && !data.outcome_in_next_row));
        add(Source::Input, input, &lags);
        stand_ins.extend((!lags.is_empty()).then_some(Feature::Of(Statistic::StandIn(lags), Source::Input, input)));
    }
    [features, stand_ins].concat()
}
