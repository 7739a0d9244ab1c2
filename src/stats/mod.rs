//! Exact regression, summaries and distributions.

mod design;
mod distribution;
mod glm;
mod newton;
mod over_seeds;
mod sample;
mod summary;
mod sums;
#[cfg(test)]
mod tests;

pub use design::{Design, design, put};
pub use distribution::{Z_95, chi_square_tail, logit, normal_cdf, normal_quantile, sigmoid, softplus, two_sided_p};
pub use glm::{Family, Glm};
pub use over_seeds::OverSeeds;
pub use sample::{sample, spread_over};
pub use summary::{
    clustered_standard_error, effective_sample_size, mean, quantile, quantile_of_sorted, standardised, variance,
};
pub use sums::cross_products;
