//! What the forecasting models' regressions and networks read of the history.

use super::step::Decision;
use crate::history::{Clock, Feature, Features, History, Lag, Source, Statistic, long_lags};

const TIME: [Clock; 2] = [Clock::Step(0), Clock::LevelledStep];

/// For a regression: time, the treatments so far and last, L(t), Z(t), Z(t - 1), L(t - 1), and longer lags.
pub fn regression_features(history: History, lags: &[Lag]) -> Features {
    let treatments = history.columns(Source::Treatment);
    Features::of_time(TIME)
        .and(Statistic::Sum, Source::Treatment, treatments.clone())
        .then(history.now(&[Source::Input, Source::Substitute]))
        .and(Statistic::Last, Source::Substitute, history.columns(Source::Substitute))
        .and(Statistic::Lag(1), Source::Treatment, treatments)
        .and(Statistic::Last, Source::Input, history.varying_inputs())
        .then(long_lags(history, lags))
}

/// For a recurrent layer, which keeps the past for itself: time, L(t), Z(t) and A(t - 1).
pub(super) fn sequence_features(history: History) -> Features {
    let present = Features::of_time(TIME).then(history.now(&[Source::Input, Source::Substitute]));
    present.and(Statistic::Lag(1), Source::Treatment, history.columns(Source::Treatment))
}

/// The outcomes that follow the row's treatment, if they stand in its row. Only the decision to stay may read them.
pub(super) fn next_outcome_features(history: History) -> Features {
    let kinds = [(Statistic::Now, Source::NextResidual), (Statistic::Now, Source::NextMeasured)];
    Features::default().and_each(&kinds, history.columns(Source::NextResidual))
}

/// Whether a decision may read a feature.
pub(super) fn is_known_before(feature: &Feature, decision: Decision) -> bool {
    decision == Decision::Stay || !matches!(feature, Feature::Of(_, Source::NextResidual | Source::NextMeasured, _))
}
