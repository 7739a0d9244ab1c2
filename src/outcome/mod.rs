//! Individual forecasts under plans: the MSM and the R-MSN, with calibrated prediction intervals.

mod baseline;
mod calibration;
mod fit;
mod fit_targets;
mod fitted;
mod forecasts;
mod frame;
mod metrics;
mod msm;
mod queries;
mod rmsn;
mod settings;
mod targets;

pub use fit::OutcomeTrainer;
pub use fitted::{Estimator, OutcomeModel};
pub use forecasts::Forecasts;
pub use frame::Frame;
pub use metrics::HeldOutError;
pub use msm::{Coefficient, CoefficientScale};
pub use queries::Queries;
pub use settings::{MsmSettings, RmsnSettings};
pub use targets::ForecastTargets;
