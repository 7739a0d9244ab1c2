//! A list of features.

use std::ops::Deref;

use itertools::Itertools;

use super::feature::{Clock, Feature, Source, Statistic};

/// Features in the order of a design's columns.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Features(Vec<Feature>);

impl Features {
    pub fn of_time(clocks: impl IntoIterator<Item = Clock>) -> Self {
        clocks.into_iter().map(Feature::Time).collect()
    }

    /// These, then a statistic of some columns of a source.
    pub fn and(self, statistic: Statistic, source: Source, columns: impl IntoIterator<Item = usize>) -> Self {
        self.then(columns.into_iter().map(|column| Feature::Of(statistic.clone(), source, column)))
    }

    /// These, then some statistics of each column in turn.
    pub fn and_each(self, kinds: &[(Statistic, Source)], columns: impl IntoIterator<Item = usize>) -> Self {
        let pairs = itertools::iproduct!(columns, kinds);
        self.then(pairs.map(|(column, (statistic, source))| Feature::Of(statistic.clone(), *source, column)))
    }

    pub fn then(mut self, more: impl IntoIterator<Item = Feature>) -> Self {
        self.0.extend(more);
        self
    }

    /// The places of the features of a source.
    pub fn of_source(&self, source: Source) -> impl Iterator<Item = usize> {
        self.iter().positions(move |feature| matches!(feature, Feature::Of(_, of, _) if *of == source))
    }
}

impl FromIterator<Feature> for Features {
    fn from_iter<I: IntoIterator<Item = Feature>>(features: I) -> Self {
        Self::default().then(features)
    }
}

impl Deref for Features {
    type Target = [Feature];

    fn deref(&self) -> &[Feature] {
        &self.0
    }
}
