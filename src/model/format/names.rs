//! Features and decisions by name, where the computations have positions.

use std::collections::HashMap;

use itertools::Itertools;

use super::v2::{Checked, FeaturesV2, NetworkV2};
use crate::decisions::Decision;
use crate::history::{Feature, Features, NetworkFeatures, Source};
use crate::panel::{Encoder, OutcomeTiming, Roles};

/// The names of the columns that a model can be given, by source.
#[derive(Default)]
pub struct SeriesNames {
    names: HashMap<(Source, usize), String>,
    columns: HashMap<(Source, String), usize>,
}

impl SeriesNames {
    pub fn for_factor_model(encoder: &Encoder) -> Self {
        let inputs = encoder.inputs().into_iter().map(|input| input.name);
        Self::default().with(Source::Input, inputs).with(Source::Treatment, encoder.roles.treatments.clone())
    }

    pub fn for_outcome_model(encoder: &Encoder, substitutes: usize) -> Self {
        let Roles { outcomes, no_outcome_history, outcome_timing, .. } = &encoder.roles;
        let known = outcomes.iter().filter(|_| !no_outcome_history).cloned();
        let in_same_row = known.clone().filter(|_| *outcome_timing == Some(OutcomeTiming::After));
        Self::for_factor_model(encoder)
            .with(Source::Substitute, (1..=substitutes).map(|number| format!("z{number}")))
            .with(Source::Residual, known)
            .with(Source::NextResidual, in_same_row.clone())
            .with(Source::NextMeasured, in_same_row)
    }

    fn with(mut self, source: Source, names: impl IntoIterator<Item = String>) -> Self {
        for (column, mut name) in names.into_iter().enumerate() {
            // A panel may have a column `sex=F` beside the input of that name which `sex` gives.
            while self.columns.contains_key(&(source, name.clone())) {
                name.push('\'');
            }
            self.names.insert((source, column), name.clone());
            self.columns.insert((source, name), column);
        }
        self
    }

    pub fn columns(&self, source: Source) -> std::ops::Range<usize> {
        0..self.names.keys().filter(|(of, _)| *of == source).count()
    }

    /// A column that does not exist gets a name that `column` refuses.
    pub fn name(&self, source: Source, column: usize) -> String {
        self.names.get(&(source, column)).cloned().unwrap_or_else(|| format!("{source:?} {column}"))
    }

    pub fn column(&self, source: Source, name: &str) -> Checked<usize> {
        let column = self.columns.get(&(source, name.to_owned()));
        Ok(*column.ok_or_else(|| format!("a part of it reads `{name}`, which it cannot be given"))?)
    }

    /// Neighbours that take the same statistic of a source are stored together.
    pub fn store(&self, features: &[Feature]) -> Vec<FeaturesV2> {
        let mut stored = Vec::new();
        for feature in features.iter().cloned() {
            match (feature, stored.last_mut()) {
                (Feature::Time(clock), _) => stored.push(FeaturesV2::Time(clock)),
                (Feature::Of(next, of, column), Some(FeaturesV2::Series { statistic, source, columns }))
                    if next == *statistic && of == *source =>
                {
                    columns.push(self.name(of, column))
                }
                (Feature::Of(statistic, source, column), _) => {
                    stored.push(FeaturesV2::Series { statistic, source, columns: vec![self.name(source, column)] })
                }
            }
        }
        stored
    }

    pub fn store_network(&self, tensors: String, features: &NetworkFeatures) -> NetworkV2 {
        NetworkV2 { tensors, lstm: self.store(&features.layer), heads: self.store(&features.heads) }
    }

    pub fn restore_network(&self, stored: &NetworkV2) -> Checked<NetworkFeatures> {
        Ok(NetworkFeatures { layer: self.restore(&stored.lstm)?, heads: self.restore(&stored.heads)? })
    }

    pub fn restore(&self, stored: &[FeaturesV2]) -> Checked<Features> {
        let add = |features: Features, stored: &FeaturesV2| match stored {
            FeaturesV2::Time(clock) => Ok(features.then([Feature::Time(*clock)])),
            FeaturesV2::Series { statistic, source, columns } => {
                let columns: Vec<_> = columns.iter().map(|name| self.column(*source, name)).try_collect()?;
                Ok(features.and(statistic.clone(), *source, columns))
            }
        };
        stored.iter().try_fold(Features::default(), add)
    }
}

/// The decisions that may be modelled after the treatments, with their names.
pub fn later_decisions(roles: &Roles) -> Vec<(Decision, String)> {
    let measured =
        roles.outcomes.iter().enumerate().map(|(at, name)| (Decision::Measured(at), format!("{name} measured")));
    [(Decision::Followed, "followed".into()), (Decision::Stay, "stays".into())].into_iter().chain(measured).collect()
}
