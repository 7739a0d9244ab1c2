//! What one feature is. Below, x is its series, t the row, and s the row's step within its unit, from 0.
//!
//! Stored models hold the names of these variants, so a released one keeps its name and its meaning.

use serde::{Deserialize, Serialize};

use crate::panel::{Encoded, InputKind, InputRole};

/// A table of series, with a row for each of the panel's.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    /// L(t), by input.
    Input,
    /// A(t), by treatment.
    Treatment,
    /// A(t - 1), by treatment. In a first row, the static `<treatment>_before`.
    LastTreatment,
    /// Z(t), by substitute.
    Substitute,
    /// By outcome: its last known value, standardised but not transformed.
    LastOutcome,
    /// By outcome: how far the value that became known in the row fell from its baseline forecast.
    Residual,
    /// By outcome: the same for the value that follows the row's treatment.
    NextResidual,
    /// By outcome: whether that value is measured.
    NextMeasured,
    /// By treatment: A(t) - 1/2.
    CentredTreatment,
    /// By treatment: its log-odds under the factor model.
    LogOdds,
    /// By treatment: A(t) less its probability under the factor model.
    TreatmentResidual,
}

/// What a feature takes from its series. Those of earlier rows are 0 in a first row, unless stated.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Statistic {
    /// x(t).
    Now,
    /// x(t - k).
    Lag(usize),
    /// x(t - 1), or x(t) in a first row.
    Last,
    /// x(t) in a first row, and 0 in the others.
    InFirstRow,
    /// The unit's first value, times the share of these lags that reach back before it: it stands in for them.
    StandIn(Vec<usize>),
    /// (x(t)² - 1) / 2, which stops growing at 4 standard deviations.
    Square,
    /// The mean up to and including x(t).
    Mean,
    /// The sum over the earlier rows.
    Sum,
    /// Twice that over s + 1: a mean that starts near 0, so that one early row does not swing it.
    Share,
    /// x(t - 1) ln(1 + the rows for which it had been the same).
    Run,
    /// An exponentially weighted mean of the earlier rows.
    FadingMean,
}

/// A feature of the time alone.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Clock {
    /// 1 if s is this step.
    Step(usize),
    /// ln(1 + s), roughly centred.
    LogStep,
    /// s on a line from -1 in a first row to 1 past the panel's longest unit.
    LinearStep,
    /// A curve in s that rises from -1 and levels off at 2.
    LevelledStep,
    /// 1 at the origin.
    Origin,
    /// ln(1 + the steps since the origin), roughly centred.
    LogSinceOrigin,
}

/// One column of a design.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Feature {
    Time(Clock),
    /// A statistic of one column of a source.
    Of(Statistic, Source, usize),
}

/// Kinds of features. A ridge regression shrinks those of a kind together.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Group {
    Time,
    LastTreatments,
    LastOutcomes,
    Values,
    Flags,
    EarlierTreatments,
    Lags,
    LongLags,
    RunningMeans,
    Squares,
    RawOutcomes,
    Substitutes,
    /// What other models say of the row.
    Extra,
    Interactions,
    Bumps,
    Pairs,
}

impl Source {
    /// The name of one of its columns.
    pub fn name(self, column: usize, data: &Encoded) -> String {
        let (treatment, outcome) = (|| &data.treatment_names[column], || &data.outcome_names[column]);
        match self {
            Self::Input => data.input_info[column].name.clone(),
            Self::Treatment => treatment().clone(),
            Self::LastTreatment => format!("prev({})", treatment()),
            Self::Substitute => format!("substitute z{}", column + 1),
            Self::LastOutcome => format!("last({})", outcome()),
            Self::Residual => format!("residual({})", outcome()),
            Self::NextResidual => format!("residual(next({}))", outcome()),
            Self::NextMeasured => format!("measured(next({}))", outcome()),
            Self::CentredTreatment => format!("centred({})", treatment()),
            Self::LogOdds => format!("log_odds({})", treatment()),
            Self::TreatmentResidual => format!("residual({})", treatment()),
        }
    }
}

impl Statistic {
    /// Whether it sums over all of a unit's earlier rows.
    #[inline]
    pub(super) fn is_running(&self) -> bool {
        matches!(self, Self::Mean | Self::Sum | Self::Share | Self::Run | Self::FadingMean)
    }
}

impl Feature {
    /// Such as `mbp`, `prev(mbp, 2)` or `mean(mbp)`.
    pub fn name(&self, data: &Encoded) -> String {
        let (statistic, series) = match self {
            Self::Time(Clock::Step(step)) => return format!("row={step}"),
            Self::Time(Clock::Origin) => return "step=1".into(),
            Self::Time(Clock::LogSinceOrigin) => return "log(step)".into(),
            Self::Time(Clock::LogStep) => return "log(row)".into(),
            Self::Time(Clock::LinearStep) => return "row".into(),
            Self::Time(Clock::LevelledStep) => return "levelled(row)".into(),
            Self::Of(statistic, source, column) => (statistic, source.name(*column, data)),
        };
        match statistic {
            Statistic::Now => series,
            Statistic::Lag(1) | Statistic::Last => format!("prev({series})"),
            Statistic::Lag(lag) => format!("prev({series}, {lag})"),
            Statistic::InFirstRow => format!("{series}:(row=0)"),
            Statistic::StandIn(_) => format!("first({series})"),
            Statistic::Square => format!("{series}^2"),
            Statistic::Mean => format!("mean({series})"),
            Statistic::Sum => format!("sum(prev({series}))"),
            Statistic::Share => format!("share(prev({series}))"),
            Statistic::Run => format!("run(prev({series}))"),
            Statistic::FadingMean => format!("fading_mean(prev({series}))"),
        }
    }

    pub fn group(&self, data: &Encoded) -> Group {
        let Self::Of(statistic, source, column) = self else { return Group::Time };
        match (source, statistic) {
            (Source::Input, Statistic::Now) => match (data.input_info[*column].kind, data.input_info[*column].role) {
                (InputKind::Value, InputRole::Outcome) => Group::LastOutcomes,
                (InputKind::Value | InputKind::Level, _) => Group::Values,
                (InputKind::Measured | InputKind::Since, _) => Group::Flags,
            },
            (Source::Input, Statistic::Last) => Group::Lags,
            (Source::Input, Statistic::Mean) => Group::RunningMeans,
            (Source::Input, Statistic::Square) => Group::Squares,
            (Source::Input, _) | (Source::Treatment, Statistic::Lag(3..)) => Group::LongLags,
            (Source::Treatment, _) => Group::EarlierTreatments,
            (Source::LastTreatment, _) => Group::LastTreatments,
            (Source::LastOutcome, _) => Group::RawOutcomes,
            (Source::Substitute, _) => Group::Substitutes,
            _ => Group::Extra,
        }
    }
}
