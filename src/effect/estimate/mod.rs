//! The estimators.
//!
//! For each adjustment, [`Nuisance`] holds the cross-fitted models of treatment, drop-out, measurement, events and
//! outcomes. For each population, a [`PopulationFit`] holds each plan's followers and iterated regressions. Every
//! estimator is one targeting pass over those, with its own start and weights.

mod calibration;
mod contrasts;
mod findings;
mod fit_nuisance;
mod followers;
mod interval;
mod iterated;
mod nuisance;
mod population;
mod regression;

mod results;
mod row_weights;
mod support;
mod targeting;
mod terms;

pub use findings::{crude_estimates, findings, natural_course, secondary_estimates, truncation};
pub use fit_nuisance::fit_nuisance;
pub use followers::Weighting;
pub use nuisance::Nuisance;
pub use population::{PopulationFit, Weighted};
pub use regression::{Fitter, Prediction, Regression};

pub use results::*;
pub use row_weights::row_weights;
pub use targeting::Seen;
pub use terms::ModelTerms;
