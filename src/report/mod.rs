//! HTML pages and plots, made from result types. Nothing here computes a result.

mod ablation;
mod convert;
mod demo;
mod effect;
mod fit;
mod forecast_plot;
pub mod screen;
pub mod text;
pub mod toolkit;

pub use ablation::ablation_page;
pub use convert::ConvertWording;
pub use demo::{Demo, DemoRow, demo_page};
pub use effect::effect_page;
pub use fit::{fit_page, model_name};
pub use forecast_plot::{ForecastPoint, UnitForecasts, forecast_page, forecast_picture};
