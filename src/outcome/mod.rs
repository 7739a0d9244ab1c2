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
mod rmsn_loss;
mod settings;
mod targets;

pub use baseline::{Baseline, BaselineRegression};
pub use calibration::Margin;
pub use fit::{EstimatorSettings, OutcomeTrainer};
pub use fitted::{Estimator, OutcomeModel, OutcomeRegression};
pub use forecasts::Forecasts;
pub use frame::Frame;
pub use metrics::HeldOutError;
pub use msm::{Coefficient, CoefficientScale, Modifier, Msm, MsmRegressions};
pub use queries::Queries;
pub use rmsn::{Rmsn, RmsnLayers};
pub use settings::{MsmSettings, Networks, RmsnSettings};
pub use targets::{ForecastTarget, ForecastTargets};
